"""Text files: decoding them, choosing the separator and splitting lines into cells."""

from __future__ import annotations

import csv
import re
from collections import Counter
from typing import NamedTuple

import chardet
import numpy as np

from wilks.data.files.footer import text_above
from wilks.data.files.grid import HEAD, SPACES, Grid, Row, is_value
from wilks.data.files.layout import Layout
from wilks.data.files.numbers import is_number, marks_of
from wilks.data.files.source import File
from wilks.errors import WilksError

ONE_COLUMN = "\x1f"
_TAIL = 100
# Of a wide file, fewer lines are split at each end.
_FEWEST, _END_BYTES = 20, 100_000
# A table has too few words to tell one code page from another, so the commonest is the only candidate.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_COMMENTS = re.compile(rb"(?:[ \t]*+(?:(?:#(?![,;|]|N/A)|%|//|!|sep=.(?=\n))[^\n]*+)?\n)*+")
_COMMENT = re.compile(r"^(#(?!N/A)|%|//|!).*|\s#(\s.*|$)")
_RULER = re.compile(r"[:+]?[-=_*]{3}[-=_*+:]*|")


class Text(NamedTuple):
    """A text file. Its grid has only the first rows."""

    grid: Grid
    encoding: str
    #: In UTF-8, with one kind of line end.
    content: bytes
    #: Where the lines between the first and the last rows start and stop, and the number of the first.
    middle: tuple[int, int, int]


def read_text(file: File, layout: Layout, notes: list[str]) -> Text:
    """Decode a file, and split its first lines."""
    content, encoding = _decoded(file, file.encoding or layout.encoding)
    if encoding == "Windows-1252" and not layout.encoding:
        notes.append(
            f"The file is not in UTF-8, and was read as {encoding}. If {_accented_word(content)!r} is misspelled, "
            "give --encoding, such as cp1250 (Central European) or cp1251 (Cyrillic)."
        )
    content = text_above(content, layout.footer, file.name, notes) if layout.footer else content
    start = 0 if layout.header else len(_COMMENTS.match(content)[0])  # type: ignore[index]
    comments = content[:start].decode().split("\n")[:-1]
    stop = _head(content, start, layout.header or 0)
    top = content[start:stop].decode()
    lines = top.split("\n")[max((layout.header or 0) - 1, 0) :] or [""]
    if re.match(r"\s*(<[?!a-zA-Z][^\n]*>\s*$|[\[{]\s*([\[{\"]|$))", lines[0]):
        raise WilksError(f"{file.name} looks like HTML, XML or JSON, not a table. Save it as CSV or as a workbook.")
    stated = next((line[4] for line in comments if line.startswith("sep=") and line.isascii()), None)
    sep = layout.separator or stated or _separator([line.strip(" ") for line in lines if line.strip()])
    rows = split(top, len(comments) + 1, sep, file.name)
    if layout.header:
        rows = [_uncommented(lines[0], layout.header, sep, rows), *(row for row in rows if row.line > layout.header)]
    prose = _prose(top.split("\n"), len(comments) + 1, sep)
    grid = Grid(file.name, [row for row in rows if row.filled()], sep, _commented_names(comments, sep), prose)
    return Text(grid, encoding, content, (stop, _tail(content, stop), content.count(b"\n", 0, stop) + 1))


def _prose(lines: list[str], first: int, sep: str) -> set[int]:
    """The few lines that have a space after each comma or semicolon."""
    spaced = {k for k, line in enumerate(lines, first) if 0 < line.count(sep) == line.count(sep + " ")}
    return spaced if sep in ",;" and len(spaced) < len(lines) / 3 else set()


def _tail(content: bytes, start: int) -> int:
    """Where the last lines begin, which may hold totals and remarks."""
    stop = len(content)
    for k in range(_TAIL):
        if (stop := content.rfind(b"\n", start, stop)) < 0:
            return start
        if k > _FEWEST and len(content) - stop > _END_BYTES:
            break
    return outside_quotes(content, start, stop + 1)


def last_lines(text: Text) -> str:
    """What follows the middle."""
    return text.content[text.middle[1] :].decode()


def split(text: str, first_line: int, sep: str, name: str) -> list[Row]:
    """The rows that hold something, other than a ruler of dashes."""
    lines = text.removesuffix("\n").split("\n")
    if sep == SPACES:
        lines = [_COMMENT.sub("", line.strip()).rstrip().replace("\t", " ") for line in lines]
    # The added line is swallowed only if a quote is still open.
    reader = csv.reader([*(line + "\n" for line in lines), "\n"], delimiter=sep, skipinitialspace=True)
    rows: list[Row] = []
    done, gap = 0, False
    try:
        for cells in reader:
            spanned = lines[done : reader.line_num]
            if reader.line_num > len(lines) > done or (len(spanned) > 1 and _each_a_row(spanned, sep, rows)):
                raise csv.Error("a quote that is not closed")
            cells = [cell.strip() for cell in cells]
            if not (empty := all(map(_RULER.fullmatch, cells))):
                rows.append(Row(first_line + done, cells, gap))
            done, gap = reader.line_num, empty
    except csv.Error as error:
        raise WilksError(
            f"Cannot split line {first_line + done} of {name} ({error}). Check its quotes, and that the file is whole."
        ) from None
    return rows


def _head(content: bytes, start: int, header: int) -> int:
    """Where the first lines end, which hold the header and show what the columns are."""
    stop = start
    for k in range(header + HEAD):
        stop = content.find(b"\n", stop) + 1 or len(content)
        if stop == len(content) or (k > header + _FEWEST and stop - start > _END_BYTES):
            break
    return outside_quotes(content, start, stop)


