"""Coverage and speed of the partially linear fit, beside DoubleML. Rewrites the tables of docs/partially-linear.md.

python -m benchmarks.partially_linear --accuracy [--samples N] [--peer-samples N] | --speed
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special

import wilks
from benchmarks.pages import markdown, publish
from benchmarks.speed import machine, spelled
from wilks.semiparametric.partially_linear import partially_linear

PAGE, EFFECT = "docs/partially-linear.md", 0.5


def additive(z):
    shared = 2 * np.cos(1.5 * z[0]) + np.log1p(3 * z[1] ** 2)
    return shared + np.tanh(2 * z[2]), 1.5 * shared + z[3] ** 3 / 4


def interactions(z):
    shared = z[0] * np.tanh(2 * z[1]) + 2 * np.exp(-((z[2] - z[3]) ** 2) / 2)
    return shared, 1.5 * shared + z[0] * z[4]


def steps(z):
    shared = 2.0 * (z[0] < -0.4) + 1.5 * (z[1] > 0.2) * (z[2] > -0.6)
    return shared + (z[3] > 0.9), shared + 1.5 * (np.abs(z[3]) < 0.5)


def many(z):
    shared = np.abs(z[1]) * 1.5 + z[4] * z[9] / 1.5 + np.sin(2 * z[12])
    return shared + z.T @ (0.5 / np.arange(1, 16)), shared + np.sqrt(1 + z[:3].sum(0) ** 2)


def binary(z):
    shared = z[0] ** 2 - 1 + np.sin(2 * z[1]) - z[2] * (z[3] > 0)
    return special.expit(shared), 2 * shared


DESIGNS = {
    "Smooth and additive": (additive, 4, 500),
    "Interactions": (interactions, 5, 500),
    "Steps": (steps, 4, 500),
    "15 controls": (many, 15, 500),
    "A binary treatment": (binary, 6, 500),
}


def drawn(design, p, n, seed):
    """A table, the error of the estimate that knows both functions, and that error's standard deviation."""
    rng = np.random.default_rng([91, p, n, seed])
    z = (rng.normal(size=(p, n)) + 0.5 * rng.normal(size=n)) / 1.25**0.5
    (mean, level), noise = design(z), rng.normal(size=n)
    d = 1.0 * (rng.random(n) < mean) if design is binary else mean + rng.normal(size=n)
    table = pd.DataFrame({f"z{j}": column for j, column in enumerate(z)} | {"d": d, "y": EFFECT * d + level + noise})
    own = d - mean
    return table, own @ noise / (own @ own), (own @ own) ** -0.5


def ours(table, seed):
    found = partially_linear("y ~ d | .", table, seed=seed).interval("d")
    return found.estimate, found.lower, found.upper


def theirs(table, seed, jobs=None):
    from doubleml import DoubleMLData, DoubleMLPLR
    from sklearn.ensemble import RandomForestRegressor

    np.random.seed(seed)  # noqa: NPY002 (DoubleML draws its folds from the global generator)
    forests = [RandomForestRegressor(min_samples_leaf=5, max_features=0.5, n_jobs=jobs) for _ in range(2)]
    fit = DoubleMLPLR(DoubleMLData(table, "y", "d"), *forests).fit()
    return fit.coef[0], *fit.confint().iloc[0]


def measured(method, design, samples):
    """Coverage counted and smoothed, the bias, and the root mean squared error."""
    tables, oracle, sd = zip(*(drawn(*design, seed) for seed in range(samples)))
    error, low, high = np.array([method(table, seed) for seed, table in enumerate(tables)]).T - EFFECT
    smoothed = special.ndtr((oracle - low) / sd) - special.ndtr((oracle - high) / sd)
    rates = (f"{100 * np.mean(hits):.1f}" for hits in ((low <= 0) & (high >= 0), smoothed))
    return (
        samples,
        *rates,
        f"{np.mean(error - oracle):+.3f}",
        f"{np.mean(error**2) ** 0.5:.3f}",
        f"{np.mean(high - low):.3f}",
    )


def accuracy(samples, peer_samples):
    rows = []
    for name, design in DESIGNS.items():
        for label, method, count in (("wilks", ours, samples), ("DoubleML", theirs, peer_samples)):
            print(row := [name, label, *measured(method, design, count)], flush=True)
            rows.append(row)
    header = ["Design", "Method", "Samples", "Covered", "Smoothed", "Bias", "Error", "Width"]
    publish(PAGE, "accuracy", markdown(header, rows))


def speed():
    rows = []
    for method in (ours, theirs):
        method(drawn(additive, 4, 100, 0)[0], 0)
    for name, n in (("Interactions", 1000), ("Interactions", 10_000), ("Steps", 10_000), ("15 controls", 10_000)):
        table, oracle, _ = drawn(*DESIGNS[name][:2], n, 0)
        times, gaps = [], []
        for method in (ours, lambda table, seed: theirs(table, seed, -1)):
            start, estimate = time.perf_counter(), method(table, 0)[0]
            times.append(time.perf_counter() - start)
            gaps.append(f"{estimate - EFFECT - oracle:+.4f}")
        print(row := [name, f"{n:,}", *map(spelled, times), f"{times[1] / times[0]:.1f}x", *gaps], flush=True)
        rows.append(row)
    table = markdown(["Design", "Rows", "wilks", "DoubleML", "Ratio", "Gap, wilks", "Gap, DoubleML"], rows)
    publish(PAGE, "speed", f"{table}\n\nMeasured on {machine().split(', numpy')[0]}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--samples", type=int, default=54)
    parser.add_argument("--peer-samples", type=int, default=9)
    options = parser.parse_args()
    warnings.simplefilter("ignore", wilks.WilksWarning)
    if options.accuracy:
        accuracy(options.samples, options.peer_samples)
    if options.speed:
        speed()
