# Every kernel, for the instruction set of the module that includes this file, which also says
# whether it has WIDE_VECTORS. The loops use no intrinsics: the compiler vectorises them.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t, UINT64_MAX
from libc.string cimport memcpy

from countmin._keys.encoding cimport AS_INT, Key, key_of_integer, key_state
from countmin._support.shims cimport atomic_store, likely, prefetch_far, top_bit_count
from countmin.cmsketch_core cimport (
    BLOCK, FIRST_SLOTS, MAX_DEPTH, MOST_LEVELS, PACKED, SATURATED, Hashing, Kernels, Pair, Scale,
    Summary, Table, cell_t, column_of, count_of, mix, murmur_finish, row_hash, saturating_sum,
    scaled, sums_counters, table_cells,
)

include "hashing.pxi"
include "integer_ngrams.pxi"
include "plain_cells.pxi"
include "packed_words.pxi"
include "packed_cells.pxi"

cdef Kernels[PACKED + 1] by_cell_type
describe_plain(&by_cell_type[1], <uint8_t>UINT64_MAX)
describe_plain(&by_cell_type[2], <uint16_t>UINT64_MAX)
describe_plain(&by_cell_type[4], <uint32_t>UINT64_MAX)
describe_plain(&by_cell_type[8], <uint64_t>UINT64_MAX)
describe_packed(&by_cell_type[<size_t>PACKED])
kernels = PyCapsule_New(by_cell_type, "countmin.kernels", NULL)
