"""Every operation against its transpose, and `Pairs` against the same cliques as `Tables`."""

from dataclasses import replace

import numpy as np
import pytest

import mrfdsl
from mrfdsl.family.pairs import Pairs
from mrfdsl.family.state import State
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import random_state

WITHIN = "\nclique (x[i], x[j]) for i, j in pairs(70)"
BETWEEN = "\nclique (x[i], y[j]) for i in 70, j in 41"
MATRICES = {
    "bits": "var x[70]: bit\nparam J[pairs(70)]" + WITHIN + ": J[i, j] * x[i] * x[j]",
    "spins, scaled": "var x[70]: spin\nparam J[pairs(70)]" + WITHIN + ": x[j] * J[j, i] * x[i] / 2",
    "learned tables": "var x[70]: 11" + WITHIN,
    "indexed": "var x[70]: 3\nparam J[3, pairs(70), 3]" + WITHIN + ": J[x[j], i, j, x[i]]",
    "some pairs": (
        "var x[70]: 1..3\nparam J[70, 70]\n"
        "clique (x[i], x[j]) for i in 70, j in 70 if j < i and (i + j) % 3: J[i, j] * x[i] * x[j]"
    ),
    "a view": "var x[70], y[41]: bit\nparam W[70, 41]" + BETWEEN + ": W[i, j] * x[i] * y[j]",
    "a turned view": "var x[70]: bit\nvar y[41]: spin\nparam W[41, 70]" + BETWEEN + ": -W[j, i] * x[i] * y[j]",
    "levels by values": "var x[70]: 6\nvar y[41]: bit\nparam W[70, 6, 41]" + BETWEEN + ": W[i, x[i], j] * y[j]",
    "reals by bits": "var x[70]: real\nvar y[41]: bit\nparam W[70, 41]" + BETWEEN + ": W[i, j] * x[i] * y[j]",
    "tables of bits": "var x[70]: bit" + WITHIN,
    "tables of two layers": "var x[70]: bit\nvar y[41]: {no, yes}" + BETWEEN,
    "agreement": "var x[70]: bit\nparam J[pairs(70)]" + WITHIN + ": J[i, j] * (x[i] == x[j])",
    "either": "var x[70]: bit\nparam J[pairs(70)]" + WITHIN + ": J[i, j] * (x[i] or x[j])",
    "implication": "var x[70], y[41]: bit\nparam W[70, 41]" + BETWEEN + ": W[i, j] * (x[i] <= y[j])",
    "agreement of five": "var x[70]: 5\nparam J[pairs(70)]" + WITHIN + ": J[i, j] * (x[i] == x[j])",
    "a distance": "var x[70]: 1..4\nparam J[pairs(70)]" + WITHIN + ": -J[i, j] * abs(x[i] - x[j])",
    "a sum": "var x[70]: 3\nparam J[pairs(70)]" + WITHIN + ": sum(J[i, j] * (x[i] == a) * (x[j] == a) for a in 3)",
    "terms": "var x[70]: 3\nparam J[pairs(70)]" + WITHIN + ": J[i, j] * x[i] * x[j] + J[i, j] * (x[i] == x[j])",
    "an order": "var x[70]: 3\nvar y[41]: 4\nparam W[41, 70]" + BETWEEN + ": W[j, i] * (x[i] < y[j])",
    "an energy": "var x[70]: spin\nparam J[pairs(70)]" + WITHIN + ": -J[i, j] * x[i] * x[j]",
    "reals": "var x[70]: real" + WITHIN,
}
OTHERS = {
    "triples": "var x[6]: 3\nclique (x[i], x[j], x[k]) for i, j, k in subsets(6, 3)",
    "tied": "var x[9]: 4\nparam a, b\nclique (x[i], x[i + 1]) for i in 9: a * (x[i] == x[i + 1]) + b * i * x[i]",
    "curves": (
        "var z[3]: real\nvar c: 3\nparam w[3], u\n"
        "clique (z[i], z[i + 1], c) for i in 3: w[c] * z[i]^2 * z[i + 1] + u * exp(-z[i]^2)"
    ),
}


def setting(text, dtype=np.float64, lanes=37, soft=False, sparse=False):
    structure = mrfdsl.parse(text).compile().compiled.generic.batch.structure
    layout, rng = structure.layout, np.random.default_rng(0)
    state = random_state(layout, lanes, Key(0))
    state.codes[rng.random(state.codes.shape) < 0.8 * sparse] = 0
    if soft and layout.discrete:
        chances = rng.random((layout.columns, lanes))
        chances /= np.add.reduceat(chances, layout.offsets[:-1]).repeat(layout.levels, 0)
        state = State(
            np.where(rng.random(state.codes.shape) < 0.3, -1, state.codes), state.reals, chances.astype(dtype)
        )
    return structure, rng.normal(size=structure.size).astype(dtype), state, rng


def centred(layout, field):
    """A constant that is added to all the logits of a variable means nothing."""
    field = field.reshape(layout.rows, -1).copy()
    for run in layout.runs():
        logits = layout.by_level(field, run)
        logits -= logits.mean(1, keepdims=True)
    return field


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("name", MATRICES | OTHERS)
def test_transposes(name, soft):
    structure, theta, state, rng = setting((MATRICES | OTHERS)[name], soft=soft)
    score, field = structure.at(theta).score(state), structure.at(theta).field(state)
    weight, cotangent = rng.normal(size=score.shape), rng.normal(size=field.shape)
    assert structure.statistics(state, weight) @ theta == pytest.approx((score * weight).sum())
    assert structure.field_transpose(state, cotangent.copy()) @ theta == pytest.approx((field * cotangent).sum())


