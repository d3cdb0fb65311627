"""What a timed job is."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Job:
    """One piece of work, done by wilks and by its peers.

    A contender takes the data and returns a function with no arguments, which is what gets timed. That
    function returns two rows of answers: each parameter's lower and upper end, or its estimate -+ its error.
    """

    work: str
    model: str
    data: Callable
    ours: Callable
    peers: dict[str, Callable]
    goal: float
    #: The largest difference from wilks that counts as agreement, as a share of the half-width.
    tolerance: float = 0.05
    #: Other wilks calls to time beside it, by name.
    beside: dict[str, Callable] = field(default_factory=dict)
    #: The timed function starts a process of its own, so every call is a first call.
    fresh: bool = False


def with_errors(estimates, se):
    """Answers for a job that gives standard errors."""
    estimates, se = np.asarray(estimates, float), np.asarray(se, float)
    return np.array([estimates - se, estimates + se])


def with_intervals(table):
    """Answers from a wilks table."""
    return table[["lower", "upper"]].to_numpy().T


def minuit_answers(m, minos):
    """Answers from running a Minuit that is set up: its errors, or its 95% profile intervals."""
    with np.errstate(all="ignore"):
        m.migrad().hesse()
        if not minos:
            return with_errors(m.values, m.errors)
        m.minos(cl=0.95)
    return np.array([[m.values[k] + e.lower, m.values[k] + e.upper] for k, e in m.merrors.items()]).T


def observed_errors(fit):
    """Answers from a wilks fit's observed information."""
    return with_errors(fit.params, fit.se("observed"))


def profiles(fit):
    """Answers from a wilks fit's profile intervals."""
    return with_intervals(fit.table(method="profile"))
