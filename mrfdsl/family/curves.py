"""Functions of real variables, with their derivatives by SymPy and their values by NumPy."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": lambda *terms: reduce(operator.add, terms),
    "Mul": lambda *factors: reduce(operator.mul, factors),
    "Max": lambda *values: reduce(np.maximum, values),
    "Min": lambda *values: reduce(np.minimum, values),
    "Pow": operator.pow,
    "Mod": np.mod,
    "Abs": np.abs,
    "Heaviside": np.heaviside,
    "DiracDelta": lambda value, *_: 0 * value,
    "exp": np.exp,
    "floor": np.floor,
    "log": np.log,
    "sign": np.sign,
}
_SMOOTH = {"Add", "Mul", "Pow", "exp", "log"}


@cache
def argument(number: int) -> Any:
    """The symbol for a curve's argument."""
    import sympy

    return sympy.Symbol(f"x{number}", real=True)


@dataclass(frozen=True)
class Curve:
    """A SymPy expression in `argument(0)`, `argument(1)`…: first `reals` variables, then numbers of the clique."""

    expression: Any
    reals: int

    @staticmethod
    def monomial(*powers: int) -> Curve:
        return Curve(
            reduce(operator.mul, (argument(k) ** power for k, power in enumerate(powers))), len(powers)
        )

    def __call__(self, arguments: Sequence[np.ndarray]) -> Any:
        values = {argument(k): value for k, value in enumerate(arguments)}

        def evaluate(node: Any) -> Any:
            if node.is_Atom:
                return values[node] if node.is_Symbol else float(node)
            return _FUNCTIONS[type(node).__name__](*map(evaluate, node.args))

        with np.errstate(all="ignore"):
            return evaluate(self.expression)

    @cached_property
    def slopes(self) -> tuple[Curve, ...]:
        """The derivative along each real variable."""
        return tuple(Curve(self.expression.diff(argument(k)), self.reals) for k in range(self.reals))

    @cached_property
    def powers(self) -> tuple[int, ...] | None:
        """The exponent of each real variable, if the curve is just their product."""
        found = self.expression.as_powers_dict()
        powers = [found.get(argument(k), 0) for k in range(self.reals)]
        whole = all(getattr(power, "is_Integer", True) and power > 0 for power in powers)
        return tuple(map(int, powers)) if whole and len(found) == self.reals else None

    @cached_property
    def smooth(self) -> bool:
        import sympy

        variables = [argument(k) for k in range(self.reals)]
        nodes = sympy.preorder_traversal(self.expression)
        return all(
            node.is_Atom or type(node).__name__ in _SMOOTH or not node.has(*variables) for node in nodes
        )
