"""Change points: false alarms, power and coverage by simulation, and times beside ruptures."""

import time

import numpy as np
from scipy.signal import lfilter

import wilks
from benchmarks.pages import main, markdown, publish

PAGE = "docs/change-points.md"
#: The correlation, and the degrees of freedom of the innovations.
NOISES = {"normal": (0, None), "t(3)": (0, 3), "AR 0.4": (0.4, None), "AR 0.7": (0.7, None), "AR 0.7, t(3)": (0.7, 3)}
BLURRED = "AR 0.7 + error"


def noise(name, n, rng):
    """A stationary series of variance one. If it is blurred, half of that is independent error."""
    if name == BLURRED:
        return (noise("AR 0.7", n, rng) + rng.normal(size=n)) / np.sqrt(2)
    rho, df = NOISES[name]
    shocks = rng.standard_t(df, n + 50) * np.sqrt(1 - 2 / df) if df else rng.normal(size=n + 50)
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[50:]


def steps(levels, lengths):
    """A piecewise constant signal."""
    return np.repeat(np.array(levels, float), lengths)


def search(kind, signal, name, rng):
    """The defaults' answer for one sample. Counts have a mean that the noise, within bounds, multiplies."""
    e = noise(name, len(signal), rng)
    if kind == "trend":
        return wilks.changepoints("y ~ t", {"y": signal + e, "t": np.arange(len(e))})
    if kind == "slope":
        x = rng.normal(size=len(e))
        return wilks.changepoints("y ~ x", {"y": signal * x + e, "x": x})
    if kind == "rate":
        return wilks.changepoints(rng.poisson(signal * np.exp(0.3 * e.clip(-5, 5))), kind=kind)
    return wilks.changepoints(signal * e if kind == "variance" else signal + e, kind=kind)


def false_alarms(kind, name, n, samples, rng):
    """The share of samples without a change in which one is found."""
    return np.mean([bool(search(kind, np.full(n, 5.0), name, rng).locations) for _ in range(samples)])


def coverage(kind, signal, name, samples, rng):
    """How often the number of changes is right; then, the intervals' coverage and median width; and `held`."""
    truth = np.flatnonzero(np.diff(signal)) + 1
    found = [search(kind, signal, name, rng).intervals for _ in range(samples)]
    pairs = [pair for sets in found if len(sets) == len(truth) for pair in zip(truth, sets)]
    width = np.median([one.upper - one.lower + 1 for _, one in pairs])
    return len(pairs) / len(truth) / samples, np.mean([at in one for at, one in pairs]), width, held(found, truth)


def held(found, truth):
    """The share of all intervals that hold some true change, whether or not their number is right."""
    return np.mean([any(at in one for at in truth) for sets in found for one in sets])


def peer(y, penalty):
    """ruptures' fastest exact method."""
    import ruptures

    return ruptures.KernelCPD("linear", min_size=5).fit(y).predict(pen=penalty)[:-1]


def _alarm_table(samples, rng):
    jobs = [("mean", 100, 4 * samples), ("mean", 300, 2 * samples), ("mean", 1000, 2 * samples)]
    jobs += [("mean", 10_000, samples)]
    jobs += [(kind, n, samples) for kind in ("variance", "rate", "distribution", "trend") for n in (100, 500)]
    for kind, n, count in jobs:
        shares = [f"{false_alarms(kind, name, n, count, rng):.1%}" for name in (*NOISES, BLURRED)]
        yield [kind, f"{n:,}", f"{count:,}", *shares]


def _coverage_table(samples, rng):
    designs = {
        "mean, 0.5 sd at 250 of 600": ("mean", steps([0, 0.5], [250, 350])),
        "mean, 1 sd at 120 of 200": ("mean", steps([0, 1], [120, 80])),
        "mean, 2 sd at 35 of 100": ("mean", steps([0, 2], [35, 65])),
        "mean, 3 changes of 2 to 5 sd in 400": ("mean", steps([0, 5, 2, 4], [70, 90, 130, 110])),
        "variance, sd doubles at 140 of 300": ("variance", steps([1, 2], [140, 160])),
        "rate, 4 to 7 at 90 of 200": ("rate", steps([4, 7], [90, 110])),
        "distribution, 1.5 sd at 170 of 300": ("distribution", steps([0, 1.5], [170, 130])),
        "slope, 1 to 2.5 at 110 of 200": ("slope", steps([1, 2.5], [110, 90])),
    }
    for label, (kind, signal) in designs.items():
        count = samples * (2 if kind == "mean" else 1)
        found = [coverage(kind, signal, name, count, rng) for name in ("normal", "t(3)", "AR 0.7")]
        yield [label, *(f"{one:.1%} / {every:.1%} ({right:.0%}, {width:.0f})" for right, one, width, every in found)]


