"""The capsule's functions, called through ctypes, which releases the GIL around each."""

import ctypes
import gc
import threading
import time
import weakref
from contextlib import contextmanager
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest
from helpers import MAX, Clock, each_class, each_class_and_packed, filled, in_threads, one_by_one

from countmin import CountMinSketch, TopK, WindowedSketch, _capi

OK, NULL_POINTER, WRONG_TYPE, OVERFLOW, INCOMPATIBLE, _, LATE, AHEAD, BAD_TIME, BAD_INPUT = range(
    10
)
INT64, UINT64, BYTES, TEXT = range(4)
NOW, SPANS = float("nan"), MAX


class Batch(ctypes.Structure):
    _fields_ = (
        *(("length", c_size_t), ("key_type", c_int), ("key_size", c_size_t)),
        *(("keys", c_void_p), ("key_stride", ctypes.c_ssize_t)),
        *(("counts", c_void_p), ("count_stride", ctypes.c_ssize_t)),
        *(("times", c_void_p), ("time_stride", ctypes.c_ssize_t)),
    )


def function(*arguments):
    return ctypes.CFUNCTYPE(c_int, c_void_p, *arguments)


class Table(ctypes.Structure):
    """ABI 1. Later releases may only add to the end."""

    _fields_ = (
        ("abi_version", ctypes.c_uint32),
        ("size", ctypes.c_uint32),
        ("acquire", ctypes.PYFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("release", ctypes.PYFUNCTYPE(c_int, c_void_p)),
        ("lock", function(c_void_p)),
        ("unlock", function()),
        ("add", function(c_int, c_uint64, c_char_p, c_uint64, c_double, c_void_p)),
        ("estimate", function(c_int, c_uint64, c_char_p, c_double, c_void_p)),
        ("add_batch", function(POINTER(Batch), c_void_p, c_void_p)),
        ("estimate_batch", function(POINTER(Batch), c_double, c_void_p)),
        ("merge", function(c_void_p)),
        ("total", function(c_double, c_void_p)),
        ("describe", ctypes.CFUNCTYPE(c_char_p, c_int)),
    )


get_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
api = Table.from_address(get_pointer(_capi.table, b"countmin._capi.table"))


@contextmanager
def acquired(sketch):
    handle = c_void_p()
    assert api.acquire(id(sketch), byref(handle)) == OK
    try:
        yield handle
    finally:
        assert api.release(handle) == OK


def batch_of(keys, counts=None, times=None):
    key_type = {"i": INT64, "u": UINT64, "V": BYTES}[keys.dtype.kind]
    fields = [len(keys), key_type, keys.itemsize]
    for array in (keys, counts, times):
        fields += [None, 0] if array is None else [array.ctypes.data, array.strides[0]]
    batch = Batch(*fields)
    batch.arrays = keys, counts, times
    return batch


def test_the_table_is_abi_1():
    assert (api.abi_version, api.size) == (1, ctypes.sizeof(Table))
    assert len({api.describe(status) for status in range(-1, 10)}) == 11


@each_class_and_packed
def test_single_keys_follow_pythons_rules(new):
    cases = [(INT64, MAX, None, -1), (UINT64, MAX, None, MAX), (UINT64, 7, None, 7)]
    cases += [(BYTES, size, b"\xff" * size, b"\xff" * size) for size in range(34)]
    cases += [(TEXT, 2, "é".encode(), "é"), (BYTES, 0, None, b"")]
    sketch, expected, result = new(), new(), c_uint64()
    with acquired(sketch) as handle:
        for *spelling, key in cases:
            assert api.add(handle, *spelling, 2, NOW, None) == OK
            assert api.add(handle, *spelling, 3, NOW, byref(result)) == OK
            assert result.value == expected.add_and_estimate(key, 5)
            assert api.estimate(handle, *spelling, NOW, byref(result)) == OK
            assert result.value == expected[key]
        assert api.total(handle, NOW, byref(result)) == OK
    assert result.value == 5 * len(cases)
    assert sketch.to_bytes() == expected.to_bytes()


@each_class_and_packed
@pytest.mark.parametrize("dtype", ["i8", "u8", "V3", "V20"])
def test_strided_batches(new, dtype):
    records = np.zeros(5000, f"u1,{dtype},u8")
    keys, counts = records["f1"][::-1], records["f2"]
    keys[:] = np.frombuffer(np.random.default_rng(0).bytes(50 * keys.itemsize) * 100, dtype)
    counts[:] = np.arange(5000) % 4
    sketch, expected, counted = new(width=30), new(width=30), c_size_t()
    estimates = np.empty(5000, np.uint64)
    with acquired(sketch) as handle:
        assert api.add_batch(handle, batch_of(keys), None, None) == OK
        expected.update(keys)
        batch = batch_of(keys, counts)
        assert api.add_batch(handle, batch, estimates.ctypes.data, byref(counted)) == OK
        assert estimates.tolist() == list(map(expected.add_and_estimate, keys, counts))
        assert api.estimate_batch(handle, batch, NOW, estimates.ctypes.data) == OK
    assert (counted.value, sketch.to_bytes()) == (5000, expected.to_bytes())
    assert np.array_equal(estimates, expected.estimate_many(keys))


def test_batches_of_spans():
    text = ctypes.create_string_buffer(b"abcdefghijklmnopqrstuvwxyz")
    spans = np.array([(ctypes.addressof(text), size) for size in range(27)] + [(0, 0)], np.uint64)
    batch, sketch = Batch(28, TEXT, SPANS, spans.ctypes.data, 16), TopK(30)
    with acquired(sketch) as handle:
        assert api.add_batch(handle, batch, None, None) == OK
        spans[-1, 1] = 1
        assert api.add_batch(handle, batch, None, None) == NULL_POINTER
    keys = [text.value[:size].decode() for size in (*range(27), 0)]
    assert sketch.to_bytes() == TopK(30, keys).to_bytes()


def test_misuse_gives_a_status_and_changes_nothing():
    sketch, out, keys = CountMinSketch({1: MAX - 1}), c_uint64(), batch_of(np.arange(2))
    before = sketch.to_bytes()
    for thing in ("text", CountMinSketch, CountMinSketch.__new__(CountMinSketch)):
        assert api.acquire(id(thing), byref(out)) == WRONG_TYPE
    with acquired(sketch) as handle, acquired(sketch) as same:
        outcomes = {
            NULL_POINTER: [
                api.acquire(None, byref(out)),
                api.acquire(id(sketch), None),
                api.release(None),
                api.lock(None, byref(out)),
                api.lock(handle, None),
                api.unlock(None),
                api.add(None, INT64, 1, None, 1, NOW, None),
                api.add(handle, BYTES, 1, None, 1, NOW, None),
                api.estimate(None, INT64, 1, None, NOW, byref(out)),
                api.estimate(handle, INT64, 1, None, NOW, None),
                api.add_batch(None, keys, None, None),
                api.add_batch(handle, None, None, None),
                api.add_batch(handle, Batch(1), None, None),
                api.estimate_batch(handle, keys, NOW, None),
                api.merge(handle, None),
                api.merge(None, handle),
                api.total(None, NOW, byref(out)),
                api.total(handle, NOW, None),
            ],
            WRONG_TYPE: [
                api.add(handle, 4, 1, None, 1, NOW, None),
                api.add_batch(handle, Batch(0, -1), None, None),
                api.unlock(handle),
            ],
            BAD_INPUT: [
                api.add(handle, BYTES, MAX, b"a", 1, NOW, None),
                api.add_batch(handle, Batch(MAX, INT64, 0, keys.keys), None, None),
            ],
            OVERFLOW: [
                api.add(handle, INT64, 1, None, 2, NOW, None),
                api.add_batch(handle, keys, None, None),
                api.add_batch(handle, batch_of(np.arange(2), np.full(2, 2**63, "u8")), None, None),
                api.merge(handle, same),
            ],
        }
        assert api.add_batch(handle, Batch(), None, None) == OK
    for status, results in outcomes.items():
        assert results == [status] * len(results)
    assert sketch.to_bytes() == before


@each_class_and_packed
def test_merge(new):
    a, b, other = filled(new(), ["a"]), filled(new(), ["a", "b"]), new(seed=1)
    expected = a + b
    with acquired(a) as first, acquired(b) as second, acquired(other) as third:
        assert (api.merge(first, second), api.merge(first, third)) == (OK, INCOMPATIBLE)
    assert a == expected


@pytest.mark.parametrize("mode", [{"conservative": True}, {"dtype": "uint8"}])
def test_other_modes(mode):
    keys, sketch = np.arange(5000) % 13, CountMinSketch(width=9, **mode)
    with acquired(sketch) as handle:
        assert api.add_batch(handle, batch_of(keys), None, None) == OK
        assert api.add(handle, INT64, 3, None, 300, NOW, None) == OK
    assert sketch == filled(CountMinSketch(keys, width=9, **mode), {3: 300})


@pytest.mark.parametrize("clock", [None, Clock(0)])
def test_a_window_takes_the_callers_time(clock):
    window, out, counted = WindowedSketch(clock=clock), c_uint64(), c_size_t()
    with acquired(window) as handle:
        for at, status in [
            (100, OK),
            (95, OK),
            (0, LATE),
            (1e6, AHEAD),
            (1e12, BAD_TIME),
            (NOW, OK),
        ]:
            assert api.add(handle, INT64, 7, None, 1, at, None) == status
        batch = batch_of(np.full(4, 7), times=np.array([120.0, 165, 50, 166]))
        assert (api.add_batch(handle, batch, None, byref(counted)), counted.value) == (LATE, 2)
        for at, count in [(NOW, 4), (175, 2), (300, 0)]:
            assert (api.estimate(handle, INT64, 7, None, at, byref(out)), out.value) == (OK, count)


def test_a_window_on_the_system_clock_is_not_moved_by_the_caller():
    window = filled(WindowedSketch(3600), [7])
    with acquired(window) as handle:
        assert api.add(handle, INT64, 7, None, 1, time.time(), None) == OK
        assert api.add(handle, INT64, 7, None, 1, time.time() + 7200, None) == AHEAD
    assert window[7] == 2


def test_a_handle_keeps_its_sketch_alive():
    sketch, handle = CountMinSketch(), c_void_p()
    reference = weakref.ref(sketch)
    assert api.acquire(id(sketch), byref(handle)) == OK
    del sketch
    gc.collect()
    assert api.add(handle, INT64, 7, None, 1, NOW, None) == OK
    assert reference()[7] == 1
    assert api.release(handle) == OK
    assert reference() is None


def test_the_lock_keeps_others_out_but_not_off_the_gil():
    sketch, locked = CountMinSketch(), c_void_p()
    with acquired(sketch) as handle:
        assert api.lock(handle, byref(locked)) == OK
        waiter = threading.Thread(target=sketch.add, args=(7,))
        waiter.start()
        waiter.join(0.05)
        estimate = c_uint64()
        assert api.add(locked, INT64, 7, None, 1, NOW, byref(estimate)) == OK
        assert (waiter.is_alive(), estimate.value) == (True, 1)
        assert api.release(handle) == api.release(locked) == api.merge(locked, locked) == WRONG_TYPE
        assert api.unlock(locked) == OK
        waiter.join()
        assert api.unlock(locked) == api.add(locked, INT64, 7, None, 1, NOW, None) == WRONG_TYPE
    assert sketch[7] == 2


@each_class
def test_c_and_python_threads_share_a_sketch(new):
    sketch, keys = new(), np.arange(100_000) % 999
    with acquired(sketch) as handle:
        in_threads(
            lambda: [api.add(handle, INT64, key, None, 1, NOW, None) for key in range(5000)],
            lambda: [api.add_batch(handle, batch_of(keys), None, None) for _ in range(5)],
            lambda: one_by_one(sketch, keys.tolist()),
        )
    expected = filled(filled(new(), np.tile(keys, 6)), range(5000))
    assert np.array_equal(sketch.table, expected.table)
