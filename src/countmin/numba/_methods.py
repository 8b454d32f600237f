"""A sketch's methods in compiled code."""

# Numba has no types of its own to check against.
# mypy: allow-untyped-decorators

import math
from typing import Any

import numpy as np
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError

from countmin import IncompatibleSketchError, LateEventError
from countmin.numba._header import (
    BATCH_SIZE,
    BYTES,
    INCOMPATIBLE,
    INT64,
    LATE,
    MESSAGES,
    NO_MEMORY,
    NOW,
    OVERFLOW,
    TEXT,
    UINT64,
)
from countmin.numba._symbols import function
from countmin.numba._type import SketchType, with_handle
from countmin.numba._unwinding import raise_or_defer

BAD_COUNT, TOO_LARGE = -1, -2  # statuses of our own
CLASSES = {
    OVERFLOW: OverflowError,
    INCOMPATIBLE: IncompatibleSketchError,
    NO_MEMORY: MemoryError,
    LATE: LateEventError,
}
ERRORS = {
    **{status: (CLASSES.get(status, ValueError), text) for status, text in enumerate(MESSAGES)},
    BAD_COUNT: (ValueError, "a count must be a whole number, and not negative"),
    TOO_LARGE: (OverflowError, 'the count is 2**63 or more, so ask for it with dtype="uint64"'),
}


_int, _word, _time = types.intc, types.uint64, types.float64  # pointers are passed as words
_lock = function("lock", _int, _word, _word, _word)
_unlock = function("unlock", _int, _word, _word)
_add = function("add", _int, _word, _int, _word, _word, _word, _time, _word)
_estimate = function("estimate", _int, _word, _int, _word, _word, _time, _word)
_merge = function("merge", _int, _word, _word)
_total = function("total", _int, _word, _time, _word)
_add_batch = function("add_batch", _int, _word, _word, _word, _word)
_estimate_batch = function("estimate_batch", _int, _word, _word, _time, _word)
_write_utf8 = function("write_utf8", _word, _word, _word, _word, _word)


# Memory


@extending.intrinsic
def _word_on_stack(_typing: Any) -> Any:
    """The address of a zeroed word."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        word = cgutils.alloca_once(builder, cgutils.intp_t, zfill=True)
        return builder.ptrtoint(word, cgutils.intp_t)

    return _word(), generate


@extending.intrinsic
def _load(_typing: Any, _address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], cgutils.intp_t.as_pointer()))

    return _word(_word), generate


@extending.intrinsic
def _address(_typing: Any, holder: Any) -> Any:
    """Where a string's, a bytes object's or an array's data starts."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = cgutils.create_struct_proxy(holder)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, cgutils.intp_t)

    return _word(holder), generate


@extending.intrinsic
def _keep(_typing: Any, value: Any) -> Any:
    """Numba frees a value after its last use, and an address taken from it is no use."""
    return types.none(value), lambda context, *_: context.get_dummy_value()


# Failures and results


