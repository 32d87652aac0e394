"""Ordered finite sets of labels, or of tuples of labels, with vectorised look-up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import comb, prod

import numpy as np
lazy from scipy.spatial import KDTree

from mrfdsl.errors import LimitError
from mrfdsl.language.syntax import Label
from mrfdsl.resources import require_memory

ABSENT = -1
MOST_ELEMENTS = 10**9


def label_array(labels: Iterable[Label]) -> np.ndarray:
    """Labels as an array of numbers if they all are, and else of objects."""
    items = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    items = [int(item) if isinstance(item, float | bool) and float(item).is_integer() else item for item in items]
    kinds = {type(item) for item in items}
    return np.array(items, np.int64 if kinds <= {int} else float if kinds == {float} else object)


def check_count(count: float, what: str, size: int, remedy: str = "Make the model smaller") -> None:
    """Refuse `count` things of `size` bytes each, if they are past the limit or the memory budget."""
    if count > MOST_ELEMENTS:
        raise LimitError(f"There would be {count:.3g} {what}, and the limit is {MOST_ELEMENTS:,}. {remedy}.")
    require_memory(count * size, f"{int(count):,} {what}", remedy)


def ragged_range(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of the given sizes, laid end to end: each item's run, and its position within it."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) - (np.cumsum(sizes) - sizes).take(owner)


def search(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The position of each wanted key among the sorted keys, or ABSENT."""
    if not len(ordered):
        return np.full(np.shape(wanted), ABSENT)
    at = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return np.where(ordered[at] == wanted, at, ABSENT)


