"""Identified effects: the linear map from θ to contrasts against first levels, and its rank."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from scipy import sparse

from mrfdsl.compiler.compilation import Compiled
from mrfdsl.compiler.tabulation import intern
from mrfdsl.family.maps import Product
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.structure import Structure
from mrfdsl.family.tables import Tables
from mrfdsl.graph.grounding import Ground
from mrfdsl.language.syntax import Clique, VariableDecl
from mrfdsl.resources import require_memory

_MOST_POWER = 64
_MOST_DENSE = 3000  # parameters whose rank is found by elimination
_MOST_TABULATED = 200_000  # entries of a matrix that is counted cell by cell
_MOST_CELLS = 20_000_000
_PROBED = 200  # variables whose effects often show full rank already


@dataclass(frozen=True, eq=False)
class Effects:
    """Effect e is `matrix[e] @ θ`: the coefficient of the product of its `tokens`, which are padded with -1.

    A token is the column of a level other than the first or, past those, a power of a real variable.
    """

    tokens: np.ndarray
    matrix: sparse.csr_array


def effects_of(blocks: Sequence[Tables], size: int, touching: np.ndarray | None = None) -> Effects:
    """The effects of some blocks, summed over cliques; with `touching`, only the marked variables'."""
    width = max((block.members.shape[1] for block in blocks), default=0)
    tokens, rows = [np.empty((0, width), np.int64)], [sparse.csr_array((0, size))]
    for number, block in enumerate(blocks):
        cliques = np.arange(len(block.which)) if touching is None else np.flatnonzero(touching[block.members].any(1))
        cells = prod(block.shape)
        require_memory(len(cliques) * cells * (60 + 24 * width), "Listing the effects", "Use a smaller model")
        levels = np.indices(block.shape).reshape(len(block.shape), cells).T
        own = np.where(levels > 0, block.layout.offsets[block.scopes[cliques]][:, None] + levels, -1)
        curved = _real_tokens(block, number, len(blocks))[cliques, None].repeat(cells, 1)
        padded = np.concatenate(
            [own, curved, np.full((len(cliques), cells, width - own.shape[2] - curved.shape[2]), -1)], 2
        )
        kept = padded.max(2, initial=-1) >= 0
        if touching is not None:
            kept &= (touching[block.scopes[cliques]][:, None] & (levels > 0)).any(2) | touching[
                block.members[cliques, len(block.shape) :]
            ].any(1)[:, None]
        tokens.append(np.sort(padded[kept]))
        rows.append(_contrasts(block, size)[(block.which[cliques, None] * np.int64(cells) + np.arange(cells))[kept]])
    everything = np.concatenate(tokens)
    first, effect = intern(list(everything.T), len(everything))
    matrix = sparse.csr_array(
        (np.ones(len(effect)), (effect, np.arange(len(effect)))), (len(first), len(effect))
    ) @ sparse.vstack(rows, "csr")
    matrix.data[np.abs(matrix.data) < 1e-12 * np.abs(matrix).max(0).toarray()[matrix.indices] if matrix.nnz else []] = 0
    matrix.eliminate_zeros()
    used = np.diff(matrix.indptr) > 0
    return Effects(everything[first][used], matrix[used])


def _contrasts(block: Tables, size: int) -> sparse.csr_array:
    """The map from θ to tables in which, along every axis, each level but the first is less the first."""
    matrix, stride = block.map.matrix(size), 1
    cell = np.arange(matrix.shape[0])
    for levels in reversed(block.shape):
        require_memory(60.0 * matrix.nnz, "Listing the effects", "Use smaller cliques")
        level = cell // stride % levels
        firsts = sparse.csr_array(
            ((level > 0) * 1.0, cell - level * stride, np.append(cell, len(cell))), 2 * cell.shape
        )
        firsts.eliminate_zeros()
        matrix, stride = matrix - firsts @ matrix, stride * levels
    return matrix


