"""Moments, noisy operators and structural curves. Rewrites the tables of their three pages in docs/.

python -m benchmarks.moments --accuracy [--samples N] [--only moments|inverse|curves] | --speed
"""

import argparse
import timeit
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy import special

from benchmarks.pages import markdown, publish
from benchmarks.speed import machine, spelled
from wilks import WilksWarning
from wilks.semiparametric.inverse import inverse_problem
from wilks.semiparametric.moments import moments
from wilks.semiparametric.npiv import nonparametric_iv
from wilks.semiparametric.npiv_sieve import Spline

TRUTH, START = {"a": 0.5, "b": 0.8}, {"a": 0.0, "b": 0.1}


def line(d, a, b):
    return d.y - a - b * d.x


def growth(d, a, b):
    return d.count * np.exp(-a - b * d.x) - 1


def saturation(d, a, b):
    return d.rate - a * d.dose / (b + d.dose)


def instrumented(function):
    return lambda d, a, b: function(d, a, b)[:, None] * np.c_[np.ones(len(d.x)), d.z1, d.z2, d.z3]


def drawn(n, strength, seed, clustered=False):
    """x is endogenous, and the noise is skewed and grows with an instrument."""
    rng, site = np.random.default_rng([91, seed]), np.arange(n) % 25
    z1, z2, z3, v = (rng.normal(size=(4, n)) + clustered * rng.normal(size=(4, 25))[:, site]) / np.sqrt(1 + clustered)
    u = (0.7 * v + 0.7 * (rng.gamma(4, size=n) - 4) / 2) * np.exp(0.3 * z1)
    x, dose = strength * (z1 + 0.6 * z2 - 0.4 * z3) + 0.7 * v, rng.uniform(0, 4, n)
    count, rate = rng.poisson(np.exp(0.5 + 0.8 * x + 0.4 * v - 0.08)), 0.5 * dose / (0.8 + dose) + 0.05 * u
    columns = {"z1": z1, "z2": z2, "z3": z3, "x": x, "dose": dose, "count": count, "rate": rate, "site": site}
    return columns | {"y": 0.5 + 0.8 * x + u}


MOMENTS = {
    "GMM, linear, 80 rows": (instrumented(line), 80, 0.8, {}),
    "GMM, linear, 1,000 rows": (instrumented(line), 1000, 0.8, {}),
    "GMM, irrelevant instruments": (instrumented(line), 200, 0.0, {}),
    "GMM, 25 clusters": (instrumented(line), 500, 0.8, {"cluster": "site"}),
    "GMM, exponential, 500 rows": (instrumented(growth), 500, 0.5, {}),
    "Conditional, linear and endogenous, 200 rows": (line, 200, 0.8, {"given": ["z1", "z2"]}),
    "Conditional, exponential and endogenous, 500 rows": (growth, 500, 0.5, {"given": "z1"}),
    "Conditional, saturating curve, 80 rows": (saturation, 80, 0.0, {"given": "dose"}),
    "Conditional, irrelevant instrument": (line, 200, 0.0, {"given": "z1"}),
    "Conditional, 25 clusters": (line, 500, 0.8, {"given": "z1", "cluster": "site"}),
}


def percents(rates):
    return [f"{100 * rate:.1f}" for rate in rates]


def shown(row):
    print(row, flush=True)
    return row


def moment_accuracy(samples):
    rows = []
    for name, (function, n, strength, options) in MOMENTS.items():
        found = []
        for seed in range(samples):
            fit = moments(function, drawn(n, strength, seed, "cluster" in options), START, **options)
            p = [fit.test({key: value}).p_value for key, value in TRUTH.items()]
            found.append([p[0] > 0.05, p[1] > 0.05, *(fit.specification(at).p_value < 0.05 for at in (None, TRUTH))])
        rows.append(shown([name, *percents(np.mean(found, 0))]))
    header = ["Design", "Covers a", "Covers b", "`specification()` rejects", "`specification(at=truth)` rejects"]
    publish("docs/moments.md", "accuracy", f"{markdown(header, rows)}\n\nEach has {samples:,} samples.")


