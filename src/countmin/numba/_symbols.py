"""Makes the functions of _header known to LLVM, by names that code in Numba's cache can keep."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from countmin.numba._header import ADDRESSES

for _name, _address in ADDRESSES.items():
    binding.add_symbol(f"countmin_{_name}", _address)


def function(name: str, result: Any, *arguments: Any) -> Any:
    """For compiled Python to call."""
    return types.ExternalFunction(f"countmin_{name}", result(*arguments))


def call(builder: Any, name: str, *words: Any) -> Any:
    """Emits a call of a function that takes words and returns one."""
    signature = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * len(words))
    callee = cgutils.get_or_insert_function(builder.module, signature, f"countmin_{name}")
    return builder.call(callee, words)
