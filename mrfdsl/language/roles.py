"""What an expression may depend on where it stands, and that it is linear in the parameters."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from mrfdsl.language.inlining import public
from mrfdsl.language.labels import Labels
from mrfdsl.language.mistakes import Mistakes
from mrfdsl.language.names import Namespace
from mrfdsl.language.syntax import (
    Array,
    Constant,
    ConstDecl,
    Expr,
    Loop,
    Member,
    Node,
    Operation,
    ParamDecl,
    Range,
    Ref,
    Size,
    Sum,
    VariableDecl,
    Within,
)
from mrfdsl.language.trees import children

type Role = Literal["random", "real", "param", "input", "index", "array"]  # "real" is a real random variable
type Uses = Mapping[Role, Node]  # the first node of each role


@dataclass(frozen=True)
class Place:
    """A position in a statement: the roles that may stand there, and the rule in words."""

    allowed: tuple[Role, ...]
    rule: str


def _structural(what: str) -> Place:
    return Place(("input", "index"), f"{what} may use only indices, constants and inputs.")


SET = _structural("A set")
LOOP = _structural("A loop")
CONDITION = _structural("A condition")
VARIABLE_INDEX = _structural("An index of a variable")
INDEX = Place(("random", "input", "index"), "An index may use only indices, constants and discrete variables.")
CONST = Place(("array", "index"), "A const may use only numbers and other consts.")
START = Place(("array", "index"), "A starting value may use only numbers and consts.")
ITEM = Place(("array",), "An array may hold only numbers and consts. For learned entries, index a param.")
STRENGTH = Place(("index",), "The strength of a penalty is one number, made of consts, or auto.")
TEST = Place(("random", "real", "input", "index"), "A require may use only variables, indices and constants.")
BODY = Place((*TEST.allowed, "param"), "In a named potential, index a const by the arguments: t[a, b].")
POTENTIAL = Place((*BODY.allowed, "array"), "A clique's potential may use anything.")

_WORDS: dict[Role, str] = {
    "random": "a random variable",
    "real": "a real variable",
    "param": "a parameter",
    "input": "an input",
    "index": "not a constant",
    "array": "a whole array",
}
_LINEAR = "A potential must be linear in the parameters: add them, or scale them by terms that have none."
_OPERATIONS = {
    "/": "in a divisor",
    "^": "in a power",
    "if": "in the test of an 'if'",
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), "in a comparison"),
}


class Roles:
    """The checks for one statement. A misplaced use is reported once, by the innermost rule."""

    def __init__(self, names: Namespace, mistakes: Mistakes) -> None:
        self._names = names
        self._mistakes = mistakes
        self._labels = Labels(names, mistakes)

    def check(self, node: Node, place: Place) -> Uses:
        uses = self._uses(node, place)
        for role, user in uses.items():
            if role not in place.allowed:
                subject = f"'{public(user.name)}'" if isinstance(user, Ref) else "This"
                self._mistakes.add(user.span, f"{subject} is {_WORDS[role]}. {place.rule}")
        return {role: user for role, user in uses.items() if role in place.allowed}

    def check_number(self, value: Expr, place: Place) -> Uses:
        uses = self.check(value, place)
        self._labels.require_number(value)
        return uses

    def check_scope(self, member: Ref) -> None:
        for index in member.indices:
            self._index(index, VARIABLE_INDEX)

    def check_loops(self, loops: Iterable[Loop], condition: Expr | None) -> Uses:
        uses = []
        for loop in loops:
            uses.append(self.check(loop.set, LOOP))
            self._labels.bind(loop)
        if condition is not None:
            uses.append(self.check_number(condition, CONDITION))
        return _merge(uses)

    def _uses(self, node: Node, place: Place) -> Uses:
        match node:
            case Constant():
                return {}
            case Ref():
                return self._ref(node)
            case Operation():
                operands = [self._uses(operand, place) for operand in node.operands]
                self._labels.check_operation(node)
                return self._linear(node, operands, place)
            case Sum():
                uses = _merge([self.check_loops(node.loops, node.condition), self._uses(node.term, place)])
                self._labels.require_number(node.term)
                return uses
            case Member():
                self._labels.check_member(node)
                return self._linear(node, [self._uses(node.item, place), self.check(node.set, SET)], place)
            case Array():
                for item in node.items:
                    self.check_number(item, ITEM)
                return {"array": node}
            case Range():
                self._labels.require_number(node.low)
                self._labels.require_number(node.high)
            case Within():
                self._labels.require_number(node.radius)
                inputs = (self._ref(ref) for ref in node.coordinates if self._role(ref) == "input")
                return _merge([self._uses(node.radius, place), *inputs])
            case Size():
                return self.check(node.set, SET)
        return _merge([self._uses(child, place) for child in children(node)])

    def _role(self, ref: Ref) -> Role | None:
        match self._names.meanings.get(ref.name):
            case VariableDecl(role="input"):
                return "input"
            case VariableDecl():
                return "real" if self._names.is_real(ref) else "random"
            case ParamDecl():
                return "param"
            case ConstDecl():
                return "array" if self._names.is_whole_array(ref) else None
        return "index"

    def _ref(self, ref: Ref) -> Uses:
        role = self._role(ref)
        place = VARIABLE_INDEX if role in ("random", "real") else INDEX
        return _merge([{role: ref} if role else {}, *[self._index(index, place) for index in ref.indices]])

    def _index(self, index: Expr, place: Place) -> Uses:
        if isinstance(index, Ref) and self._names.is_real(index):
            advice = "Multiply by it instead."
            self._mistakes.add(index.span, f"'{index.name}' is real, so it cannot index an array. {advice}")
        return self.check(index, place)

    def _linear(self, node: Operation | Member, operands: list[Uses], place: Place) -> Uses:
        """Keeps the degree in the parameters at one or less."""
        uses = _merge(operands)
        operator = node.operator if isinstance(node, Operation) else "in"
        if "param" not in uses or "param" not in place.allowed or operator in ("+", "-", "neg"):
            return uses
        params = {i: user.name for i, each in enumerate(operands) if isinstance(user := each.get("param"), Ref)}
        if operator == "*":
            if len(params) == 1:
                return uses
            problem = f"This multiplies the parameter '{params[0]}' by the parameter '{params[1]}'."
        else:
            free = {"/": (1,), "if": (0,)}.get(operator, range(len(operands)))
            misplaced = [params[i] for i in free if i in params]
            if not misplaced:
                return uses
            where = _OPERATIONS.get(operator, f"under '{operator}'")
            problem = f"The parameter '{misplaced[0]}' is {where}."
        self._mistakes.add(node.span, f"{problem} {_LINEAR}")
        return {role: user for role, user in uses.items() if role != "param"}


def _merge(many: Iterable[Uses]) -> Uses:
    merged: Uses = {}
    for uses in many:
        merged = {**uses, **merged}
    return merged
