"""Coverage and speed of profiles by alternation. Rewrites the tables of docs/alternation.md.

python -m benchmarks.alternation --accuracy [--samples N] | --speed
"""

import timeit

import numpy as np
from scipy import special
from scipy.interpolate import BSpline

from benchmarks.pages import main, markdown, publish
from benchmarks.speed import machine, spelled
from wilks.semiparametric.alternation import alternate

PAGE, SLOPE = "docs/alternation.md", 0.4
LOGLIK = {
    "gaussian": lambda y, mean: -0.5 * (y - mean) ** 2,
    "poisson": lambda y, mean: y * mean - np.exp(mean),
    "logistic": lambda y, mean: y * mean - np.logaddexp(0, mean),
}
DRAW = {
    "counts": lambda rng, mean, x: rng.poisson(np.exp(mean)),
    "overdispersed": lambda rng, mean, x: rng.poisson(np.exp(mean + 1) * rng.gamma(2, 0.5, len(x))),
    "unequal": lambda rng, mean, x: mean + (0.5 + np.abs(x)) * rng.normal(size=len(x)),
    "binary": lambda rng, mean, x: rng.random(len(x)) < special.expit(mean),
}
DESIGNS = {
    "Poisson, 200 groups of 5": ("poisson", "counts", 200, 1000, False),
    "The same, overdispersed": ("poisson", "overdispersed", 200, 1000, False),
    "Gaussian, 15 groups of 4, unequal noise": ("gaussian", "unequal", 15, 60, False),
    "A spline of 60 for 400 rows, unequal noise": ("gaussian", "unequal", 60, 400, True),
    "Logistic, 300 groups of 4": ("logistic", "binary", 300, 1200, False),
}


def fitted(family, kind, size, n, spline, seed):
    rng = np.random.default_rng([93, seed])
    t = rng.random(n) if spline else np.arange(n) % size
    level = np.sin(12 * t)
    x = level + 0.6 * rng.normal(size=n)
    y = DRAW[kind](rng, SLOPE * x + level, x)
    columns = BSpline.design_matrix(t, np.r_[0, 0, 0, np.linspace(0, 1, size - 2), 1, 1, 1], 3) if spline else None

    def loglik(y, x, slope, c):
        return LOGLIK[family](y, slope * x + (columns @ c if spline else c[t]))

    return alternate(loglik, (y, x), start={"slope": 0}, nuisance={"c": np.zeros(size)})


def accuracy(samples):
    rows = []
    for name, design in DESIGNS.items():
        hits = []
        for seed in range(samples // 5 if design[0] == "logistic" else samples):
            fit = fitted(*design, seed)
            warned = any(note.kind == "incidental_parameters" for note in fit.notes)
            hits.append([SLOPE in fit.interval("slope"), fit.test({"slope": SLOPE}, "profile").p_value > 0.05, warned])
        print(row := [name, len(hits), *(f"{100 * rate:.1f}" for rate in np.mean(hits, 0))], flush=True)
        rows.append(row)
    publish(PAGE, "accuracy", markdown(["Design", "Samples", "Default", "Profile", "Warned of bias"], rows))


def speed():
    rows = []
    for size, n, spline in (
        (1000, 10_000, False),
        (100_000, 1_000_000, False),
        (100, 10_000, True),
        (1000, 100_000, True),
    ):
        design = ("poisson", "counts", size, n, spline, 0)
        seconds = min(timeit.repeat(lambda design=design: fitted(*design).table(), number=1, repeat=1 + (n < 1e5)))
        print(row := [f"{size:,} {'B-splines' if spline else 'groups'}", f"{n:,}", spelled(seconds)], flush=True)
        rows.append(row)
    table = markdown(["Nuisance", "Rows", "Time"], rows)
    publish(PAGE, "speed", f"{table}\n\nMeasured on {machine().split(', numpy')[0]}.")


if __name__ == "__main__":
    main(__doc__, accuracy, speed, samples=200)
