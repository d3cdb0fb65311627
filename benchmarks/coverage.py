"""Measure how often the default interval covers, beside statsmodels, and write docs/coverage.md and the README.

    python -m benchmarks.coverage [--distributions] [--only PATTERN] [--samples N]

--distributions runs the second set of designs in place of the first.
With another option, the table is printed and the docs are left alone.
"""

import argparse
import re
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.designs import CORE, MORE
from benchmarks.distribution_designs import DISTRIBUTIONS
from benchmarks.pages import markdown, publish

LEVELS = (0.68, 0.95, 0.99)
DESIGNS = {design.name: design for design in (*CORE, *MORE, *DISTRIBUTIONS)}
SAMPLES = dict.fromkeys(CORE, 4000) | dict.fromkeys(MORE, 2000) | dict.fromkeys(DISTRIBUTIONS, 1000)


def simulate(name, count):
    """Hits and widths, each (count, 3 methods, levels). A fit that raises, or an unknown end, is a miss."""
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    ends, truths = np.full((count, 3, len(LEVELS), 2), np.nan), np.empty((count, 1, 1))
    for k in range(count):
        sample = DESIGNS[name].draw(np.random.default_rng([zlib.crc32(name.encode()), k]))
        truths[k], ours = sample.truth, sample.ours()
        ends[k, 0] = [ours(level) for level in LEVELS]
        try:
            if sample.peer:
                ends[k, 1:] = [[interval(level) for level in LEVELS] for interval in sample.peer()]
        except (np.linalg.LinAlgError, ValueError):
            pass
    return (ends[..., 0] <= truths) & (truths <= ends[..., 1]), ends[..., 1] - ends[..., 0]


def median_width(widths):
    """The median, and its relative Monte Carlo error from the order statistics round it."""
    widths = np.sort(np.nan_to_num(widths, nan=np.inf, posinf=np.inf))
    middle, reach = len(widths) // 2, int(np.sqrt(len(widths)))
    return widths[middle], (widths[middle + reach] - widths[middle - reach]) / 4 / widths[middle]


def cell(hits, widths=None):
    rate = hits.mean()
    text = f"{100 * rate:.1f} ({100 * np.sqrt(rate * (1 - rate) / len(hits)):.1f})"
    return text if widths is None else f"{text}, {median_width(widths)[0]:.3g}"


def row(design, hits, widths, level):
    peers = [cell(hits[:, k, level], widths[:, k, level]) if hits[:, k].any() else "" for k in (1, 2)]
    return [design.name, design.words, cell(hits[:, 0, level], widths[:, 0, level]), *peers]


def shortfalls(design, hits, widths):
    """What a core design owes at 95%: coverage of 94% (92% for the lognormal mean), at no more than its width."""
    goal, rate = 0.92 if design.name == "lnmean_30" else 0.94, hits[:, 0, 1].mean()
    if rate < goal - 2 * np.sqrt(goal * (1 - goal) / len(hits)):
        yield f"{design.name} covers {rate:.1%}"
    width, error = median_width(widths[:, 0, 1])
    if width > design.widest[0] * (1 + 3 * np.hypot(error, design.widest[1])):
        yield f"{design.name} has width {width:.3g}, above {design.widest[0]}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--samples", type=int)
    parser.add_argument("--distributions", action="store_true")
    options = parser.parse_args()
    chosen = DESIGNS.values() if options.only else DISTRIBUTIONS if options.distributions else (*CORE, *MORE)
    designs = [design for design in chosen if re.search(options.only, design.name)]
    counts = [options.samples or SAMPLES[design] for design in designs]
    results, problems = {}, []
    with ProcessPoolExecutor() as pool:
        for design, result in zip(designs, pool.map(simulate, [design.name for design in designs], counts)):
            results[design.name] = result
            problems += shortfalls(design, *result) if design.widest else []
            print(design.name, *(" | ".join(row(design, *result, k)[2:]) for k in (1, 0, 2)), sep=" || ", flush=True)
    print("\n".join(problems) or "Every core design meets its coverage and width.")
    if options.only or options.samples:
        return
    if options.distributions:
        rows = [[d.name, d.words, *(row(d, *results[d.name], k)[2] for k in (1, 0, 2))] for d in designs]
        publish(
            "docs/coverage.md", "distributions", markdown(["Design", "Target and truth", "95%", "68%", "99%"], rows)
        )
        return

    def table(chosen, level):
        header = ["Design", "Target and truth", "wilks default", "statsmodels default", "statsmodels robust"]
        return markdown(header, [row(design, *results[design.name], level) for design in chosen])

    publish("README.md", "coverage", table(CORE, 1))
    sections = [f"### {100 * LEVELS[k]:g}% intervals\n\n{table(designs, k)}" for k in (1, 0, 2)]
    publish("docs/coverage.md", "coverage", "\n\n".join(sections))


if __name__ == "__main__":
    main()
