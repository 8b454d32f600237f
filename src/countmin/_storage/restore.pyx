"""Fills a new engine, which no other thread has seen, with what was stored, and checks it.

A rule that is broken raises ValueError. What keeps a uint64 cell from wrapping is that it is no
more than the total, so that is checked of every counter.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from countmin._blocks.numbers cimport max_time, no_time
from countmin._engine.counts cimport Part, sum_parts
from countmin._engine.engine cimport Engine
from countmin._engine.key_set cimport Candidate, set_find, set_insert
from countmin._engine.ring cimport Ring, move_to
from countmin._keys.encoding cimport Form, KeyKind, hash_key, key_of_bytes
from countmin.cmsketch_core cimport (
    INTERRUPTED, OVERLAPPING, SATURATED, Summary, Table, table_cells, table_estimate,
)

import numpy as np

cnp.import_array()


def require(holds, subject):
    if not holds:
        raise ValueError(f"{subject} cannot be right")


cdef Part* part_at(Engine engine, size_t index) except NULL:
    require(index < engine.counts.part_count, "its number of tables")
    return &engine.counts.parts[index]


def cells_of(Engine engine not None, size_t index):
    """A part's cells, as an array to write them into."""
    cdef const Table* table = &part_at(engine, index).table
    start = <char*>table.cells - cnp.PyArray_BYTES(engine.memory)
    return np.ndarray(table_cells(table), f"u{table.kernels.cell_bytes}", engine.memory, start)


def restore_table(Engine engine not None, size_t index, uint64_t total, uint64_t slack,
                  uint64_t decays, uint64_t cap_drop, uint64_t flags):
    """Once its cells are written."""
    cdef const Table* table = &part_at(engine, index).table
    cdef size_t row, row_bytes = table.width * table.kernels.cell_bytes
    cdef bint packed = table.kernels.slot_bits > 0, valid = True, fits = True
    cdef bint may_exceed = flags & OVERLAPPING or (slack and not packed)
    cdef bint may_lack = table.conservative or flags or slack
    cdef Summary summary
    require(flags < 2 * INTERRUPTED and cap_drop <= (flags & SATURATED) * table.kernels.most[0]
            and not (flags & SATURATED and table.kernels.cell_bytes == 8), "its table's flags")
    for row in range(table.depth if total else 0):
        summary = table.kernels.summarise(<char*>table.cells + row * row_bytes, table.width)
        valid &= summary.valid
        if summary.sum.second or summary.sum.first > total:
            fits &= may_exceed and summary.largest <= total
        elif summary.sum.first < total:
            fits &= may_lack or (packed and summary.largest == table.kernels.full)
    require(valid, "a packed cell's layout")
    require(fits, "its total")
    table.state.total, table.state.slack, table.state.decays = total, slack, decays
    table.state.cap_drop, table.state.flags = cap_drop, flags


def restore_candidates(Engine engine not None, size_t index, uint64_t cutoff, candidates):
    """Once their table is restored. Each is an estimate, a lower bound, a kind, bytes and forms."""
    cdef Part* part = part_at(engine, index)
    cdef Candidate entry
    cdef bytes data, forms, spelled
    cdef uint8_t kind
    require(cutoff <= part.table.state.total, "its cutoff")
    part.top.state.cutoff = cutoff
    for entry.estimate, entry.lower, kind, data, forms in candidates:
        spelled = data + forms[1:]
        key_of_bytes(&entry.key, spelled, len(data), False, <KeyKind>kind, <Form><uint8_t>forms[0])
        hash_key(&entry.key, engine.counts.hashing.murmur_seed)
        entry.key.item_forms = <uint32_t>(len(spelled) - len(data))
        if part.top.state.size == part.top.capacity or set_find(&part.top, &entry.key):
            raise ValueError("there are too many candidates, or one is listed twice")
        if not (entry.lower or 1) <= entry.estimate <= table_estimate(&part.table, entry.key.hash):
            raise ValueError("a candidate's bounds cannot be right")
        if not set_insert(&part.top, &entry):
            raise MemoryError()


def restore_time(Engine engine not None, int64_t now, int64_t since, uint64_t dropped):
    """Of a window whose parts were restored from the oldest on."""
    cdef Ring ring = <Ring?>engine
    cdef size_t i
    total = 0
    for i in range(ring.counts.part_count):
        total += ring.counts.parts[i].table.state.total
        require(not ring.counts.parts[i].table.state.slack, "its buckets' slack")
    require(total >> 64 == 0, "its buckets' totals")
    if now == no_time():
        require(since == no_time() and not total and not dropped, "its times")
    else:
        require(-max_time() <= since <= now <= max_time(), "its times")
    move_to(ring, now)
    ring.present.since, ring.present.dropped = since, dropped
    ring.present.part = ring.counts.line.buckets
    sum_parts(&ring.counts)
