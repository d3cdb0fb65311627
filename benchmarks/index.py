"""Coverage, error and speed of the index models: python -m benchmarks.index --accuracy | --speed."""

import argparse
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import special

from benchmarks.pages import markdown, publish
from wilks import WilksWarning
from wilks.semiparametric.index.fit import index_model
from wilks.semiparametric.index.local import local_directions
from wilks.semiparametric.index.pursuit import projection_pursuit

PAGE = "docs/index-models.md"


def table(x, y=0.0):
    return {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y + np.zeros(len(x))}


def normal(rng, n, d):
    return rng.normal(size=(n, d))


def uniform(rng, n, d):
    return rng.uniform(-2, 2, (n, d))


def correlated(rng, n, d):
    return normal(rng, n, d) @ np.linalg.cholesky(0.6 ** np.abs(np.subtract.outer(range(d), range(d)))).T


def skewed(rng, n, d):
    return (rng.gamma(3, size=(n, d)) - 3) / np.sqrt(3)


def mixed(rng, n, d):
    x = normal(rng, n, d)
    x[:, 1:3] = x[:, 1:3] + x[:, [0]] > 0.5
    return x


def noisy(sd):
    """Gaussian noise whose size is a function of the rows."""
    return lambda rng, x, mean: mean + sd(x) * rng.normal(size=len(x))


def _published(marker, header, rows):
    rows = [print(*row, sep=" | ", flush=True) or row for row in rows]
    publish(PAGE, marker, markdown(header, rows))


FANNED, EVEN = noisy(lambda x: 0.15 + 0.3 * np.abs(x[:, 0])), noisy(lambda x: 0.4)
#: The link, the columns, what draws the response, and the numbers of rows and columns.
SINGLE = {
    "t², fanned noise": (np.square, correlated, FANNED, 300, 6),
    "t³ − 2t, noise that grows with x": (lambda t: t**3 - 2 * t, uniform, noisy(lambda x: np.exp(x[:, 3] / 2)), 500, 8),
    "t + sin 3t, skewed columns, fanned noise": (lambda t: t + np.sin(3 * t), skewed, FANNED, 400, 5),
    "abs(t), t(3) noise": (np.abs, normal, lambda rng, x, m: m + 0.3 * rng.standard_t(3, len(x)), 400, 5),
    "bump, two binary columns, fanned noise (used in tuning)": (lambda t: 2 * np.exp(-(t**2)), mixed, FANNED, 500, 6),
    "cos 2t + t, two binary columns, fanned noise": (lambda t: np.cos(2 * t) + t, mixed, FANNED, 400, 6),
    "counts": (lambda t: np.exp(1 + t / 2), correlated, lambda rng, x, m: rng.poisson(m), 300, 5),
    "yes or no": (lambda t: special.expit(2 * t), normal, lambda rng, x, m: rng.random(len(x)) < m, 600, 5),
    "softplus, few rows, fanned noise": (lambda t: np.logaddexp(0, 2 * t), uniform, FANNED, 80, 4),
}


def _covers(found, truth):
    return ((found["lower"] <= truth) & (truth <= found["upper"])).to_numpy()


def _coverage_cells(covered, refused):
    return [f"{np.mean(covered):.1%}", f"{np.mean(covered, 0).min():.1%}", refused]


def single(name, runs=200):
    """Samples whose direction is reported as not identified are counted, and left out of the coverage."""
    link, columns, draw, n, d = SINGLE[name]
    truth, covered, band = np.r_[2, -1, 1, 0.5, np.zeros(d - 4)] / 2.5, [], []
    for rng in np.random.default_rng([1, n, d]).spawn(runs):
        x = columns(rng, n, d)
        fit = index_model("y ~ .", table(x, draw(rng, x, link(x @ truth))))
        if (found := fit.table())["method"].iloc[0] != "unidentified":
            covered.append(_covers(found, truth * np.sign(fit.params @ truth)))
            band.append(_covers(fit.predict(interval="mean"), link(x @ truth)).mean())
    return [name, f"{n} × {d}", runs, *_coverage_cells(covered, runs - len(covered)), f"{np.mean(band):.1%}"]


#: Symmetric links, their numbers of indices, and the columns.
SYMMETRIC = {
    "a² − b²/2": (lambda a, b: a**2 - b**2 / 2, 2, correlated),
    "2 cos(a) cos(b)": (lambda a, b: 2 * np.cos(a) * np.cos(b), 2, normal),
    "abs(a) + sin(b) c": (lambda a, b, c: np.abs(a) + np.sin(b) * c, 3, uniform),
}
SEVERAL = SYMMETRIC | {"a + 2 tanh(ab), skewed columns": (lambda a, b: a + 2 * np.tanh(a * b), 2, skewed)}


