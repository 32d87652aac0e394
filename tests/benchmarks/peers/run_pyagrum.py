"""Its own UAI reader reorders scopes, so the model is built through its API, with equal scopes merged."""

import json
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pyagrum

from mrfdsl.data import uai

resource.setrlimit(resource.RLIMIT_AS, (12 * 10**9, 12 * 10**9))
source = uai.read_model(Path(sys.argv[1]))
evidence, merged = uai.read_evidence(Path(sys.argv[1] + ".evid"), source.levels), {}
for scope, table in zip(source.scopes, source.tables, strict=True):
    turned = np.reshape(table, [source.levels[v] for v in scope]).transpose(np.argsort(scope))
    merged[tuple(sorted(scope))] = merged.get(tuple(sorted(scope)), 1) * turned
field = pyagrum.MarkovRandomField()
for variable, levels in enumerate(source.levels):
    field.add(pyagrum.RangeVariable(f"x{variable}", "", 0, int(levels) - 1))
for scope, table in merged.items():
    factor = field.addFactor([f"x{variable}" for variable in scope])
    order = [scope.index(int(name[1:])) for name in reversed(factor.names)]
    factor.fillWith(table.transpose(order).ravel().tolist())

times = []
while len(times) < 3 and sum(times) < 2:
    start = time.perf_counter()
    inference = pyagrum.ShaferShenoyMRFInference(field)
    inference.setEvidence({f"x{variable}": level for variable, level in evidence.items()})
    marginals = [inference.posterior(variable) for variable in range(len(source.levels))]
    times.append(time.perf_counter() - start)
print(json.dumps({"seconds": min(times)}))
