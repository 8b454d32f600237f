"""Several columns as one column of rows, and its fields as columns again."""

from cpython.bytearray cimport PyByteArray_AS_STRING

from countmin._blocks.column cimport CODE_POINTS, ROWS, Column, holds_objects
from countmin._inputs.encoded cimport EncodedKeys, next_objects
from countmin._keys.objects cimport check_nesting

import reprlib


cdef Chunk tuples_chunk(list fields, Py_ssize_t length):
    """The first `length` rows of chunks that hold no Python objects."""
    cdef Chunk field, chunk = Chunk.__new__(Chunk)
    cdef Column* column = &chunk.column
    described = bytearray(len(fields) * sizeof(Column))
    cdef Column* columns = <Column*>PyByteArray_AS_STRING(described)
    chunk.owner, chunk.fields = (described, fields), fields
    column.layout, column.length, column.fields = ROWS, length, columns
    for field in fields:
        columns[column.field_count] = field.column
        column.field_count += 1
        if field.column.layout == CODE_POINTS or field.column.layout == ROWS:
            column.item_size += field.column.item_size
        chunk.nesting = max(chunk.nesting, field.nesting)
    chunk.nesting += 1
    check_nesting(chunk.nesting)
    return chunk


def rows_chunk(list fields not None):
    """The rows of one or more equally long chunks that hold no Python objects."""
    return tuples_chunk(fields, min(map(len, fields)))


cdef Chunk field_of(Chunk rows, Py_ssize_t place):
    """One field of each row, which is missing where the row is."""
    cdef Chunk whole = rows.fields[place]
    cdef Chunk field = whole.part(rows.column.start, rows.column.length)
    cdef size_t level, free = 0
    for level in range(2):
        if rows.column.present[level].bits:
            while free < 2 and field.column.present[free].bits:
                free += 1
            if free == 2:
                raise TypeError("structs of one field with nulls nest too deep: pass that field")
            field.column.present[free] = rows.column.present[level]
            field.column.present[free].offset -= whole.column.start
    return field


cdef Chunk fields_of(Chunk rows, list places):
    """The rows, with only these fields."""
    cdef Chunk chunk = tuples_chunk([rows.fields[place] for place in places], rows.column.length)
    chunk.column.start, chunk.column.present = rows.column.start, rows.column.present
    return chunk


def _without_objects(chunks):
    """The same keys, with objects encoded. A bad one raises after those before it have come."""
    cdef Chunk chunk
    cdef EncodedKeys encoded
    for chunk in chunks:
        while holds_objects(&chunk.column) and chunk.column.length:
            encoded = EncodedKeys()
            try:
                encoded.append_objects(next_objects(chunk))
            except Exception:
                if encoded.length:
                    yield encoded.finish()
                raise
            yield encoded.finish()
            chunk = chunk.part(encoded.length, chunk.column.length - encoded.length)
        if chunk.column.length:
            yield chunk


def row_chunks(columns):
    """The rows of equally long columns, each given as chunks that may end anywhere."""
    cdef list unread = [_without_objects(column) for column in columns]
    cdef list rests = [None] * len(unread)
    cdef Py_ssize_t place, n
    cdef Chunk rest
    while True:
        for place in range(len(rests)):
            if not rests[place]:
                rests[place] = next(unread[place], None)
        if None in rests:
            return
        n = min(map(len, rests))
        yield tuples_chunk(rests, n)
        rests = [rest.part(n, rest.column.length - n) for rest in rests]


def column_places(names, named):
    """Where in a table the key's columns are, and where those that counts= and at= name."""
    for name in named:
        if names.count(name) != 1:
            raise ValueError(
                f"the table has {names.count(name) or 'no'} columns named {reprlib.repr(name)}: "
                f"its columns are {reprlib.repr(names)}"
            )
    taken = [names.index(name) for name in named]
    rest = [place for place in range(len(names)) if place not in taken]
    if not rest:
        raise TypeError(f"the table has no column{' left' if named else 's'} to make a key of")
    return rest, taken
