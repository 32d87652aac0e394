"""Loopy belief propagation, as an engine."""

from __future__ import annotations

from dataclasses import dataclass

from mrfdsl.family.pairs import Pairs
from mrfdsl.family.structure import Structure
from mrfdsl.errors import OptionError


def suits_propagation(structure: Structure) -> bool:
    return False


@dataclass(frozen=True, eq=False)
class Loopy:
    @staticmethod
    def of(structure, method):
        raise OptionError("bp is not here yet")
