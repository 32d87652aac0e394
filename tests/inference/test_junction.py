import subprocess
import sys

import numpy as np
import pytest
from networks import all_states, assert_beliefs, enumerate_all, network_of, random_evidence, random_network, score

from mrfdsl.data.uai import read_evidence, read_model
from mrfdsl.errors import LimitError
from mrfdsl.family.network import Factors, Network
from mrfdsl.inference.junction import JunctionTree, schedule
from mrfdsl.kernels import jit
from mrfdsl.resources import limits

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[np.inf, 0], ids=["interpreted", "compiled"])
def either_way(request, monkeypatch):
    monkeypatch.setattr(jit, "_INTERPRETED_STEPS", request.param)
    monkeypatch.setattr(schedule, "LONG", request.param)
    monkeypatch.setattr(schedule, "_LEAST_WIDE", 4)


def chains(rng, lengths, labels, spread=1.0):
    """A table for each token, one for all transitions, and one that forbids a transition."""
    part = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    tokens = np.arange(len(part), dtype=np.int32)
    before = tokens[:-1][part[1:] == part[:-1]]
    links = Factors(np.stack([before, before + 1], 1), np.zeros_like(before), 1, (labels, labels))
    groups = Factors(tokens[:, None], tokens, len(tokens), (labels,)), links, links
    rule = np.zeros((1, labels, labels))
    rule[0, 0, 1] = -np.inf
    tables = [spread * rng.normal(size=(len(part), labels)), spread * rng.normal(size=rule.shape), rule]
    return Network(np.full(len(part), labels, np.int32), groups, part, len(lengths)), tables


def check(tree, network, tables, evidence, rng, tolerance=1e-9):
    weight = rng.normal(size=(network.parts, evidence.shape[1]))
    truth = enumerate_all(network, tables, evidence, weight)
    assert_beliefs(tree.expect(tables, evidence, weight, counts=True), truth, tolerance)
    np.testing.assert_allclose(tree.log_z(tables, evidence), truth.log_z, tolerance, tolerance)
    states, value = tree.maximise(tables, evidence)
    draws = tree.sample(tables, evidence, evidence.shape[1], rng)
    np.testing.assert_allclose(value, truth.best, tolerance, tolerance)
    assert ((evidence < 0) | ((states == evidence) & (draws == evidence))).all()
    for part, best in enumerate(truth.best):
        np.testing.assert_allclose(score(network, tables, states, part), best, tolerance, tolerance)
        assert (np.isfinite(score(network, tables, draws, part)) == np.isfinite(best)).all()


@pytest.mark.parametrize("spread", [1, 30, 1000])
@pytest.mark.parametrize("seed", range(15))
def test_agrees_with_enumeration(seed, spread, either_way):
    rng = np.random.default_rng(seed)
    network, tables = random_network(rng, size=6, spread=spread)
    clamped = rng.random(len(network.levels)) < 0.2
    evidence = random_evidence(rng, network, 4, np.where(clamped, 1, 0.2)[:, None])
    check(JunctionTree(network, clamped), network, tables, evidence, rng)


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_for_known_zeros_agrees_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    network, tables = random_network(rng, size=6, zeros=0.25)
    evidence = random_evidence(rng, network, 1, 0.1)
    check(JunctionTree(network, tables=tables, evidence=evidence), network, tables, evidence, rng)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
