"""From a file, a model's text and options to a call of `wilks.fit`."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import wilks
from wilks.cli import options
from wilks.data.equation import Equation, is_equation, sides, ticked
from wilks.data.files.reader import Layout, reading
from wilks.data.formula import has_dot
from wilks.data.partitions import ParquetFiles, is_parquet
from wilks.data.table import Table
from wilks.errors import Note, UnknownName, WilksError, counted, unknown
from wilks.models import typed_sample

_PENALTIES = ("Ridge", "Lasso", "ElasticNet", "SCAD", "MCP", "L0", "Spectral")
_LARGE = 200_000_000
_COLUMNS = ("trials", "sigma", "sigma_x", "censored", "weights", "frequency", "cluster", "serial")


@dataclass(frozen=True)
class Job:
    """A table and the options with which to fit it."""

    table: pd.DataFrame
    #: How the file was split; empty for Parquet files that stay where they are.
    layout: str
    model: options.Model

    @classmethod
    def of(cls, source: str, file: options.File, model: options.Model, *texts: str) -> Job:
        """Read the columns that these models and the options mention."""
        given, cluster = _flat(model), model.rows.cluster
        mentions = [*texts, *(given[name] for name in _COLUMNS if given[name])]
        labels = [cluster] if cluster and not _spellings(cluster, texts) else []
        table, layout = columns(source, file, mentions, labels)
        job = cls(table, layout, model)
        return job if model.sample.window is None else job.within(texts[0], model.sample.window)

    @classmethod
    def lazily(cls, source: str, file: options.File, model: options.Model, text: str) -> Job:
        """The same for one fit, but a folder or a large Parquet file stays where it is."""
        path = Path(os.path.expanduser(source))
        if model.sample.window is None and (path.is_dir() or (is_parquet(path) and path.stat().st_size > _LARGE)):
            return cls(ParquetFiles(path), "", model)
        return cls.of(source, file, model, text)

    def within(self, text: str, window: tuple[float, float]) -> Job:
        """Without the rows whose value lies outside the window."""
        if not typed_sample.is_sample(text):
            raise WilksError("--window applies only to a distribution. Leave it out.")
        with self:
            rows = typed_sample.outside(text, Table(self.table), window)
        job = self.without(rows, f"outside the window {window[0]:g} to {window[1]:g}")
        # The bins that remain are their own window.
        model = replace(self.model, sample=replace(self.model.sample, window=None))
        return replace(job, model=model) if typed_sample.is_binned(text) else job

    def without(self, rows: Any, why: str) -> Job:
        """With some rows left out, and a note of that."""
        if not rows.any():
            return self
        table = self.table[~rows]
        note = Note("file", f"{rows.sum():,} of {counted(len(rows), 'row')} left out: {why}.", False)
        table.attrs = self.table.attrs | {"notes": [*self.table.attrs["notes"], note]}
        return replace(self, table=table)

    def keywords(self) -> dict[str, Any]:
        """The options that were given, as the library takes them."""
        flat = _flat(self.model).items()
        given = {name: value for name, value in flat if value not in (None, ()) and value is not False}
        given = {name: value for name, value in given.items() if name not in ("start", "bounds", "fixed")}
        for name in {"trials", "sigma", "sigma_x", "resistant"} & given.keys():
            given[name] = given[name] if given[name] in self.table else number_or_text(given[name])
        penalty = _penalty(given.pop("penalty", None), given.pop("strength", None))
        constraints = given.pop("constraint", None)
        return given | {key: value for key, value in (("penalty", penalty), ("constraints", constraints)) if value}

    def fit(self, text: str, *others: str) -> Any:
        """Fit a model. Values for parameters that only the ``others`` have are passed over."""
        text, *rest = (ticked(one, Table(self.table).names if self.layout else ()) for one in (text, *others))
        curve, model = self.model.curve, text
        if curve.start or curve.bounds or curve.fixed:
            if not is_equation(text):
                raise WilksError("--start, --bounds and --fixed need a curve, as in 'y = a * x^b'.")
            theirs = {name for other in rest if is_equation(other) for name in Equation(other).curve.columns}
            theirs -= set(Equation(text).curve.columns)
            start, bounds, fixed = (
                {name: value for name, value in _pairs(*option).items() if name not in theirs}
                for option in (
                    ("start", curve.start, float),
                    ("bounds", curve.bounds, ends),
                    ("fixed", curve.fixed, float),
                )
            )
            model = wilks.Curve(text, start, bounds=bounds, fixed=fixed)  # type: ignore[assignment]
        keywords = self.keywords()
        with self:
            return wilks.fit(model, self.table, **keywords)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        """A column that is not there often means that the file was split wrongly, so say how it was."""
        if isinstance(error, UnknownName) and error.what == "column":
            raise WilksError(f"{error} {self.layout}") from None


def columns(
    source: str, file: options.File, mentions: Sequence[str], labels: Sequence[str] = ()
) -> tuple[pd.DataFrame, str]:
    """The file's table, with each column spelled as it is mentioned. The others are empty, for messages to list."""
    everything = any(has_dot(sides(text)[1]) for text in mentions if "~" in text)
    found = reading(source, Layout(**asdict(file)), lambda name: everything or bool(_spellings(name, mentions)), labels)
    empty, alike = np.broadcast_to(np.nan, len(found.table)), Counter(name.casefold() for name in found.names)
    # In a curve, a short name in another letter case is a parameter, unless the curve would then have no input.
    loose = [_loose_part(text, found.names) for text in mentions]

    def spelled(name: str) -> str:
        others = _spellings(name, loose)
        return others[0] if others and name not in _spellings(name, mentions) and alike[name.casefold()] == 1 else name

    table = pd.DataFrame(
        {spelled(name): found.table.get(name, empty) for name in found.names}, found.table.index, copy=False
    )
    units = {spelled(name): unit for name, unit in found.table.attrs["units"].items()}
    table.attrs = {"notes": list(found.notes), "units": units}
    return table, found.layout


