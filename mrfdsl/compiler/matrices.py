"""Finding the terms that are one matrix, by what they are and not by how they were written."""

from collections.abc import Iterator, Mapping
from math import prod
from typing import Any

import numpy as np

from mrfdsl.compiler.tabulation import Occurrences, Piece, intern
from mrfdsl.family.bit_pairs import BitPairs
from mrfdsl.family.pairs import Pairs, Side
from mrfdsl.family.state import Layout
from mrfdsl.graph.trees import parts
from mrfdsl.language.syntax import Ref

FEWEST_PAIRS = 200
_ROUNDING = 1e-14
_MOST_ENTRIES = 5_000_000  # of the several matrices of one term
_SPARSEST_PAIRS = 0.2  # the share of all possible pairs below which a matrix wastes too much


def as_pairs(found: Occurrences, layout: Layout) -> tuple[list[Pairs], list[Piece]] | None:
    """The term as matrices, if it is weight × Σ φ(a) × ψ(b) with a weight for each of many pairs.

    It may have parts on one variable or none besides, as `a == b` has on two levels. Those come as pieces.
    """
    term, parameter, count = found.term, found.parameter, len(found.frame)
    if not parameter or parameter.options.seen or parameter.symmetries or len(found.members) != 2:
        return None
    if count < FEWEST_PAIRS or layout.parts > 1 or found.scale.ndim or term.loops or term.numbers:
        return None
    if (term.curve and term.curve.powers != (1,) * len(term.reals)) or any(
        True for _ in found.leaves(*found.factors, guarded=True)
    ):
        return None
    indexed = _indexing_members(found)
    if indexed is None:
        return None
    scopes, feature = np.column_stack(list(found.members.values())), _feature(found, indexed)
    (products, rest), steps = _products(found, indexed, feature), _steps(found, indexed)
    if not products or steps is None or len(intern([steps[:, 0]], count)[0]) < count:
        return None
    low, high = np.array([(member.min(), member.max() + 1) for member in found.members.values()]).T
    if max(low) < min(high):
        shared, signs = zip(*(_common_values(*values) for values in products), strict=True)
        if not all(signs) or (scopes[:, 0] == scopes[:, 1]).any():
            return None
        sides = [[Side(layout, slice(int(min(low)), int(max(high))), values)] * 2 for values in shared]
        turned = scopes[:, 0] > scopes[:, 1]
        possible = (max(high) - min(low)) ** 2 / 2
    else:
        # With the side that runs fastest in θ on the right, the matrix can be a view.
        order = np.argpartition(steps[:, 0], 1)
        turned = np.full(count, scopes[order[0], 0] != scopes[order[1], 0])
        places, signs = (1, 0) if turned[0] else (0, 1), (1,) * len(products)
        sides = [[Side(layout, slice(int(low[k]), int(high[k])), values[k]) for k in places] for values in products]
        feature, possible = feature.transpose(places), prod(high - low)
    if turned.any():
        scopes[turned], steps[turned] = scopes[turned, ::-1], steps[turned][:, [0, 2, 1]]
    if count < _SPARSEST_PAIRS * possible or len(intern(list(scopes.T), count)[0]) < count:
        return None
    bits = all(side.values is None and (layout.levels[side.variables] == 2).all() for side in sides[0])
    tables = [feature, *[feature[:0]] * (len(products) - 1)] if len(products) > 1 else [None]
    blocks = [
        (BitPairs if bits else Pairs)(layout, left, right, scopes, steps, sign, table)
        for (left, right), sign, table in zip(sides, signs, tables, strict=True)
    ]
    return blocks, list(_pieces(found, rest))


def _products(
    found: Occurrences, indexed: list[Ref], feature: np.ndarray
) -> tuple[list[list[Any]], dict[tuple[int, ...], Any]]:
    """The two sides' values for each of a few products, and the `_pieces` with which they add up to the feature."""
    if values := _side_values(found, indexed, feature):
        return [values], {}
    if indexed or found.term.reals or not np.isfinite(feature).all():
        return [], {}
    mean, noise = feature.mean(), _ROUNDING * np.abs(feature).max()
    rest = {(): mean, (0,): feature.mean(1) - mean, (1,): feature.mean(0) - mean}
    if values := _side_values(found, indexed, feature - mean - rest[0,][:, None] - rest[1,]):
        return [values], {places: own * (np.abs(own) > noise) for places, own in rest.items()}
    if np.array_equal(feature, feature.T):
        sizes, left = np.linalg.eigh(feature)
        right = left.T
    else:
        left, sizes, right = np.linalg.svd(feature, full_matrices=False)
    kept = np.flatnonzero(np.abs(sizes) > noise)
    if len(kept) * len(found.frame) > _MOST_ENTRIES:
        return [], {}
    return [[left[:, k] * sizes[k], right[k]] for k in kept], {}


