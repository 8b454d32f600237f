"""Finds the bytes of a column's strings, without the GIL."""

cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from countmin cimport countmin_span
from countmin._blocks.block cimport block_claim, missing_flags
from countmin._blocks.column cimport (
    CODE_POINTS, NUMPY_STRINGS, OFFSETS, SPANS, VIEWS, ZERO_PADDED, address_at, index_at,
)
from countmin._keys.encoding cimport write_utf8
from countmin._support.buffer cimport copy_bytes
from countmin._support.shims cimport bit_length
from countmin.cmsketch_core cimport load_word


cdef extern from "numpy/arrayobject.h" nogil:
    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string
    ctypedef struct npy_static_string:
        size_t size
        const char* buf
    ctypedef struct PyArray_StringDTypeObject:
        void* na_object
        char has_string_na
        npy_static_string default_string
    npy_string_allocator* NpyString_acquire_allocator(const PyArray_StringDTypeObject* descriptor)
    void NpyString_release_allocator(npy_string_allocator* allocator)
    int NpyString_load(npy_string_allocator* allocator, const npy_packed_static_string* packed,
                       npy_static_string* unpacked)

cnp.import_array()

ctypedef fused offset_t:
    int32_t
    int64_t


cdef inline size_t without_padding(const char* data, size_t size) noexcept nogil:
    """This looks at every word, since stopping at the last nonzero one would be a coin toss."""
    cdef uint64_t word = 0
    cdef size_t i, start = 0
    if size < 8:
        for i in range(size):
            word |= <uint64_t><uint8_t>data[i] << 8 * i
    else:
        for i in range(size & 7, size - 7, 8):
            start = i if load_word(data + i) else start
        word = load_word(data + start)
    return start + (bit_length(word) + 7) // 8


cdef inline bint find_by_offsets(offset_t offset, Column column, const uint64_t* picks, size_t n,
                                 countmin_span* spans) noexcept nogil:
    cdef offset_t end = 0
    cdef int64_t signs = 0
    cdef const char* address
    cdef size_t i
    for i in range(n):
        address = column.data + index_at(&column, picks, i) * sizeof(offset)
        memcpy(&offset, address, sizeof(offset))
        memcpy(&end, address + sizeof(offset), sizeof(offset))
        spans[i].data = column.text + <int64_t>offset
        spans[i].size = <int64_t>end - <int64_t>offset
        signs |= <int64_t>offset | <int64_t>spans[i].size
    return signs >= 0


cdef bint find_by_views(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    cdef uint32_t[4] view  # size, prefix, buffer, offset; or size and up to 12 bytes
    cdef const char* address
    cdef size_t i
    for i in range(block.size):
        address = address_at(&column, picks, i)
        memcpy(view, address, 16)
        if block.any_missing and block.missing[i]:
            view[0] = 0  # a null's view may hold anything
        block.spans[i].size = view[0]
        if view[0] <= 12:
            block.spans[i].data = address + 4
        elif view[2] < column.buffer_count and (
            <int64_t>view[3] + view[0] <= column.buffer_sizes[view[2]]
        ):
            block.spans[i].data = column.buffers[view[2]] + view[3]
        else:
            return False
    return True


cdef void transcode_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    cdef const char* address
    cdef uint8_t* text
    cdef size_t i, units
    for i in range(block.size):
        address = address_at(&column, picks, i)
        units = (without_padding(address, column.item_size) + 3) // 4
        text = block_claim(block, 4 * units)
        if not text:
            block.size = i
            return
        block.spans[i].data = text
        block.spans[i].size = write_utf8(address, 4, units, text)
        block.arena.size -= 4 * units - block.spans[i].size


cdef bint copy_numpy_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    """Copies, because another thread may move the strings once the allocator is released."""
    cdef const PyArray_StringDTypeObject* dtype = <const PyArray_StringDTypeObject*>column.text
    cdef npy_string_allocator* allocator = NpyString_acquire_allocator(dtype)
    cdef npy_static_string string
    cdef uint8_t* text
    cdef int outcome = 0
    cdef size_t i
    for i in range(block.size):
        outcome = NpyString_load(
            allocator, <const npy_packed_static_string*>address_at(&column, picks, i), &string)
        if outcome < 0:
            break
        if outcome:
            string = dtype.default_string
            if dtype.na_object and not dtype.has_string_na:
                missing_flags(block)[i] = True
        text = block_claim(block, string.size)
        if not text:
            block.size = i
            break
        if string.size:
            copy_bytes(text, <const uint8_t*>string.buf, string.size)
        block.spans[i].data = text
        block.spans[i].size = string.size
    NpyString_release_allocator(allocator)
    return outcome >= 0


cdef bint find_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil:
    """Fill block.spans. False means that the column is malformed."""
    cdef countmin_span* spans = block.spans
    cdef size_t i
    if column.layout == OFFSETS and column.item_size == 4:
        return find_by_offsets(<int32_t>0, column, picks, block.size, spans)
    if column.layout == OFFSETS:
        return find_by_offsets(<int64_t>0, column, picks, block.size, spans)
    if column.layout == VIEWS:
        return find_by_views(column, picks, block)
    if column.layout == NUMPY_STRINGS:
        return copy_numpy_strings(column, picks, block)
    if column.layout == CODE_POINTS:
        transcode_strings(column, picks, block)
    elif column.layout == SPANS:
        for i in range(block.size):
            memcpy(&spans[i], address_at(&column, picks, i), sizeof(countmin_span))
    else:
        for i in range(block.size):
            spans[i].data = address_at(&column, picks, i)
            spans[i].size = column.item_size
            if column.layout == ZERO_PADDED:
                spans[i].size = without_padding(<const char*>spans[i].data, column.item_size)
    return True
