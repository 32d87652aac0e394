import json
import sys
import timeit
from functools import partial

import jax
import numpy as np
from pgmax import fgraph, fgroup, infer, vgroup

side, levels, rng = int(sys.argv[1]), int(sys.argv[2]), np.random.default_rng(0)
sites = vgroup.NDVarArray(num_states=levels, shape=(side, side))
edges = [
    [sites[i, j], sites[(i + a) % side, (j + b) % side]] for i, j in np.ndindex(side, side) for a, b in ((0, 1), (1, 0))
]
graph = fgraph.FactorGraph(variable_groups=sites)
graph.add_factors(fgroup.PairwiseFactorGroup(edges, log_potential_matrix=rng.normal(size=(len(edges), levels, levels))))
bp = infer.build_inferer(graph.bp_state, backend="bp")
arrays = bp.init(evidence_updates={sites: rng.normal(size=(side, side, levels))})
run = jax.jit(partial(bp.run, num_iters=30, damping=0.5, temperature=1.0))
print(json.dumps({"seconds": min(timeit.repeat(lambda: jax.block_until_ready(run(arrays)), number=1, repeat=4)) / 30}))
