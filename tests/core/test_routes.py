"""However a function is written and whichever route evaluates it, the answer is the same."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import wilks
from tests.support import LINE, NORMAL, POSITIVE, normal, quiet
from wilks.core import arrays
from wilks.core.traced import TRACED_ROWS, Traced
from wilks.inference.trials import generators


def in_place(x, mu, sd):
    total = x - mu
    total /= sd
    total **= 2
    return -total / 2 - np.log(sd)


def guarded(x, mu, sd):
    if sd <= 0:
        return np.full(len(x), -np.inf)
    return -math.log(sd) - 0.5 * ((x - mu) / sd) ** 2


def across_rows(x, mu, sd):
    return np.full(len(x), 1.0) * np.mean(normal(x, mu, sd))


def through_a_mean(x, mu, sd):
    return normal(x - x.mean(), mu - x.mean(), sd)


def through_a_running_sum(x, mu, sd):
    return np.diff(np.cumsum(normal(x, mu, sd) - normal(x, 3, 2)), prepend=0)


def swallowing(x, mu, sd):
    try:
        centre = float(mu)
    except TypeError:
        centre = 0.0
    return normal(x, centre, sd)


def with_scipy(x, mu, sd):
    return stats.norm.logpdf(x, mu, sd)


WRITINGS = [normal, in_place, guarded, across_rows, through_a_mean, through_a_running_sum, swallowing, with_scipy]


@pytest.mark.parametrize("function", WRITINGS, ids=lambda f: f.__name__)
@pytest.mark.parametrize("n", [3, 200, TRACED_ROWS + 7])
def test_closed_form_normal(function, n):
    x = np.sort(np.random.default_rng(n).normal(3, 2, n))
    fit = wilks.fit(wilks.Likelihood(function, {"mu": 1, "sd": 1}, bounds={"sd": POSITIVE}), x)
    assert_allclose(fit.params, [x.mean(), x.std()], rtol=1e-6)
    assert_allclose(fit.se("observed"), x.std() / np.sqrt([n, 2 * n]), rtol=1e-4)


def test_the_traced_route_agrees_with_differences(monkeypatch):
    def gamma(x, shape, scale):
        return (shape - 1) * np.log(x) - x / scale - shape * np.log(scale) - special.gammaln(shape)

    model = wilks.Likelihood(gamma, {"shape": 1, "scale": 1}, bounds={"shape": POSITIVE, "scale": POSITIVE})
    rng = np.random.default_rng(0)
    x, weights = rng.lognormal(size=TRACED_ROWS), rng.uniform(1, 2, TRACED_ROWS)
    traced = wilks.fit(model, x, weights=weights)
    monkeypatch.setattr("wilks.core.search.TRACED_ROWS", np.inf)
    plain = wilks.fit(model, x, weights=weights)
    assert isinstance(traced._analysis.optimum.objective, Traced)
    assert not isinstance(plain._analysis.optimum.objective, Traced)
    for method in ("auto", "profile"):
        ends = ["estimate", "lower", "upper"]
        assert_allclose(
            traced.table(method=method)[ends], plain.table(method=method)[ends], atol=1e-4 * plain.se().min()
        )


def test_compiled_code_never_keeps_old_constants():
    x, shift = np.random.default_rng(0).normal(size=TRACED_ROWS), [0.0]
    model = wilks.Likelihood(lambda x, mu: normal(x, mu + shift[0], 1), {"mu": 0})
    for shift[0] in (0.0, 5.0):
        assert wilks.fit(model, x).params["mu"] == pytest.approx(x.mean() - shift[0])


def test_a_kink_is_found_on_many_rows():
    x = np.random.default_rng(0).laplace(size=TRACED_ROWS + 1)
    fit = wilks.fit(wilks.Likelihood(lambda x, m: -np.abs(x - m), {"m": 1}), x)
    assert fit.params["m"] == pytest.approx(np.median(x), abs=0.1 / np.sqrt(len(x)))
    assert fit.se()["m"] == pytest.approx(1 / np.sqrt(len(x)), rel=0.15)


def test_a_large_curve_matches_its_closed_form():
    x = np.linspace(0, 1, 60_000)
    y = 1 + 2 * x + np.random.default_rng(0).normal(size=len(x)) * x
    curve = quiet(LINE, (x, y)).table()
    formula = wilks.fit("y ~ x", {"x": x, "y": y}).table()
    assert_allclose(curve[["estimate", "se", "lower"]], formula[["estimate", "se", "lower"]], rtol=1e-6)
    assert_allclose(curve["df"], formula["df"], rtol=1e-2)


def test_the_number_of_threads_changes_no_digit(monkeypatch):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=70_000), "y": rng.poisson(2, 70_000)}
    tables = []
    for cores in (1, 5):
        monkeypatch.setattr(arrays, "cores", lambda cores=cores: cores)
        tables.append(wilks.fit("y ~ x", data, family="poisson").table())
    assert tables[0].equals(tables[1])


def test_the_code_for_a_gpu_gives_the_same_sums(monkeypatch):
    import jax

    rng = np.random.default_rng(0)
    x, weights, counts = (
        rng.normal(size=TRACED_ROWS),
        rng.uniform(1, 2, TRACED_ROWS),
        rng.poisson(1.0, (3, TRACED_ROWS)),
    )
    usual = wilks.fit(NORMAL, x, weights=weights)._analysis.optimum.objective
    monkeypatch.setattr("wilks.core.devices.gpu", lambda size: jax.devices()[0])
    monkeypatch.setattr("wilks.core.traced._GPU_BLOCK", 2**15)
    points = np.array([[0.1, 1.0], [0.3, 2.0], [-1.0, 0.5]])
    for others in (None, 1.0 * counts):
        for first, second in zip(Traced(usual.plain).expand(points, others), usual.expand(points, others)):
            assert_allclose(first, second, 1e-10)
    x[:3] = 30.0
    found = quiet(NORMAL, x, weights=weights)
    assert found._analysis.units().compiled
    table = found.table().iloc[:, :5]
    monkeypatch.undo()
    assert_allclose(table, quiet(NORMAL, x, weights=weights).table().iloc[:, :5], 1e-4)


def test_toys_of_a_function_are_fitted_side_by_side():
    def simulate(rng, mu):
        return rng.normal(mu, 1, rng.poisson(30))

    model = wilks.Likelihood(lambda x, mu: normal(x, mu + x.max(), 1), {"mu": 0}, simulate=simulate)
    fit = wilks.fit(model, np.linspace(0, 1, 30))
    rngs = generators(0, slice(0, 20))
    assert fit._state.experiments.simulated(fit._analysis, np.zeros(1), rngs).weights.shape[0] == 20
    samples = [simulate(rng, fit.params["mu"]) for rng in generators(0, slice(0, 20))]
    assert_allclose(fit.toys(20).params["mu"], [x.mean() - x.max() for x in samples], atol=1e-6)
