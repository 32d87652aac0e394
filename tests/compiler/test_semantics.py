"""What the constructs of the language mean, as tables from a model to Z or to a mistake."""

import math

import networkx as nx
import numpy as np
import pytest
import sympy

import mrfdsl

E = math.e
COUNTS = {
    "var x[3]: bit\nclique (x[i], x[i + 1]) for i in 3: log(2) * (x[i] == x[i + 1])": 18,
    "var x[3]: bit\nclique (x[i], x[(i + 1) % 3]) for i in 3: log(2) * (x[i] == x[(i + 1) % 3])": 28,
    "var x[{1, 2, 4}]: bit\nclique (x[i], x[i + 1]) for i in {1, 2, 4}: log(2) * x[i] * x[i + 1]": 10,
    "var a: bit\nclique (a, a): log([[2, 100], [100, 3]])": 5,
    "var a: {10, 20}\nclique (a): log(a)": 30,
    "var a: {3, 1, 2}\nconst w[1..3] = [5, 7, 11]\nclique (a): log(w[a]) * (a == 3)": 13,
    'var a: {low, mid, high}\nclique (a): log(2) * (a == "high") + log(3) * (a in {low, high})': 10,
    "var a: {x, y}\nvar b: {y, z}\nrequire a == b": 1,
    "var a: bit\nclique (a): a * log(0)": 1,
    "var a: bit\nclique (a): log(1 / a) if a > 0 else log(4)": 5,
    "var a: -2..2\nrequire a % 3 == 1": 2,
    "var a: 0..3\nclique (a): log(2^a + -a // 2)": 11,
    "var x[4]: bit\nrequire sum(x[i] for i in 4) == 2": 6,
    "var x[4]: bit\nrequire x[i] <= x[j] for i in 4, j in i + 1..3": 5,
    'set S = {a, b, c}\nvar x[S]: bit\nrequire x[i] != x[j] for i in S, j in S if i < j and j != "c"': 4,
    "var e[pairs(3)]: bit\nrequire e[2, 0] == e[1, 0] and e[0, 1] == 1": 2,
    "var x[3]: bit\nparam w[2] = [1, 2]\nclique (x[i]) for i in 3: w[i - 1] * x[i] if i > 0 else 0": 2
    * (1 + E)
    * (1 + E**2),
    "var x[3]: bit\nparam v[0..3] = [0, 0, 0, 1]\nclique (x): v[sum(x[i] for i in 3)]": 7 + E,
    "var a: bit\nparam w[3] = [1, 2, 3]\nclique (a): sum(w[k] * a for k in 3 if k != 1) / size(4)": 1 + E,
    "var a: bit\nparam w = 2\nclique (a): w + (w - 1) * a": E**2 + E**3,
    "const X[3] = [0, 0.1, 0.3]\nvar x[3]: bit\nrequire x[i] == x[j] for i, j in within(0.2, X)": 2,
}
MISTAKES = {
    "var x[3]: bit\nclique (x[2 * i]) for i in 3": ("2:9", "no element at 4"),
    "var x[3]: bit\nparam w[2]\nclique (x[i]) for i in 3: w[i] * x[i]": ("3:27", "no element at 2"),
    "var x[3]: bit\nclique (x[i]) for i in 2: x[i + 1]": ("2:27", "not in the clique's scope"),
    "var a: bit\nclique (a): 1 / a": ("2:13", "plus infinity"),
    "var a: spin\nclique (a): log(a)": ("2:13", "not a number"),
    "var a: bit\nparam w\nclique (a): w * log(a)": ("3:13", "multiplies `w`"),
    "const n = 3\nvar a: n\nclique (a): [1, 2]": ("3:13", "shape"),
    "const n = 3\nvar a: n\nclique (a): a == 3": ("3:18", "no label '3'"),
    "const n = 2.5\nvar x[n]: bit": ("2:7", "whole number"),
    "const n = 0\nvar a: n": ("2:8", "at least one level"),
    "set S\nvar x[S]: bit": ("1:", "--set S="),
    "const k = -1\nvar a: bit\nclique (a) with l2(k)": ("3:17", "0 or more"),
}


@pytest.mark.parametrize("text", COUNTS)
def test_z(text):
    assert math.exp(mrfdsl.parse(text).log_z()) == pytest.approx(COUNTS[text])


@pytest.mark.parametrize("text", MISTAKES)
def test_mistakes_have_a_place(text):
    with pytest.raises(mrfdsl.ModelError) as caught:
        mrfdsl.parse(text).fit({"a": [0, 1]}) if "l2" in text else mrfdsl.parse(text).log_z()
    assert all(part in str(caught.value) for part in MISTAKES[text])


@pytest.mark.parametrize(
    ("statement", "shape", "features", "free"),
    [
        ("clique t (x[i], x[i + 1]) for i in 4", (4, 3, 3), 27, 20),
        ("clique t (x[i], x[i + 1]) for i in 4 with shared", (3, 3), 9, 8),
        ("clique t (x[i], x[j]) for i, j in pairs(4) with shared", (3, 3), 6, 5),
        ("clique t (x[i], x[j]) for i, j in pairs(4)", (4, 4, 3, 3), 54, 32),
        ("clique t (x[i], x[i + d]) for i in 4, d in 1..2 with shared(i)", (2, 3, 3), 18, 16),
    ],
)
def test_learned_tables(statement, shape, features, free):
    model = mrfdsl.parse("var x[4]: 3\n" + statement)
    assert (model.at().params["t"].shape, len(model.compile().features), model.compile().free_parameters) == (
        shape,
        features,
        free,
    )


