"""Time every public call and command on a small input, a large one and one ten times larger; write docs/growth.md.

    python -m benchmarks.growth [--only PATTERN]

With --only, the rows are printed and the docs are left alone.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
import time
import warnings

from benchmarks.jobs.calls import CALLS, COMMANDS, FOLDER
from benchmarks.pages import ROOT, markdown, publish
from benchmarks.speed import machine, spelled


def three(sizes):
    return (*sizes, 10 * sizes[1])


def measure(name):
    """In this process, smallest first: each size's seconds, and the process's peak kilobytes by its end."""
    warnings.simplefilter("ignore")
    sizes, case = CALLS[name]
    found = []
    for n in three(sizes):
        run = case(n)
        begin = time.perf_counter()
        run()
        found.append((time.perf_counter() - begin, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
    return found


def call(name):
    words = [sys.executable, "-m", "benchmarks.growth", "--measure", name]
    return json.loads(subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def command(name):
    sizes, make, words = COMMANDS[name]
    return [timed(name, make, words, n) for n in three(sizes)]


def timed(name, make, words, n):
    """One command in a process of its own. One that reads no table reads the fit that `fit` saves."""
    if make is None:
        timed("fit", *COMMANDS["fit"][1:], n)
    else:
        make(n).to_csv(FOLDER / "table.csv", index=False, float_format="%.6g")
    # A child's peak starts from its parent's size, so a small process in between starts the command and reports.
    words = [sys.executable, "-m", "wilks", name, "saved.json" if make is None else "table.csv", *words]
    done = subprocess.run([sys.executable, "-c", _WATCH, *words], cwd=FOLDER, capture_output=True, text=True)
    seconds, peak, code = json.loads(done.stdout)
    if code not in (0, 4):
        raise SystemExit(f"wilks {name} failed on {n:,} rows: {done.stderr}")
    return seconds, peak


_WATCH = """
import resource, subprocess, sys, time
begin = time.perf_counter()
code = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print([time.perf_counter() - begin, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, code])
"""


def rows(cases, run, only):
    for name, (sizes, *_) in cases.items():
        if re.search(only, f"{run.__name__} {name}"):
            seconds, peaks = zip(*run(name))
            memory = " / ".join(f"{peak / 1024:,.0f}" for peak in peaks[1:])
            row = [
                name,
                f"{sizes[0]:,} / {sizes[1]:,}",
                *map(spelled, seconds),
                f"{seconds[2] / seconds[1]:.1f}x",
                memory,
            ]
            print(" | ".join(row), flush=True)
            yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern, such as 'call fit:' or 'command peak'")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    FOLDER.mkdir(exist_ok=True)
    os.environ["MPLBACKEND"] = "agg"
    if options.measure:
        print(json.dumps(measure(options.measure)))
        return
    header = ["Sizes", "Small", "Large", "Ten times", "Growth", "Peak MB"]
    for marker, cases, run in (("calls", CALLS, call), ("commands", COMMANDS, command)):
        table = markdown([run.__name__.title(), *header], list(rows(cases, run, options.only)))
        if not options.only:
            publish("docs/growth.md", marker, f"{table}\n\nMeasured on {machine()}")


if __name__ == "__main__":
    main()