@extending.intrinsic
def _raise_or_defer(_typing: Any, _status: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        python, exception = context.get_python_api(builder), None
        for status, (error, message) in ERRORS.items():
            this = python.serialize_object((error, (message,), None))
            matches = builder.icmp_signed("==", arguments[0], arguments[0].type(status))
            exception = builder.select(matches, this, exception or this)
        raise_or_defer(context, builder, exception)
        return context.get_dummy_value()

    return types.none(_int), generate


@extending.register_jitable
def _fail(status: Any) -> None:
    """In a parallel loop this returns."""
    _raise_or_defer(status)


@extending.register_jitable(inline="always")
def _check(status: Any) -> None:
    if status:
        _fail(status)


@extending.register_jitable
def _signed(word: Any) -> Any:
    """Counts are signed unless asked otherwise, so that a difference of two does not wrap."""
    if np.int64(word) >= 0:
        return np.int64(word)
    _fail(TOO_LARGE)
    return 0


@extending.register_jitable
def _unsigned(word: Any) -> Any:
    return word


def _is_signed(dtype: Any) -> bool:
    if isinstance(dtype, types.DTypeSpec):
        dtype = dtype.dtype
    name = str(getattr(dtype, "literal_value", getattr(dtype, "value", dtype)))
    if name not in ("int64", "uint64"):
        raise TypingError(f'dtype must be the constant "int64" or "uint64", not {name}')
    return name == "int64"


# Single keys


def _spell(key: Any) -> Any:
    """(key type, word, data, what owns the data), in compiled code."""


@extending.overload(_spell)
def _spell_for(key: Any) -> Any:
    if isinstance(key, types.Integer | types.Boolean):
        key_type = INT64 if getattr(key, "signed", True) else UINT64

        def spell_integer(key: Any) -> Any:
            return key_type, np.uint64(key), np.uint64(0), key

        return spell_integer
    if isinstance(key, types.Buffer) and (key.dtype, key.ndim, key.layout) == (types.uint8, 1, "C"):

        def spell_bytes(key: Any) -> Any:
            return BYTES, np.uint64(len(key)), _address(key), key

        return spell_bytes
    if isinstance(key, types.UnicodeType):

        def spell_text(key: Any) -> Any:
            if key._is_ascii:
                return TEXT, np.uint64(len(key)), _address(key), (key, None)
            text = np.empty(4 * len(key), np.uint8)
            size = _write_utf8(_address(key), key._kind, len(key), _address(text))
            return TEXT, size, _address(text), (key, text)

        return spell_text
    raise TypingError(
        f"a key in compiled code is an integer, a str, bytes or a contiguous uint8 array, not {key}"
    )


@extending.register_jitable(inline="always")
def _add_key(sketch: Any, key: Any, count: Any, at: Any, estimate: Any) -> None:
    status = BAD_COUNT
    if count >= 0 and np.uint64(count) == count:
        key_type, word, data, owner = _spell(key)
        status = _add(sketch._handle, key_type, word, data, np.uint64(count), at, estimate)
        _keep(owner)
    _check(status)


@extending.overload_method(SketchType, "add")
def _add_method(sketch: Any, key: Any, count: Any = 1, at: Any = NOW) -> Any:
    def add(sketch: Any, key: Any, count: Any = 1, at: Any = NOW) -> None:
        _add_key(sketch, key, count, at, 0)

    return add


@extending.overload_method(SketchType, "add_and_estimate")
def _add_and_estimate_method(
    sketch: Any, key: Any, count: Any = 1, at: Any = NOW, dtype: Any = "int64"
) -> Any:
    convert = _signed if _is_signed(dtype) else _unsigned

    def add_and_estimate(
        sketch: Any, key: Any, count: Any = 1, at: Any = NOW, dtype: Any = "int64"
    ) -> Any:
        estimate = _word_on_stack()
        _add_key(sketch, key, count, at, estimate)
        return convert(_load(estimate))

    return add_and_estimate


@extending.overload_method(SketchType, "estimate")
def _estimate_method(sketch: Any, key: Any, at: Any = NOW, dtype: Any = "int64") -> Any:
    convert = _signed if _is_signed(dtype) else _unsigned

    def estimate(sketch: Any, key: Any, at: Any = NOW, dtype: Any = "int64") -> Any:
        result = _word_on_stack()
        key_type, word, data, owner = _spell(key)
        status = _estimate(sketch._handle, key_type, word, data, at, result)
        _keep(owner)
        _check(status)
        return convert(_load(result))

    return estimate


# Batches and whole sketches


@extending.register_jitable
def _batch(keys: Any, key_type: Any) -> Any:
    """A countmin_batch, field by field."""
    fields = np.zeros(BATCH_SIZE // 8, np.int64)
    fields[0], fields[1] = len(keys), key_type
    fields[3], fields[4] = _address(keys), keys.strides[0]
    return fields


def _key_type_of(keys: Any) -> Any:
    if isinstance(keys, types.Array) and keys.ndim == 1 and keys.dtype in (types.int64, _word):
        return INT64 if keys.dtype.signed else UINT64
    raise TypingError(f"a batch in compiled code is an int64 or uint64 array, not {keys}")


@extending.overload_method(SketchType, "update")
def _update_method(sketch: Any, keys: Any, at: Any = NOW) -> Any:
    key_type = _key_type_of(keys)

    def update(sketch: Any, keys: Any, at: Any = NOW) -> None:
        batch, times = _batch(keys, key_type), np.full(1, at, np.float64)
        if not math.isnan(at):
            batch[7] = _address(times)
        status = _add_batch(sketch._handle, _address(batch), 0, 0)
        _keep((batch, times, keys))
        _check(status)

    return update


@extending.overload_method(SketchType, "estimate_many")
def _estimate_many_method(sketch: Any, keys: Any, at: Any = NOW, dtype: Any = "int64") -> Any:
    key_type = _key_type_of(keys)
    signed = _is_signed(dtype)
    result_type = np.int64 if signed else np.uint64

    def estimate_many(sketch: Any, keys: Any, at: Any = NOW, dtype: Any = "int64") -> Any:
        batch, estimates = _batch(keys, key_type), np.empty(len(keys), result_type)
        status = _estimate_batch(sketch._handle, _address(batch), at, _address(estimates))
        _keep((batch, keys))
        if signed and not status:
            bits = np.int64(0)
            for i in range(len(estimates)):
                bits |= np.int64(estimates[i])
            status = TOO_LARGE if bits < 0 else 0
        if status:
            estimates.fill(0)
            _fail(status)
        return estimates

    return estimate_many


@extending.overload_method(SketchType, "total")
def _total_method(sketch: Any, at: Any = NOW, dtype: Any = "int64") -> Any:
    convert = _signed if _is_signed(dtype) else _unsigned

    def total(sketch: Any, at: Any = NOW, dtype: Any = "int64") -> Any:
        result = _word_on_stack()
        _check(_total(sketch._handle, at, result))
        return convert(_load(result))

    return total


@extending.overload_method(SketchType, "merge")
def _merge_method(sketch: Any, other: Any) -> Any:
    def merge(sketch: Any, other: Any) -> None:
        _check(_merge(sketch._handle, other._handle))

    return merge


@extending.overload_method(SketchType, "lock")
def _lock_method(sketch: Any) -> Any:
    def lock(sketch: Any) -> Any:
        locked = _word_on_stack()
        _check(_lock(sketch._state, sketch._handle, locked))
        return with_handle(sketch, _load(locked))

    return lock


@extending.overload_method(SketchType, "unlock")
def _unlock_method(sketch: Any) -> Any:
    def unlock(sketch: Any) -> None:
        _check(_unlock(sketch._state, sketch._handle))

    return unlock