@pytest.mark.parametrize("spread", [1, 20, 1000])
def test_chains_side_by_side(spread, dtype, tolerance, either_way):
    rng = np.random.default_rng(spread)
    network, tables = chains(rng, rng.integers(1, 6, 30), 4, spread)
    tables = [table.astype(dtype) for table in tables]
    check(JunctionTree(network), network, tables, random_evidence(rng, network, 2), rng, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
@pytest.mark.parametrize(("labels", "longest"), [(9, 4), (32, 3), (33, 3), (70, 2)])
def test_runs_of_tables_narrower_and_wider_than_a_vector(labels, longest, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(schedule, "LONG", 0)
    rng = np.random.default_rng(labels)
    network, tables = chains(rng, np.repeat([longest, 2], [6, 80]), labels)
    tables = [table.astype(dtype) for table in tables]
    check(JunctionTree(network), network, tables, random_evidence(rng, network, 2), rng, tolerance)


@pytest.mark.parametrize("spread", [0.3, 1000])
def test_samples_of_chains_side_by_side_follow_their_marginals(spread, either_way):
    """The large spread needs logs. Hoeffding's bound fails for one seed in 10⁹."""
    rng = np.random.default_rng(0)
    network, tables = chains(rng, [3] * 4, 4, spread)
    free = np.full((12, 1), -1)
    draws = JunctionTree(network).sample(tables, free, 5000, rng)
    expected = enumerate_all(network, tables, free, np.ones((4, 1))).marginals.reshape(12, 4)
    np.testing.assert_allclose((draws[:, None] == np.arange(4)[:, None]).mean(2), expected, atol=0.052)


@pytest.mark.parametrize("seed", range(10))
def test_joint_follows_the_order_asked_for(seed):
    rng = np.random.default_rng(seed)
    network, tables = random_network(rng, parts=1, size=7, zeros=0)
    keep, evidence = rng.permutation(7)[:3], random_evidence(rng, network, 1)
    states = all_states(network, evidence[:, 0], 0)
    expected = np.zeros(network.levels[keep])
    np.add.at(expected, tuple(states[keep]), np.exp(score(network, tables, states, 0)))
    tree = JunctionTree(network, keep=keep, tables=tables, evidence=evidence)
    np.testing.assert_allclose(tree.joint(tables, evidence), expected / expected.sum())
    check(tree, network, tables, evidence, rng)


@pytest.mark.parametrize("seed", [0, 1, 2, 4])
def test_samples_follow_the_model(seed):
    """A correct sampler fails for one seed in a million."""
    from scipy.stats import chisquare

    rng = np.random.default_rng(seed)
    network, tables = random_network(rng, parts=1, zeros=0.05, spread=0.3)
    p = np.exp(score(network, tables, all_states(network, [-1] * 5, 0), 0))
    draws = JunctionTree(network).sample(tables, None, 400_000, rng)
    seen = np.bincount(np.ravel_multi_index(draws, network.levels), minlength=len(p))
    assert not seen[p == 0].any()
    assert chisquare(seen[p > 0], 400_000 * p[p > 0] / p.sum()).pvalue > 1e-6


AGREE = [2, 1, 1, 2]


@pytest.mark.parametrize(
    ("levels", "factors", "log_z", "first_is_one"),
    [
        ([2], [((0,), [1, 3])] * 2, np.log(10), 0.9),
        ([2, 2, 2, 2, 3], [((0, 1), [1, 2, 3, 4]), ((2, 3), AGREE)], np.log(180), 0.7),
        ([2] * 3, [((0, 1), AGREE), ((1, 2), AGREE), ((0, 2), AGREE)], np.log(28), 0.5),
        ([2], [((0,), [0.001, 0.001])] * 2000 + [((0,), [1, 3])], 2000 * np.log(0.001) + np.log(4), 0.75),
        ([2] * 200, [((v, v + 1), AGREE) for v in range(199)], 219.316993, 0.5),
        ([2] + [1] * 70, [((a, b), [1]) for a in range(1, 71) for b in range(1, a)], np.log(2), 0.5),
        ([2, 3], [], np.log(6), 0.5),
    ],
)
def test_known_answers(levels, factors, log_z, first_is_one):
    network, tables = network_of(levels, *factors)
    beliefs = JunctionTree(network).expect(tables)
    assert beliefs.log_z.item() == pytest.approx(log_z)
    assert beliefs.marginals[1, 0] == pytest.approx(first_is_one)


@pytest.mark.parametrize("name", ["CSP_12", "Grids_12", "Pedigree_11", "Promedus_13", "Segmentation_12"])
def test_uai_instances(shared, name):
    folder = shared / "data" / "uai"
    model = read_model(folder / f"{name}.uai")
    network, tables = network_of(model.levels, *zip(model.scopes, model.tables, strict=True))
    evidence = np.full((len(model.levels), 1), -1)
    for v, state in read_evidence(folder / f"{name}.uai.evid", model.levels).items():
        evidence[v] = state
    answers = [line.split() for line in (folder / "answers.tsv").read_text().splitlines()]
    log10_z, log10_best = next(map(float, row[3:]) for row in answers if row[0] == name)
    numbers = np.array((folder / f"{name}.uai.MAR").read_text().split()[2:], float)
    marginals = np.delete(numbers, network.offsets[:-1] + np.arange(len(model.levels)))

    tree = JunctionTree(network, tables=tables, evidence=evidence)
    beliefs = tree.expect(tables, evidence)
    assert beliefs.log_z.item() / np.log(10) == pytest.approx(log10_z, abs=1e-5)
    assert tree.maximise(tables, evidence)[1].item() / np.log(10) == pytest.approx(log10_best, abs=1e-5)
    np.testing.assert_allclose(beliefs.marginals[:, 0], marginals, atol=1e-5)


def test_a_network_of_no_variables():
    network, tables = network_of([])
    assert JunctionTree(network).expect(tables, counts=True).log_z.item() == 0


def test_a_path_that_underflows_at_both_ends_can_still_win():
    network, tables = network_of(
        [2] * 9, *[((v, v + 1), np.eye(2)) for v in range(8)], *[((v,), [1, 1]) for v in range(9)]
    )
    for table, gain in zip(tables[8:], [-300, -300, -300, 601, 600, 600, -300, -300, -300], strict=True):
        table[0, 1] = gain
    beliefs = JunctionTree(network).expect(tables)
    np.testing.assert_allclose(beliefs.marginals[1::2], 1 / (1 + np.exp(-1)))


def test_results_do_not_depend_on_the_threads():
    rng = np.random.default_rng(0)
    network, tables = chains(rng, [40], 8)
    tree, evidence = JunctionTree(network), random_evidence(rng, network, 3000)
    with limits(threads=1):
        alone = tree.expect(tables, evidence, counts=True)
    with limits(threads=3):
        assert_beliefs(tree.expect(tables, evidence, counts=True), alone, tolerance=0)


def test_refuses_what_is_too_large():
    network, tables = network_of([2] * 22, *[((a, b), AGREE) for a in range(22) for b in range(a)])
    with limits(max_memory="1MB"), pytest.raises(LimitError, match="memory"):
        JunctionTree(network).log_z(tables)
    hopeless = JunctionTree(network, budget=1e6)
    assert hopeless.cost == np.inf
    with pytest.raises(LimitError, match="approximate"):
        hopeless.log_z(tables)


def test_a_small_fit_does_not_import_numba():
    program = """
import sys
from itertools import combinations
import numpy as np
from mrfdsl.family.network import Factors, Network
from mrfdsl.inference.junction import JunctionTree
scopes = np.array(list(combinations(range(5), 2)), np.int32)
pairs = Factors(scopes, np.arange(10, dtype=np.int32), 10, (2, 2))
tree = JunctionTree(Network(np.full(5, 2, np.int32), (pairs,), np.zeros(5, np.int32)))
for _ in range(200):
    tree.expect([np.ones((10, 2, 2))], counts=True)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
