"""The ground factor graph of some examples: numbered variables, and an array of scopes for each statement."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mrfdsl.graph.arrays import Array, element_name
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.frames import Frame
from mrfdsl.graph.sets import check_count, ragged_range
from mrfdsl.language.syntax import Clique, Constant, Expr, Label, Operation, Ref


@dataclass(frozen=True, eq=False)
class Placed:
    """An array of random variables among all the others. Part p has those from `starts[p]` to `starts[p + 1]`."""

    array: Array
    hidden: bool
    starts: np.ndarray

    @property
    def span(self) -> slice:
        return slice(int(self.starts[0]), int(self.starts[-1]))


@dataclass(frozen=True, eq=False)
class Cliques:
    """The ground cliques of one statement, a row of `frame` each."""

    statement: Clique
    frame: Frame
    members: tuple[Ref, ...]  # the random variables of the scope
    scopes: np.ndarray  # int32 [clique, member]


@dataclass(frozen=True, eq=False)
class Ground:
    """The given examples side by side, as parts. Discrete variables are numbered first."""

    binding: Binding
    examples: np.ndarray

    @staticmethod
    def first(binding: Binding) -> Ground:
        """Of the first example alone, which stands for all where they are alike."""
        return Ground(binding, np.zeros(1, np.int64))

    @cached_property
    def arrays(self) -> dict[str, Placed]:
        placed, count = {}, 0
        for declaration in sorted(self.binding.declared("var", "hidden"), key=lambda d: self.binding.is_real(d.name)):
            array = self.binding.array(declaration.name)
            sizes = array.sizes(self.examples)
            with self.binding.placed(declaration):
                check_count(count + sizes.sum(dtype=float), "variables", 48)
            placed[array.name] = Placed(array, declaration.role == "hidden", count + np.append(0, sizes.cumsum()))
            count = placed[array.name].span.stop
        return placed

    @property
    def count(self) -> int:
        return len(self.part)

    @cached_property
    def part(self) -> np.ndarray:
        """The part that each variable belongs to."""
        parts = np.arange(len(self.examples), dtype=np.int32)
        return np.concatenate([parts[:0], *(parts.repeat(np.diff(placed.starts)) for placed in self.arrays.values())])

    @cached_property
    def part_of(self) -> np.ndarray:
        """The part that each example is."""
        parts = np.zeros(self.binding.examples, np.int32)
        parts[self.examples] = np.arange(len(self.examples))
        return parts

    @cached_property
    def domain(self) -> np.ndarray:
        """Which of its array's domains each variable has."""
        domains = np.zeros(self.count, np.int32)
        for placed in self.arrays.values():
            if placed.array.domains and not placed.array.domains.uniform:
                part, element = ragged_range(np.diff(placed.starts))
                domains[placed.span] = placed.array.domain(element, self.examples[part])
        return domains

    @cached_property
    def levels(self) -> np.ndarray:
        """How many levels each discrete variable has."""
        counts = [p.array.domains.counts[self.domain[p.span]] for p in self.arrays.values() if p.array.domains]
        return np.concatenate([np.empty(0, np.int32), *counts], dtype=np.int32)

    @cached_property
    def names(self) -> list[str]:
        """`a`, `x[3]`, `s[0,1]`. With several parts, each begins with its example's number: `2:x[3]`."""
        return [
            ("" if len(self.examples) == 1 else f"{example}:") + element_name(name, labels)
            for name, placed in self.arrays.items()
            for example in self.examples.tolist()
            for labels in placed.array.elements(example)
        ]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: variable for variable, name in enumerate(self.names)}

    @cached_property
    def _owners(self) -> tuple[np.ndarray, list[Placed]]:
        return np.array([placed.span.stop for placed in self.arrays.values()]), list(self.arrays.values())

    def owner(self, variable: int) -> Placed:
        ends, arrays = self._owners
        return arrays[np.searchsorted(ends, variable, "right")]

    def labels(self, variable: int) -> list[Label]:
        """The levels of a variable. A real one has none."""
        domains = self.owner(variable).array.domains
        return domains.levels(self.domain[variable]) if domains else []

    def cells(self, name: str) -> np.ndarray:
        """Where each variable of an array lies among the observed values of all the examples."""
        part, element = ragged_range(np.diff(self.arrays[name].starts))
        return self.binding.first_cells(name)[self.examples][part] + element

    def variable(self, ref: Ref, frame: Frame) -> np.ndarray:
        """The number of the variable that `ref` names in each row, or -1 in a row where it is not active."""
        placed = self.arrays[ref.name]
        element = frame.element(ref, placed.array.axes)
        return np.where(element < 0, -1, self._first(placed, frame) + element)

    def _first(self, placed: Placed, frame: Frame) -> np.ndarray:
        return (
            placed.starts.take(self.part_of).take(frame.example)
            if len(self.examples) > 1
            else np.full(len(frame), placed.starts[0])
        )

    @cached_property
    def cliques(self) -> tuple[Cliques, ...]:
        return tuple(map(self._ground, self.binding.program.cliques))

    def _ground(self, statement: Clique) -> Cliques:
        binding = self.binding
        statement = replace(statement, scope=spelt_out(statement, binding))
        frame = Frame(binding, self.examples).extend(statement.loops)[0].where(statement.condition)
        members, columns, inputs, inside = [], [], {}, np.ones(len(frame), bool)
        # Members with an offset go first, so that a clique which they drop cannot be wrong elsewhere.
        for ref in sorted(statement.scope, key=lambda ref: not any(map(_has_offset, ref.indices))):
            element = frame.only(inside).element(ref, binding.array(ref.name).axes, _has_offset)
            inside = inside & (element >= 0)
            if binding.is_random(ref):
                members.append(ref)
                columns.append((self._first(self.arrays[ref.name], frame) + element).astype(np.int32))
            elif element.shape == inside.shape:
                inputs[ref] = element
        frame = replace(frame, elements=inputs)
        ordered = [ref for ref in statement.scope if binding.is_random(ref)]
        scopes = np.column_stack(
            [columns[members.index(ref)] for ref in ordered] or [np.empty((len(frame), 0), np.int32)]
        )
        if not inside.all():
            kept = np.flatnonzero(inside)
            frame, scopes = frame.take(kept), scopes.take(kept, 0)
        return Cliques(statement, frame, tuple(ordered), scopes)


def _has_offset(index: Expr) -> bool:
    return isinstance(index, Operation) and index.operator in ("+", "-")


def spelt_out(statement: Clique, binding: Binding) -> tuple[Ref, ...]:
    """The scope, with each whole array replaced by its elements."""
    scope = []
    for ref in statement.scope:
        if ref.indices or not binding.program.declarations[ref.name].axes:  # type: ignore[union-attr]
            scope.append(ref)
            continue
        array = binding.array(ref.name)
        if any(axis.starts is not None for axis in array.axes):
            raise binding.error(ref, f"A scope cannot hold all of `{ref.name}`, whose size differs between examples.")
        with binding.placed(ref):
            check_count(float(array.sizes(np.zeros(1, int))[0]), "members of one scope", 10**5)
        scope += [Ref(ref.name, tuple(map(Constant, labels)), span=ref.span) for labels in array.elements()]
    return tuple(scope)
