"""Signals on unknown backgrounds: ``python -m benchmarks.background --accuracy | --speed``.

None of these backgrounds is an exponential, a polynomial or a log-spline, and none was used to choose the defaults.
"""

import argparse
import time
import warnings

import numpy as np
from scipy import special

import wilks
from benchmarks.pages import markdown, publish
from wilks import dist
from wilks.inference.exclusion import Signal
from wilks.inference.intervals import Method
from wilks.inference.targets import Linear

PAGE = "docs/unknown-background.md"
WINDOW, PLACE, WIDTH, EVENTS = (100, 160), 125, 1.5, 5000
SIGNAL = dist.Normal(PLACE, WIDTH)
GRID, EDGES = np.linspace(*WINDOW, 12_001), np.linspace(*WINDOW, 61)
COLUMNS = ["`smooth=True`", "`control=`", "`Polynomial(3)`"]
BACKGROUNDS = {
    "threshold": lambda x: special.ndtr((x - 107) / 6) * (x / 100) ** -7,
    "shoulder": lambda x: 0.25 + special.expit((131 - x) / 4),
    "resonance": lambda x: 1 / (1 + ((x - 116) / 11) ** 2) + 0.1 * (x / 100) ** -3,
    "peak under the signal": lambda x: (x / 100) ** -4 + 0.15 / (1 + ((x - 124.5) / 2.5) ** 2),
}
MODELS = {
    "smooth": lambda control: dist.Unknown(smooth=True),
    "control": lambda control: dist.Unknown(control=control),
    "cubic": lambda control: dist.Polynomial(3),
}


def drawn(shape, count, rng):
    heights = shape(GRID)
    area = np.r_[0, np.cumsum(heights[1:] + heights[:-1])]
    return np.interp(rng.random(count) * area[-1], area, GRID)


def experiment(shape, fraction, rng, events=EVENTS):
    signal = rng.binomial(events, fraction)
    return np.r_[rng.normal(PLACE, WIDTH, signal), drawn(shape, events - signal, rng)], drawn(shape, events, rng)


def fitted(model, x, control):
    return wilks.fit(dist.Mixture(signal=SIGNAL, background=MODELS[model](control), window=WINDOW), x)


def binned(shape, fraction, rng):
    return [np.histogram(x, EDGES) for x in experiment(shape, fraction, rng)]


def batch(model, shape, fraction, count, rng):
    """Each sample's likelihood ratio at the truth and its estimate, with the knots that the expected data get."""
    areas = np.diff(np.interp(EDGES, GRID, np.cumsum(shape(GRID)) - shape(GRID) / 2))
    ground = areas / areas.sum()
    shares = [(1 - fraction) * ground + fraction * np.diff(SIGNAL.cdf(EDGES)), ground][: 1 + (model == "control")]
    expected = [np.round(EVENTS * p) for p in shares]
    analysis = fitted(model, (expected[0], EDGES), (expected[-1], EDGES))._analysis
    weights = np.hstack([rng.multinomial(EVENTS, p / p.sum(), count) / base for p, base in zip(shares, expected)])
    signal = Signal(analysis, Linear.named(analysis.optimum, np.array([0])), Method.of("neyman"))
    with np.errstate(all="ignore"):
        trials = analysis.origin().reweighted(analysis, weights)
        ratio, estimate = signal.measured(trials, count, np.array([float(fraction)]), analysis.optimum.theta)
    return ratio, np.ravel(estimate)


def coverage(count):
    rows = []
    for k, (name, shape) in enumerate(BACKGROUNDS.items()):
        for fraction in (0, 0.05):
            rng, cells = np.random.default_rng([k, round(100 * fraction)]), []
            for model in MODELS:
                ratio, estimate = batch(model, shape, fraction, count, rng)
                # A refit that failed is NaN, and counts against each.
                within = ratio < special.chdtri(1, 0.1)
                if fraction:
                    more = f"{np.mean(within | (estimate > fraction)):.1%}; mean {np.nanmean(estimate):.2%}"
                else:
                    more = f"{1 - np.mean(within | (estimate <= 0)):.1%}"
                cells.append(f"**{np.mean(ratio < special.chdtri(1, 0.05)):.1%}**; {more}")
            rows.append([name, f"{fraction:.0%}", *cells])
            print(rows[-1], flush=True)
    publish(PAGE, "coverage", markdown(["Background", "Signal", *COLUMNS], rows))


def whole_fits(count):
    """The calls that a user makes, each sample with knots of its own. A limit costs as much as ten fits."""
    rows = []
    for model, shapes, each in (("smooth", 3, 4 * count), ("control", 4, count)):
        found = {name: [] for name in ("none", "some", "significance", "limit")}
        for k, shape in enumerate(list(BACKGROUNDS.values())[:shapes]):
            rng = np.random.default_rng([k, 1])
            for j in range(each):
                none, some = (fitted(model, *binned(shape, fraction, rng)) for fraction in (0, 0.05))
                found["none"].append(0 in none.interval("signal"))
                found["some"].append(0.05 in some.interval("signal"))
                if j < each // 2:
                    found["significance"].append(not none.significance("signal").local_p > 0.05)
                if j < each // 8:
                    found["limit"].append(some.limit("signal").upper >= 0.05)
        rows.append([COLUMNS[model == "control"], *(f"{sum(right)} of {len(right)}" for right in found.values())])
        print(rows[-1], flush=True)
    header = ["Background", "Covers 0%", "Covers 5%", "p < 0.05 with no signal", "The limit covers 5%"]
    publish(PAGE, "whole", markdown(header, rows))


def speed():
    rows = []
    for events in (5000, 50_000, 500_000):
        x, control = experiment(BACKGROUNDS["threshold"], 0.05, np.random.default_rng(events), events)
        cells = []
        for model in MODELS:
            start = time.process_time()
            fitted(model, x, control).summary()
            cells.append(f"{time.process_time() - start:.2f}")
        rows.append([f"{events:,}", *cells])
    publish(PAGE, "speed", markdown(["Events", *COLUMNS], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore", wilks.WilksWarning)
    if options.accuracy:
        coverage(1000)
        whole_fits(60)
    if options.speed:
        speed()
