"""The loop behind every operation on cliques that are given by index arrays."""

import numpy as np

from mrfdsl.kernels.jit import kernel


@kernel
def contract(
    tables: np.ndarray,
    shape: np.ndarray,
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
    With `transpose`, the same linear map runs backwards, and adds to `tables`.
    """
    lanes, cells, places = out.shape[1], tables.shape[1], len(shape)
    strides = np.ones(places, np.int64)
    for p in range(places - 2, -1, -1):
        strides[p] = strides[p + 1] * shape[p + 1]
    levels, stride = (shape[place], strides[place]) if place >= 0 else (1, 0)
    cell_of, share = np.empty(lanes, np.int32), np.empty(lanes, out.dtype)
    nothing = np.zeros(1, out.dtype)[0]
    for c in range(len(scopes)):
        table, lowest = tables[which[c]], 0
        for lane in range(lanes):
            cell_of[lane] = 0
        for p in range(places):
            if p != place:
                v, step = scopes[c, p], np.int32(strides[p])
                for lane in range(lanes):
                    cell_of[lane] += step * codes[v, lane]
                    lowest |= codes[v, lane]
        # With few states to tell apart, masking for each of them vectorises, which indexing does not.
        if lowest >= 0 and (lanes < 16 or cells > levels * (2 if place >= 0 else 4)):
            for level in range(levels):
                row = out[rows[c] + level]
                for lane in range(lanes):
                    at = np.uint64(cell_of[lane] + level * stride)
                    if transpose:
                        table[at] += gains[c, lane] * row[lane] if len(gains) else row[lane]
                    elif not len(gains):
                        row[lane] += table[at]
                    elif gains[c, lane] != 0:
                        row[lane] += gains[c, lane] * table[at]
            continue
        for cell in range(cells):
            if place >= 0 and cell // stride % levels:
                continue
            for lane in range(lanes):
                share[lane] = gains[c, lane] if len(gains) else 1
            if lowest >= 0:
                for lane in range(lanes):
                    share[lane] = share[lane] if cell_of[lane] == cell else nothing
            else:
                for p in range(places):
                    if p != place:
                        v, state = scopes[c, p], cell // strides[p] % shape[p]
                        chances = soft[offsets[v] + state]
                        for lane in range(lanes):
                            share[lane] *= chances[lane] if codes[v, lane] < 0 else codes[v, lane] == state
            for level in range(levels):
                row, entry_at = out[rows[c] + level], cell + level * stride
                if transpose:
                    table[entry_at] += np.dot(share, row)
                else:
                    entry = table[entry_at]
                    for lane in range(lanes):
                        row[lane] += share[lane] * entry if share[lane] != 0 else nothing
