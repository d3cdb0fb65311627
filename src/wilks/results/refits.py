"""The calls of a `Fit` that refit other data."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wilks.core.plain import plain
from wilks.data.writing import PathLike
from wilks.display.grid import Grid
from wilks.display.summary import Summary
from wilks.errors import WilksError
from wilks.inference.analysis import Analysis
from wilks.inference.intervals import Method, checked_level
from wilks.inference.runs import running
from wilks.inference.trials import checked_draws, checked_seed
from wilks.results import audit, replicates, signals
from wilks.results.checkpoints import Call, Checkpoint
from wilks.results.quantities import moved
from wilks.results.replicates import Replicates
from wilks.results.signals import Limit, Significance
from wilks.results.state import State

if TYPE_CHECKING:
    import pandas as pd

    from wilks.results.flexibility import Flexibility


class RefitCalls:
    """Part of `Fit`."""

    _state: State

    def bootstrap(
        self,
        count: int = 1000,
        *,
        kind: str = "auto",
        block: int | None = None,
        seed: int | None = None,
        executor: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Replicates:
        """Refit the data drawn again with replacement.

        Parameters
        ----------
        kind
            "rows", "clusters" or "blocks"; by default the one that goes with ``cluster=`` or ``serial=``. "multiplier"
            gives those units random weights instead, so that none is ever missing.
        block
            The length of a block, in times; by default 1.5 times the cube root of their number.
        executor
            Where to run the refits: any ``concurrent.futures`` executor, or a Dask client. The answer is the same.
        checkpoint
            A file that keeps each finished batch. The same call resumes from it.
        """
        analysis, source = self._refittable("bootstrap"), self._state.experiments
        run = replicates.Run(checked_draws(count), checked_seed(seed), executor, checkpoint)
        with np.errstate(all="ignore"):
            return replicates.bootstrap(analysis, source, run, kind, block)

    def toys(
        self,
        count: int = 1000,
        *,
        at: Mapping[str, float] | None = None,
        seed: int | None = None,
        executor: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Replicates:
        """Refit data drawn from the fitted model, with any parameters in ``at`` changed."""
        analysis, source = self._refittable("toys"), self._state.experiments
        theta = moved(analysis.optimum, at or {})
        run = replicates.Run(checked_draws(count), checked_seed(seed), executor, checkpoint)
        with np.errstate(all="ignore"):
            return replicates.toys(analysis, source, run, theta)

    def limit(
        self,
        name: str,
        level: float = 0.95,
        method: str = "auto",
        *,
        scan: Mapping[str, Any] | None = None,
        seed: int | None = None,
        draws: int | None = None,
        executor: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Limit:
        """An upper limit on a signal by CLs, with those expected if there is none.

        ``method`` is "asymptotic" or "toys". By default it is the first where that is accurate, and a single count is
        enumerated. ``draws`` is the number of toys for each hypothesis.

        ``scan={"signal.mean": (105, 155)}`` adds the limits at each place in that range.
        """
        checked_level(level)
        self._state.require_found("limit")
        how, source = Method.of("neyman", seed=seed, draws=draws), self._state.experiments
        with running(executor, Checkpoint.at(checkpoint, self._search("Limit", name, how, method, scan, level))):
            return self._state.run(how, [name], lambda a, q: signals.limit(a, source, q[0], level, scan, method, how))

    def significance(
        self,
        name: str,
        method: str = "auto",
        *,
        scan: Mapping[str, Any] | None = None,
        seed: int | None = None,
        draws: int | None = None,
        executor: Any = None,
        checkpoint: PathLike | None = None,
    ) -> Significance:
        """The one-sided significance of a signal. ``method`` is as for `limit`.

        ``scan={"signal.mean": (105, 155)}`` adds the chance of so large an excess anywhere in that range.
        """
        self._state.require_found("significance")
        how, source = Method.of("neyman", seed=seed, draws=draws), self._state.experiments
        with running(executor, Checkpoint.at(checkpoint, self._search("Significance", name, how, method, scan))):
            return self._state.run(how, [name], lambda a, q: signals.significance(a, source, q[0], scan, method, how))

    def _search(self, title: str, name: str, how: Method, way: str, scan: Any, level: float | None = None) -> Call:
        options = {"name": name, "draws": how.draws, "method": way, "scan": plain(scan), "level": level}
        return Call.of(title, self._state.analysis, how.seed, options)

    def flexibility(
        self, name: str | None = None, level: float = 0.95, *, knots: Sequence[int] | None = None
    ) -> Flexibility:
        """Refit with stiffer and more flexible versions of an `Unknown` background.

        For each it gives the estimate of ``name``, by default the signal; its interval; and the share of information
        that the background leaves it. ``knots`` lists the numbers of knots to try.
        """
        with np.errstate(all="ignore"):
            found = self._flexibility(name, level, knots)
        self._state.warn_of_new(found.notes)
        return found

    def _flexibility(self, name: str | None, level: float, knots: Sequence[int] | None) -> Flexibility:
        from wilks.results.flexibility import flexibility

        return flexibility(self._state, name, level, knots)

    def _sensitivity(self, level: float) -> list[Flexibility]:
        """What a report shows of an `Unknown` background, if there is one."""

        def compute(_: Analysis) -> list[Flexibility]:
            with contextlib.suppress(WilksError), np.errstate(all="ignore"):
                return [self._flexibility(None, level, None)]
            return []

        unknown = getattr(self._state.problem, "backgrounds", ())
        return self._state.analysis.cached(("flexibility", level), compute) if unknown else []

    def _further(self, summary: Summary) -> Sequence[Any]:
        return [Grid(found.table(), found.title) for found in self._sensitivity(summary.level)]

    def coverage(
        self,
        count: int = 400,
        level: float = 0.95,
        methods: Sequence[str] | None = None,
        *,
        source: str | Callable[[np.random.Generator], Any] = "auto",
        truth: Mapping[str, float] | None = None,
        seed: int | None = None,
        executor: Any = None,
        checkpoint: PathLike | None = None,
    ) -> pd.DataFrame:
        """Measure how often each method's interval covers: a row for each parameter and method.

        The columns are coverage, its Monte Carlo error, the median width, and how many samples had no interval, which
        count as misses.

        Parameters
        ----------
        methods
            By default "auto", "profile" and "wald".
        source
            "data" resamples the rows, so that a wrong model shows; "model" draws from the fit. By default the first,
            unless the fit is on a bound or has an outside measurement or under 10 units. A function of a generator
            returns your own data (for a formula or a curve, the responses), and goes with ``truth``, by name.
        """
        checked_level(level)
        self._state.require_found("coverage")
        with np.errstate(all="ignore"):
            return audit.coverage(
                self._state,
                checked_draws(count),
                level,
                methods,
                source,
                truth,
                checked_seed(seed),
                executor,
                checkpoint,
            )

    def _refittable(self, call: str) -> Analysis:
        self._state.require_found(call)
        if self._state.analysis.optimum.limits:
            raise WilksError(f"{call}() needs finite estimates to start from. {self._state.analysis.optimum.notes[-1]}")
        return self._state.analysis.whole
