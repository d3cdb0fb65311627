"""Ways to narrow the default interval for a correct small regression, and the coverage that each costs elsewhere.

python -m benchmarks.narrowing
"""

import numpy as np
from scipy import stats

from benchmarks.pages import markdown, publish

SAMPLES = 20_000


def designs(rng):
    """The columns, with the target's first, and the noise."""
    skewed, treated = (
        rng.lognormal(size=(SAMPLES, 30, 1)),
        np.broadcast_to(np.arange(30)[:, None] < 3, (SAMPLES, 30, 1)),
    )
    even = rng.normal(size=(SAMPLES, 50, 1))
    return {
        "gauss_15": (rng.normal(size=(SAMPLES, 15, 2)), rng.normal(size=(SAMPLES, 15))),
        "het_30": (skewed, skewed[..., 0] * rng.normal(size=(SAMPLES, 30))),
        "few_30": (treated, (1 + treated[..., 0]) * rng.normal(size=(SAMPLES, 30))),
        "curve_50": (even, (even[..., 0] ** 2 + rng.normal(size=(SAMPLES, 50))) / 2),
    }


def half_widths(columns, noise):
    """The error of the estimate, and each variant's 95% half-width."""
    x = np.concatenate([columns, np.ones((*noise.shape, 1))], axis=2)
    inverse, df = np.linalg.pinv(x), x.shape[1] - x.shape[2]
    c, h = inverse[:, 0], np.vecdot(x, inverse.mT)
    e = noise - (x @ (inverse @ noise[..., None]))[..., 0]
    d, basis = c * c / (1 - h), np.linalg.qr(x)[0]
    nu = np.vecdot(c, c) ** 2 / (np.vecdot(d * d, 1 - 2 * h) + (((basis.mT * d[:, None]) @ basis) ** 2).sum((1, 2)))

    def sandwich(power, freedom):
        return stats.t.ppf(0.975, freedom) * np.linalg.norm(c * e / (1 - h) ** power, axis=1)

    exact = stats.t.ppf(0.975, df) * np.sqrt(np.vecdot(e, e) / df * np.vecdot(c, c))
    squares, weights = (v - v.mean(1, keepdims=True) for v in (e * e / (1 - h), c * c))
    trend = np.vecdot(squares, weights) / np.linalg.norm(squares, axis=1) / np.linalg.norm(weights, axis=1)
    return np.vecdot(c, noise), {
        "The default": sandwich(1, nu),
        "Leverage to the power 0.75, not 1": sandwich(0.75, nu),
        "HC2": sandwich(0.5, nu),
        "Twice the degrees of freedom": sandwich(1, 2 * nu),
        "The exact interval unless the noise grows with cᵢ²": np.where(trend > 0, sandwich(1, nu), exact),
        "The exact interval": exact,
    }


def main():
    results = {name: half_widths(*design) for name, design in designs(np.random.default_rng(0)).items()}
    widths = results["gauss_15"][1]
    rows = [
        [
            variant,
            f"{np.median(widths[variant]) / np.median(widths['The exact interval']):.2f}",
            *(f"{100 * np.mean(np.abs(error) <= halves[variant]):.1f}" for error, halves in results.values()),
        ]
        for variant in widths
    ]
    table = markdown(["Variant", "gauss_15 width over exact", *results], rows)
    print(table)
    publish("docs/coverage.md", "narrowing", table)


if __name__ == "__main__":
    main()
