"""Whether a treatment varies enough among rows with equal controls to tell its effect."""

from __future__ import annotations

import numpy as np

from wilks.core.arrays import Array, nonzero
from wilks.errors import Note, WilksError, counted
from wilks.learning.learners import Sample
from wilks.semiparametric.effect_data import SUPPLY
from wilks.semiparametric.sieve import Sieve
from wilks.semiparametric.treatment_rules import MOST_COLUMNS, is_binary, rule

_CHECKED_ROWS, _LITTLE_LEFT, _FEW_ROWS = 2500, 0.02, 15
# A rule is sought where the default learner leaves less than this share of a number's variance, or a binary column's.
_SUSPECT = (0.1, 0.7)


class Variation:
    """Refuses a treatment that the controls fix. The sample is shuffled, and its first response is the outcome.

    A learner's own errors can pass for variation, so this is asked of the default one, on rows that it saw: noise
    leaves about as much in those as in new rows, and an exact function far less. Then a sharper rule is sought.
    """

    def __init__(self, sample: Sample, names: list[str]) -> None:
        self._names, self._treatments = names, sample.y[:, 1:]
        for name, values in zip(names, self._treatments.T):
            _require_several(name, values, sample.cluster)
        x, y = sample.x[:_CHECKED_ROWS], self._treatments[:_CHECKED_ROWS]
        cut, varying = len(y) * 4 // 5, np.flatnonzero(np.ptp(y, axis=0))
        #: By treatment, the squared errors of each probe in the held rows.
        self._held, self._errors = slice(cut, len(y)), dict[int, list[Array]]()
        self._separated = dict[int, bool]()
        if not varying.size:
            return
        sieve = Sieve(Sample(x[:cut], y[:cut, varying]))
        predicted, variance = sieve.predict(x)
        for k, left in zip(varying.tolist(), np.square(y[:, varying] - predicted).T):
            values = y[:, k]
            # A treatment that only a few rows had can be learnt by heart, which shows nothing.
            if (values[:cut] != np.median(values[:cut])).sum() < _FEW_ROWS:
                continue
            self._errors[k], shares = [left[cut:]], left / np.maximum(variance, 1) ** 2 / values.var()
            seen, new = shares[:cut].mean(), shares[cut:].mean()
            exact = seen < 1e-7 or (seen < 1e-3 and new > 5 * seen and cut >= 100)
            if not exact and seen < _SUSPECT[is_binary(values)]:
                errors, exact, self._separated[k] = rule(_leading(x, values, sieve), values, cut)
                self._errors[k].append(errors * values.var())
            if exact:
                raise WilksError(
                    f"The treatment {names[k]!r} is a function of the controls, or so nearly that these rows show no "
                    f"difference. Its effect is not identified. {SUPPLY}"
                )

    def notes(self, residuals: Array) -> list[Note]:
        """One for each treatment that the controls nearly fix, given what the fit's learner left of each."""
        text = "so the learner's own errors may decide its estimate, and the interval may not hold."
        causes = (self._scarcity(k, left) for k, left in enumerate(residuals.T))
        return [Note("little_variation", f"{cause}, {text} {SUPPLY}") for cause in causes if cause]

    def _scarcity(self, k: int, left: Array) -> str | None:
        name, values = self._names[k], self._treatments[:, k]
        own, probes = left[self._held] ** 2, [errors for errors in self._errors.get(k, ()) if np.isfinite(errors).all()]
        left = left / values.std()
        share, rows = np.mean(left**2), (left @ left) ** 2 / np.sum(left**4)
        if share < _LITTLE_LEFT:
            return f"The controls explain {min(100 * (1 - share), 99.99):.2f}% or more of the variance of {name!r}"
        if self._separated.get(k) or (is_binary(values) and share < 0.2):
            return f"The controls tell the value of {name!r} in nearly every row"
        if rows < min(_FEW_ROWS, len(left) / 15):
            return f"What the controls leave of {name!r} lies in about {counted(round(rows), 'row')}"
        for errors in probes:
            gain = own - errors
            if errors.mean() < own.mean() / 2 and gain.mean() > 2 * gain.std() / len(gain) ** 0.5:
                return f"Another fit to the controls explains most of what the learner leaves of {name!r}"
        return None


def _require_several(name: str, values: Array, cluster: Array | None) -> None:
    units = np.flatnonzero(values != np.median(values))
    if len(units if cluster is None else np.unique(cluster[units])) < 2:
        kind = "row" if cluster is None else "cluster"
        raise WilksError(
            f"The treatment {name!r} differs in only one {kind}, so its effect cannot be told from that {kind}'s "
            f"noise. Supply more {kind}s in which it differs."
        )


def _leading(x: Array, values: Array, sieve: Sieve) -> Array:
    """The few controls along which the learner's fit bends or slopes most."""
    x = x[:, sieve.units.varying]
    if x.shape[1] <= MOST_COLUMNS:
        return x
    promise = np.abs((values - values.mean()) @ x) / nonzero(x.std(0))
    promise[np.argsort(-np.linalg.norm(sieve.metric, axis=1))[: MOST_COLUMNS // 2]] = np.inf
    return x[:, np.sort(np.argsort(-promise)[:MOST_COLUMNS])]
