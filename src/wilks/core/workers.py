"""One function over many items, here or on an executor's workers, with the results in order."""

from __future__ import annotations

import collections
import concurrent.futures
import contextvars
import functools
import itertools
import pickle
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from wilks.core.settings import IN_POOL, serial_blas
from wilks.errors import Note, WilksError, quietly, warn

Item = TypeVar("Item")
Result = TypeVar("Result")
#: How many tasks are handed over before the first result is awaited.
_AHEAD = 512
# Dask warns of a task larger than 10 MB.
_PIECE = 8_000_000


def checked_executor(executor: Any) -> Any:
    """None, or something that can be given tasks."""
    if executor is not None and (isinstance(executor, type) or not callable(getattr(executor, "submit", None))):
        raise WilksError(
            "executor= takes a concurrent.futures executor, such as ProcessPoolExecutor(), or a Dask Client; got "
            f"{executor!r}."
        )
    return executor


def mapped(work: Callable[[Item], Result], items: Sequence[Item], executor: Any) -> Generator[Result, None, None]:
    """``work(item)`` for each item. Dask repeats a lost worker's tasks; what an executor fails to do is done here."""
    done = 0
    if executor is not None:
        try:
            for result in _submitted(work, items, executor):
                yield result
                done += 1
            return
        except WilksError:
            raise
        except Exception as error:  # each kind of executor has its own
            reason = f"{type(error).__name__}: {error}"
        if done < len(items):
            # If the work itself is at fault, it raises again here.
            result = work(items[done])
            text = f"The executor failed, so the rest ran in this process. The answer is the same. {reason}"
            warn([Note("executor_failed", text)])
            yield result
            done += 1
    yield from map(work, items[done:])


def _submitted(work: Callable[[Item], Result], items: Iterable[Item], executor: Any) -> Generator[Result, None, None]:
    submit = _submitter(work, executor)
    futures = map(submit, items)
    pending: collections.deque[Any] = collections.deque()
    try:
        pending.extend(itertools.islice(futures, _AHEAD))
        while pending:
            yield pending[0].result()
            pending.popleft()
            pending.extend(itertools.islice(futures, 1))
    finally:
        for future in pending:
            future.cancel()


def _submitter(work: Callable[[Any], Any], executor: Any) -> Callable[[Any], Any]:
    if isinstance(executor, concurrent.futures.ThreadPoolExecutor):
        return lambda item: executor.submit(as_task, work, item)
    import cloudpickle

    try:
        packed = cloudpickle.dumps(work)
    except (AttributeError, TypeError, ValueError, pickle.PicklingError) as error:
        raise WilksError(
            f"The model cannot be sent to another process: {error}. Use a ThreadPoolExecutor, or let the function "
            "make that object itself."
        ) from None
    if not hasattr(executor, "scatter"):
        return functools.partial(executor.submit, _unpacked_task, [packed])
    # Each worker gets these once. Unlike scattered data, they outlive the worker that holds them.
    pieces = [executor.submit(bytes, packed[k : k + _PIECE], pure=False) for k in range(0, len(packed), _PIECE)]
    return functools.partial(executor.submit, _unpacked_task, pieces, pure=False)


def _unpacked_task(pieces: list[bytes], item: Any) -> Any:
    return as_task(pickle.loads(b"".join(pieces)), item)


def as_task(work: Callable[[Item], Result], item: Item) -> Result:
    """Run as a worker should: quietly, in one thread, and with no executor inherited through a fork."""

    def alone() -> Result:
        IN_POOL.set(True)
        with quietly(), serial_blas(), np.errstate(all="ignore"):
            return work(item)

    return contextvars.Context().run(alone)
