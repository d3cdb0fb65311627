"""Measure non-Gaussian component analysis, and rewrite the tables of docs/components.md."""

import time
import warnings

import numpy as np

import wilks
from benchmarks.pages import main, markdown, publish

PAGE = "docs/components.md"


def triangle(rng, n):
    angle = 2 * np.pi * rng.integers(3, size=n) / 3
    return np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.3, (n, 2))


def crescent(rng, n):
    angle = rng.uniform(0, 4, n)
    return np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.15, (n, 2))


def sources(rng, n):
    return np.c_[rng.laplace(size=n), np.sin(rng.uniform(0, 2 * np.pi, n)), rng.gamma(3, size=n)]


def cross(rng, n):
    return rng.normal(size=(n, 2)) * np.where(rng.random((n, 1)) < 0.5, [1, 0.25], [0.25, 1])


def rare(rng, n):
    return rng.normal(size=(n, 1)) + 5 * (rng.random((n, 1)) < 0.05)


DESIGNS = {
    "three clusters": (triangle, 600, 12),
    "a crescent": (crescent, 1000, 10),
    "three independent sources": (sources, 1500, 8),
    "a cross": (cross, 1000, 15),
    "a cluster of 5%": (rare, 800, 20),
}


def hidden(design, n, d, rng):
    """A signal beside Gaussian noise, with sds from 1/2 to 2, turned at random; and the rows that span the truth."""
    signal = design(rng, n)
    parts = np.c_[signal / signal.std(0), rng.normal(size=(n, d - signal.shape[1]))] * 2 ** rng.uniform(-1, 1, d)
    turn = np.linalg.qr(rng.normal(size=(d, d)))[0]
    return parts @ turn, turn[: signal.shape[1]]


def subspace_error(found, truth):
    """The mean squared sine of the angles between two row spaces."""
    first, second = (np.linalg.qr(rows.T)[0] for rows in (found, truth))
    return 1 - np.sum((first.T @ second) ** 2) / len(truth)


def pca(x, m):
    return np.linalg.svd(x - x.mean(0), full_matrices=False)[2][:m]


def fast_ica(x, m, fun="logcosh", algorithm="parallel", most=200):
    """The m of all FastICA's components that are least Gaussian, by Hyvärinen's approximation of negentropy."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        z = (ica := FastICA(fun=fun, algorithm=algorithm, max_iter=most, random_state=0)).fit_transform(x)
    bell = np.exp(-(z**2) / 2)
    negentropy = 7.41 * (z * bell).mean(0) ** 2 + 33.67 * (bell.mean(0) - 0.5**0.5) ** 2
    return ica.components_[np.argsort(-negentropy)[:m]]


def false_components(n, d, samples, design=None):
    """How often more components are chosen than there are. Every 50 samples get new Gaussian samples to beat."""
    rng, count = np.random.default_rng(2), 0
    for k in range(samples):
        x, truth = hidden(design, n, d, rng) if design else (rng.normal(size=(n, d)), [])
        count += wilks.non_gaussian(x, seed=k // 50).dimension > len(truth)
    return count / samples


def accuracy(samples):
    rows = []
    for name, (design, n, d) in DESIGNS.items():
        rng, found = np.random.default_rng(1), []
        for _ in range(samples):
            x, truth = hidden(design, n, d, rng)
            m = len(truth)
            fits = [wilks.non_gaussian(x, dimension=m).directions, pca(x, m)]
            fits += [fast_ica(x, m, fun) for fun in ("logcosh", "exp", "cube")]
            found.append([wilks.non_gaussian(x).dimension == m, *(subspace_error(fit, truth) for fit in fits)])
        right, ours, plain, *ica = np.mean(found, 0)
        rows.append([name, f"{n:,}", f"{m} of {d}", f"{ours:.4f}", f"{plain:.2f}", f"{min(ica):.4f}", f"{right:.0%}"])
        print(rows[-1], flush=True)
    header = ["Signal", "Rows", "Dimension", "wilks", "PCA", "FastICA", "Dimension found"]
    publish(PAGE, "error", markdown(header, rows))
    rows = []
    for n, d, design, count in ((30, 3, None, 25), (300, 8, None, 25), (10_000, 5, None, 10), (400, 6, triangle, 10)):
        share = false_components(n, d, count * samples, design)
        rows.append(["three clusters" if design else "none", f"{n:,}", d, f"{count * samples:,}", f"{share:.1%}"])
        print(rows[-1], flush=True)
    publish(PAGE, "size", markdown(["Signal", "Rows", "Columns", "Samples", "A false component"], rows))


def speed():
    fast_ica(np.random.default_rng(0).random((50, 2)), 1)
    rows = []
    for n, d in ((1000, 10), (10_000, 30), (100_000, 10)):
        x, truth = hidden(crescent, n, d, np.random.default_rng(1))
        row = [f"{n:,} by {d}"]
        for work in (
            lambda x: wilks.non_gaussian(x).directions,
            lambda x: wilks.non_gaussian(x, dimension=2).directions,
            lambda x: fast_ica(x, 2),
            lambda x: fast_ica(x, 2, most=20),
        ):
            start, found = time.perf_counter(), work(x)
            row.append(f"{1e3 * (time.perf_counter() - start):,.0f} ms, {subspace_error(found, truth):.0e}")
        rows.append(row)
    header = ["Data", "wilks, with the tests", "wilks, given the dimension", "FastICA", "FastICA, 20 steps"]
    print(table := markdown(header, rows))
    publish(PAGE, "speed", table)


if __name__ == "__main__":
    main(__doc__, accuracy, speed, 40)
