"""Importing this lets `@njit` functions take any of the three sketches as an argument.

Their methods compile to calls of the C API, so they need no GIL. docs/embedding.md lists them.
"""

# Numba has no types of its own to check against.
# mypy: allow-untyped-decorators, allow-subclassing-any

import math
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils
from numba.core.errors import TypingError

from countmin import IncompatibleSketchError, LateEventError
from countmin._sketches.base import Sketch
from countmin.numba._header import (
    ADDRESSES,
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
    OwnedHandle,
)

__all__: list[str] = []


def _function(name: Any, result: Any, *arguments: Any) -> Any:
    binding.add_symbol(f"countmin_{name}", ADDRESSES[name])
    return types.ExternalFunction(f"countmin_{name}", result(*arguments))


_int, _word, _time = types.intc, types.uint64, types.float64  # pointers are passed as words
_lock = _function("lock", _int, _word, _word, _word)
_unlock = _function("unlock", _int, _word)
_add = _function("add", _int, _word, _int, _word, _word, _word, _time, _word)
_estimate = _function("estimate", _int, _word, _int, _word, _word, _time, _word)
_merge = _function("merge", _int, _word, _word)
_total = _function("total", _int, _word, _time, _word)
_add_batch = _function("add_batch", _int, _word, _word, _word, _word)
_estimate_batch = _function("estimate_batch", _int, _word, _word, _time, _word)
_write_utf8 = _function("write_utf8", _word, _word, _word, _word, _word)


# The type


class SketchType(types.Type):
    def __init__(self) -> None:
        super().__init__("countmin.Sketch")


SKETCH = SketchType()


@extending.typeof_impl.register(Sketch)
def _typeof(_sketch: Any, _context: Any) -> Any:
    return SKETCH


