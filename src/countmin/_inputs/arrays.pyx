"""Describes a NumPy array as Columns, copying only what cannot be read in place."""

cimport numpy as cnp
from libc.stdint cimport uint8_t

from countmin._blocks.column cimport (
    BOOLEAN_BYTES, CODE_POINTS, FIXED, FLOATING, NUMPY_STRINGS, OBJECTS, SIGNED, UNSIGNED,
    ZERO_PADDED, Column, holds_objects,
)
from countmin._inputs.rows cimport tuples_chunk
from countmin._keys.encoding cimport (
    AS_BOOL, AS_BYTES, AS_FLOAT, AS_INT, AS_STR, AWARE_TIME_TAG, NAIVE_TIME_TAG,
)
from countmin._keys.objects cimport check_nesting
from countmin._keys.times cimport TICKS, in_readable_unit, numpy_time_tag

import numpy as np

from countmin._inputs.rows import row_chunks

cnp.import_array()

# How much is converted at a time, of an array that cannot be read in place.
CHUNK_BYTES = 1 << 17


cdef Chunk array_chunk(object array):
    """None if the array must be converted first."""
    cdef cnp.dtype dtype = (<cnp.ndarray>array).descr
    if cnp.PyArray_NDIM(array) != 1:
        check_shape(array)
        return None
    if not cnp.PyArray_ISNOTSWAPPED(array):
        return None
    cdef Chunk chunk = Chunk.__new__(Chunk)
    cdef Column* column = &chunk.column
    cdef char letter = dtype.kind
    chunk.owner = array if letter == b"O" else (array, dtype)
    column.data = cnp.PyArray_BYTES(array)
    column.length = cnp.PyArray_DIM(array, 0)
    column.stride = cnp.PyArray_STRIDE(array, 0)
    column.item_size = cnp.PyArray_ITEMSIZE(array)
    if letter == b"i" or letter == b"u":
        column.layout, column.form = SIGNED if letter == b"i" else UNSIGNED, AS_INT
    elif letter == b"f" and column.item_size <= 8 and not cnp.PyTypeNum_ISUSERDEF(dtype.type_num):
        column.layout, column.form = FLOATING, AS_FLOAT
    elif letter == b"b":
        column.layout, column.form = BOOLEAN_BYTES, AS_BOOL
    elif letter == b"S":
        column.layout, column.form = ZERO_PADDED, AS_BYTES
        column.floor = column.data + min(0, (column.length - 1) * column.stride)
    elif letter == b"U":
        column.layout, column.form = CODE_POINTS, AS_STR
    elif letter == b"T":
        column.layout, column.form = NUMPY_STRINGS, AS_STR
        column.text = <const char*><void*>dtype
    elif dtype.type_num == cnp.NPY_VOID and not cnp.PyDataType_HASFIELDS(dtype):
        column.layout, column.form = FIXED, AS_BYTES
    elif letter == b"O":
        column.layout = OBJECTS
    elif letter == b"M" or letter == b"m":
        column.tag = numpy_time_tag(dtype)
        if not column.tag:
            return None
        column.layout, column.tick = SIGNED, TICKS[np.datetime_data(dtype)[0]]
    elif letter == b"V" and dtype.names:
        return plain_records(array)
    elif letter == b"f" or letter == b"V":
        return None
    else:
        advice = "np.column_stack([array.real, array.imag])" if letter == b"c" else "array.tolist()"
        raise TypeError(f"an array of {dtype.name} cannot be read: convert it with {advice}")
    return chunk


cdef Chunk plain_records(object array):
    """None unless each field can be read in place."""
    cdef Chunk field
    cdef list fields = []
    for name in array.dtype.names:
        values = array[name]
        field = None if values.ndim > 1 or values.dtype.names else array_chunk(values)
        if field is None or holds_objects(&field.column):
            return None
        fields.append(field)
    return tuples_chunk(fields, len(array))


