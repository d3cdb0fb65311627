"""Time wilks and its peers side by side, check that their answers agree, and write docs/speed.md.

    python -m benchmarks.speed [--table NAME] [--only TEXT] [--no-peers]

--table runs another of the tables in place of the first.
With another option, the table is printed and the docs are left alone.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np

from benchmarks.jobs import curves, distributions, files, likelihoods, refits, regressions, startup
from benchmarks.pages import ROOT, markdown, publish

TABLES = {
    "speed": [*likelihoods.JOBS, *curves.JOBS, *regressions.JOBS, *startup.JOBS],
    "distributions": distributions.JOBS,
    "refits": refits.JOBS,
    "files": files.JOBS,
}
JOBS = [job for jobs in TABLES.values() for job in jobs]
#: Set-ups that most users have, which are shown even when they are not the fastest.
USUAL = ("iminuit (NumPy)", "iminuit (its cost class, numba-stats)", "pandas, statsmodels by formula")
PACKAGES = ("numpy", "scipy", "jax", "iminuit", "numba", "lmfit", "glum", "statsmodels", "scikit-learn")


def measure(job, name):
    """Run one contender in this process: its first call, then the best of a few seconds of warm calls."""
    warnings.simplefilter("ignore")
    data = job.data()
    run = {"wilks": job.ours, **job.peers, **job.beside}[name](data)
    if getattr(run, "times_itself", False):
        answers, seconds = run()
    else:
        seconds = []
        while len(seconds) < 2 or (sum(seconds[1:]) < 2.5 and len(seconds) < 300):
            begin = time.perf_counter()
            answers = run()
            seconds.append(time.perf_counter() - begin)
    memory = None
    if name == "wilks" and hasattr(data, "memory_usage") and len(data) >= 1e6:
        tracemalloc.start()
        run()
        memory = (tracemalloc.get_traced_memory()[1], int(data.memory_usage().sum()))
    return {"first": seconds[0], "warm": min(seconds[1:]), "answers": answers.tolist(), "memory": memory}


def in_new_process(index, name):
    command = [sys.executable, "-m", "benchmarks.speed", "--measure", str(index), name]
    return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def spelled(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def row(index, job, with_peers):
    """One line of the table, and whether the answers agree."""
    ours = in_new_process(index, "wilks")

    def times(result):
        return spelled(result["warm"]) + ("" if job.fresh else f" ({spelled(result['first'])})")

    extras = [f"{name}: {times(in_new_process(index, name))}" for name in job.beside]
    if ours["memory"]:
        extras.append(
            f"peak memory {ours['memory'][0] / 1e6:.0f} MB beside a table of {ours['memory'][1] / 1e6:.0f} MB"
        )
    if not (with_peers and job.peers):
        return [job.work, job.model, times(ours), "", "", "", "", "", "; ".join(extras)], True
    peers = {name: in_new_process(index, name) for name in job.peers}
    mine = np.array(ours["answers"])
    gaps = {name: np.max(np.abs(peer["answers"] - mine) / ((mine[1] - mine[0]) / 2)) for name, peer in peers.items()}
    name = min(peers, key=lambda name: (not gaps[name] <= job.tolerance, peers[name]["warm"]))
    best, gap = peers[name], gaps[name]
    ratio = best["warm"] / ours["warm"]
    extras += [f"{usual}: {times(peers[usual])}" for usual in USUAL if usual in peers and usual != name]
    verdict = f"{job.goal:g}x" + ("" if ratio >= job.goal else ", **missed**")
    return [
        job.work,
        job.model,
        times(ours),
        name,
        times(best),
        f"{ratio:.1f}x",
        verdict,
        f"{gap:.0e}",
        "; ".join(extras),
    ], gap <= job.tolerance


def machine():
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    return (
        f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}), Python "
        f"{platform.python_version()}, {versions}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the jobs whose description matches this pattern")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--table", choices=TABLES, default="speed")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(JOBS[int(options.measure[0])], options.measure[1])))
        return
    rows, disagreements = [], []
    for index, job in enumerate(JOBS):
        chosen = options.only or job in TABLES[options.table]
        if chosen and re.search(options.only, f"{job.work}, {job.model}"):
            line, agree = row(index, job, not options.no_peers)
            print(" | ".join(line), flush=True)
            rows.append(line)
            disagreements += [] if agree else [f"{job.work}, {job.model}"]
    if disagreements:
        raise SystemExit("The answers differ in: " + "; ".join(disagreements))
    if not (options.only or options.no_peers):
        header = ["Work", "Model", "wilks", "Fastest peer", "Its time", "Ratio", "Goal", "Difference", "Also"]
        publish("docs/speed.md", options.table, f"{markdown(header, rows)}\n\nMeasured on {machine()}")


if __name__ == "__main__":
    main()
