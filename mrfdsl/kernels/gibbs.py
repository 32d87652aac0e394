"""Single-site sweeps over any discrete factors, with the chains in the vector lanes."""

from typing import Any

import numpy as np

from mrfdsl.kernels.elementary import exp
from mrfdsl.kernels.jit import compiled, inlined
from mrfdsl.kernels.randomness import mix, uniform
from mrfdsl.kernels.simd import WIDTH, gather, lane_numbers, load, maximum, peek, put, select, splat, store

_SELECTED = 9  # a row of up to this many entries is cheaper to select from than to gather from


@inlined
def configuration(x: Any, levels: Any, neighbours: Any, begin: Any, end: Any) -> Any:
    """The joint state of some neighbours as one number, and how many such states there are."""
    if begin == end:
        return splat(0), 1
    cell, count = load(x, neighbours[begin] * WIDTH), np.int64(levels[neighbours[begin]])
    for k in range(begin + np.uint64(1), end):
        u = neighbours[k]
        cell = cell * levels[u] + load(x, u * WIDTH)
        count *= levels[u]
    return cell, count


@inlined
def _entry(tables: Any, start: Any, count: Any, cell: Any) -> Any:
    if count > _SELECTED:
        return gather(tables, start, cell)
    entry = splat(tables[start])
    for k in range(1, count):
        entry = select(cell == k, tables[start + np.uint64(k)], entry)
    return entry


@inlined
def _odds(x: Any, links: Any, v: Any) -> Any:
    """The log-odds of a two-level variable, which stay in registers."""
    levels, first, starts, reach, neighbours, tables = links
    total = splat(np.float32(0))
    for i in range(first[v], first[v + 1]):
        cell, states = configuration(x, levels, neighbours, reach[i], reach[i + np.uint64(1)])
        if states == 2:
            total = total + select(cell == 0, tables[starts[i]], tables[starts[i] + np.uint64(1)])
        else:
            total = total + _entry(tables, starts[i], states, cell)
    return total


@inlined
def write_logits(x: Any, links: Any, v: Any, logits: Any) -> None:
    levels, first, starts, reach, neighbours, tables = links
    for a in range(levels[v]):
        store(logits, a * WIDTH, splat(np.float32(0)))
    if levels[v] == 2:
        store(logits, WIDTH, _odds(x, links, v))
        return
    for i in range(first[v], first[v + 1]):
        cell, states = configuration(x, levels, neighbours, reach[i], reach[i + np.uint64(1)])
        for a in range(levels[v]):
            entry = _entry(tables, starts[i] + np.uint64(a * states), states, cell)
            store(logits, a * WIDTH, load(logits, a * WIDTH) + entry)


@inlined
def accumulate(logits: Any, count: Any) -> Any:
    """Turn logits into running sums of their weights, and give the total."""
    top = load(logits, 0)
    for a in range(1, count):
        top = maximum(top, load(logits, a * WIDTH))
    total = splat(np.float32(0))
    for a in range(count):
        total = total + exp(load(logits, a * WIDTH) - top)
        store(logits, a * WIDTH, total)
    return total


@inlined
def _gibbs_draw(logits: Any, count: Any, u: Any) -> Any:
    total, level = accumulate(logits, count), splat(0)
    for a in range(count - 1):
        level = select(load(logits, a * WIDTH) < u * total, a + 1, level)
    return level


@inlined
def _metropolis_draw(logits: Any, count: Any, now: Any, key: Any) -> Any:
    """Propose a level uniformly, and accept it with probability min(1, p(new) / p(now))."""
    proposal, pick = splat(0), uniform(mix(key, 0)) * count
    for a in range(1, count):
        proposal = select(pick < a, proposal, a)
    gain = gather(logits, 0, proposal * WIDTH + lane_numbers()) - gather(logits, 0, now * WIDTH + lane_numbers())
    return select(uniform(key) < exp(gain), proposal, now)


@compiled
def sweep(
    codes: np.ndarray,
    held: np.ndarray,
    order: np.ndarray,
    levels: np.ndarray,
    offsets: np.ndarray,
    first: np.ndarray,
    starts: np.ndarray,
    reach: np.ndarray,
    neighbours: np.ndarray,
    tables: np.ndarray,
    bias: np.ndarray,
    shift: int,
    beta: np.ndarray,
    key: np.uint64,
    sweeps: int,
    metropolis: bool,
    begin: int,
    end: int,
) -> None:
    """Update the ascending variables `order` of `codes[:, begin:end]`, `sweeps` times, in place.

    The links `first[v]` to `first[v + 1]` are the factors of variable v. Link i reads the neighbours
    `reach[i]` to `reach[i + 1]`, and its table `[level of v, state of those]` begins at `starts[i]`.
    A two-level variable has one row, the log-odds. A logit is `beta[lane]` times the sum of its entries,
    plus `bias[offsets[v] + level, shift + lane]`. A cell that is not negative in `held` stays as it is.
    `bias` and `held` may be empty, and one `beta` may stand for all.
    """
    x, logits = np.empty((len(codes), WIDTH), codes.dtype), np.empty((max(levels.max(), 2), WIDTH), np.float32)
    links, zero = (levels, first, starts, reach, neighbours, tables), splat(np.float32(0))
    pitch, step = codes.shape[1], bias.shape[1]
    for lane in range(begin, end, WIDTH):
        lanes = min(WIDTH, end - lane)
        cold = peek(beta, lane) if len(beta) > 1 else splat(beta[0])
        for row in range(len(codes) if len(neighbours) or metropolis else 0):
            store(x, row * WIDTH, select(lane_numbers() < lanes, peek(codes, row * pitch + lane), 0))
        for turn in range(sweeps):
            turn_key = mix(mix(key, lane), turn)
            for v in order:
                count, site_key, row = levels[v], mix(turn_key, v), offsets[v] * step + shift + lane
                if count == 2:
                    odds = _odds(x, links, v) * cold
                    if len(bias):
                        odds = odds + (peek(bias, row + step) - peek(bias, row))
                    if metropolis:
                        store(logits, 0, zero)
                        store(logits, WIDTH, odds)
                        level = _metropolis_draw(logits, 2, load(x, v * WIDTH), site_key)
                    else:
                        level = select(uniform(site_key) * (exp(zero - odds) + 1.0) < 1.0, 1, 0)
                else:
                    write_logits(x, links, v, logits)
                    for a in range(count):
                        logit = load(logits, a * WIDTH) * cold
                        store(logits, a * WIDTH, logit + peek(bias, row + a * step) if len(bias) else logit)
                    if metropolis:
                        level = _metropolis_draw(logits, count, load(x, v * WIDTH), site_key)
                    else:
                        level = _gibbs_draw(logits, count, uniform(site_key))
                if len(held):
                    kept = peek(held, v * pitch + lane)
                    level = select(lane_numbers() < lanes, select(kept < 0, level, kept), 0)
                store(x, v * WIDTH, level)
        for v in order:
            put(codes, v * pitch + lane, lanes, load(x, v * WIDTH))
