"""The command line. Results go to standard output; notes, progress and errors to standard error."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError

from wilks.cli import (
    adaptive,
    changes,
    density,
    effect,
    fits,
    geometry,
    index,
    learning,
    markov,
    questions,
    smooth,
    structural,
)
from wilks.cli.options import BAD_INPUT, COMMAND, INTERRUPTED, OPTIONS, as_options, options_of
from wilks.errors import WilksError

_HELP = """Fit any model. Get intervals that hold.

A model is a formula, "y ~ x + region"; a curve, "y = a * exp(-t / tau)"; or a distribution, "hours ~ Weibull()".

Example: wilks fit visits.csv "visits ~ treated + age" --family poisson --report fit.html

Exit codes: 0 done; 2 bad input; 3 the fit has no finite optimum; 4 check or coverage found a problem.
"""

app = App(name="wilks", help=_HELP, help_format="plaintext", result_action="return_value")
_MODULES: list[Any] = [
    fits,
    smooth,
    density,
    learning,
    effect,
    index,
    structural,
    changes,
    markov,
    adaptive,
    geometry,
    questions,
]
COMMANDS = [command for module in _MODULES for command in module.COMMANDS]
for _order, _command in enumerate(COMMANDS):
    app.command(_command, sort_key=_order)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    COMMAND.set(words := tuple(sys.argv[1:] if arguments is None else arguments))
    OPTIONS.set([name for command in COMMANDS if (command.__name__,) == words[:1] for name in options_of(command)])
    try:
        return app(list(words), exit_on_error=False, print_error=False) or 0
    except (CycloptsError, WilksError) as error:
        return _failed(str(error), BAD_INPUT)
    except MemoryError:
        return _failed("There is not enough memory for this. Use fewer rows or terms.", BAD_INPUT)
    except KeyboardInterrupt:
        return _failed("Interrupted.", INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 0


def run() -> int:
    """The program itself.

    Collecting garbage while libraries load, and again at exit, would take a tenth of a short run.
    """
    gc.set_threshold(200_000)
    try:
        return main()
    finally:
        gc.freeze()


def _failed(message: str, code: int) -> int:
    from wilks.display.text import printable

    print(f"wilks: error: {printable(as_options(' '.join(message.splitlines())))}", file=sys.stderr)
    return code
