"""A log-likelihood with many rows, compiled by JAX into one pass for value, gradient and Hessian."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wilks.core import devices
from wilks.core.arrays import EPS, Array, blocks, diagonal, frozen, nonzero, total
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.objective import Expansion, Objective, combined
from wilks.core.tape import Program, Tape
from wilks.core.units import Units

#: From this many rows on, a fit and its intervals repay importing JAX and compiling.
TRACED_ROWS = 50_000
#: Every block has this size, padded with a valid row at weight zero, so a new n compiles nothing.
TRACED_BLOCK = 25_600
_GPU_BLOCK = 2**23
_ONES = frozen(np.ones(TRACED_BLOCK))

# Sums may be reordered, which lets them vectorise. NaN, infinity and the functions keep their meaning.
_COMPILER = {
    "xla_cpu_enable_fast_math": True,
    "xla_cpu_fast_math_honor_nans": True,
    "xla_cpu_fast_math_honor_infs": True,
    "xla_cpu_fast_math_honor_division": True,
    "xla_cpu_fast_math_honor_functions": True,
}


def _in_jax(operation: Any) -> Callable[..., Any]:
    import jax.numpy as jnp
    import jax.scipy.special

    name = operation.__name__
    if getattr(np, name, None) is operation:
        return getattr(jnp, name)
    return getattr(jax.scipy.special, {"psi": "digamma"}.get(name, name))


@functools.lru_cache(maxsize=64)
def _kernel(program: Program, free: tuple[int, ...], *, batched: bool = False) -> Callable[..., Any]:
    """Sums over a block of |ℓ|, ℓ, its gradient and the lower triangle of its Hessian, in that order.

    A ``batched`` one takes rows of numbers, and one row of weights or as many.
    """
    import jax
    import jax.numpy as jnp

    def along(function: Callable[[list[Any]], Any], k: int) -> Callable[[list[Any]], Any]:
        # One parameter at a time, so that operations which do not depend on it cost nothing.
        return lambda at: jax.jvp(lambda v: function([*at[:k], v, *at[k + 1 :]]), (at[k],), (1.0,))[1]

    def sums(numbers: Any, weights: Any, columns: list[Any]) -> Any:
        # Each argument costs time at every call, so parameters and scalar constants come as one.
        values, scalars, by_row = numbers[: program.parameters], iter(numbers[program.parameters :]), iter(columns)
        constants = [next(by_row if varies else scalars) for varies in program.by_row]

        def rows(at: list[Any]) -> Any:
            return program.run([*at, *constants], _in_jax)

        at, slopes = list(values), [along(rows, k) for k in free]
        terms = [rows(at), *(slope(at) for slope in slopes)]
        terms += [along(slope, k)(at) for j, slope in enumerate(slopes) for k in free[: j + 1]]
        terms = [jnp.where(weights > 0, weights * term, 0.0) for term in (jnp.abs(terms[0]), *terms)]
        return jnp.stack(jax.lax.reduce(terms, [0.0] * len(terms), lambda a, b: list(map(jnp.add, a, b)), (0,)))

    def each(numbers: Any, weights: Any, columns: list[Any]) -> Any:
        return jax.vmap(sums, (0, 0, None))(
            numbers, jnp.broadcast_to(weights, (len(numbers), weights.shape[1])), columns
        )

    return jax.jit(each) if batched else jax.jit(sums, compiler_options=_COMPILER)


@functools.lru_cache(maxsize=64)
def _traceable(program: Program, dtypes: tuple[np.dtype[Any], ...]) -> bool:
    import jax

    def rows(values: Any) -> Any:
        constants = [
            np.ones(2 if by_row else (), dtype if by_row else float) for by_row, dtype in zip(program.by_row, dtypes)
        ]
        return program.run([*values, *constants], _in_jax)

    try:
        with devices.on(None):
            jax.eval_shape(jax.jacfwd(jax.jacfwd(rows)), np.ones(program.parameters))
    except (AttributeError, NotImplementedError, TypeError, ValueError):
        return False
    return True


def _padded(values: Array, fill: Any, size: int) -> Array:
    if values.shape[-1] == size:
        return values
    block = np.full((*values.shape[:-1], size), fill, values.dtype)
    block[..., : values.shape[-1]] = values
    return block


def _columns(tape: Tape, rows: slice, size: int) -> list[Array]:
    """These are the tape's own arrays. JAX could hold a float32 version of one that the user has shown it."""
    return [_padded(v, v[0], size) for v in tape.on(rows) if v.ndim]


