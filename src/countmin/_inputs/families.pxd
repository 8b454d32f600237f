# How a container is read.
cdef enum Family:
    # Not containers
    TEXT
    BINARY
    SCALAR
    # Iterated
    ITERABLE  # which may guess its len(), as a progress bar does, or be read only once
    ORDERED
    UNORDERED
    MAPPING
    # Read in chunks
    ARRAY
    CHUNK_SOURCE
    PANDAS
    ARROW_IN_MEMORY
    ARROW_STREAM
    QUERY  # an Arrow stream that is made anew each time, in any order

cdef Family family_of(object container) except *
cdef bint is_table(object item) except -1
