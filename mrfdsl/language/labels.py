"""Checks on labels, wherever the text of the model says what they are."""

from collections.abc import Iterable, Sequence
from itertools import islice

from mrfdsl.errors import suggestion
from mrfdsl.language.inlining import public
from mrfdsl.language.mistakes import Mistakes
from mrfdsl.language.names import Namespace
from mrfdsl.language.syntax import (
    Constant,
    Expr,
    Label,
    Listed,
    Loop,
    Member,
    Operation,
    Range,
    Ref,
    SetExpr,
    Span,
    Subsets,
    VariableDecl,
)
from mrfdsl.language.trees import COMPARISONS

_SHOWN = 12


def written_labels(names: Namespace, of: SetExpr, member: int = 0) -> Sequence[Label] | None:
    """One member of each element of a set, if the model writes the set out."""
    match names.definition(of):
        case Listed(elements):
            return [element[member] for element in elements]
        case Range(Constant(int(low)), Constant(int(high))):
            return range(low, high + 1)
    return None


class Labels:
    """The checks for one statement, whose loop indices all differ."""

    def __init__(self, names: Namespace, mistakes: Mistakes) -> None:
        self._names = names
        self._mistakes = mistakes
        self._indices: dict[str, Sequence[Label] | None] = {}

    def bind(self, loop: Loop) -> None:
        over = self._names.definition(loop.set)
        for member, name in enumerate(loop.names):
            source = (over.set, 0) if isinstance(over, Subsets) else (over, member)
            self._indices[name] = written_labels(self._names, *source)

    def require_number(self, value: Expr) -> None:
        match value:
            case Constant(str(text)):
                self._mistakes.add(
                    value.span, f'"{text}" is a text label, but a number is needed here. Compare it with == or !=.'
                )
            case Operation("if", (_, *branches)):
                for branch in branches:
                    self.require_number(branch)
            case Ref() if (labels := self._of(value)) and not isinstance(labels, range):
                if text_labels := [label for label in labels if isinstance(label, str)]:
                    self._mistakes.add(
                        value.span,
                        f"'{public(value.name)}' has text labels, but a number is needed here. "
                        f'Compare it, as in == "{text_labels[0]}", or use it as an index.',
                    )

    def check_operation(self, operation: Operation) -> None:
        operands = operation.operands
        if operation.operator in ("==", "!="):
            for variable, label in (operands, operands[::-1]):
                if isinstance(label, Constant):
                    self._require_among(variable, [label.value], label.span)
        elif operation.operator in COMPARISONS and all(
            isinstance(o, Ref) and o.name in self._indices for o in operands
        ):
            return  # two loop indices compare by the order of their set
        else:
            for operand in operands[:1] if operation.operator == "if" else operands:
                self.require_number(operand)

    def check_member(self, member: Member) -> None:
        if isinstance(member.set, Listed):
            self._require_among(member.item, (label for (label,) in member.set.elements), member.set.span)

    def _of(self, ref: Ref) -> Sequence[Label] | None:
        meaning = self._names.meanings.get(ref.name)
        if isinstance(meaning, VariableDecl):
            return written_labels(self._names, meaning.domain)
        return self._indices.get(ref.name)

    def _require_among(self, variable: Expr, labels: Iterable[Label], span: Span) -> None:
        if not isinstance(variable, Ref) or variable.name in self._indices:
            return
        domain = self._of(variable)
        for label in labels:
            if isinstance(label, str) and self._names.is_real(variable):
                self._mistakes.add(span, f"'{variable.name}' is real, so it is never {_spell(label)}.")
            elif domain and not _holds(domain, label):
                near = suggestion(label, domain) if isinstance(label, str) and isinstance(domain, list) else ""
                shown = ", ".join(map(_spell, islice(domain, _SHOWN))) + ("…" if domain[_SHOWN:] else "")
                message = f"'{variable.name}' has no label {_spell(label)}. Its labels are {shown}.{near}"
                self._mistakes.add(span, message)


def _holds(domain: Sequence[Label], label: Label) -> bool:
    """A range would look for anything but an integer by going through its elements."""
    return (isinstance(label, int) or not isinstance(domain, range)) and label in domain


def _spell(label: Label) -> str:
    return f'"{label}"' if isinstance(label, str) else str(label)
