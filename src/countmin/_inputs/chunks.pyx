"""A Column with the owner of its memory, and lists and sets as those."""

cimport cython

from countmin._blocks.column cimport ROWS, SEQUENCE, holds_objects, holds_tuples
from countmin._keys.encoding cimport AS_STR

cdef enum:
    SET_CHUNK = 4096  # objects, which stay in cache until they are read


@cython.freelist(4)
cdef class Chunk:
    """A Column, and whatever owns its memory."""

    def __len__(self):
        return self.column.length

    cdef Chunk part(self, Py_ssize_t start, Py_ssize_t length):
        cdef Chunk part = Chunk.__new__(Chunk)
        part.column, part.owner = self.column, self.owner
        part.fields, part.nesting = self.fields, self.nesting
        part.column.start += start
        part.column.length = length
        return part


cdef class ChunkSource:
    """Keys, counts or times that update() reads as the chunks that `open_chunks()` gives."""

    def __init__(self, open_chunks, Py_ssize_t length, origin=None):
        self.open_chunks, self.length, self.origin = open_chunks, length, origin

    def _chunks(self):
        return iter(self.open_chunks())


cdef Chunk sequence_chunk(object items):
    cdef Chunk chunk = Chunk.__new__(Chunk)
    chunk.owner = items
    chunk.column.layout = SEQUENCE
    chunk.column.data = <const char*><void*>items
    chunk.column.length = len(items)
    return chunk


def set_chunks(items):
    """A set's objects lie scattered in memory. Taken as short lists, they can be prefetched."""
    cdef Py_ssize_t i, n, left = len(items)
    unread = iter(items)
    while (n := min(left, <Py_ssize_t>SET_CHUNK)):
        objects = [None] * n
        for i in range(n):
            objects[i] = next(unread)
        left -= n
        yield sequence_chunk(objects)


def is_flat(Chunk chunk not None):
    """Whether the chunk can serve as a dictionary."""
    cdef const Column* column = &chunk.column
    return not (holds_objects(column) or holds_tuples(column) or column.dictionary != NULL)


def as_text(Chunk chunk not None):
    """Make a TopK give the chunk's strings, or those of its rows, back as str."""
    cdef size_t place
    chunk.column.form = AS_STR
    if chunk.column.layout == ROWS:
        for place in range(chunk.column.field_count):
            (<Column*>chunk.column.fields)[place].form = AS_STR
    return chunk
