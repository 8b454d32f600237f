"""The Python objects that read_plain_key leaves: those whose bytes must be written out."""

cimport numpy as cnp
from cpython.buffer cimport PyBUF_FULL_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_Check
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyTypeObject, Py_TYPE
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH, PyUnicode_KIND
from libc.math cimport isnan
from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t

from countmin._keys.decimals cimport append_decimal, decimal_type
from countmin._keys.encoding cimport (
    AS_FLOAT, AS_TUPLE, FLOAT_KEY, INTEGER_KEY, ITEM_HEADER, MAX_FLOAT_BYTES, MAX_NESTING,
    MAX_TUPLE_BYTES, TUPLE_KEY, key_of_huge_float, key_of_none, write_digits, write_item,
    write_item_header, write_utf8,
)
from countmin._keys.identifiers cimport append_identifier, is_plain_identifier
from countmin._keys.times cimport append_time, is_plain_time
from countmin._keys.writer cimport append, append_key, is_a, make_room
from countmin._support.buffer cimport Buffer

import enum
import reprlib
import sys

import numpy as np

from countmin._keys.refusals import key_type_error


cdef extern from "Python.h":
    int PyUnicode_READY(object text) except -1
    int PyBuffer_ToContiguous(void* out, Py_buffer* view, Py_ssize_t size, char order) except -1

cdef extern from "numpy/arrayscalars.h":
    ctypedef struct PyByteScalarObject:
        int8_t obval
    PyTypeObject PyBoolArrType_Type, PyInt64ArrType_Type, PyUInt64ArrType_Type
    PyTypeObject PyInt32ArrType_Type, PyUInt32ArrType_Type, PyInt16ArrType_Type
    PyTypeObject PyUInt16ArrType_Type, PyInt8ArrType_Type, PyUInt8ArrType_Type
    PyTypeObject PyFloat64ArrType_Type, PyFloat32ArrType_Type

cnp.import_array()

cdef enum:
    MOST_WRAPPERS = 100

cdef object numpy_integer = np.integer, numpy_floating = np.floating
cdef object numpy_void = np.void, numpy_longdouble = np.longdouble
cdef object enum_type = enum.Enum


cdef inline bint read_numpy_number(object item, Key* key) noexcept:
    """What iterating over an array gives. Other scalars, and subclasses, are converted."""
    cdef PyTypeObject* cls = Py_TYPE(item)
    cdef const void* value = &(<PyByteScalarObject*>item).obval
    cdef uint64_t word
    if cls == &PyInt64ArrType_Type or cls == &PyUInt64ArrType_Type:
        word = (<const uint64_t*>value)[0]
    elif cls == &PyFloat64ArrType_Type:
        return key_of_float(key, (<const double*>value)[0])
    elif cls == &PyFloat32ArrType_Type:
        return key_of_float(key, (<const float*>value)[0])
    elif cls == &PyInt32ArrType_Type:
        word = (<const int32_t*>value)[0]
    elif cls == &PyUInt32ArrType_Type:
        word = (<const uint32_t*>value)[0]
    elif cls == &PyInt16ArrType_Type:
        word = (<const int16_t*>value)[0]
    elif cls == &PyUInt16ArrType_Type:
        word = (<const uint16_t*>value)[0]
    elif cls == &PyInt8ArrType_Type:
        word = (<const int8_t*>value)[0]
    elif cls == &PyUInt8ArrType_Type or cls == &PyBoolArrType_Type:
        word = (<const uint8_t*>value)[0]
    else:
        return False
    key_of_integer(key, word, cls == &PyUInt64ArrType_Type,
                   AS_BOOL if cls == &PyBoolArrType_Type else AS_INT)
    return True


cdef inline int append_text(Buffer* out, object text) except -1:
    PyUnicode_READY(text)
    cdef size_t length = PyUnicode_GET_LENGTH(text)
    if PyUnicode_IS_ASCII(text):
        return append(out, PyUnicode_DATA(text), length)
    cdef uint8_t* room = make_room(out, 4 * length)
    out.size += write_utf8(PyUnicode_DATA(text), PyUnicode_KIND(text), length, room)
    return 0


