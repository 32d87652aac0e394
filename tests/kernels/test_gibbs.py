import os
import subprocess
import sys

import numpy as np
import pytest
from oracle import random_model
from scipy import stats

import mrfdsl
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import Sweeper, random_state
from mrfdsl.resources import limits


def chains(distribution, lanes, sweeps, key=Key(1), start=None):  # noqa: B008
    structure = distribution.family.compiled.generic.batch.structure
    start = start or random_state(structure.layout, lanes, Key(0))
    return Sweeper.of(structure).run(structure.at(distribution.theta), start, sweeps, key)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("draws_per_state", [1, np.inf], ids=["tabulated", "summed"])
def test_sweeps_reach_the_distribution(seed, draws_per_state, monkeypatch):
    """Each case fails by chance once in 100,000."""
    monkeypatch.setattr("mrfdsl.inference.links._DRAWS_PER_STATE", draws_per_state)
    model = random_model(seed, zeros=False)
    state = chains(mrfdsl.parse(model.text()).at(**model.params), 50_001, 60)
    expected = model.weights().ravel() / model.weights().sum() * state.lanes
    counts = np.bincount(np.ravel_multi_index(state.codes, model.weights().shape), minlength=len(expected))
    rare = expected < 5
    pooled = [np.append(values[~rare], values[rare].sum() + 5) for values in (counts, expected)]
    assert stats.chisquare(*pooled).pvalue > 1e-5


def test_hundreds_of_levels():
    """Fails by chance once in 100,000."""
    state = chains(mrfdsl.parse("var a, b: 300\nclique (a): a / 100\nclique (a, b): 3 * (a == b)").at(), 100_000, 30)
    expected = np.exp(np.arange(300) / 100)
    assert (
        stats.chisquare(np.bincount(state.codes[0], minlength=300), expected / expected.sum() * 100_000).pvalue > 1e-5
    )


def test_a_tabulated_conditional_keeps_rare_and_forbidden_levels():
    """The rare level lies below the first two digits. Fails by chance once in 100,000."""
    model = mrfdsl.parse("var x[4000]: 5\nclique (x[i]) for i in 4000: log([0, 0.00001, 0, 0.99999, 0])")
    counts = np.bincount(chains(model.at(), 5000, 1).codes.ravel(), minlength=5)
    assert not counts[::2].any() and stats.binomtest(counts[1], counts.sum(), 1e-5).pvalue > 1e-5


def test_a_blanket_of_256_states():
    """Each cell's share has a standard error under 0.0016, so this fails by chance less than once in a million."""
    hub = mrfdsl.parse("var c: bit\nvar x[8]: bit\nclique (c, x[i]) for i in 8: (i - 3) / 4 * c * x[i]").at()
    exact, codes = hub.marginals(), chains(hub, 100_000, 30).codes
    assert codes.mean(1) == pytest.approx([own[1] for own in exact.values()], abs=0.009)


@pytest.mark.parametrize("draws_per_state", [1, np.inf], ids=["tabulated", "summed"])
def test_lanes_and_variables_draw_independently(draws_per_state, monkeypatch):
    """The largest of 4,560 correlations passes 5.5 standard errors about once in 5,000."""
    monkeypatch.setattr("mrfdsl.inference.links._DRAWS_PER_STATE", draws_per_state)
    codes = chains(mrfdsl.parse("var x[20000]: bit").at(), 96, 1).codes
    for matrix in (codes.T, codes[:19968].reshape(-1, 96, 96).transpose(1, 0, 2).reshape(96, -1)):
        assert np.abs(np.corrcoef(matrix) - np.eye(96)).max() < 5.5 / np.sqrt(matrix.shape[1])


def test_a_processor_without_avx2_draws_the_same_from_tables():
    program = (
        "import mrfdsl; text = 'var s[50]: 5\\nclique (s[i], s[i + 1]) for i in 50: s[i] == s[i + 1]';"
        "print(mrfdsl.parse(text).at().sample(128, sweeps=99, seed=0, method='gibbs')['s'].sum(1))"
    )
    native, generic = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | extra)
        for extra in ({}, {"NUMBA_CPU_NAME": "generic"})
    )
    assert generic == native


def test_the_thread_count_changes_nothing():
    lattice = mrfdsl.parse(
        "var s[900]: spin\nclique (s[i], s[(i + d) % 900]) for i in 900, d in {1, 30}: s[i] * s[(i + d) % 900] / 3"
    ).at()
    with limits(1):
        alone = chains(lattice, 200, 20).codes
    with limits(3):
        assert (chains(lattice, 200, 20).codes == alone).all()
