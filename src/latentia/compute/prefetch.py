"""A hint to the processor that an array's entry will soon be read."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload


def prefetch(array: Any, offset: int) -> None:
    """`offset` counts items from the start of the array. It cannot fault, even out of bounds."""


@intrinsic
def _llvm_prefetch(_: Any, array: Any, offset: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        for_reading, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [address, for_reading, into_all_caches, as_data])
        return context.get_dummy_value()

    return types.void(array, types.int64), build


@overload(prefetch, jit_options={"_nrt": False, "forceinline": True}, strict=False)
def _compiled_prefetch(array: Any, offset: Any) -> Any:
    return lambda array, offset: _llvm_prefetch(array, offset)
