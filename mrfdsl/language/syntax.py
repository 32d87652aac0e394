"""The syntax tree. Nodes are immutable, and equal when they read the same, wherever they stand."""

from dataclasses import dataclass, field
from typing import Literal

type Label = int | float | str


@dataclass(frozen=True)
class Span:
    """Offsets into the model's text."""

    start: int = 0
    end: int = 0


@dataclass(frozen=True)
class Node:
    span: Span = field(default=Span(), compare=False, repr=False, kw_only=True)


# Expressions


@dataclass(frozen=True)
class Constant(Node):
    """A number, or a quoted label."""

    value: Label


@dataclass(frozen=True)
class Ref(Node):
    """A declared name or a loop index, with its indices if it has any."""

    name: str
    indices: tuple[Expr, ...] = ()


@dataclass(frozen=True)
class Operation(Node):
    """An operator or a built-in function, by its spelling.

    `+ - * / // % ^ == != < <= > >= and or min max` take two operands; `neg not exp log abs sqrt` take one;
    `if` takes the test, the value where it holds and the value where it does not.
    """

    operator: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Member(Node):
    """`item in set`."""

    item: Expr
    set: SetExpr


@dataclass(frozen=True)
class Size(Node):
    set: SetExpr


@dataclass(frozen=True)
class Sum(Node):
    term: Expr
    loops: tuple[Loop, ...]
    condition: Expr | None = None


@dataclass(frozen=True)
class Array(Node):
    """An array literal. Its items are numbers or further arrays."""

    items: tuple[Expr, ...]


@dataclass(frozen=True)
class Lookup(Node):
    """The entry of a constant array expression at the *positions* of some variables' levels."""

    array: Expr
    variables: tuple[Ref, ...]


Expr = Constant | Ref | Operation | Member | Size | Sum | Array | Lookup


# Sets


@dataclass(frozen=True)
class SetRef(Node):
    """The name of a declared set."""

    name: str


@dataclass(frozen=True)
class Listed(Node):
    """Elements as written, each a tuple of one label or more. `bit`, `spin` and `letters` are these too."""

    elements: tuple[tuple[Label, ...], ...]


@dataclass(frozen=True)
class Range(Node):
    """The integers from `low` to `high`, both included. A bare integer n is `Range(0, n - 1)`."""

    low: Expr
    high: Expr


@dataclass(frozen=True)
class Subsets(Node):
    """`subsets(set, size)`, and `pairs(set)` with size 2."""

    set: SetExpr
    size: int


@dataclass(frozen=True)
class Within(Node):
    radius: Expr
    coordinates: tuple[Ref, ...]


@dataclass(frozen=True)
class Special(Node):
    """A set that the data supplies, or the domain `real`."""

    kind: Literal["columns", "rows", "levels", "real"]


type SetExpr = SetRef | Listed | Range | Subsets | Within | Special


@dataclass(frozen=True)
class Loop(Node):
    """`for names in set`."""

    names: tuple[str, ...]
    set: SetExpr


# Statements


@dataclass(frozen=True)
class Penalty(Node):
    kind: Literal["l2", "l1", "group_l1"]
    strength: Expr | None  # None for `auto`


@dataclass(frozen=True)
class Options:
    """What follows `with`. `shared` names the loop indices that do not tell tables apart."""

    penalties: tuple[Penalty, ...] = ()
    seen: bool = False
    shared: tuple[str, ...] = ()


@dataclass(frozen=True)
class SetDecl(Node):
    name: str
    value: SetExpr | None
    arity: int = 1  # labels in an element; for a set from outside, as the model uses it


@dataclass(frozen=True)
class ConstDecl(Node):
    name: str
    axes: tuple[SetExpr, ...]
    value: Expr | None


@dataclass(frozen=True)
class VariableDecl(Node):
    name: str
    role: Literal["var", "hidden", "input"]
    axes: tuple[SetExpr, ...]
    domain: SetExpr


@dataclass(frozen=True)
class ParamDecl(Node):
    name: str
    axes: tuple[SetExpr, ...]
    start: Expr | None
    options: Options


@dataclass(frozen=True)
class Clique(Node):
    """A `clique` statement, or a `require`, whose potential is the log of its test.

    With no potential, each clique has a learned table.
    """

    name: str
    scope: tuple[Ref, ...]
    loops: tuple[Loop, ...]
    condition: Expr | None
    potential: Expr | None
    options: Options = Options()
    required: bool = False


Declaration = SetDecl | ConstDecl | VariableDecl | ParamDecl
