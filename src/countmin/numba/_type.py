"""A sketch as a value in compiled code, and how long it lives."""

# Numba has no types of its own to check against.
# mypy: allow-untyped-decorators, allow-subclassing-any

from typing import Any

from numba import extending, types
from numba.core import cgutils

from countmin import __version__
from countmin._sketches.base import Sketch
from countmin.numba._header import OwnedHandle
from countmin.numba._symbols import call

# The Python wrappers of the functions in which no sketch can outlive the call.
KEEP_NO_SKETCH: set[str] = set()


class SketchType(types.Type):
    __module__ = "countmin.numba"  # Numba's caches on disk name it

    def __init__(self) -> None:
        super().__init__(f"countmin.Sketch[{__version__}]")  # so that an upgrade renews them


SKETCH = SketchType()


@extending.typeof_impl.register(Sketch)
def _typeof(_sketch: Any, _context: Any) -> Any:
    return SKETCH


@extending.register_model(SketchType)
class SketchModel(extending.models.StructModel):
    """A handle, and a reference that keeps it alive even in a generator or a jitclass."""

    def __init__(self, manager: Any, numba_type: Any) -> None:
        owner = ("owner", types.MemInfoPointer(types.voidptr))
        super().__init__(
            manager, numba_type, [owner, ("handle", types.uint64), ("state", types.uint64)]
        )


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
        state = c.pyapi.object_getattr_string(owner, "state")
        value.state = c.pyapi.long_as_ulonglong(state)
        c.pyapi.decref(state)
        value.handle = call(c.builder, "acquired", value.state)
        value.owner = c.pyapi.nrt_meminfo_new_from_pyobject(cgutils.voidptr_t(None), owner)
        c.pyapi.decref(owner)

    def after_call() -> None:
        call(c.builder, "drop_lock", value.state)
        if c.builder.function.name in KEEP_NO_SKETCH:
            # Any reference but the wrapper's was leaked by an exception. The count comes first.
            count = c.builder.bitcast(value.owner, cgutils.intp_t.as_pointer())
            c.builder.store(cgutils.intp_t(1), count)

    return extending.NativeValue(value._getvalue(), is_error=failed, cleanup=after_call)


@extending.intrinsic
def with_handle(_typing: Any, sketch: Any, handle: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        value = cgutils.create_struct_proxy(SKETCH)(context, builder, arguments[0])
        value.handle = arguments[1]
        context.nrt.incref(builder, SKETCH, value._getvalue())
        return value._getvalue()

    return SKETCH(sketch, handle), generate


def _parts(numba_type: Any) -> list[Any] | None:
    """The types of what a value holds, or None if that is not known."""
    match numba_type:
        case types.BaseTuple():
            return list(numba_type)
        case types.Optional():
            return [numba_type.type]
        case types.List() | types.ListType():
            return [numba_type.dtype]
        case types.DictType():
            return [numba_type.value_type]
        case types.ClassInstanceType():
            return list(numba_type.struct.values())
        case types.StructRef():
            return list(numba_type.field_dict.values())
        case types.Number() | types.Boolean() | types.Buffer() | types.UnicodeType():
            return []
        case types.NoneType() | types.Omitted() | types.NPDatetime() | types.NPTimedelta():
            return []
    return None


def holds_sketch(numba_type: Any) -> bool:
    return isinstance(numba_type, SketchType) or any(map(holds_sketch, _parts(numba_type) or ()))


def may_hold_sketch(numba_type: Any) -> bool:
    parts = _parts(numba_type)
    return parts is None or any(map(may_hold_sketch, parts))


def may_keep_sketch(argument_type: Any) -> bool:
    """Whether a function could store a sketch in such an argument."""
    if isinstance(argument_type, types.BaseTuple):
        return any(map(may_keep_sketch, argument_type))
    return not isinstance(argument_type, SketchType) and may_hold_sketch(argument_type)
