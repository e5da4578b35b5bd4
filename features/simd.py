"""16-lane SIMD vectors for kernels: the channels of one cell, or one feature response of 16 windows.

Numba vectorises only long loops, so these operations emit portable LLVM vector instructions. An `offset` is an index
into the flattened array. Numba's cache does not detect changes in this file: clear it after editing.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from sitecascade.core.jit import intrinsic

LANES = 16
_INT = ir.IntType(32)


class _VectorType(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        super().__init__(name)
        self.vector = ir.VectorType(element, LANES)


_INTEGERS = _VectorType("Integers", _INT)
_FLOATS = _VectorType("Floats", ir.FloatType())
register_model(_VectorType)(
    lambda manager, vector_type: models.PrimitiveModel(manager, vector_type, vector_type.vector)
)


def _get_vector_type(number: types.Type) -> _VectorType:
    return _FLOATS if isinstance(number, types.Float) else _INTEGERS


def _emit_address(
    context: Any, builder: Any, array_type: Any, array: Any, offset: Any, count: int = LANES
) -> tuple[Any, Any]:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer()), vector


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Load 16 values from `offset`. Unsigned integers narrower than 32 bits are zero-extended."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.load(_emit_address(context, builder, array, *arguments)[0], align=1)
        return values if array.dtype.bitwidth == 32 else builder.zext(values, _INTEGERS.vector)

    return _get_vector_type(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector_value: Any) -> Any:
    """Store 16 values at `offset`, truncated to the array's integer type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, vector = _emit_address(context, builder, array, *arguments[:2])
        builder.store(
            arguments[2] if vector == vector_value.vector else builder.trunc(arguments[2], vector), address, align=1
        )

    return types.void(array, types.intp, vector_value), generate


@intrinsic
def broadcast(_: Any, number: Any) -> Any:
    """Return `number` in every lane, as int32 or float32."""
    vector_type = _get_vector_type(number)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(vector_type.vector(None), arguments[0], _INT(0))
        return builder.shuffle_vector(first, first, _INTEGERS.vector(None))

    return vector_type(types.float32 if vector_type is _FLOATS else types.int32), generate


@intrinsic
def as_floats(_: Any, vector_value: Any) -> Any:
    """Convert int32 lanes to float32."""
    return _FLOATS(_INTEGERS), lambda context, builder, signature, values: builder.sitofp(values[0], _FLOATS.vector)


@intrinsic
def compare_greater_equal(_: Any, vector_value: Any, threshold: Any) -> Any:
    """Return a bit mask of the lanes where `vector_value >= threshold`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compare = builder.fcmp_ordered if vector_value is _FLOATS else builder.icmp_signed
        return builder.zext(builder.bitcast(compare(">=", *arguments), ir.IntType(LANES)), ir.IntType(64))

    return types.int64(vector_value, threshold), generate


@intrinsic
def select(_: Any, vector_value: Any, threshold: Any, below: Any, otherwise: Any) -> Any:
    """Return `below` in the integer lanes where `vector_value < threshold`, and `otherwise` in the others."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.icmp_signed("<", *arguments[:2]), *arguments[2:])

    return below(vector_value, threshold, below, otherwise), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Return the number of set bits."""
    return types.int64(types.int64), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@intrinsic
def transpose(_: Any, source: Any, start: Any, target: Any, offset: Any, stride: Any) -> Any:
    """Transpose the 16x16 int32 block at `start` into rows of `target` that begin at `offset`, `stride` apart.

    It works on 8x8 quadrants, which fit into the registers of any CPU.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source_array, first, target_array, origin, row_stride = arguments
        for top, left in (0, 0), (0, 8), (8, 0), (8, 8):
            offsets = [builder.add(first, first.type((top + i) * LANES + left)) for i in range(8)]
            rows = [
                builder.load(_emit_address(context, builder, source, source_array, row_offset, 8)[0], align=1)
                for row_offset in offsets
            ]
            for i, row in enumerate(_emit_transpose_8x8(builder, rows)):
                row_offset = builder.add(
                    builder.add(origin, origin.type(top)), builder.mul(row_stride, row_stride.type(left + i))
                )
                builder.store(row, _emit_address(context, builder, target, target_array, row_offset, 8)[0], align=1)

    return types.void(source, types.intp, target, types.intp, types.intp), generate


def _emit_transpose_8x8(builder: Any, rows: list) -> list:
    """Transpose by swapping the off-diagonal blocks of size 1, 2 and 4."""
    for size in 1, 2, 4:
        upper = ir.VectorType(_INT, 8)([8 + j - size if j & size else j for j in range(8)])
        lower = ir.VectorType(_INT, 8)([8 + j if j & size else j + size for j in range(8)])
        rows = [builder.shuffle_vector(rows[i & ~size], rows[i | size], lower if i & size else upper) for i in range(8)]
    return rows


def _overload_operator(operation: Callable, for_integers: str, for_floats: str = "") -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        instruction = for_floats if left is _FLOATS else for_integers
        return left(left, right), lambda context, builder, signature, pair: getattr(builder, instruction)(*pair)

    overload(operation)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _VectorType) and a is b else None)


_overload_operator(operator.add, "add", "fadd")
_overload_operator(operator.sub, "sub", "fsub")
_overload_operator(operator.mul, "mul", "fmul")
_overload_operator(operator.rshift, "lshr")
