"""Calls from several threads, the settings of the process, and memory over many fits."""

import gc
import sys
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info

import wilks
from tests.support import NORMAL, table
from wilks import dist
from wilks.core.traced import TRACED_ROWS

DATA = table(200)
MANY = np.random.default_rng(0).normal(size=2 * TRACED_ROWS)


def settings():
    import jax

    blas = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    state = np.random.get_state()[1].tolist()  # noqa: NPY002
    numpy = np.geterr(), np.get_printoptions(), state
    return numpy, dict(jax.config.values), blas, dict(matplotlib.rcParams), list(warnings.filters), warnings.showwarning


def test_threads_get_the_same_answers_and_leave_no_setting_changed():
    from scipy import stats
    from sklearn.linear_model import Ridge

    def shared():
        return wilks.fit("count ~ x + g", DATA, family="negative_binomial")

    calls = [
        lambda fit: fit.table(method="profile"),
        lambda fit: fit.coverage(2, methods=["auto"]),
        lambda fit: fit.report(checks=False),
        lambda _: wilks.fit(NORMAL, MANY).params,
        lambda _: wilks.fit("amount ~ s(x)", DATA).params,
        lambda _: wilks.fit("amount ~ .", DATA, penalty=wilks.Lasso(0.05)).table(),
        lambda _: wilks.rank(DATA["amount"], [dist.Gamma(), stats.fisk]),
        lambda _: wilks.density(DATA["x"])([0.5, 1.0]),
        lambda _: wilks.learn("amount ~ x", DATA, Ridge()).predict(DATA),
    ]
    expected = [call(shared()) for call in calls]
    before, fit, interval = settings(), shared(), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(6) as pool:
            found = list(pool.map(lambda call: call(fit), [call for call in calls for _ in range(2)]))
    finally:
        sys.setswitchinterval(interval)
    for k, result in enumerate(found):
        assert pd.DataFrame([result] if isinstance(result, str) else result).equals(
            pd.DataFrame([expected[k // 2]] if isinstance(result, str) else expected[k // 2])
        ), k // 2
    assert settings() == before


@pytest.mark.parametrize(("rows", "count"), [(30, 300), (TRACED_ROWS, 20)])
def test_fresh_functions_leave_nothing_behind(rows, count):
    def fit(k):
        held = MANY[:rows] + k
        return wilks.fit(wilks.Likelihood(lambda x, mu: -((x - mu) ** 2) / 2 + 0 * held, {"mu": 0}), MANY[:rows]).params

    def left(first, last):
        for k in range(first, last):
            fit(k)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    fit(0)
    tracemalloc.start()
    try:
        before, after = left(0, 10), left(10, count)
    finally:
        tracemalloc.stop()
    assert after - before < 100_000