@extending.register_model(SketchType)
class SketchModel(extending.models.StructModel):
    """A handle, and a reference that keeps it alive even in a generator or a jitclass."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        members = [
            ("owner", types.MemInfoPointer(types.voidptr)),
            ("handle", _word),
            ("state", _word),
        ]
        super().__init__(manager, numba_type, members)


extending.make_attribute_wrapper(SketchType, "handle", "_handle")
extending.make_attribute_wrapper(SketchType, "state", "_state")


@extending.unbox(SketchType)
def _unbox(numba_type: Any, sketch: Any, c: Any) -> Any:
    value = cgutils.create_struct_proxy(numba_type)(c.context, c.builder)
    acquire = c.pyapi.unserialize(c.pyapi.serialize_object(OwnedHandle))
    owner = c.pyapi.call_function_objargs(acquire, [sketch])
    c.pyapi.decref(acquire)
    failed = cgutils.is_null(c.builder, owner)
    with c.builder.if_then(c.builder.not_(failed)):
        address = c.pyapi.object_getattr_string(owner, "address")
        value.handle = c.pyapi.long_as_ulonglong(address)
        c.pyapi.decref(address)
        state = c.pyapi.object_getattr_string(owner, "state")
        value.state = c.pyapi.long_as_ulonglong(state)
        c.pyapi.decref(state)
        value.owner = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), owner)

    def after_call() -> None:
        c.pyapi.decref(c.pyapi.call_method(owner, "unlock"))
        c.pyapi.decref(owner)

    return extending.NativeValue(value._getvalue(), is_error=failed, cleanup=after_call)


@extending.intrinsic
def _with_handle(_typing: Any, sketch: Any, handle: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        value = cgutils.create_struct_proxy(SKETCH)(context, builder, arguments[0])
        value.handle = arguments[1]
        context.nrt.incref(builder, SKETCH, value._getvalue())
        return value._getvalue()

    return SKETCH(sketch, handle), generate


# Memory


@extending.intrinsic
def _words_on_stack(_typing: Any) -> Any:
    """The address of nine zeroed words, which is the size of a countmin_batch."""

    def generate(_context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        words = cgutils.alloca_once(builder, ir.ArrayType(cgutils.intp_t, 9), zfill=True)
        return builder.ptrtoint(words, cgutils.intp_t)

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


@extending.register_jitable
def _check(status: Any) -> None:
    if status == OVERFLOW:
        raise OverflowError(MESSAGES[OVERFLOW])
    if status == INCOMPATIBLE:
        raise IncompatibleSketchError(MESSAGES[INCOMPATIBLE])
    if status == NO_MEMORY:
        raise MemoryError(MESSAGES[NO_MEMORY])
    if status == LATE:
        raise LateEventError(MESSAGES[LATE])
    if status:
        raise ValueError(MESSAGES[status])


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
    if not (count >= 0 and np.uint64(count) == count):
        raise ValueError("a count must be a whole number, and not negative")
    key_type, word, data, owner = _spell(key)
    status = _add(sketch._handle, key_type, word, data, np.uint64(count), at, estimate)
    _keep(owner)
    if status:
        _check(status)


@extending.overload_method(SketchType, "add")
def _add_method(sketch: Any, key: Any, count: Any = 1, at: Any = NOW) -> Any:
    def add(sketch: Any, key: Any, count: Any = 1, at: Any = NOW) -> None:
        _add_key(sketch, key, count, at, 0)

    return add


@extending.overload_method(SketchType, "add_and_estimate")
def _add_and_estimate_method(sketch: Any, key: Any, count: Any = 1, at: Any = NOW) -> Any:
    def add_and_estimate(sketch: Any, key: Any, count: Any = 1, at: Any = NOW) -> Any:
        estimate = _words_on_stack()
        _add_key(sketch, key, count, at, estimate)
        return _load(estimate)

    return add_and_estimate


@extending.overload_method(SketchType, "estimate")
def _estimate_method(sketch: Any, key: Any, at: Any = NOW) -> Any:
    def estimate(sketch: Any, key: Any, at: Any = NOW) -> Any:
        result = _words_on_stack()
        key_type, word, data, owner = _spell(key)
        status = _estimate(sketch._handle, key_type, word, data, at, result)
        _keep(owner)
        if status:
            _check(status)
        return _load(result)

    return estimate


# Batches and whole sketches


@extending.register_jitable
def _batch(keys: Any, key_type: Any) -> Any:
    """A countmin_batch, field by field."""
    fields = np.zeros(9, np.int64)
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
def _estimate_many_method(sketch: Any, keys: Any, at: Any = NOW) -> Any:
    key_type = _key_type_of(keys)

    def estimate_many(sketch: Any, keys: Any, at: Any = NOW) -> Any:
        batch, estimates = _batch(keys, key_type), np.empty(len(keys), np.uint64)
        status = _estimate_batch(sketch._handle, _address(batch), at, _address(estimates))
        _keep((batch, keys))
        _check(status)
        return estimates

    return estimate_many


@extending.overload_method(SketchType, "total")
def _total_method(sketch: Any, at: Any = NOW) -> Any:
    def total(sketch: Any, at: Any = NOW) -> Any:
        result = _words_on_stack()
        _check(_total(sketch._handle, at, result))
        return _load(result)

    return total


@extending.overload_method(SketchType, "merge")
def _merge_method(sketch: Any, other: Any) -> Any:
    def merge(sketch: Any, other: Any) -> None:
        _check(_merge(sketch._handle, other._handle))

    return merge


@extending.overload_method(SketchType, "lock")
def _lock_method(sketch: Any) -> Any:
    def lock(sketch: Any) -> Any:
        locked = _words_on_stack()
        _check(_lock(sketch._state, sketch._handle, locked))
        return _with_handle(sketch, _load(locked))

    return lock


@extending.overload_method(SketchType, "unlock")
def _unlock_method(sketch: Any) -> Any:
    def unlock(sketch: Any) -> None:
        _check(_unlock(sketch._handle))

    return unlock
