"""Formula fits against glum, statsmodels and R."""

import functools
import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.job import Job, observed_errors, profiles, with_errors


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
            functools.partial(ours, profiles, family="binomial"),
            {"R confint": functools.partial(in_r, "library(MASS)", "ends <- confint(glm(y ~ ., binomial, d))")},
            10,
        )
        for design in DESIGNS
    ),
]


def estimates_only(fit):
    """For a peer that gives no errors: agreement is then judged to 0.001 in every coefficient."""
    return with_errors(fit.params, 0.02)


def with_statsmodels(call, data):
    """statsmodels on ready arrays, so that it spends nothing on a formula."""
    import statsmodels.api as sm

    x, y = sm.add_constant(data.filter(like="x").to_numpy()), data["y"].to_numpy()

    def run():
        fit = call(sm, y, x, data)
        return with_errors(fit.params[: x.shape[1]], fit.bse[: x.shape[1]])

    return run


def negative_binomial(method):
    return lambda sm, y, x, _: sm.NegativeBinomial(y, x).fit(method=method, maxiter=200, disp=False)


def clustered(family):
    def call(sm, y, x, data):
        model = {"gaussian": sm.OLS, "binomial": sm.Logit}[family](y, x)
        return model.fit(
            cov_type="cluster",
            cov_kwds={"groups": data["site"].to_numpy()},
            **{"disp": False} if family == "binomial" else {},
        )

    return functools.partial(with_statsmodels, call)


def with_sites(p, response):
    return table(1_000_000, p, "correlated", response).assign(
        site=np.random.default_rng(32).integers(1000, size=1_000_000)
    )


def small_table(response):
    return table(500, 4, "mixed", response).assign(g=np.resize(list("abcd"), 500))


def formula_in_statsmodels(name, data):
    import statsmodels.formula.api as smf

    def run():
        fit = getattr(smf, name)("y ~ x0 + x1 + x2 + x3 + g", data).fit(**{} if name == "ols" else {"disp": False})
        fit.conf_int(), fit.pvalues
        return estimates_only(fit)[:, np.argsort(fit.params.to_numpy())]

    return run


def small_default(fit):
    found = fit.table()["estimate"].to_numpy()
    return with_errors(np.sort(found), 0.02)


def many_levels():
    return (
        table(1_000_000, 3, "independent", "linear")
        .assign(g=np.random.default_rng(33).integers(500, size=1_000_000))
        .astype({"g": "category"})
    )


JOBS += [
    *(
        Job(
            "Quantile regression, 1e5 x 20",
            f"{design} columns, quantile {quantile}",
            functools.partial(table, 100_000, 20, design, "linear"),
            functools.partial(ours, estimates_only, quantile=quantile),
            {
                "R quantreg, pfn": functools.partial(
                    in_r,
                    "suppressMessages(library(quantreg))",
                    f"b <- coef(suppressWarnings(rq(y ~ ., {quantile}, d, method='pfn'))); ends <- cbind(b - "
                    "0.02, b + 0.02)",
                )
            },
            2,
            beside={"default table": functools.partial(ours, default_errors, quantile=quantile)},
        )
        for design, quantile in zip(DESIGNS, (0.5, 0.9, 0.25))
    ),
    *(
        Job(
            "Negative binomial, fit and errors, 1e5 x 20",
            f"{design} columns",
            functools.partial(table, 100_000, 20, design, "counts"),
            functools.partial(ours, observed_errors, family="negative_binomial"),
            {
                f"statsmodels ({method})": functools.partial(with_statsmodels, negative_binomial(method))
                for method in ("bfgs", "newton")
            },
            5,
            beside={"default table": functools.partial(ours, default_errors, family="negative_binomial")},
        )
        for design in DESIGNS[:2]
    ),
    *(
        Job(
            "Default table, 1,000 clusters, 1e6 rows",
            f"{family}, {p} columns",
            functools.partial(with_sites, p, response),
            functools.partial(ours, default_errors, family=family, cluster="site"),
            {"statsmodels, cluster errors": clustered(family)},
            2,
        )
        for family, response, p in (("gaussian", "linear", 5), ("gaussian", "linear", 20), ("binomial", "logistic", 10))
    ),
    *(
        Job(
            "Formula fit and default table, 500 rows",
            family,
            functools.partial(small_table, response),
            functools.partial(ours, small_default, family=family),
            {"statsmodels": functools.partial(formula_in_statsmodels, name)},
            1,
        )
        for family, response, name in (
            ("gaussian", "linear", "ols"),
            ("binomial", "logistic", "logit"),
            ("poisson", "counts", "poisson"),
        )
    ),
    Job(
        "Default table, a factor of 500 levels, 1e6 rows",
        "gaussian",
        many_levels,
        functools.partial(ours, default_errors),
        {},
        1,
    ),
]
