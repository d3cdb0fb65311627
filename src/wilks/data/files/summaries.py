"""Rows that summarise other rows. A label alone rarely proves it: Max is also a name, and Average a rating."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from wilks.core.arrays import Array
from wilks.data.files.cells import Cells
from wilks.data.files.chance import STATISTICS, chances, decimals, rounding
from wilks.data.files.dates import is_date
from wilks.data.files.grid import Grid

_TOTAL = (
    r"(?:grand|sub|overall)?[ -]?totals?|totale|totaal|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|итого|合[计計]|总计"
)
_KINDS = {
    "total": _TOTAL,
    "sum": rf"sum|summa|suma|somme|all|overall|σ|.*\b(?:{_TOTAL})\b.*|(?:sum of|all) .*",
    "mean": r"(?:.* )?(?:mean|average|avg)(?:s| ?\(.*| of .*| values?)?|mittel(?:wert)?|durchschnitt|moyenne|média"
    r"|promedio|gemiddelde|medelvärde|среднее|平均[值値]?",
    "median": "m[eé]dian[ae]?",
    "sd": r"sd|s\.d|std|st(?:d|andard)?\.? ?dev(?:iation)?",
    "count": "n|count",
    "min": "min|minimum",
    "max": "max|maximum",
    "other": r"se|sem|cv|var|variance|range|st(?:d|andard)\.? ?err(?:or)?",
}
_LABEL = re.compile("(?:" + "|".join(f"(?P<{kind}>{words})" for kind, words in _KINDS.items()) + r")\W*")
_SUMS = ("total", "sum")


class _Suspects(NamedTuple):
    """The rows that have one kind of label in one column."""

    column: int
    kind: str
    rows: Array


def summary_kind(text: str) -> str | None:
    """The statistic that a label may stand for."""
    return match.lastgroup if len(text) < 60 and (match := _LABEL.fullmatch(text.lower())) else None


def sounds_like_summary(text: str) -> bool:
    """Whether a label is seldom anything else. Max, SD and Total Recall often are."""
    if (kind := summary_kind(text)) == "sum":
        return not re.search(r"\w \w", text)
    return kind in ("total", "mean") or (kind is not None and len(text) > 3)


def summary_rows(
    grid: Grid, lines: Array, columns: dict[int, Cells], mark: str | None, keep_end: bool, notes: list[str]
) -> tuple[Array, Array]:
    """Which rows are totals, subtotals, means and the like, and which of the last rows may be."""
    numbers = [cells.rough_numbers(mark) for cells in columns.values() if cells.numeric]
    for values in numbers:
        values[np.abs(values) > 1e150] = np.nan  # their squares would overflow
    labels = [cells for cells in columns.values() if not cells.numeric and cells.texts]
    suspects = _suspects(columns)
    found, doubtful, base = np.zeros(len(lines), bool), np.zeros(len(lines), bool), np.ones(len(lines), bool)
    for group in suspects:
        base[group.rows] = False
    for column, kind, rows in suspects if base.any() else []:
        cells = columns[column]
        label, last = cells.texts[cells.codes[rows[0]]], _in_footer(rows, cells, base)
        plain, place = sounds_like_summary(label), grid.place(*lines[rows].tolist())
        if keep_end and not base[rows[0] :].any():
            notes += [f"Kept {place} ({label!r}) as data, as --footer says."] * plain
            continue
        chance = _chance(kind, rows[0], base, numbers) if len(rows) == 1 else math.inf
        evident = np.full(len(rows), chance < (0.1 if plain and _outer(rows, base).all() else 0.002))
        evident |= _out_of_place(rows, cells, base, labels)
        if len(rows) > 1 or kind not in ("mean", "median"):
            evident |= _adds_up(kind, rows, base, numbers)
        evident |= last and plain and len(rows) == 1 and _speaks_for_itself(kind, rows[0], cells, base, numbers)
        # A place under another summary is enough, as for SD under Mean.
        evident |= kind not in _SUMS and (last or len(rows) > 1) and found[np.maximum(rows - 1, 0)].all()
        if evident.mean() > 0.5:
            found[rows[evident] if kind == "sum" else rows] = True
        elif last and numbers and (plain or chance <= 1):
            doubtful[rows] = True
        elif not found[rows].all() and (kind == "total" or (plain and len(rows) == 1)):
            notes.append(f"Kept {place} as data: the numbers beside {label!r} do not clearly summarise the other rows.")
    if found.any():
        notes.append(f"Left out {grid.place(*lines[found].tolist())}: totals or other summaries.")
    rows = _unlabelled(~found, numbers, labels)
    if len(rows) and not (keep_end and rows[0] == len(lines) - 1):
        found[rows] = True
        notes.append(f"Left out {grid.place(*lines[rows].tolist())}: the sum or mean of other rows.")
    doubtful[-1] |= _ends_in_statistics(base & ~found, numbers, labels)
    return found, doubtful


def _chance(kind: str, row: int, base: Array, numbers: list[Array]) -> float:
    """How easily data would match the row's statistic as well; infinite unless most of its numbers do match."""
    kinds, least = ["sum", "mean"] if kind in _SUMS else [kind], math.inf
    # The other suspects above it may be data that the statistic includes.
    for rows in (base, base | (np.arange(len(base)) < row)) if kind in STATISTICS else ():
        found = list(chances(kinds, row, rows, numbers))
        if len(hits := [chance for chance in found if chance is not None]) > len(found) / 2:
            least = min(least, math.prod(hits))
    return least


