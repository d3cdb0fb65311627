"""One view of a pandas, polars or Arrow table, or a dict of arrays."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from wilks.core.arrays import Array, all_finite
from wilks.errors import RowNames, WilksError, counted, unknown


class Categories(NamedTuple):
    """A column of labels."""

    codes: Array  # -1 where missing
    levels: list[Any]
    #: The user said that it is categorical, so it is never mistaken numbers.
    declared: bool = False

    def take(self, rows: Array) -> Categories:
        """Some of the rows, with only the levels that occur in them."""
        codes = self.codes[rows]
        occurs = np.bincount(codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        renumbered = np.r_[np.cumsum(occurs) - 1, -1]
        return Categories(renumbered[codes], [v for v, kept in zip(self.levels, occurs) if kept], self.declared)

    def labels(self) -> Array:
        """Each row's label."""
        return np.array([*self.levels, None], object)[self.codes]


#: Numbers (NaN where missing), booleans, dates, or labels.
Column = Array | Categories


def is_table(data: Any) -> bool:
    """Whether ``data`` has named columns."""
    named = getattr(getattr(data, "dtype", None), "names", None)
    # A column of Dask's has the attribute too.
    return isinstance(data, Mapping) or bool(named) or (hasattr(data, "columns") and getattr(data, "ndim", 2) != 1)


def computed(data: Any) -> Any:
    """A frame, column or array of Dask's, in memory. Anything else stays as it is."""
    return data.compute() if type(data).__module__.startswith("dask.") else data


class Table:
    """Columns by name. Nothing is converted until it is asked for."""

    def __init__(self, data: Any) -> None:
        if not is_table(data):
            raise WilksError(
                f"Expected a table (pandas, polars, Arrow or a dict of arrays), not {type(data).__name__}."
            )
        self.row_names, data = RowNames(), computed(data)
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(data, pandas.DataFrame):
            keys = list(data.columns)
            self.row_names = RowNames(None, data.index, "line" if data.index.name == "line" else "index")
        elif isinstance(data, Mapping):
            keys = list(data)
        elif isinstance(data, np.ndarray):
            keys = list(data.dtype.names or ())
        else:
            import narwhals

            data = narwhals.from_native(data)
            data = data.collect() if isinstance(data, narwhals.LazyFrame) else data
            keys = data.columns
        self.data, self.names = data, [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys))
        #: For a dict, known once a column has been read.
        self.n: int | None = None if isinstance(data, Mapping) else len(data)
        self._first = "the table"

    def raw(self, name: str) -> Any:
        """A column as it is stored."""
        if name not in self._keys:
            raise unknown("column", name, self.names)
        if len(self._keys) < len(self.names) and self.names.count(name) > 1:
            raise WilksError(f"{self.names.count(name)} columns are named {name!r}. Rename all but one.")
        return self.checked(self.data[self._keys[name]], f"column {name!r}")

    def checked(self, values: Any, what: str) -> Any:
        """``values``, once they are known to be one for each row."""
        values = computed(values)
        shape = values.shape if hasattr(values, "shape") else np.shape(np.asarray(values, object))
        if len(shape) != 1:
            raise WilksError(f"{what[0].upper()}{what[1:]} must hold one value a row, but its shape is {shape}.")
        if self.n is None:
            self.n, self._first = shape[0], what
        if shape[0] != self.n:
            raise WilksError(
                f"The lengths differ: {what} has {counted(shape[0], 'row')}, but {self._first} has {self.n:,}."
            )
        return values

    def rows(self) -> int:
        """The number of rows."""
        if self.n is None and self.names:
            self.raw(self.names[0])
        return self.n or 0

    def column(self, name: str) -> Column:
        """A column as numbers, dates or labels."""
        try:
            return typed(self.raw(name))
        except (OverflowError, TypeError) as error:
            raise WilksError(
                f"Column {name!r} must hold numbers, dates or labels, all of one kind ({error}). Convert it."
            ) from None


