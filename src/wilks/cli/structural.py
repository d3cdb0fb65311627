"""The command that finds a causal curve with instruments."""

from wilks.cli.options import File, Flag, Model, Output, Rows, Several, Source


def structural(
    file: Source,
    model: str,
    /,
    *,
    size: int | None = None,
    cluster: str | None = None,
    at: Several = (),
    derivative: int = 0,
    level: float = 0.95,
    pointwise: Flag = False,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Find how y would follow x if x were set, with instruments and no formula for the curve.

    Example: wilks structural shops.csv "sales ~ income + [price ~ cost]" --plot demand.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input.
    model
        The response, any linear controls, and in brackets x and its instruments: "y ~ w + [x ~ z1 + z2]".
    size
        The number of knots; 2 is a line. Without it, the data choose.
    cluster
        The column of groups within which rows may depend on each other.
    at
        The values of x at which to give the curve. Write a negative one as --at=-1.5.
    derivative
        1 gives the slope.
    level
        The confidence level.
    pointwise
        Give a band that holds at each point alone, not along the whole curve.
    """
    from typing import Any

    from wilks.cli.answer import Answer, give
    from wilks.cli.models import Job, number_or_text
    from wilks.display.grid import Grid
    from wilks.semiparametric import npiv_wording
    from wilks.semiparametric.npiv import nonparametric_iv

    def work() -> Answer:
        job = Job.of(file, layout, Model(rows=Rows(cluster=cluster)), model)
        with job:
            curve = nonparametric_iv(model, job.table, size=size, cluster=cluster, seed=output.seed)
        asked: dict[str, Any] = {"level": level, "uniform": not pointwise, "derivative": derivative}
        band = curve.band([number_or_text(point) for point in at] or None, seed=output.seed, **asked)
        shown = band if at else band[::10]
        return Answer(
            [npiv_wording.printed(curve, shown, **asked)],
            npiv_wording.values(curve, band, asked),
            Grid(band, indexed=False),
            curve.notes,
            draw=lambda ax: curve.plot(ax=ax, **asked),
            page=lambda: npiv_wording.page(curve, shown, None, **asked),
        )

    return give(work, output, file)


COMMANDS = (structural,)
