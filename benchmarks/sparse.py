"""Coverage and speed of the sparse penalties: ``python -m benchmarks.sparse --accuracy | --speed``."""

import argparse
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import wilks
from benchmarks.pages import markdown, publish

PAGE = "docs/sparse.md"


class Setting(NamedTuple):
    """The first columns have the ``signal``, and the others none."""

    signal: tuple = (1.0,) * 5
    #: The correlation of neighbouring columns, and that which all columns share.
    neighbours: float = 0.0
    shared: float = 0.0
    family: str = "gaussian"
    noise: str = ""
    n: int = 200
    p: int = 500
    method: str = "auto"

    def columns(self, rng):
        x = rng.normal(size=(self.p, self.n))
        for j in range(1, self.p if self.neighbours else 0):
            x[j] = self.neighbours * x[j - 1] + np.sqrt(1 - self.neighbours**2) * x[j]
        if self.noise == "clustered":
            x = np.sqrt(0.5) * (x + rng.normal(size=(self.p, self.n // 5)).repeat(5, axis=1))
        return (np.sqrt(1 - self.shared) * x + np.sqrt(self.shared) * rng.normal(size=self.n)).T

    @property
    def truth(self):
        return np.r_[self.signal, np.zeros(self.p - len(self.signal))]

    def draw(self, rng):
        x = self.columns(rng)
        eta, noise = x @ self.truth, rng.normal(size=self.n)
        if self.family == "binomial":
            y = 1.0 * (rng.random(self.n) < special.expit(eta))
        elif self.family == "poisson":
            y = rng.poisson(np.exp(eta) * (rng.gamma(2, 0.5, self.n) if self.noise else 1))
        elif self.noise == "clustered":
            y = eta + np.sqrt(0.5) * (noise + rng.normal(size=self.n // 5).repeat(5))
        else:
            y = eta + noise * (np.abs(x[:, 0]) if self.noise == "unequal" else 1)
        return pd.DataFrame(x).add_prefix("x").assign(y=y)


FADING = tuple(0.7 ** np.arange(10))
SETTINGS = {
    "Independent": Setting(),
    "Independent, 15 coefficients from 0.1 to 2": Setting(tuple(np.linspace(0.1, 2, 15))),
    "Independent, 10 weak coefficients of 0.2": Setting((0.2,) * 10),
    "Neighbours correlated 0.5, fading coefficients": Setting(FADING, neighbours=0.5),
    "Neighbours correlated 0.9": Setting(neighbours=0.9),
    "Neighbours correlated 0.9, fading coefficients": Setting(FADING, neighbours=0.9),
    "Neighbours correlated 0.8, alternating signs": Setting((0.5, -0.5) * 3, neighbours=0.8),
    "All correlated 0.5": Setting(shared=0.5),
    "All correlated 0.8, fading coefficients": Setting(FADING, shared=0.8),
    "All correlated 0.5, 10 weak coefficients of 0.3": Setting((0.3,) * 10, shared=0.5),
    "Unequal noise": Setting(neighbours=0.5, noise="unequal"),
    "40 clusters": Setting(noise="clustered"),
    "Binomial": Setting((1.0, -1.0, 1.0), family="binomial"),
    "Binomial, neighbours correlated 0.5": Setting((1.0, 1.0, 0.5, 0.5), neighbours=0.5, family="binomial"),
    "Binomial, 10 weak coefficients of 0.7": Setting((0.7,) * 10, family="binomial"),
    "Poisson": Setting((0.5, -0.5, 0.3, 0.3), family="poisson"),
    "Poisson, overdispersed, correlated 0.5": Setting((0.3,) * 4, neighbours=0.5, family="poisson", noise="gamma"),
    "Split, neighbours correlated 0.5": Setting(FADING, neighbours=0.5, method="split"),
    "Split, binomial, 400 x 100": Setting((1.0, -1.0, 1.0), family="binomial", n=400, p=100, method="split"),
    "Split, Poisson, 200 x 100": Setting((0.5, -0.5, 0.4), family="poisson", p=100, method="split"),
}


def coverage(setting, samples, seed=0, folds=None):
    """The shares covered of the coefficients that are not zero, of the five zeros next to them, and of all zeros."""
    rng, s, hits, widths = np.random.default_rng(seed), len(setting.signal), [], []
    # Debiased intervals do not depend on the strength, so there is no need to tune it.
    penalty = wilks.Lasso("cv" if setting.method == "split" else 100.0, folds=folds)
    cluster = np.arange(setting.n) // 5 if setting.noise == "clustered" else None
    for _ in range(samples):
        with warnings.catch_warnings(action="ignore", category=wilks.WilksWarning):
            fit = wilks.fit("y ~ .", setting.draw(rng), family=setting.family, penalty=penalty, cluster=cluster)
            table = fit.table(method=setting.method).iloc[1:]
        given, target = table["lower"].notna().to_numpy(), setting.truth
        if setting.method == "split" and setting.family == "gaussian":
            places = np.arange(setting.p)
            covariance = setting.neighbours ** np.abs(places[given, None] - places)
            target[given] = np.linalg.solve(covariance[:, given], covariance @ setting.truth)
        hit = (table["lower"] <= target) & (target <= table["upper"])
        hits.append(np.where(given | (setting.method != "split"), hit, np.nan))
        widths.append((table["upper"] - table["lower"]).median())
    hits = np.array(hits)
    return np.nanmean(hits[:, :s]), np.nanmean(hits[:, s : s + 5]), np.nanmean(hits[:, s:]), np.median(widths)


def accuracy():
    rows = []
    for name, setting in SETTINGS.items():
        samples = 30 if setting.method == "split" else 70
        *shares, width = coverage(setting, samples)
        shares[1] = np.nan if setting.method == "split" else shares[1]
        rows.append([name, samples, *("" if np.isnan(v) else f"{100 * v:.1f}%" for v in shares), f"{width:.2f}"])
        print(*rows[-1], flush=True)
    header = ["Design", "Samples", "Not zero", "Next five zeros", "All zeros", "Median width"]
    publish(PAGE, "sparse coverage", markdown(header, rows))


GLMNET = """
a <- commandArgs(TRUE); suppressMessages(library(glmnet)); set.seed(0)
d <- matrix(readBin(a[1], "double", file.size(a[1]) / 8), as.integer(a[2])); x <- d[, -ncol(d)]; y <- d[, ncol(d)]
seconds <- system.time(fit <- cv.glmnet(x, y, family = a[3]))[["elapsed"]]
cat(seconds, as.vector(coef(fit, s = "lambda.min"))[-1])
"""


def with_wilks(table, family):
    start = time.perf_counter()
    found = wilks.fit("y ~ .", table, family=family, penalty=wilks.Lasso()).params.to_numpy()[1:]
    return time.perf_counter() - start, found


def with_scikit_learn(table, family):
    """It gets a bare array, both cores where they help, and on wide data glmnet's shorter and quicker path."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LassoCV

    if family != "gaussian":
        return None
    x, y = np.asfortranarray(table.to_numpy()[:, :-1]), table["y"].to_numpy()
    wide, start = x.shape[1] > len(x), time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = LassoCV(cv=10, eps=0.01 if wide else 0.001, n_jobs=-1 if wide else None).fit(x, y).coef_
    return time.perf_counter() - start, found


def with_glmnet(table, family):
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        table.to_numpy(float).T.tofile(path := Path(folder, "rows"))
        command = ["Rscript", "-e", GLMNET.strip().replace("\n", "; "), path, str(len(table)), family]
        seconds, *found = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    return seconds, np.array(found)


def speed():
    twenty = tuple(np.linspace(0.1, 1, 20))
    settings = {
        "1,000 x 5,000": Setting(twenty, n=1000, p=5000),
        "300 x 1,000, correlated 0.7": Setting(twenty, neighbours=0.7, n=300, p=1000),
        "200 x 500": Setting(neighbours=0.5),
        "100 x 10": Setting(neighbours=0.5, n=100, p=10),
        "20,000 x 50": Setting(twenty, neighbours=0.5, n=20_000, p=50),
        "1,000 x 5,000, binomial": Setting(twenty, family="binomial", n=1000, p=5000),
    }
    warm, rows = Setting(n=50, p=10).draw(np.random.default_rng(0)), []
    with_wilks(warm, "gaussian"), with_scikit_learn(warm, "gaussian")
    for name, setting in settings.items():
        tables = [setting.draw(np.random.default_rng(seed)) for seed in range(1, 6 if setting.n <= 200 else 2)]
        results = [[peer(t, setting.family) for t in tables] for peer in (with_wilks, with_scikit_learn, with_glmnet)]
        seconds = [f"{np.median([one[0] for one in runs]):.3f}" if runs[0] else "" for runs in results]
        errors = [[np.linalg.norm(one[1] - setting.truth) for one in runs if one] for runs in results]
        rows.append([name, *seconds, *(f"{np.mean(found):.3f}" if found else "" for found in errors)])
        print(*rows[-1], flush=True)
    peers = ["wilks", "LassoCV", "cv.glmnet"]
    header = ["Rows x columns", *(f"{peer}, s" for peer in peers), *(f"{peer}, error" for peer in peers)]
    publish(PAGE, "sparse speed", markdown(header, rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--accuracy", dest="run", action="store_const", const=accuracy)
    choice.add_argument("--speed", dest="run", action="store_const", const=speed)
    parser.parse_args().run()
