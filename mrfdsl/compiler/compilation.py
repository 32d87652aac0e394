"""The compiler's driver: from a bound model to its parameters, and from examples to batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

import numpy as np

from mrfdsl.compiler.learned import table_keys, table_parameter, table_terms
from mrfdsl.compiler.lowering import as_tables
from mrfdsl.compiler.matrices import as_pairs
from mrfdsl.compiler.parameters import Parameter
from mrfdsl.compiler.tabulation import Occurrences, Piece
from mrfdsl.compiler.terms import Term, split
from mrfdsl.data.schema import Observations
from mrfdsl.errors import LimitError
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.penalty import Charge, Penalty
from mrfdsl.family.state import FREE, Layout, State
from mrfdsl.family.structure import Batch, Block, Structure
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.grounding import Cliques, Ground
from mrfdsl.kernels.products import transposed
from mrfdsl.language.syntax import ParamDecl
from mrfdsl.resources import parallel_map, require_memory, spans

_SHARD, _LEAST_SHARD = 30_000, 8000  # variables, where examples stand side by side
BYTES_PER_PARAMETER = 80  # θ, its gradient and an optimiser's memory
_MOST_KEYS = 2**56
_FILLED = 1 << 22  # cells that are worth handing to a thread


@dataclass(frozen=True, eq=False)
class Shard:
    """Some examples, compiled. `examples[part, lane]` is each one's number in the data."""

    ground: Ground
    batch: Batch
    examples: np.ndarray


@dataclass(frozen=True, eq=False)
class Compiled:
    """An exponential family: a model with its parameters laid out. It holds no data."""

    binding: Binding
    parameters: Mapping[str, Parameter]

    @property
    def size(self) -> int:
        return sum(parameter.size for parameter in self.parameters.values())

    @cached_property
    def generic(self) -> Shard:
        """One example of which nothing is known, for a model that needs no data to have a structure."""
        return self.shards(None)[0]

    def shards(self, observations: Observations | None) -> list[Shard]:
        if observations is not None and not observations.sets and not self.binding.conditional:
            ground = Ground(replace(self.binding, observations=observations), self.generic.ground.examples)
            return [_shard(ground, self.generic.batch.structure)]
        grounds = _grounds(replace(self.binding, observations=observations))
        return parallel_map(lambda ground: _Draft.of(ground, self.parameters).shard(self.parameters), grounds)

    def structure(self, ground: Ground, plain: bool = False) -> Structure:
        """If `plain`, every clique is a table over its whole scope."""
        return _Draft.of(ground, self.parameters, plain).structure(self.parameters)

    @cached_property
    def start(self) -> np.ndarray:
        """θ as the model gives it: the starting values, and 0 elsewhere."""
        theta = np.zeros(self.size)
        for name, parameter in self.parameters.items():
            start = parameter.node.start if isinstance(parameter.node, ParamDecl) else None
            if start is not None or name in self.binding.settings:
                value = self.binding.settings.get(name)
                given = value if isinstance(value, np.ndarray) else self.binding.everyone.numbers(start)  # type: ignore[arg-type]
                theta[parameter.span] = self.entries(name, given)
        return theta

    def entries(self, name: str, value: np.ndarray) -> np.ndarray:
        """A parameter's stretch of θ, from its array."""
        parameter = self.parameters[name]
        entries = parameter.entries(value)
        if entries is None:
            raise self.binding.error(
                parameter.node, f"`{name}` has the shape {parameter.shown_shape}, but its value has {value.shape}."
            )
        if not np.isfinite(entries).all():
            raise self.binding.error(parameter.node, f"The value of `{name}` must be finite.")
        return entries

    @cached_property
    def penalty(self) -> Penalty:
        charges = []
        for parameter in self.parameters.values():
            for written in parameter.options.penalties if parameter.size else ():
                strength = None if written.strength is None else self.binding.everyone.numbers(written.strength)
                if strength is not None and (strength.ndim or not 0 <= strength < np.inf):
                    raise self.binding.error(
                        written, f"A penalty's strength must be one finite number, 0 or more, not {strength}."
                    )
                starts = np.flatnonzero(np.diff(parameter.groups, prepend=-1)) if written.kind == "group_l1" else None
                charges.append(
                    Charge(written.kind, parameter.span, None if strength is None else float(strength), starts)
                )
        return Penalty(tuple(charges))


