"""Training data that comes in chunks: read once if the model lists its levels, and else twice."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add, itemgetter
from typing import Any

import numpy as np

from mrfdsl.api.family import Examples, Family
from mrfdsl.api.scoring import require_possible
from mrfdsl.api.training_data import Tally, TrainingData, hidden_mask
from mrfdsl.compiler.compilation import Compiled, compile_model, laid_out
from mrfdsl.data import DataOptions, read
from mrfdsl.data.chunks import Piece
from mrfdsl.data.coding import in_order
from mrfdsl.data.schema import Schema, Vocabulary
from mrfdsl.errors import DataError
from mrfdsl.family.stored import PackedBatch, Spool, Stored, StoredBatch
from mrfdsl.family.structure import Batch
from mrfdsl.graph.binding import Binding
from mrfdsl.learners.problem import merged, worth_merging
from mrfdsl.resources import current_cluster, memory_budget, parallel_map, spread

_MOST_HELD = 1 << 26  # bytes of coded data that stay in memory


@dataclass(frozen=True, eq=False)
class _Coded:
    """One batch of a chunk."""

    stored: Stored
    hidden: np.ndarray
    structure: Any  # None where all batches share one
    tally: Tally


def stream(binding: Binding, pieces: Sequence[Piece], options: DataOptions) -> TrainingData:
    compiled, first = _compiled(binding, pieces, options)
    schema, room = binding.schema, min(memory_budget() // 16, _MOST_HELD)
    apart = compiled.binding.conditional or bool(schema.rows or schema.open_sets)  # each batch has its own structure
    family = Family(compiled, options.remembered(), first if apart else None)
    found = _kept(partial(_coded, compiled, options, apart), pieces, room)
    batches: list[Batch] = [StoredBatch(own.structure or first.shards[0].batch.structure, own.stored) for own in found]
    hidden, tally = tuple(own.hidden for own in found), _together([own.tally for own in found], first)
    if current_cluster() or apart or sum(b.lanes * (8 + b.structure.layout.rows) for b in batches) > room:
        # Starting values and step sizes are taken from the first batch, so that one is at hand.
        return TrainingData(family, (batches[0].loaded(), *batches[1:]), hidden, tally, apart, streamed=True)
    whole = Batch.join([batch.loaded() for batch in batches])
    return TrainingData(
        family, (merged(whole),), hidden[:1], tally, False, (whole,) if (whole.weight % 1).any() else None
    )


def _kept(
    code: Callable[[Piece], Iterator[tuple[_Coded, PackedBatch]]], pieces: Sequence[Piece], room: int
) -> list[_Coded]:
    """Code every piece, and leave the result on the workers or in a spool."""
    if cluster := current_cluster():
        held = [cluster.keep(lambda piece: list(code(piece)), piece) for piece in pieces]
        listed = cluster.gather([cluster.keep(lambda pairs: [coded for coded, _ in pairs], own) for own in held])
        return [
            _at(coded, cluster.keep(lambda pairs, k: pairs[k][1], own, k))
            for own, each in zip(held, listed, strict=True)
            for k, coded in enumerate(each)
        ]
    spool = Spool(room)
    return reduce(add, parallel_map(lambda piece: [_at(coded, spool.keep(own)) for coded, own in code(piece)], pieces))


def _at(coded: _Coded, fetch: Callable[[], PackedBatch]) -> _Coded:
    return replace(coded, stored=replace(coded.stored, fetch=fetch))


def _compiled(binding: Binding, pieces: Sequence[Piece], options: DataOptions) -> tuple[Compiled, Examples]:
    """The family of all the chunks, and the first chunk in it."""
    schema = binding.schema
    first = next(pieces[0].readings(lambda data: read(data, schema, options)))
    vocabulary = first.vocabulary
    if schema.rows or any(slot.domain == "levels" for slot in schema.slots):
        each = spread(
            lambda piece: [r.vocabulary for r in piece.readings(lambda data: read(data, schema, options))], pieces
        )
        vocabulary = reduce(partial(_united, schema), reduce(add, each))
        first = replace(
            next(pieces[0].readings(lambda data: read(data, schema, options, vocabulary))), notes=first.notes
        )
    binding = replace(binding, vocabulary=vocabulary)
    compiled, shards = compile_model(replace(binding, observations=first.observations))
    if all(parameter.keys is None for parameter in compiled.parameters.values()):
        return compiled, Examples(first, shards)

    def keys(piece: Piece) -> list[dict[str, Any]]:
        readings = piece.readings(lambda data: read(data, schema, options, vocabulary))
        families = (compile_model(replace(binding, observations=r.observations))[0] for r in readings)
        return [{name: p.keys for name, p in own.parameters.items()} for own in families]

    found, parameters = reduce(add, spread(keys, pieces)), {}
    for name, parameter in compiled.parameters.items():
        own = list(map(itemgetter(name), found))
        parameters[name] = replace(parameter, keys=None if any(k is None for k in own) else reduce(np.union1d, own))
    compiled = Compiled(compiled.binding, laid_out(parameters))
    return compiled, Examples(first, compiled.shards(first.observations))


def _united(schema: Schema, one: Vocabulary, other: Vocabulary) -> Vocabulary:
    """Levels are sorted, and columns keep the order in which they first came."""
    shared = {slot.level_set for slot in schema.slots}
    sets = {
        name: (in_order if name in shared else tuple)(dict.fromkeys((*own, *other.sets[name])))
        for name, own in one.sets.items()
    }
    levels = {}
    for name, own in one.levels.items():
        theirs = other.levels[name]
        for axis in next(slot.axes for slot in schema.slots if slot.name == name):
            if axis.kind == "columns":
                if set(one.sets[axis.name]) != set(other.sets[axis.name]):
                    raise DataError(
                        "These files do not all have the same columns. Name the ones to use with --columns."
                    )
                by_column = dict(zip(other.sets[axis.name], theirs, strict=False))
                theirs = (
                    tuple(map(by_column.__getitem__, one.sets[axis.name])) if len(by_column) == len(theirs) else theirs
                )
        levels[name] = tuple(in_order({*a, *b}) for a, b in zip(own, theirs, strict=True))
    return Vocabulary(sets, levels)


def _coded(compiled: Compiled, options: DataOptions, apart: bool, piece: Piece) -> Iterator[tuple[_Coded, PackedBatch]]:
    binding = compiled.binding
    for reading in piece.readings(lambda data: read(data, binding.schema, options, binding.vocabulary)):
        examples = Examples(reading, compiled.shards(reading.observations))
        require_possible(examples, compiled.start)
        tally = Tally.of(reading)
        for shard in filter(lambda shard: shard.batch.total, examples.shards):
            batch = shard.batch
            batch = batch if batch.weight.any(0).all() else batch.take(np.flatnonzero(batch.weight.any(0)))
            batch = merged(batch) if not (batch.weight % 1).any() and worth_merging(batch) else batch
            stored = Stored(batch.total, batch.lanes, batch.complete)
            yield _Coded(stored, hidden_mask(shard), batch.structure if apart else None, tally), PackedBatch.of(batch)
            tally = Tally()


def _together(tallies: Sequence[Tally], first: Examples) -> Tally:
    rows, incomplete, missing = np.sum(
        [(own.rows, own.incomplete_rows, own.missing_cells) for own in tallies], 0
    ).tolist()
    digest = hashlib.blake2b("".join(tally.fingerprint for tally in tallies).encode(), digest_size=12)
    of_first = (f"In the first chunk: {note}" for note in Tally.of(first.reading).notes)
    notes = (f"Read {len(tallies):,} chunks.", *of_first)
    return Tally(rows, incomplete, missing, notes, digest.hexdigest())
