"""Tables that are read a part at a time: Parquet files, and Dask frames."""

from __future__ import annotations

import abc
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from wilks.core.arrays import blocks
from wilks.core.workers import Result, as_task, mapped
from wilks.data.files.source import damaged, optional
from wilks.errors import Note, WilksError, counted, listing

if TYPE_CHECKING:
    import pandas as pd

#: A table of more numbers than this is never held in memory at once.
MOST_HELD = 500_000_000
_CHUNK_CELLS, _CHUNK_ROWS = 1_000_000, 2**17
_PARTITIONS_AT_ONCE = 128
_SUFFIXES = (".parquet", ".parq", ".pq")
#: It takes some rows, and the position of the first in the whole table.
Work = Callable[["pd.DataFrame", int], Result]


def partitions_of(data: Any) -> Partitions | None:
    """The partitions of a path or a Dask frame; None for a table in memory."""
    frames = sys.modules.get("dask.dataframe")
    if frames and isinstance(data, frames.DataFrame):
        return DaskFrame(data)
    if is_lazy(data):
        raise WilksError("Only a DataFrame of Dask's is read in parts. Call .compute() on a column or an array.")
    return data if isinstance(data, Partitions) else ParquetFiles(data) if isinstance(data, str | os.PathLike) else None


def is_lazy(values: Any) -> bool:
    """Whether they are Dask's, and it has yet to compute even their number."""
    lengths = getattr(values, "shape", [None]) if type(values).__module__.startswith("dask.") else ()
    return not all(isinstance(length, int) for length in lengths)


def is_parquet(path: Path) -> bool:
    """Whether a file says that it is Parquet, by its name or its first bytes."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(5)
    return path.suffix.lower() in _SUFFIXES or (head[:4] == b"PAR1" and head[4:] < b"\x20")


class Partitions(abc.ABC):
    """Rows in a fixed order, cut into chunks of bounded size."""

    names: list[str]
    rows: int
    notes: tuple[Note, ...] = ()

    @abc.abstractmethod
    def map(self, work: Work[Result], columns: Sequence[str], executor: Any = None) -> Iterator[Result]:
        """The result for each chunk of these columns, in order, computed where the chunk is."""

    def __contains__(self, name: object) -> bool:
        return name in self.names

    def collected(self, wanted: Callable[[str], bool]) -> pd.DataFrame:
        """The wanted columns in memory."""
        columns = list(filter(wanted, self.names))
        if self.rows * len(columns) > MOST_HELD:
            raise WilksError(
                f"This needs every row in memory, and {self.rows:,} rows of {counted(len(columns), 'column')} pass the "
                f"limit of {MOST_HELD:,} numbers. Use a sample of the rows, or a formula with no option but family=, "
                "link=, trials=, weights=, frequency=, cluster= and constraints=."
            )
        table = joined(self.map(lambda chunk, _: chunk, columns or self.names[:1]))[columns]
        table.attrs["notes"] = list(self.notes)
        return table


def joined(chunks: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One table from chunks. A column that is categorical in each stays so, even if their levels differ."""
    import pandas as pd

    if not (parts := [chunk for chunk in chunks if len(chunk)]):
        raise WilksError("The data are empty: there are no rows to fit.")
    table = pd.concat(parts, ignore_index=True)
    declared = [name for name in table if all(isinstance(part[name].dtype, pd.CategoricalDtype) for part in parts)]
    return table.astype(
        {name: "category" for name in declared if not isinstance(table[name].dtype, pd.CategoricalDtype)}
    )


