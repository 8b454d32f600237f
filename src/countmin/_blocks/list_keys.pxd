from countmin._blocks.block cimport Block
from countmin._blocks.column cimport Column
from countmin._keys.memo cimport Memo

cdef int read_object_keys(const Column* column, Block* block, Memo* memo,
                          bint may_borrow) except -1
