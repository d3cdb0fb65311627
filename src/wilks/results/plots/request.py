"""What the user asked of a picture."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Request(NamedTuple):
    """The options of `Fit.plot`."""

    level: float = 0.95
    residuals: bool = True
    xlabel: str | None = None
    ylabel: str | None = None

    def label(self, ax: Axes, panel: Axes | None, xlabel: str, ylabel: str) -> None:
        """Name the axes as the user did, or else so."""
        (panel or ax).set_xlabel(xlabel if self.xlabel is None else self.xlabel)
        ax.set_ylabel(ylabel if self.ylabel is None else self.ylabel)
