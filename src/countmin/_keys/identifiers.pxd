from countmin._keys.writer cimport Writer, Written

cdef object uuid_type, ipv4_type, ipv6_type

cdef int append_identifier(Writer* writer, object item, Written* written) except -1


cdef inline bint is_plain_identifier(object item) noexcept:
    """Whether reading it runs no Python code."""
    return type(item) is uuid_type or type(item) is ipv4_type or type(item) is ipv6_type
