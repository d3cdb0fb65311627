"""The multiplier bootstrap of the likelihood ratio (Spokoiny and Zhilova 2015)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError, counted
from wilks.inference.judge import Judge, Side
from wilks.inference.profile import profile_ends, profile_fall
from wilks.inference.resampling import Scheme
from wilks.inference.runs import gathered
from wilks.inference.sets import End
from wilks.inference.trials import generators, refitted

DRAWS = 999


class Multiplier(Judge):
    """The profile, cut where the falls at the estimate under random weights say."""

    guarantee = "asymptotic, for the best-fitting value whether or not the model is right, if the units are independent"
    #: Others whose sets must all cover together with this one's.
    together: Sequence[Multiplier] = ()

    @cached_property
    def _falls(self) -> Array:
        analysis, optimum = self.analysis, self.analysis.optimum
        if optimum.objective.rank_scores or not optimum.regular or optimum.at_bound.any() or optimum.limits:
            raise WilksError("method='multiplier' needs a likelihood with a finite, regular optimum inside its bounds.")
        self.require_many(max(20, 2 * optimum.objective.p))
        scheme = Scheme(analysis, "multiplier")

        def batch(some: slice) -> list[Array]:
            trials = scheme.trials(generators(self.method.seed, some))
            start = np.tile(optimum.theta, (some.stop - some.start, 1))
            (free, good), held = refitted(analysis, trials, start), self.held(self.estimate, start, trials)
            fall = free.at.value - (optimum.value - held.fall)
            return [np.where(good & held.met & held.converged, fall, np.inf)]

        (falls,) = gathered(batch, self.method.draws or DRAWS, analysis.sampling.n, "Multiplier bootstrap")
        if failed := int(np.isinf(falls).sum()):
            text = f"{counted(failed, 'refit')} of {len(falls):,} failed. Each counts as extreme, which widens the set."
            self.notes["failed"] = Note("failed_refits", text)
        return falls

    def _reference(self) -> Array:
        return np.max([one._falls for one in self.together or [self]], axis=0)

    def p_value(self, values: Array) -> float:
        fall = profile_fall(self.analysis, self.targets, np.arange(len(values))[None], values[None])[0]
        falls = self._reference()
        return np.nan if np.isnan(fall) else (1 + np.sum(falls >= fall)) / (1 + len(falls))

    def ends(self, alpha: float) -> tuple[Side, Side]:
        falls = np.r_[np.sort(self._reference()), np.inf]
        if np.isinf(cutoff := falls[int(np.ceil(len(falls) * (1 - alpha) - 1e-9)) - 1]):
            return (self.targets.lower[0], End.OPEN), (self.targets.upper[0], End.OPEN)
        lower, upper = zip(*(field[0] for field in profile_ends(self.analysis, self.targets, cutoff)[:2]))
        return lower, upper