@pytest.mark.parametrize("name", MATRICES | OTHERS)
def test_the_matrices_are_the_operations(name):
    structure, theta, state, _ = setting((MATRICES | OTHERS)[name], lanes=3)
    assert structure.features(state) @ theta == pytest.approx(structure.at(theta).score(state).ravel())
    fields = structure.jacobian(state) @ theta, structure.at(theta).field(state)
    np.testing.assert_allclose(*(centred(structure.layout, field) for field in fields), atol=1e-9)


@pytest.mark.parametrize(
    ("dtype", "sparse", "soft"), [(np.float64, False, True), (np.float32, False, False), (np.float32, True, False)]
)
@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix_agrees_with_its_cliques_as_tables(name, dtype, sparse, soft):
    structure, theta, state, rng = setting(MATRICES[name], dtype, soft=soft, sparse=sparse)
    assert {isinstance(block, Pairs) for block in structure.blocks if block.members.shape[1] > 1} == {True}
    assert sum(block.members.shape[1] > 1 for block in structure.tabulated) == 1
    compiled = mrfdsl.parse(MATRICES[name]).compile().compiled
    weight, cotangent = (rng.normal(size=(rows, state.lanes)).astype(dtype) for rows in (1, structure.layout.rows))

    def results(own):
        potentials = own.at(theta)
        return (
            potentials.score(state),
            centred(own.layout, potentials.field(state)),
            own.statistics(state, weight),
            own.field_transpose(state, centred(own.layout, cotangent)),
        )

    for tables in (
        compiled.structure(compiled.generic.ground, plain=True),
        replace(structure, blocks=structure.tabulated),
    ):
        for ours, theirs in zip(results(structure), results(tables), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3 if dtype is np.float32 else 1e-9)


@pytest.mark.parametrize("name", MATRICES)
def test_the_mean_field_of_a_matrix_is_that_of_its_tables(name):
    structure, theta, state, rng = setting(MATRICES[name], lanes=1)
    layout, blocks = structure.layout, [block for block in structure.blocks if isinstance(block, Pairs)]
    shares = np.concatenate([[], *(rng.dirichlet(np.ones(levels)) for levels in layout.levels)])
    means, field, gradient = np.append(shares, state.reals), np.zeros(layout.rows), np.zeros(structure.size)
    cotangent = centred(layout, rng.normal(size=(layout.rows, 1)))[:, 0]
    for block in blocks:
        block.mean_field(theta, means, field)
        block.mean_field_transpose(means, cotangent, gradient)
    tables = [own for block in blocks for own in block.tabulated]
    expected = structure.at(theta).field(State(layout.blank().codes, state.reals, shares[:, None]), blocks=tables)
    np.testing.assert_allclose(centred(layout, field[:, None]), centred(layout, expected), atol=1e-9)
    assert gradient @ theta == pytest.approx(field @ cotangent)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("soft", [False, True])
def test_biases_count_the_weight_at_each_level(dtype, soft):
    text = "var x[300]: bit\nclique (x[i]) for i in 300"
    structure, _, state, rng = setting(text, dtype, soft=soft, lanes=45)
    weight = rng.normal(size=(1, 45)).astype(dtype)
    if soft:
        state.soft[(state.codes >= 0).repeat(2, 0)] = np.nan  # what stands at a known cell does not count
    expected = state.indicators(structure.layout) @ weight[0]
    np.testing.assert_allclose(structure.statistics(state, weight), expected, atol=1e-4)


def test_a_field_holds_the_changes_of_the_score():
    structure, theta, state, _ = setting(OTHERS["curves"], lanes=5)
    potentials, layout = structure.at(theta), structure.layout
    field, step = potentials.field(state), 1e-4 * np.eye(3)[:, [1]]
    by_level = [potentials.score(State(0 * state.codes + level, state.reals))[0] for level in range(3)]
    down, level, up = (potentials.score(State(state.codes, state.reals + k * step))[0] for k in (-1, 0, 1))
    assert field[:3] - field[0] == pytest.approx(by_level - by_level[0])
    assert field[layout.columns + 1] == pytest.approx((up - down) / 2e-4, abs=1e-6)
    assert field[layout.columns + layout.reals + 1] == pytest.approx((up - 2 * level + down) / 1e-8, abs=1e-4)


def test_columns_with_different_levels_make_one_matrix():
    rng = np.random.default_rng(0)
    data = {f"q{k}": rng.integers(k % 3, 4 + k % 2, 200) for k in range(25)}
    text = "set Item = columns\nvar x[Item]: levels\nclique (x[i], x[j]) for i, j in pairs(Item)"
    family = mrfdsl.parse(text).compile(data)
    batch, theta = family.read(data, {}).shards[0].batch, rng.normal(size=family.compiled.size)
    tables = family.compiled.structure(family.ground, plain=True)
    assert batch.structure.has_pairs
    assert batch.structure.at(theta).field(batch.state) == pytest.approx(tables.at(theta).field(batch.state))
