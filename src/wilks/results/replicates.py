"""Refits of resampled or simulated data."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, stacked
from wilks.core.plain import plain
from wilks.core.rowwise import RowObjective
from wilks.data.writing import PathLike
from wilks.errors import Note, WilksError, counted, quietly, warn
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import checked_level
from wilks.inference.resampling import Scheme
from wilks.inference.runs import ALONE, running, until_interrupted
from wilks.inference.trials import Trials, generators, refitted
from wilks.models.experiments import Experiments
from wilks.results import frames
from wilks.results.checkpoints import Call, Checkpoint, read

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

# In standard errors: less than the Monte Carlo error of a million refits.
_TOLERANCE = 1e-3
Generators = Sequence[np.random.Generator]


@dataclass(frozen=True, repr=False)
class Replicates:
    """The estimates from many other data sets. A refit that failed is a row of NaN in ``params``, and is counted."""

    kind: str
    names: tuple[str, ...]
    #: The values that the refits estimate: the fit's own, or those that toys were drawn at.
    centre: Array
    values: Array
    notes: tuple[Note, ...]
    _call: Call
    #: For each seed in turn, the numbers of its draws.
    _draws: Mapping[int, Array]

    @property
    def params(self) -> pd.DataFrame:
        """A row for each refit."""
        return frames.frame(dict(zip(self.names, self.values.T)), None)

    @property
    def failed(self) -> int:
        """How many refits found no finite optimum."""
        return int(np.isnan(self.values).all(1).sum())

    def se(self) -> pd.Series:
        """The standard deviation of the refits that succeeded."""
        with np.errstate(invalid="ignore"):
            return self.params.std().rename("se")

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """The bias, standard deviation and central quantiles of the refits that succeeded."""
        alpha, good = checked_level(level), self.values[~np.isnan(self.values).all(1)]
        good = good if len(good) else self.values[:1]
        with np.errstate(invalid="ignore"):
            lower, upper = np.quantile(good, [alpha / 2, 1 - alpha / 2], axis=0, method="inverted_cdf")
            columns = {"estimate": self.centre, "bias": good.mean(0) - self.centre, "se": self.se().to_numpy()}
        return frames.frame(columns | {"lower": lower, "upper": upper}, frames.by_name(self.names))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON."""
        counts = {"kind": self.kind, "refits": len(self.values), "failed": self.failed}
        return plain(counts | {"table": self.table().to_dict("index"), "notes": self.notes})

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """A histogram of the refits for each of the first 12 parameters, with a line at the value they estimate."""
        from wilks.results.plots.draws import draws

        return draws(self.names, self.values, self.centre[None], "refits", ax)

    def __repr__(self) -> str:
        head = f"{self.kind}: {counted(len(self.values), 'refit')}, {self.failed:,} failed"
        return "\n".join([head, self.table().to_string(float_format="{:.5g}".format), *(f"* {n}" for n in self.notes)])


class Run(NamedTuple):
    """How many refits to make, and where."""

    draws: int
    seed: int
    executor: Any
    checkpoint: PathLike | None


def bootstrap(analysis: Analysis, source: Experiments, run: Run, kind: str, block: int | None) -> Replicates:
    """Refits of the rows, clusters or blocks drawn again."""
    scheme, theta = Scheme(analysis, kind, block), analysis.optimum.theta

    def one(rng: np.random.Generator) -> Array:
        return source.estimate(analysis, scheme.weights(rng))

    together = scheme.trials if source.reweights(analysis) else None
    title = f"{'Multiplier bootstrap' if scheme.multiplier else 'Bootstrap'} of {scheme.kind}"
    return _refits(title, {"block": block}, analysis, theta, run, analysis.sampling.n, together, one)


def toys(analysis: Analysis, source: Experiments, run: Run, theta: Array) -> Replicates:
    """Refits of data drawn from the model."""

    def one(rng: np.random.Generator) -> Array:
        data = source.data(analysis, theta, rng)
        return source.located(analysis, lambda: source.problem.with_data(data))

    def together(rngs: Generators) -> Trials:
        return source.simulated(analysis, theta, rngs)

    quick = analysis.likelihood and analysis.optimum.objective.smooth and not analysis.shrinkage
    return _refits("Toys", {}, analysis, theta, run, source.size, together if quick else None, one)


