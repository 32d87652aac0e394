"""Batches that are kept compactly elsewhere, on disk or on a worker, and unpacked for as long as they are used."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mrfdsl.errors import LimitError
from mrfdsl.family.state import FREE, State
from mrfdsl.family.structure import Batch, Structure


@dataclass(frozen=True, eq=False)
class PackedBatch:
    """A batch without the variables that it never knows, at a bit a cell where that is enough."""

    known: np.ndarray
    codes: np.ndarray
    reals: np.ndarray
    weight: np.ndarray | None  # None where all are 1

    @staticmethod
    def of(batch: Batch) -> PackedBatch:
        state = batch.state
        known = state.codes.max(1, initial=FREE) >= 0
        codes = state.codes[known]
        binary = codes.size and codes.min() >= 0 and codes.max() <= 1
        weight = None if (batch.weight == 1).all() else batch.weight
        return PackedBatch(known, np.packbits(codes, 1) if binary else codes, state.reals, weight)

    def unpacked(self, structure: Structure) -> Batch:
        lanes = self.reals.shape[1]
        codes = np.full((len(self.known), lanes), FREE, structure.layout.code_type)
        codes[self.known] = np.unpackbits(self.codes, 1, lanes) if self.codes.dtype == np.uint8 else self.codes
        weight = np.ones((structure.layout.parts, lanes)) if self.weight is None else self.weight
        return Batch(structure, State(codes, self.reals), weight)


@dataclass(frozen=True, eq=False)
class Stored:
    """What is known of a batch without unpacking it. `fetch` gives it packed."""

    total: float
    lanes: int
    complete: bool
    fetch: Any = None


class StoredBatch(Batch):
    """Each use of `state` or `weight` unpacks it afresh. Call `loaded` once to use both."""

    def __init__(self, structure: Structure, stored: Stored, change: Callable[[State], State] | None = None) -> None:
        self.__dict__.update(structure=structure, stored=stored, change=change)

    stored: Stored
    change: Callable[[State], State] | None

    def loaded(self) -> Batch:
        return self.opened(self.stored.fetch(), self.structure, self.change)

    @staticmethod
    def opened(packed: PackedBatch, structure: Structure, change: Callable[[State], State] | None) -> Batch:
        batch = packed.unpacked(structure)
        return replace(batch, state=change(batch.state)) if change else batch

    def changed(self, change: Callable[[State], State]) -> Batch:
        earlier = self.change or (lambda state: state)
        return StoredBatch(self.structure, self.stored, lambda state: change(earlier(state)))

    state = property(lambda self: self.loaded().state)
    weight = property(lambda self: self.loaded().weight)
    total = property(lambda self: self.stored.total)
    lanes = property(lambda self: self.stored.lanes)
    complete = property(lambda self: self.stored.complete)


class Spool:
    """Holds packed batches in memory up to `room` bytes, and further ones in a nameless file of this process."""

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, threading.Lock()
        self._file: Any = None

    def keep(self, packed: PackedBatch) -> Callable[[], PackedBatch]:
        content = pickle.dumps(packed, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            self._room -= len(content)
            if self._room >= 0:
                return lambda: packed
            try:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as the spool)
                    weakref.finalize(self, self._file.close)
                start = self._file.seek(0, 2)
                self._file.write(content)
                self._file.flush()
            except OSError as error:
                raise LimitError(
                    f"Cannot keep the coded data in a temporary file: {error.strerror}. "
                    "Point TMPDIR at a disk with room."
                ) from None
        return lambda: self._read(start)

    def _read(self, start: int) -> PackedBatch:
        with self._lock:
            self._file.seek(start)
            return pickle.load(self._file)
