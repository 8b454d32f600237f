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
    PANDAS
    ARROW_IN_MEMORY
    ARROW_STREAM

cdef Family family_of(object container) except *