cdef inline int append_long_integer(Buffer* out, object number) except -1:
    cdef Py_ssize_t count = digit_count(number)
    cdef uint8_t* room = make_room(out, 4 * max(count, -count) + 24)
    out.size += write_digits(digits_of(number), count, room)
    return 0


cdef int append_buffer(Buffer* out, object exporter) except -1:
    cdef Py_buffer view
    PyObject_GetBuffer(exporter, &view, PyBUF_FULL_RO)
    try:
        PyBuffer_ToContiguous(make_room(out, view.len), &view, view.len, b"C")
        out.size += view.len
    finally:
        PyBuffer_Release(&view)
    return 0


cdef int append_float(Buffer* out, double value, Written* written) except -1:
    cdef uint8_t[MAX_FLOAT_BYTES] room
    cdef Key key
    if isnan(value):
        written.is_missing = True
        return 0
    if not key_of_float(&key, value):
        key_of_huge_float(&key, value, room)
    return append_key(out, &key, written)


cdef int append_long_double(Writer* writer, object value, Written* written) except -1:
    """Encode a finite value that float64 would round."""
    numerator, denominator = numpy_longdouble.as_integer_ratio(value)
    cdef uint32_t exponent = denominator.bit_length() - 1
    if exponent:
        append(&writer.bytes, &exponent, 4)
    append_any(writer, numerator, 0, written)
    if exponent:
        written.kind, written.form = FLOAT_KEY, AS_FLOAT
    return 0


cdef inline int note_form(Writer* writer, uint8_t form) except -1:
    if writer.keeps_forms:
        make_room(&writer.forms, 1)[0] = form
        writer.forms.size += 1
    return 0


cdef int append_item(Writer* writer, object item, int nesting, Written* written) except -1:
    """An item of a tuple, whose size and form are known only once it is written."""
    cdef size_t header = writer.bytes.size, form = writer.forms.size
    cdef Key none
    make_room(&writer.bytes, ITEM_HEADER)
    writer.bytes.size += ITEM_HEADER
    note_form(writer, 0)
    append_any(writer, item, nesting, written)
    if written.is_missing:
        written.is_missing = False
        key_of_none(&none)
        append_key(&writer.bytes, &none, written)
    write_item_header(writer.bytes.data + header, written.kind,
                      <uint32_t>(writer.bytes.size - header - ITEM_HEADER))
    if writer.keeps_forms:
        writer.forms.data[form] = written.form
    return 0


cdef int check_nesting(int levels) except -1:
    if levels > <int>MAX_NESTING:
        raise ValueError(f"tuple keys nest at most {<int>MAX_NESTING} deep")
    return 0


cdef object tuple_size_error():
    return ValueError(f"a tuple key or a row takes at most {<int>MAX_TUPLE_BYTES >> 20} MiB")


cdef int append_tuple(Writer* writer, object items, int nesting, Written* written) except -1:
    cdef PyObject* item
    cdef uint8_t* room
    cdef Key key
    cdef Py_ssize_t i
    if nesting >= writer.nesting:
        check_nesting(nesting + 1)
        writer.nesting = nesting + 1
    for i in range(PyTuple_GET_SIZE(items)):
        item = PyTuple_GET_ITEM(items, i)
        if likely(read_plain_key(<object>item, &key)):
            room = make_room(&writer.bytes, ITEM_HEADER + key.size + 16)
            writer.bytes.size += ITEM_HEADER + key.size
            write_item(room, &key)
            note_form(writer, key.form)
        else:
            append_item(writer, <object>item, nesting + 1, written)
        if writer.bytes.size - written.start > <size_t>MAX_TUPLE_BYTES:
            raise tuple_size_error()
    written.kind, written.form = TUPLE_KEY, AS_TUPLE
    return 0


cdef inline int append_any(Writer* writer, object item, int nesting, Written* written) except -1:
    cdef Key key
    if isinstance(item, tuple):
        return append_tuple(writer, item, nesting, written)
    if isinstance(item, str):
        written.kind, written.form = BYTES_KEY, AS_STR
        return append_text(&writer.bytes, item)
    if PyLong_Check(item) and not -3 < digit_count(item) < 3:
        written.kind, written.form = INTEGER_KEY, AS_INT
        return append_long_integer(&writer.bytes, item)
    if read_numpy_number(item, &key):
        return append_key(&writer.bytes, &key, written)
    return append_rare(writer, item, nesting, written)


