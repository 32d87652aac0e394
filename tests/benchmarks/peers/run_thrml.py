import json
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
from thrml import Block, SamplingSchedule, SpinNode, sample_states
from thrml.models import IsingEBM, IsingSamplingProgram, hinton_init

side, coupling, chains, sweeps = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
grid = {(i, j): SpinNode() for i in range(side) for j in range(side)}
nodes = list(grid.values())
edges = [(node, grid[(i + a) % side, (j + b) % side]) for (i, j), node in grid.items() for a, b in ((0, 1), (1, 0))]
ising = IsingEBM(nodes, edges, jnp.zeros(len(nodes)), jnp.full(len(edges), coupling), jnp.array(1.0))
colours = [Block([node for (i, j), node in grid.items() if (i + j) % 2 == colour]) for colour in (0, 1)]
program, schedule = IsingSamplingProgram(ising, colours, []), SamplingSchedule(sweeps, 1, 1)
run = jax.jit(jax.vmap(lambda key, state: sample_states(key, program, schedule, state, [], [Block(nodes)])))
arguments = jax.random.split(jax.random.key(0), chains), hinton_init(jax.random.key(1), ising, colours, (chains,))
compiled = run.lower(*arguments).compile()
start = time.perf_counter()
spins = 2.0 * np.asarray(compiled(*arguments)[0]).reshape(chains, side, side) - 1
print(json.dumps({"seconds": time.perf_counter() - start, "correlation": (spins * np.roll(spins, 1, 1)).mean()}))
