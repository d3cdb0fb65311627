"""`wilks.inverse_problem` and its result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array, nonzero
from wilks.data.table import Table, is_table, numbers, require_finite, require_moderate
from wilks.display.summary import Summary
from wilks.errors import Note, RowNames, WilksError, counted, is_whole, unknown
from wilks.inference.intervals import checked_level
from wilks.inference.joint import Test
from wilks.inference.sets import ConfidenceSet, End
from wilks.results.estimates import Plots
from wilks.results.recipe import Arguments, Recipe
from wilks.results.tabled import Heading, Spread, Tabled
from wilks.semiparametric.total_least_squares import Measured, Spectrum, solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_UNKNOWNS, _MOST_NAMED = 3000, 8
# Beyond this, a variance overflows.
_LARGEST = 1e150


def inverse_problem(
    operator: Any,
    y: Any,
    *,
    sigma: Any,
    operator_sigma: Any,
    rank: int | None = None,
    names: Sequence[str] | None = None,
) -> InverseFit:
    """The θ of ``y = A θ + noise``, when the matrix A is itself measured with noise.

    Parameters
    ----------
    operator
        The measured A, as an (n, p) array or a table whose columns name the unknowns.
    sigma
        The standard deviation of y's noise: one number, or one for each row.
    operator_sigma
        That of A's entries, which are independent: one number, one for each column (0 if it is exact), an (n, 1)
        array for the rows, or an (n, p) array.
    rank
        How many singular directions of A to keep. By default, those that stand above its noise. If some are dropped,
        the target is θ without them: see `InverseFit.resolution`.

    Examples
    --------
    >>> fit = inverse_problem([[1, 0], [0, 1], [1, 1]], [1, 2, 3], sigma=0.1, operator_sigma=0.05)
    >>> fit.params.round(6).tolist(), [1.1, 2.0] in fit.region()
    ([1.0, 2.0], True)

    References
    ----------
    Gleser (1981), Annals of Statistics 9, 24-44. Hoffmann and Reiss (2008), Annals of Statistics 36, 310-336.
    """
    if is_table(operator):
        table = Table(operator)
        names = table.names if names is None else names
        operator = np.transpose([numbers(table.column(name), repr(name), table.row_names) for name in table.names])
    matrix = _array(operator.toarray() if hasattr(operator, "toarray") else operator, "The operator")
    values = _array(y, "y")
    if matrix.ndim != 2 or values.shape != matrix.shape[:1] or not matrix.size:
        raise WilksError(
            f"The operator must be an (n, p) matrix and y must have n values; their shapes are {matrix.shape} and "
            f"{values.shape}."
        )
    if (p := matrix.shape[1]) > MOST_UNKNOWNS:
        raise WilksError(f"There may be {MOST_UNKNOWNS:,} unknowns at most. Use a coarser grid for θ.")
    labels = [f"theta[{k}]" for k in range(p)] if names is None else list(map(str, names))
    if len(labels) != p or len(set(labels)) != p:
        raise WilksError(f"names= needs {p} different names, one for each column of the operator.")
    tau = _variances(operator_sigma, "operator_sigma=", matrix.shape)
    noise = _variances(sigma, "sigma=", values.shape)
    if not noise.all():
        raise WilksError("sigma= must be positive in every row. For a nearly exact y, give a small value.")
    options = {"sigma": sigma, "operator_sigma": operator_sigma} | ({} if rank is None else {"rank": rank})
    arguments = _Call.of(None, None, options, function="inverse_problem")
    with np.errstate(all="ignore"):
        return InverseFit(Measured(matrix, values, tau, noise), labels, rank, arguments)


class _Call(Arguments):
    def recipe(self) -> Recipe:
        return super().recipe()._replace(model="operator", data="y")


def _array(values: Any, what: str) -> Array:
    try:
        array = np.ma.filled(np.ma.asarray(values).astype(float, casting="same_kind"), np.nan)
    except (TypeError, ValueError):
        raise WilksError(f"{what} must hold real numbers, in rows of one length.") from None
    require_finite(np.atleast_1d(array), what, RowNames())
    return np.asarray(array)


def _variances(values: Any, what: str, shape: tuple[int, ...]) -> Array:
    if ((array := _array(values, what)) < 0).any():
        raise WilksError(f"{what} is a standard deviation, so it cannot be negative; got {array.min():g}.")
    require_moderate(np.ravel(array), what, RowNames(), _LARGEST)
    try:
        return np.broadcast_to(np.square(array), shape)
    except ValueError:
        raise WilksError(f"{what} has shape {array.shape}. Give one number, or a shape that fits {shape}.") from None


@dataclass(frozen=True, repr=False)
class Region:
    """The whole vectors θ that the data allow. ``theta in it`` tests one. It is exact for the stated Gaussian noise."""

    level: float
    #: The greatest ``statistic`` in the set.
    cutoff: float
    _data: Measured = field(compare=False)
    _names: tuple[str, ...]

    def statistic(self, theta: Any) -> float:
        """The sum of the squared residuals over their variances, which at the true θ is chi-square with n degrees."""
        if hasattr(theta, "keys") and set(theta.keys()) == set(self._names):
            theta = [theta[name] for name in self._names]
        if (values := _array(theta, "θ")).shape != (len(self._names),):
            raise WilksError(f"θ needs {counted(len(self._names), 'value')}; its shape is {values.shape}.")
        return float((self._data.pulls(values) ** 2).sum())

    def p_value(self, theta: Any) -> float:
        """That of the exact test of θ."""
        return float(special.chdtrc(len(self._data.y), self.statistic(theta)))

    def __contains__(self, theta: Any) -> bool:
        return self.statistic(theta) <= self.cutoff

    def __repr__(self) -> str:
        return f"The exact {100 * self.level:g}% region: each θ whose chi-square is at most {self.cutoff:.6g}."


class InverseFit(Tabled):
    """Total least squares with a stated noise.

    The default set, "profile", follows the chi-square and may be unbounded. "wald" is the estimate plus or minus a
    multiple of its error. Both allow for the operator's noise.
    """

    METHODS = ("auto", "profile", "wald")

    def __init__(self, data: Measured, names: list[str], rank: int | None, arguments: Arguments) -> None:
        (n, p), self._data, self._spectrum = data.operator.shape, data, Spectrum.of(data)
        #: How many directions of θ are estimated.
        self.rank = rank = _rank(self._spectrum, rank)
        self._found = found = solve(data, self._spectrum, rank)
        statistics, notes = {"rank": float(rank)}, []
        remark = f"{rank} of {counted(p, 'direction')} kept"
        if rank < p:
            text = (
                f"The operator determines only {rank} of the {p} directions of θ. The estimates and intervals are for "
                "θ without the others, resolution() @ θ, and not for θ itself."
            )
            notes.append(Note("truncated", text))
        elif n > p:
            statistics |= {"chi2": found.least, "chi2_p": float(special.chdtrc(n - p, found.least))}
            remark += f"; chi-square {found.least:.4g} on {n - p} degrees of freedom, p = {statistics['chi2_p']:.2g}"
        if statistics.get("chi2_p", 1) < 1e-3:
            text = f"The residuals are too large for the stated noise (p = {statistics['chi2_p']:.2g}), so the "
            notes.append(
                Note("poor_fit", text + "intervals are too short. Check sigma=, operator_sigma= and the model.")
            )
        if not found.converged:
            notes.append(Note("not_converged", "The chi-square has no minimum that could be found. Lower rank=."))
        title = f"Inverse problem: {counted(p, 'unknown')}"
        heading = Heading(title, n, 0, None, found.converged, statistics, remark, tuple(notes))
        super().__init__(dict(zip(names, found.theta)), heading, arguments)

    def resolution(self) -> Array:
        """The (p, p) projection that takes θ to what is estimated. It is the identity if no direction was dropped."""
        return self._spectrum.span(self.rank) @ (self._spectrum.right[: self.rank] * self._spectrum.scale)

    def region(self, level: float = 0.95) -> Region:
        """The exact joint set for θ itself, with no direction dropped."""
        return Region(level, float(special.chdtri(self.n, checked_level(level))), self._data, self._names)

    def pulls(self) -> Array:
        """The residuals over their standard deviations."""
        return self._data.pulls(self._values)

    def plot(self, *, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """The estimates and their intervals: by name if they are few, and otherwise in their order."""
        from wilks.display.plots import canvas, marks

        if len(self._names) <= _MOST_NAMED:
            return self.plot_intervals(level=level, ax=ax)
        ax, x = canvas.axes(ax), np.arange(len(self._names), dtype=float)
        sets, words = self.summary(level).sets, f"{canvas.percent(level)} intervals"
        entries = [(marks.line(ax, x, self._values, "estimate"), "estimate")]
        lower, upper = np.transpose([tuple(found) for found in sets])
        entries.append((marks.band(ax, x, lower, upper, words), words))
        ax.set(xlabel="coordinate", ylabel="θ" if self.rank == len(x) else f"θ in its {self.rank} clearest directions")
        canvas.legend(ax, entries)
        return ax

    def plot_spectrum(self, *, ax: Axes | None = None) -> Axes:
        """The operator's singular values, and the level that its noise reaches."""
        from wilks.display.plots import canvas, marks

        ax, values, entries = canvas.axes(ax), np.maximum(self._spectrum.values, self._spectrum.rounding), []
        ax.set(yscale="log", xlabel="direction", ylabel="singular value, over the noise")
        x = np.arange(1.0, len(values) + 1)
        for some, word, colour in ((x <= self.rank, "kept", canvas.colour(0)), (x > self.rank, "dropped", canvas.GREY)):
            entries += [(marks.scatter(ax, x[some], values[some], colour=colour), word)] if some.any() else []
        if self._spectrum.edge:
            entries.append((ax.axhline(self._spectrum.edge, color=canvas.INK, linewidth=0.8), "reach of the noise"))
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        canvas.legend(ax, entries)
        return ax

    def _spread(self, method: str, cov: str | None) -> Spread:
        if cov not in (None, "model"):
            raise unknown("covariance for this fit named", cov, ["model"])
        p, found = len(self._names), self._found
        kind = "asymptotic" if self._data.operator_variance.any() or found.excess > 1 else "exact"
        target = "θ" if self.rank == p else f"θ in the {counted(self.rank, 'direction')} kept"
        df = np.full(p, self.n - self.rank if found.excess > 1 else np.inf)
        promise = f"{kind}, for {target}, if the noise is as stated"
        promise += " and those dropped hold no more of θ, each, than the last ones kept" * (self.rank < p)
        return Spread(found.covariance if found.converged else np.broadcast_to(np.nan, (p, p)), df, "wald", promise)

    def _stretch(self, k: int) -> float:
        """The true variance over the one that the chi-square's curvature implies."""
        ratio, found = self._found.ratio, self._found
        implied = found.excess * (ratio.axes[k] ** 2 / (1 - found.least * ratio.shares)).sum()
        return float(found.covariance[k, k] / nonzero(implied))

    def _set(self, k: int, alpha: float, method: str, cov: str | None) -> ConfidenceSet:
        usual = super()._set(k, alpha, method, cov)
        if method == "wald" or not usual.se > 0:
            return usual
        pieces = self._found.ratio.pieces(
            k, self._found.least + self._stretch(k) * special.stdtrit(usual.df, alpha / 2) ** 2
        )
        end = End.OPEN if pieces and np.isinf(pieces[0][0]) else End.FOUND
        note = Note("no_limit", "The operator is too noisy to bound θ. A lower rank= bounds its clearer part.")
        return replace(usual, pieces=pieces, ends=(end, end), method="profile", notes=(note,) * (end is End.OPEN))

    def _test(self, places: list[int], values: Array, method: str, cov: str | None) -> Test:
        usual = super()._test(places, values, method, cov)
        if method == "wald" or len(places) > 1 or np.isnan(usual.statistic):
            return usual
        least, (k,) = self._found.least, places
        statistic = (self._found.ratio.profile(k, values[0], least) - least) / self._stretch(k)
        p = float(2 * special.stdtr(usual.df[1], -np.sqrt(statistic)))
        return replace(usual, statistic=statistic, p_value=p, method="profile")

    def _plots(self, summary: Summary, method: str) -> Plots:
        return {
            "The estimates and their intervals.": lambda ax: self.plot(level=summary.level, ax=ax),
            "How clearly the operator shows each direction.": lambda ax: self.plot_spectrum(ax=ax),
        }


def _rank(spectrum: Spectrum, given: int | None) -> int:
    most = int((spectrum.values > spectrum.rounding).sum())
    if given is None and not (given := int((spectrum.values > max(spectrum.edge, spectrum.rounding)).sum())):
        raise WilksError(
            "The operator is no larger than its stated noise in any direction, so θ is not identified. Supply a more "
            "precise operator or more rows, or check operator_sigma=."
        )
    if not is_whole(given, 1, most):
        raise WilksError(f"rank= must be a whole number from 1 to the operator's own rank, {most}; got {given!r}.")
    return int(given)