def _listed(blocks: Sequence[Tables], size: int) -> float:
    """Roughly how many numbers their effects hold. An effect of k variables has 2^k cells, or all the parameters."""
    return sum(
        len(block.which) * prod(block.shape) * min(max(1.5 ** len(block.shape) // 2, 1), size) for block in blocks
    )


def _real_tokens(block: Tables, number: int, blocks: int) -> np.ndarray:
    layout, gain = block.layout, block.gain
    if gain is None:
        return np.empty((len(block.which), 0), np.int64)
    if gain.curve.powers and max(gain.curve.powers) < _MOST_POWER:
        return layout.columns + gain.reals.astype(np.int64) * _MOST_POWER + gain.curve.powers
    own = intern([*gain.reals.T, *gain.numbers.T], len(block.which))[1]
    return (layout.columns + layout.reals * _MOST_POWER + own * blocks + number)[:, None]


def free_parameters(structures: Sequence[Structure]) -> tuple[int, bool]:
    """How many directions of θ change the distribution, and whether that is exact or an upper bound."""
    structure, size = structures[0], structures[0].size
    exact = not structure.hard
    large = [b for b in structure.blocks if isinstance(b, Pairs) and b.map.size > _MOST_TABULATED]
    blocks = [*block.tabulated for block in structure.blocks if block not in large]
    cells = _listed(blocks, size)
    products = (block.map.inputs.nnz * prod(block.shape) for block in blocks if isinstance(block.map, Product))
    if sum(products) * len(structures) > 10 * _MOST_TABULATED:
        return size, False
    if cells > _MOST_TABULATED and size <= _MOST_DENSE and structure.layout.variables > _PROBED:
        probed = np.arange(structure.layout.variables) % (structure.layout.variables // _PROBED + 1) == 0
        if _rank(effects_of(blocks, size, probed).matrix)[0] == size:
            return size, exact
    repeated = len(structures) > 1 or (structure.layout.parts > 1 and cells > _MOST_TABULATED)
    if cells * len(structures) > _MOST_CELLS or (repeated and size > _MOST_DENSE):
        return size, False
    found = effects_of(blocks, size)
    counted, spanned = _large_pairs(large, structure)
    lone = (found.tokens >= 0).sum(1) == 1
    known = lone & np.isin(found.tokens.max(1, initial=-1), spanned)
    others = [effects_of(other.tabulated, size).matrix for other in structures[1:]]
    rank, sure = _rank(sparse.vstack([found.matrix[~known], *others], "csr"))
    plain = all((b.left.values is None) == (b.right.values is None) for b in large) and lone.all()
    return min(rank + counted + len(spanned), size), exact and sure and (not large or bool(plain))


def active_parameters(structures: Sequence[Structure], active: np.ndarray) -> int:
    """How many directions among the `active` parameters change the distribution, or else an upper bound."""
    blocks = [structure.tabulated for structure in structures]
    if sum(_listed(own, len(active)) for own in blocks) > _MOST_CELLS // 10:
        return int(active.sum())
    matrix = sparse.vstack([effects_of(own, len(active)).matrix for own in blocks], "csr")
    return _rank(matrix[:, np.flatnonzero(active)])[0]


def group_dimensions(structure: Structure, span: slice, starts: np.ndarray) -> np.ndarray:
    """For each group in a stretch of θ: the effects that it alone sets, such as a table's interactions.

    A group that has none, or more than it has entries, counts its entries.
    """
    sizes = np.diff(starts, append=span.stop - span.start)
    if _listed(structure.tabulated, structure.size) > _MOST_CELLS:
        return sizes
    matrix, group = effects_of(structure.tabulated, structure.size).matrix, np.full(structure.size, -1)
    group[span] = np.arange(len(starts)).repeat(sizes)
    low, high = (ufunc.reduceat(group[matrix.indices], matrix.indptr[:-1]) for ufunc in (np.minimum, np.maximum))
    own = np.bincount(low[(low == high) & (low >= 0)], minlength=len(starts))
    return np.where(own > 0, np.minimum(own, sizes), sizes)


def _large_pairs(blocks: Sequence[Pairs], structure: Structure) -> tuple[int, np.ndarray]:
    """The interactions of matrices too large to list, and the columns whose own effects they span."""
    layout, count = structure.layout, 0
    spanned = np.zeros(layout.discrete, bool)
    for block in (block for block in blocks if not block.follows):
        sides = block.left, block.right
        tables = all(side.values is None for side in sides)
        count += int((layout.levels[block.scopes] - 1).prod(1, dtype=np.int64).sum()) if tables else block.map.size
        spanned[block.scopes if tables else []] = True
    columns = spanned.repeat(layout.levels)
    columns[layout.offsets[:-1]] = False
    return count, np.flatnonzero(columns)


def _rank(matrix: sparse.csr_array) -> tuple[int, bool]:
    """Peel off the rows and columns with a single entry, and eliminate in what is left."""
    entries, rank = matrix.tocoo(), 0
    rows, columns, values = entries.row, entries.col, entries.data
    while len(values):
        before = len(values)
        for by_column in (True, False):
            own, other = (columns, rows) if by_column else (rows, columns)
            pivots = np.zeros(max(matrix.shape), bool)
            pivots[other[np.bincount(own)[own] == 1]] = True
            kept = ~pivots[other]
            rank, rows, columns, values = rank + int(pivots.sum()), rows[kept], columns[kept], values[kept]
        if len(values) == before:
            break
    if not len(values):
        return rank, True
    (_, rows), (_, columns) = intern([rows], len(values)), intern([columns], len(values))
    rest = sparse.csr_array((values, (rows, columns)))
    rest = rest if rest.shape[1] <= rest.shape[0] else rest.T
    if rest.shape[1] > _MOST_DENSE:
        return rank + rest.shape[1], False
    gram = (rest.T @ rest).toarray()
    scale = np.sqrt(np.diag(gram))
    return rank + int(np.linalg.matrix_rank(gram / scale / scale[:, None], tol=1e-11, hermitian=True)), True


def reported(compiled: Compiled) -> tuple[list[str], sparse.csr_array]:
    """The estimates that a user is shown, by name, as a linear map of θ.

    Learned tables appear as the effects of R's `glm`. Declared parameters, and tables that are `shared` or
    `seen`, appear entry by entry.
    """
    binding = compiled.binding
    tables = [
        parameter.node
        for parameter in compiled.parameters.values()
        if isinstance(parameter.node, Clique)
        and not (parameter.options.seen or parameter.options.shared)
        and not any(
            binding.differs_by_example(*ref.indices, *binding.program.declarations[ref.name].axes)  # type: ignore[union-attr]
            for ref in parameter.node.scope
        )
        and not (parameter.node.condition and binding.differs_by_example(parameter.node.condition))
    ]
    plain = [p for p in compiled.parameters.values() if not any(p.node is table for table in tables)]
    names = [*parameter.names() for parameter in plain]
    entries = np.concatenate([np.empty(0, int), *(np.arange(p.span.start, p.span.stop) for p in plain)])
    matrix = sparse.csr_array(
        (np.ones(len(entries)), (np.arange(len(entries)), entries)), (len(entries), compiled.size)
    )
    if not tables:
        return names, matrix
    effect_names, effects = _table_effects(compiled, tables)
    return names + effect_names, sparse.vstack([matrix, effects], "csr")


def _table_effects(compiled: Compiled, tables: list[Clique]) -> tuple[list[str], sparse.csr_array]:
    """Inputs count as variables here, so that their levels have effects too."""
    program, used = compiled.binding.program, {ref.name for table in tables for ref in table.scope}
    declarations = {
        name: replace(d, role="var") if isinstance(d, VariableDecl) else d
        for name, d in program.declarations.items()
        if name in used or not isinstance(d, VariableDecl)
    }
    program_of_tables = replace(program, declarations=declarations, cliques=tuple(tables))
    ground = Ground.first(replace(compiled.binding, program=program_of_tables))
    structure = compiled.structure(ground, plain=True)
    layout, found = structure.layout, effects_of(structure.tabulated, compiled.size)
    words, variables = {}, {}
    for token in np.unique(found.tokens[found.tokens >= 0]).tolist():
        real, power = divmod(token - layout.columns, _MOST_POWER)
        variables[token] = variable = (
            layout.discrete + real if real >= 0 else int(np.searchsorted(layout.offsets, token, "right")) - 1
        )
        suffix = (
            f"={ground.labels(variable)[token - layout.offsets[variable]]}"
            if real < 0
            else f"^{power}"
            if power > 1
            else ""
        )
        words[token] = ground.names[variable] + suffix
    random = {
        token
        for token, v in variables.items()
        if program.declarations[ground.owner(v).array.name].role != "input"  # type: ignore[union-attr]
    }
    rows = [[token for token in row if token >= 0] for row in found.tokens.tolist()]
    order = sorted(
        (k for k, row in enumerate(rows) if not random.isdisjoint(row)),
        key=lambda k: (len(rows[k]), [variables[t] for t in rows[k]]),
    )
    return [":".join(words[token] for token in rows[k]) for k in order], found.matrix[np.array(order, int)]
