"""The n-grams of text or of tokens, as chunks that point into them wherever they can."""

cimport numpy as cnp
from cpython.unicode cimport PyUnicode_DATA
from libc.stdint cimport uint8_t

from countmin cimport countmin_span
from countmin._blocks.column cimport FIXED, NGRAMS, SPANS, Column, holds_objects
from countmin._blocks.column_tuples cimport MAX_NGRAM
from countmin._inputs.chunks cimport Chunk
from countmin._inputs.cursor cimport KEYS, Cursor, open_cursor
from countmin._inputs.encoded cimport EncodedKeys, next_objects
from countmin._inputs.families cimport ARRAY, MAPPING, UNORDERED, family_of
from countmin._inputs.rows cimport tuples_chunk
from countmin._keys.encoding cimport AS_BYTES, AS_STR, Form

from itertools import islice, tee

import numpy as np

from countmin._inputs.encoded import decoded_tuples

cnp.import_array()

cdef enum:
    TEXT_CHUNK = 1 << 14  # substrings of text that must be encoded first

MAX_TOKENS = MAX_NGRAM


cdef Chunk byte_substrings(object owner, const char* data, Py_ssize_t size, Py_ssize_t n,
                           Form form):
    cdef Chunk chunk = Chunk()
    cdef Column* column = &chunk.column
    chunk.owner = owner
    column.layout, column.form, column.length = FIXED, form, size - n + 1
    column.data = column.floor = data
    column.item_size, column.stride = n, 1
    return chunk


cdef Chunk character_substrings(str text, Py_ssize_t n):
    cdef bytes encoded = text.encode("utf-8", "surrogatepass")
    cdef Py_ssize_t i, start = 0, end = 0, length = len(text) - n + 1
    cdef const uint8_t* data = encoded
    described = np.empty(length * sizeof(countmin_span), np.uint8)
    cdef countmin_span* spans = <countmin_span*>cnp.PyArray_DATA(described)
    for i in range(1 - n, length):
        end += character_size(data[end])
        if i >= 0:
            spans[i] = countmin_span(data + start, end - start)
            start += character_size(data[start])
    cdef Chunk chunk = Chunk()
    chunk.owner = encoded, described
    chunk.column.layout, chunk.column.form, chunk.column.length = SPANS, AS_STR, length
    chunk.column.data, chunk.column.stride = <const char*>spans, sizeof(countmin_span)
    chunk.column.floor, chunk.column.item_size = <const char*>data, n
    return chunk


cdef inline Py_ssize_t character_size(uint8_t first_byte) noexcept:
    return 1 + (first_byte >= 0xC0) + (first_byte >= 0xE0) + (first_byte >= 0xF0)


def substring_chunks(text, Py_ssize_t n):
    """Of a str, or of a contiguous memoryview of bytes."""
    cdef Py_ssize_t size = len(text), step = max(<Py_ssize_t>TEXT_CHUNK, n // 4)
    if size < n:
        return
    if not isinstance(text, str):
        array = np.frombuffer(text, np.uint8)
        yield byte_substrings(array, cnp.PyArray_BYTES(array), size, n, AS_BYTES)
    elif (<str?>text).isascii():
        yield byte_substrings(text, <const char*>PyUnicode_DATA(text), size, n, AS_STR)
    else:
        for start in range(0, size - n + 1, step):
            yield character_substrings(text[start:start + step + n - 1], n)


cdef Chunk ngrams_within(Chunk tokens, Py_ssize_t n):
    cdef Chunk chunk = tuples_chunk([tokens], max(0, tokens.column.length - n + 1))
    chunk.column.layout, chunk.column.field_count = NGRAMS, n
    return chunk


cdef Chunk last_tokens(Chunk tokens, Py_ssize_t n):
    n = min(n, tokens.column.length)
    return tokens.part(tokens.column.length - n, n)


cdef Chunk peek(Cursor cursor):
    """The tokens that are left in the cursor's chunk."""
    cdef Chunk chunk = cursor.chunk.part(0, 0)
    chunk.column = cursor.rest
    return chunk


def token_chunks(tokens, Py_ssize_t n):
    """A long chunk's own n-grams are read in place.

    Those that cross its edges, and those of short chunks and of objects, come from a copy that
    begins with the n - 1 tokens before.
    """
    cdef Cursor cursor = open_cursor(tokens, KEYS)
    cdef EncodedKeys copied
    cdef Chunk chunk, earlier = Chunk()
    cdef Column passed
    cdef Py_ssize_t taken = 1
    cursor.look_for_tables()
    while taken and (cursor.items is not None or cursor.available()):
        chunk = None if cursor.items is not None else peek(cursor)
        in_place = chunk is not None and not holds_objects(&chunk.column) and len(chunk) >= n
        copied = EncodedKeys()
        copied.append_chunk(earlier)
        try:
            if chunk is None:
                taken = copied.append_objects(cursor.items)
            elif holds_objects(&chunk.column):
                taken = copied.append_objects(next_objects(chunk))
            else:
                taken = len(chunk)
                copied.append_chunk(chunk.part(0, min(taken, n - 1)))
        except Exception:  # the n-grams before a bad token count
            yield ngrams_within(copied.finish(), n)
            raise
        if chunk is not None:
            cursor.lend(taken, &passed)
        earlier = copied.finish()
        yield ngrams_within(earlier, n)
        if in_place:
            yield ngrams_within(chunk, n)
            earlier = chunk
        earlier = last_tokens(earlier, n - 1)


def token_count(tokens):
    """-1 for a stream. This refuses what holds no tokens in order, and reads nothing."""
    if family_of(tokens) in (UNORDERED, MAPPING):
        raise TypeError(f"n-grams need tokens in order, not a {type(tokens).__name__}")
    return open_cursor(tokens, KEYS).length


def token_tuples(tokens, Py_ssize_t n):
    """The n-grams as Python objects."""
    if family_of(tokens) < ARRAY:
        return zip(*[islice(copy, skip, None) for skip, copy in enumerate(tee(tokens, n))])
    return (key for chunk in token_chunks(tokens, n) for key in decoded_tuples(chunk))
