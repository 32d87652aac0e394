"""Declared arrays of variables, inputs and constants, once their sets are known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from mrfdsl.data.coding import in_order
from mrfdsl.graph.sets import Alphabet, Labels, Set, label_array
from mrfdsl.language.syntax import Label


def element_name(name: str, labels: Sequence[Label]) -> str:
    return f"{name}[{','.join(map(str, labels))}]" if labels else name


@dataclass(frozen=True, eq=False)
class Domains:
    """The levels of each element of a discrete array, as positions in one alphabet."""

    alphabet: Alphabet
    table: np.ndarray  # [domain, level], padded with -1
    of_element: np.ndarray  # the domain of each element; just one where all have the same

    @staticmethod
    def common(alphabet: Alphabet) -> Domains:
        return Domains(alphabet, np.arange(len(alphabet))[None], np.zeros(1, np.int32))

    @staticmethod
    def separate(levels: Sequence[tuple[Label, ...]]) -> Domains:
        distinct = {domain: number for number, domain in enumerate(dict.fromkeys(levels))}
        if len(distinct) == 1:
            return Domains.common(Alphabet.of(levels[0]))
        everything = {*domain for domain in distinct}
        alphabet = Alphabet(label_array(in_order(everything)))
        table = np.full((len(distinct), max(map(len, distinct), default=0)), -1)
        for domain, number in distinct.items():
            table[number, : len(domain)] = alphabet.find(label_array(domain))
        return Domains(alphabet, table, np.array([distinct[domain] for domain in levels], np.int32))

    @property
    def uniform(self) -> bool:
        return len(self.table) == 1

    @cached_property
    def counts(self) -> np.ndarray:
        return (self.table >= 0).sum(1)

    def labels(self, domain: np.ndarray, level: np.ndarray) -> Labels:
        """The label at each level. A negative level stays negative."""
        return Labels(
            self.alphabet, level if self.uniform else np.where(level < 0, -1, self.table[domain, np.maximum(level, 0)])
        )

    def levels(self, domain: int) -> list[Label]:
        return self.alphabet.labels[self.table[domain, : self.counts[domain]]].tolist()


@dataclass(frozen=True, eq=False)
class Array:
    """The elements of one declaration. Within an example they are numbered with the last index fastest."""

    name: str
    axes: tuple[Set, ...]
    domains: Domains | None  # None for numbers
    own_levels: tuple[bool, ...]  # by axis: whether elements along it may differ in their levels

    def sizes(self, examples: np.ndarray) -> np.ndarray:
        sizes = np.ones(len(examples))
        for axis in self.axes:
            sizes = sizes * axis.size(examples)
        return np.minimum(sizes, 2.0**62).astype(np.int64)

    def domain(self, element: np.ndarray, example: np.ndarray) -> np.ndarray:
        """Which of `domains` each element has."""
        if self.domains is None or self.domains.uniform:
            return np.array(0)
        number, stride = np.array(0), 1
        for axis, own in zip(self.axes[::-1], self.own_levels[::-1], strict=True):
            element, position = np.divmod(element, axis.size(example))
            if own:
                number, stride = number + position * stride, stride * len(axis)
        return self.domains.of_element[number]

    def elements(self, example: int = 0) -> list[tuple[Label, ...]]:
        """The labels of each element of one example."""
        along = [Set(axis.alphabets, axis.own(example)).elements for axis in self.axes]
        return [sum(labels, ()) for labels in product(*along)]

    def shape(self, example: int = 0) -> tuple[int, ...]:
        return tuple(int(axis.size(np.array(example))) for axis in self.axes)
