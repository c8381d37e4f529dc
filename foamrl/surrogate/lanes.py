"""Sixteen float32 as one value in numba's compiled code, held in vector registers.

A plain loop over so few numbers runs one at a time, since the compiler cannot rule out that they overlap.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.extending import models, overload, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
# Callers leave out an intrinsic's first argument, which a type checker cannot know.
intrinsic: Callable[[Callable], Any] = extending.intrinsic


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, values: Any, place: Any) -> Any:
    """`values[place : place + LANES]`, of a contiguous float32 array. Nothing checks the bounds."""
    return _lanes(values, types.intp), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(_: Any, values: Any, place: Any, new: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(values, types.intp, _lanes), code


@intrinsic
def every(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def code(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), code


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def code(_: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return _lanes(*[_lanes] * 4), code


def _define(function: Callable, instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _lanes(a, b), lambda _, builder, __, ab: getattr(builder, instruction)(*ab, flags=["contract"])

    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _lanes else None)


for _instruction in ("add", "sub", "mul"):
    _define(getattr(operator, _instruction), f"f{_instruction}")
_define(operator.truediv, "fdiv")
