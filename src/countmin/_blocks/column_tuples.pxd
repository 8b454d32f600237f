from countmin cimport countmin_status
from countmin._blocks.block cimport Block, Output
from countmin._blocks.column cimport Column

cdef enum:
    MAX_NGRAM = 1024  # items. A block holds twice as many.

# column_keys.read_items, which cannot be imported here because it calls read_tuples.
ctypedef countmin_status (*ItemReader)(const Column*, size_t, Block*) noexcept nogil

cdef countmin_status read_tuples(const Column* column, Block* block, Output output,
                                 ItemReader read_items) noexcept nogil
