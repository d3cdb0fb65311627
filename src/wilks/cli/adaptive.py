"""The commands for adaptive weights and non-Gaussian components. Each imports what it needs only when it runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import wilks
from wilks.cli.options import File, Output, Source
from wilks.errors import WilksError, listing

_NARROWEST_IMAGE = 8


def _read(file: str, layout: File, names: Sequence[str], *, others: bool) -> tuple[Any, list[str]]:
    """The named columns, with all ``others`` of numbers if asked; and the notes on reading them."""
    from wilks.cli.models import named_columns

    table = named_columns(file, layout, names, others=others)
    notes = list(table.attrs["notes"])
    if not others:
        return table[list(names)], notes
    labels = [name for name in table if name not in names and table[name].dtype.kind not in "biuf"]
    return table.drop(columns=labels), notes + [f"Left out, since not numbers: {listing(labels)}."] * bool(labels)


def denoise(
    file: Source,
    /,
    *column: str,
    family: str = "gaussian",
    sigma: float | None = None,
    bandwidth: float | None = None,
    level: float = 0.95,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Smooth a series or an image without blurring its steps and edges.

    Example: wilks denoise current.csv current --plot current.png --export smooth.csv

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    column
        The column of a series, in equally spaced rows. Without one, the whole table is an image.
    family
        gaussian, poisson for counts, or binomial for values of 0 and 1.
    sigma
        The standard deviation of gaussian noise. Without it, it is estimated.
    bandwidth
        The radius, in rows or pixels, at which neighbourhoods stop growing. Without it, it is chosen.
    level
        The level of the heuristic interval at each place.
    """
    from wilks.cli.answer import Answer, give
    from wilks.display.grid import Grid

    def work() -> Answer:
        if len(column) > 1:
            raise WilksError("Name one column to smooth a series, or none to take the whole table as an image.")
        table, notes = _read(file, layout, column, others=not column)
        if 1 < table.shape[1] < _NARROWEST_IMAGE:
            raise WilksError(f"Name the column to smooth, as in: wilks denoise {file} {table.columns[-1]}")
        found = wilks.adaptive_smooth(table, family=family, sigma=sigma, bandwidth=bandwidth, seed=output.seed)
        return Answer(
            [replace(found, notes=())],
            found.to_dict(level) if output.json else {},
            Grid(found.table(level), indexed=found.y.ndim == 1),
            [*notes, *found.notes],
            draw=lambda ax: found.plot(level=level, ax=ax),
        )

    return give(work, output, file)


def classify(
    file: Source,
    label: str,
    /,
    *column: str,
    new: Source | None = None,
    level: float = 0.95,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Predict a class from adaptively weighted neighbours, and measure the error on held-out rows.

    Example: wilks classify sensors.csv state --plot classes.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    label
        The column that holds the class.
    column
        The columns of numbers to predict it from; by default all the others.
    new
        A file of rows to predict.
    level
        The level of the error's interval.
    """
    from wilks.cli.answer import Answer, give
    from wilks.display.grid import Grid

    def work() -> Answer:
        table, notes = _read(file, layout, [label, *column], others=not column)
        found = wilks.adaptive_classify(table, label, seed=output.seed)
        shown, values = [replace(found, notes=()), found.error(level)], found.to_dict(level)
        grid = Grid(found.table())
        if new is not None:
            rows, more = _read(new, replace(layout, sheet=None, header=None, footer=None), found.names, others=False)
            predicted = found.predict(rows)
            beside = rows.assign(
                **{f"{name} (predicted)" if name in rows else name: v for name, v in predicted.items()}
            )
            grid = Grid(beside, "Predictions", indexed=False)
            shown, values["predictions"] = [*shown, grid], grid.to_dict()["rows"]
            notes += [f"In {new}: {note}" for note in more]
        return Answer(shown, values, grid, [*notes, *found.notes], draw=lambda ax: found.plot(ax=ax))

    return give(work, output, file, *([] if new is None else [new]))


def components(
    file: Source,
    /,
    *column: str,
    dimension: int | None = None,
    level: float = 0.95,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Find the combinations of columns that are not Gaussian noise. --export writes their values in each row.

    Example: wilks components sensors.csv a b c d e --plot projection.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    column
        The columns of numbers; by default all.
    dimension
        The number of components. Without it, it is chosen by tests against Gaussian data.
    level
        One less the chance of adding a component that is only noise.
    """
    from wilks.cli.answer import Answer, give
    from wilks.display.grid import Grid
    from wilks.results.frames import frame

    def work() -> Answer:
        table, notes = _read(file, layout, column, others=not column)
        found = wilks.non_gaussian(table, dimension=dimension, level=level, seed=output.seed)
        values = {f"component {k}": one for k, one in enumerate(found.projection.T, 1)}
        return Answer(
            [replace(found, notes=())],
            found.to_dict(),
            Grid(frame(values, table.index)),
            [*notes, *found.notes],
            draw=lambda ax: found.plot(ax=ax),
        )

    return give(work, output, file)


COMMANDS = (denoise, classify, components)
