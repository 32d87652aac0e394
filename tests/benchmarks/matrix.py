"""Every workload × every learner and query that applies × small and large, by distance from a yardstick.

The yardstick is the time that this machine needs to pass the numbers of the job through memory once.
The variable MATRIX may name some workloads.
"""

import os
from contextlib import suppress

import numpy as np
from harness import benchmark, timed
from workloads import WORKLOADS

import mrfdsl
from mrfdsl.family.maps import Product, Sparse
from mrfdsl.inference.exact import exact_engine

INSTANT = 0.2  # seconds
ITERATIONS, UPDATES, SWEEPS, CHAINS = 10, 50, 64, 64
# By learner: its iterations, the fields or scores that each takes of an example, and the sweeps of a minibatch.
LEARNERS = {
    "moment-matching": (ITERATIONS, 0, 0),
    "pseudolikelihood": (ITERATIONS, 2, 0),
    "score-matching": (ITERATIONS, 2, 0),
    "nce": (ITERATIONS, 8, 0),
    "cd": (UPDATES, 0, 5),
    "pcd": (UPDATES, 0, 5),
    "mcmc": (UPDATES // 10, 0, 52),
}
EFFORT = {"sweeps": SWEEPS, "steps": SWEEPS, "chains": CHAINS, "max_iter": SWEEPS}


def seconds_per_number():
    a, b = np.ones((2, 1 << 24), np.float32)
    return timed(lambda: np.add(a, b, out=a), 5)[0] / len(a)


def exact_work(batches):
    """The cells that exact inference visits, or None where it is out of reach."""
    engines = [exact_engine(batch, 1e9) for batch in batches]
    return sum(e.cost * b.lanes for e, b in zip(engines, batches, strict=True)) if all(engines) else None


def entries(weights):
    """The numbers that a block's map goes through."""
    if isinstance(weights, Product):
        return weights.inputs.nnz * weights.shape[1] + entries(weights.rows) + entries(weights.rest)
    return weights.entries.nnz if isinstance(weights, Sparse) else weights.size


def jobs(model, data):
    """The name of each job, a function that does it, and the numbers that it has to touch."""
    family = model.compile(data)
    batches = [shard.batch for shard in family.read(data, {}).shards]
    size, one = family.compiled.size, sum(batch.structure.work for batch in batches)
    every = sum(batch.structure.work * batch.lanes for batch in batches)
    blocks = [block for batch in batches for block in batch.structure.blocks]
    mapping = sum(entries(block.map) for block in blocks)
    reading = 10 * (sum(b.state.known.size for b in batches) + sum(block.members.size for block in blocks) + mapping)
    free, clamped = exact_work([batch.freed() for batch in batches]), exact_work(batches)
    minibatch = 4 * one / len(batches) if family.training else 100 * one
    yield "compile", lambda: model.compile(data), reading
    for name, (count, fields, sweeps) in LEARNERS.items() if size else ():
        each = 20 * size + 2 * mapping + fields * every + sweeps * minibatch
        if name == "moment-matching":
            if free is None or clamped is None:
                continue
            each += 3 * (free + clamped * (not batches[0].complete))
        options = {"max_iter": count, "seed": 0, "errors": False}
        options |= {"rounds": 1, "completions": 1} if fields else {} if sweeps else {"restarts": 1}
        # A path has about 30 fits, and hidden variables are completed five times.
        steps = 30 if family.compiled.penalty.automatic else 5 if fields and not batches[0].complete else 1
        yield name, lambda n=name, o=options: model.fit(data, n, **o), reading + every + steps * count * each
    start = model.at(family)
    if size and not start.theta.any():
        start = model.fit(data, max_iter=3, seed=0, errors=False)
    sampled, inputs = SWEEPS * CHAINS * one, data if family.training else None
    yield "query", lambda: start.query(data=inputs, **EFFORT), reading + (3 * free if free else 2 * sampled)
    yield "map", lambda: start.map(data=inputs, **EFFORT), reading + (free or sampled)
    yield "sample", lambda: start.sample(CHAINS, data=inputs, sweeps=SWEEPS, seed=0), reading + sampled
    if data is not None:
        yield "score", lambda: start.score(data, **EFFORT), reading + 2 * every + (free or sampled)
        target = model.binding.declared("var")[0].name
        if family.training:
            yield "predict", lambda: start.predict(data, target, **EFFORT), reading + (free or sampled)
        elif model.binding.declared("hidden"):
            yield "transform", lambda: start.transform(data, **EFFORT), reading + 2 * every


@benchmark
def matrix():
    unit, cells = seconds_per_number(), []
    for name in os.environ.get("MATRIX", " ".join(WORKLOADS)).split():
        for large in (0, 1):
            for job, function, numbers in jobs(*WORKLOADS[name](large)):
                with suppress(mrfdsl.Error):  # it does not apply
                    seconds = timed(function)[0]
                    seconds = min(seconds, timed(function)[0]) if seconds > INSTANT and not large else seconds
                    cells.append((seconds / (numbers * unit), seconds, f"{name}, {('small', 'large')[large]}: {job}"))
                    print(f"{cells[-1][2]} {seconds:.2f} s", flush=True)
    slow = sorted((cell for cell in cells if cell[1] > INSTANT), reverse=True)
    print(f"\n{len(cells) - len(slow)} of {len(cells)} cells take under {INSTANT} s. At {unit:.1e} s a number:")
    for distance, seconds, title in slow:
        print(f"{distance:8.1f}x {seconds:6.2f} s  {title}")
