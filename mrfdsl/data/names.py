"""How variables are named, and how a name is found among a table's columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product

from mrfdsl.data.schema import Element, Label

EXAMPLE_COLUMN = "example"  # separates the examples of a long table that had no grouping column of its own

type Elements = Sequence[Element | Label]

_BRACKET_SPACES = re.compile(r"\s*([\[\],])\s*")


def cell_names(name: str, axes: Sequence[Elements]) -> list[str]:
    """`a`, `x[3]`, `s[0,1]`, `mark[MECH]`: the variables of an array, last index fastest."""
    texts = [[",".join(map(str, e)) if isinstance(e, tuple) else str(e) for e in axis] for axis in axes]
    return [f"{name}[{','.join(index)}]" for index in product(*texts)] if axes else [name]


def bare_labels(axes: Sequence[Elements]) -> list[Label]:
    """The labels of an array with one plain index, which can name columns on their own."""
    elements = axes[0] if len(axes) == 1 else ()
    return [e[0] if isinstance(e, tuple) else e for e in elements if not isinstance(e, tuple) or len(e) == 1]


def column_names(arrays: Mapping[str, Sequence[Elements]]) -> dict[str, list[str]]:
    """The header under which to write each array: its text labels, unless a reader could mistake them."""
    bare = {name: bare_labels(axes) for name, axes in arrays.items()}
    uses = Counter(map(fold, chain(arrays, *bare.values())))
    return {
        name: list(map(str, bare[name]))
        if bare[name] and all(isinstance(b, str) and b.strip() and uses[fold(b)] == 1 for b in bare[name])
        else cell_names(name, axes)
        for name, axes in arrays.items()
    }


def fold(name: object) -> str:
    """A name or label without the spaces and letter case that matching ignores."""
    text = " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
    return _BRACKET_SPACES.sub(r"\1", text) if "[" in text else text


def unambiguous(names: Iterable[object]) -> dict[str, int]:
    """The position of each name by its folded form, leaving out those that folding would merge."""
    folded = [fold(name) for name in names]
    counts = Counter(folded)
    return {key: position for position, key in enumerate(folded) if counts[key] == 1}


def meant(name: object, variables: Iterable[object]) -> int | None:
    """The position of the one variable that has this name, or else whose column has, in any letter case."""
    wanted, folded = fold(name), list(map(fold, variables))
    found = [k for k, own in enumerate(folded) if own == wanted] or [
        k for k, own in enumerate(folded) if own.endswith(f"[{wanted}]")
    ]
    return found[0] if len(found) == 1 else None


def match(wanted: Iterable[object], offered: Sequence[object]) -> dict[str, int]:
    """The position in `offered` of each wanted name that is there."""
    names = list(dict.fromkeys(map(str, wanted)))
    exact = {str(name).strip(): position for position, name in enumerate(offered)}
    found = {name: exact[name] for name in names if name in exact}
    if len(found) < len(names):
        loose = unambiguous(offered)
        found |= {names[at]: loose[key] for key, at in unambiguous(names).items() if key in loose}
    return found


def quoted(value: object) -> str:
    """A piece of the user's data, fit for a message."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
