"""Functions of real variables, with their derivatives by SymPy and their values by NumPy."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np
lazy import sympy

from mrfdsl.family.cache import Cache

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "Max": lambda *values: reduce(np.maximum, values),
    "Min": lambda *values: reduce(np.minimum, values),
    "Pow": lambda base, power: _power(base, power),
    "Mod": np.mod,
    "Abs": np.abs,
    "Heaviside": np.heaviside,
    "DiracDelta": lambda value, *_: 0 * value,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "sign": np.sign,
    "re": np.real,
    "im": np.imag,
    "conjugate": np.conjugate,
}
_SMOOTH = {"Add", "Mul", "Pow", "exp", "log"}


def _power(base: Any, power: Any) -> Any:
    """Small whole powers by multiplying, which is many times faster."""
    if isinstance(power, float) and power.is_integer() and 2 < power <= 16:
        root = _power(base, power // 2)
        return root * root * base if power % 2 else root * root
    return base**power


def _evaluator(node: Any) -> Callable[[Sequence[np.ndarray]], Any]:
    """What SymPy leaves unevaluated is the derivative of a step, which is 0 almost everywhere."""
    if node.is_Symbol:
        return operator.itemgetter(int(node.name[1:]))
    function = _FUNCTIONS.get(type(node).__name__)
    if function is None:
        value = np.float64(node if node.is_Atom and node.is_extended_real else 0)
        return lambda _: value
    operands = list(map(_evaluator, node.args))
    return lambda arguments: function(*[operand(arguments) for operand in operands])


@cache
def argument(number: int) -> Any:
    """The symbol for a curve's argument."""
    return sympy.Symbol(f"x{number}", real=True)


@dataclass(frozen=True)
class Curve:
    """A SymPy expression in `argument(0)`, `argument(1)`…: first `reals` variables, then numbers of the clique."""

    expression: Any
    reals: int

    @staticmethod
    def monomial(*powers: int) -> Curve:
        return Curve(reduce(operator.mul, (argument(k) ** power for k, power in enumerate(powers))), len(powers))

    def __call__(self, arguments: Sequence[np.ndarray]) -> Any:
        with np.errstate(all="ignore"):
            return self._derived(_evaluator, lambda: _evaluator(self.expression))(arguments)

    @cached_property
    def _derived(self) -> Cache:
        return Cache()

    @cached_property
    def slopes(self) -> tuple[Curve, ...]:
        """The derivative along each real variable."""
        return tuple(Curve(self.expression.diff(argument(k)), self.reals) for k in range(self.reals))

    def derivatives(self, order: int) -> dict[tuple[int, ...], Curve]:
        """Those of one order that are not 0, by the ascending numbers of the variables that they are along."""
        if not order:
            return {(): self}
        return self._derived(
            order,
            lambda: {
                (*along, k): slope
                for along, curve in self.derivatives(order - 1).items()
                for k, slope in enumerate(curve.slopes)
                if k >= max(along, default=0) and slope.expression != 0
            },
        )

    @cached_property
    def quadratic(self) -> list[bool]:
        """For each real variable, whether the curve is at most quadratic in it alone."""
        return [(k, k, k) not in self.derivatives(3) for k in range(self.reals)]

    @cached_property
    def powers(self) -> tuple[int, ...] | None:
        """The exponent of each real variable, if the curve is just their product."""
        found = self.expression.as_powers_dict()
        powers = [found.get(argument(k), 0) for k in range(self.reals)]
        whole = all(getattr(power, "is_Integer", True) and power > 0 for power in powers)
        return tuple(map(int, powers)) if whole and len(found) == self.reals else None

    @cached_property
    def smooth(self) -> bool:
        variables = [argument(k) for k in range(self.reals)]
        nodes = sympy.preorder_traversal(self.expression)
        return all(node.is_Atom or type(node).__name__ in _SMOOTH or not node.has(*variables) for node in nodes)
