"""Tabulating one term of a statement, for all its cliques at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mrfdsl.compiler.parameters import Parameter
from mrfdsl.compiler.terms import Term
from mrfdsl.family.curves import Curve, argument
from mrfdsl.family.state import State
from mrfdsl.family.tables import Gain
from mrfdsl.graph.frames import Frame, multiply
from mrfdsl.graph.grounding import Cliques, Ground
from mrfdsl.graph.sets import Labels, Value, check_count, ragged_range
from mrfdsl.graph.trees import names, parts
from mrfdsl.language.syntax import Expr, Lookup, Node, Operation, Ref
from mrfdsl.language.trees import children


@dataclass(frozen=True, eq=False)
class Piece:
    """Clique c adds `scale[c] * values[row[c], cell] * θ[keys[row[c], cell]]`, or the same without θ."""

    scopes: np.ndarray
    shape: tuple[int, ...]
    part: np.ndarray
    gain: Gain | None
    row: np.ndarray
    scale: np.ndarray | None
    varies: bool  # whether inputs choose the rows
    values: np.ndarray
    parameter: str | None
    keys: np.ndarray

    def seen(self, state: State) -> np.ndarray:
        """The keys whose feature is not zero in the data. Any level may stand in an unknown cell."""
        cells, unknown = self.row[:, None].astype(np.int64), np.zeros((len(self.row), state.lanes), bool)
        for members, levels in zip(self.scopes.T, self.shape, strict=True):
            codes = state.codes.take(members, 0)
            cells, unknown = cells * levels + codes, unknown | (codes < 0)
        used = np.zeros(self.keys.shape, bool)
        used.put(np.broadcast_to(cells, unknown.shape)[~unknown], True)
        used[self.row[unknown.any(1)]] = True
        keys = self.keys[used & (self.values != 0)]
        return keys[keys >= 0]


def intern(columns: Sequence[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of some columns: one example of each, and the number of every row."""
    key, size = np.zeros(count, np.int64), 1
    for column in columns:
        if not count or column.ndim == 0:
            continue
        column = np.broadcast_to(column, count)
        low, high = (0, np.inf) if column.dtype.kind == "f" else (int(column.min()), int(column.max()))
        if size * (high - low + 1) >= 2**62:
            column, key = np.unique(column, return_inverse=True)[1], np.unique(key, return_inverse=True)[1]
            low, high, size = 0, int(column.max()), int(key.max()) + 1
        key *= int(high - low + 1)
        key += column - np.int64(low)
        size *= int(high - low + 1)
    if (key[1:] > key[:-1]).all():
        return np.arange(count), np.arange(count)
    if size > 4 * count:
        distinct, key = np.unique(key, return_inverse=True)
        size = len(distinct)
    example = np.full(size, -1)
    example[key[::-1]] = np.arange(count)[::-1]
    return example[example >= 0], (np.cumsum(example >= 0) - 1).take(key)


