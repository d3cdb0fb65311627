"""A log-likelihood with many rows, compiled by JAX into one pass for value, gradient and Hessian."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wilks.core.arrays import EPS, Array, blocks, diagonal, frozen, nonzero, total
from wilks.core.loglikelihood import LogLikelihood
from wilks.core.objective import Expansion, Objective, combined
from wilks.core.tape import Program, Tape
from wilks.core.units import Units

#: From this many rows on, a fit and its intervals repay importing JAX and compiling.
TRACED_ROWS = 50_000
#: Every block has this size, padded with a valid row at weight zero, so a new n compiles nothing.
TRACED_BLOCK = 25_600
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
def _kernel(program: Program, free: tuple[int, ...]) -> Callable[..., Any]:
    """Sums over a block of |ℓ|, ℓ, its gradient and the lower triangle of its Hessian, in that order."""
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

    return jax.jit(sums, compiler_options=_COMPILER)


@functools.lru_cache(maxsize=64)
def _traceable(program: Program, dtypes: tuple[np.dtype[Any], ...]) -> bool:
    import jax

    def rows(values: Any) -> Any:
        constants = [
            np.ones(2 if by_row else (), dtype if by_row else float) for by_row, dtype in zip(program.by_row, dtypes)
        ]
        return program.run([*values, *constants], _in_jax)

    try:
        with jax.enable_x64(True):
            jax.eval_shape(jax.jacfwd(jax.jacfwd(rows)), np.ones(program.parameters))
    except (AttributeError, NotImplementedError, TypeError, ValueError):
        return False
    return True


def _padded(values: Array, fill: Any) -> Array:
    if len(values) == TRACED_BLOCK:
        return values
    block = np.full(TRACED_BLOCK, fill, values.dtype)
    block[: len(values)] = values
    return block


class Traced(Objective):
    """The same objective as ``plain``, which must have a tape, with exact derivatives at compiled speed."""

    @staticmethod
    def supports(tape: Tape) -> bool:
        """Whether JAX has every operation on the tape, and can differentiate it twice."""
        return _traceable(tape.program, tuple(value.dtype for value in tape.constants))

    def __init__(self, plain: LogLikelihood) -> None:
        tape = plain.function.tape
        assert tape is not None
        self.plain, self.program, self.parameters = plain, tape.program, plain.parameters
        self.n, self.p, self.lower, self.upper = plain.n, plain.p, plain.lower, plain.upper
        self.free = tuple(np.flatnonzero(plain.parameters.free).tolist())
        self.blocks = blocks(self.n, TRACED_BLOCK)
        # These are the tape's own arrays. JAX could hold a float32 version of one that the user has shown it.
        self.columns = [[_padded(v, v[0]) for v in tape.on(rows) if v.ndim] for rows in self.blocks]
        self.scalars = np.array([v for v in tape.constants if not v.ndim], float)

    def value(self, theta: Array, weights: Array | None = None) -> Array:
        return self.expand(theta, weights).value

    def expand(
        self, theta: Array, weights: Array | None = None, steps: Array | None = None, *, curvature: bool = True
    ) -> Expansion:
        import jax

        kernel, values = _kernel(self.program, self.free), [np.r_[v, self.scalars] for v in self.parameters(theta)]

        def block(k: int) -> list[Array]:
            rows = self.blocks[k]
            w = combined(self.plain.weights, weights, rows)
            each = [_padded(row, 0.0) for row in (_ONES[None, : rows.stop - rows.start] if w is None else w)]
            with jax.enable_x64(True):
                pending = [kernel(v, each[b % len(each)], self.columns[k]) for b, v in enumerate(values)]
                return [np.array([np.asarray(sums) for sums in pending])]

        (sums,) = total(block, range(len(self.blocks)))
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
