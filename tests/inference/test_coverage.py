"""Every kind of interval covers and every test holds its size. benchmarks/coverage.py has the long runs."""

import numpy as np
import pytest

import wilks
from benchmarks.distribution_designs import DISTRIBUTIONS
from tests.support import DECAY, NORMAL, POSITIVE, assert_rate, normal, quiet

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::wilks.WilksWarning")]


def samples(count):
    return map(np.random.default_rng, range(count))


def test_the_default_covers_under_unequal_noise_where_wald_fails():
    fits = [
        wilks.fit("y ~ x", {"x": (x := r.lognormal(size=30)), "y": 1 + x + x * r.normal(size=30)})
        for r in samples(1000)
    ]
    assert_rate([1 in fit.interval("x") for fit in fits], 0.94, 0.98)
    assert_rate([1 in fit.interval("x", method="wald") for fit in fits], 0.4, 0.6)


def test_the_default_covers_overdispersed_counts():
    def covers(r):
        x = r.normal(size=50)
        return 0.5 in wilks.fit(
            "y ~ x", {"x": x, "y": r.poisson(np.exp(1 + x / 2) * r.gamma(2, 0.5, 50))}, family="poisson"
        ).interval("x")

    assert_rate([covers(r) for r in samples(600)], 0.94, 0.97)


def test_every_method_covers_when_the_model_is_right():
    fits = [wilks.fit(NORMAL, r.normal(2, 1, 60)) for r in samples(300)]
    for method in ("wald", "profile", "jackknife"):
        assert_rate([2 in fit.interval("mu", method=method) for fit in fits], 0.94, 0.97)
        assert_rate([2 in fit.interval(lambda mu, sd: mu / sd, method=method) for fit in fits], 0.94, 0.98)
        assert_rate([(2, 1) in fit.region(method=method) for fit in fits], 0.92, 0.98)


def test_curves_cover_with_stated_and_with_estimated_noise():
    t = np.linspace(0, 4, 25)
    sigma, stated, estimated = 0.05 + 0.2 * np.exp(-t), [], []
    for r in samples(300):
        y = 3 * np.exp(-t / 2) + sigma * r.normal(size=25)
        stated.append(2 in quiet(DECAY, (t, y), sigma=sigma).interval("tau"))
        estimated.append(2 in quiet(DECAY, (t, y)).interval("tau"))
    assert_rate(stated, 0.95, 0.95)
    assert_rate(estimated, 0.94, 0.98)


def test_a_square_is_covered_at_zero():
    assert_rate(
        [0 in wilks.fit("y ~ 1", {"y": r.normal(size=20)}).interval("Intercept**2") for r in samples(300)], 0.95, 0.96
    )


def test_near_a_bound_the_interval_covers_and_the_test_holds_its_size():
    model = wilks.Likelihood(lambda x, mu: normal(x, mu, 1), {"mu": 1}, bounds={"mu": POSITIVE})
    assert_rate([0.1 in quiet(model, r.normal(0.1, 1, 25)).interval("mu") for r in samples(400)], 0.95, 0.99)
    assert_rate(
        [quiet(model, r.normal(size=25)).test("mu", "profile").p_value < 0.05 for r in samples(400)], 0.05, 0.05
    )


def test_a_kinked_and_wrong_likelihood_covers():
    model = wilks.Likelihood(lambda x, m: -np.abs(x - m), {"m": 0.5})
    assert_rate([0 in quiet(model, r.normal(size=60)).interval("m") for r in samples(120)], 0.93)


def test_the_joint_test_holds_its_size_under_unequal_noise():
    group, sd = np.repeat(list("abc"), [8, 16, 36]), np.repeat([3.0, 2.0, 1.0], [8, 16, 36])
    assert_rate(
        [wilks.fit("y ~ g", {"g": group, "y": sd * r.normal(size=60)}).test("g").p_value < 0.05 for r in samples(1000)],
        0.02,
        0.05,
    )


@pytest.mark.parametrize(
    "name",
    [
        "extended_28",
        "binned_120",
        "weighted_90",
        "wbinned_730",
        "censored_60",
        "counting_35",
        "measured_30",
        "shared_60",
        "moments_100",
        "mixweight_200",
        "resslope_30",
    ],
)
def test_a_distribution_design_covers(name):
    (design,) = (design for design in DISTRIBUTIONS if design.name == name)
    drawn = [design.draw(r) for r in samples(80 if name in ("moments_100", "mixweight_200") else 200)]
    ends = np.array([[*sample.ours()(0.95), sample.truth] for sample in drawn])
    assert_rate((ends[:, 0] <= ends[:, 2]) & (ends[:, 2] <= ends[:, 1]), 0.95, 0.96)