def _chunk_rows(columns: Sequence[str]) -> int:
    return max(min(_CHUNK_CELLS // len(columns), _CHUNK_ROWS), 1)


class _RowGroup(NamedTuple):
    path: Path
    number: int
    first: int
    #: For each folder above it that is named key=value: that value, and all that the key has.
    keys: dict[str, tuple[Any, list[Any]]]

    def results(self, work: Work[Result], columns: Sequence[str]) -> Iterator[Result]:
        import pandas as pd
        import pyarrow
        from pyarrow import parquet

        first, stored = self.first, [name for name in columns if name not in self.keys]
        try:
            with parquet.ParquetFile(self.path, buffer_size=2**18, pre_buffer=False) as file:
                if absent := [name for name in stored if name not in file.schema_arrow.names]:
                    raise WilksError(f"The column {listing(absent)} is in some files and not in others.")
                for batch in file.iter_batches(_chunk_rows(columns), [self.number], stored):
                    chunk = batch.to_pandas(ignore_metadata=True, date_as_object=False)
                    for name in self.keys.keys() & columns:
                        value, levels = self.keys[name]
                        code = -1 if value is None else levels.index(value)
                        chunk[name] = pd.Categorical.from_codes(np.full(len(batch), code), levels)
                    yield work(chunk, first)
                    first += len(batch)
        except WilksError as error:
            raise WilksError(f"{error} See {self.path}.") from None
        except (OSError, pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError) as error:
            raise damaged(self.path, "Parquet", error) from None


def _listed(root: Path) -> list[Path]:
    """The files in and below a folder, with part.2 before part.10."""
    if not root.is_dir():
        return [root]
    found = []
    for folder, folders, files in os.walk(root, followlinks=True):
        if "_delta_log" in folders:
            raise WilksError(
                f"{folder} is a Delta table, whose files may hold rows that were since changed or deleted. Export it "
                "as plain Parquet."
            )
        # Writers keep their own records in files and folders named so.
        folders[:] = [name for name in folders if not name.startswith(".") and (name[0] != "_" or "=" in name)]
        found += [Path(folder, name) for name in files if name[0] not in "._"]
    return sorted(found, key=lambda file: [re.sub(r"\d+", lambda run: run[0].zfill(20), part) for part in file.parts])


def _kind(stored: Any) -> str | None:
    """What an Arrow type holds, if anything. Parts of one kind can be joined."""
    from pyarrow import types

    if types.is_dictionary(stored):
        return _kind(stored.value_type)
    if types.is_temporal(stored):
        return "dates or times"
    return None if types.is_null(stored) else "text" if re.search("string|binary", str(stored)) else "numbers"


class ParquetFiles(Partitions):
    """One file, or all those in a folder and below it. A folder named ``key=value`` gives its files that factor."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        root = Path(os.path.expanduser(path)).absolute()
        shown = _listed(root)
        if not (files := list(filter(is_parquet, shown))):
            raise WilksError(
                f"{str(path)[:200]!r} is not a Parquet file or a folder of them. Read any other file with "
                "wilks.read(path)."
            )
        if others := sorted({file.name for file in set(shown) - set(files)}):
            self.notes = (Note("file", f"Left out {listing(others)}: only Parquet files are read."),)
        pyarrow = optional("pyarrow", "parquet", path)
        from pyarrow import dataset, parquet

        #: For each column, a file for each kind of value that it has.
        self.kinds: dict[str, dict[str | None, Path]] = {}
        sizes = []
        for file in files:
            try:
                about = parquet.read_metadata(file)
            except (OSError, pyarrow.ArrowException) as error:
                raise damaged(file, "Parquet", error) from None
            sizes.append([about.row_group(k).num_rows for k in range(about.num_row_groups)])
            for field in about.schema.to_arrow_schema():
                self.kinds.setdefault(field.name, {}).setdefault(_kind(field.type) if about.num_rows else None, file)
        named: list[dict[str, Any]] = [{}] * len(files)
        if any("=" in part for file in files for part in file.relative_to(root).parts[:-1]):
            hive = dataset.dataset(list(map(str, files)), partitioning="hive", partition_base_dir=str(root))
            named = [dataset.get_partition_keys(part.partition_expression) for part in hive.get_fragments()]
        levels = {
            key: sorted({one[key] for one in named if one.get(key) is not None})
            for key in set().union(*named) - self.kinds.keys()
        }
        self.names = [
            name for name in (*self.kinds, *sorted(levels)) if not name.startswith(("__index_level_", "__null_dask"))
        ]
        self.rows, self.groups = 0, []
        for file, counts, keys in zip(files, sizes, named):
            for number, count in enumerate(counts):
                group = _RowGroup(file, number, self.rows, {k: (keys.get(k), v) for k, v in levels.items()})
                self.groups += [group] * bool(count)
                self.rows += count

    def map(self, work: Work[Result], columns: Sequence[str], executor: Any = None) -> Iterator[Result]:
        for name in columns:
            if len(held := [f"{kind} in {file}" for kind, file in self.kinds.get(name, {}).items() if kind]) > 1:
                raise WilksError(f"The column {name!r} holds {held[0]}, but {held[1]}. Give it one type in every file.")
        # Here each chunk's result is used before the next is made, however large its row group.
        kept: Callable[[Iterator[Result]], Iterable[Result]] = iter if executor is None else list
        for results in mapped(lambda group: kept(group.results(work, columns)), self.groups, executor):
            yield from results


class DaskFrame(Partitions):
    """Each pass computes its partitions anew, on Dask's current scheduler, unless the frame has been persisted."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame if all(isinstance(name, str) for name in frame.columns) else frame.rename(columns=str)
        self.names = list(self.frame.columns)
        self.firsts = np.cumsum([0, *self.frame[self.names[:1]].map_partitions(len).compute()]).tolist()
        self.rows = self.firsts[-1]

    def map(self, work: Work[Result], columns: Sequence[str], executor: Any = None) -> Iterator[Result]:
        import dask

        def results(partition: pd.DataFrame, first: int) -> list[Result]:
            cuts = blocks(len(partition), _chunk_rows(columns))
            return [as_task(lambda rows: work(partition.iloc[rows], first + rows.start), rows) for rows in cuts]

        partitions, task = self.frame[list(columns)].to_delayed(), dask.delayed(results)
        for some in blocks(len(partitions), _PARTITIONS_AT_ONCE):
            for found in dask.compute(*map(task, partitions[some], self.firsts[some])):
                yield from found
