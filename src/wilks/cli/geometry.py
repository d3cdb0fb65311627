"""The commands for clouds of points. They import what they need only when they run."""

from typing import Annotated

from cyclopts import Parameter

import wilks
from wilks.cli.options import File, Output, Source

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
        The columns that place each row; by default all that hold numbers.
    scale
        Divide each column by its spread, or take them to share a unit. By default the data decide.
    threshold
        The evidence that a gap needs. A lower one gives more clusters.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.clouds import answer, read
    from wilks.display.grid import Grid

    def work() -> Answer:
        table, notes = read(file, layout, column)
        found = wilks.cluster(table, scale=scale, threshold=threshold)
        rows = found.rows().astype({"cluster": "Int64"})
        return answer(
            found,
            notes,
            found.to_dict() if output.json else {},
            Grid(table.rename(columns={name: f"{name} (given)" for name in rows}).join(rows), indexed=False),
        )

    return give(work, output, file)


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
        The columns that place each row; by default all that hold numbers.
    dimension
        1 for a curve, 2 for a surface. By default the data decide.
    neighbours
        How many points each local fit takes. By default it is cross-validated.
    scale
        Divide each column by its spread, or take them to share a unit. By default the data decide.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.clouds import answer, read
    from wilks.display.grid import Grid

    def work() -> Answer:
        table, notes = read(file, layout, column)
        found = wilks.manifold_smooth(table, dimension=dimension, neighbours=neighbours, scale=scale)
        return answer(
            found,
            notes,
            found.to_dict() if output.json else {},
            Grid(found.table().reindex(table.index), indexed=False),
        )

    return give(work, output, file)


COMMANDS = (cluster, manifold)