def sliced_inverse_regression(x, y, k, slices):
    root = np.linalg.inv(np.linalg.cholesky(np.cov(x.T)))
    means = np.array([part.mean(0) for part in np.array_split(((x - x.mean(0)) @ root.T)[np.argsort(y)], slices)])
    return root.T @ np.linalg.svd(means)[2][:k].T


def span_error(found, truth):
    return np.linalg.norm(found @ np.linalg.pinv(found) - truth @ np.linalg.pinv(truth))


def several(name, runs=60, choices=10, n=1000, d=10):
    (link, k, columns), covered, errors, right = SEVERAL[name], [], [], 0
    for run, rng in enumerate(np.random.default_rng([2, k]).spawn(runs)):
        x, truth = columns(rng, n, d), np.linalg.qr(normal(rng, d, k))[0]
        y = FANNED(rng, x, link(*(x @ truth).T))
        fit = index_model("y ~ .", table(x, y), k)
        found, anchors = fit.table(), [int(anchor[1:]) for anchor in fit.anchors]
        if "unidentified" not in set(found["method"]):
            inside = _covers(found, (truth @ np.linalg.inv(truth[anchors])).T.ravel())
            covered.append(inside[found["method"] != "fixed"])
        rivals = [sliced_inverse_regression(x, y, k, slices) for slices in (5, 10, 20)]
        errors.append([span_error(one, truth) for one in (fit.directions.to_numpy(), *rivals)])
        right += run < choices and index_model("y ~ .", table(x, y), None).dimension == k
    ours, *theirs = np.mean(errors, 0)
    cells = [f"{np.mean(covered):.1%}", runs - len(covered), f"{right} of {choices}"]
    return [name, runs, *cells, f"{ours:.3f}", f"{min(theirs):.3f}", f"{ours / min(theirs):.2f}"]


#: The mean, the columns, and their number.
TURNING = {
    "x0 + x1², a bent valley": (lambda x: x[:, 0] + x[:, 1] ** 2, normal, 6),
    "a soft maximum of three": (lambda x: special.logsumexp(2 * x[:, :3], axis=1), correlated, 8),
    "(x0 + x1) exp(x2 / 2)": (lambda x: (x[:, 0] + x[:, 1]) * np.exp(x[:, 2] / 2), uniform, 5),
}


def turning(name, runs=12, n=1000):
    """The global direction may point either way at each row, and the local one may not."""
    (mean, columns, d), found = TURNING[name], []
    for rng in np.random.default_rng([3, d]).spawn(runs):
        x, new = columns(rng, n, d), columns(rng, 300, d)
        data = table(x, EVEN(rng, x, mean(x)))
        truth = np.array([mean(new + step) - mean(new - step) for step in 1e-5 * np.eye(d)]).T
        truth /= np.linalg.norm(truth, axis=1, keepdims=True)
        local = local_directions("y ~ .", data)
        cosines = [(local(table(new)) * truth).sum(axis=1), np.abs(truth @ index_model("y ~ .", data).params.values)]
        (ours, theirs), stated = np.degrees(np.arccos(np.clip(cosines, -1, 1))), local.uncertainty(table(new))
        found.append([ours.mean(), theirs.mean(), (ours <= stated).mean(), stated.median()])
    ours, theirs, covered, stated = np.mean(found, 0)
    return [name, runs, f"{ours:.1f}°", f"{theirs:.1f}°", f"{ours / theirs:.2f}", f"{stated:.1f}°", f"{covered:.1%}"]


def friedman(x):
    u = (x + 2) / 4
    return 2 * np.sin(np.pi * u[:, 0] * u[:, 1]) + 4 * (u[:, 2] - 0.5) ** 2 + 2 * u[:, 3] + u[:, 4]


def two_ridges(x):
    return np.cos(x[:, 0] - x[:, 1] + x[:, 2]) + np.logaddexp(0, 2 * x[:, 1] + x[:, 3])


