# Python objects to hashes, for a single key or for a batch.

from cpython.object cimport PyObject
from libc.stdint cimport uint16_t, uint64_t
from libc.stdlib cimport free

from countmin._buffer cimport Buffer, buffer_free, buffer_init
from countmin._keys cimport Key, key_state
from countmin._objects cimport read_plain_key
from countmin._shims cimport likely
from countmin.cmsketch_core cimport Pair


cdef extern from "Python.h":
    Py_ssize_t reference_count "Py_REFCNT" (object item)

cdef enum:
    LONG_KEY = 64  # bytes that take longer to hash than to look up
    # An object with no more references than this is unlikely to come again in the same batch.
    FEW_REFERENCES = 4

cdef struct Remembered:
    PyObject* item  # a reference, so that no other object can take its address
    Pair state

cdef struct Reader:
    uint64_t seed
    bint remembers
    size_t met  # costly keys that may come again
    size_t remembered_bytes
    size_t remembered_count
    Remembered* remembered
    uint16_t* slots  # open addressing by address: an index into `remembered` plus 1, or 0
    Buffer scratch

cdef int read_slowly(Reader* reader, object item, Key* key, Pair* state) except -1
cdef void forget(Reader* reader) noexcept


cdef inline void reader_init(Reader* reader, uint64_t seed, bint remembers) noexcept:
    """A reader that `remembers` may give only a key's state, and not the key."""
    reader.seed, reader.remembers = seed, remembers
    reader.met = 0
    reader.remembered = NULL
    buffer_init(&reader.scratch)


cdef inline void reader_free(Reader* reader) noexcept:
    buffer_free(&reader.scratch)
    if reader.remembered:
        forget(reader)


cdef inline bint read_quickly(object item, uint64_t seed, bint remembers, Key* key,
                              Pair* state) noexcept:
    """False if the item is for read_slowly."""
    if not likely(read_plain_key(item, key)):
        return False
    if remembers and key.size >= LONG_KEY and reference_count(item) > FEW_REFERENCES:
        return False
    state[0] = key_state(key, seed)
    return True
