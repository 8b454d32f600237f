# Growable bytes, and quick copies of short ones.

from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

cdef enum:
    LOCAL_BYTES = 512

# It starts on the stack. The 8 bytes before `data` are readable.
cdef struct Buffer:
    uint8_t* data
    size_t size
    size_t capacity
    uint8_t local[LOCAL_BYTES]


cdef inline void buffer_init(Buffer* buffer) noexcept nogil:
    buffer.data = buffer.local + 8
    buffer.size = 0
    buffer.capacity = LOCAL_BYTES - 8


cdef inline void buffer_free(Buffer* buffer) noexcept nogil:
    if buffer.data != buffer.local + 8:
        free(buffer.data - 8)


cdef inline bint buffer_fits(const Buffer* buffer, size_t extra) noexcept nogil:
    return extra <= buffer.capacity - buffer.size


cdef inline bint buffer_grow(Buffer* buffer, size_t extra) noexcept nogil:
    """Make room for `extra` more bytes, which may move them all. False means out of memory."""
    cdef size_t capacity = max(2 * buffer.capacity, buffer.size + extra)
    cdef uint8_t* memory = <uint8_t*>malloc(8 + capacity)
    if not memory:
        return False
    memcpy(memory + 8, buffer.data, buffer.size)
    buffer_free(buffer)
    buffer.data = memory + 8
    buffer.capacity = capacity
    return True


# Keys of 16 to 64 bytes, such as most URLs, are copied in four overlapping steps. memcpy
# would branch on the length, and guess wrong.

cdef inline size_t step_start(size_t size, size_t step) noexcept nogil:
    cdef size_t inset = (size - 16) * 11 >> 5 if step & 1 else 0  # a third of the way
    return size - 16 - inset if step & 2 else inset


cdef inline void copy_bytes(uint8_t* copy, const uint8_t* data, size_t size) noexcept nogil:
    cdef size_t step
    if 16 <= size <= 64:
        for step in range(4):
            memcpy(copy + step_start(size, step), data + step_start(size, step), 16)
    else:
        memcpy(copy, data, size)