def _refits(
    title: str,
    options: Mapping[str, Any],
    analysis: Analysis,
    theta: Array,
    run: Run,
    size: int,
    together: Callable[[Generators], Trials] | None,
    one: Callable[[np.random.Generator], Array],
) -> Replicates:
    """Batched where the model allows that, and otherwise one whole fit at a time."""
    optimum, named, seed = analysis.optimum, analysis.optimum.parameters, run.seed
    start = optimum.start if optimum.limits and optimum.start is not None else theta

    def shown(points: Array) -> Array:
        return named.shown(named(points))[..., : named.shown_count]

    def batch(some: slice) -> list[Array]:
        rngs = generators(seed, some)
        if together is None:
            return [shown(np.array([one(rng) for rng in rngs]))]
        fits, good = refitted(analysis, together(rngs), np.tile(start, (len(rngs), 1)), _TOLERANCE)
        return [shown(np.where(good[:, None], fits.theta, np.nan))]

    # A batch saves nothing where each refit calls the function by itself, and small ones share out better.
    objective = optimum.objective
    alone = isinstance(objective, RowObjective) and objective.function.one_at_a_time
    call = Call.of(title, analysis, seed, options, shown(theta))
    with running(run.executor, Checkpoint.at(run.checkpoint, call)):
        values, notes = until_interrupted(
            batch, run.draws, ALONE // 10 if together is None else max(size, alone * ALONE // 50), title, "refits"
        )
    return _replicates(call, {seed: np.arange(len(values))}, values, notes)


def _replicates(call: Call, draws: Mapping[int, Array], values: Array, notes: Sequence[Note] = ()) -> Replicates:
    found = Replicates(
        call.title, tuple(call.names), np.array(call.numbers[-len(call.names) :]), values, (), call, draws
    )
    text = f"{found.failed:,} of {len(values):,} refits found no finite optimum. The others may spread too little."
    warn(notes := (*notes, *[Note("failed_refits", text)] * bool(found.failed)))
    return replace(found, notes=notes)


def merge(*runs: Replicates | PathLike) -> Replicates:
    """Join toys, or bootstraps, of one fit that were made with different seeds.

    Each is a result or the name of its checkpoint, finished or not. A refit that two of them share counts once.

    Examples
    --------
    >>> import wilks
    >>> fit = wilks.fit(wilks.dist.Exponential(), [0.3, 1.2, 0.7, 2.9, 0.1])
    >>> len(wilks.merge(fit.toys(30, seed=1), fit.toys(20, seed=2)).params)
    50
    """
    given = list(runs[0]) if len(runs) == 1 and isinstance(runs[0], list | tuple | Iterator) else runs
    if not (given and all(isinstance(run, Replicates | str | os.PathLike) for run in given)):
        raise WilksError("merge() takes results of toys() or bootstrap(), or the names of their checkpoints.")
    parts = [run if isinstance(run, Replicates) else _recorded(run) for run in given]
    by_seed: dict[int, list[tuple[Array, Array]]] = {}
    for k, part in enumerate(parts):
        if how := part._call.differs(parts[0]._call):
            raise WilksError(f"Run {k + 1} cannot be merged with run 1, as it belongs to {how}.")
        ends = np.cumsum([len(numbers) for numbers in part._draws.values()])
        for (seed, numbers), values in zip(part._draws.items(), np.split(part.values, ends)):
            by_seed.setdefault(seed, []).append((numbers, values))
    draws, rows = {}, []
    for seed, pieces in by_seed.items():
        numbers, values = stacked(pieces)
        draws[seed], first = np.unique(numbers, return_index=True)
        rows.append(values[first])
    if not sum(map(len, rows)):
        raise WilksError("No batch has been finished yet, so there is nothing to merge.")
    repeated = sum(len(part.values) for part in parts) - sum(map(len, rows))
    text = f"Left out {counted(repeated, 'refit')} that another run also made. Give each run its own seed=."
    notes = [Note("repeated_refits", text)] * bool(repeated)
    return _replicates(parts[0]._call, draws, np.concatenate(rows), notes)


def _recorded(path: PathLike) -> Replicates:
    call, batches = read(path)
    if not (call.title == "Toys" or "bootstrap" in call.title.lower()):
        raise WilksError(f"{path} is a checkpoint of {call.title.lower()}(). Only toys and bootstraps can be merged.")
    numbers = [np.arange(first, end) for _, first, end in batches]
    values = [np.zeros((0, len(call.names))), *(arrays[0] for arrays in batches.values())]
    # A run that was resumed with more draws made its last, short batch again.
    draws, first = np.unique(np.concatenate([np.arange(0), *numbers]), return_index=True)
    with quietly():
        return _replicates(call, {call.seed: draws}, np.concatenate(values)[first])
