"""The simulated designs. Each draws one sample and says how wilks and statsmodels are to fit it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import wilks

CLUSTERS = np.repeat(np.arange(10), [2, 3, 4, 5, 7, 9, 12, 18, 30, 60])
POSITIVE = (0, None)


class Sample(NamedTuple):
    """One data set."""

    truth: float
    #: Fits with wilks, and returns a function from a level to an interval.
    ours: Callable
    #: Fits with statsmodels, and returns such functions for its default and its best robust interval.
    peer: Callable | None = None


class Design(NamedTuple):
    """A way to draw samples, and what it is in words."""

    name: str
    words: str
    draw: Callable
    #: The median 95% width not to exceed, and its relative Monte Carlo error.
    widest: tuple[float, float] | None = None


def of(fit, what):
    return lambda level: tuple(fit.interval(what, level))


def regression(truth, y, *x, family="gaussian", **options):
    """The coefficient of the first x, or the intercept if there is none."""
    table = {"y": y, **{f"x{j}": column for j, column in enumerate(x)}}

    def ours():
        chosen = {} if "quantile" in options else {"family": family}
        return of(wilks.fit("y ~ ." if x else "y ~ 1", table, **chosen, **options), "x0" if x else "Intercept")

    design = np.column_stack([np.ones(len(y)), *x])
    return Sample(truth, ours, functools.partial(with_statsmodels, y, design, family, options))


def with_statsmodels(y, x, family, options, sign=1):
    import statsmodels.api as sm

    if "quantile" in options:
        fits = [sm.QuantReg(y, x).fit(options["quantile"])] * 2
    else:
        log = sm.families.links.Log()
        families = {
            "binomial": sm.families.Binomial(),
            "poisson": sm.families.Poisson(),
            "gamma": sm.families.Gamma(log),
        }
        if family == "gaussian":
            model = sm.WLS(y, x, options.get("weights", 1.0))
        else:
            model = sm.NegativeBinomial(y, x) if family == "negative_binomial" else sm.GLM(y, x, families[family])
        robust = {"cov_type": "HC3"}
        if "cluster" in options:
            robust = {"cov_type": "cluster", "cov_kwds": {"groups": options["cluster"]}}
        if "serial" in options:
            robust = {"cov_type": "HAC", "cov_kwds": {"maxlags": int(1.3 * np.sqrt(len(y)))}}
        extra = {"disp": False} if family == "negative_binomial" else {"scale": 1.0} if sign < 0 else {}
        fits = [model.fit(**extra), model.fit(use_t=True, **robust, **extra)]
    return [lambda level, fit=fit: sorted(sign * fit.conf_int(1 - level)[min(1, x.shape[1] - 1)]) for fit in fits]


def lognormal_leverage(n, unequal, r):
    x = r.lognormal(size=n)
    return regression(1, 1 + x + (x if unequal else 1) * r.normal(size=n), x)


def counts(n, overdispersed, family, r):
    x = r.normal(size=n)
    return regression(
        0.5, r.poisson(np.exp(1 + x / 2) * (r.gamma(2, 0.5, n) if overdispersed else 1)), x, family=family
    )


def logistic(n, slopes, r, intercept=0):
    x = r.normal(size=(len(slopes), n))
    return regression(slopes[0], 1.0 * (r.logistic(size=n) < intercept + slopes @ x), *x, family="binomial")


def clustered(binary, r):
    level, row = r.normal(size=10)[CLUSTERS], r.normal(size=150)
    noise = np.sqrt(0.3) * r.normal(size=10)[CLUSTERS] + np.sqrt(0.7) * r.normal(size=150)
    if binary:
        y = 1.0 * (special.ndtr(noise) < special.expit(level / 2))
        return regression(0.5, y, level, family="binomial", cluster=CLUSTERS)
    return regression(1, level + row + noise, level, row, cluster=CLUSTERS)


def gaussian(r):
    x = r.normal(size=(2, 15))
    return regression(1, x[0] + r.normal(size=15), *x)


def exponential(y, log_rate):
    return log_rate - np.exp(log_rate) * y


def waiting_times(n, shape, r):
    y = r.gamma(shape, 1 / shape, n)
    model = wilks.Likelihood(exponential, {"log_rate": 0})
    return Sample(
        0, lambda: of(wilks.fit(model, y), "log_rate"), lambda: with_statsmodels(y, np.ones((n, 1)), "gamma", {}, -1)
    )


def few_treated(r):
    treated = 1.0 * (np.arange(30) < 3)
    return regression(0, (1 + treated) * r.normal(size=30), treated)


def bent(r):
    x = r.normal(size=50)
    return regression(1, x + x**2 / 2 + r.normal(size=50) / 2, x)


def mean_of(distribution, n, r):
    return regression(distribution.mean(), distribution.rvs(n, random_state=r))


def decay(t, a, tau):
    return a * np.exp(-t / tau)


def saturation(x, top, half):
    return top * x / (half + x)


def decay_curve(r):
    t = np.linspace(0, 6, 25)
    y = decay(t, 5, 2) * (1 + 0.15 * r.normal(size=25))
    return Sample(2, lambda: of(wilks.fit(wilks.Curve(decay, {"a": 4, "tau": 1}), (t, y)), "tau"))


def saturation_curve(stated, r):
    x = np.geomspace(0.2, 20, 12)
    y = saturation(x, 10, 2) + 0.6 * r.normal(size=12)
    model = wilks.Curve(saturation, {"top": 8, "half": 1}, bounds={"half": POSITIVE})
    return Sample(2, lambda: of(wilks.fit(model, (x, y), sigma=0.6 if stated else None), "half"))


def errors_in_x(r):
    t = np.linspace(0.5, 6, 30)
    data = (t + 0.15 * r.normal(size=30), decay(t, 5, 2) + 0.1 * r.normal(size=30))
    return Sample(
        2, lambda: of(wilks.fit(wilks.Curve(decay, {"a": 4, "tau": 1}), data, sigma=0.1, sigma_x=0.15), "tau")
    )


def line_with_scale(x, y, a, b, sd):
    return -np.log(sd) - 0.5 * ((y - a - b * x) / sd) ** 2


def free_scale(what, r):
    x = r.lognormal(size=30) if what == "b" else r.normal(size=30)
    y = 1 + x + (x * r.normal(size=30) if what == "b" else r.logistic(0, np.sqrt(3) / np.pi, 30))
    model = wilks.Likelihood(line_with_scale, {"a": 0, "b": 0, "sd": 1}, bounds={"sd": POSITIVE})
    return Sample(1, lambda: of(wilks.fit(model, (x, y)), what))


def gamma_amounts(r):
    x = r.normal(size=40)
    return regression(0.5, np.exp(x / 2) * r.lognormal(0, 0.7, 40), x, family="gamma")


def firth(r):
    x = r.normal(size=(2, 30))
    table = {"x0": x[0], "x1": x[1], "y": r.logistic(size=30) < 2 * x[0] + x[1] - 1}
    return Sample(2, lambda: of(wilks.fit("y ~ .", table, family="binomial", penalty=wilks.Firth()), "x0"))


def quantile(n, tau, r):
    x, z = r.uniform(0, 2, n), r.normal(size=n)
    return regression(1 + stats.t.ppf(tau, 4), x + z + (0.5 + x) * r.standard_t(4, n), x, z, quantile=tau)


def survey_weights(r):
    x = r.normal(size=60)
    return regression(1, x + r.normal(size=60), x, weights=r.lognormal(0, 0.8, 60))


def autoregressive(n, rho, r):
    from scipy.signal import lfilter

    x, noise = lfilter([1], [1, -rho], r.normal(size=(2, n + 50)))[:, 50:]
    return regression(1, x + noise, x, serial=np.arange(n))


def new_observation(n, r):
    x = r.normal(size=n + 1)
    y = 1 + x + r.lognormal(size=n + 1)

    def ours():
        fit = wilks.fit("y ~ x", {"x": x[1:], "y": y[1:]})
        return lambda level: tuple(fit.predict({"x": x[:1]}, "new", level).iloc[0, 1:])

    def peer():
        import statsmodels.api as sm

        found = sm.OLS(y[1:], sm.add_constant(x[1:])).fit().get_prediction([1, x[0]])
        return [lambda level: found.conf_int(obs=True, alpha=1 - level)[0]] * 2

    return Sample(y[0], ours, peer)


P = functools.partial
MANY_SLOPES = np.r_[1, [0.5, -0.5] * 4, np.zeros(10)]
CORE = [
    Design("het_30", "slope; noise grows with a lognormal x", P(lognormal_leverage, 30, True), (3.04, 0.009)),
    Design("het_100", "the same", P(lognormal_leverage, 100, True), (1.77, 0.007)),
    Design("het_1000", "the same", P(lognormal_leverage, 1000, True), (0.729, 0.008)),
    Design("homlev_30", "slope; lognormal x, constant noise", P(lognormal_leverage, 30, False), (0.724, 0.007)),
    Design("gauss_15", "slope; a correct Gaussian model", gaussian, (1.65, 0.004)),
    Design("few_30", "3 treated rows, twice as noisy", few_treated, (8.62, 0.008)),
    Design("curve_50", "best slope through a parabola", bent, (0.874, 0.005)),
    Design("clu_150", "slope; 10 unequal clusters", P(clustered, False), (1.95, 0.008)),
    Design("clulogit_150", "logistic slope; the same clusters", P(clustered, True), (4.06, 0.011)),
    Design("pois_30", "slope; a correct Poisson model", P(counts, 30, False, "poisson"), (0.528, 0.003)),
    Design("nb_50", "Poisson slope; overdispersed counts", P(counts, 50, True, "poisson"), (0.607, 0.004)),
    Design("sep_40", "logistic slope; near separation", P(logistic, 40, np.array([2, 1.5, -1])), (4.43, 0.005)),
    Design("logit_200", "logistic slope; 20 coefficients", P(logistic, 200, MANY_SLOPES), (1.11, 0.003)),
    Design("exp_10", "log rate; a correct exponential model", P(waiting_times, 10, 1), (1.86, 0.005)),
    Design("gamlo_30", "the same model; gamma data, shape 0.5", P(waiting_times, 30, 0.5), (1.24, 0.004)),
    Design("gamhi_30", "the same model; gamma data, shape 4", P(waiting_times, 30, 4), (0.392, 0.002)),
    Design("lnmean_30", "mean of lognormals", P(mean_of, stats.lognorm(1), 30), (1.7, 0.0)),
]
MORE = [
    Design("chisq_20", "mean of chi-square(1)", P(mean_of, stats.chi2(1), 20)),
    Design("pareto_100", "mean of Pareto(3)", P(mean_of, stats.pareto(3), 100)),
    Design("weibull_50", "mean of Weibull(0.7)", P(mean_of, stats.weibull_min(0.7), 50)),
    Design("laplace_20", "mean of a symmetric Laplace", P(mean_of, stats.laplace(), 20)),
    Design("decay_25", "curve; noise in proportion to y", decay_curve),
    Design("saturation_12", "curve; constant noise, estimated", P(saturation_curve, False)),
    Design("stated_12", "the same curve; noise stated", P(saturation_curve, True)),
    Design("xerror_30", "curve; errors in x", errors_in_x),
    Design("free_slope_30", "likelihood with a free scale; data as het_30", P(free_scale, "b")),
    Design("free_sd_30", "the scale itself; logistic noise", P(free_scale, "sd")),
    Design("negbin_50", "negative binomial slope", P(counts, 50, True, "negative_binomial")),
    Design("gamma_40", "gamma slope; lognormal noise", gamma_amounts),
    Design("rare_80", "logistic slope; about 6 events", P(logistic, 80, np.array([1, 0.5, 0]), intercept=-3)),
    Design("firth_30", "Firth logistic slope; often separated", firth),
    Design("median_25", "median slope; unequal t(4) noise", P(quantile, 25, 0.5)),
    Design("q90_100", "0.9 quantile slope; the same noise", P(quantile, 100, 0.9)),
    Design("q25_400", "0.25 quantile slope; the same noise", P(quantile, 400, 0.25)),
    Design("weights_60", "slope; weights unrelated to the noise", survey_weights),
    Design("ar5_100", "slope; x and noise AR(1) at 0.5", P(autoregressive, 100, 0.5)),
    Design("ar8_300", "slope; x and noise AR(1) at 0.8", P(autoregressive, 300, 0.8)),
    Design("new_25", "a new observation; lognormal noise", P(new_observation, 25)),
    Design("new_200", "the same", P(new_observation, 200)),
]
