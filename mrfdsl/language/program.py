"""A model that has passed its checks."""

from dataclasses import dataclass

from mrfdsl.language.source import Source
from mrfdsl.language.syntax import Clique, Declaration


@dataclass(frozen=True)
class Program:
    """Declarations and cliques in the order of the source, with every `potential` written out in place."""

    source: Source
    declarations: dict[str, Declaration]
    cliques: tuple[Clique, ...]
