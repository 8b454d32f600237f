"""Describes Arrow arrays as Columns, through Arrow's C data and C stream interfaces."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from countmin._blocks.column cimport (
    BOOLEAN_BITS, DECIMALS, FIXED, FLOATING, INTERVALS, NULLS, OFFSETS, ROWS, SIGNED, UNSIGNED,
    VIEWS, Bitmap, Column, column_skip, leading_present,
)
from countmin._inputs.chunks cimport Chunk
from countmin._inputs.rows cimport field_of, fields_of, tuples_chunk
from countmin._keys.decimals cimport MAX_COLUMN_SCALE
from countmin._keys.encoding cimport (
    AS_BOOL, AS_BYTES, AS_DECIMAL, AS_FLOAT, AS_INT, AS_STR, AWARE_TIME_TAG, DATE_TAG, DURATION_TAG,
    NAIVE_TIME_TAG,
)
from countmin._keys.objects cimport check_nesting
from countmin._keys.times cimport TICKS, day_nanoseconds

import reprlib
import sys

from countmin._inputs.rows import column_places


cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data


# Format string: layout, item size, form.
cdef dict FORMATS = {
    "n": (NULLS, 0, AS_BYTES),
    "_pli128": (DECIMALS, 16, AS_INT),  # Polars' Int128
    "b": (BOOLEAN_BITS, 0, AS_BOOL),
    "z": (OFFSETS, 4, AS_BYTES),
    "Z": (OFFSETS, 8, AS_BYTES),
    "u": (OFFSETS, 4, AS_STR),
    "U": (OFFSETS, 8, AS_STR),
    "vz": (VIEWS, 16, AS_BYTES),
    "vu": (VIEWS, 16, AS_STR),
    **{code: (SIGNED, size, AS_INT) for code, size in zip("csil", (1, 2, 4, 8))},
    **{code: (UNSIGNED, size, AS_INT) for code, size in zip("CSIL", (1, 2, 4, 8))},
    **{code: (FLOATING, size, AS_FLOAT) for code, size in zip("efg", (2, 4, 8))},
}
# Format string, up to any time zone: layout, item size, tag, unit.
cdef dict TIME_FORMATS = {
    "tdD": (SIGNED, 4, DATE_TAG, "D"),
    "tdm": (SIGNED, 8, DATE_TAG, "ms"),
    "tin": (INTERVALS, 16, DURATION_TAG, "ns"),
    **{f"ts{unit[0]}:": (SIGNED, 8, NAIVE_TIME_TAG, unit) for unit in ("s", "ms", "us", "ns")},
    **{f"tD{unit[0]}": (SIGNED, 8, DURATION_TAG, unit) for unit in ("s", "ms", "us", "ns")},
}
# The start of a format string: the type's name, and what to do about it.
cdef dict UNSUPPORTED = {
    "tt": ("time of day", "combine it with a date, or format it as text"),
    "ti": ("interval", "convert it to a duration"),
    "+r": ("run-end encoded", "decode it"),
    "+m": ("map", "pass its entries as tuples"),
    "+u": ("union", "pass its values as a list"),
    "+": ("list", "explode it to count its items, or make each list a tuple or a struct"),
}
cdef tuple ANY_OTHER = ("unknown", "pass its values as a list")
# Other extension types may mean anything by their storage, even a pointer.
cdef tuple PLAIN_EXTENSIONS = (b"", b"arrow.bool8", b"arrow.json", b"arrow.uuid")


@cython.internal
cdef class Schema:
    cdef ArrowSchema c

    def __dealloc__(self):
        if self.c.release:
            self.c.release(&self.c)


@cython.internal
cdef class Array:
    cdef ArrowArray c

    def __dealloc__(self):
        if self.c.release:
            self.c.release(&self.c)


@cython.internal
cdef class Stream:
    """Calls the producer without the GIL, which its own threads may need."""

    cdef ArrowArrayStream c

    def __dealloc__(self):
        if self.c.release:
            with nogil:
                self.c.release(&self.c)

    cdef int check(self, int code) except -1:
        cdef const char* message
        if code:
            message = self.c.get_last_error(&self.c)
            reason = message.decode("utf-8", "replace") if message else "no reason given"
            raise OSError(f"the Arrow stream failed: {reason}")
        return 0

    cdef Schema schema(self):
        cdef Schema schema = Schema()
        cdef int code
        with nogil:
            code = self.c.get_schema(&self.c, &schema.c)
        self.check(code)
        return schema

    cdef Array next(self):
        cdef Array array = Array()
        cdef int code
        with nogil:
            code = self.c.get_next(&self.c, &array.c)
        self.check(code)
        return array if array.c.release else None


cdef bytes extension_name(const char* metadata):
    cdef int32_t pairs = 0, size = 0
    cdef list fields = []
    if not metadata:
        return b""
    memcpy(&pairs, metadata, 4)
    metadata += 4
    for _ in range(2 * pairs):
        memcpy(&size, metadata, 4)
        fields.append(metadata[4:4 + size])
        metadata += 4 + size
    return dict(zip(fields[::2], fields[1::2])).get(b"ARROW:extension:name", b"")


cdef str name_of(const ArrowSchema* schema):
    return schema.name.decode("utf-8", "replace") if schema.name else ""


cdef object unsupported(const ArrowSchema* schema, str type_name, str advice):
    column = f"column {reprlib.repr(name_of(schema))}" if name_of(schema) else "column"
    return TypeError(f"the Arrow {column} of {type_name} type cannot be read: {advice}")


cdef Column read_type(const ArrowSchema* schema) except *:
    """An empty column of the schema's type."""
    cdef Column column = (<Chunk>Chunk()).column
    code = schema.format.decode("utf-8", "replace")
    extension = extension_name(schema.metadata)
    if extension not in PLAIN_EXTENSIONS:
        name = reprlib.repr(extension.decode("utf-8", "replace"))
        raise unsupported(schema, f"the extension {name}", ANY_OTHER[1])
    if code in FORMATS:
        column.layout, column.item_size, column.form = FORMATS[code]
    elif code == "+s" and schema.n_children:
        column.layout = ROWS
    elif code.startswith("w:"):
        column.layout, column.item_size, column.form = FIXED, int(code[2:]), AS_BYTES
    elif code[:4] in TIME_FORMATS:
        column.layout, column.item_size, column.tag, unit = TIME_FORMATS[code[:4]]
        column.tick = TICKS[unit]
        if code[4:]:
            column.tag = AWARE_TIME_TAG
    elif code.startswith("d:"):
        scale, bits = [*map(int, code[2:].split(",")), 128][1:3]
        if bits not in (32, 64, 128, 256) or abs(scale) > MAX_COLUMN_SCALE:
            raise unsupported(schema, "this decimal", ANY_OTHER[1])
        column.layout, column.item_size, column.form = DECIMALS, bits // 8, AS_DECIMAL
        column.scale = scale
    elif code == "+s":
        raise TypeError("the table has no columns to make a key of")
    else:
        name, advice = UNSUPPORTED.get(code[:2]) or UNSUPPORTED.get(code[:1], ANY_OTHER)
        raise unsupported(schema, name, advice)
    column.stride = column.item_size
    return column


