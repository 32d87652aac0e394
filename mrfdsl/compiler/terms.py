"""Splitting a potential into Σ parameter × feature + fixed, with SymPy.

SymPy sees the arithmetic that joins parameters and real variables. Everything else is an opaque symbol to
it, and stays a syntax tree for NumPy to tabulate.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np
lazy import sympy
lazy from sympy import Heaviside, Max, sign

from mrfdsl.family.curves import Curve, argument
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.frames import Frame
from mrfdsl.graph.sets import Labels
from mrfdsl.graph.trees import names, parts, rewrite, substitute
from mrfdsl.language.syntax import Constant, Expr, Loop, Member, Node, Operation, ParamDecl, Ref, Sum
from mrfdsl.language.trees import fold

MOST_TERMS = 10_000


@dataclass(frozen=True)
class Term:
    """Σ over `loops` of parameter × Π factors × curve(reals, numbers).

    A factor that is zero shields those after it, and the parameter, from being evaluated.
    """

    node: Node
    parameter: Ref | None
    factors: tuple[Expr, ...] = ()
    loops: tuple[Loop, ...] = ()
    curve: Curve | None = None
    reals: tuple[Ref, ...] = ()
    numbers: tuple[Expr, ...] = ()


def split(potential: Expr, binding: Binding) -> list[Term]:
    potential = _unrolled(potential, binding)
    splitter = _Splitter(binding, potential)
    if not splitter.is_symbolic(potential):
        return [Term(potential, None, (potential,))]
    return _collected(splitter.terms(), binding)


def _collected(terms: list[Term], binding: Binding) -> list[Term]:
    """Terms that multiply one weight by functions of the same variables alone, added up to one table."""
    alike: dict[Hashable, list[Term]] = defaultdict(list)
    for number, term in enumerate(terms):
        variables = frozenset(filter(binding.is_random, parts(*term.factors)))
        if variables and _is_table(term, variables, binding):
            term = replace(term, factors=(_feature(term, binding),), loops=()) if term.loops else term
            alike[term.parameter, variables].append(term)
        else:
            alike[number].append(term)
    return [
        replace(own[0], factors=(fold("+", [_feature(term, binding) for term in own]),)) if own[1:] else own[0]
        for own in alike.values()
    ]


def _is_table(term: Term, variables: Iterable[Any], binding: Binding) -> bool:
    """Whether it is one weight times a function of discrete variables that is the same in every clique.

    It may be a sum over labels that all its variables have.
    """
    indices = {*loop.names for loop in term.loops}
    if term.parameter is None or term.curve or len(indices) > 1 or names(term.parameter) & indices:
        return False
    rest = rewrite((*term.factors, *term.loops), lambda node: Constant(0) if binding.is_random(node) else None)
    if not names(*rest) - indices <= binding.program.declarations.keys() or any(map(binding.varies, rest)):
        return False
    domains: list[Any] = [binding.array(variable.name).domains for variable in variables]
    turns = (binding.set(loop.set).places[0] for loop in term.loops)
    return all(len(own) <= MOST_TERMS and (d.alphabet.find(own) >= 0).all() for own in turns for d in domains)


def _feature(term: Term, binding: Binding) -> Expr:
    """What multiplies its weight. Each factor shields those after it, and those with no variable come first."""
    *guards, feature = sorted(term.factors, key=lambda factor: any(map(binding.is_random, parts(factor))))
    span = term.node.span
    for factor in reversed(guards):
        feature = Operation("if", (factor, Operation("*", (factor, feature), span=span), Constant(0)), span=span)
    return _unrolled(Sum(feature, term.loops, span=span), binding) if term.loops else feature


def _is_parameter(node: Node, binding: Binding) -> bool:
    return isinstance(node, Ref) and isinstance(binding.program.declarations.get(node.name), ParamDecl)


def _unrolled(expression: Expr, binding: Binding) -> Expr:
    """Write out the sums over random variables, so that each member of the scope stands by itself."""

    def unroll(node: Node) -> Expr | None:
        if not isinstance(node, Sum):
            return None
        variables = list(filter(binding.is_random, parts(node)))
        indices = {*loop.names for loop in node.loops}
        learned = any(_is_parameter(part, binding) for part in parts(node))
        if not variables or (learned and indices.isdisjoint(names(*variables))):
            return None
        outer = names(*node.loops) - indices - set(binding.program.declarations)
        if outer or any(
            binding.set(loop.set).starts is not None for loop in node.loops if names(loop).isdisjoint(indices)
        ):
            raise binding.error(
                node, "A sum over random variables needs the same set in every clique. Put the test after `if`."
            )
        frame = Frame(binding, np.zeros(1, int)).extend(node.loops)[0]
        if len(frame) > MOST_TERMS:
            raise binding.error(
                node, f"This sum has {len(frame):,} terms with random variables, and the limit is {MOST_TERMS:,}."
            )
        term = (
            Operation("if", (node.condition, node.term, Constant(0)), span=node.span) if node.condition else node.term
        )
        labels = {
            name: value.alphabet.labels[value.positions].tolist()
            for name, value in frame.indices.items()
            if isinstance(value, Labels)
        }
        turns = [{name: Constant(labels[name][k], span=node.span) for name in labels} for k in range(len(frame))]
        return fold("+", [_unrolled(substitute(term, turn), binding) for turn in turns] or [Constant(0)])

    return rewrite(expression, unroll)


@cache
def sympy_operations() -> dict[str, Callable[..., Any]]:
    """The arithmetic of the language, on SymPy expressions."""
    return {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "/": operator.truediv,
        "//": lambda a, b: sympy.floor(a / b),
        "%": sympy.Mod,
        "^": operator.pow,
        "neg": operator.neg,
        "exp": sympy.exp,
        "log": sympy.log,
        "abs": sympy.Abs,
        "sqrt": sympy.sqrt,
        "min": sympy.Min,
        "max": sympy.Max,
    }


@cache
def _tests() -> dict[str, Callable[..., Any]]:
    """Comparisons and logic on real variables, as functions that are 0 or 1."""
    return {
        "<": lambda a, b: Heaviside(b - a, 0),
        "<=": lambda a, b: Heaviside(b - a, 1),
        ">": lambda a, b: Heaviside(a - b, 0),
        ">=": lambda a, b: Heaviside(a - b, 1),
        "==": lambda a, b: Heaviside(-abs(a - b), 1),
        "!=": lambda a, b: abs(sign(a - b)),
        "not": lambda a: Heaviside(-abs(a), 1),
        "and": lambda a, b: abs(sign(a * b)),
        "or": lambda a, b: sign(Max(abs(a), abs(b))),
    }


@dataclass
class _Splitter:
    binding: Binding
    potential: Expr
    nodes: dict[Any, Node] = field(default_factory=dict)  # by symbol, in the order met
    symbols: dict[Node, Any] = field(default_factory=dict)

    def is_real(self, node: Node) -> bool:
        return isinstance(node, Ref) and self.binding.is_random(node) and self.binding.is_real(node.name)

    def is_symbolic(self, node: Node) -> bool:
        return any(self.is_real(part) or _is_parameter(part, self.binding) for part in parts(node))

    def symbol(self, node: Node) -> Any:
        if node not in self.symbols:
            self.symbols[node] = sympy.Symbol(f"s{len(self.symbols)}", real=True)
            self.nodes[self.symbols[node]] = node
        return self.symbols[node]

    def convert(self, node: Expr) -> Any:
        symbolic = self.is_symbolic(node)
        match node:
            case Sum(term, loops, condition) if symbolic:
                markers = reduce(operator.mul, map(self.symbol, loops))
                return markers * (self.guard("!=", condition) if condition else 1) * self.convert(term)
            case Operation("if", (test, yes, no)) if symbolic:
                return self.guard("!=", test) * self.convert(yes) + self.guard("==", test) * self.convert(no)
            case Operation("/", (top, bottom)) if not self.is_symbolic(bottom):
                return self.convert(top) * self.opaque(replace(node, operands=(Constant(1), bottom)))
            case Operation(sign, operands) if symbolic or sign in ("*", "neg"):
                return (sympy_operations().get(sign) or _tests()[sign])(*map(self.convert, operands))
            case Member() if symbolic:
                raise self.binding.error(node, "A real variable cannot be tested with `in`. Compare it with < or >.")
        return self.symbol(node) if symbolic else self.opaque(node)

    def guard(self, sign: str, test: Expr) -> Any:
        return self.convert(Operation(sign, (Operation("abs", (test,), span=test.span), Constant(0)), span=test.span))

    def opaque(self, node: Expr) -> Any:
        """A symbol, or the number itself where it is the same everywhere and harmless."""
        declarations = self.binding.program.declarations
        constant = all(name in declarations for name in names(node)) and not self.binding.varies(node)
        if constant and not any(map(self.binding.is_random, parts(node))):
            value = self.binding.everyone.numbers(node)
            if value.ndim == 0 and abs(value) <= 1000:
                return sympy.Integer(int(value)) if value == int(value) else sympy.Float(float(value), 17)
        return self.symbol(node)

    def expand(self, expression: Any) -> Any:
        """Multiply out sums and their whole powers, but nothing inside a function."""
        if expression.is_Add:
            return sympy.Add(*map(self.expand, expression.args))
        if expression.is_Mul:
            factors = list(map(self.expand, expression.args))
        elif expression.is_Pow and expression.exp.is_Integer and 1 < expression.exp <= 16:
            factors = [self.expand(expression.base)] * int(expression.exp)
        else:
            return expression
        result = sympy.S.One
        for factor in factors:
            left, right = sympy.Add.make_args(result), sympy.Add.make_args(factor)
            if len(left) * len(right) > MOST_TERMS:
                raise self.binding.error(
                    self.potential, f"Multiplied out, this has more than {MOST_TERMS:,} terms, which is the limit."
                )
            result = sympy.Add(*(a * b for a, b in product(left, right)))
        return result

    def terms(self) -> list[Term]:
        expanded = self.expand(self.convert(self.potential))
        order = {symbol: rank for rank, symbol in enumerate(self.nodes)}
        if expanded.has(sympy.nan, sympy.zoo):
            raise self.binding.error(self.potential, "This potential is not a number. Look for a division by zero.")
        return [*self.term(part, order) for part in sympy.Add.make_args(expanded) if part != 0]

    def term(self, expression: Any, order: dict[Any, int]) -> list[Term]:
        used = sorted(expression.free_symbols, key=order.__getitem__)
        reals = [symbol for symbol in used if self.is_real(self.nodes[symbol])]
        plain, bent = expression.as_independent(*reals, as_Add=False) if reals else (expression, sympy.S.One)
        coefficient, rest = plain.as_coeff_Mul()
        powers = rest.as_powers_dict()
        parameter, loops, factors = None, [], []
        for symbol in (symbol for symbol in used if symbol in powers):
            node: Any = self.nodes[symbol]
            if isinstance(node, Loop):
                loops.append(node)
            elif _is_parameter(node, self.binding):
                parameter = node
            else:
                power = float(powers.pop(symbol))
                factors.append(node if power == 1 else Operation("^", (node, Constant(power)), span=node.span))
        # What is left is a function of opaque symbols alone, such as the |a| of |a x|.
        bent *= sympy.Mul(*(base**power for base, power in powers.items() if not base.is_Symbol))
        if coefficient != 1:
            factors.append(Constant(float(coefficient)))
        term = Term(self.potential, parameter, tuple(factors), tuple(loops))
        if bent == 1:
            return [term]
        numbers = [symbol for symbol in used if bent.has(symbol) and symbol not in reals]
        curve = Curve(bent.xreplace({symbol: argument(k) for k, symbol in enumerate(reals + numbers)}), len(reals))
        arguments: Any = [tuple(self.nodes[symbol] for symbol in symbols) for symbols in (reals, numbers)]
        return self.by_level(replace(term, curve=curve, reals=arguments[0], numbers=arguments[1]))

    def by_level(self, term: Term) -> list[Term]:
        """A term for each level of the discrete variables inside a curve, so that its arguments are fixed."""
        variable = next(filter(self.binding.is_random, parts(*term.numbers)), None)
        if not isinstance(variable, Ref):
            return [term]
        domains = self.binding.array(variable.name).domains
        terms = []
        for level in map(Constant, domains.alphabet.labels.tolist() if domains else []):
            numbers = rewrite(term.numbers, lambda node, level=level: level if node == variable else None)  # type: ignore[misc]
            factors = (Operation("==", (variable, level), span=variable.span), *term.factors)
            terms += self.by_level(replace(term, factors=factors, numbers=numbers))
        return terms
