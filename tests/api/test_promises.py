"""What a fit says of itself, and rules that keep default answers right."""

import csv
import gc
import html
import io
import tracemalloc

import networkx as nx
import numpy as np
import pytest

import mrfdsl
from mrfdsl.data import write_csv

PAIR = "var a, b: bit\nclique (a, b)"
MACHINE = """
    var v[40]: bit
    hidden h[40], g[30]: bit
    param W[40, 40], U[40, 30]
    clique (v[i], h[j]) for i in 40, j in 40: W[i, j] * v[i] * h[j]
    clique (h[j], g[k]) for j in 40, k in 30: U[j, k] * h[j] * g[k]
"""
PIXELS = np.random.default_rng(0).random((60, 40)) < 0.3


def test_moments_give_the_distribution_that_has_them():
    fit = mrfdsl.parse(PAIR).fit(statistics=[0.1, 0.2, 0.3, 0.4], n=1000)
    assert list(fit.joint("a,b").values()) == pytest.approx([0.1, 0.2, 0.3, 0.4])
    assert fit.examples == 1000


def test_the_two_decodings_differ_where_they_should():
    model, blank = mrfdsl.parse(PAIR + ": log([[5, 0], [3, 4]])"), {"a": [None], "b": [None]}
    assert [model.predict(blank, decode=way)["a"][0] for way in ("joint", "marginal")] == [0, 1]


def test_a_score_without_z_is_the_sum_of_the_potentials():
    scores = mrfdsl.parse(PAIR + ": log([[5, 1], [3, 4]])").log_score({"a": [0, 1, 1], "b": [0, 0, None]})
    assert np.exp(scores) == pytest.approx([5, 3, 7])


def test_a_row_that_breaks_a_constraint_is_named(tmp_path):
    (tmp_path / "d.csv").write_text("a,b\n0,0\n0,1\n1,0\n")
    with pytest.raises(mrfdsl.DataError, match=r"line 4.*`require`"):
        mrfdsl.parse(PAIR + "\nrequire a <= b").fit(tmp_path / "d.csv")


@pytest.mark.parametrize("method", ["bp", "gibbs", "approximate"])
def test_approximate_predictions_keep_constraints(method):
    model = mrfdsl.parse("var x[9]: 3\nrequire x[i] != x[(i + 1) % 9] for i in 9")
    (filled,) = model.predict(np.array([[0, *[np.nan] * 8]]), method=method)
    assert (filled != np.roll(filled, 1)).all()


def test_missing_cells_are_counted():
    fit = mrfdsl.parse(PAIR + " with l2(1)").fit({"a": [0, 1, None, None], "b": [1, None, 0, None]})
    assert (fit.rows, fit.incomplete_rows, fit.missing_cells) == (4, 3, 4)


def test_a_stochastic_fit_accounts_for_itself():
    fit = mrfdsl.parse(MACHINE).fit(PIXELS, max_iter=20)
    assert (fit.learner, fit.converged, fit.free_parameters_exact) == ("pcd", None, False)
    assert fit.moment_gap > 0
    assert all(words in fit.summary() for words in ("some variables are hidden", "20 planned updates", "at most"))
    assert (mrfdsl.parse(MACHINE).fit(PIXELS, max_iter=20, seed=fit.seed).theta == fit.theta).all()


def test_a_bound_says_so_and_annealing_lengthens_its_schedule():
    """With zero weights, mean field and annealing are both exact."""
    found = mrfdsl.parse(MACHINE).score(PIXELS)
    assert found["log_likelihood"] == pytest.approx(-40 * np.log(2), abs=1e-3)
    assert (found["lower_bound"], found["std_error"]) == (True, pytest.approx(0, abs=1e-3))
    flat = found["diagnostics"]
    rough = mrfdsl.parse(MACHINE).at(W=np.random.default_rng(0).normal(0, 1.5, (40, 40))).log_z(method="ais")
    assert flat["effective_size"] == pytest.approx(flat["chains"])
    assert rough.diagnostics["steps"] > flat["steps"]


def test_held_out_data_keeps_the_best_parameters():
    train, held = ({"a": [0] * (10 - ones) + [1] * ones} for ones in (9, 2))
    options = {"optimizer": "sgd", "learning_rate": 0.1, "max_iter": 200, "seed": 0}
    fit = mrfdsl.parse("var a: bit\nclique (a)").fit(train, "pcd", validate=held, **options)
    assert fit.kept_iteration < 50
    assert fit.score(held)["log_likelihood"] == pytest.approx(max(e.get("validation", -np.inf) for e in fit.history))


def test_a_sparse_fit_is_compared_by_the_parameters_that_it_kept():
    data = {"a": [0, 0, 1, 1, 1], "b": [0, 1, 0, 1, 1]}
    fits = [mrfdsl.parse(PAIR + penalty).fit(data) for penalty in (" with l1(100)", "")]
    found = mrfdsl.compare(*fits)
    assert (found["parameters"].tolist(), found["lr_df"][1]) == ([0, 3], 3)


