"""The hull of the estimates from a few batches (Kuchibhotla, Balakrishnan and Wasserman 2021)."""

from __future__ import annotations

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.errors import Note, WilksError
from wilks.inference.judge import Judge, Side
from wilks.inference.resampling import dealt, estimates
from wilks.inference.sets import End
from wilks.inference.trials import generators


def batch_count(alpha: float) -> int:
    """The fewest batches that all fall on one side of the truth with probability ``alpha`` or less."""
    return max(int(np.ceil(1 - np.log2(alpha) - 1e-12)), 2)


class Hulc(Judge):
    """It needs no standard error and no rate of convergence."""

    guarantee = "asymptotic, for the best-fitting value, if a batch's estimate is as often above it as below"

    def _estimates(self, count: int) -> Array:
        analysis = self.analysis
        if analysis.outside is not None or analysis.optimum.at_edge.any():
            raise WilksError(
                "method='hulc' cannot split an outside measurement, and fails for an end of the support, whose "
                "estimate errs on one side only. Use method='neyman'."
            )
        self.require_many(count * (analysis.optimum.objective.p if analysis.sampling.cluster is None else 1))

        def compute(_: object) -> Array:
            parts = dealt(analysis, np.full(count, 1 / count), generators(self.method.seed, slice(0, 1))[0])
            return estimates(analysis, parts, 1 / count)

        theta = analysis.cached(("hulc", count, self.method.seed), compute)
        if failed := int(np.isnan(theta).any(1).sum()):
            text = (
                f"{failed} of the {count} batches could not be fitted, so the hull is unknown. They may be too small."
            )
            self.notes["failed"] = Note("failed_refits", text)
        if not np.ptp(theta, axis=0).any():
            raise WilksError("Every batch gives the same estimate, so their hull says nothing. Use the default method.")
        return np.array([self.targets.value(theta, np.full(count, k)) for k in range(len(self.targets))])

    def p_value(self, values: Array) -> float:
        """The sign test on the batches of a 95% interval; for several targets, with Bonferroni's factor."""
        found = self._estimates(batch_count(0.05 / len(values)))
        fewer = np.minimum((found <= values[:, None]).sum(1), (found >= values[:, None]).sum(1)).min()
        p = 2 * len(values) * special.bdtr(fewer, found.shape[1], 0.5)
        return np.nan if np.isnan(found).any() else min(float(p), 1.0)

    def ends(self, alpha: float) -> tuple[Side, Side]:
        (found,) = self._estimates(batch_count(alpha))
        kind = End.FAILED if np.isnan(found).any() else End.FOUND
        return (found.min(), kind), (found.max(), kind)
