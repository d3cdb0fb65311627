"""A log-likelihood with many rows, compiled by JAX into one pass for value, gradient and Hessian."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from wilks.core import devices
from wilks.core.arrays import EPS, Array, blocks, diagonal, frozen, nonzero, total
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.objective import Expansion, Objective, combined
from wilks.core.tape import Program, Tape
from wilks.core.units import GeneralUnits, Units

#: From this many rows on, a fit and its intervals repay importing JAX and compiling.
TRACED_ROWS = 50_000
#: Every block has this size, padded with a valid row at weight zero, so a new n compiles nothing.
TRACED_BLOCK = 25_600
_GPU_BLOCK = 2**22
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


def _terms(program: Program, free: tuple[int, ...], numbers: Any, weights: Any, columns: list[Any]) -> list[Any]:
    """Each row's weighted |ℓ|, ℓ, gradient and lower triangle of the Hessian, in that order."""
    import jax
    import jax.numpy as jnp

    def along(function: Callable[[list[Any]], Any], k: int) -> Callable[[list[Any]], Any]:
        # One parameter at a time, so that operations which do not depend on it cost nothing.
        return lambda at: jax.jvp(lambda v: function([*at[:k], v, *at[k + 1 :]]), (at[k],), (1.0,))[1]

    # Each argument costs time at every call, so parameters and scalar constants come as one.
    values, scalars, by_row = numbers[: program.parameters], iter(numbers[program.parameters :]), iter(columns)
    constants = [next(by_row if varies else scalars) for varies in program.by_row]

    def rows(at: list[Any]) -> Any:
        return program.run([*at, *constants], _in_jax)

    at, slopes = list(values), [along(rows, k) for k in free]
    terms = [rows(at), *(slope(at) for slope in slopes)]
    terms += [along(slope, k)(at) for j, slope in enumerate(slopes) for k in free[: j + 1]]
    return [jnp.where(weights > 0, weights * term, 0.0) for term in (jnp.abs(terms[0]), *terms)]


def _square(p: int) -> Array:
    """For each entry of a symmetric matrix, its place in the lower triangle."""
    high, low = np.maximum.outer(range(p), range(p)), np.minimum.outer(range(p), range(p))
    return high * (high + 1) // 2 + low


@functools.lru_cache(maxsize=8)
def _by_row(program: Program, free: tuple[int, ...], work: Callable[..., Any]) -> Callable[..., Any]:
    """``work`` on a block's scores and curvatures in the free parameters, and on one more argument."""
    import jax
    import jax.numpy as jnp

    def run(numbers: Any, weights: Any, columns: list[Any], other: Any) -> Any:
        terms, p = _terms(program, free, numbers, weights, columns)[2:], len(free)
        curvature = jnp.stack([-terms[p + k] for k in _square(p).ravel()], 1).reshape(-1, p, p)
        return work(jnp.stack(terms[:p], 1), curvature, other)

    return jax.jit(run)