cdef int check_intervals(Column column) except -1:
    """Intervals, which DuckDB has in place of durations, must be as many nanoseconds as fit."""
    cdef int32_t[2] calendar  # months and days
    cdef int64_t nanoseconds = 0
    while column.length:
        memcpy(calendar, column.data + 16 * column.start, 8)
        memcpy(&nanoseconds, column.data + 16 * column.start + 8, 8)
        is_long = abs(<double>calendar[1] * day_nanoseconds() + nanoseconds) > 9.2e18
        if (calendar[0] or is_long) and leading_present(&column, 1):
            raise ValueError(
                "an interval with months has no fixed length, and one of over 290 years is too "
                "long: count its months, days and seconds as three columns"
            )
        column_skip(&column, 1)
    return 0


cdef Bitmap validity(const ArrowArray* array) noexcept:
    # A null count of -1 means that it is unknown.
    cdef const void* bits = array.buffers[0] if array.null_count else NULL
    return Bitmap(<const uint8_t*>bits, 0)


cdef object malformed(str reason):
    return ValueError(f"the Arrow array is malformed: {reason}")


cdef int attach(Column* column, const ArrowArray* array) except -1:
    """Point a column of the right type at the array's buffers."""
    column.start, column.length = array.offset, array.length
    if array.length < 0 or array.offset < 0:
        raise malformed("its length or offset is negative")
    if column.layout == NULLS or not array.length:
        return 0
    cdef bint has_data = column.layout != ROWS
    cdef bint has_text = column.layout == OFFSETS or column.layout == VIEWS
    if array.n_buffers < 1 + has_data + has_text or (
        has_data and column.layout != FIXED and not array.buffers[1]
    ):
        raise malformed("its buffers do not suit its type")
    column.present[0] = validity(array)
    if not has_data:
        return 0
    column.data = <const char*>array.buffers[1]
    if column.layout == OFFSETS:
        column.text = column.floor = <const char*>array.buffers[2]
    elif column.layout == VIEWS:
        column.floor = column.data  # only short strings need one, and they lie in the views
        column.buffers = <const char* const*>array.buffers + 2
        column.buffer_count = array.n_buffers - 3
        column.buffer_sizes = <const int64_t*>array.buffers[array.n_buffers - 1]
    elif column.layout == INTERVALS:
        check_intervals(column[0])
    return 0