def _speaks_for_itself(kind: str, row: int, cells: Cells, base: Array, numbers: list[Array]) -> bool:
    """Whether a last row leads others such as SD, has no numbers, or is a total far above the data."""
    filled = [values for values in numbers if not np.isnan(values[row])]
    under = {summary_kind(cells.texts[code]) for code in cells.codes[row + 1 :] if code >= 0} - {*_SUMS}
    if (under and kind in (*_SUMS, "mean", "median") and base.sum() > 3) or (numbers and not filled):
        return True
    return kind in _SUMS and any(abs(x[row]) > 2 * np.fmax.reduce(np.abs(x[base])) > 0 for x in filled)


def _ends_in_statistics(base: Array, numbers: list[Array], labels: list[Cells]) -> bool:
    """Whether the last row, under a word that we do not know or none, has only means or sums, hardly by chance."""
    product, row = 1.0, len(base) - 1
    for chance in chances(["mean", "sum"], row, np.r_[base[:-1], False], numbers) if base[row] else ():
        if chance is None:
            return False
        product *= chance
    empty = [*(cells.codes < 0 for cells in labels), *map(np.isnan, numbers)] if product < 0.1 else []
    lacking = any(cells[row] and not cells[:row].any() for cells in empty)
    return lacking or product < (0.002 if labels else 1e-4)


def _suspects(columns: dict[int, Cells]) -> list[_Suspects]:
    groups = []
    for column, cells in columns.items():
        kinds: dict[str, list[int]] = {}
        for code, text in enumerate(cells.texts):
            if not text[-1].isdigit() or "otal" in text.lower():
                kinds.setdefault(summary_kind(text) or "", []).append(code)
        kinds.pop("", None)
        own = [_Suspects(column, kind, np.flatnonzero(np.isin(cells.codes, codes))) for kind, codes in kinds.items()]
        for group in own:
            # Words such as N recur as levels. As summaries they are alone, or come with others.
            others = [other.rows for other in own if other is not group]
            in_company = others and np.isin(group.rows - 1, np.concatenate(others)).all()
            ordinary = group.kind in (*_SUMS, "mean") or len(group.rows) == 1 or in_company
            if ordinary and len(group.rows) <= len(cells.codes) / 2:
                groups.append(group)
    return sorted(groups, key=lambda group: group.rows[0])


def _in_footer(rows: Array, cells: Cells, base: Array) -> bool:
    """Whether only summaries' labels follow in the column, each of them once."""
    codes = cells.codes[rows[0] :]
    if base[rows[0] :].any() or (cells.counts[codes[codes >= 0]] > 1).any():
        return False
    return all(summary_kind(cells.texts[code]) for code in codes[codes >= 0])


def _out_of_place(rows: Array, cells: Cells, base: Array, labels: list[Cells]) -> bool:
    """Whether the label stands among numbers or dates, or its rows all lack a label that all of the data have."""
    if cells.numeric or is_date(cells.texts[max(cells.codes[base.argmax()], 0)]):
        return True
    telling = bool(base.sum() > 3 and (len(rows) > 1 or _outer(rows, base).all()))
    return telling and any((other.codes[rows] < 0).all() and (other.codes[base] >= 0).all() for other in labels)


def _outer(rows: Array, base: Array) -> Array:
    """Which rows are above or below all the data."""
    return (rows < base.argmax()) | (rows >= len(base) - base[::-1].argmax())


