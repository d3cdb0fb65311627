import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import linear_model, neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import wilks
from wilks.estimators import AdditiveRegressor, KernelDensity, LocalRegressor, Regressor

# One penalised regression and one plain one stand for the rest, which differ only in the options passed on.
FIXED = [Regressor(penalty=wilks.Ridge(0.01))]
OTHERS = [Regressor(family="poisson"), AdditiveRegressor(), LocalRegressor(), KernelDensity()]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 2))
COUNTS, WEIGHTS = RNG.poisson(np.exp(0.5 + 0.5 * X[:, 0])), RNG.uniform(0.5, 2, 120)


def expected_failures(estimator):
    reason = (
        "The check has 30 columns and 15 rows, which only a penalised regression accepts. And weights are relative: "
        "to a rule that tunes, a row of weight 2 is not two rows."
    )
    return {} if estimator in FIXED else {"check_sample_weight_equivalence_on_dense_data": reason}


@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
@parametrize_with_checks([*FIXED, *OTHERS], expected_failed_checks=expected_failures)
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Regressor(), linear_model.LinearRegression()),
        (Regressor(family="poisson"), linear_model.PoissonRegressor(alpha=0, tol=1e-12, solver="newton-cholesky")),
        (Regressor(quantile=0.7), linear_model.QuantileRegressor(quantile=0.7, alpha=0)),
        (Regressor(penalty=wilks.Lasso(0)), linear_model.LinearRegression()),
    ],
)
def test_regressions_agree_with_scikit_learn(ours, theirs):
    for one in (ours, theirs):
        one.fit(X, COUNTS, sample_weight=WEIGHTS)
    assert_allclose([ours.intercept_, *ours.coef_], [theirs.intercept_, *theirs.coef_], atol=1e-6)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-6)


def test_the_density_agrees_with_scikit_learn():
    ours, theirs = (
        one(bandwidth=0.4).fit(X, sample_weight=WEIGHTS) for one in (KernelDensity, neighbors.KernelDensity)
    )
    assert_allclose(ours.score_samples(X + 0.1), theirs.score_samples(X + 0.1), atol=1e-6)
    assert KernelDensity().fit(X[:, :1]).sample(7, random_state=1).shape == (7, 1)


@pytest.mark.parametrize("shape", [(50, 1), (50, 2), (30_000, 1), (9000, 2)])
def test_the_log_density_is_right_far_from_the_data(shape):
    rows, far = np.random.default_rng(1).normal(size=shape), np.outer([0, 5.5, 7, 40, -1e3], np.ones(shape[1]))
    exact = special.logsumexp(stats.norm.logpdf(far[:, None], rows, 0.3).sum(2), 1) - np.log(len(rows))
    assert_allclose(KernelDensity(bandwidth=0.3).fit(rows).score_samples(far), exact, rtol=5e-3)


def test_the_log_density_is_mirrored_at_a_bound():
    found = KernelDensity(bandwidth=1.0, bounds=(0, None)).fit([[100.0], [101.0]]).score_samples([[0.0], [-1.0]])
    assert_allclose(found, [stats.norm.logpdf(100), -np.inf])


@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")  # a held-out row lies beyond the others
def test_smoothers_find_a_curve_in_a_search():
    rows, y = pd.DataFrame({"a b": np.linspace(0, 6, 120)[RNG.permutation(120)]}), X[:, 0] / 10
    truth = np.sin(rows["a b"])
    for estimator, grid in ((AdditiveRegressor(), {"k": [3, 10]}), (LocalRegressor(), {"bandwidth": [9.0, 0.5]})):
        search = GridSearchCV(estimator, grid, cv=2).fit(rows, truth + y)
        assert search.best_index_ == 1
        assert np.std(search.predict(rows) - truth) < 0.05


def test_a_fit_with_no_optimum_is_refused():
    with pytest.warns(wilks.WilksWarning), pytest.raises(wilks.WilksError, match="no finite optimum"):
        Regressor(family="binomial").fit(X, X[:, 0] > 0)
