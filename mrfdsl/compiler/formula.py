"""The model as one SymPy expression, for people to read."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import sympy

from mrfdsl.compiler.learned import table_terms
from mrfdsl.compiler.terms import sympy_operations
from mrfdsl.family.curves import argument
from mrfdsl.graph.binding import Binding
from mrfdsl.language import syntax
from mrfdsl.language.syntax import Clique, Constant, Expr, Loop, Operation, Ref, SetExpr

_RELATIONS = {"==": sympy.Eq, "!=": sympy.Ne, "<": sympy.Lt, "<=": sympy.Le, ">": sympy.Gt, ">=": sympy.Ge}
_LOGIC = {"and": sympy.And, "or": sympy.Or, "not": sympy.Not}


def formula(binding: Binding) -> Any:
    """The sum of all the potentials. A sum over a named set S runs over its positions, 1 to |S|."""
    terms = (_summed(_potential(c, binding), c.loops, c.condition) for c in binding.program.cliques)
    return sympy.Add(*terms).xreplace({sympy.zoo: -sympy.oo})  # SymPy's log 0 is complex infinity


def _potential(clique: Clique, binding: Binding) -> Any:
    if clique.potential is not None:
        return _expression(clique.potential)
    total = sympy.S.Zero
    for term in table_terms(clique, binding):
        curve = (
            term.curve.expression.xreplace({argument(k): _expression(ref) for k, ref in enumerate(term.reals)})
            if term.curve
            else 1
        )
        total += sympy.Mul(*map(_expression, [term.parameter or Constant(1), *term.factors]), curve)
    return total


def _summed(term: Any, loops: Sequence[Loop], condition: Expr | None) -> Any:
    term = sympy.Piecewise((term, _test(condition)), (0, True)) if condition else term
    for loop in reversed(loops):
        indices = [sympy.Symbol(name) for name in loop.names]
        if isinstance(loop.set, syntax.Subsets) or len(indices) == 1:
            low, high = _bounds(loop.set.set if isinstance(loop.set, syntax.Subsets) else loop.set)
            limits = [(i, before + 1, high) for i, before in zip(indices, [low - 1, *indices], strict=False)]
        else:
            element = sympy.Symbol("".join(loop.names) + "′", integer=True)
            members = sympy.IndexedBase(_set_name(loop.set))
            term = term.xreplace({index: members[element, place] for place, index in enumerate(indices, 1)})
            limits = [(element, 1, _size(loop.set))]
        term = sympy.Sum(term, *reversed(limits))
    return term


def _bounds(members: SetExpr) -> tuple[Any, Any]:
    if isinstance(members, syntax.Range):
        return _expression(members.low), _expression(members.high)
    return 1, _size(members)


def _set_name(members: SetExpr) -> str:
    match members:
        case syntax.SetRef(name):
            return name
        case syntax.Listed(elements):
            return "{" + ", ".join("-".join(map(str, element)) for element in elements) + "}"
        case syntax.Range(low, high):
            return f"{_expression(low)}..{_expression(high)}"
        case syntax.Subsets(of, size):
            return f"subsets({_set_name(of)}, {size})"
        case syntax.Within(radius, coordinates):
            return f"within({_expression(radius)}, {', '.join(ref.name for ref in coordinates)})"
    return members.kind


def _size(members: SetExpr) -> Any:
    if isinstance(members, syntax.Range):
        return _expression(members.high) - _expression(members.low) + 1
    return sympy.Symbol(f"|{_set_name(members)}|", integer=True)


def _test(node: Expr) -> Any:
    match node:
        case Operation(sign, operands) if sign in _RELATIONS:
            return _RELATIONS[sign](*map(_expression, operands), evaluate=False)
        case Operation(sign, operands) if sign in _LOGIC:
            return _LOGIC[sign](*map(_test, operands))
        case syntax.Member(item, members):
            return sympy.Eq(sympy.IndexedBase(_set_name(members))[_expression(item)], 1, evaluate=False)
    return sympy.Ne(_expression(node), 0, evaluate=False)


def _expression(node: Expr) -> Any:
    match node:
        case Constant(value):
            return sympy.Symbol(f'"{value}"') if isinstance(value, str) else sympy.Number(value)
        case Ref(name, ()):
            return sympy.Symbol(name)
        case Ref(name, indices):
            return sympy.IndexedBase(name)[tuple(map(_expression, indices))]
        case Operation("if", (test, yes, no)):
            return sympy.Piecewise((_expression(yes), _test(test)), (_expression(no), True))
        case Operation("^" | "log" | "exp" as sign, operands):
            # Left as written: SymPy would work out a tower of powers exactly, and log 0 is not complex infinity here.
            return {"^": sympy.Pow, "log": sympy.log, "exp": sympy.exp}[sign](
                *map(_expression, operands), evaluate=False
            )
        case Operation(sign, operands) if sign in sympy_operations():
            return sympy_operations()[sign](*map(_expression, operands))
        case syntax.Size(members):
            return _size(members)
        case syntax.Sum(term, loops, condition):
            return _summed(_expression(term), loops, condition)
        case syntax.Array(items):
            return sympy.Symbol(f"[{', '.join(str(_expression(item)) for item in items)}]")
        case syntax.Lookup(array, variables):
            table, cell = _expression(array), tuple(map(_expression, variables))
            return reduce(lambda e, s: e.xreplace({s: sympy.IndexedBase(s)[cell]}), table.free_symbols, table)
    return sympy.Piecewise((1, _test(node)), (0, True))
