"""Eight doubles that kernels treat as one number, in the processor's vector registers.

A mixture has too few clusters for the compiler to vectorise loops over them well, and it cannot
vectorise `log` or `exp` at all. `load` and `store` take a row of a C-ordered (n, WIDTH) array, or
eight neighbours of a vector. Everything here but `aligned_zeros` works only inside kernels.
"""

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import ConcreteTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import NDArray

from latentia.compute.compiled import subroutine

WIDTH = 8

Simd = Any  # in annotations

_REALS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)


class SimdType(types.Type):
    pass


SIMD = SimdType("Simd")
register_model(SimdType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _REALS))


def aligned_zeros(*shape: int) -> NDArray[np.float64]:
    """An array of shape (*shape, WIDTH) whose rows each fill one cache line."""
    size = math.prod(shape) * WIDTH
    buffer = np.zeros(size + WIDTH)
    skipped = -buffer.__array_interface__["data"][0] % 64 // 8
    return buffer[skipped : skipped + size].reshape(*shape, WIDTH)


def _all(value: float, kind: ir.VectorType = _REALS) -> ir.Constant:
    return ir.Constant(kind, [value] * WIDTH)


def _spread(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    if value.type == _REALS:
        return value
    first = builder.insert_element(_all(0.0), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _all(0, _INDICES))


def _define_operator(python_operator: Any, instruction: str) -> None:
    pairs = [(SIMD, SIMD), (SIMD, types.float64), (types.float64, SIMD)]
    cases = [SIMD(*pair) for pair in pairs]
    infer_global(python_operator)(type("Arithmetic", (ConcreteTemplate,), {"cases": cases}))

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, operands: Any) -> ir.Value:
        return getattr(builder, instruction)(*(_spread(builder, x) for x in operands), flags=_FUSE)

    for pair in pairs:
        lower_builtin(python_operator, *pair)(emit)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _elementwise(result: Any, operands: Sequence[Any], emit: Callable[..., ir.Value]) -> Any:
    """An intrinsic whose operands are vectors, or numbers that are spread across lanes."""
    signature = result(*(SIMD if kind == SIMD else types.float64 for kind in operands))
    return signature, lambda _, builder, __, values: emit(
        builder, *(_spread(builder, value) for value in values)
    )


def _row_pointer(context: Any, builder: ir.IRBuilder, kind: Any, array: Any, row: Any) -> ir.Value:
    data = context.make_array(kind)(context, builder, array).data
    start = builder.gep(data, [builder.mul(row, row.type(WIDTH if kind.ndim > 1 else 1))])
    return builder.bitcast(start, _REALS.as_pointer())


def _is_table(kind: Any) -> bool:
    return getattr(kind, "layout", None) == "C" and kind.dtype == types.float64


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_row_pointer(context, builder, table, *values), align=8)

    return (SIMD(table, types.intp), emit) if _is_table(table) else None


