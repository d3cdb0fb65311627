"""The commands for clouds of points. They import what they need only when they run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, Any

from cyclopts import Parameter

import wilks
from wilks.cli.options import File, Output, Source
from wilks.errors import WilksError

Scale = Annotated[bool | None, Parameter(show_default=False)]


def cluster(
    file: Source,
    /,
    *column: str,
    scale: Scale = None,
    threshold: float = 4.5,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Find groups of rows, of any shape and number. --export writes each row with its cluster.

    Example: wilks cluster rings.csv x y --plot rings.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    column
        The columns that place each row.
    scale
        Divide each column by its spread, or take them to share a unit. By default the data decide.
    threshold
        The evidence that a gap needs. A lower one gives more clusters.
    """

    def find(table: Any) -> tuple[Any, Any]:
        found = wilks.cluster(table, scale=scale, threshold=threshold)
        rows = found.rows().astype({"cluster": "Int64"})
        return found, table.rename(columns={name: f"{name} (given)" for name in rows}).join(rows)

    return _give(find, file, column, output, layout)


def manifold(
    file: Source,
    /,
    *column: str,
    dimension: int | None = None,
    neighbours: int | None = None,
    scale: Scale = None,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Move rows that lie near a curve or a surface onto it. --export writes the smoothed rows.

    Example: wilks manifold rings.csv x y --export smooth.csv

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    column
        The columns that place each row.
    dimension
        1 for a curve, 2 for a surface. By default the data decide.
    neighbours
        How many points each local fit takes. By default it is cross-validated.
    scale
        Divide each column by its spread, or take them to share a unit. By default the data decide.
    """

    def find(table: Any) -> tuple[Any, Any]:
        found = wilks.manifold_smooth(table, dimension=dimension, neighbours=neighbours, scale=scale)
        return found, found.table().reindex(table.index)

    return _give(find, file, column, output, layout)


def _give(find: Callable[[Any], tuple[Any, Any]], file: str, names: Sequence[str], output: Output, layout: File) -> int:
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import named_columns
    from wilks.display.grid import Grid

    def work() -> Answer:
        if not names:
            raise WilksError("Name the columns after the file, as in: data.csv x y")
        table = named_columns(file, layout, names)
        found, rows = find(table[list(names)])
        notes, values = [*table.attrs["notes"], *found.notes], found.to_dict() if output.json else {}
        shown = [replace(found, notes=())]
        return Answer(shown, values, Grid(rows, indexed=False), notes, draw=lambda ax: found.plot(ax=ax))

    return give(work, output, file)


COMMANDS = (cluster, manifold)
