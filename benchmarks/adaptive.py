"""Measure adaptive smoothing and classification, and rewrite the tables of docs/adaptive-weights.md."""

import resource
import time

import numpy as np
from scipy import ndimage, signal

import wilks
from benchmarks.pages import main, markdown, publish

PAGE = "docs/adaptive-weights.md"
_ROW, _COLUMN = np.mgrid[:128, :128] / 128
_T = np.arange(1500) / 1500
_LEVELS = np.repeat([0, 1, 0.4, 1.6, 0.6, -0.4, 1], [260, 140, 330, 90, 300, 180, 200])
_SHAPES = 1.0 * (abs(_ROW - 0.4) + abs(_COLUMN - 0.35) < 0.3) - (np.hypot(_ROW - 0.7, _COLUMN - 0.75) < 0.2)
SIGNALS = {
    "steps of 1.8 to 4.2 sd": ("gaussian", 3 * _LEVELS),
    "steps of 0.6 to 1.4 sd": ("gaussian", _LEVELS),
    "a wave with a jump": ("gaussian", 2 * np.sin(7 * _T) + 4 * (_T > 0.55)),
    "a smooth bump": ("gaussian", 5 * np.exp(-(((_T - 0.5) / 0.15) ** 2))),
    "steps of 1.8 to 4.2 sd, AR(1) noise of 0.5": ("serial", 3 * _LEVELS),
    "steps in counts": ("poisson", 5 + 8 * _LEVELS),
    "steps in 0 and 1": ("binomial", 0.05 + 0.45 * (_LEVELS + 0.4)),
    "image, edges of 2 sd": ("gaussian", 2 * _SHAPES),
    "image, edges of 1 sd": ("gaussian", _SHAPES),
    "image of counts": ("poisson", 4 + 3 * _SHAPES),
    "smooth image": ("gaussian", 4 * np.sin(5 * _ROW * _COLUMN)),
}


def noisy(family, truth, rng):
    if family == "serial":
        return truth + signal.lfilter([0.75**0.5], [1, -0.5], rng.normal(size=truth.shape))
    if family == "gaussian":
        return truth + rng.normal(size=truth.shape)
    return 1.0 * (rng.poisson(truth) if family == "poisson" else rng.random(truth.shape) < truth)


def smoothing(family, truth, samples):
    """The mean squared error, that of the Gaussian kernel whose fixed width is best, and the intervals' coverage."""
    rng, widths, found = np.random.default_rng(1), np.geomspace(0.5, len(truth) / 8, 24), []
    for _ in range(samples):
        smooth = wilks.adaptive_smooth(y := noisy(family, truth, rng), family=family.replace("serial", "gaussian"))
        lower, upper = smooth.band()
        fits = [smooth.estimate, *(ndimage.gaussian_filter(y, width) for width in widths)]
        found.append([np.mean((lower <= truth) & (truth <= upper)), *(np.mean((fit - truth) ** 2) for fit in fits)])
    covered, error, *fixed = np.mean(found, 0)
    return error, min(fixed), covered


def spirals(rng, n):
    y, turn = rng.integers(3, size=n), np.sqrt(rng.random(n))
    angle = 7 * turn + 2 * np.pi * y / 3
    return turn[:, None] * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.07, (n, 2)), y


def wavy(rng, n):
    x = rng.random((n, 2))
    return x, 1 * (rng.random(n) < np.where(x[:, 1] > 0.5 + 0.25 * np.sin(11 * x[:, 0]), 0.85, 0.2))


def clumps(rng, n):
    centres, which = np.random.default_rng(7).normal(size=(12, 4)), rng.integers(12, size=n)
    return centres[which] + rng.normal(0, 0.55, (n, 4)), which % 2


def tilted(rng, n, d=8):
    x = rng.normal(size=(n, d))
    first, second = x[:, :4].sum(1) / 2, (x[:, 2] - x[:, 3] + x[:, 4]) / 3**0.5
    return x, 1 * (2 * (first**2 - 1) + 3 * second + rng.logistic(size=n) > 0)


def stripes(rng, n):
    x = rng.exponential(size=(n, 3))
    return x, 1 * ((np.floor(x.sum(1) / 1.5) % 2 == 1) ^ (rng.random(n) < 0.05))


CLASSES = {
    "three spirals": (spirals, 600),
    "a wavy boundary, noisy labels": (wavy, 1000),
    "twelve clumps in 4 columns": (clumps, 500),
    "two directions of 8": (tilted, 800),
    "stripes in 3 skewed columns": (stripes, 1000),
}


