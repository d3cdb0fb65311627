"""Batches of refits against warm-started loops. The draws differ, so answers agree only to Monte Carlo error."""

import functools

import numpy as np

from benchmarks.job import Job, with_errors
from benchmarks.jobs.distributions import POSITIVE, ROOT_TWO_PI, WINDOW, spectrum

COUNT = 1000
PLACES = np.linspace(1, 9, 50)


def spread(refits):
    return with_errors(np.mean(refits, axis=0), np.std(refits, axis=0))


def peak_fit(x, **peak):
    import wilks
    from wilks import dist

    return wilks.fit(dist.Extended(signal=dist.Normal(**peak), background=dist.Exponential(), window=WINDOW), x)


def our_peak(call, x):
    fit = peak_fit(x, sd=0.25)
    return lambda: spread(getattr(fit, call)(COUNT).values)


def minuit(setup, events):
    """A Minuit on whatever ``events[0]`` then holds."""
    import numba
    from iminuit import Minuit

    def plain(x, s, b, mean, tau):
        peak = s / (0.25 * ROOT_TWO_PI) * np.exp(-8 * (x - mean) ** 2)
        return s + b - np.log(peak + b / (tau * (1 - np.exp(-10 / tau))) * np.exp(-x / tau)).sum()

    cost = plain if setup == "NumPy" else numba.njit(plain, fastmath=True, error_model="numpy")
    m = Minuit(lambda s, b, mean, tau: cost(events[0], s, b, mean, tau), 100, 900, 5, 3)
    m.errordef, m.strategy, m.limits["s", "b", "tau"] = Minuit.LIKELIHOOD, 0, POSITIVE
    return m


def drawn(rng, s, b, mean, tau):
    background = -tau * np.log1p(-rng.random(rng.poisson(b)) * (1 - np.exp(-10 / tau)))
    return np.r_[rng.normal(mean, 0.25, rng.poisson(s)), background]


def minuit_peak(setup, call, x):
    m = minuit(setup, events := [x])
    best = np.array(m.migrad().values)

    def run():
        rng, refits = np.random.default_rng(0), []
        for _ in range(COUNT):
            events[0] = drawn(rng, *best) if call == "toys" else rng.choice(x, rng.poisson(len(x)))
            m.values = best
            refits.append(np.array(m.migrad().values))
        return spread(refits)

    return run


def with_p(p):
    return with_errors([p], [0.3])


def our_scan(x):
    fit = peak_fit(x, mean=5, sd=0.25)
    return lambda: with_p(fit.significance("signal", scan={"signal.mean": PLACES}, draws=COUNT).global_p)


def minuit_scan(setup, x):
    free, null = minuit(setup, events := [x]), minuit(setup, events)
    free.fixed["mean"], null.fixed["s", "mean"], null.values["s"] = True, True, 0

    def largest(places):
        floor, falls = null.migrad().fval, []
        for place in places:
            free.values = 5, null.values["b"], place, null.values["tau"]
            falls.append(floor - free.migrad().fval)
        return max(falls)

    def run():
        events[0], rng, beyond = x, np.random.default_rng(0), 0
        observed, truth = largest([5]), np.array(null.values)
        for _ in range(COUNT):
            events[0] = drawn(rng, *truth)
            beyond += largest(PLACES) >= observed
        return with_p((1 + beyond) / (1 + COUNT))

    return run


def outcomes():
    rng = np.random.default_rng(31)
    x = np.c_[np.ones(1000), rng.normal(size=(1000, 9))]
    return x, (rng.logistic(size=1000) < x @ np.linspace(-0.5, 0.5, 10)) * 1.0


def our_logistic(data):
    import wilks

    columns = {f"x{k}": data[0][:, k] for k in range(1, 10)}
    fit = wilks.fit("y ~ " + " + ".join(columns), columns | {"y": data[1]}, family="binomial")
    return lambda: spread(fit.bootstrap(COUNT).values)


def statsmodels_logistic(name, data):
    import statsmodels.api as sm

    (x, y), start = data, sm.Logit(data[1], data[0]).fit(disp=0).params

    def refit(rows):
        if name == "GLM":
            return sm.GLM(y[rows], x[rows], sm.families.Binomial()).fit(start).params
        return sm.Logit(y[rows], x[rows], check_rank=False).fit(start, disp=0, skip_hessian=True).params

    return lambda: spread([refit(rows) for rows in np.random.default_rng(0).integers(1000, size=(COUNT, 1000))])


JOBS = [
    *(
        Job(
            f"1,000 refits: {call}",
            "peak of 4 parameters, 1,000 events",
            functools.partial(spectrum, 1000, [(0.1, 5.0, 0.25)]),
            functools.partial(our_peak, call),
            {f"iminuit ({setup})": functools.partial(minuit_peak, setup, call) for setup in ("NumPy", "numba")},
            goal=15,
            tolerance=0.2,
        )
        for call in ("toys", "bootstrap")
    ),
    Job(
        "1,000 refits: bootstrap",
        "logistic, 1,000 x 10",
        outcomes,
        our_logistic,
        {f"statsmodels ({name})": functools.partial(statsmodels_logistic, name) for name in ("Logit", "GLM")},
        goal=20,
        tolerance=0.2,
    ),
    Job(
        "Global significance, 1,000 toys",
        "50 masses, 1,000 events",
        functools.partial(spectrum, 1000, [(0.04, 5.0, 0.25)]),
        our_scan,
        {"iminuit (numba)": functools.partial(minuit_scan, "numba")},
        goal=20,
        tolerance=0.2,
    ),
]
