import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize

import wilks
from tests.support import CASES, NORMAL, normal, quiet, table
from wilks.core.solver import Status, solve


def optimum_of(fit):
    return fit._analysis.optimum


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_batch_equals_a_loop(case):
    optimum = optimum_of(case.fit(table()))
    weights = np.random.default_rng(0).exponential(size=(12, 40))
    batch = solve(optimum.objective, np.tile(optimum.theta, (12, 1)), weights=weights.__getitem__)
    loop = [solve(optimum.objective, optimum.theta[None], weights=w[None].__getitem__).theta[0] for w in weights]
    assert batch.converged.all()
    assert_allclose(batch.theta, loop, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_derivatives_match_differences_of_the_value(case):
    optimum = optimum_of(case.fit(table()))
    objective, theta = optimum.objective, optimum.theta + 0.3 * optimum.spread
    at, steps = objective.expand(theta[None]), np.diag(1e-3 * optimum.spread)
    slopes = (objective.value(theta + steps) - objective.value(theta - steps)) / 2e-3
    bends = (
        (objective.expand(theta - steps).gradient - objective.expand(theta + steps).gradient) * optimum.spread / 2e-3
    )
    assert_allclose(at.gradient[0] * optimum.spread, slopes, atol=1e-6 * at.unit[0])
    hessian = objective.information(theta, at) if objective.factored else at.curvature[0]
    assert_allclose(hessian * np.outer(*[optimum.spread] * 2), bends, atol=1e-4 * at.unit[0])


def test_each_problem_has_its_own_status():
    objective = optimum_of(wilks.fit(NORMAL, [1.0, 2.0, 4.0])).objective
    found = solve(objective, np.array([[2.3, 1.2], [0.0, 0.0], [1e6, 1e-6]]), iterations=8)
    assert found.status.tolist() == [Status.CONVERGED, Status.NOT_FINITE, Status.ITERATIONS]


def test_a_row_of_weight_zero_may_be_impossible():
    model = wilks.Likelihood(lambda x, shift: normal(np.log(x - shift), 0, 1), {"shift": -1})
    objective = optimum_of(wilks.fit(model, [0.0, 5.5, 6.0, 7.0])).objective
    found = solve(objective, np.array([[4.5]]), weights=np.array([[0.0, 1, 1, 1]]).__getitem__)
    assert found.theta[0, 0] == pytest.approx(wilks.fit(model, [5.5, 6.0, 7.0]).params["shift"])


@given(st.integers(0, 10_000))
def test_active_bounds_match_nonnegative_least_squares(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(12, 3)) + rng.normal(size=(12, 1)), rng.normal(size=12)
    model = wilks.Curve(
        lambda x, a, b, c: x @ np.array([a, b, c]), dict.fromkeys("abc", 1), bounds=dict.fromkeys("abc", (0, None))
    )
    fit, expected = quiet(model, (x, y)), optimize.nnls(x, y)[0]
    assert_allclose(fit.params, expected, atol=1e-7)
    assert ((fit.params == 0) == (expected == 0)).all()


def test_the_function_is_never_called_outside_its_bounds():
    seen = []

    def recording(x, mu):
        seen.append(float(mu))
        return normal(x, mu, 1)

    fit = quiet(wilks.Likelihood(recording, {"mu": 1.5}, bounds={"mu": (1, 2)}), [0.1, -0.4, 0.3])
    fit.table()
    assert fit.params["mu"] == 1
    assert 1 <= min(seen) <= max(seen) <= 2


def test_it_leaves_a_saddle():
    x = np.r_[np.random.default_rng(0).normal(-2, 1, 100), np.random.default_rng(1).normal(2, 1, 100)]
    fit = wilks.fit(
        wilks.Likelihood(lambda x, a, b: np.logaddexp(normal(x, a, 1), normal(x, b, 1)), {"a": 0, "b": 0}), x
    )
    assert_allclose(sorted(fit.params), [-2, 2], atol=0.2)
