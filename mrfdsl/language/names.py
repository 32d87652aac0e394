"""What each name of a model stands for."""

from collections.abc import Iterable, Sequence

from mrfdsl.errors import suggestion
from mrfdsl.language import written
from mrfdsl.language.inlining import Potential
from mrfdsl.language.mistakes import FollowOn, Mistake
from mrfdsl.language.source import Source
from mrfdsl.language.syntax import (
    Clique,
    ConstDecl,
    Declaration,
    Listed,
    ParamDecl,
    Ref,
    SetDecl,
    SetExpr,
    SetRef,
    Span,
    Special,
    VariableDecl,
)
from mrfdsl.language.written import Name

type Meaning = Declaration | Potential | Clique

_KINDS = {
    SetDecl: "a set",
    ConstDecl: "a const",
    ParamDecl: "a parameter",
    Potential: "a potential",
    Clique: "a clique",
}


def describe(meaning: Meaning) -> str:
    if isinstance(meaning, VariableDecl):
        return "an input" if meaning.role == "input" else "a random variable"
    return _KINDS[type(meaning)]


class Namespace:
    """The names declared so far. A name whose declaration failed is known, but has no meaning."""

    def __init__(self, source: Source, statements: Sequence[written.Statement]) -> None:
        self.meanings: dict[str, Meaning] = {}
        self._source = source
        self._places: dict[str, Span] = {}
        self._doubtful: set[str] = set()
        self._anywhere = {
            name.text: name.span for each in reversed(statements) for name in written.declared_names(each)
        }

    def declare(self, name: Name, meaning: Meaning | None) -> None:
        self.require_free(name)
        self._places[name.text] = name.span
        if meaning is not None:
            self.meanings[name.text] = meaning

    def doubt(self, names: Iterable[str]) -> None:
        """Notes names that an unreadable statement may have declared."""
        self._doubtful.update(names)

    def is_used(self, name: str) -> bool:
        """Whether any statement, above or below, declares `name`."""
        return name in self._anywhere

    def require_free(self, name: Name) -> None:
        if name.text in self._places:
            line = self._source.line(self._places[name.text])
            raise Mistake(name.span, f"'{name.text}' is already declared, on line {line}. Choose another name.")

    def is_whole_array(self, ref: Ref) -> bool:
        meaning = self.meanings.get(ref.name)
        return isinstance(meaning, ConstDecl | VariableDecl) and bool(meaning.axes) and not ref.indices

    def is_real(self, ref: Ref) -> bool:
        meaning = self.meanings.get(ref.name)
        return isinstance(meaning, VariableDecl) and meaning.domain == Special("real")

    def is_spoilt(self, name: str) -> bool:
        return name in self._places and name not in self.meanings

    def unknown(self, name: Name, others: Iterable[str] = ()) -> Mistake | FollowOn:
        """The failure for a name with no meaning. `others` are further names that could stand there."""
        text = name.text
        if self.is_spoilt(text) or text in self._doubtful:
            return FollowOn()
        if text in self._anywhere:
            line = self._source.line(self._anywhere[text])
            return Mistake(name.span, f"'{text}' is declared on line {line}, and known only after that.")
        if self._is_label(text):
            return Mistake(name.span, f"'{text}' is not declared. For the label, write \"{text}\" in quotes.")
        return Mistake(name.span, f"'{text}' is not declared.{suggestion(text, [*self._places, *others])}")

    def definition(self, of: SetExpr) -> SetExpr:
        """What a set's name leads to. A set from outside leads to its own name."""
        while isinstance(of, SetRef):
            declared = self.meanings[of.name]
            assert isinstance(declared, SetDecl)
            if declared.value is None or declared.value == Listed(()):
                break
            of = declared.value
        return of

    def _is_label(self, text: str) -> bool:
        sets = (
            meaning.domain if isinstance(meaning, VariableDecl) else meaning.value
            for meaning in self.meanings.values()
            if isinstance(meaning, VariableDecl | SetDecl)
        )
        return any(isinstance(each, Listed) and (text,) in each.elements for each in sets)
