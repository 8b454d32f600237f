from libc.stdint cimport uint32_t

from countmin._keys.encoding cimport Key
from countmin._keys.writer cimport Written
from countmin._support.buffer cimport Buffer

cdef enum:
    MAX_COLUMN_SCALE = 76  # in either direction: the digits of Arrow's widest decimal
    # Limbs of 32 bits that key_of_decimal writes or reads before a number, and after it.
    LIMBS_BEFORE = 4
    LIMBS_AFTER = 3
    COLUMN_LIMBS = LIMBS_BEFORE + 16 + LIMBS_AFTER

cdef object decimal_type

cdef void key_of_stored_decimal(Key* key, const char* stored, size_t size, int scale,
                                uint32_t* room) noexcept nogil
cdef int append_decimal(Buffer* out, object number, Written* written) except -1