def outside_quotes(content: bytes, start: int, stop: int) -> int:
    """Move ``stop``, the start of a line, past the end of a quoted cell that is open there."""
    if content.find(b'"', start, stop) < 0 or content.count(b'"', start, stop) % 2 == 0:
        return stop
    position, quotes = stop, 1
    # If no quote closes soon, the odd one was part of a cell, as in 5" disc.
    for _ in range(200):
        end = content.find(b"\n", position) + 1 or len(content)
        quotes, position = quotes + content.count(b'"', position, end), end
        if quotes % 2 == 0:
            return position
    return stop


def _each_a_row(lines: list[str], sep: str, above: list[Row]) -> bool:
    """Whether lines that quotes have joined are whole rows by themselves, as with ditto marks."""
    return bool(above) and all(0 < line.count(sep) == len(above[-1].cells) - 1 for line in lines)


def _decoded(file: File, encoding: str | None) -> tuple[bytes, str]:
    raw, plain = file.content, file.content.isascii()
    if not raw or raw.isspace():
        raise WilksError(f"{file.name} is empty.")
    sample = 4096 if plain else len(raw) + 1
    encoding = encoding or chardet.detect(raw, include_encodings=_ENCODINGS, max_bytes=sample)["encoding"]
    if encoding is None:
        raise WilksError(f"{file.name} is not a text file, a workbook, Parquet or ROOT. Save the table as CSV.")
    try:
        content = raw if plain and encoding == "ascii" else raw.decode(encoding).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise WilksError(
            f"{file.name} is cut off or is not valid text ({error}). Name its encoding with --encoding."
        ) from None
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return (content.replace(b"\0", b"") if b"\0" in content else content), encoding


def _accented_word(content: bytes) -> str:
    """The first word with a character beyond ASCII."""
    first = int((np.frombuffer(content, np.uint8) > 127).argmax())
    around = content[max(first - 20, 0) : first + 40].decode(errors="ignore")
    return next((word for word in re.split(r'[ \t\n,;|"]', around) if not word.isascii()), around)


def _separator(lines: list[str]) -> str:
    """The one that splits the most lines into the same number of cells. Commas lose ties, being also decimal marks."""
    lines = [line for line in lines if not _COMMENT.match(line)] or lines
    lines = [re.sub(r'"[^"]*"', lambda quoted: re.sub(r"[\s,;|]", "", quoted[0]), line) for line in lines]
    data = lines[len(lines) // 2 :][-20:]
    counts = {sep: _regular([line.count(sep) for line in lines]) for sep in "\t;|," if sep in "".join(data)}
    best = max(counts, key=counts.__getitem__, default=ONE_COLUMN)
    if best in ";|":
        return best if counts[best] > len(data) / 2 or best in lines[0] else ONE_COLUMN
    words = [line.split() for line in data]
    if best == "\t":
        # Tabs may only line columns up, or stand beside spaces that do.
        uneven = len({line.count(best) for line in data}) > 1
        crowded = all(any(_are_numbers(cell) and not is_number(cell) for cell in line.split(best)) for line in data)
        return SPACES if (uneven or crowded) and len(set(map(len, words))) == 1 else best
    if all(_are_numbers(line) and line.isascii() for line in data) and len({len(x.split()) for x in lines[-21:]}) == 1:
        return SPACES
    headed = not all(map(is_number, lines))
    if headed and any(map(is_number, data)) and all("," in marks_of(line) for line in lines if "," in line):
        return ONE_COLUMN
    valued = sum(len(row) > 1 and any(map(is_value, row)) and not is_value(" ".join(row)) for row in words)
    spaced = _regular([len(line.split()) - 1 for line in lines])
    # A single column may hold labels such as Site 1.
    labels = all(len(row) > 1 and row[0] == words[0][0] and not is_value(row[0]) for row in words) and spaced < len(
        lines
    )
    if (valued > len(data) / 2 and spaced > counts.get(best, 0) and not labels) or all(map(_are_numbers, data)):
        return SPACES
    return best if counts.get(best, 0) > len(data) / 2 else ONE_COLUMN


def _are_numbers(text: str) -> bool:
    """Whether the text is several numbers with spaces between them."""
    return len(words := text.split()) > 1 and all(map(is_number, words))


def _regular(separators: list[int]) -> int:
    return max(Counter(filter(None, separators)).values(), default=0)


def _commented_names(comments: list[str], sep: str) -> list[Row]:
    """The last comment that says something, split in each way that people line up names."""
    said = [(k + 1, line) for k, line in enumerate(comments) if re.search(r"\w", line) and line[:4] != "sep="]
    found = []
    for number, line in said[:-3:-1]:
        line = re.sub(r"(?i)^\s*(#+|%+|//|!)(?! of )\s*((columns?|fields)\s*[:=])?", "", line).strip()
        bare = re.sub(r"\s*(\([^)]*\)|\[[^\]]*\])", "", line)
        ways = [line.split(sep)] if sep != SPACES else [bare.split(), re.split(r"\s\s+|\t|,", bare)]
        ways += [bare.split()] * (sep == "\t")
        found += [Row(number, [name.strip(' ",') for name in names]) for names in ways]
    return found


def _uncommented(line: str, number: int, sep: str, rows: list[Row]) -> Row:
    """The line that the user named as the header, which may be a comment."""
    if re.match(r"\s*(#(?![,;|])|% |//|!)", line) and (ways := _commented_names([line], sep)):
        return Row(number, ways[0].cells)
    return next((row for row in rows if row.line == number), Row(number, []))