@cython.internal
@cython.final
cdef class Reader:
    """Turns arrays of one type into chunks."""

    cdef Column empty
    cdef Reader dictionary
    cdef list fields, names

    cdef Chunk chunk(self, const ArrowArray* array, Array owner):
        cdef Chunk chunk, dictionary
        cdef Py_ssize_t i
        if self.fields is None:
            chunk = Chunk.__new__(Chunk)
            chunk.owner, chunk.column = owner, self.empty
        elif array.n_children == len(self.fields):
            fields = []
            for i in range(array.n_children):
                if array.offset + array.length > array.children[i].length:
                    raise malformed("a part of it is short")
                fields.append((<Reader>self.fields[i]).chunk(array.children[i], owner))
            chunk = tuples_chunk(fields, 0)
        else:
            raise malformed("it does not match its schema")
        attach(&chunk.column, array)
        if self.dictionary is not None:
            if not array.dictionary:
                raise malformed("its dictionary is missing")
            chunk.owner = dictionary = self.dictionary.chunk(array.dictionary, owner)
            chunk.column.dictionary = &dictionary.column
        return chunk


cdef Reader reader_for(const ArrowSchema* schema, int nesting):
    cdef Reader reader = Reader.__new__(Reader)
    reader.empty = read_type(schema)
    if reader.empty.layout == ROWS:
        check_nesting(nesting + 1)
        reader.names = [name_of(schema.children[i]) for i in range(schema.n_children)]
        reader.fields = [
            reader_for(schema.children[i], nesting + 1) for i in range(schema.n_children)]
    if schema.dictionary:
        if (
            reader.empty.layout not in (SIGNED, UNSIGNED)
            or schema.dictionary.dictionary
            or schema.dictionary.n_children
        ):
            raise unsupported(schema, "a nested dictionary", "decode it")
        reader.dictionary = reader_for(schema.dictionary, nesting)
    return reader


cdef int refuse_polars_objects(source) except -1:
    """Polars exports a column of Python objects as their addresses, with no mark of it."""
    polars = sys.modules.get("polars")
    if polars is not None and isinstance(source, (polars.Series, polars.DataFrame)):
        for dtype in [source.dtype] if isinstance(source, polars.Series) else source.dtypes:
            if type(dtype) is polars.Object:
                raise TypeError("a Polars column of objects cannot be read: pass its to_list()")
    return 0


@cython.internal
@cython.final
cdef class Source:
    """An object with __arrow_c_stream__ or __arrow_c_array__, opened."""

    cdef Stream stream
    cdef Array array  # if there is no stream, and until it is read
    cdef Reader reader

    def __cinit__(self, source):
        cdef Schema schema
        cdef ArrowArrayStream* lent_stream
        cdef ArrowSchema* lent_schema
        cdef ArrowArray* lent_array
        refuse_polars_objects(source)
        # Each struct is moved out of its capsule: copied, and the original marked as released.
        if hasattr(type(source), "__arrow_c_stream__"):
            capsule = source.__arrow_c_stream__()
            lent_stream = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
            if not lent_stream.release:
                raise ValueError("the Arrow stream has already been consumed")
            self.stream = Stream()
            self.stream.c, lent_stream.release = lent_stream[0], NULL
            schema = self.stream.schema()
        else:
            schema_capsule, capsule = source.__arrow_c_array__()
            lent_schema = <ArrowSchema*>PyCapsule_GetPointer(schema_capsule, "arrow_schema")
            lent_array = <ArrowArray*>PyCapsule_GetPointer(capsule, "arrow_array")
            if not lent_schema.release or not lent_array.release:
                raise ValueError("the Arrow array has already been consumed")
            schema, self.array = Schema(), Array()
            schema.c, lent_schema.release = lent_schema[0], NULL
            self.array.c, lent_array.release = lent_array[0], NULL
        self.reader = reader_for(&schema.c, 0)

    cdef Chunk next(self):
        """None at the end."""
        cdef Array array = self.array if self.stream is None else self.stream.next()
        self.array = None
        return None if array is None else self.reader.chunk(&array.c, array)


cdef Chunk unwrapped(Chunk chunk):
    """One column alone is its values."""
    while chunk.column.layout == ROWS and chunk.column.field_count == 1:
        chunk = field_of(chunk, 0)
    return chunk


def arrow_chunks(source):
    """The values of a column, or the rows of a table or struct, one batch at a time."""
    cdef Source opened = Source(source)
    cdef Chunk chunk
    while (chunk := opened.next()) is not None:
        yield unwrapped(chunk)


def arrow_parts(source, named):
    """For each batch of a table, a list of chunks: its keys, and then each column in `named`."""
    cdef Source opened = Source(source)
    cdef Chunk rows
    if opened.reader.names is None:
        raise TypeError(f"{reprlib.repr(named[0])} names a column, but the keys are not a table")
    rest, taken = column_places(opened.reader.names, named)
    while (rows := opened.next()) is not None:
        yield [unwrapped(fields_of(rows, rest)), *[field_of(rows, place) for place in taken]]
