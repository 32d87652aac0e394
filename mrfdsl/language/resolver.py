"""From written terms to expressions and sets: names are looked up, and potentials are written out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from mrfdsl.errors import counted, listing, suggestion
from mrfdsl.language import sets, trees, written
from mrfdsl.language.arities import Arities
from mrfdsl.language.inlining import Inliner, Potential, private
from mrfdsl.language.mistakes import FollowOn, Mistake, Mistakes
from mrfdsl.language.names import Namespace, describe
from mrfdsl.language.syntax import (
    Array,
    Constant,
    ConstDecl,
    Expr,
    Listed,
    Loop,
    Member,
    Operation,
    ParamDecl,
    Ref,
    SetDecl,
    SetExpr,
    SetRef,
    Size,
    Span,
    Subsets,
    Sum,
    VariableDecl,
    Within,
)

FUNCTIONS = ("exp", "log", "abs", "sqrt", "min", "max", "size", "sum")
SET_FUNCTIONS = ("pairs", "subsets", "within", "letters")

_NOT_A_VALUE = "This is a set, but a value is needed here. A set goes after 'in', or inside size()."


@dataclass(frozen=True)
class Context:
    """Where a term stands."""

    indices: Mapping[str, str] = field(default_factory=dict)  # from the written name to the tree's
    scope: tuple[Ref, ...] | None = None  # in a clique's potential; empty if the scope is wrong

    def binding(self, names: Mapping[str, str]) -> Context:
        return Context({**self.indices, **names}, self.scope)


class Resolver:
    """A term that fails is reported and replaced by a stand-in, so that its neighbours are still checked."""

    def __init__(self, names: Namespace, arities: Arities, mistakes: Mistakes) -> None:
        self._names = names
        self._arities = arities
        self._mistakes = mistakes
        self._inliner = Inliner()
        self.has_met_sum = False

    # Expressions

    def expression(self, term: written.Term, context: Context) -> Expr:
        try:
            return self._expression(term, context)
        except (Mistake, FollowOn) as failure:
            self._mistakes.record(failure)
            return Constant(1, span=term.span)

    def sound_expression(self, term: written.Term, context: Context) -> Expr:
        """An expression that holds no stand-in."""
        failures = self._mistakes.failures
        result = self.expression(term, context)
        if self._mistakes.failures > failures:
            raise FollowOn
        return result

    def _all(self, terms: Sequence[written.Term], context: Context) -> tuple[Expr, ...]:
        return tuple([self.expression(term, context) for term in terms])

    def _expression(self, term: written.Term, context: Context) -> Expr:
        match term:
            case Constant():
                return term
            case written.Word():
                return self._word(term, context)
            case written.Chain():
                return replace(trees.chain(self._all(term.operands, context), term.operators), span=term.span)
            case written.Apply():
                return Operation(term.operator, self._all(term.operands, context), span=term.span)
            case written.Call():
                return self._call(term, context)
            case written.Comprehension():
                return self._sum(term, context)
            case written.Brackets():
                return Array(self._all(term.items, context), span=term.span)
            case written.Membership():
                item, among = self.expression(term.item, context), self.set(term.set, context)
                self._arities.require_single(among, term.set.span, "'in'")
                return Member(item, among, span=term.span)
        raise Mistake(term.span, _NOT_A_VALUE)

    def _word(self, word: written.Word, context: Context) -> Expr:
        name = word.name.text
        indices = self._all(word.indices, context)
        if name in context.indices:
            if indices:
                raise Mistake(word.span, f"'{name}' stands for one value, so it takes no indices.")
            return Ref(context.indices[name], span=word.span)
        match meaning := self._names.meanings.get(name):
            case None:
                raise self._names.unknown(word.name, context.indices)
            case ConstDecl() | VariableDecl() | ParamDecl():
                ref = Ref(name, indices, span=word.span)
                if indices or not isinstance(meaning, ConstDecl):
                    self._arities.check_indices(ref, meaning.axes)
                return ref
            case Potential() if context.scope is not None and not indices:
                return self._apply_to_scope(meaning, context.scope, word.span)
            case Potential():
                raise Mistake(word.span, f"'{name}' is a potential. Give its arguments: {name}(…).")
            case SetDecl():
                raise Mistake(word.span, f"'{name}' is a set, not a value. Its length is size({name}).")
        raise Mistake(word.span, f"'{name}' is a clique, not a value. To reuse weights, declare a param.")

    def _call(self, call: written.Call, context: Context) -> Expr:
        name, meaning = call.name.text, self._names.meanings.get(call.name.text)
        if name in SET_FUNCTIONS:
            raise Mistake(call.span, _NOT_A_VALUE)
        if name == "size":
            _require_arguments(call, 1)
            return Size(self.set(call.arguments[0], context), span=call.span)
        if name == "sum":
            raise Mistake(call.span, "sum takes a loop, as in sum(x[i] for i in S).")
        arguments = self._all(call.arguments, context)
        if name in ("min", "max"):
            _require_arguments(call, 2, or_more=True)
            return replace(trees.fold(name, arguments), span=call.span)
        if name in FUNCTIONS:
            _require_arguments(call, 1)
            return Operation(name, arguments, span=call.span)
        if isinstance(meaning, Potential):
            _require_arguments(call, len(meaning.arguments))
            return self._inliner.apply(meaning, arguments, call.span)
        raise self._not_a_function(call.name, FUNCTIONS)

    def _not_a_function(self, name: written.Name, built_in: Sequence[str]) -> Mistake | FollowOn:
        if meaning := self._names.meanings.get(name.text):
            advice = "Indices go in square brackets, and a product needs its '*'."
            return Mistake(name.span, f"'{name.text}' is {describe(meaning)}, not a function. {advice}")
        failure = self._names.unknown(name)
        if isinstance(failure, FollowOn) or self._names.is_used(name.text):
            return failure
        potentials = [each.name for each in self._names.meanings.values() if isinstance(each, Potential)]
        near = suggestion(name.text, [*built_in, *potentials])
        message = f"'{name.text}' is not a potential or a function. The functions are {listing(built_in)}."
        return Mistake(name.span, message + near)

    def _apply_to_scope(self, potential: Potential, scope: tuple[Ref, ...], span: Span) -> Expr:
        if not scope:
            raise FollowOn
        advice = f"Give its arguments: {potential.name}(…)."
        if len(scope) != len(potential.arguments):
            takes = counted(len(potential.arguments), "argument")
            raise Mistake(span, f"'{potential.name}' takes {takes}, but the scope has {len(scope)}. {advice}")
        if any(self._names.is_whole_array(ref) for ref in scope):
            raise Mistake(span, f"'{potential.name}' cannot be applied to a whole array. {advice}")
        return self._inliner.apply(potential, scope, span)

    def _sum(self, term: written.Comprehension, context: Context) -> Sum:
        if term.name.text != "sum":
            raise Mistake(term.name.span, f"Only sum takes a loop, and '{term.name.text}' does not.")
        self.has_met_sum = True
        loops, context = self.loops(term.loops, context, in_sum=True)
        condition = self.expression(term.condition, context) if term.condition else None
        return Sum(self.expression(term.term, context), loops, condition, span=term.span)

    def loops(
        self, loops: Sequence[written.Loop], context: Context, in_sum: bool = False
    ) -> tuple[tuple[Loop, ...], Context]:
        """The loops, and the context inside them."""
        result = []
        bound: dict[str, str] = {}
        for loop in loops:
            over: SetExpr = Listed(())
            with self._mistakes.recovering():
                over = self.set(loop.set, context.binding(bound))
                if (arity := self._arities.settle(over, len(loop.names))) != len(loop.names):
                    raise Mistake(
                        loop.span,
                        f"Each element of this set has {counted(arity, 'label')}, "
                        f"but the loop names {counted(len(loop.names), 'index', 'indices')}.",
                    )
            for name in loop.names:
                is_private = in_sum or name.text in self._names.meanings
                with self._mistakes.recovering():
                    self._names.require_free(name)
                    if name.text in bound:
                        raise Mistake(name.span, f"The index '{name.text}' is named twice in these loops.")
                bound[name.text] = private(name.text, name.span) if is_private else name.text
            result.append(Loop(tuple(bound[name.text] for name in loop.names), over, span=loop.span))
        return tuple(result), context.binding(bound)

    def member_of_scope(self, word: written.Word, context: Context) -> Ref:
        """A variable, or a whole array of them."""
        name = word.name.text
        meaning = self._names.meanings.get(name)
        if meaning is None and name not in context.indices:
            raise self._names.unknown(word.name)
        if not isinstance(meaning, VariableDecl):
            what = describe(meaning) if meaning else "a loop index"
            raise Mistake(word.span, f"'{name}' is {what}, but a scope holds only var, hidden and input.")
        ref = Ref(name, self._all(word.indices, context), span=word.span)
        if ref.indices:
            self._arities.check_indices(ref, meaning.axes)
        return ref

    # Sets

    def set(self, term: written.Term, context: Context, special: Sequence[str] = ()) -> SetExpr:
        """`special` names those of `columns`, `rows`, `levels` and `real` that may stand here."""
        match term:
            case written.Braces():
                return sets.listed(term)
            case written.Dots():
                low, high = self.sound_expression(term.low, context), self.sound_expression(term.high, context)
                return sets.between(low, high, term.span)
            case written.Call() if term.name.text in SET_FUNCTIONS:
                return self._set_call(term, context)
            case written.Call() if term.name.text not in FUNCTIONS and term.name.text not in self._names.meanings:
                raise self._not_a_function(term.name, SET_FUNCTIONS)
            case written.Word(indices=()) if term.name.text not in context.indices:
                name, meaning = term.name.text, self._names.meanings.get(term.name.text)
                if isinstance(meaning, SetDecl):
                    return SetRef(name, span=term.span)
                hidden = isinstance(meaning, ConstDecl) or self._names.is_spoilt(name)
                if name in sets.BUILT_IN and not hidden:
                    return sets.built_in(name, special, term.span)
                if meaning is None:
                    raise self._names.unknown(term.name, sets.BUILT_IN)
                if not isinstance(meaning, ConstDecl | VariableDecl):
                    raise Mistake(term.span, f"'{name}' is {describe(meaning)}, but a set is needed here.")
        return sets.count(self.sound_expression(term, context), term.span)

    def _set_call(self, call: written.Call, context: Context) -> SetExpr:
        name, first = call.name.text, call.arguments[0]
        _require_arguments(call, 1 if name in ("pairs", "letters") else 2, or_more=name == "within")
        if name == "letters":
            return sets.letters(first, call.span)
        if name == "within":
            return Within(self.sound_expression(first, context), self._coordinates(call.arguments[1:]), span=call.span)
        members = self.set(first, context)
        self._arities.require_single(members, first.span, name)
        return Subsets(members, 2 if name == "pairs" else sets.subset_size(call.arguments[1]), span=call.span)

    def _coordinates(self, terms: Sequence[written.Term]) -> tuple[Ref, ...]:
        message = "A coordinate of within is the name of an input or a const with one axis, without indices."
        refs, axes = [], []
        for term in terms:
            if not isinstance(term, written.Word) or term.indices:
                raise Mistake(term.span, message)
            match meaning := self._names.meanings.get(term.name.text):
                case None:
                    raise self._names.unknown(term.name)
                case ConstDecl(axes=(axis,)) | VariableDecl(role="input", axes=(axis,)):
                    self._arities.require_single(axis, term.span, "within")
                    refs.append(Ref(meaning.name, span=term.span))
                    axes.append(self._names.definition(axis))
                case _:
                    raise Mistake(term.span, message)
            if axes[-1] != axes[0]:
                raise Mistake(term.span, f"'{refs[-1].name}' must be over the same set as '{refs[0].name}'.")
        return tuple(refs)


def _require_arguments(call: written.Call, number: int, or_more: bool = False) -> None:
    given = len(call.arguments)
    if given < number or (given > number and not or_more):
        takes = counted(number, "argument") + (" or more" if or_more else "")
        raise Mistake(call.span, f"'{call.name.text}' takes {takes}, but has {given}.")
