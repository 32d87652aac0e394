"""What a model's names stand for, given the values from outside and the data."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mrfdsl.data.schema import Axis, ExampleSet, Observations, Schema, Slot, Vocabulary
from mrfdsl.errors import LimitError, ModelError
from mrfdsl.graph.arrays import Array, Domains
from mrfdsl.graph.frames import Frame
from mrfdsl.graph.sets import Alphabet, Set, Value
from mrfdsl.graph.trees import names
from mrfdsl.language import syntax
from mrfdsl.language.program import Program
from mrfdsl.language.syntax import ConstDecl, Expr, Node, Ref, SetDecl, SetExpr, SetRef, Special, VariableDecl

type Setting = Set | np.ndarray


@dataclass(frozen=True, eq=False)
class Binding:
    """`settings` replace declared values. `fallback` has the sets that all training examples agreed on."""

    program: Program
    settings: Mapping[str, Setting] = field(default_factory=dict)
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    observations: Observations | None = None
    fallback: Mapping[str, Set] = field(default_factory=dict)
    _known: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def error(self, node: Node, message: str) -> ModelError:
        return self.program.source.error(node.span, message)

    @contextmanager
    def placed(self, node: Node) -> Iterator[None]:
        """Give a place in the model to a limit that is met inside."""
        try:
            yield
        except LimitError as error:
            raise error if error.__cause__ else LimitError(str(self.error(node, str(error)))) from (
                error.__cause__ or error
            )

    @property
    def examples(self) -> int:
        return self.observations.count if self.observations else 1

    @cached_property
    def everyone(self) -> Frame:
        """The frame with one row for each example."""
        return Frame(self, np.arange(self.examples))

    def declared(self, *roles: str) -> list[VariableDecl]:
        return [d for d in self.program.declarations.values() if isinstance(d, VariableDecl) and d.role in roles]

    def is_random(self, node: Node) -> bool:
        declaration = self.program.declarations.get(node.name) if isinstance(node, Ref) else None
        return isinstance(declaration, VariableDecl) and declaration.role != "input"

    def is_real(self, name: str) -> bool:
        declaration = self.program.declarations.get(name)
        return isinstance(declaration, VariableDecl) and self._origin(declaration.domain)[1] == "real"

    # Sets

    def set(self, expression: SetExpr) -> Set:
        if expression not in self._known:
            self._known[expression] = self._set(expression)
        return self._known[expression]

    def _set(self, expression: SetExpr) -> Set:
        name, kind = self._origin(expression)
        if kind in ("columns", "levels") and name in self.vocabulary.sets:
            return Set.over(Alphabet.of(self.vocabulary.sets[name]))
        if name in self.own_sets:
            return self.own_sets[name]
        if kind != "fixed":
            return self.fallback[name] if name in self.fallback else self._missing(name, expression)
        match expression:
            case SetRef(name):
                setting, declaration = self.settings.get(name), self.program.declarations[name]
                return setting if isinstance(setting, Set) else self.set(declaration.value)  # type: ignore[union-attr, arg-type]
            case syntax.Listed(elements):
                return Set.of(list(zip(*elements, strict=True)) or [[]])
            case syntax.Within():
                return self._within(expression)
        return self.everyone.build(expression).settled()

    def _missing(self, name: str, node: Node) -> Any:
        declaration = self.program.declarations.get(name, node)
        raise self.error(
            declaration, f"`{name}` comes from the data. Pass data that holds it, or give it with --set {name}=…."
        )

    def _origin(self, expression: SetExpr) -> tuple[str, Any]:
        """The name of the set behind any aliases, and where it comes from: an `Axis.kind`, or `real`."""
        match expression:
            case Special(kind):
                return "", kind
            case SetRef(name) if name not in self.settings:
                value = self.program.declarations[name].value  # type: ignore[union-attr]
                if value is None or isinstance(value, Special):
                    return name, value.kind if value else "open"
                return self._origin(value)  # type: ignore[arg-type]
            case syntax.Range(syntax.Constant(0), syntax.Operation("-", (Ref(name, ()), syntax.Constant(1)))):
                if self._comes_from_data(name):
                    return name, "open"
        return "", "fixed"

    def _comes_from_data(self, name: str) -> bool:
        declaration = self.program.declarations.get(name)
        return isinstance(declaration, ConstDecl) and declaration.value is None and name not in self.settings

    def _within(self, expression: syntax.Within) -> Set:
        axes = [self.program.declarations[ref.name].axes for ref in expression.coordinates]  # type: ignore[union-attr]
        frame, _ = self.everyone.extend([syntax.Loop(("",), axes[0][0], span=expression.span)])
        points = [frame.column(Ref(ref.name, (Ref(""),), span=ref.span)) for ref in expression.coordinates]
        with self.placed(expression):
            radius = self.everyone.numbers(expression.radius)
            return self.set(axes[0][0]).within(radius, np.column_stack(points).astype(float), self.examples).settled()

    @cached_property
    def own_sets(self) -> dict[str, Set]:
        """The sets that each example brings."""
        return (
            {name: _example_set(found) for name, found in self.observations.sets.items()} if self.observations else {}
        )

    @cached_property
    def conditional(self) -> bool:
        """Whether the examples differ in more than the values of their random variables."""
        own = any(members.starts is not None for members in self.own_sets.values())
        return own or bool(self.declared("input")) or bool(self._data_constants)

    # Arrays

    def array(self, name: str) -> Array:
        if name not in self._known:
            declaration: Any = self.program.declarations[name]
            own = tuple(self._origin(axis)[1] not in ("rows", "open") for axis in declaration.axes)
            domains = self.domains(declaration) if isinstance(declaration, VariableDecl) else None
            self._known[name] = Array(name, tuple(map(self.set, declaration.axes)), domains, own)
        return self._known[name]

    def domains(self, declaration: VariableDecl) -> Domains | None:
        key = declaration.name, "domains"
        if key not in self._known:
            self._known[key] = self._domains(declaration)
        return self._known[key]

    def _domains(self, declaration: VariableDecl) -> Domains | None:
        if self.is_real(declaration.name):
            return None
        if declaration.domain == Special("levels"):
            levels = self.vocabulary.levels.get(declaration.name)
            if levels is None:
                raise self.error(
                    declaration, f"The levels of `{declaration.name}` come from the data. Pass data, or list them."
                )
            return Domains.separate(levels)
        domain = self.set(declaration.domain)
        if domain.starts is not None or not len(domain):
            raise self.error(
                declaration.domain, "A domain needs at least one level, and the same levels in every example."
            )
        whole = len(domain) == len(domain.alphabets[0])
        return Domains.common(domain.alphabets[0] if whole else Alphabet(domain.places[0]))

    def constant(self, name: str, expression: Expr | None, axes: tuple[Set, ...]) -> np.ndarray:
        """The value of a `const`, or a parameter's start, with one entry for each element."""
        value = self.settings.get(name)
        if not isinstance(value, np.ndarray):
            value = self.everyone.numbers(expression or syntax.Constant(0))
        if not axes and expression and name not in self.settings and self.varies(expression):
            return value
        shape = tuple(map(len, axes))
        spread = tuple(len(alphabet) for axis in axes for alphabet in axis.alphabets)
        if value.shape == spread != shape:
            index = np.ix_(*map(np.arange, shape))
            value = value[tuple(column[at] for axis, at in zip(axes, index, strict=True) for column in axis.members.T)]
        if value.shape not in ((), shape):
            raise self.error(
                self.program.declarations[name], f"`{name}` has the shape {shape}, but its value has {value.shape}."
            )
        return np.broadcast_to(value, shape)

    def read(self, ref: Ref, frame: Frame) -> Value:
        """The value of a constant or an input, in each row of `frame`."""
        declaration, observations = self.program.declarations[ref.name], self.observations
        if ref.name in self._counts:
            return self.set(self._counts[ref.name]).size(frame.example)
        array = self.array(ref.name)
        if isinstance(declaration, ConstDecl) and not self._comes_from_data(ref.name):
            if (ref.name, "value") not in self._known:
                self._known[ref.name, "value"] = self.constant(ref.name, declaration.value, array.axes)
            value = self._known[ref.name, "value"]
            if not ref.indices:
                return value if array.axes or not value.ndim else value[frame.example]
            element = frame.element(ref, array.axes)
            return np.where(element < 0, 0, value.ravel()[element])
        if observations is None:
            return self._missing(ref.name, ref)
        element, values = frame.element(ref, array.axes), observations.values[ref.name]
        flat = self.first_cells(ref.name).take(frame.example) + np.maximum(element, 0)
        found = (
            values.take(flat)
            if isinstance(values, np.ndarray)
            else values[np.divmod(flat.ravel(), values.shape[1])].reshape(flat.shape)
        )
        if array.domains is None:
            return np.where(element < 0, 0, found)
        return array.domains.labels(array.domain(element, frame.example), np.where(element < 0, -1, found))

    def first_cells(self, name: str) -> np.ndarray:
        """Where each example's elements begin among the observed values of an array."""
        if (name, "first") not in self._known:
            self._known[name, "first"] = np.append(0, self.array(name).sizes(self.everyone.example).cumsum())
        return self._known[name, "first"]

    def varies(self, node: Node) -> bool:
        """Whether `node` depends on inputs, or on anything else that differs between examples."""
        return self.conditional and not names(node).isdisjoint(self._varying)

    @cached_property
    def _varying(self) -> frozenset[str]:
        return self._resting_on(self.own_sets)

    def differs_by_example(self, *nodes: Node) -> bool:
        """Whether they cannot be evaluated without data, even once the training data has been seen."""
        return not names(*nodes).isdisjoint(self._unsettled)

    @cached_property
    def _unsettled(self) -> frozenset[str]:
        own = {*self.schema.open_sets, self.schema.rows}
        return self._resting_on(own - set(self.general.fallback))

    def _resting_on(self, sets: Iterable[str]) -> frozenset[str]:
        """The given sets, the inputs, and the sets and constants that are defined by them."""
        found = {*sets, *self._data_constants, *(declaration.name for declaration in self.declared("input"))}
        for name, declaration in self.program.declarations.items():
            if (
                isinstance(declaration, SetDecl | ConstDecl)
                and name not in self.settings
                and names(declaration.value) & found
            ):
                found.add(name)
        return frozenset(found)

    @cached_property
    def general(self) -> Binding:
        """What holds for every example: this binding without its data."""
        if self.observations is None:
            return self
        agreed = {name: members for name, members in self.own_sets.items() if members.starts is None}
        return Binding(self.program, self.settings, self.vocabulary, None, agreed)

    def is_unordered(self, expression: SetExpr) -> bool:
        while isinstance(expression, SetRef) and (name := expression.name) not in self.settings:
            value = self.program.declarations[name].value  # type: ignore[union-attr]
            if value is None:
                known = {**self.fallback, **self.own_sets}
                return name in known and known[name].unordered
            expression = value  # type: ignore[assignment]
        return isinstance(expression, syntax.Subsets | syntax.Within) or self.set(expression).unordered

    # What the data must supply

    @property
    def needs_data(self) -> bool:
        """Whether the family cannot be compiled without any."""
        schema = self.schema
        options = [getattr(d, "options", None) for d in (*self.program.declarations.values(), *self.program.cliques)]
        open_slots = [s for s in schema.slots if s.domain == "levels" and s.name not in self.vocabulary.levels]
        supplied = [
            d
            for d in self.program.declarations.values()
            if isinstance(d, SetDecl) and self._origin(SetRef(d.name))[1] != "fixed"
        ]
        return bool(
            open_slots or supplied or schema.open_sets or self.conditional or any(o and o.seen for o in options)
        )

    @cached_property
    def _counts(self) -> dict[str, SetExpr]:
        """The constants that are the size of an axis in each example."""
        axes = [*declaration.axes for declaration in self.declared("var", "input")]
        return {name: axis for axis in axes if self._comes_from_data(name := self._origin(axis)[0])}

    @cached_property
    def _data_constants(self) -> dict[str, ConstDecl]:
        declarations = self.program.declarations.items()
        return {
            n: d
            for n, d in declarations
            if isinstance(d, ConstDecl) and self._comes_from_data(n) and n not in self._counts
        }

    @cached_property
    def schema(self) -> Schema:
        slots = [self._slot(declaration) for declaration in self.declared("var", "input")]
        slots += [
            Slot(name, "const", tuple(map(self._axis, d.axes)), "real") for name, d in self._data_constants.items()
        ]
        sets = [d for d in self.program.declarations.values() if isinstance(d, SetDecl) and d.name not in self.settings]
        open_sets = {d.name: d.arity for d in sets if d.value is None} | dict.fromkeys(self._counts, 1)
        rows = next((d.name for d in sets if d.value == Special("rows")), "")
        return Schema(tuple(slots), open_sets, rows, tuple(d.name for d in self.declared("hidden")))

    def _slot(self, declaration: VariableDecl) -> Slot:
        name, kind = self._origin(declaration.domain)
        role: Any = declaration.role
        axes = tuple(map(self._axis, declaration.axes))
        if kind in ("real", "levels"):
            return Slot(declaration.name, role, axes, kind, name)
        return Slot(declaration.name, role, axes, tuple(self.set(declaration.domain).places[0].tolist()))

    def _axis(self, expression: SetExpr) -> Axis:
        name, kind = self._origin(expression)
        return Axis(kind, members=self.set(expression).places) if kind == "fixed" else Axis(kind, name)


def _example_set(found: ExampleSet) -> Set:
    if found.members:
        return Set.of(found.members, found.unordered, found.starts).settled()
    return Set.range(np.array(0), np.diff(found.starts) - 1).settled()
