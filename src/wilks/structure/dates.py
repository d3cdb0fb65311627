"""What the dates that label a series' rows say against taking the rows as steps of time."""

from __future__ import annotations

from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, counted


def spacings(labels: Any) -> Array:
    """The time from each row to the next; or nothing, unless every label is a date."""
    if not hasattr(labels, "asi8") or labels.hasnans:
        return np.zeros(0, int)
    return np.diff(labels.asi8)


def disorder(steps: Array) -> list[Note]:
    """A note if time ever runs backwards."""
    if not (count := int((steps < 0).sum())):
        return []
    text = f"The dates go backwards at {counted(count, 'row')}, but rows are taken as they come. Sort them by date."
    return [Note("unsorted_dates", text)]