def operators():
    rng, grid = np.random.default_rng(92), np.linspace(0, 1, 40)
    peaks = np.exp(-(((np.linspace(0, 1, 80)[:, None] - np.linspace(0.15, 0.85, 4)) / 0.1) ** 2))
    smear = 1 / (1 + ((np.linspace(0, 1, 50)[:, None] - grid) / 0.08) ** 2) / 10
    running = np.tril(np.ones((40, 40))) / 40
    lines = np.c_[np.ones(600), rng.exponential(size=(600, 2))]
    uneven = rng.uniform(0.05, 0.5, (60, 3))
    return {
        "A regression on noisy columns, 600 x 3": (lines, np.array([1.0, 2.0, -1.0]), 0.5, np.array([0, 0.6, 0.6])),
        "Deblurring, 50 x 40": (smear, np.sin(np.pi * grid) ** 2 + grid, 0.005, 0.004),
        "Differentiating, 40 x 40": (running, np.cos(2.5 * grid) + 1, 0.004, 0.002),
        "Unmixing four spectra, 80 x 4": (peaks, np.array([2.0, 0.5, 1.0, 3.0]), 0.05, 0.15),
        "Unequal noise, 60 x 3": (rng.normal(size=(60, 3)), np.array([2.0, 0.0, -1.0]), uneven[:, 0], uneven),
        "Deblurring a rough θ, 50 x 40": (smear, rng.uniform(size=40), 0.005, 0.004),
    }


def inverse_accuracy(samples):
    rows = []
    for name, (matrix, theta, sigma, tau) in operators().items():
        rng, rates, errors = np.random.default_rng(93), [], []
        for _ in range(samples):
            seen, y = (
                matrix + tau * rng.normal(size=matrix.shape),
                matrix @ theta + sigma * rng.normal(size=len(matrix)),
            )
            fit = inverse_problem(seen, y, sigma=sigma, operator_sigma=tau)
            target, k = fit.resolution() @ theta, rng.integers(len(theta), size=4)
            covered = np.mean([target[j] in fit.interval(f"theta[{j}]") for j in k])
            rates.append([covered, theta in fit.region(), fit.statistics.get("chi2_p", np.nan)])
            plain = np.linalg.lstsq(seen, y)[0]
            errors.append([np.linalg.norm(found - theta) for found in (fit.params.to_numpy(), plain)])
        (ours, theirs), p = np.median(errors, 0), np.array(rates)[:, 2]
        size = "" if np.isnan(p).any() else percents([np.mean(p < 0.05)])[0]
        rows.append(
            shown(
                [name, *percents(np.mean(rates, 0)[:2]), size, f"{ours:.3g}", f"{theirs:.3g}", f"{ours / theirs:.2f}"]
            )
        )
    header = ["Design", "Intervals cover", "Region covers", "Chi-square rejects", "Error", "Least squares", "Ratio"]
    publish("docs/inverse-problems.md", "accuracy", f"{markdown(header, rows)}\n\nEach has {samples:,} samples.")


CURVES = {
    "Demand, skewed x, 1,500 rows": (1500, 0.75, lambda t: np.exp(t / 3), lambda x: 3 / x, "z1"),
    "An S, two instruments, 2,000 rows": (2000, 0.8, lambda t: t, lambda x: 3 * special.expit(2 * x), "z1 + z2"),
    "A wave, bounded x, 3,000 rows": (3000, 0.85, special.ndtr, lambda x: np.cos(7 * x), "z1"),
    "A parabola, 300 rows": (300, 0.7, lambda t: t, lambda x: x - 0.3 * x**2, "z1"),
    "A kink, 1,000 rows": (1000, 0.8, lambda t: t, np.abs, "z1"),
}


def curve_data(design, seed):
    n, strength, shape, truth, instruments = design
    z1, z2, w, v, e = np.random.default_rng([94, seed]).normal(size=(5, n))
    x = shape(strength * (z1 if instruments == "z1" else 0.8 * z1 - 0.6 * z2) + np.sqrt(1 - strength**2) * v)
    return {"z1": z1, "z2": z2, "w": w, "x": x, "y": truth(x) + w + 0.8 * v + 0.5 * e * np.exp(z1 / 4)}


