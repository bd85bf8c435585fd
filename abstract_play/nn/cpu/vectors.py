"""A vector of floats for Numba, which lives in the processor's registers.

In compiled code, `vectors(array)` has a `Vector` for every WIDTH floats of its last axis. Vectors have + - * / among
themselves and with numbers. The intrinsics exist only in compiled code.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

PROCESSOR = cpu_target.target_context.codegen().magic_tuple()  # Its system, model and features.
# A product keeps ROWS vectors of sums. They fill half of the registers, with AVX-512 or with AVX2.
ROWS, WIDTH = (8, 32) if "+avx512f" in PROCESSOR[2] else (4, 16)

type Vector = Any
FLOATS, _BITS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
MAY_FUSE = ["contract"]  # a multiplication with an addition


class _VectorType(types.Type):
    def can_convert_from(self, typing: Any, other: Any) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


VECTOR = _VectorType("Vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def repeat(builder: Any, number: Any) -> Vector:
    """For intrinsics: a vector with the float32 `number` in every lane."""
    first = builder.insert_element(FLOATS(None), number, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _BITS(None))


@lower_cast(types.Number, _VectorType)
def _from_number(context: Any, builder: Any, kind: Any, _: Any, number: Any) -> Vector:
    return repeat(builder, context.cast(builder, number, kind, types.float32))


def _define_operator(function: Callable, instruction: str) -> None:
    def signature(left: Any, right: Any) -> Any:
        return VECTOR(VECTOR, VECTOR) if VECTOR in (left, right) else None

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Vector:
        return getattr(builder, instruction)(*arguments, flags=MAY_FUSE)

    type_callable(function)(lambda context: signature)
    lower_builtin(function, _VectorType, _VectorType)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _constant(value: float) -> Vector:
    return FLOATS([value] * WIDTH)


def _larger(builder: Any, value: Vector, least: Vector) -> Vector:
    return builder.select(builder.fcmp_ordered("<", value, least), least, value)  # NaN stays NaN


@intrinsic
def repeated(typing: Any, number: Any) -> Any:
    """A vector with `number` in every lane."""
    return VECTOR(VECTOR), lambda context, builder, signature, arguments: arguments[0]


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """The larger of two vectors, lane by lane."""
    return VECTOR(VECTOR, VECTOR), lambda context, builder, signature, arguments: _larger(builder, *arguments)


@intrinsic
def where_positive(typing: Any, test: Any, vector: Any) -> Any:
    """`vector`, with zero in the lanes in which `test` is not positive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Vector:
        return builder.select(builder.fcmp_ordered(">", arguments[0], _constant(0)), arguments[1], _constant(0))

    return VECTOR(VECTOR, VECTOR), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), FLOATS])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(reduce, [ir.FloatType()(0), *arguments], fastmath=["reassoc"])

    return types.float32(VECTOR), emit


@intrinsic
def exp(typing: Any, vector: Any) -> Any:
    """2^n times a Taylor series of the rest, to 3 parts in 10^7. It stops falling and rising at -87 and 87."""

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Vector:
        def multiply_add(left: Vector, right: Vector, addend: Vector) -> Vector:
            return builder.fadd(builder.fmul(left, right, flags=MAY_FUSE), addend, flags=MAY_FUSE)

        rest = builder.fneg(
            _larger(builder, builder.fneg(_larger(builder, arguments[0], _constant(-87))), _constant(-87))
        )
        # Floats of this size are whole numbers, so the sum is rounded, and its last bits are the exponent of 2^n.
        rounding = _constant(1.5 * 2**23 + 127)
        rounded = multiply_add(rest, _constant(1 / math.log(2)), rounding)
        power = builder.bitcast(builder.shl(builder.bitcast(rounded, _BITS), _BITS([23] * WIDTH)), FLOATS)
        coarse = round(math.log(2) * 512) / 512  # so few bits that its product with n is exact
        for part in (coarse, math.log(2) - coarse):
            rest = multiply_add(builder.fsub(rounded, rounding), _constant(-part), rest)
        series = _constant(1 / math.factorial(6))
        for degree in reversed(range(6)):
            series = multiply_add(series, rest, _constant(1 / math.factorial(degree)))
        return builder.fmul(series, power)

    return VECTOR(VECTOR), emit


def array_at(context: Any, builder: Any, kind: Any, address: Any, shape: list) -> Any:
    """For intrinsics: a contiguous array in memory that something else owns."""
    array = context.make_array(kind)(context, builder)
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in reversed(shape):
        strides.insert(0, builder.mul(size, strides[0]))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides[1:], itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@intrinsic
def vectors(typing: Any, floats: Any) -> Any:
    """A view of a contiguous array of float32, whose last axis is a multiple of WIDTH."""
    kind = types.Array(VECTOR, floats.ndim, "C", aligned=False)

    def emit(context: Any, builder: Any, signature: Any, arguments: list) -> Any:
        array = context.make_array(floats)(context, builder, *arguments)
        *shape, last = cgutils.unpack_tuple(builder, array.shape)
        address = builder.ptrtoint(array.data, cgutils.intp_t)
        return array_at(context, builder, kind, address, [*shape, builder.udiv(last, last.type(WIDTH))])

    return (kind(floats), emit) if floats.dtype == types.float32 and floats.layout == "C" else None
