"""The picture that suits each kind of model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from wilks.display.plots import canvas
from wilks.errors import WilksError
from wilks.models.problem import ResponseProblem, SampleProblem
from wilks.results.plots.request import Request

if TYPE_CHECKING:
    from wilks.results.fit import Fit


def overview(fit: Fit, x: str | None, request: Request, ax: Axes | None) -> Axes:
    """See `Fit.plot`."""
    problem = fit._state.problem
    if not (x is None or isinstance(x, str | int | np.integer)):
        raise WilksError(f"x= takes a name, not {type(x).__name__}. To draw on your own axes, write ax=.")
    x = None if x is None else str(x)
    with np.errstate(all="ignore"):
        if isinstance(problem, ResponseProblem):
            from wilks.results.plots.responses import responses

            ax = responses(fit, problem, x, request, ax)
        elif isinstance(problem, SampleProblem):
            from wilks.results.plots.samples import samples

            ax = samples(fit._state.analysis, problem, x, request, ax)
        else:
            from wilks.results.plots.profiles import profiles

            return profiles(fit, x, request, ax)
    if not fit._state.analysis.optimum.found:
        canvas.alert(ax, "The fit failed: this is where it stopped")
    elif not fit.converged:
        canvas.alert(ax, "Some estimates are not finite")
    return ax
