"""Posteriors against conjugate forms, quadrature and simulation."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal, special, stats

import wilks
from tests.support import assert_rate, decay, quiet
from wilks import WilksError, WilksWarning, dist
from wilks.inference.chains import diagnose

SEPARATED = {"x": np.array([-3.0, -2, -1, 1, 2, 3]), "y": np.array([0, 0, 0, 1, 1, 1])}


def line(n=30, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(1, 1, n)
    return pd.DataFrame({"x": x, "y": 1 + 0.5 * x + rng.normal(size=n), "w": rng.uniform(2, 4, n)})


def assert_follows(posterior, name, cdf):
    """At three quantiles, to four Monte Carlo errors."""
    assert posterior.converged
    p = np.array([0.05, 0.5, 0.95])
    error = np.sqrt(p * (1 - p) / posterior.effective_size[name])
    assert_allclose((cdf(np.quantile(posterior.draws[name], p)) - p) / error, 0, atol=4)


def assert_evidence(posterior, exact):
    assert posterior.evidence.error < 0.03
    assert abs(posterior.evidence.sampled - exact) < 4 * posterior.evidence.error


def on_grid(grid, logs):
    """The distribution function and log integral of a log density on an even grid."""
    total = special.logsumexp(logs)
    mass = np.exp(logs - total)
    return lambda x: np.interp(x, grid, mass.cumsum() - mass / 2), total + np.log(grid[1] - grid[0])


def test_the_conjugate_gaussian_case_is_exact():
    data = line()
    x = np.column_stack([np.ones(30), data.x])
    posterior = wilks.fit("y ~ x", data, sigma=1.0).posterior({("Intercept", "x"): dist.Normal(0, 0.3)})
    cov = np.linalg.inv(x.T @ x + np.eye(2) / 0.09)
    mean, exact = cov @ x.T @ data.y, stats.multivariate_normal(cov=np.eye(30) + 0.09 * x @ x.T).logpdf(data.y)
    assert_allclose(posterior.mode, mean, atol=1e-6)
    assert_allclose(posterior.laplace_cov, cov, rtol=1e-6)
    assert_allclose(posterior.log_evidence, exact, atol=1e-6)
    assert_evidence(posterior, exact)
    assert_follows(posterior, "x", stats.norm(mean[1], cov[1, 1] ** 0.5).cdf)
    limit, error = posterior.bernstein_von_mises, posterior.effective_size.min() ** -0.5
    assert_allclose(limit.efficiency, 1, atol=1e-9)  # constant importance weights
    assert_allclose(limit.mean, 0, atol=4 * error)
    assert_allclose(limit.eigenvalues, 1, atol=4 * 2**0.5 * error)
    total = stats.norm(mean.sum(), cov.sum() ** 0.5)
    for what in ("Intercept + x", lambda Intercept, x: Intercept + x):
        assert_allclose(total.cdf(list(posterior.interval(what, 0.8))), [0.1, 0.9], atol=4 * 0.3 * error)
    assert json.loads(json.dumps(posterior.to_dict(), allow_nan=False))["evidence"]["laplace"] == posterior.log_evidence
    assert repr(pickle.loads(pickle.dumps(posterior))) == repr(posterior)


def test_a_flat_prior_gives_students_t_and_no_evidence():
    fit = wilks.fit("y ~ x", line(10), weights="w")
    posterior = fit.posterior()
    assert_follows(posterior, "x", stats.t(8, fit.params["x"], fit.se("model")["x"]).cdf)
    assert_follows(posterior, "sigma", lambda s: stats.chi2(8).sf(8 * fit.dispersion / s**2))
    with pytest.raises(WilksError, match="proper priors"):
        _ = posterior.log_evidence


def test_evidence_with_estimated_noise_and_weights():
    data = line()
    x = np.column_stack([np.ones(30), data.x])
    prior = {("Intercept", "x"): dist.Normal(0, 2 * wilks.Parameter("sigma")), "sigma": stats.halfnorm(scale=3)}
    posterior = wilks.fit("y ~ x", data, weights="w").posterior(prior)
    grid, shape = np.linspace(0.5, 5, 300), np.diag(1 / data.w) + 4 * x @ x.T
    logs = [stats.multivariate_normal(cov=s * s * shape).logpdf(data.y) for s in grid]
    cdf, exact = on_grid(grid, logs + stats.halfnorm(scale=3).logpdf(grid))
    assert_follows(posterior, "sigma", cdf)
    assert_evidence(posterior, exact)
    assert abs(posterior.log_evidence - exact) < 3 / 30  # Laplace's error is of order p / n


@pytest.mark.parametrize("sigma", [0.3, 3.0])
def test_a_shared_hyperprior(sigma):
    y = np.array([2.8, 0.8, -0.3, 0.7, -1.1, 0.1])
    fit = wilks.fit("y ~ 0 + g", {"y": y, "g": list("abcdef")}, sigma=sigma)
    prior = {tuple(fit.params.index): dist.Normal(0, wilks.Parameter("tau")), "tau": dist.Cauchy(0, 1)}
    grid = np.arange(0.0025, 100, 0.005)
    logs = stats.norm(0, np.hypot(grid, sigma)[:, None]).logpdf(y).sum(1) + stats.halfcauchy.logpdf(grid)
    (cdf, exact), posterior = on_grid(grid, logs), fit.posterior(prior)
    assert_follows(posterior, "tau", cdf)
    assert_evidence(posterior, exact)


@pytest.mark.parametrize("cut_by", ["bounds", "prior"])
def test_a_hyperprior_that_is_cut_short(cut_by):
    mean, law = wilks.Parameter(bounds=(-1, None)), dist.Normal(0, wilks.Parameter("tau"))
    if cut_by == "prior":
        mean, law = None, dist.Truncated(law, (-1, None))
    posterior = quiet(dist.Normal(mean, 1), [0.5]).posterior({"mean": law, "tau": dist.Uniform(0.5, 3)})
    grid, tau = np.arange(-0.995, 8, 0.01), np.arange(0.505, 3, 0.01)[:, None]
    prior = (stats.norm(0, tau).pdf(grid) / stats.norm(0, tau).sf(-1)).mean(0)
    cdf, exact = on_grid(grid, np.log(prior) + stats.norm.logpdf(0.5 - grid))
    assert_follows(posterior, "mean", cdf)
    assert_evidence(posterior, exact)


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_condensed_rows_are_left_far_from_the_estimate():
    y = np.random.default_rng(0).logistic(size=4000)
    posterior = wilks.fit(dist.Logistic(loc=0), y).posterior({"scale": dist.Normal(0.01, 1e-7)}, draws=10)
    grid = posterior.mode["scale"] + np.linspace(-1e-6, 1e-6, 101)
    _, exact = on_grid(grid, stats.logistic(0, grid[:, None]).logpdf(y).sum(1) + stats.norm(0.01, 1e-7).logpdf(grid))
    assert_allclose(posterior.log_evidence, exact, rtol=0, atol=1e-4)


def test_an_estimate_on_its_bound():
    posterior = quiet(dist.Poisson(), [0, 0, 0]).posterior({"mu": dist.Gamma(2, 1)})
    assert_follows(posterior, "mu", stats.gamma(2, scale=1 / 4).cdf)
    assert_evidence(posterior, np.log(1 / 16))


def test_a_support_that_ends_at_the_estimate():
    posterior = quiet(dist.Uniform(lower=0), [0.2, 0.9, 2.0, 1.4, 0.5]).posterior()
    assert_follows(posterior, "upper", stats.pareto(4, scale=2).cdf)


def test_a_parameter_fitted_as_its_reciprocal():
    y = np.random.default_rng(0).standard_t(4, 60)
    fit, grid = wilks.fit(dist.StudentT(loc=0, scale=1), y), np.arange(0.05, 150, 0.05)
    cdf, exact = on_grid(grid, stats.t(grid[:, None]).logpdf(y).sum(1) + stats.gamma(2, scale=10).logpdf(grid))
    posterior = fit.posterior({"df": dist.Gamma(2, 10)})
    assert_follows(posterior, "df", cdf)
    assert_evidence(posterior, exact)
    with pytest.raises(WilksError, match=r"improper.*'df'"):
        fit.posterior()


def test_a_familys_dispersion():
    y = np.random.default_rng(0).negative_binomial(2, 0.3, 40)
    prior = {"Intercept": dist.StudentT(3, 0, 2), "dispersion": dist.Exponential(1)}
    posterior = wilks.fit("y ~ 1", {"y": y}, family="negative_binomial").posterior(prior)
    eta, alpha = np.linspace(0.5, 2.8, 80)[:, None], np.arange(0.005, 3, 0.01)
    logs = stats.nbinom.logpmf(y[:, None, None], 1 / alpha, 1 / (1 + alpha * np.exp(eta))).sum(0)
    logs = special.logsumexp(logs + stats.t(3, 0, 2).logpdf(eta), 0) + np.log(2.3 / 79) - alpha
    cdf, exact = on_grid(alpha, logs)
    assert_follows(posterior, "dispersion", cdf)
    assert_evidence(posterior, exact)


def test_flat_shares_are_dirichlet():
    y, counts = np.repeat([0.5, 1.5, 2.5], [4, 9, 7]), np.array([4, 9, 7])
    posterior = wilks.fit(dist.Mixture(*[dist.Uniform(k, k + 1) for k in range(3)]), y).posterior()
    for name, count in zip(posterior.names, counts):
        assert_follows(posterior, name, stats.beta(count + 1, 22 - count).cdf)
    assert_evidence(posterior, np.log(2) + special.gammaln(counts + 1).sum() - special.gammaln(23))


def test_a_function_as_prior_with_a_fixed_parameter():
    t, y = np.arange(5.0), np.array([8.1, 3.9, 2.1, 1.0, 0.5])
    model = wilks.Curve(decay, start={"tau": 1}, fixed={"a": 8}, bounds={"tau": (0, None)})
    fit, grid = wilks.fit(model, (t, y), sigma=1.0), np.arange(0.005, 10, 0.005)
    cdf, _ = on_grid(grid, -((y - decay(t, 8, grid[:, None])) ** 2).sum(1) / 2 - 3 * grid)
    for prior in (lambda tau: -3 * tau, {"tau": lambda value: -3 * value}):
        posterior = fit.posterior(prior)
        assert_follows(posterior, "tau", cdf)
    assert_allclose(list(posterior.interval("a * tau")), 8 * np.array(list(posterior.interval("tau"))))
    with pytest.raises(WilksError, match="integrate to one"):
        _ = posterior.log_evidence


def test_separation_needs_a_prior():
    fit = quiet("y ~ x", SEPARATED, family="binomial")
    for prior in (None, {"Intercept": dist.Normal(0, 1)}):
        with pytest.raises(WilksError, match="improper"):
            fit.posterior(prior)
    a, b = np.linspace(-40, 40, 400)[:, None], np.linspace(-3, 12, 600)
    logs = sum(special.log_expit((2 * y - 1) * (a + b * x)) for x, y in zip(*SEPARATED.values()))
    cdf, _ = on_grid(b, special.logsumexp(logs, 0) + stats.norm(0, 2).logpdf(b))
    assert_follows(fit.posterior({"x": dist.Normal(0, 2)}), "x", cdf)


def test_a_ridge_needs_a_prior():
    y = np.array([0.3, 1.2, 2.1, 0.4])
    fit = quiet(wilks.Likelihood(lambda y, a, b: -((y - a - b) ** 2) / 2, start={"a": 0, "b": 0}), y)
    with pytest.raises(WilksError, match="not identified"):
        fit.posterior()
    assert_follows(fit.posterior({"a": dist.Normal(0, 1)}), "b", stats.norm(1, 1.25**0.5).cdf)


def test_a_likelihood_that_falls_too_slowly_is_refused():
    with pytest.raises(WilksError, match="levels off"):
        quiet(dist.Exponential(), [2.0]).posterior()


def test_units_row_order_and_seeds():
    def run(data, unit=1.0, **options):
        prior = {"Intercept": dist.Normal(0, 5), "x": dist.Cauchy(0, 1 / unit), "sigma": dist.Exponential(2)}
        return wilks.fit("y ~ x", data.assign(x=data.x * unit)).posterior(prior, **options)

    before = np.random.get_state()[1].copy()  # noqa: NPY002
    first, other = run(line()), run(line()[::-1], 1e8, seed=1)
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002
    assert (first.values == run(line()).values).all()
    assert_allclose(other.log_evidence, first.log_evidence, atol=1e-4)
    assert_allclose(other.mode * [1, 1e8, 1], first.mode, rtol=1e-4)


def test_a_wrong_model_is_gaussian_with_the_wrong_spread():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    fit = wilks.fit("y ~ x", {"x": x, "y": x + x * rng.normal(size=500)})
    with pytest.warns(WilksWarning, match="too short"):
        posterior = fit.posterior()
    assert [note.kind for note in posterior.notes] == ["posterior_spread"]
    assert posterior.bernstein_von_mises.efficiency > 0.95
    ratio = (fit.se("jackknife") / fit.se("model")) ** 2
    assert_allclose(posterior.bernstein_von_mises.variance_ratio["x"], ratio["x"])


def test_short_chains_are_said_not_to_have_converged():
    with pytest.warns(WilksWarning, match="not converged"):
        posterior = wilks.fit("y ~ x", line()).posterior(draws=10)
    assert not posterior.converged
    assert "NOT CONVERGED" in repr(posterior)


def test_the_diagnostics_on_known_chains():
    chains = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(20_000, 8, 1)), axis=0)
    r_hat, effective = diagnose(chains)
    assert r_hat[0] < 1.01
    assert_allclose(effective, chains.size * 0.2 / 1.8, rtol=0.1)
    odd = (np.arange(8) == 0)[:, None]
    assert diagnose(chains + 2 * odd)[0] > 1.01
    assert diagnose(chains * (1 + 2 * odd))[0] > 1.01


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"z": dist.Normal(0, 1)}, "no parameter 'z'"),
        ({"x": dist.Normal(0)}, "needs a number"),
        ({"x": stats.norm}, "needs a number"),
        ({"x": dist.Poisson(1)}, "continuous"),
        ({"x": 3}, "must be a distribution"),
        (dist.Normal(0, 1), "dict by name"),
        ({"x": dist.Normal(0, wilks.Parameter("tau"))}, "of its own"),
        ({"x": dist.Normal(wilks.Parameter("x"), 1)}, "depend on themselves"),
        ({"sigma": dist.Uniform(-2, -1)}, "no probability"),
        (lambda x: -np.inf, "No point"),
    ],
)
def test_bad_priors(prior, message):
    with pytest.raises(WilksError, match=message):
        wilks.fit("y ~ x", line()).posterior(prior)


@pytest.mark.parametrize("options", [{"quantile": 0.5}, {"resistant": 0.3}])
def test_fits_without_a_likelihood(options):
    with pytest.raises(WilksError, match="needs a likelihood"):
        quiet("y ~ x", line(), **options).posterior()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
def test_intervals_cover_parameters_drawn_from_the_prior():
    rng, x, hits = np.random.default_rng(0), np.linspace(-1, 1, 12), []
    for seed in range(25):
        truth = rng.normal(size=2)
        fit = wilks.fit("y ~ x", {"x": x, "y": rng.poisson(np.exp(truth[0] + truth[1] * x))}, family="poisson")
        table = fit.posterior({("Intercept", "x"): dist.Normal(0, 1)}, draws=10, seed=seed).table(0.7)
        hits.extend((table.lower < truth) & (truth < table.upper))
    assert_rate(np.array(hits), 0.7, 0.7)
