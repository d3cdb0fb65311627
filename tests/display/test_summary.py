import json

import wilks
from tests import hard_cases
from tests.support import quiet, table

LINE = {"x": [0, 1, 2, 3, 4, 5, 6, 15], "y": [0.3, 1.1, 1.7, 3.6, 3.5, 5.9, 5.2, 17]}
GOLDEN = """\
Gaussian regression: y ~ x
8 rows, log-likelihood -7.84583, AIC 21.6917, BIC 21.93, R-squared 0.9831
Noise: estimated from the residuals; sigma = 0.745 on 6 df

           estimate     se    df  95% lower  95% upper      p  method
Intercept    -0.257  0.585  4.44     -2.445      1.305   0.68  jackknife
x             1.121  0.191  1.63      0.088      2.154  0.044  jackknife

jackknife (because it holds even if the model is wrong): asymptotic, for the best-fitting value
  whether or not the model is right, if rows are independent.

* 'x' has only 1.6 degrees of freedom: few units carry it, so its interval is wide and rough."""


def test_text():
    assert repr(wilks.fit("y ~ x", LINE)) == GOLDEN


def test_names_stay_text():
    data = table()
    fit = wilks.fit("amount ~ .", {"amount": data["amount"], "<script>\x1b[2J": data["x"]})
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()
    assert "\x1b" not in repr(fit)


def test_json_has_no_infinity():
    summary = quiet("y ~ g", hard_cases.quasi_separation(), family="binomial").summary()
    row = json.loads(json.dumps(summary.to_dict(), allow_nan=False))["table"]["g"]
    assert (row["estimate"], row["upper"], row["ends"]) == (None, None, ["found", "open"])
