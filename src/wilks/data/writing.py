"""Writing a file so that it is either whole or as it was."""

from __future__ import annotations

import os
import shutil
import uuid
from pathlib import Path

from wilks.errors import WilksError

PathLike = str | os.PathLike[str]


def write(path: PathLike, content: str | bytes) -> None:
    """Write beside the file and then take its place. Text is UTF-8."""
    data, given = content.encode(errors="replace") if isinstance(content, str) else content, os.path.expanduser(path)
    target = Path(os.path.realpath(given))
    draft = target.parent / f".wilks-{uuid.uuid4().hex}"
    try:
        if os.path.exists(given) and not os.path.isfile(given):
            Path(given).write_bytes(data)  # a pipe or a device must not be replaced
            return
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise WilksError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()
