"""Describes Arrow arrays as Columns, through Arrow's C data and C stream interfaces."""

cimport cython
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from countmin._blocks.column cimport (
    BOOLEAN_BITS, FIXED, FLOATING, NULLS, OFFSETS, SIGNED, UNSIGNED, VIEWS, Bitmap, Column,
)
from countmin._blocks.numbers cimport TICKS
from countmin._inputs.chunks cimport Chunk
from countmin._keys.encoding cimport AS_BOOL, AS_BYTES, AS_FLOAT, AS_INT, AS_STR

import sys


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
cdef dict TIMESTAMP_UNITS = {"tss:": "s", "tsm:": "ms", "tsu:": "us", "tsn:": "ns"}
cdef dict UNSUPPORTED = {
    "d": "decimal", "td": "date", "tt": "time of day", "tD": "duration", "ti": "interval",
    "+r": "run-end encoded", "+": "nested",
}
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
    cdef Column dictionary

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


cdef object unsupported(str name):
    return TypeError(
        f"an Arrow column of {name} type cannot be read: cast it to string, binary, integer, "
        "float or boolean"
    )


cdef Column read_type(const ArrowSchema* schema) except *:
    """An empty column of the schema's type."""
    cdef Column column = (<Chunk>Chunk()).column
    code = schema.format.decode("utf-8", "replace")
    extension = extension_name(schema.metadata)
    if extension not in PLAIN_EXTENSIONS:
        raise unsupported(f"the extension {extension.decode('utf-8', 'replace')!r}")
    if code in FORMATS:
        column.layout, column.item_size, column.form = FORMATS[code]
    elif code.startswith("w:"):
        column.layout, column.item_size, column.form = FIXED, int(code[2:]), AS_BYTES
    elif code[:4] in TIMESTAMP_UNITS:
        column.layout, column.item_size, column.tick = SIGNED, 8, TICKS[TIMESTAMP_UNITS[code[:4]]]
    else:
        raise unsupported(UNSUPPORTED.get(code[:2]) or UNSUPPORTED.get(code[:1]) or repr(code))
    column.stride = column.item_size
    return column


cdef Bitmap validity(const ArrowArray* array, Py_ssize_t offset) noexcept:
    cdef Bitmap present
    present.bits = NULL
    present.offset = offset
    if array.null_count:  # -1 means unknown
        present.bits = <const uint8_t*>array.buffers[0]
    return present


cdef int attach(Column* column, const ArrowArray* array) except -1:
    """Point a column of the right type at the array's buffers."""
    column.start, column.length = array.offset, array.length
    if column.layout == NULLS or not array.length:
        return 0
    cdef bint has_text = column.layout == OFFSETS or column.layout == VIEWS
    if array.length < 0 or array.offset < 0 or array.n_buffers < 2 + has_text or (
        column.layout != FIXED and not array.buffers[1]
    ):
        raise ValueError("the Arrow array is malformed: its buffers do not suit its type")
    column.present[0] = validity(array, 0)
    column.data = <const char*>array.buffers[1]
    if column.layout == OFFSETS:
        column.text = column.floor = <const char*>array.buffers[2]
    elif column.layout == VIEWS:
        column.floor = column.data  # only short strings need one, and they lie in the views
        column.buffers = <const char* const*>array.buffers + 2
        column.buffer_count = array.n_buffers - 3
        column.buffer_sizes = <const int64_t*>array.buffers[array.n_buffers - 1]
    return 0


@cython.internal
cdef class Reader:
    """Turns arrays of one schema into chunks."""

    cdef Column values, dictionary
    cdef bint in_struct, has_dictionary

    def __cinit__(self, Schema described not None):
        cdef const ArrowSchema* schema = &described.c
        self.in_struct = schema.format == b"+s"
        if self.in_struct:
            if schema.n_children != 1:
                raise one_column_error([
                    schema.children[i].name.decode("utf-8", "replace")
                    if schema.children[i].name else ""
                    for i in range(schema.n_children)
                ])
            schema = schema.children[0]
        self.values = read_type(schema)
        self.has_dictionary = schema.dictionary != NULL
        if self.has_dictionary:
            self.dictionary = read_type(schema.dictionary)
            if schema.dictionary.dictionary or self.dictionary.tick:
                raise unsupported("this dictionary")

    cdef Chunk chunk(self, Array owner):
        cdef Chunk chunk = Chunk()
        cdef Column* column = &chunk.column
        cdef const ArrowArray* outer = &owner.c
        if self.in_struct and outer.n_children != 1:
            raise ValueError("the Arrow array is malformed: it does not match its schema")
        cdef const ArrowArray* array = outer
        if self.in_struct:
            array = outer.children[0]
        chunk.owner = owner
        column[0] = self.values
        attach(column, array)
        if (self.in_struct and outer.offset + outer.length > array.length) or (
            self.has_dictionary and not array.dictionary
        ):
            raise ValueError("the Arrow array is malformed: a part of it is short or missing")
        if self.in_struct:  # a struct's offset applies on top of its child's
            column.present[1] = validity(outer, -array.offset)
            column.start += outer.offset
            column.length = outer.length
        if self.has_dictionary:
            owner.dictionary = self.dictionary
            attach(&owner.dictionary, array.dictionary)
            column.dictionary = &owner.dictionary
        return chunk


def one_column_error(names):
    if not len(names):
        return TypeError("expected one column, but this table has none")
    return TypeError(
        f"expected one column, but this table has {len(names)}: "
        f"pass one of them, such as table[{names[0]!r}]"
    )


cdef int refuse_polars_objects(source) except -1:
    """Polars exports a column of Python objects as their addresses, with no mark of it."""
    polars = sys.modules.get("polars")
    if polars is not None and isinstance(source, (polars.Series, polars.DataFrame)):
        for dtype in [source.dtype] if isinstance(source, polars.Series) else source.dtypes:
            if type(dtype) is polars.Object:
                raise TypeError("a Polars column of objects cannot be read: pass its to_list()")
    return 0


def arrow_chunks(source):
    """The chunks of an object with __arrow_c_stream__ or __arrow_c_array__, one at a time."""
    cdef Stream stream = Stream()
    cdef Schema schema = Schema()
    cdef Array array = Array()
    cdef Reader reader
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
        stream.c, lent_stream.release = lent_stream[0], NULL
        reader = Reader(stream.schema())
        while (array := stream.next()) is not None:
            yield reader.chunk(array)
    else:
        schema_capsule, capsule = source.__arrow_c_array__()
        lent_schema = <ArrowSchema*>PyCapsule_GetPointer(schema_capsule, "arrow_schema")
        lent_array = <ArrowArray*>PyCapsule_GetPointer(capsule, "arrow_array")
        if not lent_schema.release or not lent_array.release:
            raise ValueError("the Arrow array has already been consumed")
        schema.c, lent_schema.release = lent_schema[0], NULL
        array.c, lent_array.release = lent_array[0], NULL
        yield Reader(schema).chunk(array)
