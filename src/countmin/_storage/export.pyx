"""Writes one moment of a sketch's time, tables and candidates in their stored form.

Python cannot run under the lock, so this goes straight to memory or to a file. A table of any size
is thus saved whole, while others are adding to it, with no copy of it.
"""

from libc.errno cimport ENOMEM
from libc.stdint cimport int64_t, intptr_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from countmin._engine.counts cimport Counts, Present
from countmin._engine.engine cimport Engine, catch_up
from countmin._engine.key_set cimport Candidate, Candidates
from countmin._engine.listing cimport Order, order_init, order_next
from countmin._engine.lock cimport Hold, hold_end
from countmin._keys.encoding cimport key_bytes
from countmin._support.system cimport write_file
from countmin.cmsketch_core cimport Table, table_cells

import os

cdef enum:
    STEP = 1 << 16  # the most bytes that go into the buffer at once

# Bytes go into the buffer. When that is full, they go on to the file or, if none, are only counted.
cdef struct Output:
    uint8_t* buffer
    size_t capacity
    size_t filled
    size_t size  # of everything so far
    bint has_file
    intptr_t file
    int error


cdef void drain(Output* out) noexcept nogil:
    cdef size_t done = 0
    cdef int64_t written
    while done < out.filled and not out.error:
        written = write_file(out.file, out.buffer + done, out.filled - done)
        done += max(written, 0)
        out.error = <int>max(-written, 0)
    out.filled = 0


cdef uint8_t* claim(Output* out, size_t size) noexcept nogil:
    """Null if the bytes are only counted."""
    if out.has_file and out.filled + size > out.capacity:
        drain(out)
    out.size += size
    out.filled += size
    return out.buffer + out.filled - size if out.filled <= out.capacity else NULL


cdef void put(Output* out, const void* data, size_t size) noexcept nogil:
    cdef size_t n, done = 0
    cdef uint8_t* room
    while (n := min(size - done, <size_t>STEP)):
        if (room := claim(out, n)):
            memcpy(room, <const uint8_t*>data + done, n)
        done += n


cdef void put_number(Output* out, uint64_t number, size_t size) noexcept nogil:
    put(out, &number, size)


cdef void put_table(Output* out, const Table* table) noexcept nogil:
    cdef size_t n, done = 0, cells = table_cells(table)
    cdef uint64_t bits = table.kernels.bits_used(table.cells, cells) if table.state.total else 0
    cdef size_t size = 8 if bits >> 32 else 4 if bits >> 16 else 2 if bits >> 8 else 1
    cdef uint8_t* room
    put_number(out, table.state.total, 8)
    put_number(out, table.state.slack, 8)
    put_number(out, table.state.decays, 8)
    put_number(out, table.state.cap_drop, 8)
    put_number(out, table.state.flags, 1)
    put_number(out, size, 1)
    while (n := min(cells - done, STEP // size)) and not out.error:
        if (room := claim(out, n * size)):
            table.kernels.narrow(
                <char*>table.cells + done * table.kernels.cell_bytes, n, room, size)
        done += n


cdef void put_candidates(Output* out, const Candidates* top) noexcept nogil:
    cdef Order order
    cdef Candidate entry
    if not order_init(&order, top):
        out.error = ENOMEM
    put_number(out, top.state.cutoff, 8)
    put_number(out, top.state.size, 4)
    while order.size and not out.error:
        entry = order_next(&order)
        put_number(out, entry.estimate, 8)
        put_number(out, entry.lower, 8)
        put_number(out, entry.key.kind, 1)
        put_number(out, entry.key.size, 8)
        put_number(out, 1 + entry.key.item_forms, 4)
        put(out, key_bytes(&entry.key), entry.key.size)
        put_number(out, entry.key.form, 1)
        put(out, key_bytes(&entry.key) + entry.key.size, entry.key.item_forms)
    free(order.heap)


cdef void put_counts(Output* out, const Counts* counts) noexcept nogil:
    cdef const Present* present = &counts.header.present
    cdef size_t i, part
    if counts.part_count > 1:
        put(out, &present.now, 8)
        put(out, &present.since, 8)
        put(out, &present.dropped, 8)
    for i in range(counts.part_count):
        part = (present.part + 2 + i) % counts.part_count  # the oldest first
        put_table(out, &counts.parts[part].table)
        if counts.keeps_keys:
            put_candidates(out, &counts.parts[part].top)
    if out.has_file:
        drain(out)


def export(Engine engine not None, uint8_t[::1] buffer not None, file=None):
    """Returns the size. With no file, the buffer has it all only if it is at least so large."""
    cdef Output out = Output(
        &buffer[0], len(buffer), 0, 0, file is not None, 0 if file is None else file, 0)
    cdef Hold hold
    if out.has_file and out.capacity < STEP:
        raise ValueError("the buffer is too small")
    catch_up(engine)
    engine.hold(&hold, engine)
    put_counts(&out, &engine.counts)
    hold_end(&hold)
    if out.error:
        raise OSError(out.error, os.strerror(out.error))
    return out.size
