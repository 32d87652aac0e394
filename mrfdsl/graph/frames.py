"""Evaluating expressions for all the turns of some loops at once."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mrfdsl.errors import ModelError, listing, suggestion
from mrfdsl.graph.sets import ABSENT, Alphabet, Labels, Set, Value, check_count, label_array, ragged_range
from mrfdsl.graph.trees import names
from mrfdsl.language import syntax
from mrfdsl.language.syntax import Constant, Expr, Loop, Node, Operation, Ref, SetExpr
lazy from mrfdsl.graph.binding import Binding

_LARGEST_INDEX = 2**53


def multiply(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The product, in which 0 times anything is 0."""
    product = a * b
    return product if np.isfinite(product).all() else np.where((a == 0) | (b == 0), 0.0, product)


_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": multiply,
    "/": np.true_divide,
    "//": np.floor_divide,
    "%": np.mod,
    "^": np.float_power,
    "neg": np.negative,
    "not": lambda a: a == 0,
    "exp": np.exp,
    "log": np.log,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "min": np.minimum,
    "max": np.maximum,
}
_KEEPS_INTEGERS = {"+", "-", "neg", "abs", "min", "max"}


@dataclass(frozen=True, eq=False)
class Frame:
    """The turns of some loops, one in each row.

    A value has the rows along its last axis, or fewer axes where it is the same for all. Random variables,
    where `variables` binds them, bring further axes in front.
    """

    binding: Binding
    example: np.ndarray
    indices: Mapping[str, Value] = field(default_factory=dict)
    variables: Mapping[Ref, Value] = field(default_factory=dict)
    active: np.ndarray | bool = True  # an index out of range is a mistake only here
    elements: Mapping[Ref, np.ndarray] = field(default_factory=dict)  # what `element` has found already, by row

    def __len__(self) -> int:
        return len(self.example)

    def take(self, rows: np.ndarray) -> Frame:
        indices = {name: value[rows] for name, value in self.indices.items()}
        elements = {ref: element.take(rows) for ref, element in self.elements.items()}
        active = self.active if np.shape(self.active)[-1:] in ((), (1,)) else np.take(self.active, rows, -1)
        return Frame(self.binding, self.example.take(rows), indices, active=active, elements=elements)

    def where(self, condition: Expr | None) -> Frame:
        return self if condition is None else self.take(np.flatnonzero(self.column(condition)))

    def only(self, active: np.ndarray) -> Frame:
        return replace(self, active=self.active & active)

    def error(self, node: Node, message: str) -> ModelError:
        return self.binding.error(node, message)

    # Loops and sets

    def extend(self, loops: Sequence[Loop]) -> tuple[Frame, np.ndarray]:
        """The frame inside further loops, and the row of this one that each of its rows came from."""
        frame, origin = self, np.arange(len(self))
        for loop in loops:
            members, owner = frame.set(loop.set)
            sizes = np.broadcast_to(members.size(owner), len(frame))
            with self.binding.placed(loop):
                check_count(sizes.sum(dtype=float), "turns of this loop", 60 + 16 * len(frame.indices))
            parent, position = ragged_range(sizes)
            chosen = members.members[position if members.starts is None else members.starts[owner[parent]] + position]
            frame, origin = frame.take(parent), origin[parent]
            values = {name: Labels(members.alphabets[k], chosen[:, k]) for k, name in enumerate(loop.names)}
            frame = replace(frame, indices={**frame.indices, **values}, elements={})
        return frame, origin

    def set(self, expression: SetExpr) -> tuple[Set, np.ndarray]:
        """A set, and its owner for each row: the example, unless it depends on loop indices."""
        if names(expression).isdisjoint(self.indices):
            return self.binding.set(expression), self.example
        return self.build(expression), np.arange(len(self))

    def build(self, expression: SetExpr) -> Set:
        """A range or a set of subsets, with one owner for each row if it differs between them."""
        with self.binding.placed(expression):
            if isinstance(expression, syntax.Range):
                return Set.range(self._integer(expression.low), self._integer(expression.high))
            if isinstance(expression, syntax.Subsets):
                return self.set(expression.set)[0].subsets(expression.size)
        raise self.error(expression, "This set cannot depend on a loop index. Put that test after `if`.")

    def _integer(self, expression: Expr) -> np.ndarray:
        value = self.numbers(expression)
        wrong = (value != np.round(value)) | ~(np.abs(value) < _LARGEST_INDEX)
        if wrong.any():
            raise self.error(
                expression, f"A count or a bound must be a whole number below 2^53, not {value[wrong].flat[0]:g}."
            )
        return value.astype(np.int64)

    # Indexing

    def positions(
        self, ref: Ref, axes: Sequence[Set], forgive: Callable[[Expr], bool] = lambda _: False
    ) -> list[np.ndarray]:
        """Where `ref` points along each axis. ABSENT marks an unseen level, or an index to `forgive`."""
        found, at = [], 0
        for axis in axes:
            indices = ref.indices[at : at + axis.arity]
            values = [self.value(index) for index in indices]
            position, at = axis.locate(values, self.example), at + axis.arity
            if position.size and position.min() < 0 and not any(map(forgive, indices)):
                self._check_range(ref, axis, values, position)
            found.append(position)
        return found

    def element(self, ref: Ref, axes: Sequence[Set], forgive: Callable[[Expr], bool] = lambda _: False) -> np.ndarray:
        """The number of the element that `ref` names, within its example, or ABSENT."""
        if ref in self.elements:
            return self.elements[ref]
        number, *positions = self.positions(ref, axes, forgive) or [np.array(0)]
        lowest = number
        for axis, position in zip(axes[1:], positions, strict=True):
            number, lowest = number * axis.size(self.example) + position, np.minimum(lowest, position)
        return np.where(lowest < 0, ABSENT, number) if positions else number

    def _check_range(self, ref: Ref, axis: Set, values: Sequence[Value], position: np.ndarray) -> None:
        wrong = (position < 0) & self.active
        for value in values:
            wrong = wrong & (value.positions >= 0 if isinstance(value, Labels) else True)
        if wrong.any():
            labels = [v.alphabet.labels[v.positions] if isinstance(v, Labels) else v for v in values]
            first = [np.broadcast_to(label, wrong.shape)[wrong][:1] for label in labels]
            shown = ", ".join(str(label_array(label)[0]) for label in first)
            allowed = Set(axis.alphabets, axis.members[:1000]).elements
            known = listing(dict.fromkeys(",".join(map(str, element)) for element in allowed), 8) or "nothing"
            raise self.error(ref, f"`{ref.name}` has no element at {shown}. That index runs over {known}.")

    # Expressions

    def column(self, expression: Expr) -> np.ndarray:
        """A number for each row."""
        return np.broadcast_to(self.numbers(expression), len(self))

    def numbers(self, expression: Expr) -> np.ndarray:
        return self._as_numbers(self.value(expression), expression)

    def _as_numbers(self, value: Value, node: Node) -> np.ndarray:
        if not isinstance(value, Labels):
            return value
        if not value.alphabet.numeric:
            example = next(label for label in value.alphabet.labels if isinstance(label, str))
            raise self.error(
                node, f'This stands for text labels, such as "{example}", not numbers. Compare it, or index with it.'
            )
        return value.alphabet.numbers(value.positions)

    def value(self, expression: Expr) -> Value:
        match expression:
            case Constant(str() as label):
                return Labels(Alphabet(label_array([label])), np.array(0))
            case Constant(number):
                return np.array(number if abs(float(number)) < _LARGEST_INDEX else float(number))
            case Ref(name) if name in self.indices:
                return self.indices[name]
            case Ref():
                return (
                    self.variables[expression] if expression in self.variables else self.binding.read(expression, self)
                )
            case Operation():
                with np.errstate(all="ignore"):
                    return self._operate(expression)
            case syntax.Member(item, within):
                members, owner = self.set(within)
                value = self.value(item)
                if isinstance(within, syntax.Listed):
                    self._check_labels(item, value, members.alphabets[0], within)
                return (members.locate([value], owner) >= 0).astype(np.int64)
            case syntax.Size(of):
                members, owner = self.set(of)
                return members.size(owner)
            case syntax.Sum(term, loops, condition):
                inner, origin = self.extend(loops)
                kept = np.flatnonzero(inner.column(condition or Constant(1)))
                sums = np.bincount(origin[kept], inner.take(kept).column(term), len(self))
                return np.array(sums[0]) if len(sums) and (sums == sums[0]).all() else sums
            case syntax.Array(items):
                return np.stack(np.broadcast_arrays(*(self.numbers(item) for item in items))).astype(float)
            case syntax.Lookup(array, variables):
                return self._look_up(expression, self.numbers(array), variables)

    def _look_up(self, node: Node, table: np.ndarray, variables: Sequence[Ref]) -> np.ndarray:
        members = [self.value(variable) for variable in variables]
        labels = [member for member in members if isinstance(member, Labels)]
        shape = tuple(len(member.alphabet) for member in labels)
        if table.shape != shape:
            raise self.error(node, f"This table's shape is {table.shape}, but the scope has {shape} levels.")
        return table[tuple(member.positions for member in labels)]

    def _operate(self, node: Operation) -> Value:
        sign, operands = node.operator, node.operands
        if sign in _COMPARISONS:
            return np.asarray(_COMPARISONS[sign](*self._comparable(node)), np.int64)
        if sign in ("if", "and", "or"):
            test = self.numbers(operands[0]) != 0
            if sign == "if":
                return self._choose(node, test, self.only(test).value(operands[1]), self.only(~test).value(operands[2]))
            other = self.only(test if sign == "and" else ~test).numbers(operands[1]) != 0
            return np.asarray(test & other if sign == "and" else test | other, np.int64)
        values = [self.numbers(operand) for operand in operands]
        exact = (
            sign in _KEEPS_INTEGERS or (sign in ("%", "//") and values[1].all()) or (sign == "*" and _small(*values))
        )
        result = np.asarray(_ARITHMETIC[sign](*(values if exact else [value.astype(float) for value in values])))
        return result.astype(np.int64) if result.dtype == bool else result

    def _choose(self, node: Operation, test: np.ndarray, yes: Value, no: Value) -> Value:
        texts = [value for value in (yes, no) if isinstance(value, Labels) and not value.alphabet.numeric]
        if len(texts) < 2:
            return np.where(test, self._as_numbers(yes, node.operands[1]), self._as_numbers(no, node.operands[2]))
        both = Alphabet(label_array(dict.fromkeys(*text.alphabet.labels for text in texts)))
        return Labels(both, np.where(test, both.find(yes), both.find(no)))

    def _comparable(self, node: Operation) -> list[np.ndarray]:
        """The two sides as numbers, or else as positions among the labels of one of them."""
        sides = sorted(enumerate(node.operands), key=lambda side: isinstance(side[1], Constant))
        (_, first), (place, second) = sides
        a, b = self.value(first), self.value(second)
        if isinstance(second, Constant) and (isinstance(second.value, str) or node.operator in ("==", "!=")):
            self._check_labels(first, a, Alphabet(label_array([second.value])), second)
        if node.operator in ("==", "!="):
            labels = next((value for value in (a, b) if isinstance(value, Labels)), None)
        else:  # the only text that has an order is that of two loop indices over one set
            indices = all(isinstance(side, Ref) and side.name in self.indices for side in (first, second))
            same = isinstance(a, Labels) and isinstance(b, Labels) and a.alphabet is b.alphabet
            labels = a if isinstance(a, Labels) and indices and same and not a.alphabet.numeric else None
        if labels is None:
            pair = [self._as_numbers(a, first), self._as_numbers(b, second)]
        else:
            pair = [np.where(at < 0, np.nan, at) for at in map(labels.alphabet.find, (a, b))]
        return pair if place == 1 else pair[::-1]

    def _check_labels(self, node: Expr, value: Value, asked: Alphabet, place: Node) -> None:
        if isinstance(value, Labels) and isinstance(node, Ref) and (node.name not in self.indices or not asked.numeric):
            for label in asked.labels[value.alphabet.find(asked.labels) < 0]:
                known = value.alphabet.labels.tolist()
                raise self.error(
                    place, f"`{node.name}` has no label '{label}'. It has {listing(known)}.{suggestion(label, known)}"
                )


def _small(*values: np.ndarray) -> bool:
    """Whether their product cannot overflow an integer."""
    return all(np.abs(value).max(initial=0) < 2**31 for value in values)