#: The mean, the columns, and the numbers of rows and columns.
SUMS = {
    "Friedman's first function": (friedman, uniform, 500, 8),
    "a wave plus a ramp": (two_ridges, correlated, 400, 6),
    "x0 tanh(x1 + x2), skewed columns": (lambda x: x[:, 0] * np.tanh(x[:, 1] + x[:, 2]), skewed, 600, 5),
}
_READ = """
given <- commandArgs(TRUE); width <- as.integer(given[2])
rows <- data.frame(matrix(readBin(given[1], "double", 2e6), ncol = width, byrow = TRUE))
"""
_ERRORS = """
fitted <- seq_len(as.integer(given[3])); new <- rows[-fitted, ]
for (smoother in c("supsmu", "gcvspline")) for (k in 1:7) cat(tryCatch({
    fit <- ppr(X1 ~ ., data = rows[fitted, ], nterms = k, max.terms = k + 2, sm.method = smoother)
    mean((predict(fit, new) - new$X1)^2)}, error = function(e) Inf), "")
"""
_TIME = """
seconds <- replicate(5, sum(system.time(fit <<- ppr(X1 ~ ., data = rows, nterms = 1))[1:2]))
cat(median(seconds), fit$alpha)
"""


def in_r(program, rows, *more):
    with tempfile.TemporaryDirectory() as folder:
        rows.tofile(path := Path(folder) / "rows")
        command = ["Rscript", "-e", _READ + program, str(path), str(rows.shape[1]), *map(str, more)]
        return np.array(subprocess.run(command, capture_output=True, check=True).stdout.split(), float)


def sums(name, runs=6):
    """R gets, in each sample, the smoother and number of terms that do best on the test rows."""
    (mean, columns, n, d), found = SUMS[name], []
    for rng in np.random.default_rng([4, n]).spawn(runs):
        x, new = columns(rng, n, d), columns(rng, 2000, d)
        fit = projection_pursuit("y ~ .", table(x, y := EVEN(rng, x, mean(x))))
        ours = np.mean((fit.predict(table(new))["estimate"] - mean(new)) ** 2)
        found.append([ours, np.nanmin(in_r(_ERRORS, np.r_[np.c_[y, x], np.c_[mean(new), new]], n))])
    ours, theirs = np.sqrt(np.mean(found, 0))
    return [name, f"{n} × {d}", runs, f"{ours:.3f}", f"{theirs:.3f}", f"{ours / theirs:.2f}"]


def timed(name, n, runs=4, d=10):
    (link, columns, draw, *_), truth, found = SINGLE[name], np.r_[2, -1, 1, 0.5, np.zeros(d - 4)] / 2.5, []
    for rng in np.random.default_rng([5, n]).spawn(runs):
        x = columns(rng, n, d)
        data, ticks = table(x, draw(rng, x, link(x @ truth))), []
        for _ in range(5 if n < 1e5 else 1):
            start, fit = time.process_time(), index_model("y ~ .", data)
            middle, _ = time.process_time(), fit.table()
            ticks.append([middle - start, time.process_time() - start])
        seconds, *theirs = in_r(_TIME, np.c_[data["y"], x])
        errors = [span_error(np.array(one)[:, None], truth[:, None]) for one in (fit.params, theirs)]
        found.append([*np.median(ticks, 0), seconds, *errors])
    seconds, errors = np.median(found, 0)[:3], np.mean(found, 0)[3:]
    times = [f"{1e3 * one:.0f} ms" for one in seconds]
    return [name, f"{n:,}", *times, f"{seconds[2] / seconds[0]:.1f}", *(f"{error:.4f}" for error in errors)]


#: For each table of accuracy, what makes a row, its designs, and its header.
TABLES = {
    "single": (single, SINGLE, "link, size, samples, coverage, worst entry, not identified, band of the mean"),
    "several": (several, SEVERAL, "link, samples, coverage, not identified, right dimension, error, of SIR, ratio"),
    "turning": (turning, TURNING, "mean, samples, error, of one direction, ratio, median stated angle, coverage"),
    "sums": (sums, SUMS, "mean, size, samples, error, of ppr, ratio"),
}


def accuracy(names=TABLES):
    for name in names:
        row, designs, header = TABLES[name]
        _published(name, header.split(", "), map(row, designs))


def speed():
    names = [name for name in SINGLE if name.startswith(("t", "counts"))]
    rows = [*(timed(name, 10_000) for name in names), timed(names[-1], 1000), timed(names[-1], 100_000, 2)]
    header = ["link", "rows", "wilks", "with intervals", "ppr", "ratio", "error of wilks", "error of ppr"]
    _published("speed", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true", help="simulate coverage and errors")
    parser.add_argument("--speed", action="store_true", help="compare with R's ppr")
    chosen = parser.parse_args()
    warnings.simplefilter("ignore", WilksWarning)
    for job in (accuracy,) * chosen.accuracy + (speed,) * chosen.speed:
        job()
