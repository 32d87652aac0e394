"""The exponential and the logarithm of a vector, to the precision of its elements."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir

from mrfdsl.kernels.jit import inlined
from mrfdsl.kernels.simd import WIDTH, call, intrinsic, maximum, select


def _unary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of a vector of floats, from `emit(builder, value, the np.finfo of its elements)`."""

    @intrinsic
    def apply(_: Any, x: Any) -> Any:
        return x(x), lambda _, builder, __, values: emit(builder, values[0], np.finfo(x.element.name))

    return apply


def _all(like: Any, number: float) -> Any:
    return ir.Constant(like.type, [number] * WIDTH)


def _as_integers(builder: Any, x: Any, info: Any) -> Any:
    return builder.bitcast(x, ir.VectorType(ir.IntType(info.bits), WIDTH))


def _polynomial(single: Sequence[float], double: Sequence[float]) -> Any:
    """The coefficients for each precision begin with the constant."""

    def horner(builder: Any, x: Any, info: Any) -> Any:
        coefficients = [_all(x, number) for number in reversed(single if info.bits == 32 else double)]
        return reduce(lambda total, number: builder.fadd(builder.fmul(total, x), number), coefficients)

    return _unary(horner)


@_unary
def _nearest(builder: Any, x: Any, info: Any) -> Any:
    return call(builder, f"llvm.rint.v{WIDTH}f{info.bits}", x.type, [x])


@_unary
def _power_of_two(builder: Any, n: Any, info: Any) -> Any:
    """Adding a large power of two leaves the whole number n in the low bits."""
    low = _as_integers(builder, builder.fadd(n, _all(n, 2.0**info.nmant + info.maxexp - 1)), info)
    return builder.bitcast(builder.shl(low, _all(low, info.nmant)), n.type)


@_unary
def _exponent(builder: Any, x: Any, info: Any) -> Any:
    """The whole number n for which x / 2^n lies between 1 and 2."""
    raw = _as_integers(builder, x, info)
    biased = builder.trunc(builder.lshr(raw, _all(raw, info.nmant)), ir.VectorType(ir.IntType(32), WIDTH))
    return builder.sitofp(builder.sub(biased, _all(biased, info.maxexp - 1)), x.type)


_largest_exponent = _polynomial([126.0], [1022.0])
# 2^r on [-1/2, 1/2]: the minimax polynomial, and Taylor's.
_small_power = _polynomial(
    [1.0, 0.6931470, 0.2402224, 0.05550734, 0.009671513, 0.001326473],
    [math.log(2) ** k / math.factorial(k) for k in range(13)],
)
# 2 artanh(z) / z, in z².
_artanh = _polynomial(*([2 / (2 * k + 1) for k in range(terms)] for terms in (5, 10)))


@inlined
def exp(x: Any) -> Any:
    """e^x, held within the normal numbers."""
    most = _largest_exponent(x)
    t = maximum(x * 1.4426950408889634, 0.0 - most)
    t = select(t < most, t, most)
    n = _nearest(t)
    return _small_power(t - n) * _power_of_two(n)


@inlined
def log(x: Any) -> Any:
    """ln x for a normal, positive x: with x = 2^n m and m near 1, ln m = 2 artanh((m − 1) / (m + 1))."""
    n = _exponent(x * 1.4142135623730951)
    power = _power_of_two(n)
    z = (x - power) / (x + power)
    return n * 0.6931471805599453 + z * _artanh(z * z)
