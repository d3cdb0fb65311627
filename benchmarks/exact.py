"""Measure the exact methods where Wald's and Wilks's fail, and write their tables in docs/coverage.md.

python -m benchmarks.exact [--samples N]

With --samples, the tables are printed and the docs are left alone.
"""

import argparse
import itertools
import warnings
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import wilks
from benchmarks.pages import markdown, publish
from wilks import dist

SAMPLES = 400
#: Each method's number of splits or toys. Both hold their level with any number.
METHODS = {"universal": 6, "neyman": 99, "wald": None, "profile": None}
UNIT = dist.Normal(sd=1)


class Design(NamedTuple):
    """``sample(rng, n, shift)`` draws data at the truth, or ``shift`` rough standard errors from it."""

    model: dist.Distribution
    sample: Callable
    target: str
    truth: float


def square(mu):
    return Design(UNIT, lambda rng, n, shift: rng.normal(mu + shift / n**0.5, 1, n), "mean**2", mu**2)


def _mixed(rng, n, shift):
    return rng.normal(size=n) + 2 * (rng.random(n) < shift / 4 / n**0.5)


def _events(rng, n, shift):
    return np.r_[rng.uniform(0, 10, rng.poisson(n)), rng.normal(5, 0.5, rng.poisson(shift * (n / 5) ** 0.5))]


PEAK = dist.Extended(signal=dist.Normal(5, 0.5), background=dist.Uniform(0, 10), window=(0, 10))


DESIGNS = {
    **{f"μ² at μ = {mu}": square(mu) for mu in (0, 0.1, 1)},
    "Uniform(0, θ)": Design(dist.Uniform(0), lambda rng, n, shift: rng.random(n) * np.exp(-shift / n), "upper", 1),
    "mixture weight at 0": Design(dist.Mixture(dist.Normal(0, 1), dist.Normal(2, 1)), _mixed, "weight2", 0),
    "yield at 0": Design(PEAK, _events, "signal", 0),
}


def kept(design, data, seed):
    """Whether each method's 95% set holds the truth; NaN where it gives no answer."""

    def one(method):
        try:
            if method in ("wald", "profile"):
                found = fit.interval(design.target, method=method)
                return np.nan if np.isnan(found.lower + found.upper) else design.truth in found
            p = fit.test({design.target: design.truth}, method, seed=seed, draws=METHODS[method]).p_value
        except wilks.WilksError:
            return np.nan
        return np.nan if np.isnan(p) else p > 0.05

    try:
        fit = wilks.fit(design.model, data)
    except wilks.WilksError:
        return [np.nan] * len(METHODS)
    return list(map(one, METHODS))


def row(name, n, count):
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    design, rng = DESIGNS[name], np.random.default_rng([zlib.crc32(name.encode()), n])
    true, false = (
        np.array([kept(design, design.sample(rng, n, shift), k) for k in range(size)], float)
        for shift, size in ((0, count), (3, count // 2))
    )
    cells = [
        "none"
        if np.isnan(t).all()
        else f"{100 * np.nanmean(t):.1f}, {100 * np.mean(f == 0):.0f}"
        + (f" ({np.isnan(t).mean():.0%} none)" if np.isnan(t).mean() >= 0.005 else "")
        for t, f in zip(true.T, false.T)
    ]
    return [name, n, *cells]


def widths(draws, count):
    """The universal set for a normal mean at n = 100."""
    threadpool_limits(1)
    fits = (wilks.fit("y ~ 1", {"y": np.random.default_rng(k).normal(size=100)}, sigma=1.0) for k in range(count))
    warnings.simplefilter("ignore")
    ends = np.array(
        [tuple(f.interval("Intercept", method="universal", seed=k, draws=draws)) for k, f in enumerate(fits)]
    )
    covered = np.mean((ends[:, 0] <= 0) & (ends[:, 1] >= 0))
    return [draws, f"{100 * covered:.1f}", f"{np.median(np.diff(ends)) / (0.2 * stats.norm.ppf(0.975)):.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int)
    samples = parser.parse_args().samples
    count, cases = samples or SAMPLES, list(itertools.product(DESIGNS, (5, 20, 200)))
    with ProcessPoolExecutor() as pool:
        first = markdown(["Target", "n", *METHODS], list(pool.map(row, *zip(*cases), itertools.repeat(count))))
        second = markdown(["Splits", "Coverage", "Width"], list(pool.map(widths, (1, 2, 50), itertools.repeat(count))))
    print(first, second, sep="\n\n")
    if not samples:
        publish("docs/coverage.md", "exact", first)
        publish("docs/coverage.md", "splits", second)


if __name__ == "__main__":
    main()
