"""Coverage, size and speed of penalised fits and additive models. Rewrites the tables of docs/penalties.md.

python -m benchmarks.additive --accuracy [--samples N] | --speed
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import wilks
from benchmarks.pages import main, markdown, publish
from benchmarks.speed import machine, spelled

CURVES = {
    "sine": lambda x: np.sin(2 * np.pi * x),
    "nearly a line": lambda x: x + 0.3 * (x - 0.5) ** 2,
    "narrow bump": lambda x: np.exp(-(((x - 0.6) / 0.06) ** 2)),
    "steep step": lambda x: special.expit(30 * (x - 0.4)),
    "fading wave": lambda x: np.exp(-2 * x) * np.cos(20 * x),
}
BAM = """
suppressMessages(library(mgcv)); d <- read.csv(commandArgs(TRUE)[1]); family <- commandArgs(TRUE)[2]
for (k in c(10, 20)) {
  f <- as.formula(paste("y ~", paste0("s(x", 0:3, ", bs='cr', k=", k, ")", collapse="+"))); best <- Inf
  for (threads in c(1, 2, 1, 2)) best <- min(best, system.time(
    m <- bam(f, family=family, data=d, discrete=TRUE, nthreads=threads))[["elapsed"]])
  cat(k, best, sqrt(mean((predict(m) - d$truth)^2)), "\\n")
}
"""


def rate(hits):
    return f"{100 * np.mean(hits):.1f}"


def drawn(curve, n, seed, family="gaussian"):
    """Odd seeds have noise that grows with x, and an uneven design."""
    rng = np.random.default_rng([n, seed])
    x = rng.beta(1.5, 2.5, n) if seed % 2 else rng.uniform(size=n)
    draws = {
        "gaussian": lambda: rng.normal(curve(x), 0.15 + 0.4 * x if seed % 2 else 0.3),
        "poisson": lambda: rng.poisson(np.exp(1 + curve(x))),
        "binomial": lambda: rng.binomial(1, special.expit(curve(x))),
    }
    return {"x": x, "z": rng.normal(size=n), "y": draws[family]()}


def band_row(name, term, family, samples):
    curve, row = CURVES[name], [f"`{term}`, {family}", name]
    mean = {"gaussian": curve, "poisson": lambda x: np.exp(1 + curve(x)), "binomial": lambda x: special.expit(curve(x))}
    for n in (300, 3000):
        whole, points = [], []
        for seed in range(samples):
            fit = wilks.fit(f"y ~ {term}", data := drawn(curve, n, seed, family), family=family)
            band, some = fit.band(), {"x": data["x"][:40]}
            whole.append(((band.lower <= mean[family](band.x)) & (mean[family](band.x) <= band.upper)).all())
            ends, truth = fit.predict(some, "mean"), mean[family](some["x"])
            points.append(((ends.lower <= truth) & (truth <= ends.upper)).mean())
        row += [rate(whole), rate(points)]
    return row


def size_row(family, n, samples):
    fits = (
        wilks.fit("y ~ s(x) + s(z)", drawn(CURVES["sine"], n, seed, family), family=family) for seed in range(samples)
    )
    return [
        f"Test of a term of noise, {family}, n = {n}",
        f"{rate([fit.test('s(z)').p_value < 0.05 for fit in fits])} rejected",
    ]


def awkward_rows(samples):
    """A column that follows the curve, an input with a long tail, one that is constant in clusters, a null sieve."""
    hits = []
    for seed in range(samples):
        rng, site = np.random.default_rng([72, seed]), np.arange(300) % 20
        x, (e, u, v), row = rng.uniform(size=300), rng.normal(size=(3, 300)), []
        follows = {"x": x, "z": np.sin(10 * x) + 0.3 * u, "y": np.sin(10 * x) / 2 + e}
        row.append(0 in wilks.fit("y ~ s(x) + z", follows).interval("z"))
        for data, truth, options in (
            ({"x": np.exp(1.5 * u), "y": 1.5 * u + e / 2}, np.log, {}),
            ({"x": x[site], "y": np.sin(6 * x[site]) + v[site] + e / 2}, lambda x: np.sin(6 * x), {"cluster": site}),
        ):
            band = wilks.fit("y ~ s(x)", data, **options).band()
            row.append(((band.lower <= truth(band.x)) & (truth(band.x) <= band.upper)).all())
        hits.append([*row, wilks.fit("y ~ sieve(x)", {"x": x, "y": e}).test("sieve(x)").p_value < 0.05])
    names = [
        "Coefficient of a column that follows the curve",
        "Band, lognormal x",
        "Band, 20 clusters",
        "Test of a sieve of noise",
    ]
    verbs = ["covered"] * 3 + ["rejected"]
    return [
        [f"{name}, n = 300", f"{rate(column)} {verb}"] for name, column, verb in zip(names, np.transpose(hits), verbs)
    ]


def ridge_row(n, p, penalty, samples):
    hits = []
    for seed in range(samples):
        rng = np.random.default_rng([p, seed])
        x, beta = rng.normal(size=(n, p)), rng.normal(0, p**-0.5, p)
        table = pd.DataFrame(x).add_prefix("x").assign(y=x @ beta + rng.normal(size=n))
        found = wilks.fit("y ~ .", table, penalty=penalty).table()[1:]
        hits.append(((found.lower <= beta) & (beta <= found.upper)).mean())
    return [
        f"`{type(penalty).__name__}({penalty.strength or ''})`, true coefficients, n = {n}, p = {p}",
        f"{rate(hits)} covered",
    ]


def shown(rows):
    for row in rows:
        print(" | ".join(row), flush=True)
        yield row


def accuracy(samples):
    designs = [(name, "s(x)", "gaussian") for name in CURVES]
    designs += [
        ("sine", "s(x)", "poisson"),
        ("sine", "s(x)", "binomial"),
        ("steep step", "s(x, monotone='increasing')", "gaussian"),
    ]
    designs += [("sine", "s(x, cyclic=(0, 1))", "gaussian"), ("fading wave", "sieve(x)", "gaussian")]
    bands = list(shown(band_row(*design, samples) for design in designs))
    penalties = wilks.Ridge(), wilks.Ridge(5), wilks.Spectral()
    others = list(shown(size_row(family, 200, 2 * samples) for family in ("gaussian", "poisson", "binomial")))
    others += shown(ridge_row(n, p, one, samples // 3) for n, p in ((100, 20), (50, 150)) for one in penalties)
    others += shown(awkward_rows(samples))
    header = ["Term", "Truth", "Band, n = 300", "Pointwise", "Band, n = 3,000", "Pointwise"]
    error = f"Each cell has {samples} samples, and a Monte Carlo error of about {100 * np.sqrt(0.0475 / samples):.1f}."
    publish(
        "docs/penalties.md",
        "accuracy",
        "\n\n".join([markdown(header, bands), error, markdown(["Design", "%"], others)]),
    )


def speed_row(family, n=100_000):
    rng = np.random.default_rng(71)
    x = rng.uniform(size=(4, n))
    truth = sum(CURVES[name](column) for name, column in zip(("sine", "nearly a line", "steep step", "fading wave"), x))
    y = rng.normal(truth) if family == "gaussian" else rng.binomial(1, special.expit(truth))
    table, seconds = pd.DataFrame(x.T).add_prefix("x").assign(y=y, truth=truth), []
    for _ in range(4):
        begin = time.perf_counter()
        fit = wilks.fit("y ~ s(x0) + s(x1) + s(x2) + s(x3)", table, family=family)
        seconds.append(time.perf_counter() - begin)
    begin, _, summary = time.perf_counter(), fit.summary(), time.perf_counter()
    mean = fit.predict()["estimate"]
    error = np.sqrt(np.mean(((mean if family == "gaussian" else special.logit(mean)) - truth) ** 2))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"))
        printed = subprocess.run(["Rscript", "-e", BAM, path, family], capture_output=True, check=True).stdout
    row = [family, f"{spelled(min(seconds[1:]))} ({spelled(seconds[0])})", spelled(summary - begin), f"{error:.4f}"]
    for _, best, theirs in np.array(printed.split(), float).reshape(2, 3):
        row.append(f"{spelled(best)}, {best / min(seconds):.1f}x; error {theirs:.4f}")
    return row


def speed():
    rows = list(shown(map(speed_row, ("gaussian", "binomial"))))
    header = ["Family", "wilks (first call)", "Its tests and table", "Its error", "bam, k = 10", "bam, k = 20"]
    publish("docs/penalties.md", "speed", f"{markdown(header, rows)}\n\nMeasured on {machine().split(', numpy')[0]}.")


if __name__ == "__main__":
    main(__doc__, accuracy, speed, samples=300)
