"""The command that draws a curve through the data without a formula for it."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import wilks
from wilks.cli.options import File, Flag, Model, Output, Several, Source

if TYPE_CHECKING:
    import pandas as pd


def smooth(
    file: Source,
    model: str,
    /,
    *,
    degree: int = 1,
    bandwidth: Several = (),
    kernel: str = "epanechnikov",
    family: str | None = None,
    link: str | None = None,
    trials: str | None = None,
    quantile: float | None = None,
    weights: str | None = None,
    isotropic: Flag = False,
    at: Several = (),
    derivative: str = "0",
    level: float = 0.95,
    pointwise: Flag = False,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Follow y along x by local polynomials, with a band for the true curve.

    Example: wilks smooth growth.csv "height ~ age" --plot growth.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    model
        The response and the columns along which it varies, as in "y ~ x" or "y ~ log(x) + z".
    degree
        That of the polynomial: 0 is a weighted mean, and 1 a line.
    bandwidth
        A number, one for each column, or adaptive. Without it, cross-validation chooses.
    kernel
        epanechnikov, gaussian, biweight, triweight, tricube, triangular or uniform.
    family
        gaussian (the default), binomial, poisson, negative_binomial or gamma.
    link
        The link, if not the family's usual one.
    trials
        The column of binomial totals.
    quantile
        Follow this quantile, such as 0.5 for the median.
    weights
        The column of relative weights.
    isotropic
        Choose one bandwidth for all columns, in units of their spreads.
    at
        The points at which to give the fit. With several columns, write each as 1.5,20, or as --at=-1.5,20.
    derivative
        Give the derivative of this order, or by this column.
    level
        The confidence level.
    pointwise
        Give a band that holds at each point alone, not along the whole curve.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job, number_or_text
    from wilks.display import text
    from wilks.display.grid import Grid
    from wilks.smoothing.local import wording

    def work() -> Answer:
        by_row = {option: name for option, name in (("weights", weights), ("trials", trials)) if name}
        job = Job.of(file, layout, Model(), model, *by_row.values())
        with job:
            terms, response = _evaluated(model, job.table, list(by_row.values()))
        sizes = [number_or_text(size) for size in bandwidth]
        fit = wilks.smooth(
            terms, response, degree, (sizes[0] if len(sizes) == 1 else sizes) if sizes else None, kernel, family=family,
            link=link, quantile=quantile, isotropic=isotropic, seed=output.seed, **by_row,
        )  # fmt: skip
        order = int(derivative) if derivative.isdecimal() else derivative
        asked: dict[str, Any] = {"level": level, "uniform": not pointwise, "derivative": order}
        points = [[number_or_text(value) for value in point.split(",")] for point in at] or None
        band = Grid(fit.band(points, seed=output.seed, **asked), indexed=False)
        cells = band.cells() if at else Grid(fit.table(**asked), indexed=False).cells()
        footing = wording.band_words(fit, level, not pointwise, "derivative of the " * (order != 0))
        notes = (*job.table.attrs["notes"], *fit.notes)
        return Answer(
            [text.render(wording.heading(fit), cells, [footing], [])],
            wording.plain_values(fit, band.frame, asked),
            band,
            notes,
            draw=lambda ax: fit.plot(ax=ax, **asked),
            page=lambda: wording.page(replace(fit, notes=notes), level, None),
        )

    return give(work, output, file)


def _evaluated(model: str, table: "pd.DataFrame", reserved: list[str]) -> tuple["pd.DataFrame", str]:
    """A table of the formula's terms, its response and the reserved columns; and the response's name."""
    import pandas as pd

    from wilks.data.formula import parse
    from wilks.data.matrix import Encoder
    from wilks.data.table import Table

    source = Table(table)
    formula = parse(model, source.names, reserved)
    terms = [term for term in formula.terms if term]
    if not terms or formula.offsets or any(len(term) > 1 for term in terms):
        raise wilks.WilksError(
            f"A smooth takes columns joined by +, as in 'y ~ x + z', and finds interactions itself; got {model!r}."
        )
    found = {name: source.raw(name) for name in reserved}
    for expression in (*(term[0] for term in terms), formula.response):
        if expression.label in source.names:
            found[expression.label] = source.raw(expression.label)
            continue
        rows = Table(table[expression.columns].dropna())
        values = Encoder(formula).numeric(
            expression, {k: rows.column(k) for k in rows.names}, rows.rows(), rows.row_names
        )
        found[expression.label] = pd.Series(values, rows.data.index)
    return pd.DataFrame(found, table.index), formula.response.label


COMMANDS = (smooth,)
