"""Every method against enumeration.

All draws are seeded. Under other seeds, a correct sampler fails one goodness-of-fit test with probability
`FALSE_FAILURE`, and one check of log Z at `SIGMAS` standard errors with probability about 1e-4: about
1 in 200 for the whole file.
"""

import json

import numpy as np
import pytest
from networks import all_states, enumerate_all, network_of, random_evidence, random_network, score
from scipy import stats

from mrfdsl.errors import ImpossibleError, LimitError, OptionError
from mrfdsl.family.maps import Sparse
from mrfdsl.family.pairs import Pairs, Side
from mrfdsl.family.state import Layout, State
from mrfdsl.family.structure import Batch, Structure
from mrfdsl.family.tables import Tables
from mrfdsl.inference.engine import Want
from mrfdsl.inference.keys import Key
from mrfdsl.inference.methods import METHODS, Method, draw, engine, expect, joint, most_probable
from mrfdsl.resources import limits

FALSE_FAILURE, SIGMAS = 1e-4, 4
SAMPLERS = ["gibbs", "metropolis", "tempering", "ais", "importance"]
EVERYTHING = Want.LOG_Z | Want.MARGINALS | Want.STATISTICS
DIFFERENT = 1 - np.eye(3)


class Model:
    """A network whose allowed cells are the parameters, so that the statistics are the expected counts."""

    def __init__(self, network, tables, evidence=None):
        layout = Layout(network.levels, 0, network.part, network.parts)
        blocks, theta = [], np.empty(0)
        for group, table in zip(network.groups, tables, strict=True):
            flat = table.reshape(group.count, -1)
            cells, fixed = np.flatnonzero(flat > -np.inf), np.where(flat > -np.inf, 0, flat)
            entries = Sparse.of(cells, len(theta) + np.arange(len(cells)), np.ones(len(cells)), flat.shape, fixed)
            part = network.part[group.scopes[:, 0]]
            blocks.append(Tables(layout, group.scopes, group.which, group.shape, entries, part))
            theta = np.append(theta, flat.ravel()[cells])
        self.network, self.tables = network, tables
        self.potentials = Structure(layout, tuple(blocks), len(theta)).at(theta)
        codes = layout.blank().codes if evidence is None else np.reshape(evidence, (layout.discrete, -1))
        self.given = State(codes.astype(layout.code_type), np.empty((0, codes.shape[1])))
        weight = 1.0 + np.arange(network.parts * self.given.lanes).reshape(network.parts, -1)
        self.batch = Batch(self.potentials.structure, self.given, weight)

    @property
    def truth(self):
        return enumerate_all(self.network, self.tables, self.given.codes, self.batch.weight)

    @property
    def statistics(self):
        return np.concatenate([c[t > -np.inf] for c, t in zip(self.truth.counts, self.tables, strict=True)])


def mobile():
    """A loop with zeros, a clique of three and evidence, in which single-site moves reach every state."""
    rng = np.random.default_rng(0)
    factors = [((0, 1), [1, 2, 1, 3, 0, 2]), ((1, 2), [2, 1, 1, 0, 1, 3]), ((2, 0), [2, 1, 1, 0])]
    network = network_of([2, 3, 2, 2, 2], *factors, ((2, 3, 4), rng.uniform(0.3, 3, 8)))
    return Model(*network, [-1, -1, -1, -1, 1])


def frozen():
    """Colourings of a triangle, and a copy of one colour: no single variable can ever change."""
    edges = [((0, 1), DIFFERENT), ((1, 2), DIFFERENT), ((2, 0), DIFFERENT), ((2, 3), np.eye(3))]
    return Model(*network_of([3] * 4, *edges, ((0,), [1, 2, 4]), ((3,), [3, 1, 1])))


def several():
    """Three lanes of two parts."""
    rng = np.random.default_rng(3)
    network, tables = random_network(rng, zeros=0, spread=0.6)
    return Model(network, tables, random_evidence(rng, network, 3))


