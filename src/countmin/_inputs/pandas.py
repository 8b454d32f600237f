"""pandas containers as chunks, with or without pyarrow. This never imports pandas."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from countmin._inputs.arrays import CHUNK_BYTES, array_chunks, as_aware, chunk_length, masked_chunk
from countmin._inputs.arrow import arrow_chunks
from countmin._inputs.chunks import Chunk, is_flat
from countmin._inputs.rows import column_places, row_chunks


def is_pandas(cls: type) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(
        cls, (pandas.DataFrame, pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray)
    )


def pandas_columns(frame: Any) -> tuple[list[Any], list[Any]]:
    """The names and the series of a data frame."""
    return list(frame.columns), [series for _, series in frame.items()]


def pandas_values(container: Any) -> Any:
    """The NumPy array or the extension array behind one column. Several stay as they are."""
    pandas = sys.modules["pandas"]
    if type(container) is not pandas.Series:  # which is the commonest
        if isinstance(container, pandas.DataFrame) and container.shape[1] == 1:
            container = container.iloc[:, 0]
        elif isinstance(container, pandas.DataFrame | pandas.MultiIndex):
            return container
    # Each public way to a series' NumPy array takes longer than a short batch does.
    return getattr(container, "_values", container)


def pandas_chunks(values: Any) -> Iterator[Chunk]:
    """Of what pandas_values() gave."""
    pandas = sys.modules["pandas"]
    if isinstance(values, pandas.arrays.ArrowExtensionArray):
        return arrow_chunks(values.__arrow_array__())
    if isinstance(values, pandas.arrays.DatetimeArray):
        chunks = array_chunks(values.asi8.view(f"datetime64[{values.unit}]"))  # in UTC, if aware
        return chunks if values.tz is None else map(as_aware, chunks)
    if isinstance(
        values, np.ndarray | pandas.arrays.NumpyExtensionArray | pandas.arrays.TimedeltaArray
    ):
        return array_chunks(np.asarray(values))
    if isinstance(values, pandas.Categorical):
        return _coded_chunks(values.codes, values.categories)
    if isinstance(values, pandas.MultiIndex):
        return row_chunks(map(_coded_chunks, values.codes, values.levels))
    if isinstance(values, pandas.DataFrame):
        names, columns = pandas_columns(values)
        places, _ = column_places(names, ())
        return row_chunks(pandas_chunks(pandas_values(columns[place])) for place in places)
    return _converted_chunks(values)


def _slices(values: Any, step: int) -> Iterator[Any]:
    return (values[start : start + step] for start in range(0, len(values), step))


def _coded_chunks(codes: Any, labels: Any) -> Iterator[Chunk]:
    """Of positions in an Index, where -1 is a missing value."""
    dictionary = list(islice(pandas_chunks(pandas_values(labels)), 2))
    if len(dictionary) == 1 and is_flat(dictionary[0]):
        for part in _slices(codes, CHUNK_BYTES):  # only a mask is made
            yield masked_chunk(part, part < 0, dictionary[0])
    else:
        # Not take() with a fill value, which would turn integers into floats to hold NaN.
        for part in _slices(codes, chunk_length(np.dtype(object))):
            taken = labels.take(np.maximum(part, 0)).astype(object) if len(labels) else part
            yield masked_chunk(np.asarray(taken), part < 0)


def _converted_chunks(values: Any) -> Iterator[Chunk]:
    """Nullable numbers and booleans without an object per item, and anything else with."""
    dtype = getattr(values.dtype, "numpy_dtype", None)
    for part in _slices(values, chunk_length(np.dtype(dtype or object))):
        if dtype is None:
            yield from array_chunks(np.asarray(part.astype(object)))
        else:
            yield masked_chunk(part.to_numpy(dtype, na_value=dtype.type(0)), part.isna())