def _adds_up(kind: str, rows: Array, base: Array, numbers: list[Array]) -> Array:
    """Whether each row holds its statistic: a sum in any column, or another one in most columns."""
    if base.sum() < 4 or not numbers or kind == "other":
        return np.zeros(len(rows), bool)
    hits = np.sum([_matches(kind, rows, base, values) for values in numbers], axis=0)
    filled = np.sum([~np.isnan(values[rows]) for values in numbers], axis=0)
    return hits > (0 if kind in _SUMS else np.maximum(filled / 2, kind in ("min", "max")))


def _matches(kind: str, rows: Array, base: Array, values: Array) -> Array:
    """In one column, which rows hold the statistic of all the data, or each that of the run of rows next to it."""
    usable, claimed = base & ~np.isnan(values), values[rows]
    if len(data := values[usable]) < 2:
        return np.zeros(len(rows), bool)
    # A statistic may have been rounded, but a match must be closer than chance would bring it.
    slack = np.minimum(0.02 * data.std(), (0.001 if kind in _SUMS else 0.006) * np.abs(claimed))
    # Small counts add up by chance, and then to a number that the data have too.
    novel = ~np.isin(claimed, data)
    whole = (np.abs(claimed - STATISTICS[kind](data)) <= slack) & _outer(rows, base) & (novel | (kind not in _SUMS))
    if kind not in (*_SUMS, "mean") or (~whole).sum() < 2:
        return whole
    slack = np.maximum(slack, min(rounding(decimals(claimed)), 0.1 * data.std()))
    run = np.searchsorted(rows, np.flatnonzero(usable))
    sums, sizes = np.bincount(run, data, len(rows) + 1), np.bincount(run, minlength=len(rows) + 1)
    for total, size in ((sums[:-1], sizes[:-1]), (sums[1:], sizes[1:])):
        beside = (np.abs(claimed - (total / np.maximum(size, 1) if kind == "mean" else total)) <= slack) & (size > 0)
        if (beside | whole).mean() > 0.8 and (beside & novel & (size > 1)).any():
            return beside | whole
    return whole | (kind == "total" and _share_the_sum(claimed[~whole], data))


def _share_the_sum(totals: Array, data: Array) -> bool:
    """Whether the totals of all the groups stand together, as in a table sorted by its labels."""
    if data.min() < 0 or len(totals) > len(data) / 2 or not totals.max() > data.max() > 0:
        return False
    return bool(data.sum() > 20 * data[data > 0].min() and np.isclose(totals.sum(), data.sum(), rtol=1e-6, atol=0))


def _unlabelled(base: Array, numbers: list[Array], labels: list[Cells]) -> Array:
    """Summaries that no word announces: rows that lack a label and add up, or one row that is the sum of the rest."""
    for cells in labels:
        rows, rest = np.flatnonzero(base & (cells.codes < 0)), base & (cells.codes >= 0)
        if len(rows) == 1 and all(other.codes[rows[0]] < 0 for other in labels):
            if any(_adds_up(kind, rows, rest, numbers).all() for kind in ("sum", "mean")):
                return rows
        elif 1 < len(rows) <= base.sum() / 3 and _adds_up("sum", rows, rest, numbers).all():
            return rows
    hits = [hit for values in numbers if (hit := _sum_of_the_rest(values, base))]
    for row, decisive in hits:
        repeated = sum(row == other for other, _ in hits) > 1 and base.sum() > 4
        if decisive or (repeated and not (base[:row].any() and base[row + 1 :].any())):
            return np.array([row])
    return np.array([], int)


def _sum_of_the_rest(values: Array, base: Array) -> tuple[int, bool] | None:
    """The row that is the sum of all others, or of all above it, and whether that is beyond chance."""
    if not base.all() or np.isnan(values.sum()):
        values = np.where(base & ~np.isnan(values), values, 0)
    row = max(int(values.argmax()), int(values.argmin()), key=lambda k: abs(values[k]))
    above, below = values[:row], values[row + 1 :]
    # Early in a table, an outlier is too easily the sum of the few rows above it.
    for parts in [[above, below]] + [[above]] * (len(above) > len(below)):
        if values[row] and np.isclose(sum(part.sum() for part in parts), values[row], rtol=1e-4, atol=0):
            others = np.abs(np.concatenate(parts)) / abs(values[row])
            # In 1, 1, 2, 4, 8 every number is the sum of those above it.
            return (row, bool(others.max() < 0.4 and np.count_nonzero(others) > 7)) if others.max() < 1 else None
    return None
