"""Hidden Markov models, against sums over all paths, closed forms and simulation."""

import itertools
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import wilks
from benchmarks.markov import DESIGNS, TESTS, covered, rejects
from tests import hard_cases
from tests.support import assert_rate, note
from wilks import Parameter, dist, hidden_markov
from wilks.cli import main
from wilks.errors import quietly
from wilks.structure.markov import baum_welch, climb, starts
from wilks.structure.markov.chain import Chain
from wilks.structure.markov.objective import ChainLikelihood
from wilks.structure.markov.recursions import Pass, viterbi
from wilks.structure.markov.series import Series

RNG = np.random.default_rng(0)
STATE, NOISE = np.cumsum(RNG.random(240) < 0.08) % 2, RNG.normal(size=240)
Y = 3 * STATE + NOISE
PLANE = np.c_[Y, NOISE + RNG.normal(size=240)]
COUNTS = RNG.poisson(1 + 5 * STATE)


def quiet(*arguments, **options):
    with quietly():
        fit = hidden_markov(*arguments, **options)
        fit.table()
    return fit


def plain_loglik(logs, transitions, initial):
    """The forward recursion, a step at a time."""
    total, chances = 0.0, np.asarray(initial)
    for row in logs:
        joint = chances * np.exp(row - row.max())
        total, chances = total + np.log(joint.sum()) + row.max(), joint / joint.sum() @ transitions
    return total


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([(6,), (2, 4), (1, 4, 1)]), st.booleans())
def test_the_recursions_equal_sums_over_all_paths(seed, k, lengths, forbidden):
    rng, series = np.random.default_rng(seed), Series(np.zeros(6), np.array(lengths))
    moves, logs = rng.random((k + 1, k)), 5 * rng.normal(size=(k, 6))
    moves[0, 1:2] *= not forbidden
    moves /= moves.sum(1, keepdims=True)
    paths = np.array(list(itertools.product(range(k), repeat=6)))
    before = np.where(np.isin(np.arange(6), series.firsts), k, np.roll(paths, 1, 1))
    joint = (moves[before, paths] * np.exp(logs[paths, np.arange(6)])).prod(1)
    grid = np.zeros((k, len(series.grid)))
    grid[:, series.place] = logs
    run = Pass(series, grid.reshape(1, k, *series.shape), moves[None])
    assert_allclose(run.value, np.log(joint.sum()), rtol=1e-12)
    smoothed = [joint @ (paths == state) / joint.sum() for state in range(k)]
    assert_allclose(series.in_time(run.smoothed[0]), smoothed, atol=1e-12)
    assert_array_equal(viterbi(series, grid.reshape(k, *series.shape), moves), paths[joint.argmax()])


@pytest.mark.parametrize(
    ("y", "part", "lengths"),
    [
        (Y, dist.Normal(sd=Parameter("sd")), [240]),
        (np.where(NOISE > 1, np.nan, COUNTS), dist.NegativeBinomial(), [70, 1, 169]),
        (PLANE, dist.MultivariateNormal().for_columns("ab"), [200, 40]),
    ],
)
def test_derivatives_are_those_of_the_observed_likelihood(y, part, lengths):
    series, chain = Series(y, np.array(lengths)), Chain([part.afresh() for _ in "abc"], None, None, lone=False)
    with np.errstate(all="ignore"):
        floors = chain.floors(series)
        near = baum_welch.started(chain, series, 0.1 + starts.partitions(series, 3, 1, 0), floors)
        objective = ChainLikelihood(chain, series, near, floors)
        at, h = objective.expand(theta := near[:, objective.own[0]]), 1e-4 * np.eye(objective.p)
        up, down = objective.expand(theta + h), objective.expand(theta - h)
        scores = objective.units(theta[0], at).derivatives(slice(None))[0]
    assert_allclose((up.value - down.value) / 2e-4, at.gradient[0], atol=1e-3)
    assert_allclose((down.gradient - up.gradient) / 2e-4, at.curvature[0], atol=1e-5 * np.abs(at.curvature).max())
    assert_allclose(scores.sum(0), at.gradient[0], atol=1e-5)


