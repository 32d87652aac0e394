"""The loop behind every operation on cliques that are given by index arrays."""

from typing import Any

import numpy as np

from mrfdsl.kernels.jit import kernel

_FEW, _LONG = 6, 64  # lanes


@kernel
def contract(
    tables: np.ndarray,
    shape: np.ndarray,
    used: np.ndarray,
    scopes: np.ndarray,
    which: np.ndarray,
    place: int,
    codes: np.ndarray,
    soft: np.ndarray,
    offsets: np.ndarray,
    gains: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    transpose: bool,
) -> None:
    """Add each clique's table, read at the state of all its members but the one at `place`, to `out`.

    Clique c adds `gains[c, lane] * table[..., level, ...]` to `out[rows[c] + level, lane]`. With `place`
    at -1 every member is read, and there is one row. A negative code stands for the distribution
    `soft[offsets[v]:offsets[v + 1], lane]`, which is averaged over. `gains` is empty where all are 1.
    A cell that is not `used` is 0 in every table, and may be passed over.
    With `transpose`, the same linear map runs backwards, and adds to `tables`.
    """
    lanes, cells, places = out.shape[1], tables.shape[1], len(shape)
    strides = np.ones(places, np.int64)
    for p in range(places - 2, -1, -1):
        strides[p] = strides[p + 1] * shape[p + 1]
    levels, stride = (shape[place], strides[place]) if place >= 0 else (1, 0)
    cell_of, share = np.zeros(lanes, np.int32), np.ones(lanes, out.dtype)
    scaled, alone, one = len(gains) > 0, places == (place >= 0), out.dtype.type(1)
    needed = np.zeros(cells, np.bool_)  # the states of the other members that reach a used cell
    for each in range(cells):
        needed[each - (each // stride % levels * stride if place >= 0 else 0)] |= used[each]
    states = np.flatnonzero(needed)
    # With few states to tell apart, masking for each of them vectorises, which indexing does not.
    masking = alone or (lanes >= _LONG and len(states) * places <= 8)
    if alone and not scaled and not transpose:
        _add_biases(tables, used, which, rows, out)
        return
    for c in range(len(scopes)):
        table, row, lowest = np.uint64(which[c]), rows[c], np.int32(0)
        if lanes < _FEW and not len(soft):
            for lane in range(lanes):
                at, gain = 0, gains[c, lane] if scaled else one
                for p in range(places):
                    at += strides[p] * codes[np.uint64(scopes[c, p]), lane] if p != place else 0
                for level in range(levels if gain != 0 else 0):
                    entry, target = np.uint64(at + level * stride), np.uint64(row + level)
                    if transpose:
                        tables[table, entry] += gain * out[target, lane]
                    else:
                        out[target, lane] += gain * tables[table, entry]
            continue
        for lane in range(0 if masking else lanes):
            cell_of[lane] = 0
        for p in range(places):
            if p != place:
                v, step = np.uint64(scopes[c, p]), np.int32(strides[p])
                for lane in range(0 if masking else lanes):
                    cell_of[lane] += step * codes[v, lane]
                for lane in range(lanes if len(soft) else 0):
                    lowest |= codes[v, lane]
        if lowest >= 0 and not masking:
            for level in range(levels):
                _index(tables, table, cell_of, level * stride, gains, c, out, np.uint64(row + level), transpose)
            continue
        for cell in states:
            for lane in range(lanes if scaled or not alone else 0):
                share[lane] = gains[c, lane] if scaled else 1
            for p in range(places):
                if p != place:
                    v, state = np.uint64(scopes[c, p]), cell if places == 1 else cell // strides[p] % shape[p]
                    _weigh(share, codes, v, state, soft, np.uint64(offsets[v] + state), lowest >= 0)
            for level in range(levels):
                entry = np.uint64(cell + level * stride)
                if used[entry] and transpose and lanes >= _LONG:
                    tables[table, entry] += np.dot(share, out[row + level])
                elif used[entry]:
                    _spread(tables, table, entry, share, out, np.uint64(row + level), transpose)


def _add_biases(tables: Any, used: Any, which: Any, rows: Any, out: Any) -> None:
    """With no other member to read, all the lanes get the same."""
    for cell in range(len(used)):
        for c in range(len(which) if used[cell] else 0):
            row, entry = np.uint64(rows[c] + cell), tables[np.uint64(which[c]), cell]
            for lane in range(out.shape[1]):
                out[row, lane] += entry


def _index(
    tables: Any, table: Any, cell_of: Any, shift: Any, gains: Any, c: int, out: Any, row: Any, transpose: bool
) -> None:
    """Each lane reads its own cell."""
    for lane in range(len(cell_of)):
        cell = np.uint64(cell_of[lane] + shift)
        if transpose:
            tables[table, cell] += gains[c, lane] * out[row, lane] if len(gains) else out[row, lane]
        elif not len(gains):
            out[row, lane] += tables[table, cell]
        elif gains[c, lane] != 0:
            out[row, lane] += gains[c, lane] * tables[table, cell]


def _weigh(share: Any, codes: Any, v: Any, state: Any, soft: Any, column: Any, hard: Any) -> None:
    """Multiply each lane's share by the chance that variable v is in `state`."""
    zero = share.dtype.type(0)
    for lane in range(len(share)):
        if hard:
            share[lane] = share[lane] if codes[v, lane] == state else zero
        else:
            averaged = share[lane] * soft[column, lane]
            share[lane] = averaged if codes[v, lane] < 0 else share[lane] if codes[v, lane] == state else zero


def _spread(tables: Any, table: Any, cell: Any, share: Any, out: Any, row: Any, transpose: bool) -> None:
    """All lanes read one cell, each by its share. A share of 0 takes nothing of a forbidden cell."""
    entry, total = tables[table, cell], share.dtype.type(0)
    if not transpose:
        for lane in range(len(share)):
            out[row, lane] += share[lane] * entry if share[lane] != 0 else total
    else:
        for lane in range(len(share)):
            total += share[lane] * out[row, lane]
        tables[table, cell] += total
