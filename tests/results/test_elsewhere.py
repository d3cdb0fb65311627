"""Refits on executors, and runs that stop and resume. Workers are real processes on loopback."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import types
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import wilks
from tests.support import DECAY, NORMAL, quiet, table
from wilks import dist
from wilks.cli import main
from wilks.core.traced import TRACED_ROWS
from wilks.core.workers import mapped
from wilks.inference import runs

DATA = table(60)
SHAPES = {"signal": dist.Normal(5, 0.3), "window": (0, 10)}
EVENTS = dist.Extended(**SHAPES, background=dist.Exponential(3), yields={"signal": 3, "background": 20}).sample()
SCAN = {"signal.mean": (4, 6)}


def logit():
    return quiet("flag ~ x", DATA, family="binomial")


def peak():
    return quiet(dist.Extended(**SHAPES, background=dist.Exponential()), EVENTS)


def own():
    return quiet(wilks.Curve(lambda t, a, tau: a * np.exp(-t / tau), {"a": 1, "tau": 1}), (DATA["x"], DATA["amount"]))


def compared(**options):
    fits = (quiet(model, DATA["amount"]) for model in (dist.Normal(), dist.Mixture(dist.Normal(), 2)))
    return wilks.compare(*fits, draws=5, **options).p_value


CALLS = {
    "toys": lambda **o: own().toys(1100, seed=3, **o).values,
    "bootstrap": lambda **o: quiet("amount ~ x", DATA, quantile=0.5).bootstrap(12, **o).values,
    "coverage": lambda **o: logit().coverage(9, **o).to_numpy(),
    "limit": lambda **o: peak().limit("signal", draws=30, **o).curve,
    "scan": lambda **o: peak().significance("signal", scan=SCAN, draws=600, **o).to_dict(),
    "check": lambda **o: logit().check(draws=50, **o).to_dict(),
    "neyman": lambda **o: logit().test("x", "neyman", draws=1010, **o).p_value,
    "multiplier": lambda **o: logit().table(method="multiplier", draws=1010, **o).to_numpy()[:, 3:6],
    "universal": lambda **o: tuple(own().interval("a", method="universal", draws=4, **o)),
    "compare": compared,
    "folds": lambda **o: wilks.partially_linear("amount ~ count | x", DATA, repeats=1, **o).table().to_numpy(),
}


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


class Counting(ThreadPoolExecutor):
    tasks = 0

    def submit(self, *arguments):
        self.tasks += 1
        return super().submit(*arguments)


@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
@pytest.mark.parametrize("name", CALLS)
def test_every_executor_gives_the_local_answer(name, client):
    with Counting(3) as threads:
        expected = CALLS[name]()
        for executor in (threads, client):
            np.testing.assert_equal(*map(np.array, (CALLS[name](executor=executor), expected)))
    assert threads.tasks


def test_the_command_line_uses_the_cluster(client, capsys):
    command, tables = ["coverage", "examples/visits.csv", "visits ~ age", "--samples", "8", "--json"], []
    before = client.cluster.scheduler.n_tasks
    for more in ([], ["--scheduler", client.scheduler.address]):
        main([*command, *more])
        tables.append(json.loads(capsys.readouterr().out))
    assert tables[0] == tables[1]
    assert client.cluster.scheduler.n_tasks > before


def test_partitions_are_summed_on_the_workers(client, monkeypatch):
    monkeypatch.setattr("wilks.models.partitioned.choice.IN_MEMORY", 0)
    frame = pd.DataFrame(DATA)
    with client.as_current():
        found = wilks.fit("amount ~ x", dd.from_pandas(frame, npartitions=2)).params
    assert_allclose(found, wilks.fit("amount ~ x", frame).params, 1e-10)


def fatal_run(marker, **options):
    """Coverage, whose simulator kills the first other process that runs it."""
    home, x = os.getpid(), DATA["x"]

    def simulate(rng):
        if os.getpid() != home and not os.path.exists(marker):
            open(marker, "w").close()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return x + rng.normal(size=60)

    return quiet("amount ~ x", DATA).coverage(16, source=simulate, truth={"x": 1}, **options)


def test_killing_a_dask_worker_changes_nothing(client, tmp_path):
    assert fatal_run(tmp_path / "killed", executor=client).equals(fatal_run(""))
    assert (tmp_path / "killed").exists()


def test_a_broken_pool_leaves_the_rest_to_this_process(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(logit().toys(20, executor=pool).values, logit().toys(20).values)
        with pytest.warns(wilks.WilksWarning, match="The executor failed"):
            assert fatal_run(tmp_path / "killed", executor=pool).equals(fatal_run(""))


def test_a_closed_pool_or_a_module_that_workers_lack_changes_nothing(client, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := types.ModuleType("only_here"))
    fit = quiet(wilks.Curve(lambda x, a: a * x * bool(module), {"a": 1}), (DATA["x"], DATA["amount"]))
    (closed := ThreadPoolExecutor()).shutdown()
    for executor, reason in ((closed, "after shutdown"), (client, "No module named 'only_here'")):
        with pytest.warns(wilks.WilksWarning, match=f"The executor failed.*{reason}"):
            assert_array_equal(fit.toys(1010, executor=executor).values, fit.toys(1010).values)
    with pytest.raises(ZeroDivisionError):
        list(mapped(lambda k: 1 / k, [1, 0], client))


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_pool_does_not_wait_for_jax():
    fit = wilks.fit(NORMAL, np.random.default_rng(0).normal(size=TRACED_ROWS))
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        with pytest.warns(wilks.WilksWarning, match="spawn"):
            assert_array_equal(fit.bootstrap(3, executor=pool).values, fit.bootstrap(3).values)
        assert_array_equal(logit().toys(20, executor=pool).values, logit().toys(20).values)


def test_what_cannot_be_sent_or_used_is_named(client):
    lock = threading.Lock()
    fit = quiet(wilks.Curve(lambda x, a: a * x * bool(lock), {"a": 1}), (DATA["x"], DATA["amount"]))
    with pytest.raises(wilks.WilksError, match="cannot be sent to another process"):
        fit.toys(executor=client)
    with pytest.raises(wilks.WilksError, match="executor= takes"):
        fit.toys(executor=4)
    with pytest.raises(wilks.WilksError, match="60 finite responses"):
        logit().coverage(source=lambda rng: [1], truth={"x": 1}, executor=client)


KILLED = """
import os, sys
from tests.support import quiet, table
from wilks.results.checkpoints import Checkpoint
add = Checkpoint.add
Checkpoint.add = lambda self, part, result: os._exit(9) if part.start == 2000 else add(self, part, result)
quiet("flag ~ x", table(60), family="binomial").toys(4000, checkpoint=sys.argv[1])
"""


def test_a_killed_run_resumes(tmp_path):
    path = tmp_path / "run.jsonl"
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == 9
    path.write_bytes(path.read_bytes()[:-100])
    assert len(wilks.merge(path).values) == 1000
    with Counting(1) as pool:
        assert_array_equal(logit().toys(4000, checkpoint=path, executor=pool).values, logit().toys(4000).values)
    assert pool.tasks == 3
    assert_array_equal(wilks.merge(path).values, logit().toys(4000).values)


@pytest.mark.filterwarnings("ignore::wilks.WilksWarning")
@pytest.mark.parametrize("name", ["bootstrap", "coverage", "limit", "scan"])
def test_each_long_call_resumes(name, tmp_path):
    path = tmp_path / "run.jsonl"
    expected, lines = CALLS[name](checkpoint=path), path.read_text().splitlines()
    path.write_text("\n".join(lines[:-1]))
    with Counting(1) as pool:
        np.testing.assert_equal(*map(np.array, (CALLS[name](checkpoint=path, executor=pool), expected)))
    assert (pool.tasks, path.read_text().splitlines()) == (1, lines)


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    path, fit = tmp_path / "run.jsonl", quiet("amount ~ x", DATA)

    def run(sd=1.0, fit=fit, **options):
        return fit.coverage(4, source=lambda r: sd * r.normal(size=60), truth={"x": 0}, checkpoint=path, **options)

    run()
    before = path.read_bytes()
    for call, message in [
        (lambda: run(seed=1), "another seed"),
        (lambda: run(level=0.9), r"other options \('level'\)"),
        (lambda: run(fit=quiet("count ~ x", DATA)), "another fit"),
        (lambda: run(sd=2), "changed model, simulator"),
        (lambda: fit.toys(checkpoint=path), "another call"),
        (lambda: wilks.merge(path), "Only toys and bootstraps"),
        (lambda: fit.toys(checkpoint="examples/visits.csv"), "not a checkpoint"),
        (lambda: fit.toys(checkpoint=tmp_path / "no" / "such"), "Cannot write"),
        (lambda: wilks.merge(fit.toys(2), fit.bootstrap(2)), "another call"),
        (lambda: wilks.merge(fit.toys(2), fit.toys(2, at={"x": 0})), "another fit"),
    ]:
        with pytest.raises(wilks.WilksError, match=message):
            call()
    assert path.read_bytes() == before


def test_runs_are_told_apart_at_any_origin_and_by_their_clusters(tmp_path):
    path, y = tmp_path / "run.jsonl", DATA["amount"] - DATA["amount"].mean()
    far = quiet("y ~ 1", {"y": y + 1e9})
    far.toys(3, checkpoint=path)
    with pytest.raises(wilks.WilksError, match="another fit"):
        far.toys(3, at={"Intercept": 1e9 + 100}, checkpoint=path)
    at_zero = (quiet("y ~ 1", {"y": y + k * 1e-14}).toys(3, seed=k) for k in (1, 2))
    assert len(wilks.merge(at_zero).values) == 6
    with pytest.raises(wilks.WilksError, match="'cluster'"):
        wilks.merge(quiet("amount ~ x", DATA, cluster=np.arange(60) % k).bootstrap(2, seed=k) for k in (10, 20))
    path.write_text(path.read_text().splitlines()[0])
    with pytest.raises(wilks.WilksError, match="nothing to merge"):
        wilks.merge(path)


def test_the_plot_counts_every_refit():
    toys = logit().toys(30)
    panels = toys.plot(ax=Figure().add_subplot()).figure.axes
    assert [(ax.get_xlabel(), sum(bar.get_height() for bar in ax.patches)) for ax in panels] == [
        ("Intercept", 30),
        ("x", 30),
    ]


def test_merged_runs_count_each_draw_once(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_DRAWS", 10)
    fit, path = quiet(DECAY, (DATA["x"], DATA["amount"])), tmp_path / "run.jsonl"
    fit.toys(15, seed=1, checkpoint=path)
    first, second = fit.toys(25, seed=1, checkpoint=path), fit.toys(5, seed=2)
    assert_array_equal(wilks.merge(path, second).values, np.vstack([first.values, second.values]))
    with pytest.warns(wilks.WilksWarning, match="Left out 5 refits"):
        assert len(wilks.merge(wilks.merge(first, second), second).values) == 30


def test_a_checkpoint_of_format_1_still_opens():
    found = wilks.merge("tests/results/saved/toys-1.jsonl")
    assert (found.kind, found.names, found.values.shape) == ("Toys", ("Intercept", "x"), (3, 2))
    assert_allclose(found.centre, logit().params)
