"""A table behind a lock: the base of all three sketches, and all there is to the plain one."""

cimport cython
cimport numpy as cnp
from cpython.buffer cimport PyBuffer_FillInfo
from libc.string cimport memcpy

from countmin cimport COUNTMIN_NO_MEMORY, COUNTMIN_OK, COUNTMIN_OVERFLOW
from countmin._blocks.numbers cimport no_time
from countmin._engine.lock cimport hold_begin, hold_end, lock_leave
from countmin._support.shims cimport atomic_add, atomic_take
from countmin.cmsketch_core cimport (
    MAX_DEPTH, Pair, hashing_init, table_add, table_add_and_estimate, table_cells, table_clear,
    table_decay, table_estimate, table_free, table_init, table_inner_product, table_merge,
    table_query, table_room, table_settle, table_update,
)

import numpy as np

from countmin._support.errors import incompatible

cnp.import_array()

cdef enum:
    # Working through fewer cells is quicker than getting the GIL back from a busy thread.
    LENGTHY_CELLS = 1 << 17
    CACHE_LINE = 64

DEPTH_LIMIT = MAX_DEPTH
WIDTH_LIMIT = 1 << 31


cdef object aligned_zeros(tables, depth, width, cell_bytes):
    """Cells that start a cache line: a merge takes a fifth longer if its vectors straddle two."""
    # NumPy asks the system for huge pages, which large tables need to be fast.
    memory = np.zeros(tables * depth * width * cell_bytes + CACHE_LINE - 1, np.uint8)
    cdef size_t offset = -<size_t>cnp.PyArray_BYTES(memory) % CACHE_LINE
    return np.ndarray((tables, depth, width), f"u{cell_bytes}", memory, offset)


