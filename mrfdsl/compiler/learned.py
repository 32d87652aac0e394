"""A clique with no potential, as a parameter that its loop indices and its scope index."""

from dataclasses import replace
from itertools import permutations
from math import prod

import numpy as np

from mrfdsl.compiler.parameters import Parameter
from mrfdsl.compiler.terms import Term
from mrfdsl.family.curves import Curve
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.frames import Frame
from mrfdsl.graph.grounding import Cliques, spelt_out
from mrfdsl.graph.sets import Alphabet, Labels, Set, label_array, ragged_range
from mrfdsl.graph.trees import names, substitute
from mrfdsl.language.syntax import Clique, Constant, Loop, Ref

_POWERS = {"value": 1, "square": 2}  # the features of a real variable that is alone in a clique
_MOST_PERMUTED = 6


def _discrete(scope: tuple[Ref, ...], binding: Binding) -> list[Ref]:
    return [ref for ref in scope if not binding.is_real(ref.name)]


def _is_lone_real(scope: tuple[Ref, ...], binding: Binding) -> bool:
    return len(scope) == 1 and binding.is_real(scope[0].name)


def table_parameter(statement: Clique, binding: Binding) -> Parameter:
    scope = spelt_out(statement, binding)
    outer = [*_loop_axes(statement, number, binding.general) for number in range(len(statement.loops))]
    members = _discrete(scope, binding)
    domains = [binding.domains(binding.program.declarations[ref.name]) for ref in members]  # type: ignore[arg-type]
    inner = [Set.over(domain.alphabet) for domain in domains if domain]
    if _is_lone_real(scope, binding):
        inner = [Set.over(Alphabet(label_array(_POWERS)))]
    symmetries: list[tuple[int, ...]] = []
    mirror: tuple[int, ...] = ()
    for loop in statement.loops:
        shared = set(loop.names) <= set(statement.options.shared)
        if len(loop.names) > 1 and (shared or loop is statement.loops[0]) and binding.is_unordered(loop.set):
            orders = [
                (*range(len(outer)), *(len(outer) + k for k in order)) for order in _exchanges(loop, scope, members)
            ]
            if shared:
                symmetries += orders
            elif len(loop.names) == 2 and orders and not set(loop.names) & set(statement.options.shared):
                mirror = orders[0]
    return Parameter(
        statement.name, statement, (*outer, *inner), statement.options, len(inner), tuple(symmetries), mirror
    )


def _loop_axes(statement: Clique, number: int, binding: Binding) -> list[Set]:
    """The axes that one loop adds: its set, or else the labels of each index that is not shared."""
    loop = statement.loops[number]
    own = [name for name in loop.names if name not in statement.options.shared]
    if not own:
        return []
    earlier = [before for before in statement.loops[:number] if names(loop) & set(before.names)]
    if binding.differs_by_example(loop, *earlier):
        raise binding.error(
            loop,
            f"This would learn a table for each `{own[0]}`, whose set differs between examples. "
            f"Add `with shared({own[0]})`.",
        )
    if not earlier and len(own) == len(loop.names):
        return [binding.set(loop.set)]
    indices = Frame(binding, np.zeros(1, int)).extend([*earlier, loop])[0].indices
    return [Set.over(value.alphabet) for name in own if isinstance(value := indices[name], Labels)]


def _exchanges(loop: Loop, scope: tuple[Ref, ...], members: list[Ref]) -> list[list[int]]:
    """How the discrete members move under each reordering of a loop's indices that keeps the scope."""
    orders = []
    for names_now in list(permutations(loop.names[:_MOST_PERMUTED]))[1:]:
        exchange = {old: Ref(new) for old, new in zip(loop.names, names_now, strict=False)}
        if set(substitute(scope, exchange)) == set(scope):
            orders.append([members.index(ref) for ref in substitute(tuple(members), exchange)])
    return orders


def table_terms(statement: Clique, binding: Binding) -> list[Term]:
    """The potential that a learned table stands for."""
    scope, span = statement.scope, statement.span
    own = [
        Ref(name, span=span) for loop in statement.loops for name in loop.names if name not in statement.options.shared
    ]
    table = Ref(statement.name, (*own, *_discrete(scope, binding)), span=span)
    if _is_lone_real(scope, binding):
        entries = {power: replace(table, indices=(*own, Constant(label))) for label, power in _POWERS.items()}
        return [Term(statement, entry, curve=Curve.monomial(power), reals=scope) for power, entry in entries.items()]
    reals = tuple(ref for ref in scope if binding.is_real(ref.name) and binding.is_random(ref))
    inputs = tuple(ref for ref in scope if binding.is_real(ref.name) and not binding.is_random(ref))
    return [Term(statement, table, inputs, curve=Curve.monomial(*[1] * len(reals)) if reals else None, reals=reals)]


def table_keys(parameter: Parameter, cliques: Cliques) -> np.ndarray | None:
    """The entries that some clique has, or None if that is all of them."""
    frame, binding, statement = cliques.frame, cliques.frame.binding, cliques.statement
    outer = len(parameter.axes) - parameter.table_axes
    (term, *_), members = table_terms(statement, binding), _discrete(statement.scope, binding)
    table = np.broadcast_to(frame.element(term.parameter, parameter.axes[:outer]), len(frame))  # type: ignore[arg-type]
    arrays = [binding.array(ref.name) for ref in members]
    uneven = {k: array for k, array in enumerate(arrays) if array.domains and not array.domains.uniform}
    if not uneven and not parameter.symmetries and np.bincount(table, minlength=prod(parameter.shape[:outer])).all():
        return None
    domains = [array.domain(frame.element(members[k], array.axes), frame.example) for k, array in uneven.items()]
    kinds = np.unique(np.column_stack([table, *(np.broadcast_to(domain, len(frame)) for domain in domains)]), axis=0)
    positions = list(np.unravel_index(kinds[:, 0], parameter.shape[:outer])) if outer else []
    for k, size in enumerate(parameter.shape[outer:]):
        own = uneven[k].domains if k in uneven else None
        domain = kinds[:, 1 + list(uneven).index(k)] if own else np.zeros(len(kinds), int)
        parent, level = ragged_range(own.counts[domain] if own else np.full(len(kinds), size))
        positions = [*(position[parent] for position in positions), own.table[domain[parent], level] if own else level]
        kinds = kinds[parent]
    return np.unique(parameter.key(positions))
