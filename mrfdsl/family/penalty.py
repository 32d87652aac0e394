"""What is added to the summed loss for the size of the parameters."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from mrfdsl.family.cache import Cache
from mrfdsl.kernels.vectors import dot, scaled_sum

type Kind = Literal["l2", "l1", "group_l1"]
PINNING = 1e30  # a strength that no gradient overcomes


@dataclass(frozen=True, eq=False)
class Charge:
    """`strength` times Σ θ², Σ |θ| or Σ ‖θ_g‖ over a stretch of θ. A strength of None is yet to be chosen."""

    kind: Kind
    span: slice
    strength: float | None
    starts: np.ndarray | None = None  # where each group begins within the stretch


@dataclass(frozen=True, eq=False)
class Norms:
    """h(θ) = Σ each · |θ| + Σ_g joint · ‖θ_g‖. The arrays have an entry for each parameter.

    A group is a run of equal `group`, and a parameter in no group is one by itself.
    """

    each: np.ndarray
    joint: np.ndarray
    group: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.group, prepend=-1))

    @cached_property
    def _grouped(self) -> bool:
        return bool(self.joint.any())

    @cached_property
    def charged(self) -> np.ndarray:
        return (self.each > 0) | (self.joint > 0)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """For each parameter, the sum of `values` over its group."""
        if not self._grouped:
            return values
        return np.add.reduceat(values, self.starts).repeat(np.diff(self.starts, append=len(values)))

    def take(self, kept: np.ndarray) -> Norms:
        return Norms(self.each[kept], self.joint[kept], self.group[kept])

    def scaled(self, scale: np.ndarray) -> Norms:
        """h(scale × u), for a scale that is equal within each group."""
        return Norms(self.each * scale, self.joint * scale, self.group)

    def rise(self, theta: np.ndarray, step: np.ndarray) -> float:
        """h(θ + step) − h(θ), without the rounding error of either."""
        moved = theta + step
        total = self.each @ np.where(theta * moved > 0, np.sign(theta) * step, np.abs(moved) - np.abs(theta))
        if self._grouped:
            before, after, change = (
                np.add.reduceat(v, self.starts) for v in (theta**2, moved**2, step * (theta + moved))
            )
            total += self.joint[self.starts] @ (change / (np.sqrt(before) + np.sqrt(after) + 1e-300))
        return float(total)

    def _stages(self, theta: np.ndarray, size: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """θ with each entry shrunk, and the share of its length that each group then keeps."""
        soft = np.sign(theta) * np.maximum(np.abs(theta) - size * self.each, 0)
        if not self._grouped:
            return soft, np.ones(len(soft))
        length, cut = np.sqrt(self.pooled(soft**2)), size * self.joint
        return soft, 1 - cut / np.maximum(np.maximum(length, cut), 1e-300)

    def shrunk(self, theta: np.ndarray, size: float | np.ndarray) -> np.ndarray:
        """The proximal map: the x that minimises ‖x − θ‖² / (2 size) + h(x)."""
        soft, kept = self._stages(theta, size)
        return soft * kept + 0.0  # the sum turns −0 into 0

    def sensitivity(self, theta: np.ndarray, size: float, rows: np.ndarray) -> np.ndarray:
        """rows J rowsᵀ, where J is the derivative of `shrunk` at θ."""
        soft, kept = self._stages(theta, size)
        moving = rows * np.sqrt(kept * ((soft != 0) | (self.each == 0))).astype(rows.dtype)
        products = moving @ moving.T
        if self._grouped:
            radial = soft * np.sqrt((kept > 0) * (1 - kept) / (self.pooled(soft**2) + 1e-300))
            along = np.add.reduceat(rows * radial.astype(rows.dtype), self.starts, 1)
            products += along @ along.T
        return products


@dataclass(frozen=True, eq=False)
class Penalty:
    charges: tuple[Charge, ...] = ()
    pinned: np.ndarray | None = None  # a mask of parameters under a `sparse` charge that must be zero
    derived: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def automatic(self) -> list[Charge]:
        return [charge for charge in self.charges if charge.strength is None]

    def chosen(self, strength: float, kind: Kind | None = None) -> Penalty:
        """With `strength` for every `auto`, and perhaps with another kind."""
        changes: dict[str, Any] = {"strength": strength} | ({"kind": kind, "starts": None} if kind else {})
        return Penalty(tuple(replace(c, **changes) if c.strength is None else c for c in self.charges))

    @cached_property
    def ridges(self) -> list[tuple[slice, float]]:
        return [(charge.span, charge.strength) for charge in self.charges if charge.kind == "l2" and charge.strength]

    @cached_property
    def sparse(self) -> list[Charge]:
        """The charges that make exact zeros."""
        return [charge for charge in self.charges if charge.kind != "l2" and charge.strength != 0]

    def norms(self, size: int) -> Norms:
        """The sum of the `sparse` charges."""

        def gather() -> Norms:
            each, joint, begins = np.zeros(size), np.zeros(size), np.ones(size, bool)
            for charge in self.sparse:
                (each if charge.starts is None else joint)[charge.span] += charge.strength or 0
                if charge.starts is not None:
                    begins[charge.span] = False
                    begins[charge.span.start + charge.starts] = True
            if self.pinned is not None:
                each[self.pinned] = PINNING
            return Norms(each, joint, np.cumsum(begins))

        return self.derived(size, gather)

    def pinning(self, theta: np.ndarray, floors: np.ndarray) -> Penalty:
        """With every entry or group held at zero that is now shorter than its floor."""
        return replace(self, pinned=self.norms(len(theta)).pooled(theta**2) < floors**2)

    def value(self, theta: np.ndarray) -> float:
        theta = theta.astype(float, copy=False)
        return self.ridge(theta) + (self.norms(len(theta)).rise(0 * theta, theta) if self.sparse else 0.0)

    def shrink(self, theta: np.ndarray, step_size: float | np.ndarray) -> None:
        """The proximal step, in place, that follows a gradient step of that size on the summed loss."""
        if self.sparse:
            theta[:] = self.norms(len(theta)).shrunk(theta, step_size)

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

    def smooth(self, size: int) -> np.ndarray:
        """A mask of the parameters that no sparse penalty charges."""
        return ~Penalty(tuple(self.sparse)).touches(size)

    def touches(self, size: int) -> np.ndarray:
        """Which parameters are penalised at all."""
        mask = np.zeros(size, bool)
        for charge in self.charges:
            mask[charge.span] |= charge.strength != 0
        return mask