def typed(values: Any) -> Column:
    """Any one-dimensional collection as a ``Column``. Numbers that are already float64 are not copied."""
    if hasattr(type(values), "to_native"):
        import narwhals

        if values.dtype == narwhals.Enum:
            return categories(values.to_numpy(), levels=list(values.dtype.categories), declared=True)
        if getattr(getattr(values.to_native(), "type", None), "ordered", False):
            return typed(values.to_native().to_pandas())
        if values.dtype == narwhals.Categorical:
            return categories(values.to_numpy(), declared=True)
        values = values.to_numpy()
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()  # with None for what is masked
    if isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind in "biufMm":
        return np.asarray(getattr(values, "values", values))  # asarray alone is slow to unwrap a Series

    import pandas as pd

    series = pd.Series(values).infer_objects()
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Categories(series.cat.codes.to_numpy(np.intp), series.cat.categories.tolist(), True).take(
            np.arange(len(series))
        )
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind == "complex":
        raise WilksError("Complex numbers cannot be fitted. Use the real and imaginary parts as separate columns.")
    if kind in ("integer", "boolean") and not series.hasnans:
        return series.to_numpy(bool if kind == "boolean" else np.int64)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        return series.to_numpy(float, na_value=np.nan)
    if kind in ("datetime64", "datetime", "date"):
        return pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
    return categories(series)


def categories(values: Any, *, levels: list[Any] | None = None, declared: bool = False) -> Categories:
    """Labels in sorted order, unless ``levels`` gives one. Empty text is missing."""
    whole = levels is None and isinstance(values, np.ndarray) and values.dtype.kind == "i" and values.size
    if whole and 0 <= values.min() <= values.max() < 10 * len(values):
        occurs = np.bincount(values) > 0
        return Categories((np.cumsum(occurs) - 1)[values], np.flatnonzero(occurs).tolist(), declared)

    import pandas as pd

    codes, found = pd.factorize(values)
    found = [value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value for value in found]
    if levels is None:
        present = [value for value in found if not (isinstance(value, str) and not value.strip())]
        levels = sorted(present, key=lambda value: (isinstance(value, str), value))
    place = {level: code for code, level in enumerate(levels)}
    return Categories(np.array([*(place.get(value, -1) for value in found), -1])[codes], levels, declared)


def take(column: Column, rows: Array) -> Column:
    """Some rows of a column."""
    return column.take(rows) if isinstance(column, Categories) else column[rows]


def is_date(column: Column) -> bool:
    """Whether a column holds dates or durations."""
    return not isinstance(column, Categories) and column.dtype.kind in "Mm"


def missing(column: Column) -> Array | None:
    """Which rows have no value, or None if all have one."""
    if isinstance(column, Categories):
        absent = column.codes < 0
    elif column.dtype.kind in "Mm":
        absent = np.isnat(column)
    elif column.dtype.kind == "f" and np.isnan(column.min(initial=0.0)):
        absent = np.isnan(column)
    else:
        return None
    return absent if absent.any() else None


def numbers(column: Column, what: str, row_names: RowNames) -> Array:
    """A column as float64. Dates count days from 1970; text is refused, with the first row that is to blame."""
    if not isinstance(column, Categories):
        if column.dtype.kind in "Mm":
            return (column - np.datetime64(0, "D") if column.dtype.kind == "M" else column) / np.timedelta64(1, "D")
        return column.astype(float, copy=False)
    values = level_values(column)
    if not np.isnan(values).any():
        return np.r_[values, np.nan][column.codes]
    row = int(np.argmax(np.r_[np.isnan(values), False][column.codes]))
    raise WilksError(
        f"{what} must hold numbers, but it is {column.levels[column.codes[row]]!r} in {row_names(row)}. "
        "Correct it, or leave the cell empty if the value is missing."
    )


def level_values(column: Categories) -> Array:
    """The number that each level spells, or NaN."""
    import pandas as pd

    return np.asarray(pd.to_numeric(np.array(column.levels, object), errors="coerce"), float)


def require_finite(
    values: Array, what: str, row_names: RowNames, remedy: str = "Correct or remove those rows."
) -> None:
    """Raise if some value is NaN or infinite."""
    if all_finite(values):
        return
    bad = ~np.isfinite(values).reshape(len(values), -1)
    rows = np.flatnonzero(bad.any(1))
    value = values.reshape(len(values), -1)[rows[0], bad[rows[0]].argmax()]
    spelled = "NaN" if np.isnan(value) else f"infinite ({value})"
    count = row_names.how_many(len(rows))
    raise WilksError(f"{what} is not finite in {count}: it is {spelled} in {row_names(rows[0])}. {remedy}")


def require_moderate(
    column: Array, name: str, row_names: RowNames, largest: float, remedy: str = "Correct or remove those rows."
) -> None:
    """Values may be missing, but none infinite or beyond ``largest`` in size."""
    if (column > largest).any() or (column < -largest).any():
        require_finite(np.where(np.isnan(column), 0.0, column), name, row_names, remedy)
        raise WilksError(f"{name} has values beyond {largest:g}, too large to work with. Correct or rescale them.")
