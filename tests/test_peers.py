"""The equivalences in docs/coming-from.md that SciPy can check."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import wilks
from wilks import dist

EXAMPLES = Path(__file__).parents[1] / "examples"
T, Y, ERROR = np.loadtxt(EXAMPLES / "decay.dat", unpack=True)
START = {"a": 800, "tau": 100, "c": 20}
NOISE = np.outer(ERROR, ERROR) * 0.3 ** np.abs(np.subtract.outer(np.arange(len(T)), np.arange(len(T))))
TIGHT = dict(xtol=1e-13, ftol=1e-13)


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({}, {}),
        (dict(sigma=ERROR), dict(sigma=ERROR, rescale=True)),
        (dict(sigma=ERROR), dict(weights=ERROR**-2)),
        (dict(sigma=ERROR, absolute_sigma=True), dict(sigma=ERROR)),
        (dict(sigma=NOISE, absolute_sigma=True), dict(noise_cov=NOISE)),
    ],
    ids=["plain", "rescaled", "weights", "stated", "correlated"],
)
def test_curve_fit(theirs, ours):
    popt, pcov = optimize.curve_fit(decay, T, Y, list(START.values()), **theirs, **TIGHT)
    fit = wilks.fit(wilks.Curve(decay, START), (T, Y), **ours)
    assert_allclose(fit.params, popt, rtol=1e-6)
    # curve_fit's Jacobian comes from forward differences.
    assert_allclose(fit.cov("model"), pcov, rtol=1e-5)


def test_the_ends_that_minos_seeks_raise_chi_square_by_one():
    fit = wilks.fit(wilks.Curve(decay, START), (T, Y), sigma=ERROR)
    for tau in fit.interval("tau", stats.chi2.cdf(1, 1), "profile"):
        design = np.column_stack([np.exp(-T / tau), np.ones_like(T)]) / ERROR[:, None]
        assert_allclose(np.linalg.lstsq(design, Y / ERROR)[1], fit.statistics["chi2"] + 1, atol=1e-4)


def test_walds_table_is_the_textbook_one():
    line, row = stats.linregress(T, Y), wilks.fit("y ~ t", {"t": T, "y": Y}).table(method="wald").loc["t"]
    arm = stats.t.ppf(0.975, len(T) - 2) * line.stderr
    expected = [line.slope, line.stderr, line.slope - arm, line.slope + arm, line.pvalue]
    assert_allclose(row[["estimate", "se", "lower", "upper", "p_value"]].astype(float), expected, rtol=1e-8)


def test_a_profile_comparison_is_the_f_test():
    table = {"y": np.random.default_rng(0).normal(size=30), "g": np.repeat(list("abc"), 10)}
    found = wilks.compare(wilks.fit("y ~ 1", table), wilks.fit("y ~ g", table), method="profile")
    assert_allclose(found.p_value, stats.f_oneway(*table["y"].reshape(3, 10)).pvalue, rtol=1e-8)


def test_an_extended_fit_minimises_the_usual_cost():
    x = np.loadtxt(EXAMPLES / "masses.csv", skiprows=1)
    x = x[(x >= 100) & (x <= 160)]

    def cost(values):
        signal, background, scale = values
        density = signal * stats.norm.pdf(x, 125, 1.5) + background * stats.truncexpon.pdf(x, 60 / scale, 100, scale)
        return 2 * (signal + background - np.log(density).sum())

    best = optimize.minimize(cost, [90, 2500, 30], method="Nelder-Mead", options=dict(xatol=1e-4, fatol=1e-9))
    fit = wilks.fit(dist.Extended(signal=dist.Normal(125, 1.5), background=dist.Exponential(), window=(100, 160)), x)
    assert_allclose(fit.params, best.x, rtol=1e-4)
    assert_allclose(-2 * fit.loglik, best.fun, atol=1e-5)
