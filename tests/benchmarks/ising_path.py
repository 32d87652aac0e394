"""The whole l1(auto) fit of an Ising model against one glmnet path per node."""

import subprocess
import time

import numpy as np

import mrfdsl

MODEL = """
set Item = columns
var x[Item]: bit
param h[Item]
param J[pairs(Item)] with l1({})
clique (x[i]) for i in Item: h[i] * x[i]
clique (x[i], x[j]) for i, j in pairs(Item): J[i, j] * x[i] * x[j]
"""

# glmnet refuses a response that has a class with fewer than two rows.
GLMNET = """
suppressMessages(library(glmnet))
x <- as.matrix(read.csv(commandArgs(TRUE)[1], header = FALSE))
usable <- which(pmin(colSums(x), colSums(1 - x)) > 1)
took <- system.time(for (j in usable) suppressWarnings(glmnet(x[, -j], x[, j], family = "binomial")))
cat(took[["elapsed"]])
"""


def ebic(x, fit):
    """−2ℓ + k ln n + 2γ k ln p with γ = 0.25, where ℓ is half the pseudolikelihood."""
    logits = x @ fit.params["J"] + fit.params["h"]
    count = np.count_nonzero(np.triu(fit.params["J"]))
    return (np.logaddexp(0, logits) - x * logits).sum() + count * np.log(len(x) * x.shape[1] ** 0.5)


def full_path(x, top):
    """The EBIC at each of 100 strengths from `top` down to 1e-4 of it, each fitted afresh."""
    strengths = top * np.geomspace(1, 1e-4, 100)
    fits = (mrfdsl.parse(MODEL.format(f"{s:.12f}")).fit(x, "pseudolikelihood", errors=False) for s in strengths)
    return np.array([ebic(x, fit) for fit in fits])


def ours(path):
    """Seconds in a warm process, the data and the fit."""
    x, model = np.loadtxt(path, delimiter=",", dtype=np.int8), mrfdsl.parse(MODEL.format("auto"))
    model.fit(x[::7], "pseudolikelihood", seed=0)
    began = time.perf_counter()
    fit = model.fit(x, "pseudolikelihood", seed=0)
    return time.perf_counter() - began, x, fit


def peer(path):
    """Seconds in glmnet, without starting R or reading the file."""
    done = subprocess.run(["Rscript", "-e", GLMNET, str(path)], capture_output=True, text=True, check=True)
    return float(done.stdout)
