"""The command that fits a hidden Markov model. It imports what it needs only when it runs."""

from dataclasses import replace

import wilks
from wilks.cli.options import File, Flag, Intervals, Output, Source
from wilks.errors import WilksError


def markov(
    file: Source,
    /,
    *column: str,
    emission: str | None = None,
    states: int = 2,
    sequence: str | None = None,
    starts: int | None = None,
    test: Flag = False,
    draws: int = 199,
    path: Flag = False,
    level: float = 0.95,
    output: Output = Output(),
    layout: File = File(),
) -> int:
    """Fit a series that switches between hidden states.

    Example: wilks markov faults.csv faults --emission Poisson --states 2 --test --plot states.png

    Parameters
    ----------
    file
        A text, Excel, Parquet or ROOT file, or - for standard input. Its rows are equal steps of time, in order.
    column
        A column's name. Several are taken as jointly normal in each state.
    emission
        Each state's distribution, such as Poisson or "StudentT(df=4)"; by default Normal.
    states
        How many hidden states there are.
    sequence
        The column whose labels divide the rows into separate sequences.
    starts
        How many starts to try; by default 10.
    test
        Also test that one state fewer is enough, by simulation.
    draws
        The most series that the test simulates.
    path
        Give each row's likeliest state and the chance of each state, in place of the parameters.
    level
        The level of the intervals.
    """
    from wilks.cli.answer import Answer, give
    from wilks.cli.clouds import with_gaps
    from wilks.cli.models import named_columns
    from wilks.display.grid import Grid
    from wilks.distributions.spelling import parsed
    from wilks.inference.intervals import checked_level

    def work() -> Answer:
        checked_level(level)
        labels = [sequence] if sequence else []
        if not column:
            raise WilksError("Name one or more columns after the file, as in: wilks markov data.csv count")
        model = parsed(emission or ("Normal" if len(column) == 1 else "MultivariateNormal"))
        table = with_gaps(named_columns(file, layout, names := [*column, *labels], labels))
        fit = wilks.hidden_markov(
            table[names], model, states=states, sequence=sequence, starts=starts, seed=output.seed
        )
        answer = Answer.of(fit, Intervals(level=level), output)
        if path:
            grid = Grid(fit.viterbi().to_frame().join(fit.states().add_prefix("chance")))
            answer = replace(answer, shown=[grid], values=answer.values | {"path": grid.to_dict()["rows"]}, table=grid)
        if test:
            found = fit.test_states(draws=draws, seed=output.seed)
            values = answer.values | {"test": found.to_dict()}
            answer = replace(answer, shown=[*answer.shown, found], values=values, include=[found])
        return answer

    return give(work, output, file)


COMMANDS = (markov,)
