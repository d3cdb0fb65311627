"""Formula fits against glum, statsmodels and R."""

import functools
import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.job import Job, with_errors, with_intervals


def table(n, p, design, response="logistic"):
    """A pandas table with p predictors and a column y."""
    import pandas as pd

    rng = np.random.default_rng(31)
    shared, columns, eta = rng.normal(size=n), {}, np.zeros(n)
    for j in range(p):
        x = rng.normal(size=n)
        if design == "correlated":
            x = 0.6 * x + 0.8 * shared
        elif design == "mixed":
            x = (x, (x > 1) * 1.0, np.exp(x / 2))[j % 3]
        eta += (x - x.mean()) * rng.normal() / np.sqrt(p)
        columns[f"x{j}"] = 10 * x + 50 if design == "mixed" and j % 3 == 0 else x
    draws = {
        "logistic": lambda: (rng.logistic(size=n) < eta - 2 * (design == "mixed")) * 1.0,
        "linear": lambda: eta + rng.standard_t(5, n),
        "counts": lambda: rng.poisson(np.exp(1 + eta / 2) * rng.gamma(2, 0.5, n)) * 1.0,
    }
    return pd.DataFrame({"y": draws[response](), **columns})


def ours(report, data, **options):
    import wilks
    import wilks.models.regression

    return functools.partial(lambda fit: report(fit("y ~ .", data, **options)), wilks.fit)


def default_errors(fit):
    found = fit.table()
    return with_errors(found["estimate"], found["se"])


def with_glum(data):
    from glum import GeneralizedLinearRegressor

    x, y = np.ascontiguousarray(data.iloc[:, 1:]), data["y"].to_numpy()

    def run():
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, robust=True, copy_X=False)
        model.fit(x, y, store_covariance_matrix=True)
        return with_errors(np.r_[model.intercept_, model.coef_], np.sqrt(model.covariance_matrix_.diagonal()))

    return run


def in_r(setup, work, data):
    """R code that leaves its answers in ``ends``. R times it, so starting R and reading the table are free."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(path := Path(folder, "table.csv"), index=False)
            timed = f"for (i in 1:3) seconds[i] <- system.time({{ {work} }})[['elapsed']]"
            code = (
                f"{setup}; d <- read.csv('{path}'); seconds <- c(); {timed}; cat(seconds, '\\n'); "
                "write.table(t(ends), row.names=FALSE, col.names=FALSE)"
            )
            first, _, rest = subprocess.run(
                ["Rscript", "-e", code], capture_output=True, text=True, check=True
            ).stdout.partition("\n")
        return np.loadtxt(io.StringIO(rest)), [float(word) for word in first.split()]

    run.times_itself = True
    return run


DESIGNS = ("independent", "correlated", "mixed")
JOBS = [
    *(
        Job(
            "Logistic, fit and default table, 1e6 x 50",
            f"{design} columns",
            functools.partial(table, 1_000_000, 50, design),
            functools.partial(ours, default_errors, family="binomial"),
            {"glum, robust errors": with_glum},
            3,
        )
        for design in DESIGNS
    ),
    *(
        Job(
            "Logistic, fit and every profile, 1e4 x 20",
            f"{design} columns",
            functools.partial(table, 10_000, 20, design),
            functools.partial(ours, lambda fit: with_intervals(fit.table(method="profile")), family="binomial"),
            {"R confint": functools.partial(in_r, "library(MASS)", "ends <- confint(glm(y ~ ., binomial, d))")},
            10,
        )
        for design in DESIGNS
    ),
]
