"""Where JAX runs: on a GPU if it has one, else on the processor, and nowhere in a process that was forked from it."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from wilks.core.settings import IN_POOL

_FORKED: list[bool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _FORKED.append("jax" in sys.modules))


def usable() -> bool:
    """JAX's threads do not survive a fork, and it would wait for them for ever."""
    if any(_FORKED) and IN_POOL.get():
        raise concurrent.futures.BrokenExecutor(
            "This fit uses JAX, which cannot run in a forked process. Give the pool "
            "mp_context=multiprocessing.get_context('spawn')."
        )
    return not any(_FORKED)


def gpu(size: int) -> Any:
    """JAX's GPU, if it has one with room for so many bytes. Other accelerators have no double precision."""
    import jax

    device = jax.devices()[0]
    roomy = device.platform == "gpu" and 2 * size < (device.memory_stats() or {}).get("bytes_limit", float("inf"))
    return device if roomy else None


@contextlib.contextmanager
def on(device: Any) -> Iterator[None]:
    """Double precision on this device, or with None on the processor, for this thread alone."""
    import jax

    with jax.enable_x64(True), jax.default_device(device or "cpu"):
        yield
