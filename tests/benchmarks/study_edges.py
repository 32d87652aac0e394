"""The edge F1 of l1(auto) and of IsingFit's method, on simulated sparse Ising models. Needs R with glmnet.

Its arguments are the repeats and a seed. The threshold that prunes weak edges was chosen on other data sets.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ising_path import MODEL

import mrfdsl

# One lasso path per node, each cut by EBIC with γ = 0.25. An edge needs both of its ends.
NODEWISE = """
suppressMessages(library(glmnet))
x <- as.matrix(read.csv(commandArgs(TRUE)[1], header = FALSE))
n <- nrow(x); p <- ncol(x); kept <- matrix(0, p, p)
for (j in which(pmin(colSums(x), colSums(1 - x)) > 1)) {
  path <- suppressWarnings(glmnet(x[, -j], x[, j], family = "binomial"))
  ebic <- deviance(path) + path$df * (log(n) + 2 * 0.25 * log(p - 1))
  kept[j, -j] <- path$beta[, which.min(ebic)] != 0
}
cat(kept * t(kept))
"""


def simulate(variables, rows, attractive, rng):
    """A random graph of mean degree 3 with couplings of size 0.5 to 1.5, and a Gibbs chain for each row."""
    shape = (variables, variables)
    signs = 1 if attractive else rng.choice([-1, 1], shape)
    couplings = np.triu((rng.random(shape) < 3 / (variables - 1)) * signs * rng.uniform(0.5, 1.5, shape), 1)
    couplings += couplings.T
    fields = rng.normal(0, 0.5, variables) - couplings.sum(1) / 2
    x = rng.integers(0, 2, (variables, rows)).astype(float)
    for _, v in itertools.product(range(100), range(variables)):
        near = np.flatnonzero(couplings[v])
        x[v] = rng.logistic(size=rows) < fields[v] + couplings[v, near] @ x[near]
    return x.T.astype(np.int8), couplings != 0


def nodewise(x):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder) / "x.csv", x, "%d", ",")
        done = subprocess.run(["Rscript", "-e", NODEWISE, path], capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), float).reshape(x.shape[1], -1) != 0


def f1(found, true):
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def main(repeats=2, seed=1):
    model, scores = mrfdsl.parse(MODEL.format("auto")), []
    print("variables  rows  mrfdsl  IsingFit")
    for variables, rows in itertools.product((20, 50, 100), (500, 2000, 5000)):
        for repeat in range(repeats):
            x, true = simulate(variables, rows, repeat % 2, np.random.default_rng([variables, rows, repeat, seed]))
            scores.append((f1(model.fit(x, seed=0).params["J"] != 0, true), f1(nodewise(x), true)))
        print(f"{variables:9} {rows:5}", *(f"{s:8.3f}" for s in np.mean(scores[-repeats:], 0)), flush=True)
    print("mean           ", *(f"{s:8.3f}" for s in np.mean(scores, 0)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