def grid(side, coupling, evidence=None):
    sites = np.arange(side * side).reshape(side, side)
    edges = [np.column_stack([sites.ravel(), np.roll(sites, 1, axis).ravel()]) for axis in (0, 1)]
    network, tables = network_of([2] * sites.size, ((0, 1), np.exp(coupling * np.array([1, -1, -1, 1]))))
    scopes = np.vstack(edges).astype(np.int32)
    group = type(network.groups[0])(scopes, np.zeros(len(scopes), np.int32), 1, (2, 2))
    return Model(type(network)(network.levels, (group,), network.part), tables, evidence)


def machine(visible, hidden, lanes=1):
    """An RBM as one matrix, and its batch with nothing known."""
    layout = Layout(np.full(visible + hidden, 2, np.int32), 0, np.zeros(visible + hidden, np.int32))
    sides = [Side(layout, cut, np.array([0.0, 1.0])) for cut in (slice(0, visible), slice(visible, visible + hidden))]
    scopes = np.indices((visible, hidden)).reshape(2, -1).T + np.array([0, visible])
    steps = np.column_stack([np.arange(len(scopes)), np.zeros((len(scopes), 2), int)])
    structure = Structure(layout, (Pairs(layout, *sides, scopes.astype(np.int32), steps),), len(scopes))
    potentials = structure.at(np.random.default_rng(1).normal(0, 0.7, len(scopes)))
    return potentials, Batch(structure, layout.blank(lanes), np.ones((1, lanes)))


def goodness_of_fit(model, codes):
    """The p-value of Pearson's test, after checking that no draw is forbidden or against the evidence."""
    states = all_states(model.network, model.given.codes[:, 0], 0)
    chances = np.exp(score(model.network, model.tables, states, 0) - model.truth.log_z[0, 0])
    counts = (codes[:, :, None] == states[:, None]).all(0).sum(0)[chances > 0]
    assert counts.sum() == codes.shape[1]
    return stats.chisquare(counts, chances[chances > 0] * counts.sum()).pvalue


@pytest.mark.parametrize("name", [*SAMPLERS, "approximate", "exact"])
@pytest.mark.parametrize("build", [mobile, frozen])
def test_draws_fit_the_distribution_or_are_refused(name, build):
    model = build()
    if build is frozen and name in ("gibbs", "metropolis"):
        with pytest.raises(OptionError, match="tempering"):
            draw(model.potentials, model.given, 10, Method(name))
        return
    draws = draw(model.potentials, model.given, 4000, Method(name))
    assert goodness_of_fit(model, draws.state.codes) > FALSE_FAILURE
    assert draws.exact == (name == "exact")
    assert draws.reliable or name == "importance"
    json.dumps(draws.diagnostics, allow_nan=False)


@pytest.mark.parametrize("name", SAMPLERS)
def test_each_lane_and_part_is_drawn_given_its_own_evidence(name):
    model, copies = several(), 200
    given = model.given.repeat(copies)
    state = draw(model.potentials, given, given.lanes, Method(name, sweeps=32, steps=16)).state
    assert (state.codes == given.codes)[given.known].all()
    means = state.indicators(model.potentials.layout).reshape(-1, model.given.lanes, copies).mean(2)
    np.testing.assert_allclose(means, model.truth.marginals, atol=4.5 * 0.5 / np.sqrt(copies))


@pytest.mark.parametrize(
    ("name", "build"),
    [
        (name, build)
        for name in SAMPLERS
        for build in (mobile, frozen, several)
        if build is not frozen or name not in ("gibbs", "metropolis")
    ],
)
def test_samplers_answer_queries_within_their_errors(name, build):
    model = build()
    answer, truth = expect(model.potentials, model.batch, EVERYTHING, Method(name)), model.truth
    assert (answer.method, answer.exact, answer.reliable) == (name, False, True)
    assert (np.abs(answer.log_z - truth.log_z) < SIGMAS * answer.std_error + 1e-6).all()
    assert answer.std_error.max() < 0.05
    np.testing.assert_allclose(answer.marginals, truth.marginals, atol=0.03)
    np.testing.assert_allclose(answer.statistics, model.statistics, atol=0.03 * model.batch.total)
    json.dumps(answer.diagnostics, allow_nan=False)


