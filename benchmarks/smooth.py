"""Coverage, error and speed of `wilks.smooth`: python -m benchmarks.smooth --accuracy | --speed."""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import special, stats

import wilks
from benchmarks.pages import markdown, publish

PAGE = "docs/smooth.md"


def uniform(rng, n):
    return rng.random(n)


def sine(x):
    return np.sin(2 * np.pi * x)


def bump(x):
    return 4 * x - 2 + 2 * np.exp(-16 * (4 * x - 2) ** 2)


def waves(x):
    return np.sin(3 * np.pi * (2 * x - 1) / 2) / (1 + 18 * (2 * x - 1) ** 2 * (np.sign(2 * x - 1) + 1))


def chirp(x):
    return np.sqrt(x * (1 - x)) * np.sin(2.6 * np.pi / (x + 0.3))


def gaussian(sd):
    return lambda rng, x: sd(x) * rng.normal(size=len(x))


#: The curve, the design and the noise.
CURVES = {
    "sine": (sine, uniform, gaussian(lambda x: 0.3)),
    "line with a narrow bump": (bump, uniform, gaussian(lambda x: 0.4)),
    "damped waves, noise from 0.1 to 0.6": (waves, uniform, gaussian(lambda x: 0.1 + 0.5 * x)),
    "sine, x from Beta(2, 5)": (sine, lambda rng, n: rng.beta(2, 5, n), gaussian(lambda x: 0.3)),
    "exponential, skewed noise": (lambda x: np.exp(2 * x), uniform, lambda rng, x: rng.gamma(4, 0.25, len(x)) - 1),
}


def other_kinds():
    """For each other kind of band: what draws y, the truth, and the options of the fit and of the band."""

    def noisy(rng, x):
        return sine(x) + (0.2 + 0.3 * x) * rng.normal(size=len(x))

    def chance(x):
        return special.expit(1.5 * sine(x))

    def rate(x):
        return np.exp(1 + sine(x))

    def slope(x):
        return 2 * np.pi * np.cos(2 * np.pi * x)

    def top(quantile):
        return lambda x: sine(x) + (0.2 + 0.3 * x) * stats.norm.ppf(quantile)

    return {
        "slope": (noisy, slope, {}, {"derivative": 1}),
        "slope, degree 2": (noisy, slope, {"degree": 2}, {"derivative": 1}),
        "degree 0": (noisy, sine, {"degree": 0}, {}),
        "binomial": (lambda rng, x: rng.random(len(x)) < chance(x), chance, {"family": "binomial"}, {}),
        "poisson": (lambda rng, x: rng.poisson(rate(x)), rate, {"family": "poisson"}, {}),
        "gamma": (lambda rng, x: rng.gamma(2, rate(x) / 2), rate, {"family": "gamma"}, {}),
        "median, t(2) noise": (lambda rng, x: sine(x) + 0.3 * rng.standard_t(2, len(x)), sine, {"quantile": 0.5}, {}),
        "0.9 quantile": (noisy, top(0.9), {"quantile": 0.9}, {}),
        "0.01 quantile": (noisy, top(0.01), {"quantile": 0.01}, {}),
    }


def coverage(design, response, truth, n, runs, options=None, band_options=None):
    """The share of samples whose uniform band holds the whole curve, the mean pointwise share, and the median width."""
    found = []
    for run in range(runs):
        rng = np.random.default_rng([n, run])
        x = design(rng, n)
        with warnings.catch_warnings(action="ignore", category=wilks.WilksWarning):
            fit = wilks.smooth(x, response(rng, x), **options or {})
        whole, each = (fit.band(uniform=flag, **band_options or {}) for flag in (True, False))
        inside = [truth(band["x"]).between(band["lower"], band["upper"]) for band in (whole, each)]
        found.append([inside[0].all(), inside[1].mean(), (whole["upper"] - whole["lower"]).median()])
    return *np.mean(found, 0)[:2], np.median(found, 0)[2]


def _row(name, n, runs, found):
    row = [name, f"{n:,}", runs, f"{found[0]:.1%}", f"{found[1]:.1%}", f"{found[2]:.2f}".replace("inf", "open")]
    print(*row, sep=" | ", flush=True)
    return row


_HEADER = ["rows", "samples", "uniform band", "pointwise band", "width of the uniform band"]


def means():
    rows = [
        _row(name, n, runs, coverage(design, lambda rng, x, f=f, noise=noise: f(x) + noise(rng, x), f, n, runs))
        for name, (f, design, noise) in CURVES.items()
        for n, runs in ((300, 200), (3000, 150))
    ]
    publish(PAGE, "coverage", markdown(["curve", *_HEADER], rows))


def others():
    rows = [
        _row(name, n, runs, coverage(uniform, response, truth, n, runs, options, band))
        for name, (response, truth, options, band) in other_kinds().items()
        for n, runs in ((300, 60), (1500, 20 if "quantile" in options else 60))
    ]
    publish(PAGE, "other bands", markdown(["band", *_HEADER], rows))


_R = """
suppressMessages(library(KernSmooth))
given <- commandArgs(TRUE); n <- as.integer(given[2])
values <- readBin(given[1], "double", 2 * n); x <- values[1:n]; y <- values[(n + 1):(2 * n)]
seconds <- system.time(fit <- locpoly(x, y, bandwidth = dpill(x, y)))
cat(seconds[["user.self"]] + seconds[["sys.self"]], sprintf("%.17g", c(fit$x, fit$y)))
"""


def against_r(x, y, truth):
    """The CPU seconds and the mean squared error on locpoly's grid: ours, and then R's."""
    with tempfile.TemporaryDirectory() as folder:
        np.r_[x, y].tofile(path := Path(folder) / "rows")
        command = ["Rscript", "-e", _R, str(path), str(len(x))]
        seconds, *values = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    grid, theirs = np.reshape(values, (2, -1))
    start = time.process_time()
    ours = wilks.smooth(x, y)(grid)
    return (
        time.process_time() - start,
        np.mean((ours - truth(grid)) ** 2),
        seconds,
        np.mean((theirs - truth(grid)) ** 2),
    )


def speed():
    rows = []
    wilks.smooth(np.arange(9.0), np.arange(9.0))  # loads the modules, as library() does for R
    cases = [(name, 1_000_000, 8) for name in CURVES if "Beta" not in name] + [("sine", 1000, 12), ("sine", 30_000, 12)]
    for name, n, runs in cases:
        f, design, noise = CURVES[name]
        samples = ((x := design(rng, n), f(x) + noise(rng, x)) for rng in np.random.default_rng(n).spawn(runs))
        found = np.array([against_r(x, y, f) for x, y in samples])
        (ours, theirs), errors = np.median(found[:, ::2], 0), np.sqrt(found[:, 1::2].mean(0))
        times = [f"{1e3 * ours:.0f} ms", f"{1e3 * theirs:.0f} ms", f"{theirs / ours:.1f}"]
        rows.append([name, f"{n:,}", runs, *times, *(f"{error:.3g}" for error in errors)])
        print(*rows[-1], sep=" | ", flush=True)
    header = ["curve", "rows", "samples", "wilks", "KernSmooth", "ratio", "error of wilks", "error of KernSmooth"]
    publish(PAGE, "speed", markdown(header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true", help="simulate the bands' coverage")
    parser.add_argument("--speed", action="store_true", help="compare with R's dpill and locpoly")
    chosen = parser.parse_args()
    for job in (means, others) * chosen.accuracy + (speed,) * chosen.speed:
        job()
