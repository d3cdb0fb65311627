"""Labels whose spelling varies in letter case, spacing or a final full stop."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from wilks.core.arrays import Array
from wilks.errors import counted


def usual_spellings(labels: Sequence[str], counts: Array, name: str, keep_case: bool, notes: list[str]) -> list[str]:
    """Each label in the most common of its spellings."""
    tidy = [" ".join(unicodedata.normalize("NFC", label).split()) for label in labels]
    keys = [unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in tidy]
    if keep_case or len(set(keys)) == len(set(tidy)):
        return tidy
    alike = defaultdict(list)
    for k, key in enumerate(keys):
        alike[key].append(k)
    usual = list(tidy)
    for key, members in alike.items():
        if len(members) > 1 and not _case_matters(key, [tidy[k] for k in members]):
            commonest = tidy[max(members, key=lambda k: (counts[k], tidy[k].casefold() == key, tidy[k]))]
            for k in members:
                usual[k] = commonest
    if changed := [(old, new) for old, new in zip(tidy, usual) if old != new]:
        notes.append(
            f"In {name!r}, {counted(len(changed), 'spelling')} such as {changed[0][0]!r} joined the level "
            f"{changed[0][1]!r}; --keep-case keeps them apart."
        )
    if apart := [k for k, key in enumerate(keys) if usual[k] != usual[alike[key][0]]]:
        first = usual[alike[keys[apart[0]]][0]]
        notes.append(f"In {name!r}, {first!r} and {usual[apart[0]]!r} look like codes, and were kept as two levels.")
    return usual


def _case_matters(key: str, spellings: list[str]) -> bool:
    """Short codes and mixed spellings, such as the genotypes aa and AaBb, may differ by case alone."""
    if key in ("m", "f", "y", "n", "no"):
        return False
    return len(key) <= 2 or any(re.search(r"[a-z][A-Z]", spelling) for spelling in spellings)
