"""The expressions inside a formula, such as ``log(x)``. They are interpreted here and never run as Python."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from wilks.data import splines
from wilks.data.table import Categories, Column, categories, numbers
from wilks.errors import RowNames, WilksError, listing, unknown

MOST_DEPTH = 100
MOST_BASIS = 200

_INVERTED = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square", "power", "abs", "sign"),
        *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
        *("floor", "ceil", "minimum", "maximum", "where", "clip"),
    )
} | {
    "ln": np.log,
    **{start + name: getattr(np, f"arc{name}") for name in _INVERTED for start in ("a", "arc")},
    **{name: getattr(special, name) for name in ("erf", "erfc", "expit", "logit", "ndtr", "gammaln", "j0", "j1")},
    "exp10": lambda x: 10.0**x,
    "I": lambda x: x,
    "offset": lambda x: x,
}
# These learn from the rows that are fitted, and treat new rows in the same way.
_STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cc")
_SUMMARIES: dict[str, Callable[..., Any]] = {
    name: getattr(np, name) for name in ("mean", "median", "std", "min", "max")
}
_CONTRASTS = (
    *(f"contr.{name}" for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")),
    *("Treatment", "Sum", "Helmert", "Diff", "Poly"),
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Pow: np.power,
    ast.Mod: np.mod, ast.FloorDiv: np.floor_divide, ast.USub: np.negative, ast.UAdd: np.positive,
    ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or, ast.Invert: np.logical_not,
    ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal,
    ast.Gt: np.greater, ast.GtE: np.greater_equal,
}  # fmt: skip

CURVES: dict[str, Callable[..., Any]] = {"s": splines.smooth, "sieve": splines.sieve}
_FUNCTIONS = (*ELEMENTWISE, *_STATEFUL, *CURVES, *_SUMMARIES, *_CONTRASTS, "C")


class Factor(NamedTuple):
    """The value of ``C(...)``: labels, and how to code them. None is treatment coding against the first level."""

    labels: Categories
    contrasts: Any


class Expression:
    """A parsed expression. ``aliases`` maps the stand-ins for awkward column names to those names."""

    def __init__(
        self, code: str, label: str, aliases: Mapping[str, str], *, functions: Collection[str] = _FUNCTIONS
    ) -> None:
        self.label, self.aliases, self._functions = label, aliases, tuple(functions)
        try:
            self.tree = ast.parse(code.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise WilksError(
                f"{label!r} is not a valid expression. Put a name with spaces or symbols in `backticks`."
            ) from None
        self.columns = list(dict.fromkeys(self._names(self.tree, 0)))

    @property
    def function(self) -> str | None:
        """The outermost function's name, if the expression is a call."""
        return _dotted(self.tree.func) if isinstance(self.tree, ast.Call) else None

    @property
    def argument(self) -> str:
        """The outermost function's first argument, as text."""
        return self._spelled(self.tree.args[0]) if isinstance(self.tree, ast.Call) and self.tree.args else ""

    @property
    def key(self) -> str:
        """What the outermost function's state is kept under."""
        return self._spelled(self.tree)

    @property
    def learns(self) -> bool:
        """Whether some function in it learns from the rows."""
        calls = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return any(_dotted(call.func).removeprefix("np.") in (*_STATEFUL, *_SUMMARIES) for call in calls)

    @property
    def is_column(self) -> bool:
        """Whether it is a column's name alone."""
        return isinstance(self.tree, ast.Name)

    def _names(self, node: ast.AST, depth: int) -> Iterator[str]:
        """The columns used. Anything but arithmetic and the known functions is refused here."""
        if depth > MOST_DEPTH:
            raise WilksError(f"An expression may nest {MOST_DEPTH} deep at most. Compute the column beforehand.")
        children: list[ast.expr] = []
        match node:
            case ast.Constant(value=str() | int() | float() | None):
                pass
            case ast.Name() | ast.Attribute() if _dotted(node) in (*_CONTRASTS, "np.pi"):
                pass
            case ast.Name() | ast.Attribute() if _dotted(node):
                yield self.aliases.get(_dotted(node), _dotted(node))
            case ast.Call(func=function, args=arguments, keywords=keywords) if _dotted(function):
                if _dotted(function).removeprefix("np.") not in self._functions:
                    raise WilksError(
                        f"{unknown('function', _dotted(function), self._functions)} Or compute the column beforehand."
                    )
                if depth and _dotted(function) in CURVES:
                    raise WilksError(f"In {self.label!r}, a smooth term must stand alone, as in y ~ s(x) + z.")
                if any(not k.arg or k.arg.startswith("_") or k.arg in ("out", "state") for k in keywords):
                    raise WilksError(f"{self.label!r} has an option that formulas do not take.")
                children = [*arguments, *(keyword.value for keyword in keywords)]
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]) if (
                type(op) in _OPERATORS
            ):
                children = [left, right]
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                children = [operand]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                children = items
            case _:
                raise WilksError(
                    f"{self.label!r} cannot be used: an expression takes only names, numbers, arithmetic, "
                    "comparisons and the built-in functions. Compute the column beforehand."
                )
        for child in children:
            yield from self._names(child, depth + 1)

    def _spelled(self, node: ast.expr) -> str:
        """Part of the expression with its columns' own names. Saved fits keep what was learnt under this."""
        return re.sub(r"\b_\w+", lambda match: self.aliases.get(match[0], match[0]), ast.unparse(node))

    def evaluate(self, columns: Mapping[str, Column], state: dict[str, Any], row_names: RowNames) -> Any:
        """A ``Column``, a ``Factor``, or several named columns. ``state`` keeps what functions have learnt."""
        try:
            with np.errstate(all="ignore"):
                return _Evaluation(self, columns, state, row_names).value(self.tree)
        except WilksError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise WilksError(f"{self.label!r} could not be computed: {error}.") from error


