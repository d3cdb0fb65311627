"""Curves against lmfit."""

import functools

import numpy as np

from benchmarks.job import Job, profiles


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def dose_response(x, low, high, middle, slope):
    return low + (high - low) / (1 + (x / middle) ** slope)


def line_shape(x, height, centre, width, a, b):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2) + a + b * x


# The function, the x values, the truth, the start and the noise.
MODELS = {
    "decay, 3 parameters": (decay, np.linspace(0, 10, 50), (5, 2, 1), (4, 3, 0.5), 0.1),
    "dose response, 4": (dose_response, np.geomspace(0.01, 100, 50), (5, 95, 1.5, 1.2), (1, 100, 1, 1), 3.0),
    "peak on a line, 5": (line_shape, np.linspace(0, 10, 50), (4, 5, 0.8, 1, 0.2), (3, 4.7, 1, 0.5, 0.1), 0.15),
}


def points(name):
    function, x, truth, start, noise = MODELS[name]
    y = function(x, *truth) + np.random.default_rng(21).normal(0, noise, len(x))
    return function, dict(zip(function.__code__.co_varnames[1:], start)), x, y


def ours(data):
    import pandas  # noqa: F401

    import wilks

    (function, start, x, y), fit, curve = data, wilks.fit, wilks.Curve
    return lambda: profiles(fit(curve(function, start), (x, y)))


def with_lmfit(data):
    import lmfit

    function, start, x, y = data

    def run():
        # A bare Minimizer is faster than lmfit.Model.
        minimizer = lmfit.Minimizer(lambda p: function(x, **p.valuesdict()) - y, lmfit.create_params(**start))
        found = lmfit.conf_interval(minimizer, minimizer.leastsq(), sigmas=[0.95])
        return np.array([[found[name][0][1], found[name][2][1]] for name in start]).T

    return run


JOBS = [
    Job(
        "Curve, fit and every profile, 50 points",
        name,
        functools.partial(points, name),
        ours,
        {"lmfit": with_lmfit},
        10,
    )
    for name in MODELS
]