def test_arrays_over_pairs_are_symmetric():
    text = "var x[3]: bit\nparam J[pairs(3)] = [1, 2, 3]\nclique t (x[i], x[j]) for i, j in pairs(3)"
    found = mrfdsl.parse(text).at(t=np.arange(12).reshape(3, 2, 2)).params
    assert found["J"].tolist() == [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    assert found["t"][0, 2].tolist() == found["t"][2, 0].T.tolist() == [[4, 5], [6, 7]]
    assert mrfdsl.parse(text).at(J=found["J"] * 2).params["J"][2, 1] == 6


def test_seen_entries_are_the_only_ones():
    fit = mrfdsl.parse("var a, b: 3\nclique t (a, b) with seen, l2(1)").fit({"a": [0, 0, 2], "b": [1, 1, 0]})
    assert fit.family.features == ["t[0,1]", "t[2,0]"]
    assert fit.params["t"][1, 1] == 0 < fit.params["t"][2, 0] < fit.params["t"][0, 1]


@pytest.mark.parametrize(
    "edges", [nx.path_graph(3), [(0, 1), (1, 2)], "{(0, 1), (1, 2)}", np.array([[0, 1], [1, 2]]), "file"]
)
def test_sets_from_outside(edges, tmp_path):
    if isinstance(edges, str) and edges == "file":
        (edges := tmp_path / "edges.csv").write_text("from;to\r\n0;1\r\n\r\n1;2\r\n")
    model = mrfdsl.parse(
        "set Node\nset Edge\nvar c[Node]: 3\nrequire c[i] != c[j] for i, j in Edge", Node=3, Edge=edges
    )
    assert math.exp(model.log_z()) == pytest.approx(12)


@pytest.mark.parametrize(
    ("potential", "scores"),
    [
        ("sum(w * (a == k) for k in 5 if k < 2)", [1, 1, 0]),
        ("sum(w * t[a + k] * m[k] for k in 3)", [1, 2, 3]),
        ("sum(w * a * (k == 0) for k in 20000)", [0, 1, 2]),
        ("w * (a > 0) * t[a - 1] + w * a", [0, 2, 4]),
    ],
)
def test_terms_of_one_weight_add_up(potential, scores):
    text = f"var a: 3\nparam w = 1\nconst t[3] = [1, 2, 3]\nconst m[3] = [1, 0, 0]\nclique (a): {potential}"
    assert float(mrfdsl.parse(text).log_z()) == pytest.approx(np.logaddexp.reduce(np.array(scores, float)))


def test_a_guard_reaches_inside_a_sum():
    text = "var x[3]: bit\nconst w[3, 2] = [[1, 2], [0, 0], [5, 5]]\n"
    text += "clique (x[i]) for i in 3 if i > 0 and sum(w[i - 1, k] for k in 2) > 0: x[i]"
    assert float(mrfdsl.parse(text).log_z()) == pytest.approx(np.log(4 * (1 + np.e)))


def test_the_formula_sums_pairs_over_their_own_labels():
    formula = mrfdsl.parse("var x[3]: bit\nclique (x[i], x[j]) for i, j in pairs(3): x[i] * x[j]").compile().formula
    i, j = sympy.symbols("i j")
    assert formula.limits == ((j, i + 1, 2), (i, 0, 2))


def test_the_formula_keeps_its_sums_and_adds_up_to_the_score():
    text = (
        "var x[3]: spin\nparam h, J[3]\nclique (x[i]) for i in 3: h * x[i]\n"
        "clique (x[i], x[i + 1]) for i in 2: J[i] * (x[i] == x[i + 1])"
    )
    formula, x, j = mrfdsl.parse(text).compile().formula, sympy.IndexedBase("x"), sympy.IndexedBase("J")
    assert len(formula.atoms(sympy.Sum)) == 2
    assert formula.doit().subs({x[0]: -1, x[1]: 1, x[2]: 1}) == sympy.Symbol("h") + j[1]


def test_the_template_graph_joins_statements_to_what_they_use():
    graph = mrfdsl.parse("set S = 3\nvar x[S], y: bit\nparam w\nclique c (x[i]) for i in S: w * x[i]").graph
    assert set(graph["c"]) == {"x", "w", "S"}
    assert graph.degree["y"] == 0


@pytest.mark.parametrize(
    "text",
    [
        "const n = 2^2^2^2^2^2\nvar x[n]: bit",
        "var a: bit\nclique (a): a * 2^2^2^2^2^2",
        "var a: bit\nparam w\nclique (a): w * a * 2^2^2^2^2^2",
        "var a: bit\nclique (a): " + "(" * 10_000 + "a" + ")" * 10_000,
        "var x[1000]: bit\nparam w[subsets(1000, 10)]",
        "var x[60]: bit\nclique (" + ", ".join(f"x[{k}]" for k in range(60)) + ")",
        "var x[40]: bit\nclique (x)",
        "var x[60]: bit\nrequire sum(x[i] for i in 60) == 1",
        "var x[100000, 100000]: bit",
        "var a: bit\nclique (a) for i in 100000, j in 100000",
    ],
    ids=range(10),
)
def test_what_is_past_a_limit_is_refused(text):
    with pytest.raises(mrfdsl.Error, match=r"<model>:\d+:\d+"):
        mrfdsl.parse(text).compile()
