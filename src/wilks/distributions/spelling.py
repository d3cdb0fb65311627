"""A distribution as the call that makes it, and back. The text is interpreted here and never run as Python."""

from __future__ import annotations

import ast
import functools
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wilks.distributions import counts, extremes, multivariate, peaks, positive, sums, symmetric, tabulated, windows
from wilks.distributions.base import EVERYWHERE, Distribution
from wilks.distributions.log_spline import LogSpline
from wilks.distributions.parameter import Formula, Parameter
from wilks.distributions.scipy_stats import Scipy
from wilks.distributions.unknown import Unknown
from wilks.errors import WilksError, unknown

MOST_CHARACTERS, MOST_DEPTH, MOST_PARTS = 5_000_000, 30, 500

BUILT_IN: dict[str, type[Distribution]] = {
    kind.__name__: kind
    for kind in (
        *(symmetric.Normal, symmetric.StudentT, symmetric.Cauchy, symmetric.Laplace, symmetric.Logistic),
        *(symmetric.Uniform, positive.LogNormal, positive.Exponential, positive.Gamma, positive.Weibull, positive.Beta),
        *(extremes.GEV, extremes.GeneralizedPareto, peaks.CrystalBall, peaks.Voigt, tabulated.Polynomial),
        *(counts.Poisson, counts.Binomial, counts.NegativeBinomial, counts.Counting, tabulated.Template),
        *(sums.Mixture, sums.Extended, windows.Truncated, windows.Shifted, multivariate.MultivariateNormal, Scipy),
        *(LogSpline, Unknown),
    )
}
_BY_KEY = {name.lower(): kind for name, kind in BUILT_IN.items()} | {"gaussian": symmetric.Normal}
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


def built_in(name: str) -> type[Distribution] | None:
    """The class of that name, in any letter case and with or without underscores."""
    return _BY_KEY.get(name.removeprefix("dist.").lower().replace("_", ""))


def is_built_in(model: Distribution) -> bool:
    """Whether `written` gives a call that needs nothing of the user's."""
    known = type(model) in BUILT_IN.values() and (not isinstance(model, Scipy) or _scipy(model.name) is not None)
    return known and all(map(is_built_in, model.parts.values()))


def written(model: Distribution) -> str:
    """The call that makes a model, with every digit."""
    uses: Counter[Any] = Counter(slot.value for slot in model.slots.values() if isinstance(slot.value, Parameter))
    # A Parameter that is shared by being one object needs a name to be shared in text.
    shared = {slot.value: name for name, slot in reversed(model.slots.items()) if uses[slot.value] > 1}

    def text(value: Any) -> str:
        if isinstance(value, Distribution):
            return call(f"dist.{type(value).__name__}", *_arguments(value))
        if isinstance(value, Parameter):
            name, options = value.name or shared.get(value), ("start", "bounds", "measured")
            return call("wilks.Parameter", [name] * bool(name), {key: getattr(value, key) for key in options})
        if isinstance(value, Formula):
            return call(f"np.{value.operation.__name__}", value.arguments, {})
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{key!r}: {text(item)}" for key, item in value.items()) + "}"
        if isinstance(value, np.ndarray | np.generic):
            return text(value.tolist())
        if isinstance(value, list | tuple):
            return ("[{}]" if isinstance(value, list) else "({})").format(", ".join(map(text, value)))
        return repr(value).replace("inf", "np.inf") if isinstance(value, float) else repr(value)

    def call(name: str, ordered: Any, named: Mapping[str, Any]) -> str:
        given = {key: value for key, value in named.items() if value is not None or name == "dist.Counting"}
        odd = {key: given.pop(key) for key in list(given) if not key.isidentifier()}
        parts = [*map(text, ordered), *(f"{key}={text(value)}" for key, value in given.items())]
        return f"{name}({', '.join(parts + [f'**{text(odd)}'] * bool(odd))})"

    return text(model)


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


