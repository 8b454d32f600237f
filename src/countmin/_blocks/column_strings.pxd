from libc.stdint cimport uint64_t

from countmin._blocks.block cimport Block
from countmin._blocks.column cimport Column

cdef bint find_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil
