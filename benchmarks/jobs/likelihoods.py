"""User-written likelihoods against iminuit, which is given NumPy, numba and numba-stats costs in turn."""

import functools
import inspect
from typing import NamedTuple

import numpy as np

from benchmarks.job import Job, minuit_answers, observed_errors, profiles, with_intervals

ROOT_TWO_PI = 2.5066282746310002
POSITIVE, SHARE = (0, None), (0, 1)


def peak(x, share, mean, sd, tau):
    signal = np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * ROOT_TWO_PI)
    background = np.exp(-x / tau) / (tau * (1 - np.exp(-10 / tau)))
    return np.log(share * signal + (1 - share) * background)


def two_peaks(x, share, mean, sd, share2, mean2, sd2, tau):
    first = np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * ROOT_TWO_PI)
    second = np.exp(-0.5 * ((x - mean2) / sd2) ** 2) / (sd2 * ROOT_TWO_PI)
    background = np.exp(-x / tau) / (tau * (1 - np.exp(-10 / tau)))
    return np.log(share * first + share2 * second + (1 - share - share2) * background)


def lifetimes(log_t, event, u, v, w, a, b, c, d, shape):
    z = shape * (log_t - a - b * u - c * v - d * w)
    return event * (np.log(shape) + z - log_t) - np.exp(z)


def spectrum(n, shares):
    rng = np.random.default_rng(11)
    background = -3 * np.log1p(-rng.random(n) * (1 - np.exp(-10 / 3)))
    kind = rng.choice(3, n, p=[*shares, 1 - sum(shares)])
    return (np.choose(kind, [rng.normal(5, 0.5, n), rng.normal(7.5, 0.3, n), background]),)


def censored(n):
    rng = np.random.default_rng(12)
    u, v, w = rng.normal(size=(3, n))
    t = np.exp(1 + 0.5 * u - 0.3 * v + 0.1 * w) * rng.weibull(1.5, n)
    return np.log(np.minimum(t, 5.0)), (t < 5) * 1.0, u, v, w


def peak_from_stats(stats):
    norm, truncexpon = stats

    def cost(x, share, mean, sd, tau):
        return -np.sum(np.log(share * norm.pdf(x, mean, sd) + (1 - share) * truncexpon.pdf(x, 0.0, 10.0, 0.0, tau)))

    return cost


def two_peaks_from_stats(stats):
    norm, truncexpon = stats

    def cost(x, share, mean, sd, share2, mean2, sd2, tau):
        background = (1 - share - share2) * truncexpon.pdf(x, 0.0, 10.0, 0.0, tau)
        return -np.sum(np.log(share * norm.pdf(x, mean, sd) + share2 * norm.pdf(x, mean2, sd2) + background))

    return cost


class Model(NamedTuple):
    name: str
    function: object
    data: object
    start: dict
    bounds: dict
    from_stats: object = None


MODELS = [
    Model(
        "peak on an exponential, 4 parameters",
        peak,
        functools.partial(spectrum, shares=(0.2, 0.0)),
        {"share": 0.3, "mean": 4.8, "sd": 0.6, "tau": 2.5},
        {"share": SHARE, "sd": POSITIVE, "tau": POSITIVE},
        peak_from_stats,
    ),
    Model(
        "censored Weibull regression, 5",
        lifetimes,
        censored,
        {"a": 0.5, "b": 0.0, "c": 0.0, "d": 0.0, "shape": 1.0},
        {"shape": POSITIVE},
    ),
    Model(
        "two peaks on an exponential, 7",
        two_peaks,
        functools.partial(spectrum, shares=(0.2, 0.1)),
        {"share": 0.3, "mean": 4.8, "sd": 0.6, "share2": 0.15, "mean2": 7.3, "sd2": 0.4, "tau": 2.5},
        {"share": SHARE, "sd": POSITIVE, "share2": SHARE, "sd2": POSITIVE, "tau": POSITIVE},
        two_peaks_from_stats,
    ),
]


def ours(model, report, data):
    import pandas  # noqa: F401

    import wilks

    fit, likelihood, data = wilks.fit, wilks.Likelihood, data if len(data) > 1 else data[0]
    return lambda: report(fit(likelihood(model.function, start=model.start, bounds=model.bounds), data))


def default_table(fit):
    return with_intervals(fit.table())


def compiled_cost(model, arrays, parallel):
    """A fused loop over rows, the fastest way to write the cost in numba."""
    import numba

    names = list(inspect.signature(model.function).parameters)
    row = ", ".join([*(f"{name}[i]" for name in names[:arrays]), *names[arrays:]])
    source = (
        f"def cost({', '.join(names)}):\n total = 0.0\n for i in prange(len({names[0]})): total -= one({row})\n "
        "return total"
    )
    options = {"fastmath": True, "error_model": "numpy"}
    scope = {"prange": numba.prange, "one": numba.njit(model.function, **options)}
    exec(source, scope)
    return numba.njit(scope["cost"], parallel=parallel, **options)


def minuit(model, setup, minos, data):
    from iminuit import Minuit

    if setup == "NumPy":

        def cost(*arguments):
            return -model.function(*arguments).sum()
    elif setup == "numba-stats":
        import numba
        from numba_stats import norm, truncexpon

        cost = numba.njit(model.from_stats((norm, truncexpon)), parallel=True, fastmath=True)
    else:
        cost = compiled_cost(model, len(data), parallel=setup == "numba, parallel")

    def run():
        m = Minuit(functools.partial(cost, *data), *model.start.values(), name=list(model.start))
        m.errordef, m.strategy = Minuit.LIKELIHOOD, 0
        for name, limits in model.bounds.items():
            m.limits[name] = limits
        return minuit_answers(m, minos)

    return run


def job(work, model, n, goal, minos=False):
    setups = ["NumPy", "numba", "numba, parallel", *["numba-stats"] * bool(model.from_stats)]
    return Job(
        work,
        model.name,
        functools.partial(model.data, n),
        functools.partial(ours, model, profiles if minos else observed_errors),
        {f"iminuit ({setup})": functools.partial(minuit, model, setup, minos) for setup in setups},
        goal,
        beside={} if minos else {"default table": functools.partial(ours, model, default_table)},
    )


JOBS = [
    *(job("Likelihood, fit and errors, 1e6 rows", model, 1_000_000, 10) for model in MODELS),
    *(job("Likelihood, fit and errors, 1,000 rows", model, 1000, 2) for model in MODELS),
    *(job("Likelihood, fit and every profile, 1e5 rows", model, 100_000, 10, minos=True) for model in MODELS),
]