def _arguments(model: Distribution) -> tuple[list[Any], dict[str, Any]]:
    own: dict[str, Any] = {name: slot.value for name, slot in model.own.items()}
    given = {name: value for name, value in own.items() if value is not None}
    window = None if model.window == EVERYWHERE else model.window
    match model:
        case sums.Sum():
            parts = {key: _uncut(part) if part.window == window else part for key, part in model.parts.items()}
            options = {"window": window, "yields" if model.counts_events else "weights": given or None}
            return (list(parts.values()), options) if all(map(str.isdigit, parts)) else ([], parts | options)
        case windows.Truncated():
            return [model.base, model.window], {}
        case windows.Shifted():
            return [model.base], own | {"shown": model.shown and None}
        case tabulated.Polynomial():
            return [len(own) - 1], {"coefficients": given or None, "window": window}
        case tabulated.Template():
            return [model.shares, model.edges], {}
        case LogSpline():
            return [model.knots], {"coefficients": given or None}
        case Unknown():
            return [], {"smooth": model.smooth or None, "control": None if model.control is None else _Code("control")}
        case multivariate.MultivariateNormal() if own and all(isinstance(v, float) for v in own.values()):
            return [model.mean, model.cov], {}
        case multivariate.MultivariateNormal():
            return [], dict(zip(("mean", "cov"), model.given))
        case peaks.CrystalBall():
            return [], own | {"tail": "right" if model.side < 0 else None}
        case counts.Counting():
            return [], own
        case Scipy():
            return [_Code(f"stats.{model.name}")], own
    function = getattr(model, "function", None)
    return [_Code(getattr(function, "__name__", "function"))] * bool(function), own | {"window": window}


def _uncut(part: Distribution) -> Distribution:
    """A component as it was before its sum's window was put on it."""
    part = part.base if isinstance(part, windows.Truncated) else part
    return part.base if isinstance(part, windows.Shifted) and not part.shown else part


def parsed(text: str) -> Distribution:
    """The distribution that ``text`` spells, such as ``Weibull`` or ``Mixture(Normal(sd=1), 3)``."""
    if len(text) > MOST_CHARACTERS:
        raise WilksError(f"A distribution may be written in {MOST_CHARACTERS:,} characters at most.")
    try:
        found = _value(ast.parse(text.strip(), mode="eval").body, 0)
    except WilksError:
        raise
    except (ArithmeticError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError) as error:
        reason = str(error).replace(".__init__()", "").split(" (<")[0]
        raise WilksError(
            f"{text[:200]!r} could not be read as a distribution, such as Normal(mean=0): {reason}."
        ) from None
    if not isinstance(found, Distribution):
        raise WilksError(f"{text[:200]!r} is not a distribution. Write one such as Normal(mean=0).")
    return found


def _value(node: ast.expr, depth: int) -> Any:
    if depth > MOST_DEPTH:
        raise WilksError(f"A distribution may nest {MOST_DEPTH} deep at most.")
    value = functools.partial(_value, depth=depth + 1)
    match node:
        case ast.Constant(value=constant):
            return constant
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return (list if isinstance(node, ast.List) else tuple)(map(value, items))
        case ast.Dict(keys=keys, values=items) if None not in keys:
            return dict(zip(map(value, filter(None, keys)), map(value, items)))
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_number(value(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_number(value(left)), _number(value(right)))
        case ast.Name() | ast.Attribute():
            name = ast.unparse(node)
            return np.inf if name in ("inf", "np.inf") else _scipy(name[6:]) if name[:6] == "stats." else _maker(name)()
        case ast.Call(func=function, args=arguments, keywords=keywords):
            named = [{k.arg: value(k.value)} if k.arg else dict(value(k.value)) for k in keywords]
            made = _maker(ast.unparse(function))(*map(value, arguments), **{k: v for d in named for k, v in d.items()})
            if isinstance(made, Distribution) and len(list(made.nested())) > MOST_PARTS:
                raise WilksError(f"A distribution written as text may have {MOST_PARTS} parts at most.")
            return made
    raise ValueError(f"{ast.unparse(node)[:60]!r} is not a number, a list or a distribution")


def _number(value: Any) -> Any:
    if not isinstance(value, int | float | Formula):
        raise TypeError("arithmetic takes numbers and Parameters")
    return value


def _maker(name: str) -> Callable[..., Any]:
    if name.removeprefix("wilks.") == "Parameter":
        return Parameter
    if name.startswith("np.") and isinstance(operation := vars(np).get(name[3:]), np.ufunc):
        return lambda *arguments: operation(*map(_number, arguments))
    if (kind := built_in(name)) is None:
        raise unknown("distribution", name, BUILT_IN)
    return kind


def _scipy(name: str) -> Any:
    from scipy import stats

    return found if isinstance(found := vars(stats).get(name), stats.rv_continuous | stats.rv_discrete) else None
