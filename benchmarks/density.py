"""Densities: ``--accuracy`` measures coverage and the rate of the error, and ``--speed`` races KDEpy."""

import argparse
import time
import warnings
from typing import NamedTuple

import numpy as np
from scipy import stats

import wilks
from benchmarks.pages import markdown, publish

PAGE = "docs/density.md"


class Truth(NamedTuple):
    """A mixture of SciPy distributions, and the bounds that a user would state."""

    shares: tuple
    parts: tuple
    bounds: tuple | None = None

    def draw(self, n, rng):
        """A sample in random order."""
        counts = rng.multinomial(n, self.shares)
        return rng.permutation(np.concatenate([p.rvs(k, random_state=rng) for p, k in zip(self.parts, counts)]))

    def pdf(self, x):
        """The true density."""
        return sum(share * part.pdf(x) for share, part in zip(self.shares, self.parts))

    def span(self, tail):
        """A range that leaves out at most this much at each end."""
        return min(part.ppf(tail) for part in self.parts), max(part.isf(tail) for part in self.parts)


def normals(*parts):
    """From (share, mean, sd)."""
    return Truth(tuple(share for share, *_ in parts), tuple(stats.norm(mean, sd) for _, mean, sd in parts))


SMOOTH = {
    "normal": normals((1, 0, 1)),
    "two peaks": normals((0.75, 0, 1), (0.25, 1.5, 1 / 3)),
    "skewed: gamma(4)": Truth((1,), (stats.gamma(4),)),
    "heavy tails: t(3)": Truth((1,), (stats.t(3),)),
    "exponential, bound at 0": Truth((1,), (stats.expon(),), (0, None)),
}
HARD = {
    "Cauchy": Truth((1,), (stats.cauchy(),)),
    "lognormal": Truth((1,), (stats.lognorm(1),)),
    "uniform, two bounds": Truth((1,), (stats.uniform(),), (0, 1)),
    "exponential, bound not stated": Truth((1,), (stats.expon(),)),
    "spike on a normal": normals((2 / 3, 0, 1), (1 / 3, 0, 0.1)),
    "claw: five narrow peaks": normals((0.5, 0, 1), *((0.1, k / 2 - 1, 0.1) for k in range(5))),
}


def coverage(truth, n, runs, seed=0):
    """How often the 95% band holds the truth everywhere, and its median half-width at the peak, relative to that."""
    rng, held, widths = np.random.default_rng([seed, n]), 0, []
    tails = np.linspace(*truth.span(1e-9), 100)
    for _ in range(runs):
        estimate = wilks.density(truth.draw(n, rng), bounds=truth.bounds)
        x, _, lower, upper = estimate.band(np.r_[estimate._grid(0, 256), tails]).to_numpy().T
        true = truth.pdf(x)
        held += ((lower <= true) & (true <= upper)).all()
        widths.append((upper - lower)[true.argmax()] / 2 / true.max())
    return held / runs, np.median(widths)


def squared_error(truth, x, estimate):
    """Integrated over the places ``x``."""
    return np.trapezoid((estimate - truth.pdf(x)) ** 2, x)


def rate(truth, sizes, runs, seed=0):
    """The mean integrated squared error at each size, and the slope of its logarithm against that of the size."""
    rng, x = np.random.default_rng(seed), np.linspace(*truth.span(1e-4), 2000)

    def error(n):
        return squared_error(truth, x, wilks.density(truth.draw(n, rng), bounds=truth.bounds)(x))

    errors = [np.mean([error(n) for _ in range(runs)]) for n in sizes]
    return errors, np.polyfit(np.log(sizes), np.log(errors), 1)[0]


def accuracy():
    """Rewrite the tables of coverage and error."""
    _coverage_table()
    _rate_table()


def _coverage_table():
    rows = []
    for name, truth in (SMOOTH | HARD).items():
        runs = 500 if name in SMOOTH else 200
        (small, wide), (large, narrow) = (coverage(truth, n, runs) for n in (300, 3000))
        rows.append([name, runs, f"{small:.1%}", f"{large:.1%}", f"±{wide:.0%}, ±{narrow:.0%}"])
        print(rows[-1], flush=True)
    header = ["True density", "Samples", "n = 300", "n = 3,000", "Width at the peak"]
    publish(PAGE, "coverage", markdown(header, rows))


def _rate_table():
    sizes, rows = (10**3, 10**4, 10**5, 10**6), []
    for name, truth in SMOOTH.items():
        errors, slope = rate(truth, sizes, 40)
        rows.append([name, *(f"{error:.1e}" for error in errors), f"{slope:.2f}"])
        print(rows[-1], flush=True)
    publish(PAGE, "rate", markdown(["True density", *(f"n = {n:,}" for n in sizes), "Slope"], rows))


def _timed(work, x):
    """The least of three times, and the result."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = work(x)
        times.append(time.perf_counter() - start)
    return min(times), result


def race(truth, n, runs):
    """The median seconds and mean squared error of wilks, and of KDEpy's ISJ at the grid size that suits it best."""
    from KDEpy import FFTKDE

    rng, fine = np.random.default_rng(1), np.linspace(*truth.span(1e-3), 20_000)
    ours, theirs = [], {1024: [], 16384: []}
    for _ in range(runs):
        x, grid = truth.draw(n, rng), np.linspace(fine[0], fine[-1], 1024)
        seconds, _ = _timed(lambda x, grid=grid: wilks.density(x)(grid), x)
        ours.append((seconds, squared_error(truth, fine, wilks.density(x)(fine))))
        for size, found in theirs.items():
            seconds, curve = _timed(lambda x, size=size: FFTKDE(bw="ISJ").fit(x).evaluate(size), x)
            found.append((seconds, squared_error(truth, fine, np.interp(fine, *curve))))
    mine, *others = (np.array(found).T for found in (ours, *theirs.values()))
    return np.median(mine[0]), mine[1].mean(), min(np.median(o[0]) for o in others), min(o[1].mean() for o in others)


def speed():
    """Rewrite the table of times."""
    truths, rows = SMOOTH | HARD, []
    million = ["normal", "two peaks", "skewed: gamma(4)", "claw: five narrow peaks", "heavy tails: t(3)", "lognormal"]
    jobs = [(name, 10**6, 6) for name in [*million, "exponential, bound not stated"]]
    jobs += [("normal", 10**3, 40), ("normal", 10**7, 2)]
    for name, n, runs in jobs:
        ours, error, theirs, other = race(truths[name], n, runs)
        times = f"{1e3 * ours:.1f} ms", f"{1e3 * theirs:.1f} ms", f"{theirs / ours:.1f}x"
        rows.append([name, f"{n:,}", *times, f"{error:.1e}", f"{other:.1e}"])
        print(rows[-1], flush=True)
    header = ["True density", "Rows", "wilks", "KDEpy", "Speed-up", "Error of wilks", "Error of KDEpy"]
    publish(PAGE, "speed", markdown(header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--accuracy", action="store_true")
    choice.add_argument("--speed", action="store_true")
    warnings.simplefilter("ignore", wilks.WilksWarning)
    accuracy() if parser.parse_args().accuracy else speed()
