"""Learned ratios against closed forms, and their size and coverage by simulation."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB

import wilks
from wilks import End, WilksError, WilksWarning

X = np.linspace(-1, 2, 13)


def normal(mean, n, rng):
    return rng.normal(mean, 1, n)


class Untrained(ClassifierMixin, BaseEstimator):
    def fit(self, x, y):
        return self

    def predict_proba(self, x):
        chance = 0.5 + 0.4 * np.sin(37 * x[:, 0])
        return np.column_stack([1 - chance, chance])


@pytest.fixture(scope="module")
def grid():
    return wilks.learn_ratio(normal, np.linspace(-2, 2, 7), size=4000, name="mean")


@pytest.mark.parametrize("size", [30_000, (20_000, 60_000)])
@pytest.mark.parametrize("classifier", [None, LogisticRegression(), GaussianNB()])
def test_the_ratio_of_two_normals(classifier, size):
    assert wilks.learn_ratio(normal, [0, 1], classifier, size=size).log_ratio(X) == pytest.approx(X - 0.5, abs=0.1)


def test_the_default_learns_a_correlation_and_matches_columns_by_name():
    def pairs(rho, n, rng):
        return pd.DataFrame(rng.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n), columns=["a", "b"])

    x = pairs(0.3, 500, np.random.default_rng(0))
    truth = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]).logpdf(x) - stats.multivariate_normal([0, 0]).logpdf(x)
    ratio = wilks.learn_ratio(pairs, [0, 0.6], size=20_000)
    assert np.std(ratio.log_ratio(x) - truth) < 0.1
    assert np.array_equal(ratio.log_ratio(x[["b", "a"]]), ratio.log_ratio(x))


def test_counts_give_the_exact_tail():
    ratio, data = wilks.learn_ratio(lambda mean, n, rng: rng.poisson(mean, n), [1, 2]), [4]
    assert ratio.test(data, draws=9999).p_value == pytest.approx(stats.poisson.sf(3, 1), abs=0.005)


def test_the_interval_is_that_of_a_normal_mean(grid):
    data = normal(0.3, 16, np.random.default_rng(0))
    found = grid.interval(data)
    assert list(found) == pytest.approx(data.mean() + np.array([-1.96, 1.96]) / 4, abs=0.05)
    assert grid.test(data, found.upper - 0.01).p_value > 0.05 >= grid.test(data, found.upper + 0.01).p_value
    assert grid.interval(data + 1.8, draws=199).ends == (End.FOUND, End.AT_BOUND)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_change_nothing(grid, unit):
    data = normal(0.3, 10, np.random.default_rng(1))
    other = wilks.learn_ratio(
        lambda mean, n, rng: 50 * unit + rng.normal(mean, unit, n), unit * np.linspace(-2, 2, 7), size=4000
    )
    found = np.array(list(other.interval(unit * (50 + data), draws=199))) / unit
    assert found == pytest.approx(list(grid.interval(data, draws=199)), abs=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("classifier", [Untrained(), GaussianNB(), None])
def test_size_and_the_mean_of_the_e_value(classifier):
    ratio, rng, count = wilks.learn_ratio(normal, [0, 0.3], classifier, size=20), np.random.default_rng(2), 1000
    samples = [normal(0, 8, rng) for _ in range(count)]
    size = np.mean([ratio.test(x, draws=9, seed=k).p_value <= 0.1 for k, x in enumerate(samples)])
    e = [ratio.e_value(x, draws=9, seed=k) for k, x in enumerate(samples[:400])]
    print("size", size, "mean e", np.mean(e))
    assert abs(size - 0.1) < 3 * np.sqrt(0.09 / count)
    assert abs(np.mean(e) - 1) < 3 * stats.sem(e)


@pytest.mark.slow
def test_coverage_between_the_trained_values_with_a_rough_ratio():
    def skewed(scale, n, rng):
        return rng.lognormal(0, scale, n)

    ratio, rng, count = wilks.learn_ratio(skewed, [0.3, 0.8, 1.6], size=100), np.random.default_rng(3), 250
    sets = [ratio.interval(skewed(0.65, 20, rng), 0.8, draws=9, seed=k) for k in range(count)]
    coverage = np.mean([0.65 in found for found in sets])
    print("coverage", coverage)
    assert abs(coverage - 0.8) < 3 * np.sqrt(0.16 / count)


def test_it_says_when_the_ratio_is_no_likelihood():
    ratio, data = wilks.learn_ratio(normal, [0, 1, 2], size=400), np.ones(21)
    assert ratio.log_likelihood_ratio(data[:20]) == pytest.approx(ratio.log_ratio(data[:20]).sum())
    with pytest.warns(WilksWarning, match="well above 441"):
        ratio.log_likelihood_ratio(data)
    assert "too few" in repr(ratio.test(data, draws=19))
    assert ratio.interval(data, draws=19).notes[0].kind == "rough_ratio"
    with pytest.warns(WilksWarning, match="no probabilities"):
        wilks.learn_ratio(normal, [0, 1], RidgeClassifier(), size=100).log_ratio(X)
    assert json.loads(json.dumps(ratio.to_dict()))["sizes"] == [400] * 3


def test_a_forest_is_copied_seeded_clipped_and_calibrated_on_fresh_draws():
    forest, seen = RandomForestClassifier(5), []

    def recorded(mean, n, rng):
        seen.append(normal(mean, n, rng))
        return seen[-1]

    first, second = (wilks.learn_ratio(simulate, [0, 3], forest, size=200) for simulate in (recorded, normal))
    assert np.array_equal(first.log_ratio(X), second.log_ratio(X))
    assert np.abs(first.log_ratio([-9, 9])) == pytest.approx(np.log(400))
    assert forest.random_state is None
    assert not hasattr(forest, "classes_")
    first.test(X, draws=99)
    assert len(np.unique(np.concatenate(seen))) == sum(map(len, seen))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda _: wilks.learn_ratio(lambda mean: mean, [0, 1]), "simulate.value, n, rng"),
        (lambda _: wilks.learn_ratio(lambda m, n, rng: normal(m, 3, rng), [0, 1]), "Return n rows"),
        (lambda _: wilks.learn_ratio(lambda m, n, rng: normal(m, n, np.random.default_rng(0)), [0, 1]), "same rows"),
        (lambda _: wilks.learn_ratio(normal, [0, 2, 1]), "increasing"),
        (lambda _: wilks.learn_ratio(normal, [0, 1], size=(5, 5, 5)), "size="),
        (lambda _: wilks.learn_ratio(normal, [0, 1], LogisticRegression), "classifier="),
        (lambda _: wilks.learn_ratio(normal, [0, 1], size=50).interval(X), "three or more"),
        (lambda grid: grid.test(X, 5), "in that range"),
        (lambda grid: grid.test([1, np.nan]), "row 2"),
        (lambda grid: grid.test(np.ones((3, 2))), "2 columns"),
    ],
)
def test_bad_input(grid, call, words):
    with pytest.raises(WilksError, match=words):
        call(grid)
