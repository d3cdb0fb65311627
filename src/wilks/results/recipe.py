"""The call that made a fit, without its data."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.errors import Note, WilksError
from wilks.models.user_function import UserFunction


class Recipe(NamedTuple):
    """The arguments of `wilks.fit` or another ``function``, each as Python that is only ever shown."""

    model: str
    data: str
    options: Mapping[str, str]
    #: The units that the file gave its columns.
    units: Mapping[str, str]
    function: str

    def call(self) -> str:
        """The call itself."""
        parts = [self.model, self.data, *(f"{name}={value}" for name, value in self.options.items())]
        if len(line := f"wilks.{self.function}({', '.join(parts)})") <= 100:
            return line
        return f"wilks.{self.function}(\n" + "".join(f"    {part},\n" for part in parts) + ")"

    def program(self) -> str:
        """The call, after the imports that it needs."""
        needs = {"np.": "import numpy as np", "stats.": "from scipy import stats", "dist.": "from wilks import dist"}
        imports = [line for mark, line in needs.items() if mark in self.model and self.model[0] != '"']
        return "\n".join([*sorted([*imports, "import wilks"], reverse=True), "", f"fit = {self.call()}"])


class Arguments(NamedTuple):
    """What `wilks.fit` was given. An option with a value for each row is kept as `...`."""

    model: Any
    paired: bool
    options: Mapping[str, Any]
    #: What `wilks.read` assumed of the data's file.
    notes: tuple[Note, ...]
    units: Mapping[str, str]
    function: str

    @classmethod
    def of(cls, model: Any, data: Any, options: Mapping[str, Any], function: str = "fit") -> Arguments:
        """``options`` holds those that are not at their defaults."""
        kept = {
            name: value if _is_plain(value) or name in ("window", "constraints") else ...
            for name, value in options.items()
        }
        notes = _attributes(data).get("notes")
        notes = tuple(note for note in notes if isinstance(note, Note)) if isinstance(notes, list | tuple) else ()
        return cls(
            model,
            isinstance(model, UserFunction) and isinstance(data, tuple) and len(data) == 2,
            kept,
            notes,
            _units(data),
            function,
        )

    def recipe(self) -> Recipe:
        """The same as text."""
        options = {name: name if value is ... else _spelled(value) for name, value in self.options.items()}
        return Recipe(_spelled(self.model), "(x, y)" if self.paired else "data", options, self.units, self.function)


def require_units(units: Mapping[str, str], new: Any) -> None:
    """Raise if a file gave new rows other units than those that were fitted."""
    for name, unit in _units(new).items():
        if units.get(name, unit) != unit:
            raise WilksError(
                f"{name!r} is in {unit!r} in the new rows, but was in {units[name]!r} in the fit. Convert it."
            )


def _attributes(data: Any) -> Mapping[str, Any]:
    return data.attrs if hasattr(type(data), "attrs") and isinstance(data.attrs, Mapping) else {}


def _units(data: Any) -> dict[str, str]:
    units = _attributes(data).get("units")
    return {str(name): str(unit) for name, unit in units.items()} if isinstance(units, Mapping) else {}


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | int | float | np.generic) or dataclasses.is_dataclass(value)


def _spelled(value: Any) -> str:
    from wilks.distributions.checks import as_distribution
    from wilks.distributions.spelling import written

    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, np.generic | np.ndarray):
        return _spelled(value.tolist())
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):
        return "{" + ", ".join(f"{_spelled(key)}: {_spelled(item)}" for key, item in value.items()) + "}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_spelled, value))}{',' * (len(value) == 1)})"
    if dataclasses.is_dataclass(value):
        given = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        parts = [_spelled(given.pop("function"))] if "function" in given else []
        parts += [
            f"{name}={_spelled(item)}" for name, item in given.items() if item is not None and _spelled(item) != "{}"
        ]
        return f"wilks.{type(value).__name__}({', '.join(parts)})"
    if model := as_distribution(value):
        return written(model)
    if callable(value):
        return getattr(value, "__name__", "<lambda>").replace("<lambda>", "function")
    return f'float("{value}")' if isinstance(value, float) and not np.isfinite(value) else repr(value)
