"""Keys that touch unreadable memory on either side. Reading one byte too far kills the process."""

import ctypes
import mmap
import sys

import numpy as np
import pytest
from helpers import each_class, filled
from test_capi import BYTES, NOW, OK, SPANS, Batch, acquired, api

from countmin import ngrams
from countmin._cli.readers.lines import Lines

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
SIZES = range(1, 100)


@pytest.fixture(params=["start", "end"])
def guarded(request):
    """Copies bytes to the very start or end of a page that lies between two unreadable ones."""
    page = mmap.PAGESIZE
    protect = ctypes.CDLL(None).mprotect
    protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

    def place(data):
        memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
        for guard in (0, 2 * page):
            assert protect(memory.ctypes.data + guard, page, 0) == 0
        start = page if request.param == "start" else 2 * page - len(data)
        view = memory[start : start + len(data)]
        view[:] = np.frombuffer(data, np.uint8)
        return view

    return place


def text(size):
    return (b"abcdefghij" * 10)[:size]


@each_class
@pytest.mark.usefixtures("kernels")
def test_numpy_arrays(new, guarded):
    arrays = [np.array([text(size)] * 2, f"{kind}{size}") for size in SIZES for kind in "SV"]
    arrays += [np.array([letter * size] * 2) for size in range(1, 30) for letter in "aé😀"]
    arrays += [np.ones(n, code) for n in (1, 7, 13, 65) for code in "?bhiqefd"]
    for array in arrays:
        edge = guarded(array.tobytes()).view(array.dtype)
        expected = filled(new(width=99), array.tolist())
        for keys in (edge, edge[::-1]):
            assert filled(new(width=99), keys) == expected
            assert expected.estimate_many(keys).tolist() == [len(keys)] * len(keys)
        if array.dtype.kind in "bif":
            assert filled(new(width=99), array, counts=edge) == expected


@each_class
def test_arrow_buffers(new, guarded):
    pa = pytest.importorskip("pyarrow")
    for size in SIZES:
        values = [text(size), *([None, b"x"] * size)[:size], text(size)]
        for kind in (pa.binary(), pa.binary_view()):
            array = pa.array(values, kind)
            buffers = [pa.py_buffer(guarded(buffer.to_pybytes())) for buffer in array.buffers()]
            edge = pa.Array.from_buffers(kind, len(array), buffers)
            for start in (0, 1):
                expected = filled(new(width=99), list(filter(None, values[start:])))
                assert filled(new(width=99), edge[start:]) == expected


@each_class
@pytest.mark.usefixtures("kernels")
def test_rows_and_ngrams(new, guarded):
    for size in range(1, 40):
        data, ids = text(size + 3), np.arange(size + 3)
        for tokens, edge in [
            (data, memoryview(guarded(data))),
            (ids, guarded(ids.tobytes()).view(ids.dtype)),
        ]:
            expected = filled(new(width=99), list(ngrams(tokens, size)))
            assert filled(new(width=99), ngrams(edge, size)) == expected
        rows = guarded(text(size) * 2).view(f"S{size}").reshape(1, 2)
        assert filled(new(width=99), rows)[text(size), text(size)] == 1


@each_class
def test_buffers_and_the_c_api(new, guarded):
    sketch = new()
    with acquired(sketch) as handle:
        for size in SIZES:
            edge = guarded(text(size))
            span = np.array([edge.ctypes.data, size], np.uint64)
            sketch.add(memoryview(edge))
            key = ctypes.c_char_p(edge.ctypes.data)
            assert api.add(handle, BYTES, size, key, 1, NOW, None) == OK
            for key_size, keys in ((size, edge), (SPANS, span)):
                batch = Batch(1, BYTES, key_size, keys.ctypes.data)
                assert api.add_batch(handle, batch, None, None) == OK
    assert sketch.estimate_many(list(map(text, SIZES))).tolist() == [4] * len(SIZES)


@each_class
@pytest.mark.parametrize("field", [0, 1, 2])
def test_lines(new, guarded, field):
    for size in SIZES:
        line = text(size) + b" " + text(size % 17 + 1)
        sketch = new(width=99)
        for chunk, _ in Lines(guarded(line + b"\n" + line), [field]):
            sketch.update(chunk)
        assert sketch[[line, *line.split()][field]] == sketch.total() == 2
