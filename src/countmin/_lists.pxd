from countmin._block cimport Block
from countmin._columns cimport Column
from countmin._memo cimport Memo

cdef int read_object_keys(const Column* column, Block* block, Memo* memo,
                          bint may_borrow) except -1
