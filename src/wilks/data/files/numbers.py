"""Numbers in any notation: decimal commas, thousands separators, accountants' negatives, currencies and units."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

_SPACES = " '’"
_DIGITS = {
    mark: re.compile(
        rf"((\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+|[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}})"
        rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+|[dD][+-]\d+)?|(?i:inf|infinity)",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_FOR_FLOAT = {mark: str.maketrans(mark + "dD", ".ee", group + _SPACES) for mark, group in (".,", ",.")}
# Most cells are of this form, which no other mark could explain.
_PLAIN = re.compile(r"[+-]?(?:\d+(?:\.(?:\d\d?|\d{4,}))?|0\.\d+)", re.ASCII)
_THREE_PLACES = re.compile(r"[+-]?[1-9]\d?\d?\.\d{3}", re.ASCII)
_CURRENCY = r"(?:US|[ACR])?[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?|zł"
UNIT = (
    r"%|‰|°[CF]?|ppm|ppb|[kmμµunc]?(?:g|m|[lL]|s|mol|Hz|Pa|eV)(?:/\w{1,3})?|[kmμµM][VAWM]|[MGT]eV|[MG]Hz"
    r"|lbs?|oz|ft|min|sec|h|hrs?|hours?|days?|weeks?|months?|years?|yrs?|mmHg|bar|kcal|kWh"
)
_UNITS_IN_HEADERS = (
    r"[VAWKNJCFTSΩM]|.*[/°^²³%].*"
    r"|(?i:a\.?u\.?|deg|rad|rpm|dB|(?:count|unit|degree|second|minute|volt|\w*met(?:er|re)|\w*gram)s?)"
)
# One capital letter is a unit only after a space: 1A and 2A are labels.
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[+-])? ?(?P<before>{_CURRENCY})? ?(?P<inner>[+(-])?"
    rf"(?P<digits>[.,]?\d(?:[\d.,{_SPACES}]*\d)?\.?(?:[eEdD][+-]?\d+)?|(?i:inf|infinity))"
    rf"(?P<minus>-)?(?: ?(?P<after>{_CURRENCY}|{UNIT})| (?P<letter>[VAWKNJ]))?(?P<close>\))?"
)


class Numeral(NamedTuple):
    """What a text is worth under each decimal mark; NaN where it is no number."""

    with_point: float = math.nan
    with_comma: float = math.nan
    #: A currency sign, a percent sign or a unit.
    unit: str = ""
    bracketed: bool = False


def numeral(text: str) -> Numeral:
    """Read a text as a number.

    >>> numeral("($1,234)")
    Numeral(with_point=-1234.0, with_comma=-1.234, unit='$', bracketed=True)
    """
    if _PLAIN.fullmatch(text):
        return Numeral(value := float(text), math.nan if "." in text else value)
    if _THREE_PLACES.fullmatch(text):
        return Numeral(float(text), float(text.replace(".", "")))
    if not text.isascii():
        # Folding would turn 10² into 102.
        text = "".join(c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKC", c) for c in text)
        text = re.sub("[−–]", "-", text)
    if not (parts := _DRESSED.fullmatch(text)):
        return Numeral()
    signs = "".join(filter(None, parts.group("open", "sign", "inner", "minus")))
    if len(signs) > 1 or (signs == "(") != bool(parts["close"]):
        return Numeral()
    sign, digits = -1 if signs in ("-", "(") else 1, parts["digits"]
    point, comma = (
        sign * float(digits.translate(_FOR_FLOAT[mark])) if _DIGITS[mark].fullmatch(digits) else math.nan
        for mark in ".,"
    )
    return Numeral(point, comma, "".join(filter(None, parts.group("before", "after", "letter"))), signs == "(")


def marks_of(text: str) -> str:
    """The decimal marks under which the text is a number."""
    return "".join(mark for mark, value in zip(".,", numeral(text)[:2]) if value == value)


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_PLAIN.fullmatch(text) or _THREE_PLACES.fullmatch(text) or marks_of(text))


def is_currency(unit: str) -> bool:
    """Whether a numeral's unit is money."""
    return bool(re.fullmatch(_CURRENCY, unit))


def is_unit(text: str) -> bool:
    """Whether a cell under a column's name can be a unit. Some, such as V and count, can be names too."""
    return bool(re.fullmatch(rf"[(\[].*[)\]]|{UNIT}|{_CURRENCY}|{_UNITS_IN_HEADERS}", text))


def shown_mark(texts: Iterable[str]) -> str | None:
    """The decimal mark, if some of the texts need it and none needs the other."""
    needed = {marks for text in texts if len(marks := marks_of(text)) == 1}
    return needed.pop() if len(needed) == 1 else None
