"""Vectors of `WIDTH` numbers for compiled kernels.

LLVM cuts each into whatever registers the machine has, so a kernel reads like scalar code and is
vectorised by construction. Operators work lane by lane, and a scalar operand stands for all lanes.
Arrays must be C-contiguous, and are addressed by flat position.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import models, overload, register_model

from mrfdsl.kernels.jit import inlined

WIDTH = 32
BYTES = 4 * WIDTH  # in a vector of integers
_LINE = 64  # bytes
FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]  # of the processor that Numba compiles for

_BYTE, _INT = ir.IntType(8), ir.IntType(32)

intrinsic: Any = extending.intrinsic  # its first parameter is Numba's own, which a caller leaves out


class Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.element].get_value_type(), WIDTH))


INTEGERS, TRUTHS = Vector(types.int32), Vector(types.boolean)


def _vector_for(*operands: Any) -> Vector:
    """The type of the first vector among `operands`, or else the one that holds the first scalar."""
    vectors = [operand for operand in operands if isinstance(operand, Vector)]
    return vectors[0] if vectors else Vector(operands[0]) if operands[0] in types.real_domain else INTEGERS


def _picks(positions: Any) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(positions)), list(positions))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    blank = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(blank, context.cast(builder, value, kind, vector.element), _INT(0))
    return builder.shuffle_vector(first, blank, _picks([0] * WIDTH))


def _address(context: Any, builder: Any, kind: Any, array: Any, position: Any, width: int = WIDTH) -> Any:
    pointer = builder.gep(context.make_array(kind)(context, builder, array).data, [position])
    return builder.bitcast(pointer, ir.VectorType(context.get_data_type(kind.dtype), width).as_pointer())


def call(builder: Any, name: str, result: Any, operands: list[Any]) -> Any:
    """Emit a call of one of LLVM's own functions."""
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _lanewise(emit: Callable[..., Any], result: Vector | None = None) -> Any:
    """A function of two operands, from `emit(builder, left, right, floating)`."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        vector = _vector_for(left, right)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_spread(context, builder, *pair, vector) for pair in pairs), vector != INTEGERS)

        return (result or vector)(left, right), generate

    return apply


def _arithmetic(on_integers: str, on_floats: str = "") -> Any:
    return _lanewise(lambda builder, a, b, floating: getattr(builder, on_floats if floating else on_integers)(a, b))


def _comparison(sign: str) -> Any:
    return _lanewise(
        lambda builder, a, b, floating: (builder.fcmp_ordered if floating else builder.icmp_signed)(sign, a, b), TRUTHS
    )


def _define(python_operator: Callable[..., Any], apply: Any) -> None:
    @overload(python_operator, jit_options={"forceinline": True}, strict=False)
    def _(left: Any, right: Any) -> Any:
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None


_define(operator.add, _arithmetic("add", "fadd"))
_define(operator.sub, _arithmetic("sub", "fsub"))
_define(operator.mul, _arithmetic("mul", "fmul"))
_define(operator.truediv, _arithmetic("sdiv", "fdiv"))
_define(operator.and_, _arithmetic("and_"))
_define(operator.or_, _arithmetic("or_"))
_define(operator.xor, _arithmetic("xor"))
_define(operator.lshift, _arithmetic("shl"))
_define(operator.rshift, _arithmetic("lshr"))
_define(operator.lt, _comparison("<"))
_define(operator.eq, _comparison("=="))


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """`value` in every lane."""
    vector = _vector_for(value)
    return vector(value), lambda context, builder, _, values: _spread(context, builder, values[0], value, vector)


@intrinsic
def lane_numbers(_: Any) -> Any:
    return INTEGERS(), lambda *_: _picks(range(WIDTH))


@intrinsic
def select(_: Any, test: Any, yes: Any, no: Any) -> Any:
    vector = _vector_for(yes, no)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(_spread(context, builder, *choice, vector) for choice in choices))

    return vector(test, yes, no), generate


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    """The vector that starts at `position`. Integers of any size become 32-bit."""
    vector = _vector_for(array.dtype)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *values), align=1)
        return builder.sext(loaded, context.get_value_type(vector)) if vector == INTEGERS else loaded

    return vector(array, types.intp), generate


@intrinsic
def load_half(_: Any, array: Any, position: Any) -> Any:
    """A vector of floats whose upper half is 0, so that LLVM drops the work on it."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        half = builder.load(_address(context, builder, array, values[0], values[1], WIDTH // 2), align=1)
        return builder.shuffle_vector(half, ir.Constant(half.type, None), _picks(range(WIDTH)))

    return Vector(array.dtype)(array, types.intp), generate


