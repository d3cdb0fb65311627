"""Built-in distributions against iminuit, scikit-learn and SciPy. Only iminuit is given start values."""

import functools

import numpy as np

from benchmarks.job import Job, minuit_answers, observed_errors, profiles, with_errors

WINDOW = (0.0, 10.0)
ROOT_TWO_PI, ROOT_HALF = 2.5066282746310002, 0.7071067811865476
POSITIVE = (0, None)


def spectrum(n, peaks):
    """Each peak is its share, mean and sd."""
    rng = np.random.default_rng(21)
    background = -3 * np.log1p(-rng.random(n) * (1 - np.exp(-10 / 3)))
    shares = [share for share, *_ in peaks]
    kind = rng.choice(len(peaks) + 1, n, p=[*shares, 1 - sum(shares)])
    return np.choose(kind, [*(rng.normal(mean, sd, n) for _, mean, sd in peaks), background])


def extended(names, report, data):
    import pandas  # noqa: F401

    import wilks
    from wilks import dist

    fit = wilks.fit

    def run():
        peaks = {name: dist.Normal(sd=sd) for name, sd in names.items()}
        return report(fit(dist.Extended(**peaks, background=dist.Exponential(), window=WINDOW), data))

    return run


def minimised(cost, start, minos=False):
    from iminuit import Minuit

    m = Minuit(cost, *start.values(), name=list(start))
    m.strategy = 0
    if not hasattr(cost, "errordef"):
        m.errordef = Minuit.LIKELIHOOD
    for name in start:
        m.limits[name] = (None, None) if name.startswith("mean") else POSITIVE
    return minuit_answers(m, minos)


def unbinned_minuit(setup, peak, x):
    import numba
    from iminuit.cost import ExtendedUnbinnedNLL
    from numba_stats import norm, truncexpon

    @numba.njit(parallel=setup == "numba, parallel", fastmath=True, error_model="numpy")
    def fused(x, s, b, mean, sd, tau):
        height, level, total = s / (sd * ROOT_TWO_PI), b / (tau * (1 - np.exp(-10 / tau))), 0.0
        for i in numba.prange(len(x)):
            total += np.log(height * np.exp(-0.5 * ((x[i] - mean) / sd) ** 2) + level * np.exp(-x[i] / tau))
        return s + b - total

    @numba.njit(parallel=True, fastmath=True)
    def density(x, s, b, mean, sd, tau):
        return s + b, s * norm.pdf(x, mean, sd) + b * truncexpon.pdf(x, 0.0, 10.0, 0.0, tau)

    share, mean, sd = peak
    start = {"s": 1.3 * share * len(x), "b": 0.9 * len(x), "mean": mean - 0.3 * sd, "sd": 1.2 * sd, "tau": 2.5}
    if setup == "its cost class, numba-stats":
        return lambda: minimised(ExtendedUnbinnedNLL(x, density), start)
    return lambda: minimised(functools.partial(fused, x), start)


THREE_PEAKS = ((0.1, 2.5, 0.2), (0.06, 5.0, 0.3), (0.03, 7.5, 0.25))


def binned_minuit(setup, histogram):
    import math

    import numba
    from iminuit.cost import ExtendedBinnedNLL
    from numba_stats import norm, truncexpon

    counts, edges = histogram[0].astype(float), histogram[1]

    @numba.njit(fastmath=True)
    def integral(edges, s1, s2, s3, b, mean1, sd1, mean2, sd2, mean3, tau):
        peaks = s1 * norm.cdf(edges, mean1, sd1) + s2 * norm.cdf(edges, mean2, sd2) + s3 * norm.cdf(edges, mean3, 0.25)
        return peaks + b * truncexpon.cdf(edges, 0.0, 10.0, 0.0, tau)

    @numba.njit(fastmath=True, error_model="numpy")
    def fused(s1, s2, s3, b, mean1, sd1, mean2, sd2, mean3, tau):
        total, before, level = 0.0, 0.0, b / (1 - math.exp(-10 / tau))
        for i, edge in enumerate(edges):
            here = s1 * math.erf((edge - mean1) / sd1 * ROOT_HALF) + s2 * math.erf((edge - mean2) / sd2 * ROOT_HALF)
            here = (here + s3 * math.erf((edge - mean3) / 0.25 * ROOT_HALF)) / 2 - level * math.exp(-edge / tau)
            if i:
                total += here - before - counts[i - 1] * (1 + math.log((here - before) / max(counts[i - 1], 1.0)))
            before = here
        return total

    n = counts.sum()
    start = {"s1": 0.12 * n, "s2": 0.05 * n, "s3": 0.04 * n, "b": 0.9 * n, "mean1": 2.45, "sd1": 0.25}
    start |= {"mean2": 5.1, "sd2": 0.25, "mean3": 7.45, "tau": 2.5}
    if setup == "its cost class, numba-stats":
        return lambda: minimised(ExtendedBinnedNLL(counts, edges, integral), start, minos=True)
    return lambda: minimised(fused, start, minos=True)