class _Evaluation:
    """An expression on some rows. Closures that call each other would keep those alive until garbage is collected."""

    def __init__(
        self, expression: Expression, columns: Mapping[str, Column], state: dict[str, Any], row_names: RowNames
    ) -> None:
        self.expression, self.columns, self.state, self.row_names = expression, columns, state, row_names
        self.spelled = expression._spelled

    def number(self, node: ast.expr) -> Any:
        result = self.value(node)
        if isinstance(result, np.ndarray) and result.dtype.kind not in "Mm":
            return result.astype(float, copy=False)
        if isinstance(result, np.ndarray | Categories):
            return numbers(result, repr(self.spelled(node)), self.row_names)
        # What remains is a constant, or a parameter whose use is being recorded.
        return np.asarray(result, float)[()] if isinstance(result, int | list | str | None) else result

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Name() | ast.Attribute():
                if (name := _dotted(node)) in _CONTRASTS:
                    return _transform(name)()
                return np.pi if name == "np.pi" else self.columns[self.expression.aliases.get(name, name)]
            case ast.Compare(left=left, ops=[op], comparators=[ast.Constant(value=str() as text)]):
                labels = self.value(left)
                # Only the fitted rows must have the level. The others are not kept: a saved fit would show them.
                if (
                    isinstance(labels, Categories)
                    and self.spelled(node) not in self.state
                    and text not in labels.levels
                ):
                    raise unknown(f"level of {self.spelled(left)!r} named", text, map(str, labels.levels))
                self.state[self.spelled(node)] = True
                return _OPERATORS[type(op)](
                    *((labels.labels(), text) if isinstance(labels, Categories) else (labels, np.datetime64(text)))
                )
            case ast.BinOp(left=left, op=op, right=right) | ast.Compare(left=left, ops=[op], comparators=[right]):
                return _OPERATORS[type(op)](self.number(left), self.number(right))
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)](self.number(operand))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self.value(item) for item in items]
            case ast.Call(func=function, args=arguments, keywords=keywords):
                return self.call(
                    node,
                    _dotted(function).removeprefix("np."),
                    arguments,
                    {str(k.arg): self.value(k.value) for k in keywords},
                )

    def call(self, node: ast.expr, name: str, arguments: list[ast.expr], options: dict[str, Any]) -> Any:
        if name in ELEMENTWISE:
            function = ELEMENTWISE[name]
            if len(arguments) != getattr(function, "nin", len(arguments)):
                raise TypeError(f"{name} takes {function.nin} argument(s)")  # type: ignore[attr-defined]
            return function(*map(self.number, arguments), **options)
        if name in _SUMMARIES:
            return self.state.setdefault(
                self.spelled(node), float(_SUMMARIES[name](*map(self.number, arguments), **options))
            )
        if name in _CONTRASTS:
            return _transform(name)(*map(self.value, arguments), **options)
        if name == "C":
            return _factor(*map(self.value, arguments), **options)
        rest = [self.value(argument) for argument in arguments[1:]]
        if name in CURVES:
            return CURVES[name](
                self.number(arguments[0]), *rest, **options, state=self.state.setdefault(self.expression.key, {})
            )
        sizes = [*rest[:1], options.get("df"), options.get("degree"), len(options.get("knots") or ())]
        if name in ("poly", "bs", "cr", "cc") and any(
            isinstance(size, int | float) and size > MOST_BASIS for size in sizes
        ):
            raise ValueError(f"a basis may have {MOST_BASIS} columns at most")
        if name in ("cr", "cc"):
            options.setdefault("constraints", "center")  # or the basis would repeat the intercept
        if name == "bs" and self.spelled(node) in self.state:
            options.setdefault("extrapolation", "extend")
        return _transform(name)(
            self.number(arguments[0]), *rest, **options, _state=self.state.setdefault(self.spelled(node), {})
        )


def _transform(name: str) -> Callable[..., Any]:
    """One of formulaic's, which is slow to load and which most models do without."""
    from formulaic.transforms import TRANSFORMS

    return getattr(TRANSFORMS["contr"], name[6:]) if name.startswith("contr.") else TRANSFORMS[name]


def _dotted(node: ast.AST) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def _factor(values: Column, contrasts: Any = None, levels: list[Any] | None = None) -> Factor:
    labels = values if isinstance(values, Categories) else categories(values)
    if levels is not None:
        if extra := [level for level in labels.levels if level not in levels]:
            raise ValueError(f"levels= leaves out {listing(extra)}")
        labels = categories(labels.labels(), levels=levels)
    return Factor(labels._replace(declared=True), contrasts)
