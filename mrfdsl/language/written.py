"""A model as it is written, before its names mean anything. A term may yet be a set or an expression."""

from dataclasses import dataclass
from typing import Literal

from mrfdsl.language.syntax import Constant, Node


@dataclass(frozen=True)
class Name(Node):
    text: str


@dataclass(frozen=True)
class Word(Node):
    """`name` or `name[indices]`."""

    name: Name
    indices: tuple[Term, ...] = ()


@dataclass(frozen=True)
class Call(Node):
    """`name(arguments)`, or an option, which may have none."""

    name: Name
    arguments: tuple[Term, ...]


@dataclass(frozen=True)
class Comprehension(Node):
    name: Name
    term: Term
    loops: tuple[Loop, ...]
    condition: Term | None


@dataclass(frozen=True)
class Apply(Node):
    """A sign, `not`, a power or a choice, spelled as in `syntax.Operation`."""

    operator: str
    operands: tuple[Term, ...]


@dataclass(frozen=True)
class Chain(Node):
    """Operands with operators of one precedence between them. It is flat, however long."""

    operands: tuple[Term, ...]
    operators: tuple[str, ...]


@dataclass(frozen=True)
class Membership(Node):
    item: Term
    set: Term


@dataclass(frozen=True)
class Brackets(Node):
    items: tuple[Term, ...]


@dataclass(frozen=True)
class Element(Node):
    labels: tuple[Constant, ...]


@dataclass(frozen=True)
class Braces(Node):
    elements: tuple[Element, ...]


@dataclass(frozen=True)
class Dots(Node):
    low: Term
    high: Term


type Term = Constant | Word | Call | Comprehension | Apply | Chain | Membership | Brackets | Braces | Dots


@dataclass(frozen=True)
class Loop(Node):
    names: tuple[Name, ...]
    set: Term


@dataclass(frozen=True)
class Entry(Node):
    """`name[axes] = value`, where only the name is required."""

    word: Word
    value: Term | None


@dataclass(frozen=True)
class Set(Node):
    name: Name
    value: Term | None


@dataclass(frozen=True)
class Const(Node):
    entry: Entry


@dataclass(frozen=True)
class Variables(Node):
    role: Literal["var", "hidden", "input"]
    words: tuple[Word, ...]
    domain: Term


@dataclass(frozen=True)
class Params(Node):
    entries: tuple[Entry, ...]
    options: tuple[Call, ...]


@dataclass(frozen=True)
class Potential(Node):
    name: Name
    arguments: tuple[Name, ...]
    body: Term


@dataclass(frozen=True)
class Clique(Node):
    name: Name | None
    scope: tuple[Word, ...]
    loops: tuple[Loop, ...]
    condition: Term | None
    options: tuple[Call, ...]
    potential: Term | None


@dataclass(frozen=True)
class Require(Node):
    test: Term
    loops: tuple[Loop, ...]
    condition: Term | None


@dataclass(frozen=True)
class Unreadable(Node):
    """A statement with a syntax error, and the names that it may have been meant to declare."""

    names: tuple[str, ...]


type Statement = Set | Const | Variables | Params | Potential | Clique | Require | Unreadable


def declared_names(statement: Statement) -> tuple[Name, ...]:
    match statement:
        case Set(name=name) | Potential(name=name) | Clique(name=Name() as name):
            return (name,)
        case Const():
            return (statement.entry.word.name,)
        case Variables():
            return tuple(word.name for word in statement.words)
        case Params():
            return tuple(entry.word.name for entry in statement.entries)
    return ()


def deepest(statement: Statement, limit: int) -> Node | None:
    """A node that lies more than `limit` levels down, if there is one."""
    level: list[Node] = [statement]
    for _ in range(limit + 1):
        level = [
            part
            for node in level
            for value in vars(node).values()
            for part in (value if isinstance(value, tuple) else (value,))
            if isinstance(part, Node)
        ]
    return level[0] if level else None
