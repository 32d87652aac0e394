"""A number that tells whether two fits are of the same data."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from mrfdsl.data.coding import BITS
from mrfdsl.family.structure import Batch
from mrfdsl.graph.arrays import Array, element_name
from mrfdsl.graph.grounding import Ground
from mrfdsl.learners.sums import cut


def signature(ground: Ground, batch: Batch) -> float:
    """Σ weight × u(example), where u hashes an example's set of (column, value) into [0, 1).

    So it does not depend on the order of rows, columns or levels, on how the variables are grouped into
    arrays, on whether equal rows come as counts, or on the inputs.
    """
    layout, total = batch.structure.layout, 0.0
    shown = {placed: _columns(placed.array, ground.examples) for placed in ground.arrays.values() if not placed.hidden}
    for part in cut(batch):
        state, examples = part.state, np.zeros(part.weight.shape, np.uint64)
        for placed, columns in shown.items():
            span, domains = placed.span, placed.array.domains
            if domains:
                found = domains.labels(ground.domain[span, None], state.codes[span]).positions
                values = _hashes([*domains.alphabet.labels.tolist(), ""])[found]
            else:
                reals = state.reals[span.start - layout.discrete : span.stop - layout.discrete]
                values = (reals + 0.0).view(np.uint64)
            cells = _mixed(_mixed(columns[:, None]) ^ values)
            if layout.parts == 1:
                examples += cells.sum(0)
            else:
                np.add.at(examples, layout.part[span], cells)
        total += float((_mixed(examples) / 2.0**64 * part.weight).sum())
    return total


def _columns(array: Array, examples: np.ndarray) -> np.ndarray:
    """A hash of the column of each element, example after example. Many examples have the same elements."""
    known: dict[tuple[bytes, ...], np.ndarray] = {}
    each = []
    for example in examples.tolist():
        if (key := tuple(axis.own(example).tobytes() for axis in array.axes)) not in known:
            names = (element_name(array.name, labels) for labels in array.elements(example))
            known[key] = _hashes(name.rpartition("[" if "[" in name else ":")[2].rstrip("]") for name in names)
        each.append(known[key])
    return np.concatenate(each)


def _hashes(labels: Iterable[Any]) -> np.ndarray:
    texts = (str(label).casefold() for label in labels)
    return np.array([zlib.crc32(str(BITS.get(text, text)).encode(errors="replace")) for text in texts], np.uint64)


def _mixed(values: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    values = (values ^ (values >> 27)) * 0x94D049BB133111EB
    return values ^ (values >> 31)
