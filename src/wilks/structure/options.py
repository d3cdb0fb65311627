"""Checks of the options that these methods share. An option that was left out, as None, is chosen from the data."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from wilks.errors import WilksError, is_whole


def check_whole(option: str, value: Any, least: int, most: float = math.inf, why: str = "") -> None:
    """``why`` follows the range in the message."""
    if value is None or is_whole(value, least, most):
        return
    allowed = f"from {least:,} to {most:,}" if most < math.inf else f"of at least {least:,}"
    raise WilksError(f"{option}= takes a whole number {allowed}{why}; got {value!r:.60}.")


def is_positive(value: Any) -> bool:
    """Whether it is one finite number above zero."""
    real = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    return real and bool(0 < value < math.inf)


def check_scale(scale: Any) -> None:
    """The option that says whether columns share a unit."""
    if not (scale is None or isinstance(scale, bool | np.bool_)):
        raise WilksError(
            f"scale= is True to divide each column by its spread, False to keep the units, or None; got {scale!r:.60}."
        )
