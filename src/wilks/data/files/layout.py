"""What the user says of a file."""

from __future__ import annotations

from dataclasses import dataclass

from wilks.data.files.grid import SPACES
from wilks.errors import WilksError, is_whole, unknown

_NAMED_SEPARATORS = {r"\t": "\t", "tab": "\t", "space": SPACES, "whitespace": SPACES, r"\s+": SPACES}


@dataclass(frozen=True)
class Layout:
    """The options of ``wilks.read`` that describe the file. Whatever is None is worked out."""

    sheet: str | int | None = None
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    dates: str | None = None
    keep_case: bool = False
    footer: int | None = None

    def __post_init__(self) -> None:
        sep = self.separator
        if sep is not None and not (isinstance(sep, str) and len(sep) == 1 and sep.isascii() and sep not in '\r\n"\0'):
            raise WilksError(f"--sep must be one ASCII character such as ';', or 'tab' or 'space', not {sep!r}.")
        if self.decimal not in (None, ".", ","):
            raise WilksError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.dates not in (None, "dmy", "mdy"):
            raise WilksError(f"--dates must be 'dmy' or 'mdy', not {self.dates!r}.")
        if self.header is not None and not is_whole(self.header, 0):
            raise WilksError(f"--header must be the line of the names, from 1, or 0 for none, not {self.header!r}.")
        if self.footer is not None and not is_whole(self.footer, 0):
            raise WilksError(f"--footer must be the number of lines under the data, or 0, not {self.footer!r}.")

    @property
    def separator(self) -> str | None:
        """``sep`` as a character."""
        return _NAMED_SEPARATORS.get(self.sep or "", self.sep)


def chosen(choice: str | int, names: list[str], what: str) -> str:
    """The sheet or tree with this name, or else with this number from 1, or this name in another letter case."""
    if choice in names:
        return str(choice)
    if str(choice).isdecimal() and 1 <= int(choice) <= len(names):
        return names[int(choice) - 1]
    for name in names:
        if name.strip().casefold() == str(choice).strip().casefold():
            return name
    raise unknown(what, choice, names)
