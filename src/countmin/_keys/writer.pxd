# Holds the bytes of keys that cannot be read in place.

from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from libc.stdint cimport uint8_t, uint32_t

from countmin._keys.encoding cimport Form, Key, KeyKind, key_of_bytes, write_key
from countmin._support.buffer cimport (
    Buffer, buffer_fits, buffer_free, buffer_grow, buffer_init, copy_bytes,
)
from countmin._support.shims cimport likely


cdef extern from "Python.h":
    void* PyErr_NoMemory() except NULL

cdef struct Writer:
    Buffer bytes
    size_t conversions  # of objects that can change, or run Python code when they are read
    int nesting  # the most levels of tuples so far
    size_t wrappers  # objects, such as enums, around the one that is being written
    bint keeps_forms
    Buffer forms  # of a tuple's items, depth first

# One key in a Writer. Each append_ function that takes it sets its kind and form.
cdef struct Written:
    size_t start
    size_t size
    uint32_t item_forms
    KeyKind kind
    Form form
    bint is_missing


cdef inline void writer_init(Writer* writer, bint keeps_forms) noexcept:
    buffer_init(&writer.bytes)
    buffer_init(&writer.forms)
    writer.conversions, writer.nesting, writer.keeps_forms = 0, 0, keeps_forms


cdef inline void writer_free(Writer* writer) noexcept:
    buffer_free(&writer.bytes)
    buffer_free(&writer.forms)


cdef inline void key_of_written(Key* key, const Writer* writer, const Written* written) noexcept:
    """The key is good until the next write."""
    key_of_bytes(key, writer.bytes.data + written.start, written.size, True, written.kind,
                 written.form)
    key.item_forms = written.item_forms


cdef inline uint8_t* make_room(Buffer* buffer, size_t extra) except NULL:
    """Where the next `extra` bytes go."""
    if not likely(buffer_fits(buffer, extra)) and not buffer_grow(buffer, extra):
        PyErr_NoMemory()
    return buffer.data + buffer.size


cdef inline int append(Buffer* buffer, const void* data, size_t size) except -1:
    copy_bytes(make_room(buffer, size), <const uint8_t*>data, size)
    buffer.size += size
    return 0


cdef inline int append_key(Buffer* out, const Key* key, Written* written) except -1:
    cdef uint8_t* room = make_room(out, key.size + 16)
    out.size += key.size
    written.kind, written.form = <KeyKind>key.kind, <Form>key.form
    write_key(room, key)
    return 0


cdef inline bint is_a(object item, object cls) noexcept:
    """Several times quicker than a failing isinstance(), which goes on to look at __class__."""
    return PyObject_TypeCheck(item, <PyTypeObject*>cls)
