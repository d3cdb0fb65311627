"""One distribution of one dimension, joined to its checked data. A simultaneous fit has several."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from wilks.core.arrays import Array
from wilks.data.histogram import Histogram, is_histogram, read_histogram
from wilks.dist import Censored, Counting, Distribution, Extended
from wilks.distributions.base import EVERYWHERE, spelled
from wilks.distributions.slots import Role
from wilks.errors import WilksError, counted
from wilks.models.samples.digest import Digest
from wilks.models.samples.events import Events, bins, from_histogram, from_values


class Channel:
    """The rows' log-likelihood, and for `Extended` the term that counts them."""

    def __init__(self, model: Distribution, data: Any, options: Mapping[str, Any]) -> None:
        self.extended = isinstance(model, Extended)
        self.histogram: Histogram | None = None
        #: A histogram's range, if that leaves out part of the window in which the yields are counted.
        self.seen: tuple[float, float] | None = None
        if is_histogram(data):
            model = self._binned(model, data, options)
        else:
            self.data = from_values(data, options, may_be_empty=self.extended)
        self.model, self.events, self.rows = model, self.data.events, self.data.rows
        self.empty = self.events.weights is not None and not self.events.weights.any()
        if self.empty and not self.extended:
            raise WilksError("The histogram is empty, so there is nothing to fit.")
        #: The values that the user fixed, and NaN for the rest.
        self.fixed = model.fixed()
        with np.errstate(all="ignore"):
            self.digest = Digest(self.events, model.steps(), discrete=model.discrete)
            self._check_support()
            self.sample = self.digest.sample(model.window, self.data.scale)
        if self.empty:
            self.events = self.events._replace(low=self.sample.x)
        self._check_spread()

    def with_model(self, model: Distribution) -> Channel:
        """The same data under another model, which must allow the same values."""
        other = copy.copy(self)
        other.model, other.fixed, other.digest = model, model.fixed(), copy.copy(self.digest)
        other.digest.steps = np.array(model.steps(), float)
        return other

    def described(self, model: Distribution) -> str:
        """The model as the user gave it, and the kind of data."""
        (low, high, _), text = self.events, model.title()
        if self.histogram is not None:
            return f"{text}, in {counted(len(self.histogram.counts), 'bin')}"
        return text if high is None else f"{text}, with {int(self.rows.total(1.0 * (low != high))):,} censored"

    @property
    def rugged(self) -> bool:
        """Whether components have shapes to find, between which the events can be shared in many ways."""
        slots = zip(list(self.model.slots.values())[len(self.model.own) :], self.fixed[len(self.model.own) :])
        return self.model.compound and any(np.isnan(value) and s.role is not Role.NUISANCE for s, value in slots)

    @property
    def censored(self) -> bool:
        """Whether some values are known only to lie in ranges, other than the bins of a histogram."""
        return self.histogram is None and self.events.high is not None

    @property
    def moving_end(self) -> bool:
        """Whether the distribution is continuous, and an end of its support depends on a free parameter."""
        with np.errstate(all="ignore"):
            return not self.model.discrete and bool(np.isnan(self.model.support(*self.fixed)).any())

    def _check_spread(self) -> None:
        model, x = self.model, self.sample.x
        free = len(model.slots) > 1 and all(slot.value is None for slot in model.slots.values())
        if x[0] == x[-1] and free and self.events.high is None and not (model.discrete or self.extended):
            raise WilksError(
                f"Every value is {x[0]:g}, so the likelihood is unbounded: it grows without limit as the distribution "
                "narrows. Fix its width, or fit more varied data."
            )

    def _binned(self, model: Distribution, data: Any, options: Mapping[str, Any]) -> Distribution:
        if isinstance(model, Counting):
            raise WilksError("Counting takes one count. For a histogram, give each kind of event a shape in Extended.")
        if given := [name for name, value in options.items() if value is not None]:
            raise WilksError(
                f"{given[0]}= does not apply to a histogram. For weighted events, give (sums, edges, sums of squared "
                "weights), or a histogram with Weight storage."
            )
        self.histogram = read_histogram(data)
        self.data, every = from_histogram(self.histogram, discrete=model.discrete), self.bins(model)
        span = (float(every.low[0]), float(every.high[-1]))  # type: ignore[index]
        edges, filled = self.histogram.edges, self.histogram.counts != 0
        for end in () if model.discrete else model.window:
            slack = 1e-6 * np.nan_to_num(np.diff(edges), posinf=0.0)
            if (cut := filled & (edges[:-1] + slack < end) & (end < edges[1:] - slack)).any():
                raise WilksError(
                    f"The window's end, {end:g}, cuts {self.histogram.bin(cut.argmax())}, and the count does not say "
                    "on which side its events lie. Move that end to an edge, or that edge to the end."
                )
        if not (self.extended and model.window != EVERYWHERE):
            return model.within(span)
        self.seen = span if span[0] > model.window[0] or span[1] < model.window[1] else None
        return model

    def bins(self, model: Distribution | None = None) -> Events:
        """Every bin of the histogram, empty or not."""
        assert self.histogram is not None
        return bins(self.histogram, discrete=(model or self.model).discrete)

    def _check_support(self) -> None:
        model, (low, high, _) = self.model, self.events
        first, last = model.support(*self.fixed)
        if high is None:
            # Without gaps in the support, the least and greatest values speak for the rest.
            whole = not model.discrete and not model.compound and not model.parts and len(model.steps()) == 0
            few = [x[[0, -1]] for *_, x, _ in self.digest.pieces] if whole else [x for *_, x, _ in self.digest.pieces]
            if all(model.possible(x, *self.fixed).all() for x in few):
                return
            wrong = ~model.possible(low, *self.fixed)
        else:
            outside = (high < first) | (low > last) if model.discrete else (high <= first) | (low >= last)
            one_sided = (np.isinf(low) | np.isinf(high)) & (self.histogram is None)
            outside |= one_sided & (((low < first) & (low > -np.inf)) | ((high > last) & (high < np.inf)))
            wrong = np.where(low == high, ~model.possible(low, *self.fixed), outside)
        rule = [
            f"{'above' if model.open_ended else 'from'} {first:g}" * bool(np.isfinite(first)),
            f"{'below' if model.open_ended else 'up to'} {last:g}" * bool(np.isfinite(last)),
        ]
        allowed = f"{'whole numbers' if model.discrete else 'values'} {' and '.join(filter(None, rule))}".strip()
        (start, stop), open_ = model.window, high is not None and not model.discrete
        beyond = (low > stop) | ((low if high is None else high) < start) | (open_ & ((low == stop) | (high == start)))
        self.refuse(wrong & beyond, f"outside the window {spelled(model.window)}", "Remove them, or widen the window.")
        self.refuse(wrong, f"outside the support of {model!r}, which has {allowed}")

    def drawn(self, v: Sequence[Any], rng: np.random.Generator) -> Any:
        """Data like its own from the model, as a user would give them."""
        model = self.model
        if self.histogram is None:
            return model.draw(rng, rng.poisson(model.total(*v)) if self.extended else round(self.count), *v)
        masses = np.exp(model.log_mass(*self.bins()[:2], *v))
        counts = rng.poisson(masses) if self.extended else rng.multinomial(round(self.count), masses / masses.sum())
        return self.histogram._replace(counts=counts * 1.0)

    def taken(self, rows: Array, frequency: Array | None, share: float) -> tuple[Any, dict[str, Any]]:
        """Data and options for some of its rows, which are ``share`` of its events."""
        (low, high, weights), own = self.events, self.rows.sampling.frequency
        frequency = np.ones(len(rows)) if frequency is None else frequency
        each = np.ones(len(low)) if weights is None else weights * self.data.scale / (1 if own is None else own)
        each = each[rows] / (share if self.extended else 1.0)
        if self.histogram is not None:
            kept, size = np.asarray(self.rows.kept)[rows], len(self.histogram.counts)
            counts, variances = (np.bincount(kept, frequency * each**power, size) for power in (1, 2))
            return self.histogram._replace(counts=counts, variances=None if (each == 1).all() else variances), {}
        data = low[rows] if high is None else Censored(low[rows], high[rows])
        if (frequency % 1).any():
            return data, {"weights": each * frequency}
        return data, {"frequency": frequency, "weights": None if (each == 1).all() else each} if len(rows) else {}

    def refuse(self, wrong: Array, where: str, remedy: str = "Correct or remove them, or use another model.") -> None:
        """Raise if some rows are impossible."""
        if not wrong.any():
            return
        k, (low, high, _) = int(wrong.argmax()), self.events
        if self.histogram is not None:
            first = self.histogram.bin(self.rows.kept[k])  # type: ignore[index]
            raise WilksError(f"There are events in {counted(wrong.sum(), 'bin')} {where}, first in {first}. {remedy}")
        value = low[k] if high is None or np.isfinite(low[k]) else high[k]
        raise WilksError(
            f"{counted(wrong.sum(), 'value')} {'lies' if wrong.sum() == 1 else 'lie'} {where}. The first is "
            f"{value:.10g} in {self.rows.sampling.row_names(k)}. {remedy}"
        )

    def log_likelihood(self, events: Events, v: Sequence[Any]) -> Any:
        """That of each row, given the slots' values."""
        model, (low, high, _) = self.model, events
        if high is None:
            return model.log_density(low, *v)
        if not (exact := low == high).any() or model.discrete:
            return model.log_mass(low, high, *v)
        return np.where(
            exact, model.log_density(np.where(exact, low, low[exact][0]), *v), model.log_mass(low, high, *v)
        )

    def expected(self, v: Sequence[Any]) -> Any:
        """The sum of the rows' weights that the model expects, if it says."""
        if not self.extended:
            return 0.0
        total = self.model.total(*v) if self.seen is None else np.exp(self.model.log_mass(*self.seen, *v))
        return total / self.data.scale if self.data.scale != 1 else total

    @property
    def count(self) -> float:
        """The sum of the rows' weights."""
        return len(self.events.low) if self.events.weights is None else float(self.events.weights.sum())

    def constant(self) -> float:
        """What turns the objective into the log-likelihood of Poisson counts in bins, or of events of weight one."""
        found = -self.count * np.log(self.data.scale) * self.extended
        if self.histogram is None or self.empty:
            return found
        whole = special.xlogy(self.count, self.count) - self.count
        return found + whole * (not self.extended) - special.gammaln(np.abs(self.events.counts) + 1).sum()

    def reach(self, end: Role) -> tuple[float, float]:
        """The range of one end of the support in which every row is possible, unless other components can have them."""
        low, high, _ = self.events
        if self.empty or any(one.compound and len(one.parts) > 1 for one in self.model.nested()):
            return EVERYWHERE
        return (low.max(), np.inf) if end is Role.LAST else (-np.inf, (low if high is None else high).min())

    def ends_exactly(self, upper: int) -> bool:
        """Whether the row that limits one end of the support is an exact value."""
        low, high, _ = self.events
        if high is None:
            return True
        limiting = low == low.max() if upper else high == high.min()
        return bool((low == high)[limiting].all())

    def _peaks(self, v: Sequence[Any]) -> Iterator[tuple[Any, Any, slice]]:
        """Each peak's centre and width, and the sample's values that lie under it."""
        roles = [slot.role for slot in self.model.slots.values()]
        for k in (k for k, role in enumerate(roles[:-1]) if role is Role.CENTRE):
            yield v[k], v[k + 1], slice(*np.searchsorted(self.sample.x, v[k] + v[k + 1] * np.array([-2, 2])))

    def cuts(self, v: Sequence[Any], count: int = 21) -> Array:
        """Places round each peak that holds so few events that groups of equal count would not resolve it."""
        small = [
            (c, w) for c, w, under in self._peaks(v) if self.model.kinked or self.sample.weights[0, under].sum() < 0.15
        ]
        return np.ravel([centre + width * np.linspace(-5, 5, count) for centre, width in small])

    def resolves(self, v: Sequence[Any]) -> bool:
        """Whether each peak spans several of the finest condensed rows."""
        return all(under.stop - under.start > 5 for *_, under in self._peaks(v))
