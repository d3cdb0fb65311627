"""Models and checks that many tests share."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import special

import wilks

POSITIVE = (0, None)


def normal(x, mu, sd):
    return -np.log(sd) - 0.5 * ((x - mu) / sd) ** 2 - 0.5 * np.log(2 * np.pi)


def decay(t, a, tau):
    return a * np.exp(-t / tau)


def poisson(k, mu):
    return special.xlogy(k, mu) - mu - special.gammaln(k + 1)


NORMAL = wilks.Likelihood(normal, {"mu": 0, "sd": 1}, bounds={"sd": POSITIVE})
LINE = wilks.Curve(lambda x, a, b: a + b * x, {"a": 0, "b": 0})
DECAY = wilks.Curve(decay, {"a": 1, "tau": 1})


def quiet(*arguments, **options):
    """Fit without the warning, where a test looks at the notes or at many random samples."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", wilks.WilksWarning)
        return wilks.fit(*arguments, **options)


def note(fit, kind):
    """The fit's first note of this kind."""
    found = [text for text in fit.notes if text.kind == kind]
    assert found, f"no {kind} among {fit.notes}"
    return found[0]


def assert_rate(hits, low, high=1.0):
    """The share of hits lies in the range, give or take three Monte Carlo errors."""
    rate, count = np.mean(hits), len(hits)
    assert low - 3 * np.sqrt(low * (1 - low) / count) <= rate <= high + 3 * np.sqrt(high * (1 - high) / count), rate


class Case(NamedTuple):
    """A model, and how to hand it a table."""

    name: str
    model: object
    options: dict
    pair: bool = False

    def fit(self, table, **options):
        return quiet(self.model, (table["x"], table["amount"]) if self.pair else table, **self.options, **options)

    def __str__(self):
        return self.name


def table(n=40, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2, n)
    return {
        "x": x,
        "g": np.resize(["a", "b", "c"], n),
        "amount": 4 * np.exp(-x) * rng.gamma(20, 1 / 20, n),
        "count": rng.poisson(np.exp(1 + x / 2) * rng.gamma(3, 1 / 3, n)),
        "flag": (rng.logistic(size=n) < x - 1) * 1,
    }


def rows_of(data, rows):
    return {name: values[rows] for name, values in data.items()}


CASES = [
    Case("gaussian", "amount ~ x + g", {}),
    Case("gaussian-log", "amount ~ x", {"link": "log"}),
    Case("logit", "flag ~ x", {"family": "binomial"}),
    Case("probit", "flag ~ x", {"family": "binomial", "link": "probit"}),
    Case("cloglog", "flag ~ x", {"family": "binomial", "link": "cloglog"}),
    Case("poisson", "count ~ x + g", {"family": "poisson"}),
    Case("poisson-sqrt", "count ~ x", {"family": "poisson", "link": "sqrt"}),
    Case("gamma", "amount ~ x", {"family": "gamma"}),
    Case("gamma-inverse", "amount ~ x", {"family": "gamma", "link": "inverse"}),
    Case("negative-binomial", "count ~ x + g", {"family": "negative_binomial"}),
    Case("firth", "flag ~ x + g", {"family": "binomial", "penalty": wilks.Firth()}),
    Case("curve", DECAY, {}, pair=True),
    Case(
        "likelihood",
        wilks.Likelihood(
            lambda x, amount, a, b, sd: normal(amount, a + b * x, sd),
            {"a": 0, "b": 0, "sd": 1},
            bounds={"sd": POSITIVE},
        ),
        {},
    ),
]