@pytest.mark.parametrize("rates", [None, np.tile([0.3, 0.7], 22)])
def test_ais_agrees_with_summation_on_a_boltzmann_machine(rates):
    potentials, batch = machine(14, 8)
    exact = expect(potentials, batch, Want.LOG_Z, Method("exact"))
    answer = expect(potentials, batch, Want.LOG_Z, Method("approximate", rates=rates))
    assert (answer.method, answer.reliable) == ("ais", True)
    assert abs(answer.log_z - exact.log_z) < SIGMAS * answer.std_error < 0.3


def test_a_fixed_schedule_keeps_its_length_and_a_short_one_is_not_trusted():
    model = grid(16, 0.44)
    answer = expect(model.potentials, model.batch, Want.LOG_Z, Method("ais", steps=64, chains=64))
    assert (answer.diagnostics["steps"], answer.diagnostics["chains"], answer.reliable) == (64, 64, False)


def test_many_lanes_are_scored_by_a_lower_bound():
    potentials, batch = machine(6, 4, lanes=3)
    answer = expect(potentials, batch, Want.LOG_Z, Method("approximate"))
    assert answer.lower_bound
    assert (answer.log_z < expect(potentials, batch, Want.LOG_Z, Method()).log_z).all()


@pytest.mark.parametrize("name", METHODS)
def test_a_forbidden_level_by_every_method(name):
    model = Model(*network_of([2, 2], ((0,), [0, 1]), ((1,), np.exp([0, 0.1])), ((0, 1), [1, 1, 1, 1])))
    answer = expect(model.potentials, model.batch, Want.MARGINALS | Want.LOG_Z, Method(name))
    np.testing.assert_allclose(answer.marginals[:, 0], [0, 1, 0.475021, 0.524979], atol=1e-5)
    assert most_probable(model.potentials, model.given, Method(name)).state.codes.ravel().tolist() == [1, 1]


@pytest.mark.parametrize("name", METHODS)
def test_impossible_evidence_is_named_by_every_method(name):
    model, method = Model(*network_of([2, 2, 2], ((0, 1), [1, 0, 0, 1])), [0, 1, -1]), Method(name)
    with pytest.raises(ImpossibleError):
        expect(model.potentials, model.batch, Want.MARGINALS, method)
    with pytest.raises(ImpossibleError):
        most_probable(model.potentials, model.given, method)
    with pytest.raises(ImpossibleError):
        joint(model.potentials, model.given, [2], method)
    with pytest.raises(OptionError if name in ("bp", "mean-field") else ImpossibleError):
        draw(model.potentials, model.given, 3, method)


@pytest.mark.parametrize("name", ["auto", "tempering", "ais", "importance"])
def test_a_contradiction_that_no_single_clique_shows_is_named(name):
    model = Model(*network_of([2] * 3, *((pair, [0, 1, 1, 0]) for pair in [(0, 1), (1, 2), (2, 0)])))
    method = Method(name, sweeps=64, steps=64)
    with pytest.raises(ImpossibleError):
        expect(model.potentials, model.batch, EVERYTHING, method)
    with pytest.raises(ImpossibleError):
        draw(model.potentials, model.given, 3, method)
    with pytest.raises(ImpossibleError):
        most_probable(model.potentials, model.given, method)


@pytest.mark.parametrize("name", ["tempering", "ais"])
def test_a_constraint_holds_against_a_far_stronger_potential(name):
    model = Model(*network_of([2, 2], ((0, 1), [1, 0, 0, 1]), ((0,), np.exp([300, 0])), ((1,), np.exp([0, 301]))))
    answer = expect(model.potentials, model.batch, Want.LOG_Z, Method(name))
    assert abs(answer.log_z - model.truth.log_z) < SIGMAS * answer.std_error


