"""Python objects, or copies of a column's keys, as a flat column that can supply tuples' items."""

cimport cython
from libc.stdint cimport uint8_t

from countmin cimport countmin_status
from countmin._blocks.block cimport Block, block_free, block_new
from countmin._blocks.column cimport ENCODED, SEQUENCE, Column, column_skip
from countmin._blocks.column_keys cimport key_error, read_items
from countmin._keys.encoding cimport Key, key_bytes, key_extent, key_of_none
from countmin._keys.objects cimport read_plain_key, write_object
from countmin._keys.writer cimport (
    Written, append, key_of_written, make_room, writer_free, writer_init,
)
from countmin._support.buffer cimport buffer_free, buffer_init
from countmin._support.shims cimport likely
from countmin.cmsketch_core cimport BLOCK

from countmin._keys.decoding import decode_key

cdef enum:
    MOST_BYTES = 1 << 17  # of objects at a time, but for the last one


@cython.final
@cython.no_gc
cdef class EncodedKeys:
    """A column that is being made. A missing value in it is the key None."""

    def __cinit__(self):
        buffer_init(&self.keys)
        writer_init(&self.writer, True)

    def __dealloc__(self):
        buffer_free(&self.keys)
        writer_free(&self.writer)

    cdef Py_ssize_t append_objects(self, object objects) except -1:
        """Take a chunk's worth from a private list or an iterator, and say how many that was."""
        cdef Py_ssize_t before = self.length
        cdef size_t most = self.writer.bytes.size + MOST_BYTES
        cdef Key* key = room_for(self, ENCODED_KEYS)
        cdef Written written
        for item in objects:
            if likely(read_plain_key(item, key)):
                copy_bytes_of(self, key)
            else:
                write_object(&self.writer, item, 1, &written)
                if written.is_missing:
                    key_of_none(key)
                else:
                    key_of_written(key, &self.writer, &written)
                key.data = <const uint8_t*>written.start
            key += 1
            self.length += 1
            if self.length - before == ENCODED_KEYS or self.writer.bytes.size > most:
                break
        return self.length - before

    cdef int append_chunk(self, Chunk chunk) except -1:
        cdef Column column = chunk.column
        cdef Block* block = block_new(NULL, True)
        cdef countmin_status status
        cdef Key* keys
        cdef size_t i
        if not block:
            raise MemoryError()
        self.nesting = max(self.nesting, chunk.nesting)
        try:
            while column.length:
                block.arena.size = 0
                status = read_items(&column, min(column.length, <Py_ssize_t>BLOCK), block)
                if status:
                    raise key_error(status)
                keys = room_for(self, block.size)
                for i in range(block.size):
                    keys[i] = block.keys[i]
                    copy_bytes_of(self, &keys[i])
                self.length += block.size
                column_skip(&column, block.size)
        finally:
            block_free(block)
        return 0

    cdef Chunk finish(self):
        """The column. Nothing may be appended after this."""
        cdef Chunk chunk = Chunk.__new__(Chunk)
        cdef Key* keys = <Key*>self.keys.data
        cdef Py_ssize_t i
        for i in range(self.length):
            keys[i].data = self.writer.bytes.data + <size_t>keys[i].data
        chunk.owner, chunk.nesting = self, max(self.nesting, self.writer.nesting - 1)
        chunk.column.layout, chunk.column.length = ENCODED, self.length
        chunk.column.data, chunk.column.stride = <const char*>keys, sizeof(Key)
        return chunk


cdef inline Key* room_for(EncodedKeys encoded, size_t n) except NULL:
    encoded.keys.size = encoded.length * sizeof(Key)
    return <Key*>make_room(&encoded.keys, n * sizeof(Key))


cdef inline int copy_bytes_of(EncodedKeys encoded, Key* key) except -1:
    cdef size_t start = encoded.writer.bytes.size
    if key_extent(key):
        append(&encoded.writer.bytes, key.data, key_extent(key))
    key.data = <const uint8_t*>start
    return 0


cdef object next_objects(Chunk chunk):
    """A private list of the first of a chunk's objects."""
    cdef Py_ssize_t start = chunk.column.start
    objects = chunk.owner[start:start + min(chunk.column.length, <Py_ssize_t>ENCODED_KEYS)]
    return objects if chunk.column.layout == SEQUENCE else objects.tolist()


def decoded_tuples(Chunk chunk not None):
    """The keys of a chunk of tuples, as the objects that a TopK would give back."""
    cdef EncodedKeys encoded
    cdef Chunk copy
    cdef const Key* key
    cdef Py_ssize_t start, i
    for start in range(0, len(chunk), 64):
        encoded = EncodedKeys()
        encoded.append_chunk(chunk.part(start, min(64, len(chunk) - start)))
        copy = encoded.finish()
        for i in range(len(copy)):
            key = <const Key*>copy.column.data + i
            data = key_bytes(key)[:key.size + key.item_forms]
            yield decode_key(key.kind, data[:key.size], bytes([key.form]) + data[key.size:])
