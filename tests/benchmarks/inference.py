"""Sampling, exact marginals and belief propagation."""

import math
import subprocess

import numpy as np
from harness import Unavailable, benchmark, model, peer, report, shared, timed

import mrfdsl


@benchmark
def gibbs():
    chains, sweeps, lattice = 256, 400, model("lattice").at()
    ours, samples = timed(lambda: lattice.sample(chains, sweeps=sweeps, seed=0), 5)
    correlation = (samples["s"] * np.roll(samples["s"], 1, 1)).mean()
    for name in ("thrml", "dwave"):
        found = peer(name, 64, 0.3, chains, sweeps)
        remark = (
            f"{64**2 * chains * sweeps / ours / 1e6:.0f} M updates/s; "
            f"correlations {correlation:.4f} and {found['correlation']:.4f}"
        )
        report("Gibbs, 64 x 64 lattice", ours, name, found["seconds"], remark)


def _published(name):
    return np.array(shared(f"data/uai/{name}.uai.MAR").read_text().split()[2:], float)


def _instances():
    """Each instance that has an answer: its name, model, evidence, log10 Z and log10 of the best weight."""
    for name, _, _, *answers in map(str.split, shared("data/uai/answers.tsv").read_text().splitlines()[1:]):
        if answers:
            network = mrfdsl.load(shared(f"data/uai/{name}.uai")).at()
            yield name, network, network.read_evidence(shared(f"data/uai/{name}.uai.evid")), *map(float, answers)


def _errors(name, marginals):
    flat = np.array([x for own in marginals.values() for x in (np.nan, *own.values())])
    return np.abs(flat - _published(name))[~np.isnan(flat)]


@benchmark
def exact():
    """Both sides start from a model in memory, and plan afresh."""
    ratios = []
    for _, network, given, *_ in _instances():  # so that every kernel is loaded
        network.marginals(given)
    for name, network, given, log_z, best in _instances():
        ours, marginals = timed(lambda: network.marginals(given), 3)  # noqa: B023
        found = network.query(given, map=True)
        errors = abs(found["log_z"] / math.log(10) - log_z), abs(found["map_score"] / math.log(10) - best)
        remark = (
            f"Errors: marginals {_errors(name, marginals).max():.0e}, log10 Z {errors[0]:.0e}, best {errors[1]:.0e}"
        )
        try:
            theirs = peer("pyagrum", shared(f"data/uai/{name}.uai"), timeout=20)["seconds"]
        except subprocess.TimeoutExpired, Unavailable:
            print(f"{name}: {ours:.4g} s; pyAgrum did not finish in 20 s and 12 GB. {remark}", flush=True)
            continue
        ratios.append(theirs / ours)
        report(name, ours, "pyAgrum", theirs, remark)
    if not ratios:
        raise Unavailable("pyAgrum finished no instance; its interpreter needs mrfdsl too")
    print(f"Geometric mean over {len(ratios)}: {np.exp(np.log(ratios).mean()):.1f}x; least {min(ratios):.1f}x")


@benchmark
def approximate():
    for name, network, given, *_ in _instances():
        seconds, found = timed(lambda: network.query(given, method="approximate"))  # noqa: B023
        error = _errors(name, found["marginals"]).mean()
        print(
            f"{name}: {seconds:.1f} s by {found['method']}; mean error {error:.4f}; reliable {found['reliable']}",
            flush=True,
        )


@benchmark
def annealing():
    for coupling, truth in ((0.3, 809.5325), (0.44, 951.6421)):
        seconds, found = timed(lambda: model("lattice", N=32, J=coupling).log_z(method="ais"))  # noqa: B023
        print(
            f"AIS at J = {coupling}: {seconds:.1f} s; {found:.4f} ± {found.std_error:.4f}; Kaufman {truth}", flush=True
        )


@benchmark
def propagation():
    text = """
        const q = 2
        var s[128, 128]: q
        clique own (s[i, j]) for i in 128, j in 128
        clique down (s[i, j], s[(i + 1) % 128, j]) for i in 128, j in 128
        clique across (s[i, j], s[i, (j + 1) % 128]) for i in 128, j in 128
    """
    for levels in (2, 8):
        rng, blank = np.random.default_rng(0), mrfdsl.parse(text, q=levels).at()
        torus = blank.at(**{name: rng.normal(size=array.shape) for name, array in blank.params.items()})
        short, long = (timed(lambda: torus.log_z(method="bp", max_iter=n, tol=0), 4)[0] for n in (10, 60))  # noqa: B023
        report(
            f"One BP iteration, {levels} states", (long - short) / 50, "PGMax", peer("pgmax", 128, levels)["seconds"]
        )