def curve_accuracy(samples):
    rows = []
    for name, design in CURVES.items():
        truth, rates, errors = design[3], [], []
        for seed in range(samples):
            table = curve_data(design, seed)
            curve = nonparametric_iv(f"y ~ w + [x ~ {design[4]}]", table)
            bands = [curve.band(uniform=uniform).to_numpy().T for uniform in (True, False)]
            whole, each = ((lower <= truth(x)) & (truth(x) <= upper) for x, _, lower, upper in bands)
            control = curve.controls().loc["w"]
            rates.append([whole.all(), each.mean(), control["lower"] <= 1 <= control["upper"]])
            x = table["x"]
            inner = (x >= bands[0][0, 0]) & (x <= bands[0][0, -1])
            # The series regression is given the size that turns out best, and the control's true coefficient.
            series = (np.c_[np.ones(len(x)), Spline.of(x, count)[1].T] for count in range(1, 9))
            fits = [curve(x), *(basis @ np.linalg.lstsq(basis, table["y"] - table["w"])[0] for basis in series)]
            own, *others = (np.sqrt(np.mean((found - truth(x))[inner] ** 2)) for found in fits)
            errors.append([own, min(others), np.median(bands[0][3] - bands[0][2])])
        ours, theirs, width = np.mean(errors, 0)
        rows.append(
            shown(
                [
                    name,
                    *percents(np.mean(rates, 0)),
                    f"{width:.2f}",
                    f"{ours:.3f}",
                    f"{theirs:.3f}",
                    f"{ours / theirs:.2f}",
                ]
            )
        )
    header = ["Design", "Uniform band", "Pointwise", "Control", "Band's width", "Error", "Series regression", "Ratio"]
    publish("docs/nonparametric-iv.md", "accuracy", f"{markdown(header, rows)}\n\nEach has {samples:,} samples.")


def speed():
    from linearmodels.iv import IVGMM
    from statsmodels.sandbox.regression.gmm import GMM

    class Growth(GMM):
        def momcond(self, params):
            return (self.endog * np.exp(-params[0] - params[1] * self.exog[:, 0]) - 1)[:, None] * self.instrument

    def best(run):
        return min(timeit.repeat(run, number=1, repeat=2))

    rows = []
    for n in (1000, 100_000):
        table = pd.DataFrame(drawn(n, 0.5, 0)).assign(one=1.0)
        z = table[["one", "z1", "z2", "z3"]]

        def linear(table=table, z=z):
            return (
                IVGMM(table["y"], table[["one"]], table[["x"]], z.iloc[:, 1:]).fit(iter_limit=100, tol=1e-10).conf_int()
            )

        def nonlinear(table=table, z=z):
            model = Growth(table["count"].to_numpy(), table[["x"]].to_numpy(), z.to_numpy(), k_moms=4, k_params=2)
            return model.fit(np.array([0.0, 0.1]), optim_args={"disp": 0}).conf_int()

        for name, function, given, peer, other in (
            ("Linear GMM", instrumented(line), None, "linearmodels", linear),
            ("Exponential GMM", instrumented(growth), None, "statsmodels", nonlinear),
            ("Given one column", growth, "z1", "", None),
            ("Given three columns", growth, ["z1", "z2", "z3"], "", None),
        ):

            def ours(function=function, table=table, given=given):
                return moments(function, table, START, given=given).table()

            mine, theirs = best(ours), other and best(other)
            tracemalloc.start()
            ours()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            versus = [f"{peer}, {spelled(theirs)}", f"{theirs / mine:.1f}x"] if other else ["", ""]
            rows.append(shown([name, f"{n:,}", spelled(mine), f"{peak / 1e6:.0f} MB", *versus]))
    table = markdown(["Fit", "Rows", "wilks", "Peak memory", "Peer", "Ratio"], rows)
    publish("docs/moments.md", "speed", f"{table}\n\nMeasured on {machine().split(', numpy')[0]}.")


if __name__ == "__main__":
    parts = {"moments": (moment_accuracy, 500), "inverse": (inverse_accuracy, 1000), "curves": (curve_accuracy, 150)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--samples", type=int)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    warnings.simplefilter("ignore", WilksWarning)
    for part, (measure, usual) in parts.items():
        if options.accuracy and options.only in (None, part):
            measure(options.samples or usual)
    if options.speed:
        speed()
