"""pandas containers as chunks, with or without pyarrow. This never imports pandas."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from countmin._inputs.arrow import arrow_chunks, one_column_error
from countmin._inputs.chunks import (
    PIECE_BYTES,
    Chunk,
    array_chunks,
    is_flat,
    masked_chunk,
    piece_length,
)


def is_pandas(kind: type) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(
        kind, (pandas.DataFrame, pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray)
    )


def pandas_values(container: Any) -> Any:
    """The NumPy array or the extension array behind a pandas container."""
    if container.ndim == 2 and hasattr(container, "columns"):
        if container.shape[1] != 1:
            raise one_column_error(list(container.columns))
        container = container.iloc[:, 0]
    # Each public way to a series' NumPy array takes longer than a short batch does.
    return getattr(container, "_values", container)


def pandas_chunks(values: Any) -> Iterator[Chunk]:
    pandas = sys.modules["pandas"]
    if isinstance(values, pandas.arrays.ArrowExtensionArray):
        return arrow_chunks(values.__arrow_array__())
    if isinstance(values, pandas.arrays.NumpyExtensionArray | pandas.arrays.TimedeltaArray):
        return array_chunks(np.asarray(values))
    if isinstance(values, pandas.arrays.DatetimeArray):
        return array_chunks(values.asi8.view(f"datetime64[{values.unit}]"))  # always UTC
    if isinstance(values, pandas.Categorical):
        return _categorical_chunks(values)
    return _converted_chunks(values)


def _pieces(values: Any, step: int) -> Iterator[Any]:
    return (values[start : start + step] for start in range(0, len(values), step))


def _categorical_chunks(values: Any) -> Iterator[Chunk]:
    categories = list(pandas_chunks(values.categories.array))
    if len(categories) == 1 and is_flat(categories[0]):
        for codes in _pieces(values.codes, PIECE_BYTES):  # only a mask is made
            yield masked_chunk(codes, codes < 0, categories[0])
    else:
        # Not values.astype(), which would turn integers into floats to hold NaN.
        labels = values.categories.array
        for codes in _pieces(values.codes, piece_length(np.dtype(object))):
            taken = labels.take(np.maximum(codes, 0)) if len(labels) else codes
            yield masked_chunk(np.asarray(taken, _lossless_dtype(taken)), codes < 0)


def _lossless_dtype(values: Any) -> Any:
    return "datetime64[ns]" if values.dtype.kind == "M" else object


def _converted_chunks(values: Any) -> Iterator[Chunk]:
    """Nullable numbers and booleans without an object per item, and anything else with."""
    dtype = getattr(values.dtype, "numpy_dtype", None)
    for piece in _pieces(values, piece_length(np.dtype(dtype or object))):
        if dtype is None:
            yield from array_chunks(np.asarray(piece.astype(object)))
        else:
            yield masked_chunk(piece.to_numpy(dtype, na_value=dtype.type(0)), piece.isna())
