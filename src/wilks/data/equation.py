"""A curve typed as text, such as ``y = a * exp(-t / tau)``. It is interpreted here and never run as Python."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from wilks.data.expression import ELEMENTWISE, Expression
from wilks.errors import RowNames, WilksError

MOST_CHARACTERS = 10_000
MOST_NAMES = 100

_NAME = re.compile(r"`(?P<ticked>[^`]+)`|(?<![\w.])(?P<name>[^\W\d][\w.]*+)(?!\s*\()|\^")
_SIGN = re.compile(r"`[^`]*`|(?P<sign>~|(?<![=<>!])=(?!=))|[()]")


def sides(text: str) -> tuple[str, str]:
    """The text before and after its ``=`` or ``~``. The first is empty if there is neither."""
    depth = 0
    for found in _SIGN.finditer(text):
        depth += {"(": 1, ")": -1}.get(found[0], 0)
        if found["sign"] and not depth:
            return text[: found.start()].strip(), text[found.end() :].strip()
    return "", text.strip()


def is_equation(text: str) -> bool:
    """Whether it is a curve, with ``=`` between its sides, and not a formula."""
    left = sides(text)[0]
    return bool(left) and "~" not in re.sub(r"`[^`]*`", "", text)


def arithmetic(text: str) -> Expression:
    """Arithmetic on names, which may be Python's keywords or anything in backticks. ``^`` is a power."""
    if len(text) > MOST_CHARACTERS:
        raise WilksError(f"An expression may have {MOST_CHARACTERS:,} characters at most. Write it as a function.")
    keys: dict[str, str] = {}

    def substitute(match: re.Match[str]) -> str:
        if match["name"] in ("pi", "np.pi"):
            return "np.pi"
        name = match["ticked"] or match["name"]
        return keys.setdefault(name, f"_{len(keys)}") if name else "**"

    code = _NAME.sub(substitute, " ".join(text.splitlines()).replace("−", "-"))
    if len(keys) > MOST_NAMES:
        raise WilksError(f"An expression may have {MOST_NAMES} names at most. Write it as a function.")
    if re.search(r"(?<![\w.])[\d.]+\s*(?![eE][-+]?\d)[^\W\d]|\)\s*[\w(]", code):
        raise WilksError(f"{text!r} lacks an operator. Write every product with *, as in 2 * x.")
    return Expression(code, text, {key: name for name, key in keys.items()}, functions=ELEMENTWISE)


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
