"""Edge strengths against tables that are summed and centred by hand."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

import mrfdsl


def strengths(distribution, **options):
    edges = distribution.edges(**options)
    return dict(zip(zip(edges["a"], edges["b"], strict=True), edges["strength"], strict=True))


def norm(table):
    table = np.array(table, float)
    return np.linalg.norm(table - table.mean(0) - table.mean(1)[:, None] + table.mean())


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("var a, b: bit\nparam J = -0.7\nclique (a, b): J * a * b", -0.7),
        ("var a, b: spin\nparam J = 0.4\nclique (b, a): J * a * b", 0.4),
        ("var a, b: 3\nparam J = -2\nclique (a, b): J * (a == b)", -2),
        ("var a, b: real\nparam J = -0.5\nclique (a, b): J * a * b", -0.5),
        ("var a: bit\nvar b: real\nparam J = -3\nclique (a, b): J * a * b", -3),
        ("var a, b: bit\nparam J = 1\nparam K = -3\nclique (a, b): J * a * b + K * a * b", -2),
        ("var a, b: bit\nclique (a, b): [[1, 5], [2, 3]]", norm([[1, 5], [2, 3]])),
        ("var a, b: 3\nrequire a != b", np.inf),
    ],
)
def test_one_edge(source, expected):
    assert strengths(mrfdsl.parse(source)) == {("a", "b"): pytest.approx(expected)}


def test_tables_on_one_pair_are_summed_whichever_way_round_they_are_written():
    first, second = np.random.default_rng(0).normal(size=(2, 3, 4))
    model = mrfdsl.parse("var a: 3\nvar b: 4\nclique f (a, b)\nclique g (b, a)")
    assert strengths(model.at(f=first, g=second.T)) == {("a", "b"): pytest.approx(norm(first + second))}
    assert not strengths(model.at(f=np.arange(4) / 7 + np.arange(3)[:, None] / 3))


def test_a_mixed_edge_centres_only_its_levels():
    model = mrfdsl.parse("var a: 3\nvar b: real\nclique f (b, a)")
    assert strengths(model.at(f=[1, 2, 6])) == {("a", "b"): pytest.approx(14**0.5)}


def test_a_larger_clique_gives_the_root_mean_square_over_the_other_levels():
    table = np.random.default_rng(1).normal(size=(2, 3, 4))
    found = strengths(mrfdsl.parse("var a: 2\nvar b: 3\nvar c: 4\nclique f (a, b, c)").at(f=table))
    for other, pair in enumerate([("b", "c"), ("a", "c"), ("a", "b")]):
        norms = [norm(own) for own in np.moveaxis(table, other, 0)]
        assert found[pair] == pytest.approx(np.sqrt(np.mean(np.square(norms))))


def test_a_binary_pair_keeps_its_sign_under_a_larger_clique():
    text = "var a, b, c: bit\nparam J = -2, K = 1\nclique (a, b): J * a * b\nclique (a, b, c): K * a * b * c"
    assert strengths(mrfdsl.parse(text))["a", "b"] == pytest.approx(-2)


@pytest.mark.parametrize("sites", [5, 25], ids=["tables", "one matrix"])
def test_potts_norms_and_their_average_product(sites):
    model = mrfdsl.parse(f"var x[{sites}]: 3\nclique J (x[i], x[j]) for i, j in pairs({sites})")
    potts = replace(model.at(), theta=np.random.default_rng(2).normal(size=model.at().theta.shape))
    full, pairs = np.zeros((sites, sites)), list(combinations(range(sites), 2))
    for i, j in pairs:
        full[i, j] = full[j, i] = norm(potts.params["J"][i, j])
    means = full.sum(1) / (sites - 1)
    for apc, matrix in ((False, full), (True, full - np.outer(means, means) / means.mean())):
        found = strengths(potts, apc=apc)
        assert found == pytest.approx({(f"x[{i}]", f"x[{j}]"): matrix[i, j] for i, j in pairs})
        assert list(found.values()) == sorted(found.values(), reverse=True)


def test_strongest_first_by_size_with_zeros_left_out_and_inclusion_alongside():
    model = mrfdsl.parse(
        "var x[3]: bit\nparam J[pairs(3)]\nclique (x[i], x[j]) for i, j in pairs(3): J[i, j] * x[i] * x[j]"
    )
    fit = mrfdsl.Fit(model.compile(), np.array([0.5, 0, -2]), findings={"edge_inclusion": [0.6, 0.1, 0.9]})
    assert {name: column.tolist() for name, column in fit.edges().items()} == {
        "a": ["x[1]", "x[0]"],
        "b": ["x[2]", "x[1]"],
        "strength": [-2, 0.5],
        "inclusion": [0.9, 0.6],
    }


def test_the_survey_has_the_published_log_odds_ratios(shared):
    fit = mrfdsl.load(shared / "models/survey.mrf").fit(shared / "data/tables/Substance.dat", weights="count")
    assert fit.edges()["strength"] == pytest.approx([2.98601, 2.84789, 2.05453], abs=1e-5)


def test_the_strongest_couplings_of_a_protein_family_are_contacts(shared):
    folder = shared / "data/protein"
    model = mrfdsl.load(shared / "models/protein.mrf")
    fit = model.fit(folder / "PF00014_mgap6.fasta.gz", reweight=0.8, max_iter=15)  # the ranking settles early
    distance = {(int(i), int(j)): d for i, j, _, d in np.loadtxt(folder / "PF00014_struct.dat")}
    sites = [tuple(int(name[len("residue[") : -1]) for name in pair) for pair in strengths(fit, apc=True)]
    strongest = [(i, j) for i, j in sites if j - i > 4][:53]
    assert sum(distance[pair] < 8 for pair in strongest) >= 52
