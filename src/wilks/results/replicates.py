"""Refits of resampled or simulated data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.arrays import Array
from wilks.core.plain import plain
from wilks.errors import Note, counted, warn
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import checked_level
from wilks.inference.progress import batches
from wilks.inference.resampling import Scheme
from wilks.inference.trials import Trials, generators, refitted
from wilks.models.experiments import Experiments
from wilks.results import frames

if TYPE_CHECKING:
    import pandas as pd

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
    notes: tuple[Note, ...] = ()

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
        table = plain(self.table().to_dict("index"))
        return {"kind": self.kind, "refits": len(self.values), "failed": self.failed, "table": table}

    def __repr__(self) -> str:
        head = f"{self.kind}: {counted(len(self.values), 'refit')}, {self.failed:,} failed"
        return "\n".join([head, self.table().to_string(float_format="{:.5g}".format), *(f"* {n}" for n in self.notes)])


def bootstrap(
    analysis: Analysis, source: Experiments, count: int, seed: int, kind: str, block: int | None
) -> Replicates:
    """Refits of the rows, clusters or blocks drawn again."""
    scheme, theta = Scheme(analysis, kind, block), analysis.optimum.theta

    def one(rng: np.random.Generator) -> Array:
        return source.estimate(analysis, scheme.weights(rng))

    together = source.reweights(analysis)
    title = f"{'Multiplier bootstrap' if scheme.multiplier else 'Bootstrap'} of {scheme.kind}"
    return _run(title, analysis, theta, count, seed, analysis.sampling.n, scheme.trials if together else None, one)


def toys(analysis: Analysis, source: Experiments, count: int, seed: int, theta: Array) -> Replicates:
    """Refits of data drawn from the model."""

    def one(rng: np.random.Generator) -> Array:
        data = source.data(analysis, theta, rng)
        return source.located(analysis, lambda: source.problem.with_data(data))

    def together(rngs: Generators) -> Trials:
        return source.simulated(analysis, theta, rngs)

    quick = analysis.likelihood and analysis.optimum.objective.smooth and not analysis.shrinkage
    return _run("Toys", analysis, theta, count, seed, source.size, together if quick else None, one)


def _run(
    title: str,
    analysis: Analysis,
    theta: Array,
    count: int,
    seed: int,
    size: int,
    together: Callable[[Generators], Trials] | None,
    one: Callable[[np.random.Generator], Array],
) -> Replicates:
    """Batched where the model allows that, and otherwise one whole fit at a time."""
    optimum, found, notes = analysis.optimum, list[Array](), list[Note]()
    start = optimum.start if optimum.limits and optimum.start is not None else theta
    try:
        for some in batches(count, size if together else 200_000, title):
            rngs = generators(seed, some)
            if together is None:
                found.append(np.array([one(rng) for rng in rngs]))
                continue
            fits, good = refitted(analysis, together(rngs), np.tile(start, (len(rngs), 1)), _TOLERANCE)
            found.append(np.where(good[:, None], fits.theta, np.nan))
    except KeyboardInterrupt:
        if not found:
            raise
        notes.append(
            Note("interrupted", f"Stopped after {sum(map(len, found)):,} of {count:,} refits, which are kept.")
        )
    named, points = optimum.parameters, np.concatenate(found)
    shown = named.shown_count
    values, centre = named.shown(named(points))[:, :shown], named.shown(named(theta))[:shown]
    if failed := int(np.isnan(points).any(1).sum()):
        text = f"{failed:,} of {len(points):,} refits found no finite optimum. The others may spread too little."
        notes.append(Note("failed_refits", text))
    warn(notes)
    return Replicates(title, named.names[:shown], centre, values, tuple(notes))
