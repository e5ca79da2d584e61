"""Dot products of bytes, four at a time in each 32-bit lane, on the processors that have an instruction for it.

With VNNI one instruction adds a lane's four products to its 32-bit sum. With AVX2 it adds them in pairs to two 16-bit
sums. Those wrap around, and come out right if the true sums fit, which `HALF_NORM` ensures.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
VNNI = "+avx512vnni" in _FEATURES
# Where AVX-512 lacks VNNI, its float32 products are about as quick as AVX2's bytes.
AVAILABLE = VNNI or ("+avx2" in _FEATURES and "+avx512f" not in _FEATURES)

LARGEST = 127 if VNNI else 90  # of a signed byte; the unsigned ones are shifted by this, and no pair may pass 2¹⁵
SPAN = 256 if VNNI else 64  # bytes between `begin` and `finish`
# The norm, before rounding, of the bytes of a span that share a 16-bit sum. Rounding adds at most ½ to each.
HALF_NORM = float("inf") if VNNI else 181 - (SPAN / 2) ** 0.5 / 2
STRIP = 64 if VNNI else 16  # lanes, so that four rows' sums stay in registers

_I8, _I16, _I32 = (ir.IntType(size) for size in (8, 16, 32))
_REGISTER = 16 if VNNI else 8  # lanes
_SUMS = ir.VectorType(_I32, STRIP)


class Sums(types.Type):
    """The Numba type of STRIP running sums."""

    def __init__(self) -> None:
        super().__init__("Sums")


@register_model(Sums)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, sums: Sums) -> None:
        super().__init__(manager, sums, _SUMS)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return builder.bitcast(start, _SUMS.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(lanes))


def _by_register(builder: Any, function: Any, *vectors: Any) -> Any:
    """Apply a function of whole registers to longer vectors."""
    ranges = [list(range(at, at + _REGISTER)) for at in range(0, STRIP, _REGISTER)]
    parts = [function(builder, *(_shuffle(builder, one, one, lanes) for one in vectors)) for lanes in ranges]
    while len(parts) > 1:
        both = list(range(2 * parts[0].type.count))
        parts = [_shuffle(builder, a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def _as(builder: Any, element: Any, register: Any) -> Any:
    return builder.bitcast(register, ir.VectorType(element, _REGISTER * 32 // element.width))


def _call(builder: Any, name: str, element: Any, *operands: Any) -> Any:
    result = ir.VectorType(element, _REGISTER * 32 // element.width)
    signature = ir.FunctionType(result, [one.type for one in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}"), operands)


def _multiply_add(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    operands = _as(builder, _I8, unsigned), _as(builder, _I8, signed)
    if VNNI:
        return _call(builder, "avx512.vpdpbusd.512", _I32, sums, *operands)
    pairs = _call(builder, "avx2.pmadd.ub.sw", _I16, *operands)
    return _as(builder, _I32, builder.add(_as(builder, _I16, sums), pairs))


def _widen(builder: Any, sums: Any) -> Any:
    ones = ir.VectorType(_I16, 2 * _REGISTER)([1] * 2 * _REGISTER)
    return sums if VNNI else _call(builder, "avx2.pmadd.wd", _I32, _as(builder, _I16, sums), ones)


@intrinsic
def begin(_: Any, array: Any, offset: Any) -> Any:
    """Sums that start at the STRIP words from a flat offset into an int32 array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return Sums()(array, types.intp), emit


@intrinsic
def step(_: Any, sums: Any, word: Any, array: Any, offset: Any) -> Any:
    """Add the products of a word's four unsigned bytes with the four signed ones of each of STRIP words."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        first = builder.insert_element(_SUMS(ir.Undefined), args[1], _I32(0))
        signed = builder.load(_address(context, builder, array, *args[2:]), align=4)
        return _by_register(builder, _multiply_add, args[0], _shuffle(builder, first, first, [0] * STRIP), signed)

    return sums(sums, types.int32, array, types.intp), emit


@intrinsic
def finish(_: Any, sums: Any, totals: Any, offset: Any) -> Any:
    """Add the sums to STRIP totals of an int32 array."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        address = _address(context, builder, totals, *args[1:])
        builder.store(builder.add(builder.load(address, align=4), _by_register(builder, _widen, args[0])), address, 4)

    return types.none(sums, totals, types.intp), emit
