"""Calling one of many functions, chosen at run time, and compiling only those that are chosen.

A branch for each would put all of them into every caller. Here a caller has a table of addresses,
empty at first. On finding no address it asks Python, which compiles or loads that one function.
"""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from latentia.compute.compiled import program

Place = tuple[str, str, tuple[Any, ...]]  # a switch's module and name, and its arguments' types

_ADDRESS = ir.IntType(64)
_NO_BODY = 1  # in place of an address
_called: dict[Place, int] = {}  # the number of bodies


def switch(module: str, name: str, bodies: Sequence[Any], result: Any) -> Any:
    """`module.name(k, *arguments)`, for kernels, returns `bodies[k](*arguments)`.

    The bodies do not allocate, and return the Numba type `result`. For None it is zero.
    """
    if numba.config.DISABLE_JIT:
        return lambda k, *arguments: bodies[k](*arguments) if bodies[k] else 0

    def typed(_: Any, k: Any, *arguments: Any) -> Any:
        kinds = tuple(map(types.unliteral, arguments))

        def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            address = _look_up(context, builder, (module, name, kinds), len(bodies), values[0])
            passed = cgutils.unpack_tuple(builder, values[1])
            return _call(context, builder, address, result(*kinds), passed)

        return result(types.int64, types.StarArgTuple(kinds)), emit

    chosen = intrinsic(typed)
    chosen.__name__ = f"{module}.{name}/{len(bodies)}/{result}"  # what callers are filed under
    programs = {body: program(body, f"{name}_{k}") for k, body in enumerate(bodies) if body}
    chosen.programs, chosen.result = [programs.get(body) for body in bodies], result
    return chosen


def compile_other_bodies() -> None:
    """Compile every body of the switches that have been called so far."""
    for place, size in [*_called.items()]:
        for k in range(size):
            _address_of(place, k)


def _address_of(place: Place, k: int) -> int:
    module, name, kinds = place
    chosen = getattr(import_module(module), name)
    _called[place] = len(chosen.programs)
    if (body := chosen.programs[k]) is None:
        return _NO_BODY
    body.compile(chosen.result(*kinds))
    code = body.overloads[kinds]
    return int(code.library.get_pointer_to_function(code.fndesc.llvm_func_name))


def _look_up(context: Any, builder: ir.IRBuilder, place: Place, size: int, k: ir.Value) -> ir.Value:
    """Threads that both find no address store the same one."""
    table = cgutils.add_global_variable(builder.module, ir.ArrayType(_ADDRESS, size), "addresses")
    table.linkage, table.initializer = "internal", table.value_type(None)
    slot = builder.gep(table, [k.type(0), k])
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(slot))):
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        asked = [python.unserialize(python.serialize_object(x)) for x in (_address_of, place)]
        asked.append(python.long_from_longlong(k))
        answer = python.call_function_objargs(asked[0], asked[1:])
        for item in asked:
            python.decref(item)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)  # such as Ctrl-C while compiling
        builder.store(python.long_as_ulonglong(answer), slot)
        python.decref(answer)
        python.gil_release(lock)
    return builder.load(slot)


def _call(context: Any, builder: ir.IRBuilder, address: Any, signature: Any, values: Any) -> Any:
    calling, result, kinds = context.call_conv, signature.return_type, signature.args
    returned = cgutils.alloca_once(builder, context.get_value_type(result), zfill=True)
    with builder.if_then(builder.icmp_unsigned("!=", address, _ADDRESS(_NO_BODY))):
        callee = builder.inttoptr(address, calling.get_function_type(result, kinds).as_pointer())
        status, value = calling.call_function(builder, callee, result, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            calling.return_status_propagate(builder, status)
        builder.store(value, returned)
    return builder.load(returned)
