"""Parquet files and ROOT trees, whose columns already have names and types."""

from __future__ import annotations

import io
import re
from collections.abc import Callable

import pandas as pd

from wilks.data.files.layout import chosen
from wilks.data.files.source import File, damaged, optional
from wilks.errors import WilksError, listing

_FLAT = re.compile(r"(std::)?(u?int\d+_t|float|double|bool|string|char\*)|TString|Double32_t|Float16_t")


def read_parquet(file: File, wanted: Callable[[str], bool]) -> tuple[pd.DataFrame, list[str]]:
    """The wanted columns, and the names of all."""
    parquet = optional("pyarrow.parquet", "parquet", file.name)
    try:
        stored = parquet.ParquetFile(io.BytesIO(file.content))
        names = [name for name in stored.schema_arrow.names if not name.startswith("__index_level_")]
        table = stored.read([name for name in names if wanted(name)])
        return table.to_pandas(ignore_metadata=True, date_as_object=False), names
    except Exception as error:  # neither library has one class for the errors that a damaged file causes
        raise damaged(file.name, "Parquet", error) from None


def read_root(
    file: File, tree: str | int | None, wanted: Callable[[str], bool], notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The wanted branches that have one value an entry, and the names of all such branches."""
    uproot = optional("uproot", "root", file.name)
    try:
        with uproot.open(io.BytesIO(file.content)) as folder:
            trees = folder.keys(filter_classname=["TTree", "TNtuple*", "ROOT::RNTuple"], cycle=False)
            if not trees:
                raise WilksError(f"{file.name} has no tree.")
            if tree is None and len(trees) > 1:
                raise WilksError(f"{file.name} has the trees {listing(trees)}. Choose one with --sheet.")
            branches = folder[trees[0] if tree is None else chosen(tree, trees, "tree")]
            keys = branches.keys()
            names = [key for key in keys if _FLAT.fullmatch(branches[key].typename)]
            columns = {name: branches[name].array().to_numpy() for name in names if wanted(name)}
    except WilksError:
        raise
    except Exception as error:
        raise damaged(file.name, "ROOT", error) from None
    if nested := [key for key in keys if key not in names and wanted(key)]:
        notes.append(f"Left out {listing(nested)}: only branches with one value an entry are read.")
    return pd.DataFrame(columns), names
