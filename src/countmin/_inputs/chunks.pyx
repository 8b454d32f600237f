"""Describes a list or a NumPy array as a Column, without copying it."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint8_t

from countmin._blocks.column cimport (
    BOOLEAN_BYTES, CODE_POINTS, FIXED, FLOATING, NUMPY_STRINGS, OBJECTS, RECORDS, SEQUENCE, SIGNED,
    UNSIGNED, ZERO_PADDED, holds_objects,
)
from countmin._blocks.numbers cimport TICKS, readable_times
from countmin._keys.encoding cimport (
    AS_BOOL, AS_BYTES, AS_FLOAT, AS_INT, AS_STR, ITEM_HEADER, MAX_FLOAT_BYTES, MAX_TUPLE_BYTES,
)

import numpy as np

cnp.import_array()

# How many items are converted at a time, of an array that cannot be read in place.
PIECE_BYTES = 1 << 17

cdef enum:
    SET_PIECE = 4096  # objects, which stay in cache until they are read


@cython.freelist(4)
cdef class Chunk:
    """A Column, and whatever owns its memory."""

    def __len__(self):
        return self.column.length


cdef Chunk sequence_chunk(object items):
    cdef Chunk chunk = Chunk.__new__(Chunk)
    chunk.owner = items
    chunk.column.layout = SEQUENCE
    chunk.column.data = <const char*><void*>items
    chunk.column.length = len(items)
    return chunk


def set_chunks(items):
    """A set's objects lie scattered in memory. Taken as short lists, they can be prefetched."""
    cdef Chunk chunk
    cdef Py_ssize_t i, n, left = len(items)
    unread = iter(items)
    while (n := min(left, <Py_ssize_t>SET_PIECE)):
        piece = [None] * n
        for i in range(n):
            piece[i] = next(unread)
        left -= n
        chunk = sequence_chunk(piece)
        chunk.column.distinct = True
        yield chunk


cdef Chunk array_chunk(object array):
    """None if the array must be converted first."""
    cdef cnp.dtype dtype = (<cnp.ndarray>array).descr
    if cnp.PyArray_NDIM(array) != 1:
        raise ValueError(
            f"expected a one-dimensional array, not one of shape {array.shape}: "
            "pass array.ravel() to count every element, or use add() for one key"
        )
    if not cnp.PyArray_ISNOTSWAPPED(array):
        return None
    cdef Chunk chunk = Chunk.__new__(Chunk)
    cdef Column* column = &chunk.column
    cdef char kind = dtype.kind
    chunk.owner = array, dtype
    column.data = cnp.PyArray_BYTES(array)
    column.length = cnp.PyArray_DIM(array, 0)
    column.stride = cnp.PyArray_STRIDE(array, 0)
    column.item_size = cnp.PyArray_ITEMSIZE(array)
    if kind == b"i" or kind == b"u":
        column.layout, column.form = SIGNED if kind == b"i" else UNSIGNED, AS_INT
    elif kind == b"f" and column.item_size <= 8 and not cnp.PyTypeNum_ISUSERDEF(dtype.type_num):
        column.layout, column.form = FLOATING, AS_FLOAT
    elif kind == b"b":
        column.layout, column.form = BOOLEAN_BYTES, AS_BOOL
    elif kind == b"S":
        column.layout, column.form = ZERO_PADDED, AS_BYTES
        column.floor = column.data + min(0, (column.length - 1) * column.stride)
    elif kind == b"U":
        column.layout, column.form = CODE_POINTS, AS_STR
    elif kind == b"T":
        column.layout, column.form = NUMPY_STRINGS, AS_STR
        column.text = <const char*><void*>dtype
    elif dtype.type_num == cnp.NPY_VOID and not cnp.PyDataType_HASFIELDS(dtype):
        column.layout, column.form = FIXED, AS_BYTES
    elif kind == b"O":
        column.layout = OBJECTS
    elif kind == b"M":
        unit, step = np.datetime_data(dtype)
        if unit not in TICKS or step != 1:
            return None
        column.layout, column.tick = SIGNED, TICKS[unit]
    elif kind == b"f" or kind == b"V":
        return None
    else:
        raise TypeError(
            f"an array of {dtype} cannot be read: convert it to integers, floats or strings")
    return chunk


