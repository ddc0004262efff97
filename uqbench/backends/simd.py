"""A vector of floats for Numba's kernels, which LLVM keeps in one register of any CPU.

Numba's own vectoriser cannot keep several sums in registers across a loop, and so reaches about
half of the speed. Indices count floats in a one-dimensional array, and are not checked.

Numba's cache notices edits only to a kernel's own file, so touch that file after editing this one.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from llvmlite import ir
from numba import extending, types

LANES = 16 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 8

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{LANES}")


vector = VectorType()


@extending.register_model(VectorType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)  # type: ignore[no-untyped-call]


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _repeated(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """`array[index : index + LANES]`"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return vector(array, types.intp), generate


@_intrinsic
def store(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index : index + LANES] = value`"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, vector), generate


@_intrinsic
def broadcast(typing_context: Any, array: Any, index: Any) -> Any:
    """`array[index]` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeated(builder, builder.load(_address(context, builder, signature, arguments)))

    return vector(array, types.intp), generate


@_intrinsic
def full(typing_context: Any, value: Any) -> Any:
    """`value` in every lane."""
    return vector(types.float32), lambda _, builder, __, given: _repeated(builder, given[0])


def _selection(comparison: str) -> Any:
    @_intrinsic
    def select(typing_context: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, *given[:2]), *given[2:])

        return vector(vector, vector, vector, vector), generate

    return select


# Lane by lane, `if_greater(a, b, then, otherwise)` is `then if a > b else otherwise`.
if_greater, if_equal, if_neither_is_nan = map(_selection, (">", "==", "ord"))


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @_intrinsic
    def apply(typing_context: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            return getattr(builder, instruction)(*given, flags=["contract"])  # allows FMA

        return vector(vector, vector), generate

    @extending.overload(symbol)
    def of_vectors(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == b == vector else None


_define(operator.add, "fadd")
_define(operator.mul, "fmul")
