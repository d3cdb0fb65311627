"""Check that each distribution's fit reaches the best optimum, for parameters and units of every size.

    python -m benchmarks.optima [--only PATTERN] [--samples N]

A sample fails if its log-likelihood is below that at the truth, or below that of SciPy's own fit.
"""

import argparse
import re
import time
import warnings
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import wilks
from wilks import dist

SLACK = 1e-6


def spread(r, low, high):
    return 10 ** r.uniform(low, high)


def placed(r):
    """A scale from 1e-9 to 1e9, and a location up to 1e5 of them from zero."""
    scale = spread(r, -9, 9)
    return scale * r.choice([-1, 0, 1]) * spread(r, -1, 5), scale


def scipy_fit(family, **fixed):
    return lambda x: family.logpdf(x, *family.fit(x, **fixed)).sum()


def scipy_search(family, bounds):
    return lambda x: -stats.fit(family, x, bounds(x)).nllf()


def crystal_ball(r):
    return dist.CrystalBall(*placed(r), spread(r, -0.5, 0.4), 1 + spread(r, -0.3, 1.3))


def voigt(r):
    loc, scale = placed(r)
    return dist.Voigt(loc, scale, scale * spread(r, -1.5, 1.5))


def uniform(r):
    loc, scale = placed(r)
    return dist.Uniform(loc, loc + scale)


def polynomial(r):
    (loc, scale), degree = placed(r), r.integers(1, 5)
    window = (loc, loc + scale)
    return dist.Polynomial(degree, r.dirichlet(np.ones(degree + 1)), window=window), dist.Polynomial(
        degree, window=window
    )


def templates(r):
    loc, scale = placed(r)
    parts = [dist.Template(r.gamma(2, size=12), loc + scale * np.arange(13)) for _ in range(3)]
    return dist.Mixture(*parts, weights=r.dirichlet(np.ones(3))), dist.Mixture(*parts)


def multivariate(r):
    loc, scale = np.array([placed(r) for _ in range(r.integers(2, 5))]).T
    root = r.normal(size=(len(loc), len(loc) + 1)) * scale[:, None]
    return dist.MultivariateNormal(loc, root @ root.T)


def binomial(r):
    trials = int(spread(r, 0, 6))
    return dist.Binomial(trials, r.beta(0.5, 0.5)), dist.Binomial(trials)


def mixture(r):
    (loc, scale), k = placed(r), r.integers(2, 4)
    parts = [dist.Normal(loc + scale * mean, scale * spread(r, -0.5, 0.2)) for mean in np.cumsum(r.uniform(1, 6, k))]
    return dist.Mixture(*parts, weights=r.dirichlet(np.full(k, 10))), dist.Mixture(dist.Normal(), k)


def peak(r):
    loc, scale = placed(r)
    window, share = (loc, loc + scale), r.uniform(0.15, 0.7)
    signal = dist.Normal(loc + scale * r.uniform(0.15, 0.85), scale * spread(r, -2.5, -1))
    truth = dist.Mixture(
        signal, dist.Exponential(scale * spread(r, -0.7, 0.3)), weights=[share, 1 - share], window=window
    )
    return truth, dist.Mixture(dist.Normal(), dist.Exponential(), window=window)


#: For each name, a way to draw the truth (and the model, if that is not the same class left free), and SciPy's fit.
FAMILIES = {
    "Normal": (lambda r: dist.Normal(*placed(r)), scipy_fit(stats.norm)),
    "LogNormal": (lambda r: dist.LogNormal(r.uniform(-20, 20), spread(r, -4, 0.8)), scipy_fit(stats.lognorm, floc=0)),
    "Exponential": (lambda r: dist.Exponential(spread(r, -12, 12)), scipy_fit(stats.expon, floc=0)),
    "Gamma": (lambda r: dist.Gamma(spread(r, -1.3, 5), spread(r, -9, 9)), scipy_fit(stats.gamma, floc=0)),
    "Weibull": (lambda r: dist.Weibull(spread(r, -1, 3), spread(r, -9, 9)), scipy_fit(stats.weibull_min, floc=0)),
    "StudentT": (lambda r: dist.StudentT(spread(r, -0.4, 2), *placed(r)), scipy_fit(stats.t)),
    "Cauchy": (lambda r: dist.Cauchy(*placed(r)), scipy_fit(stats.cauchy)),
    "Laplace": (lambda r: dist.Laplace(*placed(r)), scipy_fit(stats.laplace)),
    "Logistic": (lambda r: dist.Logistic(*placed(r)), scipy_fit(stats.logistic)),
    "Beta": (lambda r: dist.Beta(spread(r, -1, 4), spread(r, -0.4, 4)), scipy_fit(stats.beta, floc=0, fscale=1)),
    "Uniform": (uniform, scipy_fit(stats.uniform)),
    "GEV": (lambda r: dist.GEV(r.uniform(-0.5, 1.5), *placed(r)), scipy_fit(stats.genextreme)),
    "GeneralizedPareto": (lambda r: dist.GeneralizedPareto(r.uniform(-0.5, 2), *placed(r)), scipy_fit(stats.genpareto)),
    "Poisson": (lambda r: dist.Poisson(spread(r, -2, 7)), lambda x: stats.poisson.logpmf(x, x.mean()).sum()),
    "Binomial": (binomial, None),
    "NegativeBinomial": (
        lambda r: dist.NegativeBinomial(spread(r, -0.5, 5), spread(r, -1, 3)),
        scipy_search(stats.nbinom, lambda x: {"n": (1, 1000), "p": (0, 1)}),
    ),
    "MultivariateNormal": (multivariate, None),
    "CrystalBall": (crystal_ball, scipy_fit(stats.crystalball)),
    "Voigt": (voigt, None),
    "Polynomial": (polynomial, None),
    "Template": (templates, None),
    "Mixture": (mixture, None),
    "Peak": (peak, None),
}


def trial(name, k):
    """The fit of sample k, and how far it is above the truth and above SciPy, as shares of the slack allowed."""
    r, (draw, peer) = np.random.default_rng([zlib.crc32(name.encode()), k]), FAMILIES[name]
    truth, model = drawn if isinstance(drawn := draw(r), tuple) else (drawn, type(drawn)())
    x = truth.sample(int(spread(r, 1.7, 3.3)), r)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fit = wilks.fit(model, x)
        try:
            theirs = np.nan_to_num(peer(x), nan=-np.inf, neginf=-np.inf) if peer else -np.inf
        except (RuntimeError, ValueError):
            theirs = -np.inf
    slack = SLACK * max(1.0, len(x) / 100)
    return fit, (fit.loglik - truth.logpdf(x).sum()) / slack, (fit.loglik - theirs) / slack


def summary(name, count):
    threadpool_limits(1)
    began, kinds, failures, better = time.perf_counter(), Counter(), [], 0
    for k in range(count):
        fit, over_truth, over_scipy = trial(name, k)
        kinds.update({note.kind for note in fit._state.notes})
        better += over_scipy > 1e4 and FAMILIES[name][1] is not None
        if not (over_truth > -1 and over_scipy > -1):
            failures.append(f"{k} ({min(over_truth, over_scipy):.2g})")
    return (
        f"{name}: {len(failures)} of {count} fall short {failures[:8] or ''}; SciPy is clearly lower in {better}; "
        f"notes {dict(kinds)}; {time.perf_counter() - began:.0f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--samples", type=int, default=200)
    options = parser.parse_args()
    names = [name for name in FAMILIES if re.search(options.only, name)]
    with ProcessPoolExecutor() as pool:
        for line in pool.map(summary, names, [options.samples] * len(names)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
