"""What the dates that label a series' rows say against taking the rows as steps of time."""

from __future__ import annotations

import datetime
from typing import Any

import numpy as np

from wilks.core.arrays import Array
from wilks.errors import Note, counted


def spacings(labels: Any) -> Array:
    """The time from each row to the next; or nothing, unless every label is a date."""
    if hasattr(labels, "asi8"):
        return np.zeros(0, int) if labels.hasnans else np.diff(labels.asi8)
    if labels is not None and all(type(label) is datetime.date for label in labels):
        return np.diff([label.toordinal() for label in labels])
    return np.zeros(0, int)


def disorder(steps: Array) -> list[Note]:
    """A note if time ever runs backwards."""
    if not (count := int((steps < 0).sum())):
        return []
    text = f"The dates go backwards at {counted(count, 'row')}, but rows are taken as they come. Sort them by date."
    return [Note("unsorted_dates", text)]


def unevenness(steps: Array) -> list[Note]:
    """The same, or else a note if it skips ahead."""
    if notes := disorder(steps):
        return notes
    if not (len(steps) and (usual := np.median(steps)) and (count := int((steps > 1.5 * usual).sum()))):
        return []
    text = (
        f"The dates skip ahead at {counted(count, 'row')}. Each row counts as one step; add rows of NaN to fill gaps."
    )
    return [Note("skipped_dates", text, False)]
