from countmin._block cimport Block
from countmin._columns cimport Column
from countmin._reader cimport Reader

cdef int read_object_keys(const Column* column, Block* block, Reader* reader) except -1