@functools.lru_cache(maxsize=64)
def _kernel(program: Program, free: tuple[int, ...], *, batched: bool = False) -> Callable[..., Any]:
    """Their sums over a block. A ``batched`` one takes rows of numbers, and one row of weights or as many."""
    import jax
    import jax.numpy as jnp

    def sums(numbers: Any, weights: Any, columns: list[Any]) -> Any:
        terms = _terms(program, free, numbers, weights, columns)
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
        self.size, self.blocks = min(1 << (plain.n - 1).bit_length(), _GPU_BLOCK), list[tuple[slice, Any, Any]]()
        with devices.on(device):
            for rows in blocks(plain.n, self.size):
                own = np.ones(rows.stop - rows.start) if plain.weights is None else plain.weights[rows]
                kept = jax.device_put((_padded(own[None], 0.0, self.size), _columns(tape, rows, self.size)), device)
                self.blocks.append((rows, kept[0], kept[1]))

    def __call__(self, numbers: Array, weights: Array | None) -> Array:
        count, pending = len(numbers), []
        numbers = np.resize(numbers, (1 << (count - 1).bit_length(), numbers.shape[1]))
        with devices.on(self.device):
            for rows, own, columns in self.blocks:
                if weights is not None:
                    own = np.zeros((len(numbers), self.size))
                    own[:count, : rows.stop - rows.start] = combined(self.weights, weights, rows)
                pending.append(self.kernel(numbers, own, columns))
            return np.sum([np.asarray(sums) for sums in pending], axis=0)[:count]

    def by_row(self, kernel: Callable[..., Any], numbers: Array, other: Array) -> list[Array]:
        """See ``GeneralUnits.compiled``."""
        with devices.on(self.device):
            pending = [kernel(numbers, own[0], columns, other) for _, own, columns in self.blocks]
            marked = [block[0].start + np.flatnonzero(np.asarray(one[0])) for block, one in zip(self.blocks, pending)]
            return [np.concatenate(marked), *(np.sum(sums, axis=0) for sums in list(zip(*pending))[1:])]


class Traced(Objective):
    """The same objective as ``plain``, which must have a tape, with exact derivatives at compiled speed."""

    @staticmethod
    def supports(tape: Tape) -> bool:
        """Whether JAX has every operation on the tape, and can differentiate it twice."""
        return devices.usable() and _traceable(tape.program, tuple(value.dtype for value in tape.constants))

    def __init__(self, plain: LogLikelihood) -> None:
        self.plain, self.parameters, self.tape = plain, plain.parameters, cast(Tape, plain.function.tape)
        self.n, self.p, self.lower, self.upper = plain.n, plain.p, plain.lower, plain.upper
        self.free = tuple(np.flatnonzero(plain.parameters.free).tolist())
        self._sums: _OnProcessor | _OnGpu | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_sums": None}  # another process may have another device

    def head(self, count: int) -> Objective:
        return self.plain.head(count).within(self.lower, self.upper)

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        if not devices.usable():
            return self.plain.expand(theta, weights, steps, curvature=curvature)
        sums = self._route()(self._numbers(theta), weights)
        p, basis = self.p, self.parameters.basis[self.free,]
        hessian = -sums[:, p + 2 :][:, _square(p)]
        gradient, hessian = sums[:, 2 : p + 2] @ basis, basis.T @ hessian @ basis
        rounding = EPS * np.maximum(sums[:, 0], self.n)
        # No differences are taken here, but the plain objective needs steps for its units.
        steps = 1e-4 * np.sqrt(self.n / nonzero(np.abs(diagonal(hessian))))
        return Expansion(sums[:, 1], gradient, hessian, rounding, np.ones(len(sums)), steps)

    def units(self, theta: Array, at: Expansion, *, expected: bool = False) -> Units:
        units, basis = cast(GeneralUnits, self.plain.units(theta, at)), self.parameters.basis[self.free,]
        if not (devices.usable() and isinstance(route := self._route(), _OnGpu)):
            return units

        def compiled(work: Callable[..., Any], whitener: Array) -> list[Array]:
            kernel = _by_row(self.tape.program, self.free, work)
            return route.by_row(kernel, self._numbers(theta[None])[0], whitener @ basis.T)

        return replace(units, compiled=compiled)

    def _numbers(self, theta: Array) -> Array:
        scalars = [v for v in self.tape.constants if not v.ndim]
        return np.hstack([self.parameters(theta), np.tile(scalars, (len(theta), 1))])

    def _route(self) -> _OnProcessor | _OnGpu:
        if self._sums is None:
            device, given = (
                devices.gpu(8 * self.n * (1 + sum(self.tape.program.by_row))),
                (self.plain, self.tape, self.free),
            )
            self._sums = _OnGpu(*given, device) if device else _OnProcessor(*given)
        return self._sums