def compile_model(binding: Binding) -> tuple[Compiled, list[Shard]]:
    """The family of a model, and its training data (or else one blank example) in that family."""
    parameters = declared_parameters(binding)
    grounds = _grounds(binding)
    for number, statement in enumerate(binding.program.cliques):
        parameter = parameters.get(statement.name)
        if parameter and not parameter.options.seen:
            found = [table_keys(parameter, ground.cliques[number]) for ground in grounds]
            if all(keys is not None for keys in found):
                parameters[parameter.name] = replace(parameter, keys=_union(found))
    parameters = laid_out(parameters)
    drafts = parallel_map(lambda ground: _Draft.of(ground, parameters), grounds)
    seen = [parameter for parameter in parameters.values() if parameter.options.seen]
    if seen and binding.observations is None:
        raise binding.error(
            seen[0].node, f"`{seen[0].name}` has only the entries that are `seen` in the data. Pass data."
        )
    shown = parallel_map(lambda draft: {p.name: draft.seen(p.name) for p in seen}, drafts if seen else ())
    for parameter, keys in zip(
        seen, parallel_map(lambda p: _union([*own[p.name] for own in shown]), seen), strict=True
    ):
        parameters[parameter.name] = replace(parameter, keys=keys)
    parameters = laid_out(parameters)
    shards = parallel_map(lambda draft: draft.shard(parameters), drafts)
    compiled = Compiled(binding.general, parameters)
    if not binding.conditional:
        ground = Ground(binding.general, shards[0].ground.examples) if binding.observations else shards[0].ground
        compiled.__dict__["generic"] = _shard(ground, shards[0].batch.structure)
    return compiled, shards


def declared_parameters(binding: Binding) -> dict[str, Parameter]:
    """The parameters in the order written, before it is known which entries exist."""
    found = [table_parameter(clique, binding) for clique in binding.program.cliques if clique.potential is None]
    for declaration in binding.program.declarations.values():
        if isinstance(declaration, ParamDecl):
            if binding.differs_by_example(*declaration.axes):
                raise binding.error(
                    declaration,
                    f"`{declaration.name}` needs sets that are the same in every example. "
                    "Pass data in which they are, or fix them with --set.",
                )
            axes = tuple(map(binding.general.set, declaration.axes))
            found.append(Parameter(declaration.name, declaration, axes, declaration.options))
    for parameter in found:
        entries = prod(parameter.shape)
        with binding.placed(parameter.node):
            if entries >= _MOST_KEYS:
                raise LimitError(
                    f"`{parameter.name}` would have {entries:.3g} entries, and the limit is {_MOST_KEYS:.3g}. "
                    "Use smaller cliques."
                )
            if not parameter.options.seen and not _has_uneven_levels(parameter, binding):
                what = f"The {entries:,} ({_in_words(entries)}) entries of `{parameter.name}`"
                require_memory(entries * BYTES_PER_PARAMETER, what, "Use fewer variables or levels")
    return {parameter.name: parameter for parameter in sorted(found, key=lambda p: p.node.span.start)}


def _has_uneven_levels(parameter: Parameter, binding: Binding) -> bool:
    scope = getattr(parameter.node, "scope", ())
    domains = [binding.domains(binding.program.declarations[ref.name]) for ref in scope]  # type: ignore[arg-type]
    return any(domain and not domain.uniform for domain in domains)


def _in_words(count: int) -> str:
    unit, word = next(
        (u, w)
        for u, w in [(1e12, "trillion"), (1e9, "billion"), (1e6, "million"), (1e3, "thousand")]
        if count >= u or u == 1e3
    )
    return f"{count / unit:.3g} {word}"


