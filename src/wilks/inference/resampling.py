"""Ways to resample and to split the rows. Each is a set of weights, made from one generator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import WilksError, is_whole, unknown
from wilks.inference.analysis import Analysis
from wilks.inference.runs import each
from wilks.inference.trials import Trials

KINDS = ("auto", "rows", "clusters", "blocks", "multiplier")


class Scheme:
    """A bootstrap of a fit's independent units."""

    def __init__(self, analysis: Analysis, kind: str = "auto", block: int | None = None) -> None:
        self.analysis, self.sampling, self.source = analysis, analysis.sampling, analysis.origin()
        sampling = self.sampling
        if kind not in KINDS:
            raise unknown("kind of bootstrap", kind, KINDS)
        self.multiplier = kind == "multiplier"
        if kind in ("auto", "multiplier"):
            in_time = sampling.serial is not None or block is not None
            kind = "clusters" if sampling.cluster is not None else "blocks" if in_time else "rows"
        self.kind = kind
        if kind == "clusters" and sampling.cluster is None:
            raise WilksError("A bootstrap of clusters needs a fit with cluster=.")
        self.copies = replace(sampling, cluster=None).copies()
        self.times = np.arange(sampling.n) if sampling.serial is None else sampling.serial
        length = int(self.times.max()) + 1
        if block is not None and not (kind == "blocks" and is_whole(block, 1, length - 1)):
            raise WilksError(
                f"block= goes with blocks, and is a number of times from 1 to {length - 1}; got {block!r}."
            )
        self.block = int(block or np.ceil(1.5 * length ** (1 / 3)))
        strata = self.source.strata
        self.strata = [
            (k, slice(None) if strata is None else strata == k) for k in ([0] if strata is None else np.unique(strata))
        ]
        if any(k >= 0 and self.copies[rows].sum() < 2 for k, rows in self.strata):
            raise WilksError("A single row or count cannot be resampled. Use toys().")

    def weights(self, rng: np.random.Generator) -> Array:
        """One draw: a factor for each row's weight."""
        if self.kind == "clusters":
            count = self.sampling.units
            drawn = (
                rng.exponential(size=count)
                if self.multiplier
                else np.bincount(rng.integers(count, size=count), minlength=count)
            )
            return drawn[self.sampling.cluster] * 1.0
        if self.kind == "blocks":
            length = int(self.times.max()) + 1
            if self.multiplier:
                return rng.exponential(size=length // self.block + 2)[
                    (self.times + rng.integers(self.block)) // self.block
                ]
            # Blocks wrap round, so that every time is drawn equally often.
            drawn = rng.integers(length, size=(-(-length // self.block), 1)) + np.arange(self.block)
            return np.bincount(drawn.ravel()[:length] % length, minlength=length)[self.times] * 1.0
        if self.multiplier:
            return rng.standard_gamma(self.copies) / np.maximum(self.copies, 1e-300)
        counts = np.empty(self.sampling.n)
        for k, rows in self.strata:
            copies = self.copies[rows]
            if self.sampling.frequency is None:
                size = rng.poisson(len(copies)) if k < 0 else len(copies)
                counts[rows] = np.bincount(rng.integers(len(copies), size=size), minlength=len(copies))
            elif k < 0:
                counts[rows] = rng.poisson(copies)
            else:
                counts[rows] = rng.multinomial(round(copies.sum()), copies / copies.sum())
        return counts if self.sampling.frequency is None else counts / np.maximum(self.copies, 1e-300)

    def trials(self, rngs: Sequence[np.random.Generator]) -> Trials:
        """A draw for each generator, with the outside measurements drawn again about their values."""
        trials = self.source.reweighted(self.analysis, np.array([self.weights(rng) for rng in rngs]))
        if (outside := self.analysis.outside) is None:
            return trials
        errors = np.array([rng.normal(size=len(outside)) for rng in rngs])
        return replace(trials, pulls=errors * outside @ self.analysis.optimum.parameters.basis)


def estimates(analysis: Analysis, parts: Array, share: float) -> Array:
    """θ from each part alone, which holds that share of the data."""
    return np.array(each(lambda part: analysis.origin().estimate(analysis, part, share), list(parts), "Splits"))


def dealt(analysis: Analysis, shares: Array, rng: np.random.Generator) -> Array:
    """The independent units dealt at random into parts, as (parts, n) weights that add up to one in every row."""
    sampling, strata = analysis.sampling, analysis.origin().strata
    if sampling.serial is not None:
        parts = np.searchsorted(np.cumsum(shares)[:-1] * (sampling.serial.max() + 1), sampling.serial, "right")
        return (parts == np.arange(len(shares))[:, None]) * 1.0
    copies = np.round(sampling.copies()).astype(int)
    counts = np.zeros((len(shares), len(copies)))
    strata = np.zeros(len(copies), int) if strata is None or sampling.cluster is not None else strata
    for k in np.unique(strata):
        left = copies[units := strata == k]
        if k < 0:
            counts[:, units] = rng.multinomial(left, shares).T
            continue
        for part, size in enumerate(np.diff(np.round(np.r_[0, np.cumsum(shares)] * left.sum())).astype(int)):
            counts[part, units] = taken = rng.multivariate_hypergeometric(
                left, size, method="count" if left.sum() < 1e6 else "marginals"
            )
            left = left - taken
    counts /= np.maximum(copies, 1)
    return counts if sampling.cluster is None else counts[:, sampling.cluster]
