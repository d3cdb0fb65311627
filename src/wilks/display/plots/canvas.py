"""What every picture shares: its axes and panels, the palette, the legend, and names that stay text."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import ScaledTranslation

from wilks.errors import WilksError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Okabe and Ito's colours, which people with any common colour blindness can tell apart, with Tol's wine for yellow.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#882255", "#555555")
INK, GREY, ALERT = "#1A1A1A", "#8C8C8C", PALETTE[1]
WIDTH = 6.4
_MARKERS = "os^DvPXp"
_DASHES: tuple[Any, ...] = ("--", "-.", ":", (0, (6, 1.5, 1, 1.5, 1, 1.5)), (0, (9, 2)))
_PANEL = "residuals"


def colour(k: int) -> str:
    """That of the k-th series."""
    return PALETTE[k % len(PALETTE)]


def marker(k: int) -> str:
    """That of the k-th series, so that it can be told apart without colour."""
    return _MARKERS[k % len(_MARKERS)]


def dashes(k: int) -> Any:
    """The k-th broken line."""
    return _DASHES[k % len(_DASHES)]


def plain(text: object, most: int = 70) -> str:
    """A name that matplotlib will show as it is, and not as mathematics. A long one loses its middle."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"
    # A legend leaves out a label that starts with an underscore.
    return "\u200b" * shown.startswith("_") + shown.replace("$", r"\$")


def percent(level: float) -> str:
    """A level as in '95%'."""
    return f"{100 * level:.6g}%"


def axes(ax: Axes | None, height: float = 4.4) -> Axes:
    """The user's axes, or those of a new pyplot figure that is ``height`` inches high."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.figure(figsize=(WIDTH, height), layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise WilksError(f"ax= takes one matplotlib Axes, not {type(ax).__name__}. Any panels are split off it.")
    return ax


def split(
    ax: Axes, cells: Sequence[tuple[int, int]], heights: Sequence[float], *, gap: float | None = None
) -> list[Axes]:
    """Axes for these (row, column) cells of a grid in the space of ``ax``, which becomes the first of them."""
    if len(cells) == 1:
        return [ax]
    figure: Figure = ax.figure  # type: ignore[assignment]
    shape, current = (len(heights), 1 + max(column for _, column in cells)), figure.gca()
    # A layout engine makes room for the labels between panels. Without one, that room must be left here.
    room = 0.0 if figure.get_layout_engine() else 0.45
    options: dict[str, Any] = {"height_ratios": heights, "hspace": room if gap is None else gap, "wspace": room}
    if (place := ax.get_subplotspec()) is not None:
        grid: Any = place.subgridspec(*shape, **options)
    else:
        left, bottom, right, top = ax.get_position().extents
        grid = figure.add_gridspec(*shape, left=left, bottom=bottom, right=right, top=top, **options)
        ax.set_axes_locator(None)  # type: ignore[arg-type]
    made = [ax, *(figure.add_subplot(grid[cell]) for cell in cells[1:])]
    ax.set_subplotspec(grid[cells[0]])
    if place is None:
        for one in made:
            one.set_in_layout(False)
    figure.sca(current)
    return made


def tiles(ax: Axes | None, count: int, across: int, height: float) -> list[Axes]:
    """``count`` panels in reading order. In a new figure, each row is ``height`` inches high."""
    rows = math.ceil(count / across)
    ax = axes(ax, max(0.5 + rows * height, 4.0 if count == 1 else 0.0))
    return split(ax, [divmod(k, across) for k in range(count)], [1] * rows)


def lower_panel(ax: Axes, label: str) -> Axes:
    """A short panel under ``ax`` on the same x axis, with a line at zero. A second call gives the same panel."""
    for other in ax.get_shared_x_axes().get_siblings(ax):
        if other.get_label() == _PANEL and other.get_gridspec() is ax.get_gridspec():
            return other
    panel = split(ax, [(0, 0), (1, 0)], [3, 1], gap=0.0 if ax.figure.get_layout_engine() else 0.08)[1]
    panel.set_xscale(ax.get_xscale())
    panel.sharex(ax)
    panel.set(label=_PANEL, ylabel=label)
    panel.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    ax.tick_params(axis="x", which="both", labelbottom=False)
    ax.xaxis.get_offset_text().set_visible(False)
    ax.figure.align_ylabels([ax, panel])
    return panel


def inches(ax: Axes) -> float:
    """About how wide the axes are."""
    return float(ax.bbox.width / ax.figure.dpi)


def legend(
    ax: Axes, entries: Sequence[tuple[Any, str]], remark: str = "", *, width: float | None = None, beside: bool = False
) -> None:
    """A legend above the axes, where it hides nothing. It may be ``width`` inches wide, or as wide as they are."""
    size = FontProperties(size="small").get_size_in_points() / 72
    handles, labels = [handle for handle, _ in entries], [label for _, label in entries]
    room = (width or inches(ax)) / size

    def needed(columns: int) -> float:
        rows = math.ceil(len(labels) / columns)
        return sum(3.3 + 0.55 * max(map(len, labels[k : k + rows])) for k in range(0, len(labels), rows))

    columns = next((k for k in range(len(labels), 0, -1) if needed(k) <= room), 1)
    rows = math.ceil(len(labels) / columns)
    remark = "\n".join(textwrap.wrap(remark, max(int(room / 0.55), 24), break_long_words=False))
    made = ax.legend(
        handles, labels, loc="lower left", bbox_to_anchor=(0, 1), ncols=math.ceil(len(labels) / max(rows, 1)) or 1,
        frameon=False, fontsize="small", title=remark or None, title_fontsize="small", alignment="left",
        borderaxespad=0, borderpad=0.4, handlelength=1.7, handletextpad=0.5, columnspacing=1.1, labelspacing=0.3,
    )  # fmt: skip
    made.set_in_layout(not beside)
    # Titles keep clear of inset axes but not of legends, so an empty inset stands in for this one.
    height = size * (1.3 * (rows + len(remark.splitlines())) + 0.6)
    corner = ax.figure.dpi_scale_trans + ScaledTranslation(0, 1, ax.transAxes)  # type: ignore[arg-type]
    ax.inset_axes((0, 0, 0.1, height), transform=corner, label="legend", navigate=False).set_axis_off()


def alert(ax: Axes, text: str) -> None:
    """Say above the picture that it is not to be trusted."""
    ax.set_title(text, loc="left", color=ALERT, fontsize="medium", fontweight="bold")


def name_ticks(ax: Axes, names: Sequence[object]) -> None:
    """Label the places 0, 1, ... along the x axis, slanted or thinned if they would collide."""
    stride = math.ceil(len(names) / (6 * inches(ax)))
    labels = [plain(name, 24) for name in names[::stride]]
    crowded = len(labels) * max(map(len, labels)) * 0.09 > inches(ax)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len(labels) < 16 else {"rotation": 90}
    ax.set_xticks(range(0, len(names), stride), labels, **(slant if crowded else {}))
    ax.set_xlim(-0.6, len(names) - 0.4)


def date_ticks(ax: Axes) -> None:
    """Show the x axis, which is in matplotlib's days, as dates."""
    from matplotlib import dates

    locator = dates.AutoDateLocator(minticks=3, maxticks=8)
    ax.xaxis_date()
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
