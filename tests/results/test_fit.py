import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests.support import NORMAL, normal, quiet, table


def test_the_table_has_its_columns():
    found = wilks.fit("amount ~ x + g", table()).table()
    assert list(found.columns) == ["estimate", "se", "df", "lower", "upper", "p_value", "method"]
    assert list(found.index) == ["Intercept", "x", "g[T.b]", "g[T.c]"]


def test_changing_a_result_does_not_change_the_fit():
    fit = wilks.fit("amount ~ x", table())
    before, params, found = fit.table().copy(), fit.params, fit.table()
    params["x"], found["se"], params.index.name = 0.0, 0.0, "renamed"
    assert fit.table().equals(before)
    assert fit.params.index.name is None


def test_changing_the_data_does_not_change_the_fit():
    for model in ("amount ~ x", wilks.Likelihood(lambda d, mu: normal(d["amount"], mu, 1), {"mu": 0})):
        data = table()
        expected, fit = wilks.fit(model, data).table(), wilks.fit(model, data)
        data["amount"][:5] = data["x"][:5] = 100
        assert fit.table().equals(expected)


def test_criteria():
    x = np.random.default_rng(0).standard_t(5, 200)
    loglik, kurtosis = stats.norm.logpdf(x, x.mean(), x.std()).sum(), stats.kurtosis(x, fisher=False)
    for fit in (wilks.fit(NORMAL, x), wilks.fit("x ~ 1", {"x": x})):
        penalties = np.array([4, 2 * np.log(200), 2 + kurtosis - 1])
        assert_allclose([fit.aic, fit.bic, fit.tic], -2 * loglik + penalties, rtol=1e-8)


def test_a_fixed_parameter_is_listed_and_not_counted():
    fit = wilks.fit(wilks.Likelihood(normal, {"mu": 0}, fixed={"sd": 2}), [1.0, 2.0, 6.0])
    assert_allclose(fit.params, [3, 2])
    assert_allclose(fit.se("model"), [2 / np.sqrt(3), 0], rtol=1e-6)
    assert (fit.table()["method"]["sd"], fit.aic) == ("fixed", 2 - 2 * fit.loglik)
    assert_allclose(list(fit.interval(lambda mu, sd: mu * sd)), 2 * np.array(list(fit.interval("mu"))))


def test_a_function_of_one_parameter_maps_its_interval():
    fit = wilks.fit("flag ~ amount", table(), family="binomial")
    low, high = fit.interval("amount", 0.999)
    assert low < 0 < high
    assert_allclose(list(fit.interval(lambda amount: np.exp(-amount), 0.999)), np.exp([-high, -low]))
    assert_allclose(list(fit.interval("amount^2", 0.999)), [0, low**2])
    assert_allclose(fit.interval("1 / amount", 0.999).pieces, [(-np.inf, 1 / low), (1 / high, np.inf)])
    assert_allclose(list(fit.interval("log(-amount)", 0.999)), [-np.inf, np.log(-low)])
    assert fit.test({"exp(amount)": 1}).p_value == pytest.approx(fit.test("amount").p_value)


def test_the_delta_method():
    fit = wilks.fit("amount ~ x", table())
    (a, b), found = fit.params, fit.interval(lambda Intercept, x: Intercept / x, cov="HC0")
    gradient = np.array([1 / b, -a / b**2])
    assert found.se == pytest.approx(np.sqrt(gradient @ fit.cov("HC0") @ gradient))


def test_a_contrast_equals_a_change_of_baseline():
    contrast = quiet("count ~ g", table(), family="binomial", trials=30).interval("g[T.c] - g[T.b]")
    direct = quiet("count ~ C(g, Treatment('b'))", table(), family="binomial", trials=30).table().iloc[2]
    assert_allclose([contrast.df, *contrast], direct[["df", "lower", "upper"]].astype(float), rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.interval("mean"), "no parameter 'mean'.*'mu'"),
        (lambda fit: fit.interval(lambda mu, sigma: mu), "'sigma'"),
        (lambda fit: fit.interval(lambda mu: [mu, mu]), "one real number"),
        (lambda fit: fit.interval("log(-sd)"), "not finite at the estimate"),
        (lambda fit: fit.interval("mu + __import__('os').getpid()"), "cannot be used"),
        (lambda fit: fit.interval("mu", 95), "between 0 and 1"),
        (lambda fit: fit.table(method="profil"), "Did you mean 'profile'"),
        (lambda fit: fit.table(method="profile", cov="HC3"), "go with method='wald'"),
        (lambda fit: fit.se("HC9"), "no covariance"),
        (lambda fit: fit.se("CR2"), "needs clusters"),
        (lambda fit: fit.se("HC3", lags=2), "only with 'HAC'"),
        (lambda fit: fit.test({"sd": -1}), "cannot be -1"),
        (lambda fit: fit.test({"mu": "zero"}), "one number"),
        (lambda fit: fit.test("mu == -1"), "must be arithmetic"),
        (lambda fit: fit.region([]), "at least one"),
        (lambda fit: fit.test({}), "at least one"),
    ],
)
def test_bad_questions(call, message):
    with pytest.raises(wilks.WilksError, match=message):
        call(wilks.fit(NORMAL, [1.0, 2.0, 4.0, 8.0]))
