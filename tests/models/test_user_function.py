import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import wilks
from tests.support import DECAY, NORMAL, decay, normal, note, quiet, table

X, Y = np.array([0.0, 1, 2, 3, 4]), np.array([4.1, 2.4, 1.5, 0.8, 0.6])
START = {"a": 0, "b": 0}
COLUMNS = {"x": X, "y": Y, "unused": [np.nan, 1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda x, y, a, b: normal(y, a + b * x, 1), (X, Y)),
        (lambda x, y, a, b: normal(y, a + b * x, 1), [list(X), list(Y)]),
        (lambda pair, a, b: normal(pair[1], a + b * pair[0], 1), (X, Y)),
        (lambda rows, a, b: normal(rows[:, 1], a + b * rows[:, 0], 1), np.column_stack([X, Y])),
        (lambda y, x, a, b: normal(y, a + b * x, 1), COLUMNS),
        (lambda d, a, b: normal(d["y"], a + b * d.x, 1), pd.DataFrame(COLUMNS)),
        (lambda d, a, b: normal(d["y"].to_numpy(), a + b * d["x"].to_numpy(), 1), pd.DataFrame(COLUMNS)),
        (lambda d, a, b: normal(d["y"], a + b * d["x"], 1), pl.DataFrame(COLUMNS)),
        (lambda d, a, b: normal(d["y"], a + b * d["x"], 1), pa.table(COLUMNS)),
        (lambda i, a, b: normal(Y[i], a + b * X[i], 1), np.arange(5)),
        (lambda y, *, a, b, sd=1: normal(y, a + b * pd.Series(X), sd), pd.Series(Y)),
        (lambda y, **p: normal(y, p["a"] + p["b"] * X, 1), Y),
    ],
)
def test_data_in_any_form(function, data):
    fit = wilks.fit(wilks.Likelihood(function, START), data)
    assert_allclose(fit.params, np.polyfit(X, Y, 1)[::-1], rtol=1e-7)
    assert_allclose(fit.se(), wilks.fit("y ~ x", COLUMNS).se(), rtol=1e-5)


def test_a_curve_takes_columns_by_name():
    data = pd.DataFrame({"t": X, "volts": Y, "error": 0.1})
    fit = wilks.fit(wilks.Curve(lambda d, a, tau: decay(d.t, a, tau), DECAY.start), (data, "volts"), sigma="error")
    assert fit.table().equals(wilks.fit(DECAY, (X, Y), sigma=0.1).table())


def test_stated_noise_that_the_residuals_reject():
    with pytest.warns(wilks.WilksWarning, match="Lack of fit: chi2"):
        fit = wilks.fit(DECAY, (X, Y), sigma=0.005)
    assert "stated noise" in fit.interval("a").guarantee


def test_a_wrong_shape_is_noticed_without_sigma():
    x = np.linspace(0, 3, 60)
    assert "neighbouring residuals" in note(quiet(DECAY, (x, 2 + np.cos(2 * x))), "lack_of_fit")


def changes_its_data(x, mu):
    x -= 1
    return normal(x, mu, 1)


def likelihood(function, start=None, **options):
    return wilks.Likelihood(function, start or {"mu": 0, "sd": 1}, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wilks.fit(NORMAL, [1, np.nan, 2]), r"'x' is not finite in 1 row: it is NaN in row 2"),
        (lambda: wilks.fit(NORMAL, [1, None, 2]), "NaN in row 2"),
        (lambda: wilks.fit(NORMAL, np.ma.masked_equal([1, 9, 2], 9)), "NaN in row 2"),
        (lambda: wilks.fit(NORMAL, [1, 2, np.inf]), "infinite.* in row 3"),
        (lambda: wilks.fit(NORMAL, []), "empty"),
        (lambda: wilks.fit(NORMAL, ["a", "b"]), "normal raised"),
        (lambda: wilks.fit(NORMAL, X, sigma=1), "sigma= does not apply"),
        (lambda: wilks.fit(NORMAL, X, weights="w"), "not a table"),
        (lambda: wilks.fit(NORMAL, X, weights=[1, 2]), "lengths differ"),
        (lambda: wilks.fit(normal, X), "Wrap a function"),
        (lambda: wilks.fit(likelihood(lambda x, mu, sd: normal(x, mu, sd).sum()), X), "not their sum"),
        (lambda: wilks.fit(likelihood(lambda x, mu, sd: normal(x, mu, sd)[:, None]), X), r"shape \(5, 1\)"),
        (lambda: wilks.fit(likelihood(lambda x, mu, sd: None), X), "returned None"),
        (lambda: wilks.fit(likelihood(normal, {"mu": 0, "sd": -1}), X), r"start values \(mu=0, sd=-1\).*not finite"),
        (lambda: wilks.fit(likelihood(normal, {"mu": 0, "sd": -1}), np.ones(60_000)), "start values.*not finite"),
        (lambda: wilks.fit(likelihood(changes_its_data, {"mu": 0}), X), "must not change its data"),
        (
            lambda: wilks.fit(likelihood(lambda d, mu, sd: normal(d["amuont"], mu, sd)), table()),
            "Did you mean 'amount'",
        ),
        (lambda: wilks.fit(likelihood(normal, {"sd": 1}), X), "'x' and 'mu' without start values"),
        (lambda: likelihood(normal, {"mu": 0}), "no start value for 'sd'"),
        (lambda: likelihood(normal, {"mu": 0, "sdd": 1}), "Did you mean 'sd'"),
        (lambda: likelihood(normal, [0, 1]), "dicts by parameter name"),
        (lambda: likelihood(normal, bounds={"sd": (2, None)}), "within its bounds"),
        (lambda: likelihood(normal, bounds={"sd": (2, 0)}), "leave no room"),
        (lambda: likelihood(normal, fixed={"mu": 0, "sd": 1}), "nothing to fit"),
        (lambda: wilks.fit(DECAY, X), r"pair \(x, y\)"),
        (lambda: wilks.fit(DECAY, (X, Y[:4])), "y has 4 rows, but 't' has 5"),
        (lambda: wilks.fit(DECAY, (X, np.r_[np.nan, Y[1:]])), "y is missing"),
        (lambda: wilks.fit(DECAY, (X, Y), sigma=[1, 1, 0, 1, 1]), "positive, but it is 0 in row 3"),
        (lambda: wilks.fit(DECAY, (X, Y), sigma=1, weights=Y), "either sigma="),
        (lambda: wilks.fit(DECAY, (X[:2], Y[:2])), "2 points cannot determine 2 parameters and the noise"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(wilks.WilksError, match=message):
        call()