cdef class Engine:
    def __cinit__(self):
        self.lock.sharers = 1  # sends every call down the path that checks `ready`
        self.notes, self._scans = {}, {}

    def __dealloc__(self):
        table_free(&self.whole)

    def _setup(self, size_t width, size_t depth, uint64_t seed, *, dtype, bint conservative):
        if self.species != PLAIN:
            raise TypeError("only a plain sketch is set up this way")
        self.allocate(1, width, depth, seed, np.dtype(dtype).itemsize, conservative)
        self.open_for_use()

    cdef char* allocate(self, size_t tables, size_t width, size_t depth, uint64_t seed,
                        size_t cell_bytes, bint conservative) except NULL:
        """Set up `whole` on the first of `tables` tables' cells, and return their address."""
        if not (0 < width <= WIDTH_LIMIT and 0 < depth <= MAX_DEPTH):
            raise ValueError(f"no table is {width} by {depth}")
        if not atomic_take(&self.claimed):
            raise RuntimeError("a sketch is initialised once: make a new one, or call clear()")
        self.cells = aligned_zeros(tables, depth, width, cell_bytes)
        cdef char* cells = cnp.PyArray_BYTES(self.cells)
        self.hash_seed = seed
        hashing_init(&self.hashing, seed)
        if not table_init(
            &self.whole, cells, width, depth, cell_bytes, conservative, &self.hashing
        ):
            raise MemoryError()
        return cells

    cdef void open_for_use(self) noexcept:
        self.ready = True
        self.lock.sharers = 0

    cdef int check_ready(self) except -1:
        if not self.ready:
            raise RuntimeError(f"this {type(self).__name__} is not initialised: call __init__")
        return 0

    cdef int read_clock(self) except -1:
        return 0

    cdef object refusal(self, countmin_status status, int64_t at):
        """The exception for a status that an add or a merge returned."""
        if status == COUNTMIN_NO_MEMORY:
            return MemoryError()
        if status == COUNTMIN_OVERFLOW:
            return OverflowError("the sketch's total would pass 2**64 - 1")
        return ValueError("the column is malformed: an offset or index in it is out of range")

    cdef Hold hold(self, Engine other) noexcept:
        """Lock both sketches, or this one given twice, for a pass over their cells."""
        return hold_begin(
            &self.lock, &other.lock, cnp.PyArray_SIZE(self.cells) >= LENGTHY_CELLS)

    # What subclasses override

    cdef countmin_status add_key(self, const Key* key, uint64_t count, int64_t at,
                                 uint64_t* estimate) noexcept nogil:
        if count > table_room(&self.whole):
            return COUNTMIN_OVERFLOW
        if estimate:
            estimate[0] = table_add_and_estimate(&self.whole, key.hash, count)
        else:
            table_add(&self.whole, key.hash, count)
        return COUNTMIN_OK

    cdef uint64_t estimate_key(self, const Key* key, uint64_t* lower) noexcept nogil:
        """`lower` gets a count that the key is sure to have reached."""
        lower[0] = 0
        return table_estimate(&self.whole, key.hash)

    cdef countmin_status add_block(self, Block* block) noexcept nogil:
        """The caller has checked for overflow. Sets block.done."""
        table_update(&self.whole, block.hashes, block.counts, block.size, block.estimates)
        block.done = block.size
        return COUNTMIN_OK

    cdef void estimate_block(self, const Block* block, uint64_t* estimates) noexcept nogil:
        table_query(&self.whole, block.hashes, block.size, estimates)

    cdef countmin_status observe(self, int64_t at) noexcept nogil:
        """Take note of the time that a C caller gave."""
        return COUNTMIN_OK

    cdef bint matches(self, Engine other) noexcept nogil:
        return (
            self.species == other.species
            and self.hash_seed == other.hash_seed
            and self.whole.width == other.whole.width
            and self.whole.depth == other.whole.depth
            and self.whole.cell_bytes == other.whole.cell_bytes
            and self.whole.conservative == other.whole.conservative
        )

    cdef countmin_status absorb(self, Engine other) noexcept nogil:
        """Merge a sketch that matches, or change nothing."""
        if other.whole.total > table_room(&self.whole):
            return COUNTMIN_OVERFLOW
        table_merge(&self.whole, &other.whole)
        return COUNTMIN_OK

    cdef void scale(self, Factor factor) noexcept nogil:
        table_decay(&self.whole, factor)

    cdef void reset(self) noexcept nogil:
        table_clear(&self.whole)

    # Whole-sketch operations

    cdef int check_matches(self, object other) except -1:
        if not isinstance(other, Engine):
            raise TypeError(
                f"expected a sketch, not {type(other).__name__}: use update() to count keys")
        self.check_ready()
        (<Engine>other).check_ready()
        if not self.matches(<Engine>other):
            raise incompatible(self._identity(), other._identity())
        return 0

    cdef int merge_in(self, Engine source, uint64_t* reserved) except -1:
        """`reserved` is what the caller has set aside for this; it goes down by what is used."""
        catch_up(self)
        catch_up(source)
        cdef Hold hold = self.hold(source)
        cdef uint64_t used = min(reserved[0], source.whole.total)
        reserved[0] -= used
        self.whole.reserved -= used
        cdef countmin_status status = self.absorb(source)
        hold_end(hold)
        if status:
            raise self.refusal(status, no_time())
        return 0

    def merge(self, other):
        """Add everything that `other`, a sketch with the same parameters, has counted.

        Estimates are still never too low. An event that both sketches saw counts twice.
        """
        cdef uint64_t reserved = 0
        self.check_matches(other)
        self.merge_in(<Engine>other, &reserved)

    def clear(self):
        """Forget everything counted, so that every estimate is exactly 0."""
        self.check_ready()
        catch_up(self)
        cdef Hold hold = self.hold(self)
        self.reset()
        hold_end(hold)

    def total(self):
        """The exact sum of all counts. In a window, those of the last `span` seconds."""
        catch_up(self)
        cdef bint locked = enter(self)
        cdef uint64_t total = self.whole.total
        lock_leave(&self.lock, locked)
        return total

    def _decay(self, uint64_t high, uint64_t low):
        self.check_ready()
        cdef Hold hold = self.hold(self)
        self.scale(Factor(high, low))
        hold_end(hold)

    def _inner_product(self, other):
        """None if either table is saturated."""
        self.check_matches(other)
        cdef Engine second = <Engine>other
        cdef Hold hold = self.hold(second)
        cdef Pair product = table_inner_product(&self.whole, &second.whole)
        cdef bint saturated = self.whole.saturated or second.whole.saturated
        hold_end(hold)
        return None if saturated else <object>product.second << 64 | product.first

    def _age(self):
        """How many times the cells were rewritten, and how many keys were added."""
        catch_up(self)
        cdef bint locked = enter(self)
        cdef uint64_t rewrites = self.whole.rewrites, adds = self.whole.adds
        lock_leave(&self.lock, locked)
        return rewrites, adds

    # Storage

    cdef tuple export_table(self, Table* table):
        """One moment's (cells, total, rounding, saturated), in the narrowest cells that do."""
        cdef Table moment
        cdef Hold hold
        cdef uint64_t bits
        cdef size_t needed, size = 0
        cdef void* packed = NULL
        self.check_ready()
        # Python cannot allocate under the lock: learn the size, allocate, and come back.
        while True:
            hold = self.hold(self)
            table_settle(table)
            if not size or table.adds != moment.adds or table.rewrites != moment.rewrites:
                bits = table.kernels.bits_used(table.cells, table_cells(table))
                needed = 8 if bits >> 32 else 4 if bits >> 16 else 2 if bits >> 8 else 1
            moment = table[0]
            if size == needed == table.cell_bytes:
                memcpy(packed, table.cells, table_cells(table) * size)
            elif size == needed:
                table.kernels.pack(table.cells, table_cells(table), packed, size)
            hold_end(hold)
            if size == needed:
                return cells, moment.total, moment.rounding, moment.saturated
            size = needed
            cells = np.empty((table.depth, table.width), f"u{size}")
            packed = cnp.PyArray_DATA(cells)

    cdef int restore_table(self, Table* table, object stored) except -1:
        """Fill a table of a sketch that no other thread has seen yet."""
        self.check_ready()
        index = (<char*>table.cells - cnp.PyArray_BYTES(self.cells)) // self.cells.strides[0]
        table.total, table.rounding = stored.total, stored.rounding
        table.saturated = stored.saturated
        if table.total:
            self.cells[index] = stored.cells
        return 0

    def _export_table(self):
        return self.export_table(&self.whole)

    def _restore_table(self, stored):
        self.restore_table(&self.whole, stored)

    # Properties

    @property
    def metadata(self):
        """Exactly the dict that was stored with the sketch, if it was loaded. Otherwise empty."""
        return self.notes

    @metadata.setter
    def metadata(self, notes):
        self.notes = notes

    @property
    def width(self):
        """Cells in a row. Twice as many halve how much too high an estimate can be."""
        return self.whole.width

    @property
    def depth(self):
        """Rows in the table. Each makes it rarer for an estimate to be far too high."""
        return self.whole.depth

    @property
    def seed(self):
        """What the hash functions are drawn from. Another seed makes other estimates too high."""
        return self.hash_seed

    @property
    def dtype(self):
        """The type of a cell. Counts past its maximum are too low: see `saturated`."""
        self.check_ready()
        return self.cells.dtype

    @property
    def conservative(self):
        """Whether an add raises only the cells that it must: less too high, and never too low."""
        return self.whole.conservative

    @property
    def saturated(self):
        """Whether a narrow cell was capped since clear(). If so, large counts may be too low."""
        cdef bint locked = enter(self)
        table_settle(&self.whole)
        cdef bint saturated = self.whole.saturated
        lock_leave(&self.lock, locked)
        return saturated

    @property
    def nbytes(self):
        """The exact bytes that the counters take. The object and its queue take a little more."""
        self.check_ready()
        return self.cells.nbytes

    @property
    def table(self):
        """A live, read-only view of the cells, depth by width. Each may be too high for a key."""
        catch_up(self)
        return np.frombuffer(Viewer(self), self.dtype).reshape(self.whole.depth, self.whole.width)


@cython.internal
@cython.no_gc_clear
cdef class Viewer:
    """Lends a sketch's cells. While it lives, adds reach them at once."""

    cdef Engine engine

    def __cinit__(self, Engine engine not None):
        cdef bint locked = enter(engine)
        table_settle(&engine.whole)
        atomic_add(&engine.whole.viewers, 1)
        lock_leave(&engine.lock, locked)
        self.engine = engine

    def __dealloc__(self):
        if self.engine is not None:
            atomic_add(&self.engine.whole.viewers, -1)

    def __getbuffer__(self, Py_buffer* view, int flags):
        cdef Table* table = &self.engine.whole
        PyBuffer_FillInfo(view, self, table.cells, table_cells(table) * table.cell_bytes, 1, flags)
