"""Dates and times as people write them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from wilks.core.arrays import Array
from wilks.errors import WilksError

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: k + 1 for k, name in enumerate(_MONTH_NAMES.split()) for size in (3, 4, 9)}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?(?P<half>[AP]M)?"
    r" ?(?P<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?"
)
_FORMS = [
    re.compile(form + _CLOCK, re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})(?P<by>[-/.])(?P<month>\d\d?)(?P=by)(?P<day>\d\d?)",
        # 1.2.10 is more often a version or a section than a date.
        rf"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)(?P<first>\d\d?)(?P<by>[-/.])(?P<second>\d\d?)(?P=by){_YEAR}",
        rf"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[- ]?{_MONTH},?[- ]?{_YEAR}",
        rf"{_MONTH} (?P<day>\d\d?)(?:st|nd|rd|th)?,? {_YEAR}",
    )
]
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?")


def is_date(text: str) -> bool:
    """Whether the text has the form of a date."""
    return any(form.fullmatch(text) for form in _FORMS)


def as_dates(texts: Sequence[str], name: str, order: str | None, notes: list[str]) -> Array:
    """The date of each text, or NaT. ``order`` is "dmy", "mdy", or None to take the one that fits."""
    if all(map(_ISO.fullmatch, texts)):
        return _parsed(texts)
    # Days and times of day recur, so each is read once.
    halves = [_halves(text) for text in texts]
    days = {day: _parts(day) for day in {day for day, _ in halves}}
    clocks = {clock: _iso_clock(clock) for clock in {clock for _, clock in halves}}
    readings = {}
    for way in [order] if order else ["dmy", "mdy"]:
        iso = {day: _iso_day(parts, way) for day, parts in days.items()}
        readings[way] = _parsed([iso[day] + clocks[clock] for day, clock in halves])
    order = order or _order(readings, texts, name, notes)
    if any(len(parts.get("year", "")) == 2 for parts in days.values()):
        notes.append(f"Years of two digits in {name!r} were read as 1969 to 2068.")
    if any(re.search("(?i)[Z+-]|UTC", clock) for clock in clocks):
        notes.append(f"Times in {name!r} were converted to UTC.")
    return readings[order]


def _halves(text: str) -> tuple[str, str]:
    """The text with its time set to midnight, and that time."""
    cut = text.find(":") - 2
    return (text, "0:00") if cut < 0 else (text[:cut].rstrip(" ,Tt") + " 0:00", text[cut:].lstrip(" Tt"))


def _parts(text: str) -> dict[str, str]:
    return next((match.groupdict() for form in _FORMS if (match := form.fullmatch(text))), {})


def _order(readings: dict[str, Array], texts: Sequence[str], name: str, notes: list[str]) -> str:
    fitting = {way: pd.notna(dates) for way, dates in readings.items()}
    differ = (readings["dmy"] != readings["mdy"]) & (fitting["dmy"] | fitting["mdy"])
    if not differ.any():
        return "dmy"
    parts = _parts(_halves(texts[differ.argmax()])[0])
    possible = [way for way, fits in fitting.items() if fits[differ].all()]
    if "dmy" in possible and parts["by"] == ".":
        possible = ["dmy"]
    # 24-01-31 may also start with its year.
    if len(possible) != 1 or (parts["by"] == "-" and len(parts["year"]) == 2):
        raise WilksError(
            f"The dates in column {name!r}, such as {texts[differ.argmax()]!r}, do not agree on one order of day and "
            "month, or fit more than one. Give it with --dates dmy or --dates mdy."
        )
    notes.append(
        f"Dates in {name!r} were read with the {'day' if possible == ['dmy'] else 'month'} first; see --dates."
    )
    return possible[0]


def _iso_day(parts: dict[str, str], order: str) -> str:
    if not parts:
        return "?"
    if "first" in parts:
        day, month = (parts["first"], parts["second"])[:: 1 if order == "dmy" else -1]
    else:
        day, month = parts["day"], str(_MONTHS.get(parts["month"].lower(), parts["month"]))
    year = parts["year"]
    if len(year) == 2:
        year = ("19" if year >= "69" else "20") + year
    return f"{year}-{month:0>2}-{day:0>2}"


def _iso_clock(text: str) -> str:
    if not (parts := _TIME.fullmatch("T" + text)):
        return "?"
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    rest, zone = parts["rest"].replace(",", "."), (parts["zone"] or "Z").upper().replace("UTC", "Z")
    return f"T{hour:02}{rest}{zone}"


def _parsed(texts: Sequence[str]) -> Array:
    return pd.to_datetime(list(texts), format="ISO8601", utc=True, errors="coerce").tz_localize(None).to_numpy()