@pytest.mark.parametrize(
    ("y", "part"), [(Y, dist.Normal()), (COUNTS, dist.Poisson()), (PLANE, dist.MultivariateNormal().for_columns("ab"))]
)
def test_em_never_loses(y, part):
    series, chain = Series(y * 1.0, np.array([100, 140])), Chain([part] * 3, None, None, lone=False)
    with np.errstate(all="ignore"):
        floors, values = chain.floors(series), []
        named = baum_welch.started(chain, series, starts.partitions(series, 3, 6, 0), floors)
        for _ in range(25):
            runs, named = baum_welch.step(chain, series, named, floors)
            values.append(runs.value)
    assert np.diff(values, axis=0).min() > -1e-9


def test_the_hard_case():
    fit = hidden_markov(hard_cases.hmm_two_states()["y"], dist.Normal(), states=2)
    assert fit.converged
    assert fit.loglik == pytest.approx(-614.493, abs=0.001)
    assert_allclose(fit.params[["mean1", "mean2"]], [-0.0187, 1.5260], atol=2e-4)


def test_states_far_apart_have_closed_forms_even_for_a_move_never_made():
    path = np.tile(np.repeat([0, 1, 2, 1], [9, 6, 7, 5]), 6)
    y = 50 * path + NOISE[: len(path)]
    fit, counts = hidden_markov(y, states=3), pd.crosstab(path[:-1], path[1:]).to_numpy()
    assert_array_equal(fit.viterbi(), path + 1)
    assert_allclose(fit.transitions, counts / counts.sum(1, keepdims=True), atol=1e-7)
    assert fit.se()["mean2"] == pytest.approx(y[path == 1].std() / np.sqrt(sum(path == 1)), rel=1e-5)
    table, cutoff = fit.table(), stats.chi2.isf(0.05, 1) / 2
    for (i, j), count in np.ndenumerate(counts):
        total, ends = counts[i].sum(), table.loc[f"p{i + 1}_{j + 1}", ["lower", "upper"]].to_numpy(float)
        falls = stats.binom.logpmf(count, total, count / total) - stats.binom.logpmf(count, total, ends)
        assert_allclose(falls, [cutoff * (count > 0), cutoff], atol=2e-3)
    assert_allclose(list(fit.interval("1 / p1_2")), 1 / table.loc["p1_2", ["upper", "lower"]].to_numpy(float))


def test_a_profile_end_is_where_a_plain_refit_falls_by_the_cutoff():
    y = COUNTS[:80]
    fit = hidden_markov(y, dist.Poisson())
    end = fit.interval("mu2").upper

    def loss(free):
        (a, b), logs = special.expit(free[:2]), stats.poisson.logpmf(y[:, None], [np.exp(free[2]), end])
        return -plain_loglik(logs, np.array([[1 - a, a], [b, 1 - b]]), fit.initial)

    assert 2 * (fit.loglik + optimize.minimize(loss, [-2, -2, 0]).fun) == pytest.approx(3.8415, abs=1e-3)
    assert fit.test({"mu2": end}).p_value == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize(
    ("emission", "first", "second"),
    [
        (dist.Gamma(), dist.Gamma(2, 1), dist.Gamma(9, 1)),
        (dist.StudentT(df=4), dist.StudentT(4, 0, 1), dist.StudentT(4, 4, 2)),
        (dist.Poisson(), dist.Poisson(0), dist.Poisson(4)),
        (dist.Binomial(1), dist.Binomial(1, 0.1), dist.Binomial(1, 0.9)),
        (dist.Laplace(), dist.Laplace(0, 1), dist.Laplace(4, 1)),
        (dist.Uniform(), dist.Uniform(0, 1), dist.Uniform(0.7, 2)),
        (dist.Normal(mean=0), dist.Normal(0, 1), dist.Normal(0, 4)),
        (stats.gumbel_r, dist.Scipy(stats.gumbel_r(0, 1)), dist.Scipy(stats.gumbel_r(4, 1))),
        ([dist.Exponential(), dist.Normal()], dist.Exponential(1), dist.Normal(-3, 2)),
    ],
)
def test_any_distribution_does_at_least_as_well_as_the_truth(emission, first, second):
    y = np.where(STATE, second.sample(240, 1), first.sample(240, 2))
    fit = hidden_markov(y, emission)
    logs = np.transpose([part.logpdf(y) for part in fit.distributions.values()])
    assert fit.converged
    assert fit.loglik == pytest.approx(plain_loglik(logs, fit.transitions.to_numpy(), fit.initial), abs=1e-6)
    assert fit.loglik > plain_loglik(np.c_[first.logpdf(y), second.logpdf(y)], 0.08 + 0.84 * np.eye(2), [1, 0])
    assert np.mean(fit.viterbi() == STATE + 1) > 0.85


