"""Exceptions that leak nothing, and that get out of a parallel loop.

A compiled function raises by returning a status, without releasing its variables. If it is the body
of a parallel loop, nobody looks at the status. Numba has no extension point for either, so this
module wraps the step that turns a function into LLVM's form, and alters only functions that have a
sketch among their variables.

Numba's optimiser relies on the leak: it drops pairs of reference counts across a block that is
marked as raising. Releasing a variable after such a block would free it twice. So we unmark the
function's own raises and give them a status of their own, and release variables on that one alone.
"""

# mypy: allow-untyped-decorators

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, lowering
from numba.core.ir import Assign
from numba.core.unsafe import eh
from numba.parfors.parfor import Parfor

from countmin.numba._symbols import call
from countmin.numba._type import (
    KEEP_NO_SKETCH,
    SKETCH,
    holds_sketch,
    may_hold_sketch,
    may_keep_sketch,
)

UNMARKED = callconv.errcode_t(callconv.FIRST_USEREXC + 1)  # Numba takes it for any other exception
# A loop body's added argument: where to keep an exception. Numba would alter an underscore.
SLOT = "countminLoopFailure"
WORD = cgutils.intp_t


def raise_or_defer(context: Any, builder: Any, exception: Any) -> None:
    """In a parallel loop the code goes on, and the loop raises the exception when it ends."""
    deferred = call(builder, "defer", builder.ptrtoint(exception, WORD))
    with builder.if_then(cgutils.is_null(builder, deferred)):
        status = context.call_conv._get_return_status(builder, UNMARKED, exception)
        context.call_conv.return_status_propagate(builder, status)


def _lower_loop(lower: Any, lower_inst: Any, loop: Any) -> None:
    builder = lower.builder
    slot = cgutils.alloca_once_value(builder, callconv.excinfo_ptr_t(None))
    lower.storevar(builder.ptrtoint(slot, WORD), SLOT)
    loop.params = {*loop.params, SLOT}
    lower_inst(loop)
    exception = builder.load(slot)
    with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, exception)):
        raise_or_defer(lower.context, builder, exception)


def _expressions(lower: Any, op: str) -> list[Any]:
    return [found for block in lower.blocks.values() for found in block.find_exprs(op)]


def _catches(lower: Any) -> bool:
    called = (lower.typeof(found.func.name) for found in _expressions(lower, "call"))
    return lower.context.typing_context.resolve_value_type(eh.mark_try_block) in called


def _merge_returns(lower: Any) -> Any:
    """Sends every return to one new block, leaves the builder there, and gives the status."""
    builder = lower.builder
    returning = [block for block in lower.function.blocks if isinstance(block.terminator, ir.Ret)]
    last = builder.append_basic_block("leave")
    builder.position_at_end(last)
    status = builder.phi(callconv.errcode_t)
    for block in returning:
        code = block.instructions.pop().return_value
        block.terminator = None
        status.add_incoming(code, block)
        ir.IRBuilder(block).branch(last)
    return status


def _variables(lower: Any) -> list[tuple[Any, Any]]:
    """Each one's type and place, but not a parallel loop's own, which only borrow their values."""
    statements = [statement for block in lower.blocks.values() for statement in block.body]
    loops = [each for each in statements if isinstance(each, Parfor)]
    statements += [statement for loop in loops for statement in loop.init_block.body]
    names = {each.target.name for each in statements if isinstance(each, Assign)}
    return [(lower.typeof(name), slot) for name, slot in lower.varmap.items() if name in names]


def _release_on_exceptions(lower: Any) -> None:
    builder = lower.builder
    locks = any(found.attr == "lock" for found in _expressions(lower, "getattr"))
    variables = _variables(lower)
    for block in list(lower.function.blocks):
        for instruction in block.instructions:
            instruction.metadata.pop("numba_exception_output", None)
        if not isinstance(block.terminator, ir.Ret):
            continue
        status = block.terminator.return_value
        if isinstance(status, ir.Constant):
            if status.constant < callconv.FIRST_USEREXC:
                continue
            status = UNMARKED
        block.instructions.pop()
        block.terminator = None
        builder.position_at_end(block)
        for numba_type, slot in variables:  # a variable that is not live is all zeros
            if locks and numba_type == SKETCH:
                sketch = cgutils.create_struct_proxy(SKETCH)(lower.context, builder, ref=slot)
                call(builder, "unlock_if_held", sketch.state, sketch.handle)
        with builder.if_then(builder.icmp_signed("==", status, UNMARKED)):
            if lower.generator_info:  # it is finished, as it would be in Python
                place = lower.genlower.resume_index_ptr
                builder.store(place.type.pointee(-1), place)
            for numba_type, slot in variables:
                lower.decref(numba_type, builder.load(slot))
        builder.ret(status)


def _defer_while_running(lower: Any, entry: Any, slot: Any, is_loop_body: bool) -> None:
    builder = lower.builder
    builder.position_at_end(entry)
    before = call(builder, "defer_to", slot)
    status = _merge_returns(lower)
    if is_loop_body:  # it gives up its share of the loop, so the loop must say why
        raised = builder.icmp_signed(">=", status, callconv.RETCODE_USEREXC)
        with builder.if_then(raised):
            exception = builder.load(lower.call_conv._get_excinfo_argument(lower.function))
            call(builder, "defer", builder.ptrtoint(exception, WORD))
        status = builder.select(raised, callconv.RETCODE_NONE, status)
    call(builder, "defer_to", before)
    builder.ret(status)


def _lower_function_body(lower: Any) -> Any:
    described = lower.fndesc
    if SLOT not in described.args and not any(map(holds_sketch, described.typemap.values())):
        return _numbas_lower_function_body(lower)

    def lower_inst(instruction: Any) -> None:
        if isinstance(instruction, Parfor):
            _lower_loop(lower, numbas_lower_inst, instruction)
        else:
            numbas_lower_inst(instruction)

    numbas_lower_inst, lower.lower_inst = lower.lower_inst, lower_inst
    if SLOT not in described.typemap:
        described.typemap[SLOT] = types.uintp
    lower._singly_assigned_vars.clear()  # so that every variable has a place on the stack
    entry = _numbas_lower_function_body(lower)
    del lower.lower_inst
    _release_on_exceptions(lower)
    if lower.generator_info:
        return entry

    if not may_hold_sketch(described.restype) and not any(map(may_keep_sketch, described.argtypes)):
        KEEP_NO_SKETCH.add(described.llvm_cpython_wrapper_name)
    if SLOT in described.args:
        slot = lower.fnargs[described.args.index(SLOT)]
        _defer_while_running(lower, entry, slot, is_loop_body=True)
    elif _catches(lower):  # even in a parallel loop, it must get its exceptions at once
        _defer_while_running(lower, entry, WORD(0), is_loop_body=False)
    return entry


_numbas_lower_function_body = lowering.Lower.lower_function_body
lowering.Lower.lower_function_body = _lower_function_body
