"""Coverage of conformal intervals and sets and of the differences between learners, and the time that they take."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

import wilks
from benchmarks.pages import markdown, publish
from wilks.inference.folds import assign
from wilks.learning.learners import Sample, as_learner
from wilks.learning.losses import LOSSES, Means

PAGE, NEW = "docs/learners.md", 1000


def draw(kind, n, rng, p=3):
    """Rows, of which clusters have five on average."""
    g = np.arange(n // 5).repeat(rng.integers(1, 10, n // 5)) if kind == "clusters" else np.arange(n)
    x, noise = rng.uniform(-2, 2, (len(g), p)), rng.normal(size=len(g))
    mean = x[:, 0] + np.sin(2 * x[:, 1])
    if kind == "clusters":
        x[:, 2], noise = rng.uniform(-2, 2, n)[g], 0.9 * rng.normal(size=n)[g] + 0.4 * noise
    if kind == "classes":
        chances = special.softmax(1.5 * np.column_stack([mean, -mean, x[:, 2], 0 * mean]), axis=1)
        return x, (chances.cumsum(1) < rng.uniform(size=(n, 1))).sum(1), g
    noise *= {"unequal noise": np.exp(0.7 * x[:, 0]), "heavy tails": np.sqrt(2 / rng.chisquare(4, len(g)))}.get(kind, 1)
    return x, {"no signal": 0, "equal signals": 0.5 * x.sum(1)}.get(kind, mean) + noise, g


def table(x, y, g):
    return pd.DataFrame(x).add_prefix("x").assign(y=y, g=g)


def percent(shares):
    return f"{100 * np.mean(shares):.1f} ± {100 * stats.sem(shares):.1f}"


def predictions(kind, n, learner, count, split=False):
    rng, shares, sizes = np.random.default_rng(1), [], []
    options = {"cluster": "g" if kind == "clusters" else None, "classify": kind == "classes", "split": split}
    for _ in range(count):
        learned, new = (
            wilks.learn("y ~ x0 + x1 + x2", table(*draw(kind, n, rng)), learner, **options),
            table(*draw(kind, NEW, rng)),
        )
        found = learned.predict(new, "new")
        if kind == "classes":
            inside, size = [y in one for y, one in zip(new["y"], found["set"])], found["set"].map(len)
        else:
            inside, size = new["y"].between(found["lower"], found["upper"]), found["upper"] - found["lower"]
        new["inside"] = inside
        parts = new["inside"].groupby(new["x0"] // 1).mean()
        shares.append([new.groupby("g")["inside"].mean().mean(), parts.iloc[0], parts.iloc[-1]])
        sizes.append(size.mean())
    whole, left, right = np.transpose(shares)
    name = learned.learner + ", split" * split
    return [
        kind,
        n,
        name,
        count,
        percent(whole),
        f"{100 * left.mean():.0f}, {100 * right.mean():.0f}",
        f"{np.mean(sizes):.2f}",
    ]


class Line(RegressorMixin, BaseEstimator):
    """Least squares on some of the columns."""

    def __init__(self, columns):
        self.columns = columns

    def fit(self, x, y):
        self.coef_ = np.linalg.lstsq(np.c_[np.ones(len(x)), x[:, self.columns]], y)[0]
        return self

    def predict(self, x):
        return self.coef_[0] + x[:, self.columns] @ self.coef_[1:]


def differences(kind, n, entrants, count):
    """The truth is found from new rows: for the fits in the folds, and as the average over all samples."""
    rng, found, truths = np.random.default_rng(2), [], []
    loss, classes = (LOSSES["brier"], 4) if kind == "classes" else (LOSSES["squared"], 0)
    for seed in range(count):
        (x, y, g), (new_x, new_y, _) = draw(kind, n, rng, 6), draw(kind, 3 * NEW, rng, 6)
        sample = Sample(x, y, None, g if kind == "clusters" else None)
        fold = assign(len(y), sample.cluster, 5, seed)
        fits = [as_learner(one, classes=classes, seed=seed).cross_fit(sample, fold) for one in entrants]
        truths.append([np.mean([loss.each(new_y, one.predict(new_x)) for one in models]) for models, _ in fits])
        means = Means(loss, [held for _, held in fits], sample, fold)
        best = means.mean.argmin()
        gaps = np.array([loss.each(y, held) - loss.each(y, fits[best][1]) for _, held in fits])
        naive = gaps.mean(1, keepdims=True) + np.outer(stats.sem(gaps, axis=1), stats.t.interval(0.95, len(y) - 1))
        found.append((best, means.differences(best, 0.05)[:, 1:], naive, means.intervals(0.05)[:, 1:]))

    def holds(ends, values):
        return (ends[:, 0] <= values) & (values <= ends[:, 1])

    rows, average = [], np.mean(truths, axis=0)
    for (best, ours, naive, own), truth in zip(found, np.array(truths)):
        cases = ((ours, truth), (ours, average), (naive, truth))
        rows.append(
            [*(np.delete(holds(ends, t - t[best]), best).mean() for ends, t in cases), holds(own, average).mean()]
        )
    return [kind, n, count, *map(percent, np.transpose(rows))]


def of_predictions():
    nearest = KNeighborsRegressor(1, algorithm="brute")
    cases = [
        ("equal noise", 25, "linear", 200),
        ("equal noise", 100, "linear", 200, True),
        ("equal noise", 100, nearest, 100),
        ("equal noise", 200, "forest", 25),
        ("equal noise", 200, "net", 8),
        ("unequal noise", 200, "linear", 100),
        ("unequal noise", 1000, "additive", 20),
        ("unequal noise", 1000, "forest", 10),
        ("heavy tails", 200, "tree", 40),
        ("clusters", 200, "linear", 100),
        ("clusters", 200, "boosting", 25),
        ("classes", 100, GaussianNB(), 100),
        ("classes", 200, "forest", 25),
    ]
    header = ["Data", "Rows", "Learner", "Samples", "Coverage", "In the outer quarters", "Width or size"]
    show("conformal", markdown(header, [predictions(*case) for case in cases]))


def of_differences():
    lines = [Line([j]) for j in range(6)]
    mixed = [Line([0, 1]), Line(list(range(6))), DecisionTreeRegressor(max_depth=2), DecisionTreeRegressor()]
    cases = [
        ("no signal", 100, lines, 250),
        ("equal signals", 100, lines, 250),
        ("equal noise", 300, mixed, 150),
        ("unequal noise", 50, mixed, 150),
        ("heavy tails", 50, mixed, 150),
        ("clusters", 100, mixed, 150),
        ("classes", 100, [GaussianNB(), KNeighborsClassifier(10, algorithm="brute")], 100),
    ]
    header = ["Data", "Rows", "Samples", "Difference, these fits", "Difference, on average", "Paired t", "Loss"]
    show("differences", markdown(header, [differences(*case) for case in cases]))


def by_hand(estimator, x, y, new):
    """CV+ of constant width as it is usually written, on the same estimator."""
    runs = cross_validate(estimator, x, y, cv=KFold(5), return_estimator=True, return_indices=True)
    pairs = [
        (one.predict(new), np.abs(y[rows] - one.predict(x[rows])))
        for one, rows in zip(runs["estimator"], runs["indices"]["test"])
    ]
    rank = int(np.ceil(0.95 * (len(y) + 1))) - 1
    ends = [
        sign * np.partition(np.hstack([sign * mean[:, None] + sizes for mean, sizes in pairs]), rank)[:, rank]
        for sign in (-1, 1)
    ]
    return clone(estimator).fit(x, y).predict(new), *ends


def speed():
    rng, rows = np.random.default_rng(3), []
    for learner, n in (("linear", 500), ("linear", 8000), ("forest", 500), ("forest", 8000), ("boosting", 30_000)):
        (x, y, g), new = draw("equal noise", n, rng, 6), draw("equal noise", 2 * NEW, rng, 6)
        began = time.perf_counter()
        learned = wilks.learn("y ~ . - g", table(x, y, g), learner)
        learned.predict(table(*new), "new")
        middle = time.perf_counter()
        by_hand(
            clone(learned._model.estimator).set_params(**{"n_jobs": -1} if n > 2000 and learner == "forest" else {}),
            x,
            y,
            new[0],
        )
        ours, theirs = middle - began, time.perf_counter() - middle
        rows.append([learner, f"{n:,}", f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"])
    show("speed", markdown(["Learner", "Rows", "wilks, s", "By hand, s", "Ratio"], rows))


def show(marker, text):
    print(text, flush=True)
    publish(PAGE, marker, text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--speed", action="store_true")
    asked = parser.parse_args()
    warnings.simplefilter("ignore", wilks.WilksWarning)
    if asked.accuracy:
        with threadpool_limits(1):
            of_predictions()
            of_differences()
    if asked.speed:
        wilks.learn("y ~ x0", table(*draw("equal noise", 20, np.random.default_rng(0))), "linear")  # load modules first
        speed()


if __name__ == "__main__":
    main()
