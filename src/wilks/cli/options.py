"""The groups of options that commands share. Their docstrings are the help."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

BAD_INPUT, NOT_CONVERGED, PROBLEM, INTERRUPTED = 2, 3, 4, 130
#: The arguments of the running command, for its report.
COMMAND: ContextVar[tuple[str, ...]] = ContextVar("command")
#: The names of its options, for messages.
OPTIONS: ContextVar[Sequence[str]] = ContextVar("options", default=())

Flag = Annotated[bool, Parameter(negative="", show_default=False)]
Several = Annotated[tuple[str, ...], Parameter(negative="", consume_multiple=True, show_default=False)]
#: A path, or "-" for standard input.
Source = Annotated[str, Parameter(allow_leading_hyphen=True)]


def _group(title: str) -> Parameter:
    return Parameter(name="*", group=Group.create_ordered(title))


@_group("Regression")
@dataclass(frozen=True, kw_only=True)
class Regression:
    """Options of formulas.

    Parameters
    ----------
    family
        gaussian (the default), binomial, poisson, negative_binomial or gamma.
    link
        The link, if not the family's usual one.
    trials
        The column of binomial totals.
    quantile
        Fit this quantile, such as 0.5 for the median.
    penalty
        Shrink the coefficients. Firth's keeps them finite under separation.
    strength
        The penalty's strength, or the rule that chooses it, such as cv or bic. Without it, it is tuned.
    constraint
        Linear equations that the parameters must meet, such as "a + b = 1".
    """

    family: str | None = None
    link: str | None = None
    trials: str | None = None
    quantile: float | None = None
    penalty: Literal["ridge", "lasso", "elastic-net", "scad", "mcp", "l0", "spectral", "firth"] | None = None
    strength: str | None = None
    constraint: Several = ()


@_group("Curves and stated noise")
@dataclass(frozen=True, kw_only=True)
class Curve:
    """Options of curves.

    Parameters
    ----------
    start
        Start values, as in a=5 tau=2. Those left out are searched for.
    bounds
        Bounds, as in tau=0: share=0:1.
    fixed
        Parameters to hold, as in c=0.
    sigma
        The stated standard deviation of y: a column or one number.
    sigma_x
        The stated standard deviation of x.
    rescale
        Take the stated noise as right in shape only.
    """

    start: Several = ()
    bounds: Several = ()
    fixed: Several = ()
    sigma: str | None = None
    sigma_x: str | None = None
    rescale: Flag = False


@_group("Distributions")
@dataclass(frozen=True, kw_only=True)
class Sample:
    """Options of distributions.

    Parameters
    ----------
    censored
        The column that marks values which are only lower limits, or says left, right or exact.
    window
        Two ends. Values outside are left out, and the fit allows for that.
    """

    censored: str | None = None
    window: Annotated[tuple[float, float] | None, Parameter(negative="", allow_leading_hyphen=True)] = None


@_group("Rows")
@dataclass(frozen=True, kw_only=True)
class Rows:
    """How rows count.

    Parameters
    ----------
    weights
        The column of relative weights.
    frequency
        The column that says how many identical rows each stands for.
    cluster
        The column that groups rows which depend on each other.
    serial
        The column that orders rows which depend on their neighbours in time.
    resistant
        Ignore outliers: a power from 0 to 1, of which 0.25 is usual, or auto to choose it.
    """

    weights: str | None = None
    frequency: str | None = None
    cluster: str | None = None
    serial: str | None = None
    resistant: str | None = None


@_group("Intervals")
@dataclass(frozen=True, kw_only=True)
class Intervals:
    """How sure to be.

    Parameters
    ----------
    level
        The confidence level.
    method
        auto, jackknife, profile, wald, rank, neyman, universal, relative, multiplier or hulc. With a sparse penalty,
        debiased or split; with instruments, anderson_rubin.
    cov
        The covariance of a Wald interval: model, observed, HC0 to HC3, CR0 to CR3, HAC, jackknife or refit.
    """

    level: float = 0.95
    method: str = "auto"
    cov: str | None = None


@_group("Output")
@dataclass(frozen=True, kw_only=True)
class Output:
    """What to give back.

    Parameters
    ----------
    json
        Print one JSON object.
    export
        Write the table to a .csv, .md or .tex file.
    report
        Write a report to this HTML file.
    plot
        Draw the result in a .png, .svg or .pdf file.
    save
        Save the fit to this JSON file, for show and, if it can predict, for predict.
    seed
        The seed of anything random. Without one the answer is also the same each time.
    scheduler
        Run refits on the Dask cluster at this address, such as tcp://127.0.0.1:8786.
    """

    json: Flag = False
    export: Path | None = None
    report: Path | None = None
    plot: Path | None = None
    save: Path | None = None
    seed: int | None = None
    scheduler: str | None = None


@_group("If the file is misread")
@dataclass(frozen=True, kw_only=True)
class File:
    """How to read the file.

    Parameters
    ----------
    sheet
        A sheet's name or number, or a ROOT tree's name.
    sep
        The separator.
    decimal
        The decimal mark, . or ,
    encoding
        The text encoding.
    header
        The line that holds the column names, or 0 for none.
    dates
        The order of day and month.
    footer
        How many last rows are not data, or 0 to keep them all.
    keep_case
        Take labels that differ only in letter case as different.
    """

    sheet: str | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    dates: Literal["dmy", "mdy"] | None = None
    footer: int | None = None
    keep_case: Flag = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Model:
    """The options of every kind of model."""

    regression: Regression = Regression()
    curve: Curve = Curve()
    sample: Sample = Sample()
    rows: Rows = Rows()


def _names(name: str, default: Any) -> list[str]:
    """An option's name, or those of a group."""
    if not is_dataclass(default):
        return [name]
    return [inner for field in fields(default) for inner in _names(field.name, getattr(default, field.name))]


def options_of(command: Callable[..., Any]) -> list[str]:
    """The names of a command's options, as the library spells them."""
    given = inspect.signature(command).parameters.values()
    return [name for one in given if one.kind is one.KEYWORD_ONLY for name in _names(one.name, one.default)]


def as_options(message: str) -> str:
    """A message of the library, with its keywords spelled as the command line's options."""
    names = [*_names("", Model()), *_names("", Intervals()), *OPTIONS.get()]

    def option(found: re.Match[str]) -> str:
        return f"--{found[1].replace('_', '-')}" + (f" {found[2]}" if found[2] else "")

    return re.sub(rf"(?<![\w(])({'|'.join(names)})=(?:'(\w+)'|(?=[\s.,;]|$))", option, message)
