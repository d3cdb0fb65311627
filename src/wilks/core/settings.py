"""Settings that belong to the whole process, borrowed safely by any number of threads."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

Value = TypeVar("Value")
#: This thread is a worker's, whose pool already has one for each core.
IN_POOL = ContextVar("in_pool", default=False)
_HEARD: ContextVar[list[Warning] | None] = ContextVar("heard", default=None)


@contextlib.contextmanager
def setting(variable: ContextVar[Value], value: Value) -> Iterator[Value]:
    """Give a variable a value for a while, in this thread alone."""
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


class _Shared:
    """The first thread to enter makes a change, and the last to leave undoes it."""

    def __init__(self, change: Callable[[], contextlib.AbstractContextManager[Any]]) -> None:
        self._change, self._lock, self._users, self._undo = change, threading.Lock(), 0, contextlib.ExitStack()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@functools.cache
def _blas(with_scipy: bool) -> Any:
    """The libraries that are loaded. SciPy brings one of its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_SERIAL_BLAS = _Shared(lambda: _blas("scipy.linalg" in sys.modules).limit(limits=1))


def serial_blas() -> contextlib.AbstractContextManager[None]:
    """Keep BLAS to one thread while ours run: the two kinds together are several times slower than either.

    So are the threads of NumPy's BLAS and of SciPy's, when small problems call them by turns.
    """
    return _SERIAL_BLAS


def cores() -> int:
    """How many threads a pass may use."""
    if IN_POOL.get():
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def _diverted() -> Iterator[None]:
    usual = warnings.showwarning

    def show(message: Any, *rest: Any) -> None:
        heard = _HEARD.get()
        usual(message, *rest) if heard is None else heard.append(message)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", module=r"(sklearn|scipy|numpy|wilks)\b")
        warnings.showwarning = show  # type: ignore[assignment]
        yield


_DIVERTED = _Shared(_diverted)


@contextlib.contextmanager
def overheard() -> Iterator[list[Warning]]:
    """Collect the warnings that other libraries give in this thread, in place of showing them."""
    heard: list[Warning] = []
    with _DIVERTED, setting(_HEARD, heard):
        yield heard
