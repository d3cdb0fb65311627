"""The bytes of a path, a stream or standard input, unpacked and within the size limit."""

from __future__ import annotations

import bz2
import gzip
import importlib
import io
import lzma
import os
import re
import sys
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, NamedTuple

from wilks.errors import WilksError, listing

MOST_BYTES = 2 * 2**30
_PACKED: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY": bz2.open, rb"\xfd7zXZ": lzma.open}
_IN_WORKBOOKS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}

Source = str | os.PathLike[str] | IO[bytes] | IO[str]


class File(NamedTuple):
    """What a source holds."""

    #: What messages call it.
    name: str
    content: bytes
    #: Known only if the source had already been decoded.
    encoding: str | None = None


def load(source: Source) -> File:
    """Read a source to its end. A name is always a local path, never an address."""
    if isinstance(source, str) and source == "-":
        name, source = "standard input", getattr(sys.stdin, "buffer", sys.stdin)
    elif isinstance(source, str | os.PathLike):
        name = os.fspath(source)
    elif hasattr(source, "read"):
        name = label if isinstance(label := getattr(source, "name", None), str) else "the file"
    else:
        raise WilksError(f"Expected a path, '-' or an open file to read, not {type(source).__name__}.")
    if re.match(r"\w\w+://", name):
        raise WilksError(f"{name} is an address, and only local files are read. Download it first.")
    try:
        content = _of_path(name) if isinstance(source, str | os.PathLike) else _of_stream(source, name)
        return File(name, content.encode(), "utf-8") if isinstance(content, str) else _unpacked(content, name)
    except WilksError:
        raise
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile):
        raise WilksError(f"{name} is cut off or damaged. Copy or save it again.") from None
    except (OSError, ValueError, RuntimeError) as error:
        raise WilksError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from None


def optional(module: str, extra: str, name: object) -> Any:
    """A module that only an extra of wilks installs, and that the file ``name`` needs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise WilksError(
            f"Reading {name} needs the package {module.partition('.')[0]}. Install wilks with its extra, as in "
            f"pip install '.[{extra}]'."
        ) from None


def damaged(name: object, kind: str, error: Exception) -> WilksError:
    """The error for a file that the library for its ``kind`` gave up on."""
    reason = str(error).strip().partition("\n")[0][:100]
    return WilksError(f"Cannot read {name} as {kind} ({reason}). It may be cut off or damaged.")


def _of_path(name: str) -> bytes:
    path = Path(os.path.expanduser(name))
    _require_small(path.stat().st_size, name)
    with path.open("rb") as stream:
        return stream.read() if path.is_file() else _of_stream(stream, name)


def _of_stream(stream: Any, name: str) -> Any:
    pieces, size = [], 0
    while piece := stream.read(2**24):
        pieces.append(piece)
        _require_small(size := size + len(piece), name)
    return pieces[0][:0].join(pieces) if pieces else b""


def _unpacked(content: bytes, name: str) -> File:
    for signature, unpack in _PACKED.items():
        if re.match(signature, content):
            return File(name, _of_stream(unpack(io.BytesIO(content)), name))
    if not content.startswith(b"PK\x03\x04"):
        return File(name, content)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _require_small(sum(member.file_size for member in archive.infolist()), name)
        if _IN_WORKBOOKS.intersection(archive.namelist()):
            return File(name, content)
        members = [member for member in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", member)]
        if len(members) != 1:
            raise WilksError(f"{name} is an archive of {listing(members) or 'nothing'}. Unpack the file you want.")
        return File(name, archive.read(members[0]))


def _require_small(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise WilksError(f"{name} holds more than the limit of {MOST_BYTES / 2**30:g} GiB. Save only what you need.")