def _power_table(samples, rng):
    designs = {
        "No change in 300": steps([0], [300]),
        "0.8 sd at 60 of 150": steps([0, 0.8], [60, 90]),
        "3 sd for 12 rows of 400": steps([0, 3, 0], [150, 12, 238]),
        "Staircase: 7 steps of 2 sd, every 25": steps(2 * np.arange(8), 25),
        "29 changes of 2 sd, every 30": steps([0, 2] * 15, 30),
        "11 changes of 4 sd, every 8": steps([0, 4] * 6, 8),
    }
    for label, signal in designs.items():
        truth = np.flatnonzero(np.diff(signal)) + 1
        for name in ("normal", "t(3)", "AR 0.4", "AR 0.7"):
            series = [signal + noise(name, len(signal), rng) for _ in range(samples // 4)]
            found = [wilks.changepoints(y) for y in series]
            ours = _scored([one.locations for one in found], truth)
            share = f"{held([one.intervals for one in found], truth):.0%}" if len(truth) else ""
            theirs = [peer(y, 2 * np.log(len(y)) * (np.median(np.abs(np.diff(y))) / 0.9539) ** 2) for y in series]
            yield [label, name, *ours, share, *_scored(theirs, truth)]


def _scored(answers, truth):
    errors = [np.abs(found - truth).mean() for found in answers if len(found) == len(truth) > 0]
    counts = np.array([len(found) for found in answers]) - len(truth)
    return f"{np.mean(counts == 0):.0%}", f"{np.mean(counts > 0):.0%}", f"{np.mean(errors):.1f}" if errors else ""


def _published(marker, header, rows):
    table = []
    for row in rows:
        table.append(row)
        print(row, flush=True)
    publish(PAGE, marker, markdown(header, table))


def accuracy(samples):
    """Rewrite the tables of false alarms, coverage and power."""
    rng = np.random.default_rng(2028)
    scores = [f"{who}: {what}" for who in ("wilks", "ruptures") for what in ("right", "too many", "error")]
    _published("power", ["Signal", "Noise", *scores[:3], "wilks: held", *scores[3:]], _power_table(samples, rng))
    _published("coverage", ["Change", "normal", "t(3)", "AR 0.7"], _coverage_table(samples, rng))
    _published("alarms", ["Kind", "Rows", "Samples", *NOISES, BLURRED], _alarm_table(samples, rng))


def _timed(work, *arguments):
    """The least of up to three times, and the number of changes."""
    times = []
    while len(times) < 3 and sum(times) < 1.5:
        start = time.perf_counter()
        count = len(work(*arguments))
        times.append(time.perf_counter() - start)
    return min(times), count


def _speed_table():
    rng = np.random.default_rng(1)
    for n, changes in [(10**5, 10), (10**5, 100), (10**5, 1000), (10**5, 0), (10**6, 0), (10**6, 100), (10**6, 10**4)]:
        y, penalty = 2.0 * (np.arange(n) * (changes + 1) // n % 2) + rng.normal(size=n), 2 * np.log(n)
        ours = _timed(lambda y: wilks.changepoints(y).locations, y)
        exact = _timed(lambda y, penalty: wilks.changepoints(y, penalty=penalty).locations, y, penalty)
        # Its time grows as the rows times the length of a segment.
        theirs = _timed(peer, y, penalty) if n * n / (changes + 1) < 2e9 else None
        cells = [f"{1e3 * one[0]:,.0f} ms ({one[1]:,})" if one else "not run" for one in (ours, exact, theirs)]
        ratios = [f"{theirs[0] / one[0]:.1f}x" if theirs else "" for one in (ours, exact)]
        yield [f"{n:,}", f"{changes:,}", *cells, *ratios]


def speed():
    """Rewrite the table of times."""
    header = ["Rows", "Changes", "wilks", "wilks, exact", "ruptures", "Speed-up", "Speed-up, exact"]
    _published("speed", header, _speed_table())


if __name__ == "__main__":
    main(__doc__, accuracy, speed, 400)
