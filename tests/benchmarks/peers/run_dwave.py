"""It has no threads of its own, so the chains are shared among as many as there are cores."""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler

side, coupling, chains, sweeps = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4])
sites, cores = np.arange(side**2).reshape(side, side), os.cpu_count()
edges = {(a, b): -coupling for axis in (0, 1) for a, b in zip(sites.flat, np.roll(sites, 1, axis).flat, strict=True)}
ising = dimod.BQM(dict.fromkeys(range(side**2), 0), edges, 0, "SPIN")
options = {"beta_schedule_type": "custom", "beta_schedule": [1.0] * sweeps, "proposal_acceptance_criteria": "Gibbs"}
start = time.perf_counter()
with ThreadPoolExecutor(cores) as pool:
    found = list(
        pool.map(
            lambda k: SimulatedAnnealingSampler().sample(ising, num_reads=chains // cores, seed=k, **options),
            range(cores),
        )
    )
seconds = time.perf_counter() - start
spins = np.vstack([part.record.sample for part in found]).reshape(-1, side, side)
print(json.dumps({"seconds": seconds, "correlation": (spins * np.roll(spins, 1, 1)).mean()}))