def neighbours(x, y, new, ks=(1, 3, 5, 7, 9, 13, 17, 25, 35, 51, 75, 101, 151)):
    """Nearest neighbours with k by five-fold cross-validation. One search a fold serves every k."""
    from sklearn.model_selection import StratifiedKFold
    from sklearn.neighbors import NearestNeighbors

    def votes(x, y, new, ks):
        search = NearestNeighbors(n_neighbors=ks[-1], algorithm="kd_tree" if x.shape[1] <= 5 else "brute").fit(x)
        labels = y[search.kneighbors(new, return_distance=False)]
        return np.argmax([(labels == k).cumsum(1, np.int16)[:, np.array(ks) - 1] for k in range(y.max() + 1)], 0)

    wrong = sum((votes(x[a], y[a], x[b], ks) != y[b, None]).sum(0) for a, b in StratifiedKFold(5).split(x, y))
    return votes(x, y, new, [ks[wrong.argmin()]])[:, 0]


def classification(design, n, samples, *, intervals=False):
    """For each sample: the error on 4,000 new rows, that of nearest neighbours, and whether the interval held it."""
    rng, found = np.random.default_rng(1), []
    for _ in range(samples):
        (x, y), (new, truth) = design(rng, n), design(rng, 4000)
        error = np.mean((classifier := wilks.adaptive_classify(x, y))(new) != truth)
        found.append([error, np.mean(neighbours(x, y, new) != truth), intervals and error in classifier.error()])
    return np.array(found).T


def accuracy(samples):
    rows = []
    for name, (family, truth) in SIGNALS.items():
        error, fixed, covered = smoothing(family, truth, samples * 4 if truth.ndim == 1 else samples // 3)
        rows.append([name, f"{error:.4f}", f"{fixed:.4f}", f"{error / fixed:.2f}", f"{covered:.1%}"])
        print(rows[-1], flush=True)
    publish(PAGE, "smoothing", markdown(["Signal", "wilks", "Best fixed", "Ratio", "95% intervals hold"], rows))
    rows = []
    for name, (design, n) in CLASSES.items():
        ours, theirs, held = classification(design, n, samples, intervals=True)
        gain = f"{100 * np.mean(theirs - ours):.2f} ± {100 * np.std(theirs - ours, ddof=1) / samples**0.5:.2f}"
        rows.append(
            [name, f"{n:,}", f"{ours.mean():.2%}", f"{theirs.mean():.2%}", gain, f"{held.sum():.0f} of {samples}"]
        )
        print(rows[-1], flush=True)
    header = ["Design", "Rows", "wilks", "Neighbours", "Gain in points", "`error()` holds"]
    publish(PAGE, "classification", markdown(header, rows))


def _timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def _peak():
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB"


def speed():
    rng, rows = np.random.default_rng(1), []
    series, image = np.repeat(3 * _LEVELS, 67)[: 10**5], np.kron(2 * _SHAPES, np.ones((3, 3)))[34:-34, 34:-34]
    wilks.adaptive_classify(*wavy(rng, 100))
    for name, truth in (("series of 100,000", series), ("image of 316 by 316", image)):
        smooth, seconds = _timed(wilks.adaptive_smooth, noisy("gaussian", truth, rng))
        rows.append([name, f"{seconds:.2f} s", _peak(), f"{np.mean((smooth.estimate - truth) ** 2):.4f}", "", "", ""])
    jobs = []
    for name, design in (("100,000 rows, wavy boundary", wavy), ("100,000 rows, two directions of 8", tilted)):
        (x, y), (new, truth) = design(rng, 10**5), design(rng, 10**4)
        guess, seconds = _timed(lambda x, y, new: wilks.adaptive_classify(x, y)(new), x, y, new)
        jobs.append(([name, f"{seconds:.2f} s", _peak(), f"{np.mean(guess != truth):.2%}"], seconds, x, y, new, truth))
    for row, ours, x, y, new, truth in jobs:
        guess, seconds = _timed(neighbours, x, y, new)
        rows.append([*row, f"{seconds:.2f} s", f"{np.mean(guess != truth):.2%}", f"{seconds / ours:.1f}x"])
    header = ["Job", "wilks", "Peak memory", "Error", "Neighbours", "Their error", "Speed-up"]
    print(table := markdown(header, rows))
    publish(PAGE, "speed", table)


if __name__ == "__main__":
    main(__doc__, accuracy, speed, 30)