@pytest.mark.parametrize("text", ["=1+1", "$x^$", "<&>"])
def test_text_stays_text(text, tmp_path):
    model = mrfdsl.parse(f'var `{text}`: {{"{text}", plain}}\nvar b: bit\nclique (`{text}`, b) with l2(1)')
    fit = model.fit({text: [text, text, "plain"], "b": [0, 1, 1]})
    fit.export(tmp_path / "m.graphml")
    assert text in nx.read_graphml(tmp_path / "m.graphml")
    fit.report(tmp_path / "m.html")
    assert html.escape(f"{text}=plain") in (tmp_path / "m.html").read_text()
    write_csv(stream := io.StringIO(), fit.sample(40, seed=0).tabulate())
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(stream.getvalue())) for cell in row)
    (tmp_path / "drawn.csv").write_text(stream.getvalue())
    assert model.fit(tmp_path / "drawn.csv").examples == 40


def test_samples_with_inputs_read_back_and_keep_unseen_words():
    model = mrfdsl.parse(
        "set T = rows\nvar tag[T]: bit\ninput word[T]: levels\nclique (word[t], tag[t]) for t in T with shared, l2(1)"
    )
    fit = model.fit([{"word": ["a", "b"], "tag": [0, 1]}, {"word": ["b"], "tag": [1]}])
    drawn = fit.sample(3, data=[{"word": ["a", "new"]}, {"word": ["b"]}], seed=0)
    assert drawn.tabulate()["word"].tolist() == ["a", "new", "b"] * 3
    assert model.fit(drawn).examples == 6


def test_samples_keep_their_columns_and_answers_print_well():
    model = mrfdsl.parse("set C = columns\nvar x[C]: bit\nclique (x[i], x[j]) for i, j in pairs(C) with l2(1)")
    fit = model.fit({"sleep": [0, 1, 1], "mood": [0, 1, 0]})
    assert model.fit(fit.sample(9, seed=0)).family.variables == ["x[sleep]", "x[mood]"]
    assert fit.marginals()["mood"] == fit.marginals()["x[mood]"]
    assert repr(fit.edges()).split()[:5] == ["a", "b", "strength", "x[sleep]", "x[mood]"]
    assert repr(fit.sample(9, seed=0)).endswith("seed 0: x (9, 2)>")


def test_a_seed_shares_no_draws_with_numpy():
    """Independent draws would fail this once in 10⁹."""
    coins = mrfdsl.parse("var x[8]: bit\nclique (x[i], x[i + 1]) for i in 8").sample(500, seed=0)["x"]
    assert abs(np.corrcoef(coins.ravel(), np.random.default_rng(0).random(4000))[0, 1]) < 0.1


def test_counts_that_never_occur_are_all_that_is_unbounded():
    model = mrfdsl.parse(f"""
        var s[{8}]: bit
        param h[8], J[pairs(8)], V[0..8]
        clique (s[i]) for i in 8: h[i] * s[i]
        clique (s[i], s[j]) for i, j in pairs(8): J[i, j] * s[i] * s[j]
        clique (s): V[sum(s[i] for i in 8)]
    """)
    spikes = np.random.default_rng(0).random((4000, 8)) < 0.2
    spikes = spikes[spikes.sum(1) < 7]
    fit = model.fit(spikes)
    assert fit.unbounded == ["V[7]", "V[8]"]
    again = model.fit(statistics=fit.family.statistics(spikes), n=len(spikes))
    assert (again.converged, again.objective) == (True, pytest.approx(fit.objective))
    assert model.binding.program.source.name == __file__


def test_an_array_that_is_its_own_codes_is_fitted_as_any_other_and_only_read():
    borrowed, model = PIXELS.astype(np.uint8), mrfdsl.parse(MACHINE)
    borrowed.flags.writeable = False
    ours, theirs = (model.fit(data, "pcd", max_iter=5, seed=0) for data in (borrowed, PIXELS.astype(np.int32) + 0.0))
    np.testing.assert_array_equal(ours.theta, theirs.theta)


def test_later_edits_to_the_data_do_not_reach_a_fit():
    labels, model = PIXELS[:, 0].astype(np.uint8), mrfdsl.parse("var y: bit\ninput z: bit\nclique (y, z)")
    inputs = PIXELS[:, 1].astype(np.uint8)
    fit = model.fit({"y": labels, "z": inputs})
    before = fit.evaluate(None, "y")["accuracy"]
    labels[:] = inputs[:] = 255
    assert fit.evaluate(None, "y")["accuracy"] == before


@pytest.mark.parametrize("method", ["mean-field", "gibbs", "bp"])
def test_a_model_does_not_grow_with_the_questions_that_it_answers(method):
    model = mrfdsl.parse("var x[60]: bit\nparam J\nclique (x[i], x[i + 1]) for i in 60: J * x[i] * x[i + 1]", J=0.2)

    def held_after(questions):
        for k in questions:
            model.marginals({f"x[{k}]": 1}, method=method)
        gc.collect()
        arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([arrays]).traces)

    model.marginals(method=method)
    tracemalloc.start()
    try:
        some, many = held_after(range(10, 20)), held_after(range(20, 40))
    finally:
        tracemalloc.stop()
    assert many - some < 2000