cdef Chunk converted_chunk(object array):
    cdef Chunk chunk = array_chunk(array)
    if chunk is not None:
        return chunk
    if array.dtype.kind == "M":
        return array_chunk(readable_times(array))
    if array.dtype.names is not None:
        return record_chunk(array)
    if array.dtype.char == "g":
        with np.errstate(all="ignore"):
            doubles = array.astype(float)
        if np.array_equal(doubles, array, equal_nan=True):
            return array_chunk(doubles)
    elif not array.dtype.isnative:
        return array_chunk(array.astype(array.dtype.newbyteorder("=")))
    return array_chunk(array.astype(object))


cdef Chunk record_chunk(object array):
    """Records are tuples of their fields. The unusual ones are read as objects."""
    cdef Chunk field, chunk = Chunk()
    cdef Column* column = &chunk.column
    cdef Column* fields
    cdef size_t widest
    column.layout, column.length, column.field_count = RECORDS, len(array), len(array.dtype.names)
    described = np.empty(column.field_count * sizeof(Column), np.uint8)
    column.fields = fields = <Column*>cnp.PyArray_DATA(described)
    chunk.owner = [described]
    for place, name in enumerate(array.dtype.names):
        values = array[name]
        if values.ndim > 1 or values.dtype.names is not None or values.dtype.kind not in "biufSUV":
            break
        if values.dtype.kind == "f" and np.isnan(values).any():
            break
        field = converted_chunk(values)
        if holds_objects(&field.column):
            break
        chunk.owner.append(field)
        fields[<size_t>place] = field.column
        widest = MAX_FLOAT_BYTES if field.column.layout == FLOATING else 9  # or an integer
        column.item_size += ITEM_HEADER + max(field.column.item_size, widest) + 1
    else:
        if 0 < column.item_size <= MAX_TUPLE_BYTES:
            return chunk
    return array_chunk(np.fromiter(array, object, len(array)))


def piece_length(dtype):
    """How many items to convert at a time. Each may become an object of some 64 bytes."""
    return max(1, PIECE_BYTES // max(dtype.itemsize, 64 if dtype.kind in "VOf" else 8))


def masked_chunk(cnp.ndarray values not None, missing, Chunk dictionary=None):
    """A short array, less the items that `missing` marks. With a dictionary, they index it."""
    cdef Chunk chunk = converted_chunk(values)
    if holds_objects(&chunk.column):
        return array_chunk(np.where(missing, None, chunk.owner[0]))
    present = None
    if np.any(missing):
        present = np.packbits(~np.broadcast_to(missing, len(values)), bitorder="little")
        chunk.column.present[0].bits = <const uint8_t*>cnp.PyArray_DATA(present)
    if dictionary is not None:
        chunk.column.dictionary = &dictionary.column
    chunk.owner = chunk.owner, present, dictionary
    return chunk


def array_chunks(array):
    """Any one-dimensional array, masked or not, in as few chunks as constant memory allows."""
    values = np.asarray(array)
    mask = getattr(array, "mask", None) if type(array) is not np.ndarray else None
    whole = array_chunk(values)
    if mask is None or np.ndim(mask) == 0:
        mask = None
        if whole is not None:
            yield whole
            return
    step = piece_length(values.dtype)
    for start in range(0, len(values), step):
        piece = values[start : start + step]
        if mask is None:
            yield converted_chunk(piece)
        elif mask.dtype.names is None:  # slicing the masked array itself is slow
            yield masked_chunk(piece, mask[start : start + step])
        else:
            yield masked_chunk(piece, array[start : start + step].recordmask)


def is_flat(Chunk chunk not None):
    """Whether the chunk can serve as a dictionary."""
    cdef const Column* column = &chunk.column
    return column.layout < RECORDS and column.dictionary == NULL and column.tick == 0


def as_text(Chunk chunk not None):
    """Make a TopK give the chunk's strings back as str."""
    chunk.column.form = AS_STR
    return chunk
