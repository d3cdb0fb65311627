import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import wilks
from tests.support import CASES, NORMAL, quiet, rows_of, table


def test_linear_diagnostics_match_their_definitions():
    data = table()
    fit, x = wilks.fit("amount ~ x", data), np.column_stack([np.ones(40), data["x"]])
    hat = x @ np.linalg.pinv(x)
    h, residuals = hat.diagonal(), data["amount"] - hat @ data["amount"]
    standardised = residuals / np.sqrt(fit.dispersion * (1 - h))
    assert_allclose(fit.leverage(), h)
    assert_allclose(fit.residuals(), residuals)
    assert_allclose(fit.residuals("standardised"), standardised)
    assert_allclose(fit.cooks_distance(), standardised**2 * h / (1 - h) / 2)
    assert_allclose(fit.influence().iloc[0], fit.params - wilks.fit("amount ~ x", rows_of(data, slice(1, None))).params)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("cluster", [None, np.arange(40) % 8])
def test_influence_adds_up_to_the_jackknife(case, cluster):
    fit = case.fit(table(), cluster=cluster)
    assert_allclose(np.linalg.norm(fit.influence(), axis=0), fit.se("jackknife"))
    assert fit.leverage().sum() == pytest.approx(len(fit.params), rel=1e-5)


@pytest.mark.parametrize(
    ("response", "family"),
    [("flag", "binomial"), ("count", "poisson"), ("count", "negative_binomial"), ("amount", "gamma")],
)
def test_deviance_residuals_add_up_to_the_deviance(response, family):
    fit = quiet(f"{response} ~ x", table(), family=family)
    assert (fit.residuals("deviance") ** 2).sum() == pytest.approx(fit.statistics["deviance"])


def test_rows_and_clusters_keep_their_labels():
    data = pd.DataFrame(table(), index=np.arange(40) + 100).assign(x=lambda d: d["x"].mask(d.index == 101))
    fit = quiet("amount ~ x", data, cluster="g")
    assert list(fit.residuals().index[:2]) == [100, 102]
    assert list(fit.influence().index) == ["a", "b", "c"]


def test_a_failed_fit_has_no_influence():
    with pytest.raises(wilks.WilksError, match="regular optimum"):
        quiet(NORMAL, [1.0] * 4).influence()
