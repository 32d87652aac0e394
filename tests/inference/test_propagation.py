from itertools import combinations

import numpy as np
import pytest
from networks import assert_beliefs, enumerate_all, network_of, random_evidence, random_network, score

from mrfdsl.errors import OptionError
from mrfdsl.family.network import Factors, Network
from mrfdsl.inference.options import Method
from mrfdsl.inference.propagation import BeliefPropagation
from mrfdsl.resources import limits

pytestmark = pytest.mark.filterwarnings("error")


def torus(side):
    sites = np.arange(side * side, dtype=np.int32).reshape(side, side)
    scopes = np.concatenate([np.stack([sites, np.roll(sites, 1, axis)], -1).reshape(-1, 2) for axis in (0, 1)])
    edges = Factors(scopes, np.zeros(len(scopes), np.int32), 1, (2, 2))
    return Network(np.full(sites.size, 2, np.int32), (edges,), np.zeros(sites.size, np.int32))


@pytest.mark.parametrize(("zeros", "spread"), [(0, 1), (0.2, 1), (0, 1000), (0.1, 1000)])
@pytest.mark.parametrize("seed", range(12))
def test_is_exact_on_trees(seed, zeros, spread):
    rng = np.random.default_rng(seed)
    network, tables = random_network(rng, size=6, zeros=zeros, spread=spread, tree=True)
    evidence, weight = random_evidence(rng, network, 3), rng.normal(size=(2, 3))
    truth = enumerate_all(network, tables, evidence, weight)
    propagation = BeliefPropagation(network, damping=seed % 2 / 4)
    beliefs = propagation.expect(tables, evidence, weight, counts=True)
    assert beliefs.run.converged
    assert_beliefs(beliefs, truth, 1e-6)
    states = propagation.maximise(tables, evidence)
    np.testing.assert_allclose([score(network, tables, states, part) for part in range(2)], truth.best)
    assert ((evidence < 0) | (states == evidence)).all()


@pytest.mark.parametrize("seed", range(20))
def test_rules_out_only_what_is_impossible(seed):
    rng = np.random.default_rng(seed)
    network, tables = random_network(rng, zeros=0.2)
    evidence = random_evidence(rng, network, 3, 0.1)
    truth = enumerate_all(network, tables, evidence, np.ones((2, 3)))
    beliefs = BeliefPropagation(network, max_iter=50).expect(tables, evidence, counts=True)
    assert np.isfinite(beliefs.log_z[truth.log_z > -np.inf]).all()
    assert not any(np.isnan(array).any() for array in [beliefs.log_z, beliefs.marginals, *beliefs.counts])


def test_gives_the_bethe_answer_on_a_triangle():
    network, tables = network_of([2] * 3, *[(pair, [2, 1, 1, 2]) for pair in combinations(range(3), 2)])
    beliefs = BeliefPropagation(network).expect(tables, counts=True)
    assert np.exp(beliefs.log_z.item()) == pytest.approx(27)
    assert np.trace(beliefs.counts[0][0]) == pytest.approx(2 / 3)


def test_evidence_against_a_factor_of_one_variable_is_impossible():
    network, tables = network_of([2, 2], ((0,), [0, 1]), ((0, 1), [1, 1, 1, 1]))
    beliefs = BeliefPropagation(network).expect(tables, np.array([[0, 1], [-1, -1]]))
    np.testing.assert_allclose(beliefs.log_z, [[-np.inf, np.log(2)]])
    np.testing.assert_allclose(beliefs.marginals.T, [[0, 0, 0, 0], [0, 1, 0.5, 0.5]])


def test_needs_no_factors():
    network, tables = network_of([2, 3])
    assert BeliefPropagation(network).expect(tables).log_z.item() == pytest.approx(np.log(6))
    assert score(network, tables, BeliefPropagation(network).maximise(tables), 0) == 0


def test_decoding_looks_ahead_to_keep_constraints():
    """Every state is tied, and 1 and 2 must differ, though no factor joins them."""
    differ, same = 1 - np.eye(3), np.eye(3)
    factors = [((0, 1), differ), ((0, 2), differ), ((1, 3), same), ((2, 3), np.roll(same, 1, 0))]
    network, tables = network_of([3] * 4, *factors)
    assert score(network, tables, BeliefPropagation(network).maximise(tables), 0) == 0


def test_stops_at_max_iter():
    stopped = BeliefPropagation(torus(4), max_iter=10).expect([np.array([[[0.3, 0], [0, 0.2]]])]).run
    assert (stopped.iterations, stopped.converged) == (10, False)


def test_results_do_not_depend_on_the_threads():
    propagation, tables = BeliefPropagation(torus(128), max_iter=5), [np.diag([1.0, 0.7])[None]]
    found = []
    for threads in (1, 3):
        with limits(threads=threads):
            found.append(propagation.expect(tables, counts=True))
    assert_beliefs(*found, tolerance=0)


def test_refuses_damping_that_would_never_move():
    with pytest.raises(OptionError, match="damping"):
        Method("bp", damping=1)