def _pieces(found: Occurrences, features: Mapping[tuple[int, ...], Any]) -> Iterator[Piece]:
    """Each pair's weight times the `features`, which go by the places of the scope that they are over."""
    if not (used := {places: feature for places, feature in features.items() if np.any(feature)}):
        return
    count, members = len(found.frame), np.column_stack(list(found.members.values()))
    name, part = getattr(found.parameter, "name", None), found.ground.part_of[found.frame.example]
    weights = found.key(found.frame).reshape(count, 1)
    for places, feature in used.items():
        values, keys = np.broadcast_arrays(np.ravel(feature), weights)
        scopes, shape = members[:, list(places)], np.shape(feature)
        yield Piece(scopes, shape, part, None, np.arange(count), np.ones(count), False, values, name, keys)


def _indexing_members(found: Occurrences) -> list[Ref] | None:
    """The members that index the parameter, if each does so plainly and plays no other part."""
    is_random = found.ground.binding.is_random
    indices: Any = found.term.parameter.indices if found.term.parameter else ()
    indexed = [index for index in indices if is_random(index)]
    elsewhere = list(filter(is_random, parts(*found.factors)))
    plain = sum(map(is_random, parts(*indices))) == len(indexed) == len(set(indexed))
    return indexed if plain and not set(indexed) & set(elsewhere) else None


def _feature(found: Occurrences, indexed: list[Ref]) -> np.ndarray:
    """What multiplies a pair's weight, by the levels of the two members. One that indexes or is real has one."""
    one, refs = found.take(np.zeros(1, int)), list(found.members)
    sizes = [
        1 if ref in indexed or ref in found.term.reals else found.ground.levels[one.members[ref][0]] for ref in refs
    ]
    grid = dict(zip(refs, np.indices((*sizes, 1), sparse=True), strict=False))
    feature = one.feature(one.at({ref: grid[ref] for ref in found.discrete}))[0] * found.scale
    return np.broadcast_to(feature, (*sizes, 1))[..., 0]


def _side_values(found: Occurrences, indexed: list[Ref], feature: np.ndarray) -> list[Any] | None:
    """Each side's values, such that the feature is their product. An indexing side has None."""
    refs = list(found.members)
    if not np.isfinite(feature).all() or not feature.any():
        return None
    row, column = np.unravel_index(np.abs(feature).argmax(), feature.shape)
    first, second = feature[:, column], feature[row] / feature[row, column]
    if refs[0] in indexed:
        first, second = np.ones(1), feature[0]
    values = [None if ref in indexed else side for ref, side in zip(refs, (first, second), strict=True)]
    whole = np.outer(*(np.ones(1) if side is None else side for side in values))
    return values if np.allclose(whole, feature, rtol=_ROUNDING, atol=0) else None


def _common_values(first: np.ndarray | None, second: np.ndarray | None) -> tuple[np.ndarray | None, int]:
    """One side that can stand for both, and the sign that it leaves over; which is 0 if there is none."""
    if first is None or second is None:
        return None, int(first is second)
    ratio = first @ second / (second @ second) if first.shape == second.shape else 0
    alike = ratio and np.allclose(first, second * ratio, rtol=_ROUNDING, atol=0)
    return second * np.sqrt(abs(ratio)), int(np.sign(ratio)) if alike else 0


def _steps(found: Occurrences, indexed: list[Ref]) -> np.ndarray | None:
    """`Pairs.steps`, if each pair's weights lie evenly spaced in θ."""
    parameter: Any = found.parameter
    tops = {ref: found.ground.levels[found.members[ref]] - 1 for ref in indexed}

    def index(levels: Mapping[Ref, Any]) -> np.ndarray:
        chosen = {ref: np.minimum(levels.get(ref, 0), top) for ref, top in tops.items()}
        return np.broadcast_to(parameter.index(found.key(found.at(chosen))), len(found.frame))

    start = index({})
    steps = [index({ref: 1}) - start if ref in indexed else np.ones_like(start) for ref in found.members]
    for ref, step in zip(found.members, steps, strict=True):
        for level in range(2, int(tops[ref].max()) + 1 if ref in indexed else 0):
            if (index({ref: level}) != start + step * np.minimum(level, tops[ref])).any():
                return None
    return np.column_stack([start, *steps]) if start.min() >= 0 else None
