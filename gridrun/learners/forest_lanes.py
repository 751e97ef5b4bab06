"""Sixteen numbers that Numba kernels compute with at once.

LLVM does not vectorise the forest's short loops by itself. `Lanes` is its portable vector type,
which becomes AVX-512, AVX2, NEON or scalar code as the processor allows, with the same results.
Operators work lane by lane, and a scalar operand stands for all lanes. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

# For each operator, the IRBuilder methods for integers and for floats.
_ARITHMETIC = {
    operator.add: ("add", "fadd"),
    operator.sub: ("sub", "fsub"),
    operator.mul: ("mul", "fmul"),
    operator.truediv: (None, "fdiv"),
    operator.and_: ("and_", None),
    operator.rshift: ("ashr", None),
}
_COMPARISONS = {operator.le: "<=", operator.ge: ">=", operator.gt: ">"}


class Lanes(types.Type):
    """The Numba type of `LANES` values of `dtype`. Integers compute as signed."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _pack(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, LANES)(ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _spread(context: Any, builder: Any, value: Any, given: Any, dtype: Any) -> Any:
    if isinstance(given, Lanes):
        return value
    return _pack(builder, [context.cast(builder, value, given, dtype)] * LANES)


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """Where `args[0][args[1]]` is, for a contiguous array taken as flat."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    return builder.gep(array.data, [context.cast(builder, args[1], signature.args[1], types.intp)])


def _define(operation: Callable[..., Any]) -> None:
    @type_callable(operation)
    def infer(context: Any) -> Any:
        def result(left, right):  # type: ignore[no-untyped-def]
            if isinstance(left, Lanes) and (right == left or isinstance(right, types.Number)):
                return Lanes(types.boolean) if operation in _COMPARISONS else left
            return None

        return result

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        dtype = signature.args[0].dtype
        is_float = isinstance(dtype, types.Float)
        left, right = args[0], _spread(context, builder, args[1], signature.args[1], dtype)
        if operation in _COMPARISONS:
            compare = builder.fcmp_ordered if is_float else builder.icmp_signed
            return compare(_COMPARISONS[operation], left, right)
        return getattr(builder, str(_ARITHMETIC[operation][is_float]))(left, right)


for _operation in (*_ARITHMETIC, *_COMPARISONS):
    _define(_operation)


@intrinsic
def fill(typing: Any, like: Any, value: Any) -> Any:
    """`value` in every lane, with the dtype of the array or lanes `like`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _spread(context, builder, args[1], signature.args[1], like.dtype)

    return Lanes(like.dtype)(like, value), emit


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + LANES]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = builder.bitcast(_address(context, builder, signature, args), vector.as_pointer())
        return builder.load(address, align=array.dtype.bitwidth // 8, typ=vector)

    return Lanes(array.dtype)(array, start), emit


@intrinsic
def store(typing: Any, array: Any, start: Any, values: Any) -> Any:
    """`array[start : start + LANES] = values`. Narrower values must be unsigned."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(Lanes(array.dtype))
        widened = args[2] if values.dtype == array.dtype else builder.zext(args[2], vector)
        address = builder.bitcast(_address(context, builder, signature, args), vector.as_pointer())
        builder.store(widened, address, align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, start, values), emit


@intrinsic
def gather(typing: Any, array: Any, start: Any, offsets: Any) -> Any:
    """`array.flat[start + offsets]`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature, args)
        steps = [builder.extract_element(args[2], ir.IntType(32)(lane)) for lane in range(LANES)]
        return _pack(builder, [builder.load(builder.gep(first, [step])) for step in steps])

    return Lanes(array.dtype)(array, start, offsets), emit


@intrinsic
def where(typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """As `np.where`; `other` may be a scalar."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        otherwise = _spread(context, builder, args[2], signature.args[2], chosen.dtype)
        return builder.select(args[0], args[1], otherwise)

    return chosen(Lanes(types.boolean), chosen, other), emit


@intrinsic
def to_float(typing: Any, values: Any) -> Any:
    """Integer lanes as floats of the same width."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(signature.return_type))

    return Lanes(types.float32 if values.dtype == types.int32 else types.float64)(values), emit


@intrinsic
def count_bits(typing: Any, word: Any) -> Any:
    """The number of set bits in one 64-bit word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return word(word), emit
