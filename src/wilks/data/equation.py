"""A curve typed as text, such as ``y = a * exp(-t / tau)``. It is interpreted here and never run as Python."""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from wilks.data.expression import ELEMENTWISE, Expression
from wilks.errors import RowNames, WilksError, listing, unknown

MOST_CHARACTERS = 10_000
MOST_NAMES = 100

_SYMBOLS = str.maketrans({"−": "-", "×": "*", "·": "*", "²": "^2", "³": "^3"})
_NAME = re.compile(r"`(?P<ticked>[^`]+)`|(?<![\w.])(?P<name>[^\W\d][\w.]*+)(?!\s*\()|\^")
_SIGN = re.compile(r"`[^`]*`|(?P<sign>~|(?<![=<>!])=(?!=))|[()]")
_NO_EXPRESSION = re.compile(r"\w +[\w(\[]|^\[\w+\] |[?#$€£°]|^%|%\)?$")


def ticked(text: str, names: Iterable[str]) -> str:
    """The text with backticks round those names in it that can be nothing else, such as ``Time (s)``."""
    awkward = [name for name in names if _NO_EXPRESSION.search(name) and name in text and "`" not in name]
    if not awkward:
        return text
    spelled = "|".join(map(re.escape, sorted(awkward, key=len, reverse=True)))
    pattern = rf"""`[^`]*`|"[^"]*"|'[^']*'|(?<![\w.])({spelled})(?![\w.])"""
    return re.sub(pattern, lambda found: f"`{found[1]}`" if found[1] else found[0], text)


def sides(text: str) -> tuple[str, str]:
    """The text before and after its ``=`` or ``~``. The first is empty if there is neither."""
    depth = 0
    for found in _SIGN.finditer(text):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if found["sign"] and not depth:
            return text[: found.start()].strip(), text[found.end() :].strip()
    return "", text.strip()


def has_smooths(text: str) -> bool:
    """Whether a formula has a term such as ``s(x)``."""
    return bool(re.search(r"(?<![\w.`])(s|sieve)\s*\(", text))


def is_equation(text: str) -> bool:
    """Whether it is a curve, with ``=`` between its sides, and not a formula."""
    left = sides(text)[0]
    return bool(left) and "~" not in re.sub(r"`[^`]*`", "", text)


def in_parameters(text: str, names: Sequence[str], label: str) -> Expression:
    """Arithmetic on parameters, whose names may hold any symbol."""
    # A user may put backticks round all of a name, round its column alone, or nowhere.
    bare = {name.replace("`", ""): f"_{k}" for k, name in enumerate(names)}
    spelled = "|".join(map(re.escape, sorted(bare, key=len, reverse=True)))
    code = re.sub(rf"(?<![\w.])({spelled})(?![\w.\[])", lambda match: bare[match[1]], text.replace("`", ""))
    try:
        ast.parse(code.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise WilksError(f"{label!r} is not arithmetic on the parameters {listing(names, most=16)}.") from None
    expression = Expression(code.replace("^", "**"), label, {f"_{k}": name for k, name in enumerate(names)})
    for name in expression.columns:
        if name not in names:
            raise unknown("parameter", name, names)
    return expression


def arithmetic(text: str) -> Expression:
    """Arithmetic on names, which may be Python's keywords or anything in backticks. ``^`` is a power."""
    if len(text) > MOST_CHARACTERS:
        raise WilksError(f"An expression may have {MOST_CHARACTERS:,} characters at most. Write it as a function.")
    keys: dict[str, str] = {}

    def substitute(match: re.Match[str]) -> str:
        if match["name"] in ("pi", "np.pi"):
            return "np.pi"
        if match["name"] == "e" and re.match(r"\s*(\^|\*\*)\s*[^\s\d.]", match.string[match.end() :]):
            return repr(math.e)
        name = match["ticked"] or match["name"]
        return keys.setdefault(name, f"_{len(keys)}") if name else "**"

    parts = re.split(r"(`[^`]+`)", " ".join(text.splitlines()))
    code = _NAME.sub(substitute, "".join(part if k % 2 else part.translate(_SYMBOLS) for k, part in enumerate(parts)))
    if len(keys) > MOST_NAMES:
        raise WilksError(f"An expression may have {MOST_NAMES} names at most. Write it as a function.")
    if re.search(r"(?<![\w.])[\d.]+\s*(?![eE][-+]?\d)[^\W\d]|\)\s*[\w(]", code):
        raise WilksError(f"{text!r} lacks an operator. Write every product with *, as in 2 * x.")
    expression = Expression(code, text, {key: name for name, key in keys.items()}, functions=ELEMENTWISE)
    for node in ast.walk(expression.tree):
        if isinstance(node, ast.List | ast.Tuple) or not isinstance(getattr(node, "value", 0), int | float | ast.AST):
            raise WilksError(f"{text!r} is not plain arithmetic. Use round brackets, and a point as the decimal mark.")
    return expression


class Equation:
    """The text as a function: it takes its ``inputs`` in order, and the other names by keyword."""

    def __init__(self, text: str, inputs: Sequence[str] = ()) -> None:
        self.text, self.inputs, self.__name__ = text, list(inputs), " ".join(text.split())
        left, right = sides(text)
        self.response, self.curve = arithmetic(left) if left else None, arithmetic(right)

    @property
    def parameters(self) -> list[str]:
        """The names that are not inputs."""
        return [name for name in self.curve.columns if name not in self.inputs]

    def __call__(self, *inputs: Any, **parameters: Any) -> Any:
        values: Mapping[str, Any] = dict(zip(self.inputs, inputs)) | parameters
        return self.curve.evaluate(values, {}, RowNames())