def test_a_long_series_keeps_a_state_that_comes_once(monkeypatch):
    rng = np.random.default_rng(1)
    path = np.cumsum(rng.random(20_000) < 0.03) % 2
    path[12_345:12_375] = 2
    y = np.array([0, 2, 9])[path] + rng.normal(size=len(path))
    fit = hidden_markov(y, states=3)
    assert_array_equal(fit.viterbi() == 3, path == 2)
    monkeypatch.setattr("wilks.structure.markov.fit._LARGE", 1e6)
    quick, exact = fit.interval("sd1"), fit.interval("sd1", method="profile")
    assert (quick.method, fit.interval("sd3").method) == ("wald", "profile")
    assert_allclose(list(quick), list(exact), atol=0.05 * quick.se)
    logs = np.transpose([part.logpdf(y) for part in fit.distributions.values()])
    assert fit.loglik == pytest.approx(plain_loglik(logs, fit.transitions.to_numpy(), fit.initial), abs=1e-5)


@pytest.mark.parametrize(("scale", "origin"), [(1e-12, 0), (1e30, 0), (1, 1e8)])
def test_units_and_origin(scale, origin):
    table, other = (hidden_markov(y).table()[["estimate", "lower", "upper"]] for y in (Y, origin + scale * Y))
    other.loc[["mean1", "mean2"]] -= origin
    other.iloc[4:] /= scale
    assert_allclose(other, table, atol=1e-5)


def test_sequences_by_list_or_label_in_any_order():
    fit, labels = hidden_markov(list(Y.reshape(4, 60))), np.repeat(list("abcd"), 60)
    mixed = np.arange(240).reshape(4, 60)[::-1].T.ravel()
    other = hidden_markov(pl.DataFrame({"y": Y[mixed], "id": labels[mixed]}), sequence="id")
    assert_allclose(other.states(), fit.states().iloc[mixed], atol=1e-6)
    assert_allclose(hidden_markov(list(Y.reshape(4, 60)[::-1])).params, fit.params, atol=1e-5)
    assert fit.loglik == pytest.approx(sum(map(fit.score, Y.reshape(4, 60))))


def test_a_gap_is_a_step_with_nothing_seen():
    y = pd.Series(np.where((np.arange(240) % 7 < 2) & (np.arange(240) > 5), np.nan, Y), np.arange(240) * 2)
    fit = hidden_markov(y)
    logs = np.nan_to_num([part.logpdf(y) for part in fit.distributions.values()]).T
    assert fit.loglik == pytest.approx(plain_loglik(logs, fit.transitions.to_numpy(), fit.initial))
    assert (fit.n, "68 of 240" in note(fit, "gaps")) == (y.count(), True)
    assert fit.states().index.equals(y.index)
    ahead = fit.states([3.0, 3.0, None])
    assert_allclose(ahead.iloc[2], fit.states([3.0, 3.0], filtered=True).iloc[1] @ fit.transitions)