def matches(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and the column of each of `wanted[row, column]` that is among the sorted keys, and its position there.

    Where each row counts up, its matches are one stretch of the keys, which two searches find.
    """
    first, width = wanted[:, 0], wanted.shape[1]
    if (np.diff(wanted) == 1).all():
        begin = np.searchsorted(ordered, first)
        row, within = ragged_range(np.searchsorted(ordered, first + width) - begin)
        at = begin[row] + within
        return row, ordered[at] - first[row], at
    found = search(ordered, wanted)
    row, column = np.nonzero(found >= 0)
    return row, column, found[row, column]


@dataclass(frozen=True, eq=False)
class Alphabet:
    """Distinct labels, in order."""

    labels: np.ndarray

    @staticmethod
    @lru_cache(16)
    def of(labels: tuple[Label, ...]) -> Alphabet:
        """A fit meets its vocabulary again with each new file, and then finds the look-ups ready."""
        return Alphabet(label_array(labels))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def numeric(self) -> bool:
        return self.labels.dtype != object or not any(isinstance(label, str) for label in self.labels)

    @cached_property
    def _first(self) -> int | None:
        """The first label, if the labels are consecutive integers."""
        consecutive = self.labels.dtype.kind == "i" and len(self) and (np.diff(self.labels) == 1).all()
        return int(self.labels[0]) if consecutive else None

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {label: position for position, label in enumerate(self.labels.tolist())}

    def numbers(self, positions: np.ndarray) -> np.ndarray:
        """The label at each position, or 0 at a negative one. They must be numeric."""
        if self._first is not None and positions.min(initial=0) >= 0:
            return positions + np.int64(self._first)
        labels = self.labels.astype(float) if self.labels.dtype == object else self.labels
        return np.append(labels, 0).take(np.maximum(positions, ABSENT))

    def find(self, value: Value) -> np.ndarray:
        """The position of each label, or ABSENT."""
        if isinstance(value, Labels):
            if value.alphabet is self:
                return np.maximum(value.positions, ABSENT)
            return _translation(value.alphabet, self)[np.maximum(value.positions, ABSENT)]
        if self._first is not None and value.dtype.kind in "ib":
            shifted = value - self._first
            return np.where((shifted >= 0) & (shifted < len(self)), shifted, ABSENT)
        distinct, inverse = (value.ravel(), ...) if value.dtype == object else np.unique(value, return_inverse=True)
        found = np.array([self._positions.get(label, ABSENT) for label in distinct.tolist()], np.int64)
        return found[inverse].reshape(value.shape)


@lru_cache(8)
def _translation(source: Alphabet, target: Alphabet) -> np.ndarray:
    """Where each label of `source` lies in `target`, and then ABSENT. Every template of a tagger asks for this."""
    return np.append(target.find(source.labels), ABSENT)


@dataclass(frozen=True, eq=False)
class Labels:
    """Labels, by their positions in an alphabet. A negative position is a label that it lacks."""

    alphabet: Alphabet
    positions: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Labels:
        return Labels(self.alphabet, self.positions.take(rows))


type Value = np.ndarray | Labels


@dataclass(frozen=True, eq=False)
class Set:
    """Element e is the tuple of `alphabets[k].labels[members[e, k]]`.

    With `starts`, it is really one set for each of several owners, such as examples, laid end to end.
    """

    alphabets: tuple[Alphabet, ...]
    members: np.ndarray
    unordered: bool = False
    starts: np.ndarray | None = None
    all_subsets: bool = False

    @staticmethod
    @lru_cache(16)
    def over(alphabet: Alphabet) -> Set:
        return Set((alphabet,), np.arange(len(alphabet))[:, None])

    @staticmethod
    def of(places: Sequence[Iterable[Label]], unordered: bool = False, starts: np.ndarray | None = None) -> Set:
        """The set whose elements have the given labels in each place."""
        columns = [
            place if isinstance(place, np.ndarray) and place.dtype.kind == "i" else label_array(place)
            for place in places
        ]
        together = np.column_stack(
            columns if all(c.dtype.kind == "i" for c in columns) else [c.astype(object) for c in columns]
        )
        alphabet = Alphabet(label_array(dict.fromkeys(together.ravel().tolist())))
        return Set((alphabet,) * len(columns), alphabet.find(together), unordered, starts)

    @staticmethod
    def range(low: np.ndarray, high: np.ndarray) -> Set:
        """The integers from `low` to `high`. Arrays of bounds give a set for each owner."""
        sizes = np.maximum(high - low + 1, 0)
        check_count(sizes.sum(dtype=float), "elements in this range", 32)
        if sizes.ndim == 0:
            return Set.over(Alphabet(np.arange(int(low), int(high) + 1)))
        owner, position = ragged_range(sizes)
        members = position + (np.broadcast_to(low, sizes.shape) - low.min(initial=2**62))[owner]
        alphabet = Alphabet(low.min(initial=2**62) + np.arange(members.max(initial=-1) + 1))
        return Set((alphabet,), members[:, None], starts=np.append(0, sizes.cumsum()))

    def __len__(self) -> int:
        return len(self.members)

    @property
    def arity(self) -> int:
        return len(self.alphabets)

    @property
    def places(self) -> tuple[np.ndarray, ...]:
        """The labels in each place of the elements."""
        return tuple(alphabet.labels[column] for alphabet, column in zip(self.alphabets, self.members.T, strict=True))

    @property
    def elements(self) -> list[tuple[Label, ...]]:
        return list(zip(*(place.tolist() for place in self.places), strict=True))

    @cached_property
    def _sizes(self) -> np.ndarray:
        return np.array(len(self)) if self.starts is None else np.diff(self.starts)

    def size(self, owner: np.ndarray) -> np.ndarray:
        return self._sizes if self.starts is None else self._sizes.take(owner)

    def start(self, owner: np.ndarray) -> np.ndarray:
        return np.array(0) if self.starts is None else self.starts[owner]

    def own(self, owner: int) -> np.ndarray:
        """The members of one owner's set."""
        return self.members if self.starts is None else self.members[self.starts[owner] : self.starts[owner + 1]]

    def settled(self) -> Set:
        """One set for all owners, if theirs are the same."""
        if self.starts is None or not len(self._sizes) or np.ptp(self._sizes):
            return self
        each = self.members.reshape(len(self._sizes), self._sizes[0], self.arity)
        return replace(self, members=each[0], starts=None) if (each == each[0]).all() else self

    def locate(self, values: Sequence[Value], owner: np.ndarray) -> np.ndarray:
        """The position of each element within its owner's set, or ABSENT."""
        positions = [alphabet.find(value) for alphabet, value in zip(self.alphabets, values, strict=True)]
        if self._counts_up:
            whole = self.starts is None and len(self) == len(self.alphabets[0])
            return positions[0] if whole else np.where(positions[0] < self.size(owner), positions[0], ABSENT)
        stacked = np.stack(np.broadcast_arrays(*positions), -1)
        order, keys = self._index
        found = search(keys, np.where(stacked.min(-1) < 0, ABSENT, self._keys(stacked, owner)))
        return np.where(found < 0, ABSENT, np.append(order, 0)[found] - self.start(owner))

    @cached_property
    def _counts_up(self) -> bool:
        return self.arity == 1 and bool((self.members[:, 0] == ragged_range(np.atleast_1d(self._sizes))[1]).all())

    @cached_property
    def _index(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self._keys(self.members, ragged_range(np.atleast_1d(self._sizes))[0])
        order = np.argsort(keys, kind="stable")
        return order, keys[order]

    @property
    def repeats(self) -> np.ndarray:
        """The positions of elements that occur earlier too."""
        order, keys = self._index
        return order[1:][keys[1:] == keys[:-1]]

    def _keys(self, members: np.ndarray, owner: np.ndarray) -> np.ndarray:
        if prod(map(len, self.alphabets)) * self._sizes.size >= 2**63:
            raise LimitError("This set's tuples are too long to look up. Use fewer labels in each.")
        members = np.sort(members, -1) if self.unordered else members
        keys = np.array(0, np.int64) if self.starts is None else owner.astype(np.int64)
        for place, alphabet in enumerate(self.alphabets):
            keys = keys * len(alphabet) + members[..., place]
        return keys

    def subsets(self, size: int) -> Set:
        """Each unordered choice of `size` elements once."""
        sizes = np.atleast_1d(self._sizes)
        distinct, counts = np.unique(sizes, return_counts=True)
        total = sum(
            min(comb(n, size), 10**300) * times for n, times in zip(distinct.tolist(), counts.tolist(), strict=True)
        )
        check_count(total, f"subsets of {size}", 32 * size)
        owner, chosen, last = np.arange(len(sizes)), np.empty((len(sizes), 0), np.int32), np.full(len(sizes), -1)
        for left in range(size - 1, -1, -1):
            parent, step = ragged_range(np.maximum(sizes[owner] - left - last - 1, 0))
            owner, last = owner[parent], last[parent] + step + 1
            chosen = np.column_stack([chosen[parent], self.members[self.start(owner) + last, 0].astype(np.int32)])
        return replace(self._tuples(chosen, owner, len(sizes), self.starts is None), all_subsets=True)

    def within(self, radius: np.ndarray, points: np.ndarray, owners: int) -> Set:
        """The pairs of elements at most `radius` apart. `points` has every owner's elements, end to end."""
        everyone = np.arange(owners)
        sizes, starts, radii = np.broadcast_arrays(self.size(everyone), self.start(everyone), radius, everyone)[:3]
        found = []
        for own, start, reach in zip(np.split(points, sizes.cumsum()[:-1]), starts, radii, strict=True):
            tree = KDTree(own)
            reach = reach * (1 + 1e-9) + 8 * np.spacing(np.abs(own).max(initial=0))
            check_count(tree.count_neighbors(tree, reach) / 2, "pairs within this distance", 64)
            pairs = tree.query_pairs(reach, output_type="ndarray")
            found.append(self.members[start + pairs[np.lexsort(pairs.T[::-1])], 0])
        owner = everyone.repeat([len(pairs) for pairs in found])
        return self._tuples(np.concatenate(found), owner, owners, owners == 1)

    def _tuples(self, members: np.ndarray, owner: np.ndarray, owners: int, fixed: bool) -> Set:
        starts = None if fixed else np.append(0, np.bincount(owner, minlength=owners).cumsum())
        return Set(self.alphabets * members.shape[1], members, True, starts)
