from libc.stdint cimport uint64_t

from countmin._blocks.block cimport Block
from countmin._blocks.column cimport Column

cdef bint read_counts(const Column* column, Block* block) noexcept nogil
cdef bint read_times(const Column* column, Block* block) noexcept nogil
cdef bint sum_counts(Column* counts, Block* block, uint64_t* total, bint* overflows) noexcept nogil
cdef object number_error(const Column* column, bint of_counts)
