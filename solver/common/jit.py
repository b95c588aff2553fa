"""Numba decorators with the project's compiler options and its disk cache (`kernel_cache`)."""

from collections.abc import Callable, Iterable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted, overload_method, register_jitable

from solver.common.kernel_cache import compile_cfunc, enable_cache

# All of fast-math except the assumption that values are finite: divergence must stay visible.
_FASTMATH = {"contract", "reassoc", "arcp", "nsz", "afn"}
_OPTIONS: dict[str, Any] = {"fastmath": _FASTMATH, "error_model": "numpy"}
# `_nrt` has no public equivalent. Without it, each call updates its arrays' reference counts.
INLINE_OPTIONS: dict[str, Any] = {"_nrt": False, "forceinline": True}
_callbacks: list[Any] = []  # their machine code is freed with them, so they are kept alive


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that may allocate arrays. It releases the GIL."""
    return _create_dispatcher(function)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function for hot loops: inlined, and free of reference counting.

    It must not allocate or return arrays.
    """
    return _create_dispatcher(function, **INLINE_OPTIONS)


def inner_method[Function: Callable[..., Any]](name: str) -> Callable[[Function], Function]:
    """Let kernels call the method `name` of named tuples, compiled like an `inner_kernel`.

    The decorated function receives the Numba types of the arguments, and returns the Python
    implementation.
    """
    register: Any = overload_method
    return register(types.BaseNamedTuple, name, strict=False, jit_options=_OPTIONS | INLINE_OPTIONS)


def jitable[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call a Python function, and capture it in a cacheable closure."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def compile_callback(
    function: Callable[..., None], input_count: int, dependencies: Iterable[Callable]
) -> int:
    """Compile a C callback, and return its address for `invoke_callback`.

    A kernel that takes the address is compiled once for all callbacks.

    Parameters
    ----------
    function
        Takes `input_count` void pointers, then a pointer to its float64 output.
    input_count
        Number of input pointers.
    dependencies
        The functions from other modules that `function` captures, for the cache key.
    """
    signature = types.void(*[types.voidptr] * input_count, types.CPointer(types.float64))
    callback = compile_cfunc(function, signature, dependencies, _OPTIONS)
    _callbacks.append(callback)
    return callback.address


def _type_callback_call(_: Any, address: Any, arrays: Any) -> Any:
    """In a kernel: call the callback at `address` with a tuple of contiguous arrays."""

    def generate_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[1])
        pointers = [
            context.make_array(array_type)(context, builder, value).data
            for array_type, value in zip(arrays, values, strict=True)
        ]
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), pointers)

    return types.void(address, arrays), generate_code


invoke_callback: Callable[[int, tuple], None] = intrinsic(_type_callback_call)  # type: ignore[assignment]


def _create_dispatcher[Function: Callable[..., Any]](
    function: Function, **options: Any
) -> Function:
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    if is_jitted(dispatcher):  # not under NUMBA_DISABLE_JIT
        enable_cache(dispatcher)
    return dispatcher