cdef int append_rare(Writer* writer, object item, int nesting, Written* written) except -1:
    cdef Key key
    if read_plain_key(item, &key):
        return append_key(&writer.bytes, &key, written)
    if is_plain_time(item):
        return append_time(writer, item, written)
    if is_plain_identifier(item):
        return append_identifier(writer, item, written)
    if type(item) is decimal_type:
        return append_decimal(&writer.bytes, item, written)
    if isinstance(item, bytes):
        written.kind, written.form = BYTES_KEY, AS_BYTES
        return append(&writer.bytes, PyBytes_AS_STRING(item), PyBytes_GET_SIZE(item))
    if isinstance(item, float):
        return append_float(&writer.bytes, PyFloat_AS_DOUBLE(item), written)
    if item is None:
        written.is_missing = True
        return 0
    writer.conversions += 1
    if is_a(item, enum_type):
        return append_unwrapped(writer, item, nesting, written)
    if append_time(writer, item, written) or append_identifier(writer, item, written):
        return 0
    if is_a(item, decimal_type):
        return append_decimal(&writer.bytes, item, written)
    if PyByteArray_Check(item) or isinstance(item, memoryview):
        written.kind, written.form = BYTES_KEY, AS_BYTES
        return append_buffer(&writer.bytes, item)
    if is_a(item, numpy_longdouble) and item == item and item != float(item):
        return append_long_double(writer, item, written)
    return append_unwrapped(writer, item, nesting, written)


cdef int append_unwrapped(Writer* writer, object item, int nesting, Written* written) except -1:
    if writer.wrappers == MOST_WRAPPERS:
        raise ValueError(f"the value of a key of type {type(item).__name__} leads back to itself")
    writer.wrappers += 1
    append_any(writer, unwrapped(item), nesting, written)
    writer.wrappers -= 1
    if written.is_missing and not nesting and is_a(item, enum_type):  # a column would skip it
        raise ValueError(f"{type(item).__name__}.{item._name_} has no value to count: use its name")
    return 0


cdef object unwrapped(object item):
    """The plainer object that is the same key, or None for a missing value."""
    if is_a(item, enum_type):
        return item._value_
    if is_a(item, numpy_integer):
        return PyNumber_Index(item)
    if is_a(item, numpy_floating):
        return float(item)
    if is_a(item, numpy_void):  # item() would turn a field of nanoseconds into an int
        return numpy_void.tobytes(item) if item.dtype.names is None else tuple(item)
    pandas, masked, arrow = map(sys.modules.get, ("pandas", "numpy.ma", "pyarrow"))
    if (pandas is not None and item is pandas.NA) or (masked is not None and item is masked.masked):
        return None
    if arrow is not None and is_a(item, arrow.Scalar):
        is_uuid = getattr(item.type, "extension_name", None) == "arrow.uuid"  # bytes, in a column
        return item.value if is_uuid else item.as_py()
    raise key_type_error(item)


cdef int write_object(Writer* writer, object item, int nesting, Written* written) except -1:
    """Append any key, which lies inside `nesting` tuples. This may run Python code."""
    written.start = writer.bytes.size
    written.is_missing = False
    writer.forms.size = writer.wrappers = 0
    append_any(writer, item, nesting, written)
    written.size = writer.bytes.size - written.start
    written.item_forms = <uint32_t>writer.forms.size
    if writer.forms.size:
        append(&writer.bytes, writer.forms.data, writer.forms.size)
    return 0


def encoded_bytes(item):
    """A key's bytes."""
    cdef Writer writer
    cdef Written written
    writer_init(&writer, False)
    try:
        write_object(&writer, item, 0, &written)
        if written.is_missing:
            raise missing_key_error(item)
        return writer.bytes.data[:written.size]
    finally:
        writer_free(&writer)


cdef object missing_key_error(object item):
    return (ValueError if isinstance(item, (float, numpy_floating)) else TypeError)(
        f"{reprlib.repr(item)} ({type(item).__name__}) is a missing value, not a key: "
        "leave it out, or pass an array or a column, whose missing values are skipped"
    )