def three_normals(means, sds):
    rng = np.random.default_rng(22)
    kind = rng.choice(3, 100_000, p=[0.5, 0.3, 0.2])
    return rng.normal(np.take(means, kind), np.take(sds, kind))


def with_loglik(loglik):
    """Answers by which contenders agree if their log-likelihoods do, to 0.01 at the usual tolerance."""
    return with_errors([loglik], [0.2])


def ours(name, x, *arguments):
    import pandas  # noqa: F401

    import wilks
    from wilks import dist

    fit, family = wilks.fit, getattr(dist, name)
    return lambda: with_loglik(fit(dist.Mixture(family(), *arguments) if arguments else family(), x).loglik)


def mixture(x):
    return ours("Normal", x, 3)


def scikit_learn(tolerance, x):
    from sklearn.mixture import GaussianMixture

    def run():
        found = GaussianMixture(
            3, covariance_type="spherical", tol=tolerance, max_iter=10_000, reg_covar=0, random_state=0
        )
        return with_loglik(found.fit(x[:, None]).lower_bound_ * len(x))

    return run


def drawn(name, *shapes, size=1000):
    from scipy import stats

    return getattr(stats, name).rvs(*shapes, loc=10, scale=2, size=size, random_state=23)


def scipy_fit(name, x):
    from scipy import stats

    family = getattr(stats, name)
    return lambda: with_loglik(-family.nnlf(family.fit(x), x))


P = functools.partial
JOBS = [
    *(
        Job(
            "Extended unbinned fit and errors, 1e6 events",
            f"{words} on an exponential, 5 parameters",
            P(spectrum, 1_000_000, [peak]),
            P(extended, {"signal": None}, observed_errors),
            {
                f"iminuit ({s})": P(unbinned_minuit, s, peak)
                for s in ("numba", "numba, parallel", "its cost class, numba-stats")
            },
            10,
        )
        for words, peak in (("20% peak", (0.2, 5.0, 0.5)), ("narrow 1% peak", (0.01, 3.1, 0.05)))
    ),
    Job(
        "Binned fit and every profile, 200 bins",
        "three peaks on an exponential, 10 parameters",
        lambda: np.histogram(spectrum(50_000, THREE_PEAKS), 200, WINDOW),
        P(extended, {"first": None, "second": None, "third": 0.25}, profiles),
        {f"iminuit ({setup})": P(binned_minuit, setup) for setup in ("numba", "its cost class, numba-stats")},
        3,
    ),
    *(
        Job(
            "Mixture of three normals, 1e5 rows",
            words,
            P(three_normals, means, sds),
            mixture,
            {f"scikit-learn (tol={tol:g})": P(scikit_learn, tol) for tol in (1e-3, 1e-7, 1e-9, 1e-10)},
            3,
        )
        for words, means, sds in (("well apart", (0, 8, 16), (1, 1.5, 0.7)), ("overlapping", (0, 3, 6), (1, 1.2, 0.7)))
    ),
    *(
        Job(
            "Distribution, 1,000 rows",
            words,
            P(drawn, theirs, shape),
            P(ours, name),
            {"SciPy": P(scipy_fit, theirs)},
            10,
        )
        for words, name, theirs, shape in (
            ("Student t, 4 df", "StudentT", "t", 4),
            ("GEV, shape 0.2", "GEV", "genextreme", -0.2),
        )
    ),
    *(
        Job(
            "Distribution, 1e6 rows",
            name,
            P(drawn, theirs, *shape, size=10**6),
            P(ours, name),
            {"SciPy": P(scipy_fit, theirs)},
            2,
        )
        for name, theirs, shape in (("Normal", "norm", ()), ("Logistic", "logistic", ()))
    ),
]
