"""`wilks.moments` and its result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array, blocks
from wilks.data.table import Column
from wilks.display.summary import Summary
from wilks.errors import Note, WilksError, counted, listing, unknown
from wilks.inference.dispersion import f_tail
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet
from wilks.instrumented.anderson_rubin import AR, Reduced, accepted
from wilks.models.user_function import Bounds, UserFunction
from wilks.results.estimates import Plots
from wilks.results.recipe import Arguments
from wilks.results.tabled import Heading, Spread, Tabled, ends_of
from wilks.semiparametric.moment_rows import MOST_GIVEN, MomentRows
from wilks.semiparametric.moment_search import bend, jackknife, solve, whitened
from wilks.semiparametric.moment_weights import Conditional, Plain, sign_flips

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRONG, _WEAK, _MOST_ROUNDING = 20.0, 4.0, 1e-3
# On the side to which an estimate is skewed, a quantile t becomes t + _LEAN |skewness| t². At the 95% level that is the
# Cornish-Fisher term for a studentised mean.
_LEAN = 0.38
_PROMISE = "asymptotic, if the moments are valid, and either strong or linear in the parameters"


def moments(
    function: Callable[..., Any],
    data: Any,
    start: Mapping[str, float],
    *,
    given: Any = None,
    bounds: Bounds | None = None,
    fixed: Mapping[str, float] | None = None,
    cluster: Any = None,
    bandwidth: float | None = None,
) -> MomentFit:
    """The parameters at which some functions of each row have mean zero.

    Parameters
    ----------
    function
        ``function(data, a, b, ...)``, written as for `Likelihood`, returns one array with a value for each row, or a
        tuple of them. It must be smooth in the parameters.
    start, bounds, fixed
        By parameter name, as for `Likelihood`.
    given
        Columns' names, or arrays, at every value of which the moments have mean zero. Without it only their overall
        means are zero, and the estimate is efficient GMM's.
    cluster
        Labels of the groups within which rows may depend on each other.
    bandwidth
        That of the kernel on the standardised columns of ``given``: 1 for up to two, and the root of half their number.

    Examples
    --------
    >>> fit = moments(lambda x, mean, var: (x - mean, (x - mean) ** 2 - var), np.arange(21.0), {"mean": 0, "var": 1})
    >>> print(fit.params.round(4).to_dict())
    {'mean': 10.0, 'var': 36.6667}

    References
    ----------
    Hansen (1982), Econometrica 50, 1029-1054. Lavergne and Patilea (2013), Journal of Econometrics 177, 47-59.
    """
    model = UserFunction(function, start, bounds=bounds, fixed=fixed)
    if bandwidth is not None and (
        given is None or not isinstance(bandwidth, int | float) or not 0 < bandwidth < np.inf
    ):
        raise WilksError(f"bandwidth= is a positive number, and goes with given=; got {bandwidth!r}.")
    options = {"start": start, "bounds": bounds, "fixed": fixed, "given": given, "cluster": cluster}
    arguments = _recorded(function, data, options | {"bandwidth": bandwidth})
    with np.errstate(all="ignore"):
        rows = MomentRows(model, data, cluster)
        names, x = ({}, None) if given is None else rows.conditions(given)
        _require_enough(rows, conditional=x is not None)
        weights = Plain(rows) if x is None else Conditional(rows, x / (bandwidth or max(1, len(names) / 2) ** 0.5))
        return MomentFit(weights, names, arguments)


def _recorded(function: Any, data: Any, options: Mapping[str, Any]) -> Arguments:
    """The call, with values by name and lists of columns written out."""
    options = {name: value for name, value in options.items() if value is not None}
    arguments, given = Arguments.of(function, data, options, function="moments"), options.get("given")
    spelled: dict[str, Any] = {name: dict(options[name]) for name in ("start", "bounds", "fixed") if name in options}
    if isinstance(given, list | tuple) and len(given) <= MOST_GIVEN and all(isinstance(one, str) for one in given):
        spelled["given"] = tuple(given)
    return arguments._replace(options={**arguments.options, **spelled})


def _require_enough(rows: MomentRows, *, conditional: bool) -> None:
    q, p, units = len(rows.kept), len(rows.names), rows.sampling.units
    if q < p and not conditional:
        spare = f" (moment {listing(rows.repeated)} only repeats others)" * bool(rows.repeated)
        raise WilksError(
            f"{counted(q, 'moment')}{spare} cannot determine {counted(p, 'parameter')}. Supply at least {p - q} more, "
            "or hold a parameter with fixed=. If the moments have mean zero at every value of some columns, name "
            "those in given=."
        )
    if units < max(q, p) + 2:
        kind = "row" if rows.sampling.cluster is None else "cluster"
        raise WilksError(
            f"{counted(q, 'moment')} and {counted(p, 'parameter')} need at least {max(q, p) + 2} {kind}s, and there "
            f"are {units}. Supply more, or use fewer moments."
        )


class MomentFit(Tabled):
    """Estimates from moment restrictions.

    The methods are "jackknife" and "anderson_rubin", whose sets may be unbounded. The second is the default unless the
    moments identify the parameters strongly.
    """

    METHODS = ("auto", "jackknife", AR)

    def __init__(self, weights: Plain | Conditional, given: Mapping[str, Column], arguments: Arguments) -> None:
        self._weights, self._given, self._rows = weights, given, weights.rows
        self._found = found = solve(weights)
        rows, sampling = self._rows, self._rows.sampling
        self._covariance, self._df, self._skew = jackknife(weights, found)
        self._strength = weights.strength(found.white)
        statistics = {"moments": len(rows.kept), "strength": self._strength}
        remark = f"{counted(len(rows.kept), 'moment')}, of strength F {_spelled(self._strength)}"
        if test := self._specification:
            statistics |= {"specification": test.statistic, "specification_p": test.p_value}
            remark += f"; specification p = {test.p_value:.2g}"
        title = f"Moments: {rows.call.name}" + f", given {', '.join(given)}" * bool(given)
        clusters = None if sampling.cluster is None else sampling.units
        heading = Heading(title, rows.n, 0, clusters, found.converged, statistics, remark, self._findings())
        super().__init__(dict(zip(rows.names, found.theta)), heading, arguments)

    def _findings(self) -> tuple[Note, ...]:
        rows, found, notes = self._rows, self._found, []
        if rows.repeated:
            notes.append(Note("collinear", f"Moment {listing(rows.repeated)} only repeats others, and was dropped."))
        if found.rounding > _MOST_ROUNDING:
            text = "Some moments differ only in their last digits, so rounding may move the results."
            notes.append(Note("rounded_moments", f"{text} Centre the columns that are far from zero."))
        if not found.converged:
            text = "The search found no point at which the moments balance. Try another start, or check the function."
            return (*notes, Note("not_converged", text))
        edge = (found.theta <= rows.lower) | (found.theta >= rows.upper)
        if edge.any():
            text = f"{listing(np.array(rows.names)[edge])} is at its bound, so the other intervals are approximate."
            notes.append(Note("at_bound", text))
        if self._strength < _WEAK:
            text = (
                f"The moments identify the parameters weakly (F = {self._strength:.3g}). The estimates and their "
                "standard errors mislead; rely on the sets, or supply stronger moments."
            )
            notes.append(Note("weak_moments", text))
        if bend(self._weights, found, self._covariance) > 0.25:
            text = "The moments bend or jump within a standard error of the estimate, so the intervals are rough. "
            notes.append(Note("curved_moments", text + "specification(at=) tests any point without that assumption."))
        if self._specification and self._specification.p_value < 1e-3:
            text = f"No values of the parameters meet all the restrictions (p = {self._specification.p_value:.2g}). "
            notes.append(Note("invalid_moments", text + "Some moment is wrong, or the search needs another start."))
        return tuple(notes)

    @cached_property
    def _reduced(self) -> Reduced:
        return self._weights.reduced(self._found.white)

    @cached_property
    def _specification(self) -> Test | None:
        terms, slopes = self._weights.terms(self._found.white)
        if (q := terms.shape[1] - len(slopes)) <= 0:
            return None
        along = np.linalg.qr(slopes.T)[0]
        for some in blocks(len(terms)):
            terms[some] -= terms[some] @ along @ along.T
        if isinstance(self._weights, Conditional):
            z, p = sign_flips(terms)
            return Test("the moments having mean zero throughout", z, (q, np.inf), p, "Sign flips", "asymptotic")
        j = float((terms.sum(0) ** 2).sum())
        return Test(
            "every moment having mean zero", j, (q, np.inf), float(special.chdtrc(q, j)), "hansen", "asymptotic"
        )

    def specification(self, at: Mapping[str, float] | None = None) -> Test:
        """Test that the moments have mean zero at some values of the parameters, or else ``at`` these.

        The second needs a value for each parameter, and holds however weak or curved the moments are.
        """
        if at is None:
            if self._specification is None:
                raise WilksError("There are no more restrictions than parameters, so any data would agree.")
            return self._specification
        at = dict(at)
        if absent := [name for name in self._names if name not in at]:
            raise WilksError(f"at= needs a value for {listing(absent)} too.")
        theta = np.array([at[name] for name in sorted(at, key=self._place)], float)
        with np.errstate(all="ignore"):
            self._rows.call.require_finite(self._rows(theta).sum(1), self._rows.parameters(theta))
            expanded = self._rows.expanded(theta)
            terms = self._weights.terms(whitened(expanded, self._weights.whitener(expanded, theta)))[0]
            z, p = sign_flips(terms)
        hypothesis = ", ".join(f"{name} = {value:g}" for name, value in zip(self._names, theta))
        return Test(hypothesis, z, (terms.shape[1], np.inf), p, "Sign flips", "asymptotic, however weak the moments")

    def overidentification(self) -> Test:
        """Hansen's test that the moments agree with each other: `specification` by its usual name."""
        return self.specification()

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The moments' means at the estimate, along each column of ``given``. Without one, the intervals."""
        from wilks.semiparametric.moment_plot import local_means

        if not self._given:
            return self.plot_intervals(level=level, ax=ax)
        return local_means(self._rows, self._values, self._given, level, ax)

    def _spread(self, method: str, cov: str | None) -> Spread:
        if cov not in (None, "jackknife"):
            raise unknown("covariance for this fit named", cov, ["jackknife"])
        covariance = self._covariance * (1 if self.converged else np.nan)
        return Spread(covariance, self._df, "jackknife", "asymptotic, if the moments are valid and strong")

    def _is_inverted(self, method: str) -> bool:
        return self.converged and (method == AR or (method == "auto" and self._strength < _STRONG))

    def _statistic(self, places: list[int]) -> tuple[Callable[[Array, Array], Array], int, float]:
        """Hotelling's F for the straightened moments, from (B, len(places)) values over (B,) denominators."""
        axes, units, p = self._found.axes[places], self._rows.sampling.units, len(self._names)
        size = np.linalg.norm(axes, axis=1)
        towards = np.linalg.pinv(axes / size[:, None]) / size
        free = np.linalg.svd(axes / size[:, None])[2][len(places) :]
        q = self._reduced.slopes.shape[1] - len(free)
        df = min(units - q, self._df[places].min())

        def statistic(above: Array, below: Array) -> Array:
            mixes = np.zeros((len(below), 1 + len(free), 1 + p))
            mixes[:, 0, 0], mixes[:, 0, 1:] = below, (above - below[:, None] * self._values[places]) @ towards.T
            mixes[:, 1:, 1:] = free
            return self._reduced.statistics(mixes) * (units - q) / (units - 1) / q

        return statistic, q, float(df)

    def _lean(self, k: int, side: Any) -> Any:
        return _LEAN * np.maximum(side * self._skew[k], 0)

    def _set(self, k: int, alpha: float, method: str, cov: str | None) -> ConfidenceSet:
        found, low, high = super()._set(k, alpha, method, cov), self._rows.lower[k], self._rows.upper[k]
        if not self.converged:
            return found
        if self._is_inverted(method) and found.se:
            statistic, q, df = self._statistic([k])
            cutoff, scale = special.fdtri(q, df, 1 - alpha), float(np.linalg.norm(self._found.axes[k]))
            pieces = accepted(lambda above, below: statistic(above[:, None], below) - cutoff, found.estimate, scale)
            found = replace(found, pieces=pieces, method=AR, guarantee=_PROMISE, df=df)
        else:
            arm = found.upper - found.estimate
            longer = np.array([-1, 1]) * (arm + self._lean(k, np.array([-1, 1])) * arm**2 / (found.se or 1.0))
            found = replace(found, pieces=(tuple(found.estimate + longer),))
        pieces = tuple((float(max(a, low)), float(min(b, high))) for a, b in found.pieces if a <= high and b >= low)
        empty = Note("invalid_moments", f"No value of {found.name!r} agrees with every moment, so its set is empty.")
        return replace(found, pieces=pieces, ends=ends_of(pieces, (low, high)), notes=(empty,) * (not pieces))

    def _test(self, places: list[int], values: Array, method: str, cov: str | None) -> Test:
        if not self._is_inverted(method):
            usual = super()._test(places, values, method, cov)
            if len(places) > 1:
                return usual
            t, lean = np.sqrt(usual.statistic), self._lean(places[0], np.sign(values[0] - self._values[places[0]]))
            square = float(2 * t / (1 + np.sqrt(1 + 4 * lean * t))) ** 2
            return replace(usual, statistic=square, p_value=float(f_tail(np.array(square), 1, usual.df[1])))
        statistic, q, df = self._statistic(places)
        found = statistic(values[None], np.ones(1))
        return Test("", float(found[0]), (q, df), float(f_tail(found, q, df)[0]), AR, _PROMISE)

    def _plots(self, summary: Summary, method: str) -> Plots:
        caption = "The moments' means in groups of rows. They should all be near zero."
        own = {caption: lambda ax: self.plot(level=summary.level, ax=ax)} if self._given else {}
        return {**own, **super()._plots(summary, method)}

    def _further(self, summary: Summary) -> list[Any]:
        return [self._specification] if self._specification else []


def _spelled(strength: float) -> str:
    return "> 10,000" if strength > 1e4 else f"= {strength:.4g}"
