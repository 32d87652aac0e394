"""What is added to the summed loss for the size of the parameters."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mrfdsl.kernels.vectors import dot, scaled_sum


@dataclass(frozen=True, eq=False)
class Charge:
    """`strength` times Σ θ², Σ |θ| or Σ ‖θ_g‖ over a stretch of θ. A strength of None is yet to be chosen."""

    kind: Literal["l2", "l1", "group_l1"]
    span: slice
    strength: float | None
    starts: np.ndarray | None = None  # where each group begins within the stretch


@dataclass(frozen=True, eq=False)
class Penalty:
    charges: tuple[Charge, ...] = ()

    @property
    def automatic(self) -> bool:
        return any(charge.strength is None for charge in self.charges)

    def chosen(self, strength: float) -> Penalty:
        """With `strength` for every `auto`."""
        return Penalty(
            tuple(replace(c, strength=strength) if c.strength is None else c for c in self.charges)
        )

    @property
    def ridges(self) -> list[tuple[slice, float]]:
        return [
            (charge.span, charge.strength)
            for charge in self.charges
            if charge.kind == "l2" and charge.strength
        ]

    @property
    def sparse(self) -> list[Charge]:
        """The charges that make exact zeros."""
        return [charge for charge in self.charges if charge.kind != "l2" and charge.strength != 0]

    def ridge(self, theta: np.ndarray) -> float:
        return sum(strength * dot(theta[span], theta[span]) for span, strength in self.ridges)

    def add_ridge_gradient(self, theta: np.ndarray, gradient: np.ndarray, share: float = 1.0) -> None:
        for span, strength in self.ridges:
            scaled_sum(gradient[span], 2 * strength * share, theta[span], gradient[span])

    def curvature(self, size: int, dtype: type = np.float64) -> np.ndarray:
        """The diagonal of the Hessian of `ridge`."""
        diagonal: np.ndarray = np.zeros(size, dtype)
        for span, strength in self.ridges:
            diagonal[span] += 2 * strength
        return diagonal

    def touches(self, size: int) -> np.ndarray:
        """Which parameters are penalised at all."""
        mask = np.zeros(size, bool)
        for charge in self.charges:
            mask[charge.span] |= charge.strength != 0
        return mask