class _OnProcessor:
    """Blocks that fit the cache, a thread each, and one point at a time."""

    def __init__(self, plain: LogLikelihood, tape: Tape, free: tuple[int, ...]) -> None:
        self.weights, self.kernel = plain.weights, _kernel(tape.program, free)
        self.blocks = [(rows, _columns(tape, rows, TRACED_BLOCK)) for rows in blocks(plain.n, TRACED_BLOCK)]

    def __call__(self, numbers: Array, weights: Array | None) -> Array:
        def block(item: tuple[slice, list[Array]]) -> list[Array]:
            rows, columns = item
            w = combined(self.weights, weights, rows)
            each = _padded(_ONES[None, : rows.stop - rows.start] if w is None else w, 0.0, TRACED_BLOCK)
            with devices.on(None):
                pending = [self.kernel(v, each[b % len(each)], columns) for b, v in enumerate(numbers)]
                return [np.array([np.asarray(sums) for sums in pending])]

        return total(block, self.blocks)[0]


class _OnGpu:
    """Large blocks that stay on the device, and all points at once. Sizes are powers of two, so few are compiled."""

    def __init__(self, plain: LogLikelihood, tape: Tape, free: tuple[int, ...], device: Any) -> None:
        import jax

        self.device, self.weights, self.kernel = device, plain.weights, _kernel(tape.program, free, batched=True)
        self.size, self.blocks = min(1 << (plain.n - 1).bit_length(), _GPU_BLOCK), []
        with devices.on(device):
            for rows in blocks(plain.n, self.size):
                own = np.ones(rows.stop - rows.start) if plain.weights is None else plain.weights[rows]
                kept = _padded(own[None], 0.0, self.size), _columns(tape, rows, self.size)
                self.blocks.append((rows, *jax.device_put(kept, device)))

    def __call__(self, numbers: Array, weights: Array | None) -> Array:
        count, pending = len(numbers), []
        filled = np.arange(1 << 2 * (((count - 1).bit_length() + 1) // 2)) % count
        with devices.on(self.device):
            for rows, own, columns in self.blocks:
                w = None if weights is None else combined(self.weights, weights, rows)
                each = own if w is None else _padded(w, 0.0, self.size)[filled % len(w)]
                pending.append(self.kernel(numbers[filled], each, columns))
            return np.sum([np.asarray(sums) for sums in pending], axis=0)[:count]


class Traced(Objective):
    """The same objective as ``plain``, which must have a tape, with exact derivatives at compiled speed."""

    @staticmethod
    def supports(tape: Tape) -> bool:
        """Whether JAX has every operation on the tape, and can differentiate it twice."""
        return devices.usable() and _traceable(tape.program, tuple(value.dtype for value in tape.constants))

    def __init__(self, plain: LogLikelihood) -> None:
        self.plain, self.parameters = plain, plain.parameters
        self.n, self.p, self.lower, self.upper = plain.n, plain.p, plain.lower, plain.upper
        self.free = tuple(np.flatnonzero(plain.parameters.free).tolist())
        self._sums: _OnProcessor | _OnGpu | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sums": None}  # another process may have another device

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        if not devices.usable():
            return self.plain.expand(theta, weights, steps, curvature=curvature)
        tape = self.plain.function.tape
        assert tape is not None
        if self._sums is None:
            device = devices.gpu(8 * self.n * (1 + sum(tape.program.by_row)))
            self._sums = (
                _OnGpu(self.plain, tape, self.free, device) if device else _OnProcessor(self.plain, tape, self.free)
            )
        scalars = [v for v in tape.constants if not v.ndim]
        sums = self._sums(np.hstack([self.parameters(theta), np.tile(scalars, (len(theta), 1))]), weights)
        p, basis = self.p, self.parameters.basis[self.free,]
        i, j = np.tril_indices(p)
        hessian = np.empty((len(sums), p, p))
        hessian[:, i, j] = hessian[:, j, i] = -sums[:, p + 2 :]
        gradient, hessian = sums[:, 2 : p + 2] @ basis, basis.T @ hessian @ basis
        rounding = EPS * np.maximum(sums[:, 0], self.n)
        # No differences are taken here, but the plain objective needs steps for its units.
        steps = 1e-4 * np.sqrt(self.n / nonzero(np.abs(diagonal(hessian))))
        return Expansion(sums[:, 1], gradient, hessian, rounding, np.ones(len(sums)), steps)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        return self.plain.units(theta, at)
