"""The same calls with and without JAX's GPU, each in a process of its own: ``python -m benchmarks.gpu``."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.pages import markdown


def peak(x, share, mean, sd, scale):
    """A normal peak on an exponential."""
    normal = np.exp(-0.5 * ((x - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
    return np.log(share * normal + (1 - share) * np.exp(-x / scale) / scale)


def simulate(rng, share, mean, sd, scale, n=1_000_000):
    return np.where(rng.random(n) < share, rng.normal(mean, sd, n), rng.exponential(scale, n))


def measured(scale):
    """For each job, its seconds and some of its results in standard errors."""
    import wilks
    from wilks import dist

    bounds = {"share": (0, 1), "sd": (0, None), "scale": (0, None)}
    model, found = (
        wilks.Likelihood(peak, {"share": 0.2, "mean": 24, "sd": 2, "scale": 20}, bounds=bounds, simulate=simulate),
        {},
    )

    def timed(name, work, fit=None):
        began = time.perf_counter()
        result = work()
        seconds, fit = time.perf_counter() - began, fit or result
        values = result.params if hasattr(result, "params") else result[["lower", "upper"]].T
        found[name] = seconds, np.ravel(values.head(100) / fit.se("observed")).tolist()
        print(name, round(seconds, 2), file=sys.stderr, flush=True)
        return result

    x = simulate(np.random.default_rng(1), 0.1, 25, 1.5, 30, n := int(1e8 * scale))
    timed(f"`Likelihood` fit, {n:,} events, first call", lambda: wilks.fit(model, x))
    fit = timed("the same again", lambda: wilks.fit(model, x))
    timed("its four profile intervals", lambda: fit.table(method="profile"), fit)
    timed("its default intervals", fit.table, fit)
    fit = wilks.fit(model, x[:1_000_000])
    timed("200 bootstrap refits of 1,000,000 events", lambda: fit.bootstrap(200), fit)
    timed("200 toys of 1,000,000 events", lambda: fit.toys(200), fit)
    shape = dist.Extended(signal=dist.Normal(), background=dist.Exponential(), window=(0, 60))
    fit = wilks.fit(shape, x[x < 60][:5000])
    timed(f"{int(1e5 * scale):,} toys of `dist.Extended`, 5,000 events", lambda: fit.toys(int(1e5 * scale)), fit)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        timed("the same on a process pool, with its start", lambda: fit.toys(int(1e5 * scale), executor=pool), fit)
    return found


def main(scale="1"):
    def run(**environment):
        command = [sys.executable, "-m", "benchmarks.gpu", scale, "here"]
        return json.loads(subprocess.check_output(command, env=os.environ | environment))

    with_gpu, without = run(), run(JAX_PLATFORMS="cpu")
    rows = [
        [name, f"{slow:.3g}", f"{fast:.3g}", f"{slow / fast:.1f}", f"{np.nanmax(np.abs(np.subtract(a, b))):.0e}"]
        for name, (fast, a), (slow, b) in zip(with_gpu, with_gpu.values(), without.values())
    ]
    print(markdown(["Job", "Processor, s", "With the GPU, s", "Ratio", "Largest difference, in se"], rows))


if __name__ == "__main__":
    print(json.dumps(measured(float(sys.argv[1])))) if "here" in sys.argv else main(*sys.argv[1:])
