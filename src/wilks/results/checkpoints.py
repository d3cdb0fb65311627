"""The file in which a long run keeps each finished batch: a line of JSON for the call, then one for each batch."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.data.writing import PathLike, write
from wilks.errors import WilksError, listing
from wilks.inference.analysis import Analysis
from wilks.inference.runs import Work

FORMAT, VERSION = "wilks checkpoint", 1
#: For each step, first draw and end, the batch's arrays.
Batches = dict[tuple[int, int, int], list[Array]]


class Call(NamedTuple):
    """What a run computes. The number of its draws is left out where more only add batches."""

    title: str
    names: list[str]
    options: dict[str, str]
    seed: int
    #: The objective's value and the estimates, which tell one fit from another; then any values that draws are made at.
    numbers: list[float]
    #: By how much another machine may round each of them otherwise.
    slack: Sequence[float] = ()

    @classmethod
    def of(cls, title: str, analysis: Analysis, seed: int, options: Mapping[str, Any], more: Any = ()) -> Call:
        """The call of this name on a fit."""
        optimum, named = analysis.optimum, analysis.optimum.parameters
        spelled = {name: "a function" if callable(value) else repr(plain(value)) for name, value in options.items()}
        for name in ("cluster", "serial"):  # they change the draws, and not the estimates
            if (codes := getattr(analysis.sampling, name)) is not None:
                spelled[name] = str(zlib.crc32(codes.astype("<i8").tobytes()))
        # A thousandth of a standard error, so that neither an estimate of 0 nor a far origin misleads.
        with np.errstate(all="ignore"):
            points = named(optimum.theta + np.vstack([0 * optimum.spread, np.diag(1e-3 * optimum.spread)]))
            shown = named.shown(points)[:, : len(more)]
            slack = [np.abs(values - values[0]).sum(0) for values in (points, shown)]
            numbers = np.r_[optimum.value, named(optimum.theta), more]
            slack = np.nan_to_num(np.hstack([1e-6 * abs(optimum.value), *slack]) + 1e-13 * np.abs(numbers), posinf=0)
        return cls(title, list(named.names[: named.shown_count]), spelled, seed, numbers.tolist(), slack.tolist())

    def differs(self, other: Call) -> str:
        """How, apart from the seed; or nothing."""
        if self.title != other.title:
            return "another call"
        if changed := sorted({name for name, _ in self.options.items() ^ other.options.items()}):
            return f"a call with other options ({listing(changed)})"
        if (self.names, len(self.numbers)) != (other.names, len(other.numbers)):
            return "another fit"
        slack = np.array(self.slack or other.slack or 1e-6 * np.abs(self.numbers))
        return "" if np.isclose(self.numbers, other.numbers, 0, slack, equal_nan=True).all() else "another fit"


def read(path: PathLike) -> tuple[Call, Batches]:
    """A line that was cut short when its run was killed is passed over."""
    batches: Batches = {}
    try:
        with open(Path(path).expanduser(), "rb") as file:
            head = json.loads(file.readline(50_000_000))
            if head["format"] != FORMAT:
                raise ValueError
            if head["version"] > VERSION:
                raise WilksError(f"{path} was written by a later version of wilks. Upgrade to read it.")
            call = Call(**head["call"])
            for line in file:
                if line.rstrip().endswith(b"}"):
                    batch = json.loads(line)
                    batches[batch["step"], batch["first"], batch["end"]] = [np.array(a, float) for a in batch["arrays"]]
    except OSError as error:
        raise WilksError(f"Cannot read {path}: {error.strerror}.") from None
    except WilksError:
        raise
    except (LookupError, RecursionError, TypeError, ValueError):
        raise WilksError(f"{path} is not a checkpoint of wilks, or is damaged. Choose another name.") from None
    return call, batches


class Checkpoint:
    """The `Record` of a call, in a file that is only ever added to."""

    def __init__(self, path: PathLike, call: Call) -> None:
        self.path, self.step, self.trusted = Path(path).expanduser(), -1, False
        if not (self.path.exists() and self.path.stat().st_size):
            write(self.path, json.dumps({"format": FORMAT, "version": VERSION, "call": call._asdict()}))
        saved, self.batches = read(self.path)
        if how := call.differs(saved) or "another seed" * (call.seed != saved.seed):
            raise self._foreign(how)

    @classmethod
    def at(cls, path: PathLike | None, call: Call) -> Checkpoint | None:
        """The checkpoint that the user asked for, if any."""
        if not (path is None or isinstance(path, str | os.PathLike)):
            raise WilksError(f"checkpoint= takes the name of a file; got {path!r}.")
        return None if path is None else cls(path, call)

    def _foreign(self, how: str) -> WilksError:
        return WilksError(f"The checkpoint {self.path} belongs to {how}. Choose another name, or delete it.")

    def next_step(self, work: Work, parts: Sequence[slice]) -> dict[int, list[Array]]:
        """A function can change unseen, so the first batch is computed again and compared."""
        self.step += 1
        first = min(self.batches, default=None)
        if first is not None and not self.trusted:
            again, kept = (
                np.concatenate([np.ravel(array) for array in result])
                for result in (work(slice(*first[1:])), self.batches[first])
            )
            if again.shape != kept.shape or np.isclose(again, kept, 1e-6, 0, equal_nan=True).mean() < 0.9:
                raise self._foreign("a run with other results, as from a changed model, simulator or version")
        self.trusted = True
        keys = ((self.step, part.start, part.stop) for part in parts)
        return {key[1]: self.batches[key] for key in keys if key in self.batches}

    def add(self, part: slice, result: Sequence[Array]) -> None:
        """Each line starts with its own break, so one that was cut short spoils no other."""
        arrays = [np.asarray(array, float).tolist() for array in result]
        line = json.dumps({"step": self.step, "first": part.start, "end": part.stop, "arrays": arrays})
        try:
            with open(self.path, "ab") as file:
                file.write(b"\n" + line.encode())
        except OSError as error:
            raise WilksError(f"Cannot write {self.path}: {error.strerror}. Its earlier batches are kept.") from None
