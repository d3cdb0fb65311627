"""The command line. Results and their notes go to standard output, errors to standard error."""

import contextlib
import json as json_module
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

import wilks

BAD_INPUT, NOT_CONVERGED = 2, 3

app = App(name="wilks", help="Fit any model. Get intervals that hold.", result_action="return_value")


@app.command
def fit(
    file: Path,
    formula: str,
    /,
    *,
    family: str | None = None,
    link: str | None = None,
    trials: str | None = None,
    quantile: float | None = None,
    firth: Annotated[bool, Parameter(negative="")] = False,
    resistant: str | None = None,
    sigma: str | None = None,
    weights: str | None = None,
    frequency: str | None = None,
    cluster: str | None = None,
    serial: str | None = None,
    level: float = 0.95,
    method: str = "auto",
    cov: str | None = None,
    json: Annotated[bool, Parameter(negative="")] = False,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    keep_case: Annotated[bool, Parameter(negative="")] = False,
) -> int:
    """Fit a regression to a CSV file.

    Example: wilks fit visits.csv "visits ~ treated + age" --family poisson --cluster clinic

    The exit code is 0 for a fit, 2 for bad input and 3 if there is no finite optimum.

    Parameters
    ----------
    file
        A CSV file with a header.
    formula
        The model, such as "y ~ x + region". Put a name with spaces in backticks.
    family
        gaussian (the default), binomial, poisson, negative_binomial or gamma.
    link
        The link, if not the family's usual one.
    trials
        The column of binomial totals.
    quantile
        Fit this quantile, such as 0.5 for the median.
    firth
        Use Firth's penalty, which keeps coefficients finite under separation.
    resistant
        Ignore outliers: a power from 0 to 1, of which 0.25 is usual, or auto to choose it.
    sigma
        The column of stated standard deviations.
    weights
        The column of relative weights.
    frequency
        The column that says how many identical rows each stands for.
    cluster
        The column that groups rows which depend on each other.
    serial
        The column that orders rows which depend on their neighbours in time.
    level
        The confidence level.
    method
        auto, jackknife, profile, wald, rank, neyman, universal, relative, multiplier or hulc.
    cov
        The covariance of a Wald interval: model, observed, HC0 to HC3, CR0 to CR3 or HAC.
    json
        Print one JSON object.
    sep
        The separator, if the one found is wrong.
    decimal
        The decimal mark, "." or ",", if the file leaves it ambiguous.
    encoding
        The text encoding, if the one found is wrong.
    header
        The line that holds the column names, if the one found is wrong.
    keep_case
        Take labels that differ only in letter case as different.
    """
    from dataclasses import replace

    from wilks.data.read import Layout, read_csv, spelled_as_in

    labels = [cluster] if cluster and cluster.casefold() not in formula.casefold() else []
    table, assumed, layout = read_csv(file, Layout(sep, decimal, encoding, header, keep_case), labels)
    table = spelled_as_in(
        table, " + ".join(filter(None, (formula, trials, sigma, weights, frequency, cluster, serial)))
    )
    with warnings.catch_warnings(), _explaining(layout):
        warnings.simplefilter("ignore", wilks.WilksWarning)  # every note is printed below
        result = wilks.fit(
            formula, table, family=family, link=link, trials=trials, sigma=sigma,
            quantile=quantile, penalty=wilks.Firth() if firth else None, resistant=_power(resistant),
            weights=weights, frequency=frequency, cluster=cluster, serial=serial,
        )  # fmt: skip
        summary = result.summary(level, method, cov=cov)
    summary = replace(summary, notes=(*assumed, *summary.notes))
    print(json_module.dumps(summary.to_dict(), indent=2, allow_nan=False) if json else summary)
    return 0 if summary.converged else NOT_CONVERGED


def _power(text: str | None) -> bool | float | str:
    try:
        return False if text is None else float(text)
    except ValueError:
        return str(text)


@contextlib.contextmanager
def _explaining(layout: str) -> Iterator[None]:
    """A column that is not there often means that the file was split wrongly, so say how it was."""
    try:
        yield
    except wilks.WilksError as error:
        if str(error).startswith("There is no column"):
            raise wilks.WilksError(f"{error} {layout}") from None
        raise


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    try:
        return app(arguments, exit_on_error=False) or 0
    except CycloptsError:
        return BAD_INPUT
    except wilks.WilksError as error:
        from wilks.display.text import printable

        print(f"wilks: error: {printable(str(error))}", file=sys.stderr)
        return BAD_INPUT