def laid_out(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """Each parameter with its place in θ. Those that are `seen` go last, since their sizes are found last."""
    placed, offset = dict(parameters), 0
    for parameter in sorted(parameters.values(), key=lambda parameter: parameter.options.seen):
        placed[parameter.name] = replace(parameter, offset=offset)
        offset += parameter.size
    return placed


def _union(keys: Sequence[np.ndarray | None]) -> np.ndarray:
    ordered = np.sort(np.concatenate([np.empty(0, np.int64), *keys]))
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _grounds(binding: Binding) -> list[Ground]:
    """One ground graph that all examples share or, where they differ, one for each shard of like sizes."""
    if not binding.conditional:
        return [Ground.first(binding)]
    everyone = binding.everyone.example
    sizes = sum((binding.array(d.name).sizes(everyone) for d in binding.declared("var", "hidden")), 0 * everyone)
    order = np.argsort(sizes, kind="stable")
    shards = 1 << int(max(sizes.sum() // _SHARD, min(sizes.sum() // _LEAST_SHARD, 3))).bit_length()
    shard = (sizes[order].cumsum() - sizes[order]) * shards // max(sizes.sum(), 1)
    return [Ground(binding, np.sort(examples)) for examples in np.split(order, np.flatnonzero(np.diff(shard)) + 1)]


def _terms(cliques: Cliques, binding: Binding) -> list[Term]:
    statement = cliques.statement
    return table_terms(statement, binding) if statement.potential is None else split(statement.potential, binding)


@dataclass(frozen=True, eq=False)
class _Draft:
    """A ground graph with its terms tabulated, before the parameters' entries are final."""

    ground: Ground
    layout: Layout
    pairs: list[Pairs] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)

    @staticmethod
    def of(ground: Ground, parameters: Mapping[str, Parameter], plain: bool = False) -> _Draft:
        draft = _Draft(
            ground, Layout(ground.levels, ground.count - len(ground.levels), ground.part, len(ground.examples))
        )
        for cliques in ground.cliques:
            for term in _terms(cliques, ground.binding) if len(cliques.frame) else ():
                found = Occurrences.of(
                    ground, cliques, term, parameters[term.parameter.name] if term.parameter else None, plain
                )
                if not plain and (lowered := as_pairs(found, draft.layout)):
                    draft.pairs.extend(lowered[0])
                    draft.pieces.extend(lowered[1])
                else:
                    draft.pieces.extend(found.pieces())
        return draft

    @cached_property
    def state(self) -> State:
        return _state(self.ground, self.layout)

    def seen(self, name: str) -> list[np.ndarray]:
        return [piece.seen(self.state) for piece in self.pieces if piece.parameter == name]

    def structure(self, parameters: Mapping[str, Parameter]) -> Structure:
        blocks: tuple[Block, ...] = (*as_tables(self.pieces, parameters, self.layout), *self.pairs)
        return Structure(self.layout, blocks, sum(parameter.size for parameter in parameters.values()))

    def shard(self, parameters: Mapping[str, Parameter]) -> Shard:
        return _shard(self.ground, self.structure(parameters), self.state)


def _shard(ground: Ground, structure: Structure, state: State | None = None) -> Shard:
    binding = ground.binding
    examples = ground.examples[:, None] if binding.conditional else binding.everyone.example[None]
    weights = binding.observations.weights if binding.observations else np.ones(1)
    return Shard(
        ground, Batch(structure, state or _state(ground, structure.layout), weights[examples].astype(float)), examples
    )


def _state(ground: Ground, layout: Layout) -> State:
    binding = ground.binding
    lanes = 1 if binding.conditional else binding.examples
    require_memory(lanes * (layout.discrete + 8 * layout.reals), "This data", "Use fewer rows")
    state = State(np.empty((layout.discrete, lanes), layout.code_type), np.empty((layout.reals, lanes)))
    for name, placed in ground.arrays.items():
        span, real = placed.span, not placed.array.domains
        own = state.reals[span.start - layout.discrete : span.stop - layout.discrete] if real else state.codes[span]
        if not binding.observations or placed.hidden:
            _fill(own, np.nan if real else FREE)
            continue
        values = binding.observations.values[name]
        values = values[ground.cells(name)][None] if binding.conditional else values.reshape(lanes, -1)
        transposed(values, own)
        if not real and own.min(initial=0) < FREE:
            np.maximum(own, FREE, out=own)
        elif not real and lanes > 1 and values.flags.c_contiguous:
            state.keep_by_lane(span, values)
    return state


def _fill(rows: np.ndarray, value: float) -> None:
    """On threads, since the first touch of fresh memory is slow."""
    parallel_map(lambda cut: rows[cut].fill(value), spans(len(rows), 1 + _FILLED // (rows.shape[1] + 1)))
