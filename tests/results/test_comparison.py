import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import wilks
from tests.support import DECAY, NORMAL, POSITIVE, assert_rate, decay, normal, quiet, rows_of, table


@pytest.mark.parametrize(
    ("small", "large", "q"),
    [("x", "x + g", 2), ("x", "poly(x, 3)", 2), ("1", "x", 1), ("I(g == 'a')", "g", 1), ("offset(-2 * x)", "x", 1)],
)
def test_the_f_test(small, large, q):
    null, full = (wilks.fit(f"amount ~ {right}", table()) for right in (small, large))
    f = (null.statistics["rss"] - full.statistics["rss"]) / q / full.dispersion
    test = wilks.compare(null, full, "profile")
    assert_allclose([test.statistic, test.p_value], [f, stats.f.sf(f, q, full.statistics["df"])])


@pytest.mark.parametrize(
    ("response", "family"), [("flag", "binomial"), ("count", "negative_binomial"), ("amount", "gamma")]
)
def test_the_likelihood_ratio_and_the_default(response, family):
    null, full = (quiet(f"{response} ~ {right}", table(), family=family) for right in ("x", "x + g"))
    assert wilks.compare(null, full, "profile").statistic == pytest.approx(2 * (full.loglik - null.loglik), rel=1e-6)
    assert wilks.compare(null, full).p_value == pytest.approx(full.test("g").p_value)


def test_poisson_lies_on_the_boundary_of_the_negative_binomial():
    null, full = (quiet("count ~ x", table(), family=family) for family in ("poisson", "negative_binomial"))
    expected = stats.chi2.sf(2 * (full.loglik - null.loglik), 1) / 2
    assert wilks.compare(null, full).p_value == pytest.approx(expected, rel=1e-5)


def test_fixed_parameters_and_different_functions():
    x = table()["amount"]
    full, null = wilks.fit(NORMAL, x), wilks.fit(wilks.Likelihood(normal, {"sd": 1}, fixed={"mu": 1.5}), x)
    rewritten = wilks.fit(wilks.Likelihood(lambda x, sd: normal(x, 1.5, sd), {"sd": 1}), x)
    assert wilks.compare(null, full).p_value == full.test({"mu": 1.5}).p_value
    chi_square = wilks.compare(null, full, "profile").p_value
    assert wilks.compare(rewritten, full, "profile").p_value == pytest.approx(chi_square)
    assert wilks.compare(rewritten, full, draws=4).method == "universal"


def test_a_parameter_that_vanishes_under_the_null_gets_no_chi_square():
    data = (table()["x"], table()["amount"])
    null = quiet(
        wilks.Curve(function := lambda t, c, a, tau: c + decay(t, a, tau), {"c": 1}, fixed={"a": 0, "tau": 1}), data
    )
    full = quiet(wilks.Curve(function, {"c": 0, "a": 1, "tau": 1}, bounds={"a": POSITIVE}), data)
    with pytest.raises(wilks.WilksError, match="'tau' cannot be identified"):
        wilks.compare(null, full, "profile")
    assert wilks.compare(null, full, "universal", draws=2).p_value < 1e-3


@pytest.mark.parametrize(
    ("null", "message"),
    [
        (lambda: wilks.fit("amount ~ x + g + flag", table()), "smaller fit first"),
        (lambda: wilks.fit("amount ~ flag", table()), "not a special case"),
        (lambda: wilks.fit("amount ~ g + I(2 * x)", table()), "same model"),
        (lambda: wilks.fit("amount ~ x", rows_of(table(), slice(1, None))), "different rows"),
        (lambda: wilks.fit("log(amount) ~ x", table()), "different data"),
        (lambda: wilks.fit("amount ~ x", table(), family="gamma"), "different kinds"),
        (lambda: quiet(DECAY, (table()["x"], table()["amount"])), "both curves"),
        (lambda: "amount ~ x", "two results"),
    ],
)
def test_fits_that_cannot_be_compared(null, message):
    with pytest.raises(wilks.WilksError, match=message):
        wilks.compare(null(), wilks.fit("amount ~ x + g", table()))


@pytest.mark.slow
def test_the_default_holds_its_size_for_overdispersed_counts():
    def rejects(r):
        x, z = r.normal(size=(2, 80))
        data = {"x": x, "z": z, "y": r.poisson(np.exp(1 + x / 2) * r.gamma(2, 0.5, 80))}
        return (
            wilks.compare(*(quiet(formula, data, family="poisson") for formula in ("y ~ x", "y ~ x * z"))).p_value
            < 0.05
        )

    assert_rate([rejects(r) for r in map(np.random.default_rng, range(500))], 0.02, 0.05)
