"""A background with no formula, and what identifies it."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from wilks.distributions.base import Distribution, Window, overlap
from wilks.distributions.log_spline import MOST_KNOTS
from wilks.distributions.tabulated import Windowed
from wilks.errors import WilksError


class Unknown(Windowed):
    """A background of unknown shape: one component of an `Extended` or a `Mixture` that has a finite window.

    The fit makes it a `LogSpline`. Give ``smooth``, ``control`` or both, since a background that could be anything
    could be the signal too.

    Parameters
    ----------
    smooth
        The background changes slowly beside the signal. True chooses the knots; an int is their number, with the
        window's two ends; a float is the least distance between them, in the data's units.
    control
        Values, or a histogram, of the background alone. They are fitted with the data, so their noise is in every
        interval, and the background may then have a peak of its own under the signal.

    Examples
    --------
    >>> import wilks
    >>> from wilks import dist
    >>> x = [*dist.Beta(2, 3).sample(1000), *dist.Normal(0.5, 0.01).sample(100)]
    >>> model = dist.Extended(signal=dist.Normal(0.5, 0.01), background=dist.Unknown(smooth=True), window=(0, 1))
    >>> print(100 in wilks.fit(model, x).interval("signal"))
    True
    """

    def __init__(self, *, smooth: bool | int | float = False, control: Any = None) -> None:
        super().__init__()
        smooth = smooth.item() if isinstance(smooth, np.generic) else False if smooth is None else smooth
        if smooth is False and control is None:
            raise WilksError(
                "A background with no restriction could be the signal too, so no signal can be told from it. Give "
                "Unknown(smooth=True) if it changes slowly beside the signal, or Unknown(control=values) with a sample "
                "of the background alone."
            )
        counts = isinstance(smooth, int) and 2 <= smooth <= MOST_KNOTS
        if not (isinstance(smooth, bool) or counts or (isinstance(smooth, float) and 0 < smooth < np.inf)):
            raise WilksError(
                f"smooth= takes True, a whole number of knots from 2 to {MOST_KNOTS}, or the distance between knots as "
                f"a float such as 10.0; got {smooth!r}."
            )
        self.smooth, self.control = smooth, control

    def _arguments(self) -> list[str]:
        return [f"smooth={self.smooth!r}"] * bool(self.smooth) + ["control"] * (self.control is not None)

    def within(self, window: Window) -> Distribution:
        return self.changed(window=overlap(self.window, window))

    def support(self, *v: Any) -> tuple[Any, Any]:
        if not np.isfinite(self.window).all():
            raise WilksError(
                "An Unknown background needs a finite window. Give its Extended or Mixture one, as in window=(0, 10)."
            )
        return self.window

    def _shapeless(self, *_: Any, **__: Any) -> NoReturn:
        raise WilksError(
            "An Unknown background has no shape until it is fitted, as a component of the outermost Extended or "
            "Mixture. Fit it there, and use fit.distribution."
        )

    log_density = tails = guess = _shapeless
