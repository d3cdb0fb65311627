"""The commands for adaptive weights and non-Gaussian components. Each imports what it needs only when it runs."""

from dataclasses import replace

import wilks
from wilks.cli.options import File, Output, Source
from wilks.errors import Note, WilksError

_NARROWEST_IMAGE = 8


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
    from wilks.cli.clouds import answer, read
    from wilks.display.grid import Grid

    def work() -> Answer:
        if len(column) > 1:
            raise WilksError("Name one column to smooth a series, or none to take the whole table as an image.")
        table, notes = read(file, layout, column, steps=True)
        if 1 < table.shape[1] < _NARROWEST_IMAGE:
            raise WilksError(f"Name the column to smooth, as in: wilks denoise {file} {table.columns[-1]}")
        found = wilks.adaptive_smooth(table, family=family, sigma=sigma, bandwidth=bandwidth, seed=output.seed)
        return answer(
            found,
            notes,
            found.to_dict(level) if output.json else {},
            Grid(found.table(level), indexed=found.y.ndim == 1),
            level,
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
    from wilks.cli.clouds import answer, read
    from wilks.display.grid import Grid

    def work() -> Answer:
        table, notes = read(file, layout, column, label)
        found = wilks.adaptive_classify(table, label, seed=output.seed)
        error, values = found.error(level), found.to_dict(level)
        grid = Grid(found.table())
        if new is not None:
            rows, more = read(new, replace(layout, sheet=None, header=None, footer=None), found.names)
            predicted = found.predict(rows)
            beside = rows.assign(
                **{f"{name} (predicted)" if name in rows else name: v for name, v in predicted.items()}
            )
            grid = Grid(beside, "Predictions", indexed=False)
            values["predictions"] = grid.to_dict()["rows"]
            notes += [Note(note.kind, f"In {new}: {note}", note.serious) for note in more]
        whole = answer(found, notes, values, grid, level)
        return replace(whole, shown=[*whole.shown, error, *[grid] * (new is not None)])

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
    from wilks.cli.clouds import answer, read
    from wilks.display.grid import Grid
    from wilks.results.frames import frame

    def work() -> Answer:
        table, notes = read(file, layout, column)
        found = wilks.non_gaussian(table, dimension=dimension, level=level, seed=output.seed)
        values = {f"component {k}": one for k, one in enumerate(found.projection.T, 1)}
        return answer(found, notes, found.to_dict(), Grid(frame(values, table.index)))

    return give(work, output, file)


COMMANDS = (denoise, classify, components)