@dataclass(frozen=True, eq=False)
class Occurrences:
    """A term in each clique where it is not plainly zero, and in each turn of its own loops."""

    ground: Ground
    term: Term
    parameter: Parameter | None
    frame: Frame
    members: dict[Ref, np.ndarray]  # the variables that the term's table is over, then its real ones
    scale: np.ndarray  # the product of the factors that hold no random variable
    factors: tuple[Expr, ...]  # the others

    @staticmethod
    def of(ground: Ground, cliques: Cliques, term: Term, parameter: Parameter | None, whole_scope: bool) -> Occurrences:
        binding = ground.binding
        outer = [f for f in term.factors if parameter and not any(map(binding.is_random, parts(f)))]
        inner = tuple(factor for factor in term.factors if factor not in outer)
        frame, origin, scale, outer = _enter_loops(cliques.frame, term, outer)
        for factor in outer:
            scale = multiply(scale, frame.numbers(factor))
            if not scale.all():
                kept = np.flatnonzero(np.broadcast_to(scale, len(frame)))
                frame, origin, scale = frame.take(kept), origin[kept], np.broadcast_to(scale, len(frame))[kept]
        scopes = cliques.scopes if frame is cliques.frame else cliques.scopes[origin]
        used: Any = dict.fromkeys(filter(binding.is_random, parts(term.parameter, *inner, *term.reals)))
        places = {ref: _place(ref, cliques, ground, frame, scopes) for ref in used}
        if whole_scope:
            places |= {ref: place for place, ref in enumerate(cliques.members) if not binding.is_real(ref.name)}
        order = sorted(
            places, key=lambda ref: (ref in term.reals, term.reals.index(ref) if ref in term.reals else places[ref])
        )
        return Occurrences(ground, term, parameter, frame, {ref: scopes[:, places[ref]] for ref in order}, scale, inner)

    @cached_property
    def discrete(self) -> list[Ref]:
        return [ref for ref in self.members if ref not in self.term.reals]

    def take(self, rows: np.ndarray) -> Occurrences:
        members = {ref: column[rows] for ref, column in self.members.items()}
        return replace(
            self,
            frame=self.frame.take(rows),
            members=members,
            scale=self.scale[rows] if self.scale.ndim else self.scale,
        )

    def at(self, levels: dict[Ref, np.ndarray]) -> Frame:
        """The frame in which each discrete member has the given levels."""
        values: dict[Ref, Value] = {}
        for ref, level in levels.items():
            domains: Any = self.ground.arrays[ref.name].array.domains
            values[ref] = domains.labels(self.ground.domain[self.members[ref]], level)
        return replace(self.frame, variables=values)

    def feature(self, frame: Frame) -> tuple[np.ndarray, Frame]:
        """The product of `factors`, and the frame that is active where that is not zero."""
        values = np.ones(())
        with np.errstate(all="ignore"):
            for factor in self.factors:
                values = multiply(values, frame.numbers(factor))
                frame = frame.only(values != 0)
        return values, frame

    def key(self, frame: Frame) -> np.ndarray:
        if not self.parameter or not self.term.parameter:
            return np.array(0)
        return self.parameter.key(frame.positions(self.term.parameter, self.parameter.axes))

    def leaves(self, *nodes: Node | None, guarded: bool = False) -> Iterator[np.ndarray]:
        """The values that tell the cliques' tables apart: the largest parts of `nodes` without random variables."""
        binding = self.ground.binding
        for node in nodes:
            if node is None:
                continue
            if binding.is_random(node):
                if not self.ground.arrays[node.name].array.domains.uniform:  # type: ignore[attr-defined, union-attr]
                    yield self.ground.domain[self.members[node]]  # type: ignore[index]
            elif node is self.term.parameter or any(map(binding.is_random, parts(node))):
                branches = isinstance(node, Operation) and node.operator in ("if", "and", "or")
                below = node.variables if isinstance(node, Lookup) else children(node)
                yield from self.leaves(*below, guarded=guarded or branches)
            elif not isinstance(node, Expr):
                yield from self.leaves(*children(node), guarded=guarded)
                yield self.frame.example
            elif not names(node).isdisjoint(self.frame.indices) or binding.varies(node):
                value = replace(self.frame, active=not guarded).value(node)
                yield value.positions if isinstance(value, Labels) else value

    def pieces(self) -> Iterator[Piece]:
        """One piece for each pattern of numbers of levels and of repeated variables."""
        columns = list(self.members.values())
        marks = [self.ground.levels[self.members[ref]] for ref in self.discrete]
        marks += [(a == b).view(np.int8) for k, a in enumerate(columns) for b in columns[:k]]
        marks = [mark for mark in marks if len(mark) and np.ptp(mark)]
        if not marks:
            yield from [self._piece()] if len(self.frame) else []
            return
        _, pattern = intern(marks, len(self.frame))
        for rows in np.split(np.argsort(pattern, kind="stable"), np.bincount(pattern).cumsum()[:-1]):
            yield self.take(rows)._piece()

    def _piece(self) -> Piece:
        ground, term, count = self.ground, self.term, len(self.frame)
        sizes = {int(self.members[ref][0]): int(ground.levels[self.members[ref][0]]) for ref in self.discrete}
        axes = {variable: size for variable, size in sizes.items() if size > 1}
        shape, variables = tuple(axes.values()), list(axes)
        shielded = [self.leaves(factor, guarded=k > 0) for k, factor in enumerate(self.factors)]
        leaves = [*found for found in (*shielded, self.leaves(term.parameter))]
        examples, row = intern(leaves, count)
        with ground.binding.placed(term.node):
            remedy = "A potential has a cell for each joint state of its variables, so give each clique fewer"
            check_count(float(len(examples) * prod(shape)), "cells in these tables", 48, remedy)
        grid = dict(zip(variables, np.indices((*shape, 1), sparse=True), strict=False))
        distinct = self.take(examples)
        levels = {ref: grid.get(int(self.members[ref][0]), np.array(0)) for ref in self.discrete}
        values, frame = distinct.feature(distinct.at(levels))
        scale = self.scale if self.scale.ndim else None
        with np.errstate(all="ignore"):
            values = values if self.scale.ndim else values * self.scale
        self._check_finite(values, self.scale)
        columns = {int(self.members[ref][0]): self.members[ref] for ref in self.discrete}
        scopes = np.column_stack([columns[variable] for variable in variables] or [np.empty((count, 0), np.int32)])

        def by_row(array: np.ndarray) -> np.ndarray:
            rows = np.shape(array)[-1] if np.ndim(array) else 1
            flat = np.broadcast_to(array, (*shape, rows)).reshape(-1, rows).T
            return np.broadcast_to(flat, (len(examples), prod(shape)))

        varies = any(map(ground.binding.varies, [*self.factors, *([term.parameter] if term.parameter else [])]))
        name = self.parameter.name if self.parameter else None
        part = ground.part_of.take(self.frame.example)
        return Piece(
            scopes, shape, part, self._gain(), row, scale, varies, by_row(values), name, by_row(distinct.key(frame))
        )

    def _check_finite(self, values: np.ndarray, scale: np.ndarray) -> None:
        if self.parameter and not (np.isfinite(values).all() and np.isfinite(scale).all()):
            problem = f"What multiplies `{self.parameter.name}` is infinite or not a number"
        elif not (values < np.inf).all():
            problem = "This potential is plus infinity or not a number"
        else:
            return
        raise self.frame.error(
            self.term.node,
            f"{problem} in some state. Look for a division by zero, an overflow or a log of a negative number.",
        )

    def _gain(self) -> Gain | None:
        curve, reals = self.term.curve, self.term.reals
        if curve is None:
            return None
        columns = {int(self.members[ref][0]): self.members[ref] - len(self.ground.levels) for ref in reals}
        if len(columns) < len(reals):
            places = [list(columns).index(int(self.members[ref][0])) for ref in reals]
            places += range(len(columns), len(columns) + len(self.term.numbers))
            curve = Curve(
                curve.expression.xreplace({argument(k): argument(at) for k, at in enumerate(places)}), len(columns)
            )
        none = np.empty((len(self.frame), 0), np.int32)
        numbers = np.column_stack([none, *map(self.frame.column, self.term.numbers)]).astype(float)
        return Gain(curve, np.column_stack([none, *columns.values()]), numbers)


