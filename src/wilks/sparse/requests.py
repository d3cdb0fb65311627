"""From what the user asks of a sparse fit to the route that answers it."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.settings import serial_blas
from wilks.errors import WilksError, unknown
from wilks.inference.trials import checked_seed
from wilks.sparse import refits
from wilks.sparse.design import Design
from wilks.sparse.penalties import Sparse
from wilks.sparse.routes import Debiased, Route

METHODS = ("auto", "debiased", "split")
# With more columns than this, the jackknife of the fit of them all is slow even where the rows can bear it.
_MOST_NARROW = 100


class Routes:
    """Each route is built when it is first asked for."""

    def __init__(self, design: Design, penalty: Sparse) -> None:
        self._design, self._penalty, self._built = design, penalty, dict[int | None, Route]()
        columns = len(design.used)
        self._narrow = columns <= max(min(design.capacity, _MOST_NARROW), min(10, design.rows.sampling.rows - 2))

    def __call__(self, method: str = "auto", cov: str | None = None, seed: int | None = None) -> Route:
        _check(method, cov)
        key = checked_seed(self._penalty.seed if seed is None else seed) if method == "split" else None
        if key not in self._built:
            with serial_blas():
                if key is not None:
                    self._built[key] = refits.split(self._design, self._penalty, key)
                else:
                    self._built[key] = refits.whole(self._design) if self._narrow else Debiased(self._design)
        return self._built[key]

    def predicting(self, interval: str | None, method: str, cov: str | None) -> Route | None:
        """The route of a prediction's interval, if one is asked for."""
        _check(method, cov)
        if interval not in (None, "mean", "new"):
            raise unknown("interval", interval, ("mean", "new"))
        if not interval:
            return None
        if not self._narrow and method != "split" and (interval == "mean" or method == "debiased"):
            raise WilksError(
                "With this many columns the shrinkage of a fitted mean cannot be removed, so it has no debiased "
                "interval. Use interval='new', or method='split' for the mean under a smaller model."
            )
        return self(method if self._narrow else "split")


def _check(method: str, cov: str | None) -> None:
    if cov is not None:
        raise WilksError("cov= does not apply to a sparse penalty. Its intervals are 'debiased' or 'split'.")
    if method not in METHODS:
        raise unknown("method for a sparse penalty named", method, METHODS)


def estimable(design: Design, what: Any) -> Any:
    """``what``, unless it names a column that was left out."""
    if isinstance(what, str) and what in design.names and design.names.index(what) not in design.used:
        raise WilksError(f"{what!r} is constant or repeats another column, so it has no interval or test.")
    return what


def hypothesis(design: Design, null: Any) -> dict[Any, float]:
    """A value for each coefficient to test. A term's name stands for all of its columns."""

    def expanded(key: Any) -> list[Any]:
        places = design.encoder.terms.get(key) if isinstance(key, str) and key not in design.names else None
        return [design.names[j] for j in places if j in design.used] if places else [key]

    pairs = null.items() if hasattr(null, "items") else [(key, 0.0) for key in np.atleast_1d(null).tolist()]
    try:
        values = {name: float(value) for key, value in pairs for name in expanded(key)}
    except (TypeError, ValueError):
        values = {}
    if not values or not np.isfinite(list(values.values())).all():
        raise WilksError(f"Give one finite number for each coefficient to test, as in {{'age': 0}}; got {null!r}.")
    return {estimable(design, name): value for name, value in values.items()}
