"""Adaptive weights clustering beside scikit-learn's HDBSCAN. Rewrites the tables in docs/clustering.md."""

import resource
import time

import numpy as np

import wilks
from benchmarks.pages import main, markdown, publish

PAGE = "docs/clustering.md"


def ball(rng, n, d):
    """Uniform in the unit ball."""
    z = rng.normal(size=(n, d))
    return z / np.linalg.norm(z, axis=1)[:, None] * rng.random((n, 1)) ** (1 / d)


def circle(angle):
    """Points of the unit circle."""
    return np.c_[np.cos(angle), np.sin(angle)]


def labelled(*groups):
    """The points of all the groups, and which each is from."""
    return np.vstack(groups), np.repeat(np.arange(len(groups)), [len(group) for group in groups])


def rings(rng, n):
    """Two about one centre."""
    x, truth = labelled(*(radius * circle(rng.uniform(0, 2 * np.pi, n // 2)) for radius in (1, 2.2)))
    return x + rng.normal(0, 0.08, x.shape), truth


def blobs(rng, n, d, count=6):
    """Normal clouds of unit variance, whose centres lie about 9 apart."""
    return labelled(*(rng.normal(centre, 1, (n // count, d)) for centre in rng.normal(0, 6.5 / d**0.5, (count, d))))


def _face(rng):
    eyes = [rng.normal([side, 0.9], 0.18, (70, 2)) for side in (-0.9, 0.9)]
    mouth = 1.5 * circle(rng.uniform(3.8, 5.6, 130)) + rng.normal(0, 0.09, (130, 2))
    return labelled(*eyes, mouth, 2.7 * circle(rng.uniform(0, 2 * np.pi, 430)) + rng.normal(0, 0.09, (430, 2)))


def _chain(rng):
    first, second = (np.c_[circle(rng.uniform(0, 2 * np.pi, 350)), np.zeros(350)] for _ in range(2))
    x, truth = labelled(first, second[:, [0, 2, 1]] + [1, 0, 0])
    return x + rng.normal(0, 0.13, x.shape), truth


def _ellipsoids(rng):
    shapes = [np.linalg.qr(rng.normal(size=(4, 4)))[0] * [[1.8], [1], [0.6], [0.4]] for _ in range(4)]
    sizes = (300, 180, 90, 50)
    return labelled(*(rng.normal(size=(n, 4)) @ shape + at for n, shape, at in zip(sizes, shapes, 5 * np.eye(4))))


def _skewed(rng):
    return labelled(*(rng.gamma(3, 1, (200, 2)) + at for at in ([0, 0], [11, 1], [3, 12])))


def _mixed_units(rng):
    x, truth = labelled(*(rng.normal(at, 1, (120, 3)) for at in ([0, 0, 0], [0, 6, 1], [1, 1, 7], [6, 5, 5])))
    return x * [5000, 12, 0.3], truth


def _littered(rng):
    stripes = [rng.normal([0, height], [2, 0.15], (200, 2)) for height in (-2, 0, 2)]
    return labelled(*stripes, rng.uniform([-8, -5], [8, 5], (90, 2)))


def _discs(rng):
    return labelled(*(ball(rng, n, 2) * radius + [at, 0] for n, radius, at in ((250, 2, 0), (80, 1, 4), (30, 0.5, 7))))


#: None of these was used to choose the method's constants.
DESIGNS = {
    "A face: two eyes, a mouth and an outline": _face,
    "Two linked rings in 3 dimensions": _chain,
    "Four ellipsoids of unequal size in 4 dimensions": _ellipsoids,
    "Three skewed clouds": _skewed,
    "Six normal clouds in 25 dimensions": lambda rng: blobs(rng, 600, 25),
    "Four clouds, in columns of different units": _mixed_units,
    "Three stripes in 13% litter, scored as a group": _littered,
    "Three uniform discs, well apart": _discs,
}


def hdbscan(x):
    """The labels of the default."""
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(copy=True).fit_predict(x)


def accuracy(samples):
    """Rewrite the tables of agreement with the truth, and of clouds that stay whole."""
    from sklearn.metrics import adjusted_rand_score

    rng, rows = np.random.default_rng(1), []
    for name, design in (DESIGNS | {"Two rings about one centre": lambda rng: rings(rng, 400)}).items():
        scores = []
        for x, truth in (design(rng) for _ in range(samples // 4)):
            found = wilks.cluster(x)
            right = found.count == truth.max() + (design is not _littered)
            scores.append([*(adjusted_rand_score(truth, labels) for labels in (found.labels, hdbscan(x))), right])
        ours, theirs, right = np.mean(scores, axis=0)
        rows.append([name, len(x), f"{ours:.3f}", f"{theirs:.3f}", f"{right:.0%}"])
        print(rows[-1], flush=True)
    publish(PAGE, "accuracy", markdown(["Design", "Points", "wilks", "HDBSCAN", "Right number, wilks"], rows))
    dimensions, rows = (1, 2, 3, 10, 50), []
    for name, draw in {"Uniform ball": ball, "Normal": lambda rng, n, d: rng.normal(size=(n, d))}.items():
        for n, runs in ((30, 2 * samples), (300, samples), (3000, samples // 10)):
            whole = [np.mean([wilks.cluster(draw(rng, n, d)).count == 1 for _ in range(runs)]) for d in dimensions]
            rows.append([name, f"{n:,}", runs, *(f"{share:.1%}" for share in whole)])
            print(rows[-1], flush=True)
    publish(PAGE, "whole", markdown(["Cloud", "Points", "Samples", *(f"d = {d}" for d in dimensions)], rows))


def timed(work, x):
    """The seconds, the least of three for a small job, and the result."""
    times = []
    for _ in range(3 if len(x) <= 1000 else 1):
        start = time.perf_counter()
        result = work(x)
        times.append(time.perf_counter() - start)
    return min(times), result


def megabytes():
    """The most that this process has held so far."""
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


def speed():
    """Rewrite the table of times. HDBSCAN's grow as the square of the points, so it is spared the largest job."""
    from sklearn.metrics import adjusted_rand_score

    rng, rows = np.random.default_rng(2), []
    for name, design in {"Two rings": rings, "Six clouds in 25 dimensions": lambda rng, n: blobs(rng, n, 25)}.items():
        for n in (1000, 10_000, 30_000, 100_000) if design is rings else (1000, 10_000, 100_000):
            (x, truth), peer_runs = design(rng, n), n < 100_000 or design is rings
            runs = [timed(work, x) for work in [lambda x: wilks.cluster(x).labels, hdbscan][: 1 + peer_runs]]
            cells = [f"{seconds:.3g} s ({adjusted_rand_score(truth, labels):.2f})" for seconds, labels in runs]
            peer = [f"{runs[1][0] / runs[0][0]:.2g}x"] if len(runs) == 2 else ["not run", ""]
            memory = megabytes() if n == 100_000 else ""
            rows.append([name, f"{n:,}", *cells, *peer, memory])
            print(rows[-1], flush=True)
    publish(PAGE, "speed", markdown(["Design", "Points", "wilks", "HDBSCAN", "Speed-up", "Memory"], rows))


if __name__ == "__main__":
    main(__doc__, accuracy, speed, 100)