def _enter_loops(frame: Frame, term: Term, outer: list[Expr]) -> tuple[Frame, np.ndarray, np.ndarray, list[Expr]]:
    """Extend the frame by a term's loops. A loop over the columns of a sparse input visits only its non-zeros.

    Returns the frame, the clique of each row, the scale so far and the factors that are still to be applied.
    """
    binding = frame.binding
    frame, origin = frame.extend(term.loops[:-1])
    for loop in term.loops[-1:]:
        for factor in outer[:1] if any(isinstance(f, Operation) for f in outer) else outer:
            if not isinstance(factor, Ref) or not binding.observations or len(loop.names) > 1:
                continue
            matrix = binding.observations.values.get(factor.name)
            if matrix is None or isinstance(matrix, np.ndarray) or loop.names[0] in names(*factor.indices[:-1]):
                continue
            *leading, last = binding.array(factor.name).axes
            if factor.indices[-1] == Ref(loop.names[0]) and frame.set(loop.set)[0] is last:
                first = binding.first_cells(factor.name)[frame.example] // max(len(last), 1)
                picked = matrix[first + frame.element(factor, leading)]
                parent = ragged_range(np.diff(picked.indptr))[0][picked.data != 0]
                inner = frame.take(parent)
                indices = {**inner.indices, loop.names[0]: Labels(last.alphabets[0], picked.indices[picked.data != 0])}
                rest = [other for other in outer if other is not factor]
                return replace(inner, indices=indices), origin[parent], picked.data[picked.data != 0], rest
        frame, parent = frame.extend([loop])
        origin = origin[parent]
    return frame, origin, np.ones(()), outer


def _place(ref: Ref, cliques: Cliques, ground: Ground, frame: Frame, scopes: np.ndarray) -> int:
    """Which member of the scope a potential's variable is."""
    if ref in cliques.members:
        return cliques.members.index(ref)
    same = (scopes == ground.variable(ref, frame)[:, None]).all(0)
    if not same.any():
        raise frame.error(ref, "This variable is not in the clique's scope. Add it there, with the same indices.")
    return int(same.argmax())
