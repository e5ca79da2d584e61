"""Sixteen numbers handled as one value inside kernels.

LLVM maps these vectors to whatever registers the processor has. Arithmetic is plain IEEE, lane by lane, so a lane
holds exactly what scalar code would compute. `+ - * < <= == != & |` work on two vectors, or a vector and a scalar.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16


def aligned(count: int, dtype: Any = np.float64) -> np.ndarray:
    """An uninitialised array that starts on a cache line, so that no vector in it straddles two."""
    raw = np.empty(count + WIDTH, dtype)
    skip = -raw.__array_interface__["data"][0] % 64 // raw.itemsize
    return raw[skip : skip + count]


class Lanes(types.Type):
    """The Numba type of WIDTH values of one scalar type."""

    def __init__(self, scalar: Any) -> None:
        self.scalar = scalar
        super().__init__(f"Lanes({scalar})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.scalar).get_value_type(), WIDTH))


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    """Copy a scalar into every lane; widen a float32 vector; leave any other vector as it is."""
    if isinstance(kind, Lanes):
        return value if kind == lanes else builder.fpext(value, context.get_value_type(lanes))
    blank = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, lanes.scalar), ir.IntType(32)(0))
    return builder.shuffle_vector(first, blank, ir.Constant(ir.VectorType(ir.IntType(32), WIDTH), None))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return builder.bitcast(start, context.get_value_type(Lanes(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The WIDTH values from a flat offset into a contiguous array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector, or WIDTH copies of a scalar, at a flat offset into a contiguous array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        vector = _spread(context, builder, args[2], value, Lanes(array.dtype))
        builder.store(vector, _address(context, builder, array, args[0], args[1]), align=1)

    return types.none(array, types.intp, value), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """A scalar in every lane."""
    lanes = Lanes(types.unliteral(value))
    return lanes(value), lambda context, builder, _, args: _spread(context, builder, args[0], value, lanes)


@intrinsic
def where(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """Lane by lane, `yes` where the mask is set and `no` elsewhere."""
    return yes(mask, yes, no), lambda context, builder, _, args: builder.select(*args)


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 as its lowest bit."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(mask), emit


def _folding(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """A function that makes one number of the lanes, by combining halves."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vector, size = args[0], WIDTH
        while size := size // 2:
            index = ir.VectorType(ir.IntType(32), size)
            halves = (builder.shuffle_vector(vector, vector, index(list(range(at, at + size)))) for at in (0, size))
            vector = combine(builder, *halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return intrinsic(lambda _, values: (values.scalar(values), emit))


summed = _folding(lambda builder, a, b: builder.fadd(a, b))
least = _folding(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic
def words(_: Any, values: Any) -> Any:
    """The bits of float64 lanes as integers, or the reverse. Non-negative numbers keep their order."""
    other = Lanes(types.int64 if values.scalar == types.float64 else types.float64)
    return other(values), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(other))


@intrinsic
def as_singles(_: Any, values: Any) -> Any:
    """Integer lanes as float32."""
    singles = Lanes(types.float32)
    return singles(values), lambda context, builder, _, args: builder.sitofp(args[0], context.get_value_type(singles))


@intrinsic
def fused(_: Any, values: Any, factor: Any, addend: Any) -> Any:
    """`values * factor + addend`, rounded once or twice as the processor likes. It is for bounds, not for distances."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        product = builder.fmul(args[0], _spread(context, builder, args[1], factor, values), flags=["contract"])
        return builder.fadd(product, args[2], flags=["contract"])

    return values(values, factor, values), emit


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def bit_count(_: Any, value: Any) -> Any:
    """The number of set bits of an integer."""
    return types.int64(types.int64), lambda context, builder, _, args: builder.ctpop(args[0])


@intrinsic
def pick(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` for scalars, in the type of `yes`, and never by a branch."""
    kind = types.unliteral(yes)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        chosen = builder.select(args[0], args[1], context.cast(builder, args[2], no, kind))
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return kind(types.boolean, kind, no), emit


def _define(function: Callable[..., Any], instruction: str) -> None:
    compares = not instruction.rstrip("_").isalpha()

    @type_callable(function)
    def _type(_: Any) -> Any:
        return lambda left, right: (Lanes(types.boolean) if compares else left) if isinstance(left, Lanes) else None

    @lower_builtin(function, Lanes, Lanes)
    @lower_builtin(function, Lanes, types.Number)
    def _emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, other = signature.args
        left, right = args[0], _spread(context, builder, args[1], other, lanes)
        if not compares:
            return getattr(builder, instruction)(left, right)
        compare = builder.fcmp_ordered if isinstance(lanes.scalar, types.Float) else builder.icmp_signed
        return compare(instruction, left, right)


for _function, _instruction in {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ne: "!=",
}.items():
    _define(_function, _instruction)