def test_bp_on_a_triangle_says_that_it_is_approximate():
    model = Model(*network_of([2] * 3, *((pair, [2, 1, 1, 2]) for pair in [(0, 1), (1, 2), (2, 0)])))
    answer = expect(model.potentials, model.batch, EVERYTHING, Method("bp"))
    assert np.exp(answer.log_z) == pytest.approx(27, 1e-4)
    assert answer.statistics[[0, 3]].sum() == pytest.approx(2 / 3, 1e-4)
    assert not (answer.exact or answer.reliable)


@pytest.mark.parametrize("name", METHODS)
def test_a_joint_has_its_axes_in_the_order_asked(name):
    model = Model(*network_of([2, 2, 3], ((0, 1), [5, 1, 3, 4])), [-1, -1, 1])
    table, answer = joint(model.potentials, model.given, [1, 2, 0], Method(name))
    assert not table[:, [0, 2]].any()
    np.testing.assert_allclose(table[:, 1].ravel(), np.array([5, 3, 1, 4]) / 13, atol=1e-9 if answer.exact else 0.02)


@pytest.mark.parametrize("name", ["auto", "approximate", "gibbs"])
@pytest.mark.parametrize("build", [mobile, frozen, several])
def test_the_most_probable_state_is_found(name, build):
    model = build()
    found = most_probable(model.potentials, model.given, Method(name))
    np.testing.assert_allclose(model.potentials.score(found.state), model.truth.best)
    assert (found.state.codes == model.given.codes)[model.given.known].all()


@pytest.mark.parametrize("name", METHODS)
def test_every_training_engine_gives_statistics(name):
    model = several()
    answer = engine(model.batch, Method(name, chains=400)).expect(model.potentials, model.batch, EVERYTHING)
    rough = name in ("bp", "mean-field", "approximate")
    np.testing.assert_allclose(answer.log_z, model.truth.log_z, atol=1 if rough else 0.25)
    np.testing.assert_allclose(answer.statistics, model.statistics, atol=(0.2 if rough else 0.05) * model.batch.total)


def test_chains_that_did_not_mix_say_so_and_tempering_mixes_them():
    model = grid(6, 1.2)
    stuck = expect(model.potentials, model.batch, Want.MARGINALS, Method("gibbs", sweeps=200))
    assert not stuck.reliable and stuck.diagnostics["r_hat"] > 2
    assert not draw(model.potentials, model.given, 64, Method(sweeps=200)).reliable
    mixed = expect(model.potentials, model.batch, Want.MARGINALS, Method("approximate"))
    assert (mixed.method, mixed.reliable) == ("tempering", True)
    np.testing.assert_allclose(mixed.marginals, 0.5, atol=0.035)


def test_a_lattice_is_burned_in_to_onsagers_correlation():
    model = grid(64, 0.3)
    draws = draw(model.potentials, model.given, 256, Method("approximate"))
    spins = 2.0 * draws.state.codes.reshape(64, 64, -1) - 1
    assert (draws.method, draws.reliable) == ("gibbs", True)
    assert np.mean([spins * np.roll(spins, 1, axis) for axis in (0, 1)]) == pytest.approx(0.3522, abs=0.004)


@pytest.mark.parametrize("name", SAMPLERS)
def test_answers_depend_on_the_key_and_not_on_the_threads(name):
    model = grid(12, 0.3)

    def marginals(threads, key):
        with limits(threads):
            method = Method(name, Key(key), sweeps=40, steps=40, chains=16 if name == "tempering" else 2048)
            return expect(model.potentials, model.batch, Want.MARGINALS, method).marginals

    first = marginals(1, 5)
    assert np.array_equal(first, marginals(3, 5))
    assert not np.array_equal(first, marginals(1, 6))


def test_mistakes_in_the_choice_of_method():
    with pytest.raises(OptionError, match="Did you mean 'gibbs'"):
        Method("gibs")
    with pytest.raises(OptionError, match="sweeps"):
        Method(sweeps=0)
    potentials, batch = machine(60, 60)
    with pytest.raises(LimitError, match="--method approximate"):
        expect(potentials, batch, Want.LOG_Z, Method("exact"))
