"""From a large CSV file to the printed table, in a fresh process."""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.job import Job, with_errors

ROWS = 1_000_000
FORMULA = "{} ~ x0 + x1 + x2 + x3 + x4 + region"
ARRAYS = """
import sys, pandas as pd
from statsmodels.{module} import {name}
inputs = ["x0", "x1", "x2", "x3", "x4", "region"]
d = pd.read_csv(sys.argv[1], usecols=[*inputs, "{y}"], dtype={{"region": "category"}}, {options})
x = pd.get_dummies(d[inputs], drop_first=True, dtype=float)
x.insert(0, "Intercept", 1.0)
fit = {name}(d["{y}"], x).fit(cov_type="HC1")
"""
BY_FORMULA = """
import sys, pandas as pd, statsmodels.formula.api as smf
fit = smf.{function}("{formula}", pd.read_csv(sys.argv[1], {options})).fit(cov_type="HC1")
"""
LAST = "print(fit.summary())\nprint(*fit.params, *fit.bse)"


def written(style):
    rng, path = np.random.default_rng(61), Path(tempfile.gettempdir()) / f"wilks-benchmark-{len(style)}.csv"
    if not path.exists():
        table = pd.DataFrame({f"x{k}": rng.normal(size=ROWS).round(4) for k in range(5)})
        table["region"] = rng.choice(["north", "south", "east", "west"], ROWS)
        table["y"] = (table.x0 - table.x1 / 2 + rng.normal(size=ROWS)).round(4)
        table["count"] = rng.poisson(np.exp(0.3 * table.x0))
        table.to_csv(path, index_label="id", **style)
    return str(path)


def in_order(estimates, se):
    return with_errors(estimates, se)[:, np.argsort(estimates)]


def ours(arguments, path):
    def run():
        command = [sys.executable, "-m", "wilks", "fit", path, *arguments, "--json"]
        rows = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["table"].values()
        return in_order(*([row[key] for row in rows] for key in ("estimate", "se")))

    return run


def theirs(code, path):
    def run():
        printed = subprocess.run([sys.executable, "-c", code + LAST, path], capture_output=True, check=True).stdout
        return in_order(*np.array(printed.splitlines()[-1].split(), float).reshape(2, -1))

    return run


def job(label, y, family, module, name, style):
    formula, options = FORMULA.format(y), ", ".join(f"{key}={value!r}" for key, value in style.items())
    peers = {
        "pandas, statsmodels by arrays": ARRAYS.format(module=module, name=name, y=y, options=options),
        "pandas, statsmodels by formula": BY_FORMULA.format(function=name.lower(), formula=formula, options=options),
    }
    peers = {name: functools.partial(theirs, code) for name, code in peers.items()}
    mine = functools.partial(ours, [formula, "--family", family])
    return Job(
        "CSV file of 1e6 rows to printed table", label, functools.partial(written, style), mine, peers, 2, fresh=True
    )


JOBS = [
    job("gaussian", "y", "gaussian", "regression.linear_model", "OLS", {}),
    job("poisson", "count", "poisson", "discrete.discrete_model", "Poisson", {}),
    job("gaussian; decimal commas", "y", "gaussian", "regression.linear_model", "OLS", {"sep": ";", "decimal": ","}),
]