cdef int check_shape(object array) except -1:
    if not array.ndim:
        raise ValueError("expected many keys, not an array of shape (): use add(array[()]) for one")
    if array.ndim > 2:
        raise ValueError(
            f"expected an array of values or of rows, not one of shape {array.shape}: "
            "array.reshape(-1, array.shape[-1]) has a row for each line along its last axis"
        )
    if not array.shape[1]:
        raise ValueError("the array has no columns to make a key of")
    return 0


cdef Chunk converted_chunk(object array):
    cdef Chunk chunk = array_chunk(array)
    if chunk is not None:
        return chunk
    if not array.dtype.isnative:
        return converted_chunk(array.astype(array.dtype.newbyteorder("=")))
    if array.dtype.kind in "Mm":
        return array_chunk(in_readable_unit(array))
    if array.dtype.char == "g":
        with np.errstate(all="ignore"):
            doubles = array.astype(float)
        if np.array_equal(doubles, array, equal_nan=True):
            return array_chunk(doubles)
    return array_chunk(array.astype(object))


def chunk_length(dtype):
    """How many items to convert at a time. Each may become an object of some 64 bytes."""
    return max(1, CHUNK_BYTES // max(dtype.itemsize, 64 if dtype.kind in "VOf" else 8))


cdef Chunk less_missing(Chunk chunk, object missing):
    """For a chunk that holds no objects and starts at its first item."""
    if np.any(missing):
        present = np.packbits(~np.broadcast_to(missing, len(chunk)), bitorder="little")
        chunk.column.present[0].bits = <const uint8_t*>cnp.PyArray_DATA(present)
        chunk.owner = chunk.owner, present
    return chunk


def masked_chunk(cnp.ndarray values not None, missing, Chunk dictionary=None):
    """A short array, less the items that `missing` marks. With a dictionary, they index it."""
    cdef Chunk chunk = converted_chunk(values)
    if holds_objects(&chunk.column):
        return array_chunk(np.where(missing, None, chunk.owner))
    if dictionary is not None:
        chunk.column.dictionary = &dictionary.column
        chunk.owner = chunk.owner, dictionary
    return less_missing(chunk, missing)


def _record_chunks(array, mask, int nesting):
    """A record is the tuple of its fields, and is missing only if all of them are masked."""
    cdef Py_ssize_t start = 0
    check_nesting(nesting)
    names = array.dtype.names
    for name in names:
        if array.dtype[name].shape:
            raise TypeError("a field that is an array cannot be read: give each item its own field")
    for chunk in row_chunks([array_chunks(array[name], nesting) for name in names]):
        if mask is not None:
            chunk = less_missing(chunk, array[start:start + len(chunk)].recordmask)
        start += len(chunk)
        yield chunk


def array_chunks(array, int nesting=0):
    """Any array of values or rows, masked or not, in as few chunks as constant memory allows."""
    values = np.asarray(array)
    # Of the class, since a record array shows each of its fields as an attribute.
    mask = array.mask if hasattr(type(array), "mask") and np.ndim(array.mask) else None
    if mask is None:
        array = values
    whole = array_chunk(values)
    if whole is not None and mask is None:
        yield whole
    elif values.ndim == 2:
        if mask is not None:
            array = np.ma.MaskedArray(values, mask)  # whose columns are flat, unlike a matrix's
        columns = [array_chunks(column) for column in array.T]
        yield from columns[0] if len(columns) == 1 else row_chunks(columns)
    elif values.dtype.names:
        yield from _record_chunks(array, mask, nesting + 1)
    else:
        step = chunk_length(values.dtype)
        for start in range(0, len(values), step):
            if mask is None:
                yield converted_chunk(values[start:start + step])
            else:  # slicing the masked array itself is slow
                yield masked_chunk(values[start:start + step], mask[start:start + step])


def as_aware(Chunk chunk not None):
    """Take the chunk's times as instants in UTC."""
    if chunk.column.tag == NAIVE_TIME_TAG:
        chunk.column.tag = AWARE_TIME_TAG
    return chunk
