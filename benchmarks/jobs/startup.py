"""From a fresh process to a printed result."""

import functools
import subprocess
import sys

import numpy as np

from benchmarks.job import Job

TABLE = """
import numpy as np, pandas as pd
rng = np.random.default_rng(41)
d = pd.DataFrame({"x": rng.normal(size=200), "g": rng.choice(list("abc"), 200)})
d["y"] = rng.poisson(np.exp(1 + d.x / 2))
"""
POINTS = """
import numpy as np
x = np.linspace(0.1, 10, 50)
def decay(x, a, b): return a * np.exp(-x / b)
def saturation(x, a, b): return a * x / (b + x)
y = {0}(x, 5, 2) + np.random.default_rng(42).normal(0, 0.1, 50)
"""
# The last line of each program gives the answers that are compared.
LAST = "\nb, se = np.asarray({}), np.asarray({}); order = np.argsort(b); print(*(b - se)[order], *(b + se)[order])"
OURS = "import wilks\nfit = wilks.fit({})\nprint(fit)" + LAST.format("fit.params", "fit.se('model')")
STATSMODELS = "import statsmodels.formula.api as smf\nfit = smf.{}('y ~ x + g', d).fit()\nprint(fit.summary())"
LMFIT = "import lmfit\nfit = lmfit.Model({}).fit(y, x=x, a=4, b=1)\nprint(fit.fit_report())"


def program(code, _):
    def run():
        printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        return np.array(printed.splitlines()[-1].split(), float).reshape(2, -1)

    return run


def job(work, model, setup, call, peer, code):
    mine, theirs = (functools.partial(program, setup + text) for text in (OURS.format(call), code))
    return Job(f"Fresh process to printed result, {work}", model, lambda: None, mine, {peer: theirs}, 1, fresh=True)


JOBS = [
    *(
        job(
            "formula",
            family,
            TABLE,
            f"'y ~ x + g', d, family='{family}'",
            "statsmodels",
            STATSMODELS.format(name) + LAST.format("fit.params", "fit.bse"),
        )
        for family, name in (("gaussian", "ols"), ("poisson", "poisson"))
    ),
    *(
        job(
            "curve",
            name,
            POINTS.format(name),
            f"wilks.Curve({name}, dict(a=4, b=1)), (x, y)",
            "lmfit",
            LMFIT.format(name) + LAST.format("list(fit.best_values.values())", "np.sqrt(fit.covar.diagonal())"),
        )
        for name in ("decay", "saturation")
    ),
]
