"""Data larger than memory (--accuracy), and toys on one worker and on two (--speed). The first needs Linux."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import wilks
from benchmarks.pages import main, markdown, publish
from wilks import dist

CAP, COLUMNS, FILE_ROWS = 800 * 2**20, 20, 500_000
FIT = """
import json, resource, sys, time
folder, cap, cluster = sys.argv[1], int(sys.argv[2]), sys.argv[3] or None
if cap:
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
import pandas, wilks
began = time.perf_counter()
fit = wilks.fit("y ~ . - shop", folder if cap else pandas.read_parquet(folder), family="binomial", cluster=cluster)
ends = [*fit.table()[["estimate", "lower", "upper"]].to_numpy().ravel()]
seconds = time.perf_counter() - began
ends += fit.interval("x0", method="profile")
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([ends, seconds, peak / 1024]))
"""


def write(folder, files):
    for k in files:
        rng = np.random.default_rng(k)
        x = rng.normal(size=(COLUMNS, FILE_ROWS))
        table = {f"x{j}": column for j, column in enumerate(x)}
        table["y"] = 1 * (rng.logistic(size=FILE_ROWS) < np.linspace(-0.5, 0.5, COLUMNS) @ x + 0.2 * (k % 3))
        table |= {"region": np.full(FILE_ROWS, "abc"[k % 3]), "shop": rng.integers(1000, size=FILE_ROWS)}
        pd.DataFrame(table).to_parquet(Path(folder, f"{k:03}.parquet"), use_dictionary=["region", "shop", "y"])


def accuracy(_):
    """Arrow's allocator would reserve a gigabyte of addresses, which the cap would count though they are not used."""
    environment = os.environ | {"MIMALLOC_ARENA_RESERVE": "32MiB"}
    rows, done = [], 0
    with tempfile.TemporaryDirectory() as folder:
        for files, cluster in ((4, ""), (42, ""), (42, "shop")):
            write(folder, range(done, done := files))
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
            (parted, slow, low), (whole, quick, high) = (
                json.loads(subprocess.check_output([sys.executable, "-c", FIT, folder, cap, cluster], env=environment))
                for cap in (str(CAP), "0")
            )
            job = f"{files * FILE_ROWS:,} rows, {size / CAP:.1f} times the cap" + ", 1,000 clusters" * bool(cluster)
            gap = np.abs(np.subtract(parted, whole)).max()
            rows.append([job, f"{slow:.0f} s, {low:,.0f} MB", f"{quick:.0f} s, {high:,.0f} MB", f"{gap:.0e}"])
            print(rows[-1], flush=True)
    publish("docs/scaling.md", "large", markdown(["Data", "From Parquet", "In memory", "Largest difference"], rows))


def speed():
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    from distributed import Client, LocalCluster

    shapes = {"signal": dist.Normal(125, 1.5), "background": dist.Exponential(30), "window": (100, 160)}
    masses = dist.Extended(**shapes, yields={"signal": 200, "background": 5000}).sample()
    fit = wilks.fit(dist.Extended(signal=dist.Normal(), background=dist.Exponential(), window=(100, 160)), masses)

    def seconds(executor):
        fit.toys(4000, executor=executor)
        times = []
        for _ in range(3):
            began = time.perf_counter()
            fit.toys(20_000, executor=executor)
            times.append(time.perf_counter() - began)
        return min(times)

    def on_dask(count):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=count, **options) as cluster, Client(cluster) as client:
            return seconds(client)

    def in_pool(count):
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
            return seconds(pool)

    # Dask leaves its settings in this process's environment, so it comes last.
    local, times = seconds(None), {"`ProcessPoolExecutor`": [in_pool(1), in_pool(2)], "Dask": [on_dask(1), on_dask(2)]}
    os.environ.update(MALLOC_TRIM_THRESHOLD_=str(2**28), MALLOC_MMAP_THRESHOLD_=str(2**25))
    times["Dask, with those settings"] = [on_dask(1), on_dask(2)]
    rows = [[name, f"{one:.2f}", f"{two:.2f}", f"{one / two:.2f}"] for name, (one, two) in times.items()]
    rows.append(["None", f"{local:.2f}", "", ""])
    publish("docs/scaling.md", "workers", markdown(["Executor", "One worker, s", "Two, s", "Ratio"], rows))


if __name__ == "__main__":
    main(__doc__, accuracy, speed, 0)
