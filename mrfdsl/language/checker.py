"""From text to a checked program, statement by statement."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from mrfdsl.language import limits, roles, scopes, written
from mrfdsl.language.arities import Arities
from mrfdsl.language.arrays import Arrays
from mrfdsl.language.inlining import IndexNames, Potential, measure, private
from mrfdsl.language.mistakes import FollowOn, Mistake, Mistakes
from mrfdsl.language.names import Meaning, Namespace
from mrfdsl.language.options import read_options
from mrfdsl.language.parser import parse
from mrfdsl.language.program import Program
from mrfdsl.language.resolver import FUNCTIONS, SET_FUNCTIONS, Context, Resolver
from mrfdsl.language.roles import Place, Roles
from mrfdsl.language.source import Source
from mrfdsl.language.syntax import (
    Clique,
    Constant,
    ConstDecl,
    Declaration,
    Expr,
    Listed,
    Loop,
    Node,
    Operation,
    Options,
    ParamDecl,
    Ref,
    SetDecl,
    SetExpr,
    SetRef,
    Span,
    Special,
    VariableDecl,
)


def read(source: Source) -> Program:
    """Parses and checks a model. One `ModelError` holds all its mistakes."""
    mistakes = Mistakes(source)
    statements = list(parse(source.text, mistakes))
    checker = _Checker(Namespace(source, statements), mistakes)
    for statement in statements:
        checker.add(statement)
    return checker.finish()


class _Checker:
    def __init__(self, names: Namespace, mistakes: Mistakes) -> None:
        self._names = names
        self._mistakes = mistakes
        self._arities = Arities(names, mistakes)
        self._arrays = Arrays(names, self._arities)
        self._resolver = Resolver(names, self._arities, mistakes)
        self._positions: Counter[str] = Counter()
        self._table_sets: dict[str, str] = {}  # the names of the `columns` set and the `rows` set
        self._begin()

    def _begin(self, indices: Collection[str] = ()) -> None:
        """Starts a statement, whose loops bind `indices`."""
        self._roles = Roles(self._names, self._mistakes)
        self._index_names = IndexNames(lambda name: name in indices or self._names.is_used(name))

    def add(self, statement: written.Statement) -> None:
        loops = statement.loops if isinstance(statement, written.Clique | written.Require) else ()
        self._begin({name.text for loop in loops for name in loop.names})
        match statement:
            case written.Set():
                self._declare(statement.name, partial(self._set, statement))
            case written.Const():
                self._declare(statement.entry.word.name, partial(self._const, statement.entry))
            case written.Variables():
                domain = self._attempt(partial(self._domain, statement))
                for word in statement.words:
                    self._declare(word.name, partial(self._variable, word, statement, domain))
            case written.Params():
                options = self._options(statement.options, None)
                for entry in statement.entries:
                    self._declare(entry.word.name, partial(self._param, entry, options))
            case written.Potential():
                self._declare(statement.name, partial(self._potential, statement))
            case written.Clique():
                numbered = self._next_name("clique", statement.span)
                name = statement.name or numbered
                self._declare(name, partial(self._clique, name.text, statement))
            case written.Require():
                name = self._next_name("require", statement.span)
                self._declare(name, partial(self._require, name.text, statement))
            case written.Unreadable():
                self._names.doubt(statement.names)

    def finish(self) -> Program:
        self._arities.finish()
        meanings = self._names.meanings
        if not self._mistakes.failures and not any(scopes.is_random(self._names, Ref(n)) for n in meanings):
            self._mistakes.add(Span(), "The model has no random variable. Declare one, as in var x: bit.")
        if self._mistakes.failures:
            raise self._mistakes.error()
        declarations = {
            name: replace(each, arity=self._arities.of(SetRef(name)) or 1) if isinstance(each, SetDecl) else each
            for name, each in meanings.items()
            if isinstance(each, Declaration)
        }
        cliques = tuple(each for each in meanings.values() if isinstance(each, Clique))
        return Program(self._mistakes.source, declarations, cliques)

    def _attempt[T](self, make: Callable[[], T]) -> T | None:
        """What `make` returns, or None if any part of it was wrong."""
        failures = self._mistakes.failures
        with self._mistakes.recovering():
            result = make()
        return result if self._mistakes.failures == failures else None

    def _declare(self, name: written.Name, make: Callable[[], Meaning]) -> None:
        meaning = self._attempt(make)
        with self._mistakes.recovering():
            self._names.declare(name, meaning)

    def _next_name(self, keyword: str, statement: Span) -> written.Name:
        self._positions[keyword] += 1
        span = Span(statement.start, statement.start + len(keyword))
        return written.Name(f"{keyword}{self._positions[keyword]}", span=span)

    # Terms

    def _final[N: Node](self, tree: N) -> N:
        """`tree` within the limits, and with the indices of its sums named."""
        if measure(tree, tree.span, limits.TOTAL_EXPANSION) > limits.TOTAL_EXPANSION:
            raise Mistake(tree.span, f"This has more than {limits.TOTAL_EXPANSION:,} terms, the limit.")
        return self._index_names.rename(tree) if self._resolver.has_met_sum else tree

    def _expression(self, term: written.Term, context: Context) -> Expr:
        return self._final(self._resolver.sound_expression(term, context))

    def _number(self, term: written.Term, place: Place) -> Expr:
        value = self._expression(term, Context())
        self._roles.check_number(value, place)
        return value

    def _elements(self, term: written.Term, special: Sequence[str] = ()) -> SetExpr:
        elements = self._final(self._resolver.set(term, Context(), special))
        self._roles.check(elements, roles.SET)
        return elements

    def _axes(self, word: written.Word) -> tuple[SetExpr, ...]:
        return _all([self._attempt(partial(self._elements, axis)) for axis in word.indices])

    def _filled(self, entry: written.Entry, place: Place) -> tuple[tuple[SetExpr, ...], Expr | None]:
        """The axes of a const or a param, and the value that fills them."""
        value = self._attempt(partial(self._number, entry.value, place)) if entry.value else None
        axes = self._axes(entry.word)
        if value is not None:
            self._arrays.check_value(entry.word.name.text, axes, value)
        return axes, value

    def _options(self, calls: Sequence[written.Call], indices: Sequence[str] | None) -> Options:
        return read_options(calls, indices, partial(self._number, place=roles.STRENGTH), self._mistakes)

    # Declarations

    def _set(self, statement: written.Set) -> SetDecl:
        name = statement.name.text
        value = self._elements(statement.value, ("columns", "rows", "levels")) if statement.value else None
        if isinstance(value, Special) and value.kind != "levels":
            first = self._table_sets.setdefault(value.kind, name)
            if first != name:
                raise Mistake(value.span, f"A model has at most one '{value.kind}' set, and '{first}' is it.")
        return SetDecl(name, value, span=statement.span)

    def _const(self, entry: written.Entry) -> ConstDecl:
        return ConstDecl(entry.word.name.text, *self._filled(entry, roles.CONST), span=entry.span)

    def _param(self, entry: written.Entry, options: Options) -> ParamDecl:
        return ParamDecl(entry.word.name.text, *self._filled(entry, roles.START), options, span=entry.span)

    def _domain(self, statement: written.Variables) -> SetExpr:
        domain = self._elements(statement.domain, ("levels", "real"))
        if domain == Listed(()):
            raise Mistake(domain.span, "A domain needs at least one label.")
        if domain == Special("levels") and statement.role == "hidden":
            raise Mistake(
                domain.span,
                "A hidden variable is never in the data, so it has no levels there. Give a number of states, or a set.",
            )
        self._arities.require_single(domain, domain.span, "A domain")
        return domain

    def _variable(self, word: written.Word, statement: written.Variables, domain: SetExpr | None) -> VariableDecl:
        axes = self._axes(word)
        if domain is None:
            raise FollowOn
        return VariableDecl(word.name.text, statement.role, axes, domain, span=word.span)

    def _potential(self, statement: written.Potential) -> Potential:
        name = statement.name
        if name.text in (*FUNCTIONS, *SET_FUNCTIONS):
            raise Mistake(name.span, f"'{name.text}' is a built-in function. Choose another name.")
        arguments: dict[str, str] = {}
        for argument in statement.arguments:
            if argument.text in arguments:
                raise Mistake(argument.span, f"The argument '{argument.text}' is named twice.")
            arguments[argument.text] = private(argument.text, argument.span)
        body = self._resolver.sound_expression(statement.body, Context(arguments))
        self._roles.check(self._final(body), roles.BODY)
        return Potential(name.text, tuple(arguments.values()), body, span=statement.span)

    # Cliques

    def _loops(self, statement: written.Clique | written.Require) -> tuple[tuple[Loop, ...], Expr | None, Context]:
        failures = self._mistakes.failures
        loops, context = self._resolver.loops(statement.loops, Context())
        condition = self._resolver.expression(statement.condition, context) if statement.condition else None
        if self._mistakes.failures == failures:
            with self._mistakes.recovering():
                loops, condition = tuple(map(self._final, loops)), condition and self._final(condition)
                self._roles.check_loops(loops, condition)
        return loops, condition, context

    def _member_of_scope(self, word: written.Word, context: Context) -> Ref:
        ref = self._final(self._resolver.member_of_scope(word, context))
        self._roles.check_scope(ref)
        return ref

    def _clique(self, name: str, statement: written.Clique) -> Clique:
        loops, condition, context = self._loops(statement)
        options = self._options(statement.options, list(context.indices))
        if statement.options and statement.potential:
            self._mistakes.add(
                statement.options[0].span,
                "Options go on a clique with no potential. With a potential, put them on its param.",
            )
        members = [self._attempt(partial(self._member_of_scope, word, context)) for word in statement.scope]
        if None in members and statement.potential:
            self._resolver.expression(statement.potential, replace(context, scope=()))
        scope = _all(members)
        self._require_random(scope, Span(scope[0].span.start, scope[-1].span.end), "A scope")
        potential = self._over(statement.potential, scope, context) if statement.potential else None
        return Clique(name, scope, loops, condition, potential, options, span=statement.span)

    def _over(self, term: written.Term, scope: tuple[Ref, ...], context: Context) -> Expr:
        """The potential of a clique."""
        potential = self._expression(term, replace(context, scope=scope))
        failures = self._mistakes.failures
        uses = self._roles.check_number(potential, roles.POTENTIAL)
        scopes.check_within_scope(self._names, potential, scope, self._mistakes)
        is_sound = self._mistakes.failures == failures
        return self._arrays.apply(potential, scope) if is_sound and "array" in uses else potential

    def _require(self, name: str, statement: written.Require) -> Clique:
        loops, condition, context = self._loops(statement)
        test = self._expression(statement.test, context)
        self._roles.check_number(test, roles.TEST)
        scope = scopes.scope_of_require(self._names, test)
        span = statement.test.span
        self._require_random(scope, span, "A require")
        holds = Operation("!=", (test, Constant(0, span=span)), span=span)
        potential = Operation("log", (holds,), span=span)
        return Clique(name, scope, loops, condition, potential, required=True, span=statement.span)

    def _require_random(self, scope: Sequence[Ref], span: Span, what: str) -> None:
        if not any(scopes.is_random(self._names, ref) for ref in scope):
            self._mistakes.add(span, f"{what} needs at least one random variable: a var or a hidden.")


def _all[T](parts: Sequence[T | None]) -> tuple[T, ...]:
    """The parts, if none of them failed."""
    sound = tuple(part for part in parts if part is not None)
    if len(sound) < len(parts):
        raise FollowOn
    return sound
