"""Penalties that users can ask for."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Firth:
    """Firth's (1993) penalty for logistic and Poisson regression.

    It removes the leading bias of the coefficients and keeps them finite under separation. The default
    interval is the profile of the penalised likelihood.

    Examples
    --------
    >>> import wilks
    >>> table = {"g": [0, 0, 0, 0, 1, 1, 1], "y": [0, 0, 0, 1, 1, 1, 1]}
    >>> print(wilks.fit("y ~ g", table, family="binomial", penalty=wilks.Firth()).params.round(3).to_dict())
    {'Intercept': -0.847, 'g': 2.793}
    """
