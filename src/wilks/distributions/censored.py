"""Values that are known only to lie in a range."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Censored:
    """Data in which each value lies from ``lower`` to ``upper``, both included.

    An end that is missing or infinite is open, and equal ends make an exact value.

    Examples
    --------
    >>> import wilks
    >>> from wilks import dist
    >>> inspections = dist.Censored(lower=[0, 1, 1, 2, 3], upper=[1, 2, 2, 3, None])
    >>> print(wilks.fit(dist.Exponential(), inspections).params.round(3).to_dict())
    {'scale': 2.212}
    """

    lower: Any
    upper: Any
