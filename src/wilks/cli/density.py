"""The command that estimates a density. It imports what it needs only when it runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import wilks
from wilks.cli.options import File, Flag, Output, Several, Source
from wilks.errors import WilksError


def density(
    file: Source,
    /,
    *column: str,
    bandwidth: Several = (),
    bounds: Several = (),
    kernel: str = "gaussian",
    weights: str | None = None,
    frequency: str | None = None,
    at: Several = (),
    level: float = 0.95,
    pointwise: Flag = False,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Estimate the density of one or more columns, without assuming its shape.

    Example: wilks density masses.csv mass --bounds 90:170 --plot mass.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    column
        A column's name. Several give their joint density.
    bandwidth
        A number, one for each column, or a rule: lscv (the default), plugin or normal.
    bounds
        The ends that no value can pass, as in 0: or 0:1 or --bounds=-1:1, once or for each column.
    kernel
        gaussian, epanechnikov, biweight, triweight, tricube, triangular or uniform.
    weights
        The column of relative weights.
    frequency
        The column that says how many identical rows each stands for.
    at
        Print the estimate and its band at these values of one column.
    level
        The confidence level of the band.
    pointwise
        Give a band that holds at each point alone, not along the whole curve.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import named_columns
    from wilks.display.grid import Grid
    from wilks.smoothing.density_report import page

    def work() -> Answer:
        names = [*column, *filter(None, (weights, frequency))]
        if not column:
            raise WilksError("Name one or more columns after the file, as in: wilks density data.csv mass")
        table = named_columns(file, layout, names)
        estimate = wilks.density(
            table[names], _bandwidth(bandwidth), _bounds(bounds), kernel=kernel, weights=weights, frequency=frequency
        )
        values, uniform = estimate.to_dict(level), not pointwise
        if at or pointwise:
            title = f"With a {100 * level:.6g}% {'uniform' if uniform else 'pointwise'} band"
            grid = Grid(estimate.band(_numbers("at", at) or None, level, uniform=uniform), title, False)
            values |= {"uniform": uniform, "table": grid.to_dict()["rows"]}
        else:
            grid = Grid(estimate.table(level) if values["table"] or output.export else table[:0], indexed=False)
        return Answer(
            [replace(estimate, notes=()), *[grid] * bool(at)],
            values,
            grid,
            [*table.attrs["notes"], *estimate.notes],
            draw=lambda ax: estimate.plot(level=level, uniform=uniform, ax=ax),
            page=lambda: page(replace(estimate, notes=(*table.attrs["notes"], *estimate.notes)), level),
        )

    return give(work, output, file)


def _numbers(option: str, texts: Sequence[str]) -> list[float]:
    try:
        return [float(text) for text in texts]
    except ValueError:
        raise WilksError(f"--{option} takes numbers; got {' '.join(texts)!r}.") from None


def _bandwidth(texts: Sequence[str]) -> str | list[float] | None:
    return texts[0] if len(texts) == 1 and texts[0].isalpha() else _numbers("bandwidth", texts) or None


def _bounds(texts: Sequence[str]) -> Any:
    from wilks.cli.models import ends

    try:
        pairs = [ends(text) for text in texts]
    except ValueError:
        raise WilksError(f"--bounds takes ends such as 0: or 0:1; got {' '.join(texts)!r}.") from None
    return pairs[0] if len(pairs) == 1 else pairs or None


COMMANDS = (density,)