@intrinsic
def store(_: Any, table: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        builder.store(values[2], _row_pointer(context, builder, table, *values[:2]), align=8)
        return context.get_dummy_value()

    return (types.void(table, types.intp, SIMD), emit) if _is_table(table) else None


@intrinsic
def sparse_product(_: Any, entries: Any, first: Any, dense: Any) -> Any:
    """count * dense[index], for eight neighbours among records of two int32: (index, count)."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        half, pairs = ir.IntType(32), ir.VectorType(ir.IntType(32), 2 * WIDTH)
        start = builder.gep(
            context.make_array(entries)(context, builder, values[0]).data, [values[1]]
        )
        table, picked = context.make_array(dense)(context, builder, values[2]).data, _all(0.0)
        for k in range(WIDTH):  # on many processors, single loads beat a gather
            index = builder.load(
                builder.gep(builder.bitcast(start, half.as_pointer()), [half(2 * k)])
            )
            item = builder.load(builder.gep(table, [builder.zext(index, ir.IntType(64))]))
            picked = builder.insert_element(picked, item, half(k))
        both = builder.load(builder.bitcast(start, pairs.as_pointer()), align=4)
        counts = builder.shuffle_vector(
            both, both, ir.Constant(_INDICES, [*range(1, 2 * WIDTH, 2)])
        )
        return builder.fmul(picked, builder.sitofp(counts, _REALS))

    return (SIMD(entries, types.intp, dense), emit) if _is_table(dense) else None


@intrinsic
def lane(_: Any, value: Any, index: Any) -> Any:
    signature = types.float64(SIMD, types.intp)
    return signature, lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """The same number in every lane."""
    return _elementwise(SIMD, [value], lambda builder, x: x)


@intrinsic
def one_hot(_: Any, index: Any) -> Any:
    """1 in that lane and 0 in the others; all 0 if there is no such lane."""

    def emit(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
        places = ir.Constant(_REALS, [float(k) for k in range(WIDTH)])
        return builder.select(builder.fcmp_ordered("==", x, places), _all(1.0), _all(0.0))

    return _elementwise(SIMD, [index], emit)


@intrinsic
def add_from(_: Any, value: Any, index: Any, amount: Any) -> Any:
    """The value, with a finite amount added in every lane from `index`, which is 0 to 8, on."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        # Eight zeros and eight ones, of which any eight neighbours are one load
        steps = ir.Constant.literal_array(
            [ir.DoubleType()(float(k >= WIDTH)) for k in range(2 * WIDTH)]
        )
        table = context.insert_unique_const(builder.module, ".const.steps", steps)
        skipped = builder.sub(values[1].type(WIDTH), values[1])
        start = builder.gep(table, [cgutils.intp_t(0), skipped])
        is_reached = builder.load(builder.bitcast(start, _REALS.as_pointer()), align=8)
        return _fma(builder, is_reached, _spread(builder, values[2]), values[0])

    return SIMD(SIMD, types.int64, types.float64), emit


@intrinsic
def if_positive(_: Any, test: Any, then: Any, otherwise: Any) -> Any:
    return _elementwise(
        SIMD,
        [test, then, otherwise],
        lambda builder, x, a, b: builder.select(builder.fcmp_ordered(">", x, _all(0.0)), a, b),
    )


def _maximum(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane; b where a is NaN."""
    return _elementwise(SIMD, [a, b], _maximum)


def _fold(builder: ir.IRBuilder, x: ir.Value, combine: Callable[..., ir.Value]) -> ir.Value:
    for step in (4, 2, 1):
        partners = ir.Constant(_INDICES, [k ^ step for k in range(WIDTH)])
        x = combine(builder, x, builder.shuffle_vector(x, x, partners))
    return builder.extract_element(x, ir.IntType(32)(0))


@intrinsic
def total(_: Any, value: Any) -> Any:
    return _elementwise(types.float64, [value], lambda b, x: _fold(b, x, ir.IRBuilder.fadd))


@intrinsic
def largest(_: Any, value: Any) -> Any:
    return _elementwise(types.float64, [value], lambda b, x: _fold(b, x, _maximum))


def _running_sum(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    for step in (1, 2, 4):  # the upper half of each group gains the last sum of the lower
        sources = [k // step * step - 1 if k & step else WIDTH + k for k in range(WIDTH)]
        x = builder.fadd(x, builder.shuffle_vector(x, _all(0.0), ir.Constant(_INDICES, sources)))
    return x


@intrinsic
def running_sum(_: Any, value: Any) -> Any:
    return _elementwise(SIMD, [value], _running_sum)


@intrinsic
def count_at_most(_: Any, value: Any, limit: Any) -> Any:
    """How many lanes do not exceed the limit."""

    def emit(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
        counts, n = [], WIDTH // 2
        for first in (0, n):  # joining the two registers' bits first would take a slow shuffle
            half = ir.Constant(ir.VectorType(ir.IntType(32), n), [*range(first, first + n)])
            halves = (builder.shuffle_vector(whole, whole, half) for whole in (x, y))
            bits = builder.bitcast(builder.fcmp_ordered("<=", *halves), ir.IntType(n))
            counts.append(builder.ctpop(builder.zext(bits, ir.IntType(64))))
        return builder.add(*counts)

    return _elementwise(types.int64, [value, limit], emit)


def _fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    kind = ir.FunctionType(_REALS, [_REALS] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f64")
    return builder.call(function, [a, b, c])


def _polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
    """Estrin's scheme, whose steps do not wait on one another as Horner's do."""
    terms = [_all(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [
            _fma(builder, high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)
        ]
        terms, x = pairs + terms[2 * len(pairs) :], builder.fmul(x, x)
    return terms[0]


def _log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    bits = builder.bitcast(x, _BITS)
    root_half = struct.unpack("q", struct.pack("d", math.sqrt(0.5)))[0]
    exponent = builder.ashr(builder.sub(bits, _all(root_half, _BITS)), _all(52, _BITS))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, _all(52, _BITS))), _REALS)
    s = builder.fdiv(builder.fsub(m, _all(1.0)), builder.fadd(m, _all(1.0)))
    series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * k + 1) for k in range(10)])
    e = builder.sitofp(builder.trunc(exponent, _INDICES), _REALS)
    return _fma(builder, s, series, builder.fmul(e, _all(math.log(2))))


@intrinsic
def log(_: Any, value: Any) -> Any:
    """For positive, finite x = m 2^e: e log 2 + 2 artanh((m - 1)/(m + 1)), to full precision."""
    return _elementwise(SIMD, [value], _log)


def _exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    rounder = _all(1.5 * 2**52 + 1023)  # adding it leaves the biased exponent in the low bits
    shifted = _fma(builder, x, _all(1 / math.log(2)), rounder)
    r = _fma(builder, builder.fsub(shifted, rounder), _all(-math.log(2)), x)
    power = builder.bitcast(builder.shl(builder.bitcast(shifted, _BITS), _all(52, _BITS)), _REALS)
    series = _polynomial(builder, r, [1 / math.factorial(k) for k in range(13)])
    normal = builder.fcmp_ordered(">", x, _all(-600.0))  # tiny numbers are slow to multiply
    return builder.select(normal, builder.fmul(power, series), _all(0.0))


@intrinsic
def exp(_: Any, value: Any) -> Any:
    """For x = n log 2 + r below 700: 2^n exp(r). It is 0 below -600, and for NaN."""
    return _elementwise(SIMD, [value], _exp)


if config.DISABLE_JIT and not TYPE_CHECKING:  # intrinsics exist only in compiled code
    from latentia.compute.uncompiled import *  # noqa: F403


@subroutine
def log_gamma(x: Simd) -> Simd:
    """Stirling's series at x + 8, brought down by Gamma(x + 1) = x Gamma(x). For 0 < x < 1e38."""
    z = x + 8.0
    steps = (
        x * (x + 1.0) * ((x + 2.0) * (x + 3.0)) * ((x + 4.0) * (x + 5.0) * ((x + 6.0) * (x + 7.0)))
    )
    r = 1.0 / z
    s = r * r
    series = r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))
    return (z - 0.5) * log(z) - z + 0.5 * math.log(2 * math.pi) + series - log(steps)


@subroutine
def log_rising(x: Simd, n: float) -> Simd:
    """log x (x + 1) ... (x + n - 1), for a whole n."""
    if n > 8:
        return log_gamma(x + n) - log_gamma(x)
    product = spread(1.0)
    for step in range(int(n)):
        product *= x + step
    return log(product)
