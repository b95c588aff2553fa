"""The inner sum of spline sampling, in explicit SIMD instructions: Numba does not vectorise it."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from solver.common.jit import INLINE_OPTIONS

Weights = tuple[float, ...]


def sum_weighted_vectors(
    values: np.ndarray,
    first: int,
    strides: tuple[int, int],
    outer: Weights,
    inner: Weights,
    zero: Weights,
) -> Weights:
    """Return a tensor-product weighted sum of short float32 vectors, in double precision.

    This body is the reference. Kernels use `_type_simd_sum`, which does not check its indices.

    Parameters
    ----------
    values
        Flat float32 array. Vector (k, i) starts at `first + k * strides[0] + i * strides[1]`.
    first, strides
        In elements.
    outer, inner
        Vector (k, i) has the weight `outer[k] * inner[i]`.
    zero
        A tuple of zeros, whose length fixes that of the vectors at compile time.
    """
    total = np.array(zero)
    for k, i in np.ndindex(len(outer), len(inner)):
        start = first + k * strides[0] + i * strides[1]
        total += outer[k] * inner[i] * values[start : start + len(zero)].astype(float)
    return tuple(total)


def _type_simd_sum(
    _: Any, values: Any, first: Any, strides: Any, outer: Any, inner: Any, zero: Any
) -> Any:
    """Return the signature of `sum_weighted_vectors`, and a generator of its LLVM vector code."""
    float_vector, double_vector = (
        ir.VectorType(element(), zero.count) for element in (ir.FloatType, ir.DoubleType)
    )
    lanes = [ir.IntType(32)(n) for n in range(zero.count)]

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        steps, *weights = (cgutils.unpack_tuple(builder, each) for each in arguments[2:5])

        def emit_sum(axis: int, pointer: Any) -> Any:
            if axis == len(steps):
                vector = builder.load(builder.bitcast(pointer, float_vector.as_pointer()), align=4)
                return builder.fpext(vector, double_vector)
            total = None
            for weight in weights[axis]:
                broadcast = double_vector(None)
                for lane in lanes:
                    broadcast = builder.insert_element(broadcast, weight, lane)
                term = builder.fmul(broadcast, emit_sum(axis + 1, pointer), flags=["contract"])
                total = builder.fadd(total, term, flags=["contract"]) if total else term
                pointer = builder.gep(pointer, [steps[axis]])
            return total

        total = emit_sum(0, builder.gep(data, [arguments[1]]))
        return context.make_tuple(builder, zero, [builder.extract_element(total, n) for n in lanes])

    strides_type = types.UniTuple(types.int64, 2)
    return zero(values, types.int64, strides_type, outer, inner, zero), generate_code


_simd_sum: Any = intrinsic(_type_simd_sum)


@overload(sum_weighted_vectors, strict=False, jit_options=INLINE_OPTIONS)  # type: ignore[arg-type]
def _overload_sum(*_: Any) -> Any:
    return lambda values, first, strides, outer, inner, zero: _simd_sum(
        values, first, strides, outer, inner, zero
    )