def test_dates_that_are_not_equal_steps_are_noted():
    days = pd.date_range("2024-01-01", periods=60)
    y = pd.Series(np.random.default_rng(1).normal(size=60) + 9 * (np.arange(60) // 5 % 2), days)
    assert [note.kind for note in wilks.hidden_markov(y.drop(days[20:25]), starts=1).notes] == ["skipped_dates"]
    assert not wilks.hidden_markov(pd.concat([y, y + 0.1]), sequence=[1] * 60 + [2] * 60, initial=[1, 0]).notes
    with pytest.warns(wilks.WilksWarning, match="backwards at 59 rows"):
        wilks.hidden_markov(y[::-1], starts=1)


def test_a_ragged_list_is_named():
    with pytest.raises(wilks.WilksError):
        wilks.hidden_markov([[[1, 2], [3]], [1, 2, 3]])


def test_simulation_follows_the_fit():
    fit = hidden_markov(PLANE, dist.MultivariateNormal())
    new = pickle.loads(pickle.dumps(fit)).simulate(40_000, seed=1)
    assert_allclose(
        pd.crosstab(new.state.values[:-1], new.state.values[1:], normalize="index"), fit.transitions, atol=0.01
    )
    assert_allclose(new[new.state == 2][["y1", "y2"]].cov(), fit.distributions[2].cov, atol=0.08)
    assert np.mean(fit.viterbi(new) == new.state) > 0.97


def test_named_reasons(monkeypatch):
    never = quiet(Y, [dist.Normal(), dist.Normal(), dist.Normal(100, 1)])
    assert "State 3" in note(never, "empty_state")
    assert never.table().loc["p3_1", ["lower", "upper"]].tolist() == [0, 1]
    assert never.loglik == pytest.approx(hidden_markov(Y).loglik)
    assert "'sd1'" in note(quiet(np.where(STATE, Y, 0.0)), "variance_floor")
    assert "State 3" in note(quiet(np.r_[Y, 1e3, Y[:9]], states=3), "rare_state")
    assert "1 and 2" in note(quiet(Y, dist.Normal(1, Parameter("sd"))), "same_states")
    one_way = quiet(30 * STATE + NOISE, dist.Normal(sd=1), transitions=[[None, None], [0, 1]])
    assert "p2_1" in note(one_way, "forbidden_move")
    monkeypatch.setattr(climb, "_STEPS", 0)
    monkeypatch.setattr(climb, "_ITERATIONS", 1)
    monkeypatch.setattr(climb, "_ROUNDS", 1)
    with pytest.warns(wilks.WilksWarning, match="iteration limit"):
        capped = hidden_markov(STATE + NOISE)
    assert not capped.converged
    assert capped.table().lower.isna().all()


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([2.5] * 30, {}, "constant"),
        (Y[:5], {}, "only 5 values for 6 parameters"),
        ([np.nan] * 9, {}, "no observations"),
        (np.r_[Y, np.inf], {}, "row 241"),
        (Y, {"emission": dist.Poisson()}, "outside the support"),
        (PLANE, {}, "2 columns"),
        (np.c_[Y, 2 * Y], {"emission": dist.MultivariateNormal()}, "determine each other"),
        (Y, {"states": 21}, "from 1 to 20"),
        (Y, {"emission": [dist.Normal()], "states": 2}, "1 distribution"),
        (Y, {"transitions": [[0.5, 0.6], [0.5, 0.5]]}, "add up"),
        (Y, {"sequence": [None] + ["a"] * 239}, "no label in row 1"),
        (np.zeros(600_000), {"states": 20}, "limit is 500,000"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(wilks.WilksError, match=message):
        hidden_markov(y, **options)


def test_two_clear_states_are_found_on_any_executor():
    fit = hidden_markov(COUNTS[:80], dist.Poisson())
    with ThreadPoolExecutor(2) as pool:
        found = fit.test_states(draws=9, executor=pool)
    assert found == fit.test_states(draws=9)
    assert found.p_value == 0.1
    single = stats.poisson.logpmf(COUNTS[:80], COUNTS[:80].mean()).sum()
    assert found.statistic == pytest.approx(2 * (fit.loglik - single), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"cov": "HAC"}], ids=str)
def test_intervals_cover(options):
    with quietly():
        hits = [np.r_[*covered(DESIGNS["Poisson, a fifth missing"], seed, **options)][1:] for seed in range(30)]
    assert_rate(np.delete(hits, 2, 1).ravel(), 0.92)


@pytest.mark.slow
def test_the_size_of_the_test():
    with quietly():
        assert_rate([rejects(TESTS["Poisson, 1 against 2"], seed) for seed in range(12)], 0.0, 0.05)


def test_the_command_and_the_files(tmp_path, capsys):
    file, saved, page = (tmp_path / name for name in ("counts.csv", "fit.json", "fit.html"))
    file.write_text("$n$\n" + "".join(f"{count}\n" if k != 9 else "\n" for k, count in enumerate(COUNTS)))
    options = ["--json", "--path", "--test", "--draws", "4", "--save", str(saved), "--report", str(page)]
    assert main(["markov", str(file), "$n$", "--emission", "Poisson", *options]) == 0
    found, fit = (
        json.loads(capsys.readouterr().out),
        hidden_markov(np.r_[COUNTS[:9], np.nan, COUNTS[10:]], dist.Poisson()),
    )
    assert found["table"]["mu2"]["upper"] == pytest.approx(fit.interval("mu2").upper)
    assert [row["state"] for row in found["path"]] == fit.viterbi().tolist()
    assert found["test"]["p_value"] == 0.2
    assert_allclose(wilks.load(saved).params, fit.params)
    assert "wilks markov" in page.read_text(encoding="utf-8")
    ax = fit.plot(ax=Figure().add_subplot())
    assert sum(len(points.get_offsets()) for points in ax.collections) == 239