def named_columns(
    source: str, file: options.File, names: Sequence[str], labels: Sequence[str] = (), *, others: bool = False
) -> pd.DataFrame:
    """The same for plain names, each of which must be a column. The ``others`` can be read too."""
    if len(set(names)) < len(names):
        raise WilksError("Name each column once.")
    table, layout = columns(source, file, [*names, *["y ~ ."] * others], labels)
    if absent := [name for name in names if name not in table]:
        raise WilksError(f"{unknown('column', absent[0], table.columns)} {layout}")
    return table


def _loose_part(text: str, names: Sequence[str]) -> str:
    left, right = sides(text)
    exact = is_equation(text) and any(name in _spellings(name, [right]) for name in names)
    if exact:
        return " ".join([left, *re.findall(r"`[^`]+`|[^\W\d]\w{3,}+(?!\s*\()", right)])
    return left if typed_sample.is_sample(text) else text


def _spellings(name: str, texts: Sequence[str]) -> list[str]:
    return re.findall(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", "\n".join(texts), re.IGNORECASE)


def _penalty(name: str | None, strength: str | None) -> Any:
    if name is None or name == "firth":
        if strength is not None:
            raise WilksError("--strength goes with a --penalty such as ridge or lasso.")
        return name and wilks.Firth()
    kind = getattr(wilks, next(known for known in _PENALTIES if known.lower() == name.replace("-", "")))
    if name == "spectral" and strength and strength.isdigit():
        return kind(keep=int(strength))
    return kind() if strength is None else kind(number_or_text(strength))


def _flat(model: options.Model) -> dict[str, Any]:
    return {name: value for group in asdict(model).values() for name, value in group.items()}


def number_or_text(text: str) -> float | str:
    """The number that an option's value spells, or else the value itself."""
    try:
        return float(text)
    except ValueError:
        return text


def ends(text: str) -> tuple[float | None, float | None]:
    """Bounds written as 0: or 0:1."""
    low, high = (float(end) if end.strip() else None for end in text.split(":"))
    return low, high


def _pairs(option: str, items: Sequence[str], convert: Callable[[str], Any]) -> dict[str, Any]:
    pairs = [
        pair.rpartition("=") for item in items for pair in re.split(r"[,;\s]\s*(?=[^\W\d][\w.]*\s*=)", item.strip(", "))
    ]
    try:
        if all(name for name, *_ in pairs):
            return {name.strip(): convert(value) for name, _, value in pairs}
    except ValueError:
        pass
    example = "tau=0: share=0:1" if option == "bounds" else "a=5 tau=0.2"
    raise WilksError(f"--{option} takes pairs such as {example}; got {' '.join(items)!r}.")