@intrinsic
def item(_: Any, array: Any, position: Any) -> Any:
    """The one number at a flat `position`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]]))

    return array.dtype(array, types.intp), generate


@intrinsic
def fetch(_: Any, array: Any, position: Any) -> Any:
    """Start to bring the vector at `position` into the cache. It may lie outside the array."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        start = builder.bitcast(_address(context, builder, array, *values), _BYTE.as_pointer())
        for offset in range(0, WIDTH * array.dtype.bitwidth // 8, _LINE):
            line = builder.gep(start, [_INT(offset)])
            call(builder, "llvm.prefetch.p0", ir.VoidType(), [line, _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.intp), generate


def _as_stored(context: Any, builder: Any, array: Any, vector: Any, value: Any) -> Any:
    """Integers are cut to the array's size, and floats are widened to it."""
    stored = ir.VectorType(context.get_data_type(array.dtype), WIDTH)
    return builder.trunc(value, stored) if vector == INTEGERS else builder.fpext(value, stored)


@intrinsic
def store(_: Any, array: Any, position: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        value = _as_stored(context, builder, array, vector, values[2])
        builder.store(value, _address(context, builder, array, *values[:2]), align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def _store_some(_: Any, array: Any, position: Any, count: Any, vector: Any) -> Any:
    """By way of the stack, since a masked store is slow on some processors, and absent for bytes on most."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        value = _as_stored(context, builder, array, vector, values[3])
        whole = cgutils.alloca_once(builder, value.type)
        builder.store(value, whole)
        target = _address(context, builder, array, *values[:2])
        cgutils.raw_memcpy(builder, target, whole, values[2], context.get_abi_sizeof(value.type.element))

    return types.void(array, types.intp, types.intp, vector), generate


@intrinsic
def gather(_: Any, array: Any, start: Any, offsets: Any) -> Any:
    """`array[start + offsets]`."""
    vector = _vector_for(array.dtype)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        base = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        result = ir.Constant(context.get_value_type(vector), ir.Undefined)
        for lane in map(_INT, range(WIDTH)):
            pointer = builder.gep(base, [builder.extract_element(values[2], lane)])
            item = context.cast(builder, builder.load(pointer), array.dtype, vector.element)
            result = builder.insert_element(result, item, lane)
        return result

    return vector(array, types.intp, offsets), generate


@intrinsic
def look_up(_: Any, array: Any, start: Any, offsets: Any) -> Any:
    """Each byte of `offsets` picks one of the 16 bytes from `array[start]` on. An offset past those gives 0."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        row = builder.load(_address(context, builder, array, values[0], values[1], 16), align=1)
        places = builder.bitcast(values[2], ir.VectorType(_BYTE, BYTES))
        pieces = [builder.shuffle_vector(places, places, _picks(range(k, k + 32))) for k in range(0, BYTES, 32)]
        pieces = [_shuffled(builder, row, piece) for piece in pieces]
        while len(pieces) > 1:
            both = _picks(range(2 * pieces[0].type.count))
            pieces = [builder.shuffle_vector(a, b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return builder.bitcast(pieces[0], values[2].type)

    return INTEGERS(array, types.intp, offsets), generate


def _shuffled(builder: Any, row: Any, places: Any) -> Any:
    """32 bytes of `look_up`. LLVM has no portable name for it, so without AVX2 it is spelt out."""
    kind = places.type
    if "+avx2" in FEATURES:
        twice = builder.shuffle_vector(row, row, _picks(range(32)))
        flagged = call(builder, "llvm.uadd.sat.v32i8", kind, [places, kind([0x70] * 32)])
        return call(builder, "llvm.x86.avx2.pshuf.b", kind, [twice, flagged])
    found = kind([0] * 32)
    for k in range(16):
        here = builder.icmp_unsigned("==", places, kind([k] * 32))
        found = builder.select(here, builder.shuffle_vector(row, row, _picks([k] * 32)), found)
    return found


def transposer(size: int) -> Any:
    """Copy, or `add`, the square whose `size` rows begin at `start + k * step` to the columns of the one at `place`."""

    @intrinsic
    def transpose(_: Any, source: Any, start: Any, step: Any, target: Any, place: Any, stride: Any, add: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
            def row(kind: Any, array: Any, first: Any, distance: Any, k: int) -> Any:
                position = builder.add(first, builder.mul(distance, first.type(k)))
                return _address(context, builder, kind, array, position, size)

            rows = [builder.load(row(source, values[0], values[1], values[2], k), align=1) for k in range(size)]
            rows = _transposed(builder, rows)
            places = [row(target, values[3], values[4], values[5], k) for k in range(size)]
            plus = builder.fadd if target.dtype in types.real_domain else builder.add
            with builder.if_else(values[6]) as branches:
                for branch, adding in zip(branches, (True, False), strict=True):
                    with branch:
                        for own, at in zip(rows, places, strict=True):
                            builder.store(plus(own, builder.load(at, align=1)) if adding else own, at, align=1)

        return types.void(source, types.intp, types.intp, target, types.intp, types.intp, types.boolean), generate

    return transpose


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Swap the blocks off the diagonal, and then do so within each block."""
    side = size = len(rows)
    while side := side // 2:
        picks = [_picks([k & ~side | own | size * bool(k & side) for k in range(size)]) for own in (0, side)]
        rows = [builder.shuffle_vector(rows[k & ~side], rows[k | side], picks[k & side > 0]) for k in range(size)]
    return rows


@intrinsic
def as_float(_: Any, bits: Any) -> Any:
    """The float32 vector with the same bits."""
    vector = Vector(types.float32)
    return vector(bits), lambda context, builder, _, values: builder.bitcast(values[0], context.get_value_type(vector))


def _folded(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """One number from all the lanes of a vector of floats, by `combine(builder, one half, the other)`."""

    @intrinsic
    def fold(_: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            (rest,) = values
            while half := rest.type.count // 2:
                halves = (builder.shuffle_vector(rest, rest, _picks(range(k, k + half))) for k in (0, half))
                rest = combine(builder, *halves)
            return builder.extract_element(rest, _INT(0))

        return vector.element(vector), generate

    return fold


summed = _folded(lambda builder, a, b: builder.fadd(a, b))
largest = _folded(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), a, b))


@intrinsic
def bits(_: Any, truths: Any) -> Any:
    """A test's result as an integer, with a bit for each lane."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.int64(truths), generate


@intrinsic
def ones(_: Any, word: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])


@inlined
def peek(array: Any, position: int) -> Any:
    """`load`, where the vector may pass the end of the array. The lanes past it hold anything."""
    if position + WIDTH <= array.size:
        return load(array, position)
    return gather(array, position, select(lane_numbers() < array.size - position, lane_numbers(), 0))


@inlined
def put(array: Any, position: int, count: int, vector: Any) -> None:
    """`store` only the first `count` lanes."""
    if count == WIDTH:
        store(array, position, vector)
    else:
        _store_some(array, position, count, vector)


@partial(inlined, allocates=True)
def padded(like: Any, rows: int, columns: int) -> Any:
    """A new, empty matrix whose rows are whole vectors and begin on a cache line."""
    pitch = -(-columns // WIDTH) * WIDTH
    spare = np.empty(rows * pitch + WIDTH, like.dtype)
    skip = -np.int64(spare.ctypes.data) % _LINE // spare.itemsize
    return spare[skip : skip + rows * pitch].reshape(rows, pitch)


@inlined
def maximum(a: Any, b: Any) -> Any:
    return select(b < a, a, b)
