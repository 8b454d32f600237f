from libc.stdint cimport uint64_t

from countmin._block cimport Block
from countmin._columns cimport Column

cdef bint find_strings(Column column, const uint64_t* picks, Block* block) noexcept nogil
