"""The simulated designs for distributions, yields and resistant fits. statsmodels has no such models."""

import functools

import numpy as np

import wilks
from benchmarks.designs import Design, Sample, of
from wilks import Parameter, dist

WINDOW = (100, 160)


def fitted(truth, what, model, data, **options):
    return Sample(truth, lambda: of(wilks.fit(model, data, **options), what))


def spectrum(signal, background, r):
    shapes = {"signal": dist.Normal(125, 1.5), "background": dist.Exponential(30)}
    return dist.Extended(**shapes, window=WINDOW, yields={"signal": signal, "background": background}).sample(seed=r)


def peak(shape=None, **yields):
    return dist.Extended(
        signal=shape or dist.Normal(125, 1.5), background=dist.Exponential(), window=WINDOW, yields=yields
    )


def extended(signal, background, r):
    return fitted(signal, "signal", peak(), spectrum(signal, background, r))


def free_peak(r):
    return fitted(125, "signal.mean", peak(dist.Normal()), spectrum(100, 500, r))


def binned(r):
    return fitted(20, "signal", peak(), np.histogram(spectrum(20, 100, r), 60, WINDOW))


def with_efficiency(in_bins, r):
    """Events are kept with a chance that falls across the window, and weighted by one over it."""
    x = spectrum(200, 2000, r)
    chance = 0.6 * np.exp((100 - x) / 30)
    x, weights = x[kept := r.random(len(x)) < chance], 1 / chance[kept]
    if not in_bins:
        return fitted(200, "signal", peak(), x, weights=weights)
    sums, edges = np.histogram(x, 60, WINDOW, weights=weights)
    return fitted(200, "signal", peak(), (sums, edges, np.histogram(x, edges, weights=weights**2)[0]))


def weighted_lifetimes(r):
    x = r.exponential(2, 200)
    chance = 0.2 + 0.8 * np.exp(-x / 2)
    return fitted(2, "scale", dist.Exponential(), x[kept := r.random(200) < chance], weights=1 / chance[kept])


def right_censored(r):
    t, limit = 100 * r.weibull(1.5, 60), r.uniform(20, 150, 60)
    return fitted(1.5, "shape", dist.Weibull(), np.minimum(t, limit), censored=t > limit)


def inspected(r):
    """Failures are found at inspections one unit apart, of which there are four."""
    t = np.floor(r.lognormal(0.7, 0.6, 40))
    return fitted(0.7, "meanlog", dist.LogNormal(), dist.Censored(np.minimum(t, 4), np.where(t < 4, t + 1, np.inf)))


def counting(r):
    model = dist.Counting(background=Parameter(measured=(r.normal(20, 4), 4)))
    return fitted(15, "signal", model, r.poisson(35))


def measured_background(r):
    model = peak(
        dist.Normal(125, Parameter(measured=(r.normal(1.5, 0.3), 0.3))),
        background=Parameter(measured=(r.normal(300, 10), 10)),
    )
    return fitted(40, "signal", model, spectrum(40, 300, r))


def measured_mean(r):
    """The measurement is as precise as the sample, whose shape is not the model's."""
    return fitted(0, "mean", dist.Normal(Parameter(measured=(r.normal(0, 0.25), 0.25))), r.laplace(size=30))


def two_samples(r):
    mean = Parameter("mean")
    data = {"a": r.normal(0, 1, 20), "b": r.normal(0, 3, 40)}
    return fitted(0, "mean", {"a": dist.Normal(mean), "b": dist.Normal(mean)}, data)


def plain(truth, what, n, r, **options):
    return fitted(truth.slots[what].value, what, type(truth)(), truth.sample(n, r), **options)


def mixture(what, r):
    truth = dist.Mixture(dist.Normal(0, 1), dist.Normal(4, 1.5), weights=[0.35, 0.65])
    return fitted(truth.slots[what].value, what, dist.Mixture(dist.Normal(), 2), truth.sample(200, r))


def spoilt(y, value, r):
    """A tenth of the values replaced."""
    return np.where(r.permutation(len(y)) < len(y) // 10, value, y)


def resistant_mean(n, far, power, r):
    return fitted(0, "mean", dist.Normal(), spoilt(r.normal(size=n), far, r), resistant=power)


def resistant_slope(family, n, r):
    x = r.uniform(0, 2, n)
    y = r.poisson(np.exp(1 + x / 2)) if family == "poisson" else 1 + x / 2 + r.normal(size=n)
    return fitted(0.5, "x", "y ~ x", {"x": x, "y": spoilt(y, 60, r)}, family=family, resistant=True)


def decay(t, a, tau):
    return a * np.exp(-t / tau)


def resistant_curve(r):
    t = np.linspace(0, 5, 40)
    y = spoilt(decay(t, 5, 1.5) + r.normal(0, 0.2, 40), 20, r)
    return fitted(1.5, "tau", wilks.Curve(decay, {"a": 1, "tau": 1}), (t, y), resistant=True)


P = functools.partial
DISTRIBUTIONS = [
    Design("extended_2060", "yield of 60 on an exponential", P(extended, 60, 2000)),
    Design("extended_28", "yield of 8 on the same", P(extended, 8, 20)),
    Design("peak_600", "place of a peak of free width", free_peak),
    Design("binned_120", "yield of 20, in 60 bins", binned),
    Design("weighted_90", "lifetime; efficiency weights", weighted_lifetimes),
    Design("wyield_730", "yield; efficiency weights", P(with_efficiency, False)),
    Design("wbinned_730", "the same, in 60 bins", P(with_efficiency, True)),
    Design("censored_60", "Weibull shape; half right-censored", right_censored),
    Design("inspected_40", "lognormal; every value in a range", inspected),
    Design("counting_35", "signal; measured background", counting),
    Design("constrained_340", "yield; measured width and background", measured_background),
    Design("measured_30", "mean, measured too; Laplace data", measured_mean),
    Design("shared_60", "mean shared by two samples", two_samples),
    Design("gamma_20", "gamma shape", P(plain, dist.Gamma(2, 3), "shape", 20)),
    Design("gev_60", "GEV shape", P(plain, dist.GEV(0.2, 0, 1), "shape", 60)),
    Design("student_200", "Student's df, 4", P(plain, dist.StudentT(4, 0, 1), "df", 200)),
    Design("uniform_20", "upper end of a uniform", P(plain, dist.Uniform(0, 1), "upper", 20)),
    Design("moments_100", "Weibull shape, by moments", P(plain, dist.Weibull(2, 3), "shape", 100, estimator="moments")),
    Design("mixmean_200", "lower mean of two normals", P(mixture, "mean1")),
    Design("mixweight_200", "its weight", P(mixture, "weight1")),
    Design("resist_1000", "resistant mean; a tenth at 10 sd", P(resistant_mean, 1000, 10, True)),
    Design("resist_20", "the same, at 1e6 sd", P(resistant_mean, 20, 1e6, True)),
    Design("resauto_50", "the same, at 10 sd; automatic power", P(resistant_mean, 50, 10, "auto")),
    Design("resslope_30", "resistant slope; a tenth outliers", P(resistant_slope, "gaussian", 30)),
    Design("respois_50", "the same, Poisson", P(resistant_slope, "poisson", 50)),
    Design("rescurve_40", "the same, a curve", resistant_curve),
]
