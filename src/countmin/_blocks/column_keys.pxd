from libc.stdint cimport uint64_t

from countmin cimport countmin_status
from countmin._blocks.block cimport Block
from countmin._blocks.column cimport Column

cdef countmin_status read_keys(const Column* column, size_t n, Block* block) noexcept nogil
cdef countmin_status read_items(const Column* column, size_t n, Block* block) noexcept nogil
cdef bint tally_positions(Column column, Block* block, uint64_t* tallies) noexcept nogil
cdef object key_error(countmin_status status)
