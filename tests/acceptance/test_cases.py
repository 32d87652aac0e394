"""Small cases of the kinds that users of similar tools have reported as faults. Tables are weights, not logs."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest
from fixtures.models import CHAIN_CRF

import mrfdsl
from mrfdsl.inference.keys import Key
from mrfdsl.inference.methods import METHODS
from mrfdsl.inference.sweeps import Sweeper, random_state

RBM = """
    set Pixel = columns
    var v[Pixel]: bit
    hidden h[8]: bit
    param W[Pixel, 8], a[Pixel], b[8]
    clique (v[i]) for i in Pixel: a[i] * v[i]
    clique (h[j]) for j in 8: b[j] * h[j]
    clique (v[i], h[j]) for i in Pixel, j in 8: W[i, j] * v[i] * h[j]
"""
ALIGNMENT = 'set Site = columns\nvar r[Site]: letters("{}")\nclique (r[i]) for i in Site with l2(1)'


def weighted(variables, extra="", **tables):
    lines = [
        f"clique ({', '.join(scope)}): log({np.reshape(table, [2] * len(scope)).tolist()})"
        for scope, table in tables.items()
    ]
    return mrfdsl.parse("\n".join([f"var {', '.join(variables)}: bit", extra, *lines]))


def written(folder, name, text):
    (folder / name).write_bytes(text.encode())
    return folder / name


def test_1_cliques_on_one_scope_add_up():
    model = weighted("a", "clique (a): log([1, 3])", a=[1, 3])
    assert (math.exp(model.log_z()), model.marginals()["a"][1]) == pytest.approx((10, 0.9))


def test_2_the_mode_is_joint_and_a_joint_is_in_the_order_asked():
    model = weighted("ab", ab=[5, 0, 3, 4])
    assert (model.map(), model.marginals()["a"][1]) == ({"a": 0, "b": 0}, pytest.approx(7 / 12))
    program = f"import mrfdsl; print([round(12 * p) for p in mrfdsl.parse({model.source!r}).joint('b,a').values()])"
    for seed in "12":
        printed = subprocess.check_output(
            [sys.executable, "-c", program], env={**os.environ, "PYTHONHASHSEED": seed}, text=True
        )
        assert printed.strip() == "[5, 3, 0, 4]"


def test_3_separate_parts_and_a_variable_in_no_clique():
    model = weighted("abcd", "var e: 3", ab=[1, 2, 3, 4], cd=[2, 1, 1, 2])
    assert (math.exp(model.log_z()), model.marginals()["a"][1]) == pytest.approx((180, 0.7))


@pytest.mark.parametrize(("method", "z", "agreement"), [("auto", 28, 5 / 7), ("bp", 27, 2 / 3)])
def test_4_loopy_bp_says_that_it_is_approximate(method, z, agreement):
    found = weighted("abc", **dict.fromkeys(["ab", "bc", "ca"], (2, 1, 1, 2))).query(joint="a,b", method=method)
    assert (math.exp(found["log_z"]), found["joint"][0, 0] + found["joint"][1, 1]) == pytest.approx(
        (z, agreement), rel=1e-5
    )
    assert found["exact"] == (method == "auto")


@pytest.mark.parametrize("question", ["log_z", "marginals", "map", "sample"])
def test_5_impossible_evidence_is_named(question):
    with pytest.raises(mrfdsl.ImpossibleError):
        getattr(weighted("ab", ab=[1, 0, 0, 1]), question)(given={"a": 0, "b": 1})


def test_6_a_deterministic_triple():
    model = weighted("abc", abc=[1, 0, 0, 1, 0, 1, 1, 0], a=[1, 3], b=[2, 1])
    assert (math.exp(model.log_z()), model.map()) == (pytest.approx(12), {"a": 1, "b": 0, "c": 1})


@pytest.mark.parametrize("method", METHODS)
def test_7_minus_infinity_by_every_method(method):
    found = weighted("ab", "clique (b): 0.1 * b", a=[0, 1], ab=[1, 1, 1, 1]).query(map=True, method=method)
    assert (found["map"], found["marginals"]["a"][0]) == ({"a": 1, "b": 1}, 0)
    assert found["marginals"]["b"][1] == pytest.approx(0.524979, abs=1e-6 if found["exact"] else 0.01)


def test_8_tiny_weights_do_not_underflow():
    model = weighted("a", "clique (a) for i in 2000: log([0.001, 0.001])", a=[1, 3])
    assert model.marginals()["a"][1] == pytest.approx(0.75)


def test_9_a_long_chain_and_a_wide_clique():
    assert mrfdsl.parse(
        "var x[200]: bit\nclique (x[i], x[i + 1]) for i in 200: log([[2, 1], [1, 2]])"
    ).log_z() == pytest.approx(219.316993)
    names = ", ".join(f"v{k}" for k in range(70))
    assert mrfdsl.parse(f"var {names}: 1\nclique ({names})\nclique ({names}): 2 + v3").log_z() == pytest.approx(2)


def test_10_evidence_leaves_nothing_behind():
    model = weighted("ab", ab=[1, 2, 3, 4]).at()
    first, given, again = model.marginals(), model.marginals({"a": 0}), model.marginals()
    assert first == again != given


def test_11_labels_are_not_positions():
    model = mrfdsl.parse("var a, b: {1, 2}\nclique (a, b): log([[1, 0], [0, 1]])")
    assert (model.sample(100, given={"a": 2})["b"] == 2).all()
    with pytest.raises(mrfdsl.OptionError, match="It takes 1, 2"):
        model.sample(given={"a": 0})


def test_12_levels_keep_their_order():
    fit = mrfdsl.parse("var s: {small, medium, large}\nclique (s)").fit(
        {"s": ["large"] * 7 + ["small", "medium", "medium"]}
    )
    assert list(fit.marginals()["s"]) == ["small", "medium", "large"]
    assert list(fit.marginals()["s"].values()) == pytest.approx([0.1, 0.2, 0.7])


def test_16_missing_cells_are_summed_out(tmp_path):
    data = written(tmp_path, "gaps.csv", "a,b\n" + "0,0\n" * 3 + "0,1\n1,0\n1,1\n" + "1,?\n" * 4)
    fit = mrfdsl.parse("var a, b: bit\nclique (a, b)").fit(data)
    assert list(fit.joint("a,b").values()) == pytest.approx([0.3, 0.1, 0.3, 0.3])
    assert (fit.examples, fit.incomplete_rows) == (10, 4)


def test_18_billions_of_couplings_are_refused():
    text = "var r[3200]: 21\nclique coupling (r[i], r[j]) for i, j in pairs(3200)"
    with pytest.raises(mrfdsl.LimitError, match=r"2\.26 billion"):
        mrfdsl.parse(text).compile(max_memory="64GB")


def test_19_an_rbm_on_rare_ones_is_no_worse_than_independence():
    data = np.random.default_rng(0).random((2000, 30)) < 0.02
    rates = data.mean(0)
    independent = np.log(np.where(data, rates, 1 - rates)).sum(1).mean()
    assert mrfdsl.parse(RBM).fit(data, "pcd", seed=0, max_iter=1500).log_prob(data).mean() > independent - 0.002


def test_20_an_rbm_with_zero_weights():
    model, data = mrfdsl.parse(RBM), np.array([[0, 1, 0], [1, 1, 1]])
    blank = model.at(model.compile(data))
    assert [*blank.log_prob(data), *blank.log_prob(data)] == pytest.approx([-2.079442] * 4, abs=1e-6)


def test_21_a_crfsuite_file_with_crlf(tmp_path):
    fit = mrfdsl.parse(CHAIN_CRF).fit(written(tmp_path, "two.txt", "A\tp\r\n\r\nB\tq\r\n\r\n"), format="crfsuite")
    assert fit.params["w"] == pytest.approx(0.222323 * np.eye(2), abs=1e-6)
    assert fit.objective == pytest.approx(1.275158, abs=1e-6)


def test_22_an_escaped_colon(tmp_path):
    data = written(tmp_path, "colon.txt", "A\tt\\:x:2.5\n\n")
    family = mrfdsl.parse(CHAIN_CRF).compile(data, format="crfsuite")
    assert (family.features, family.statistics(data).tolist()) == (["w[t:x,A]"], [2.5])


def test_23_decoding_keeps_a_constraint():
    model = mrfdsl.parse("""
        set Token = rows
        var tag[Token]: {O, I}
        input o[Token], i[Token]: real
        clique (tag[t]) for t in Token: o[t] if tag[t] == "O" else i[t]
        require not (tag[t] == "O" and tag[t + 1] == "I") for t in Token
    """)
    data = {"o": [2, 0], "i": [0, 3]}
    tagger = model.at(model.compile(data, optional=True))
    assert list(tagger.predict(data)["tag"]) == ["I", "I"]
    assert tagger.joint("tag[0],tag[1]", data=data)["O", "I"] == 0


def test_24_large_scores_do_not_overflow():
    model = mrfdsl.parse(
        "set Token = rows\nvar y[Token]: bit\ninput u[Token]: real\nclique (y[t]) for t in Token: u[t] - y[t]"
    )
    data = {"u": [1000.0]}
    found = model.at(model.compile(data, optional=True)).predict_proba(data)["y"]
    assert found.ravel() == pytest.approx([0.731059, 0.268941], abs=1e-6)


def test_25_a_bayesian_network(tmp_path):
    model = mrfdsl.load(written(tmp_path, "b.uai", "BAYES 2 2 2 2 1 0 2 0 1 2 0.25 0.75 4 0.5 0.5 0.2 0.8"))
    assert (model.log_z(), model.marginals()["x[1]"][1]) == pytest.approx((0, 0.725))


@pytest.mark.parametrize("evidence", ["1 0 1", "1 1 0 1"])
def test_26_an_unsorted_scope_and_both_forms_of_evidence(tmp_path, evidence):
    model = mrfdsl.load(written(tmp_path, "m.uai", "MARKOV 2 2 3 1 2 1 0 6 1 2 3 4 5 6"))
    assert model.marginals()["x[0]"] == pytest.approx({0: 9 / 21, 1: 12 / 21})
    assert math.exp(model.log_z(model.read_evidence(written(tmp_path, "m.evid", evidence)))) == pytest.approx(12)


def test_27_the_wrong_gap_letter_is_named(tmp_path):
    data = written(tmp_path, "rna.fasta", ">first\nAC-U\n>second\nA-GU\n")
    with pytest.raises(mrfdsl.DataError, match=r"(?s)(?=.*'-')(?=.*first)(?=.*column 3)"):
        mrfdsl.parse(ALIGNMENT.format(".ACGU")).fit(data)


def test_28_reweighting_counts_agreement_at_the_threshold(tmp_path):
    data = written(tmp_path, "three.aln", "AAAAAAAAAA\nAAAAAAAACC\nGGGGGGGGGG\n")
    family = mrfdsl.parse(ALIGNMENT.format("ACG")).compile(data, reweight=0.8)
    assert family.read(data, {}).weights.tolist() == [0.5, 0.5, 1]


def test_29_a_fair_coin():
    """Both bounds are four standard errors: a false failure once in 8,000."""
    structure = mrfdsl.parse("var a: bit").compile().compiled.generic.batch.structure
    sweeper, potentials = Sweeper.of(structure), structure.at(np.zeros(0))

    def tosses():
        state = random_state(structure.layout, 1, Key(0))
        return np.array([(state := sweeper.run(potentials, state, 1, Key(7) / k)).codes.item() for k in range(10_000)])

    coin = tosses()
    assert abs(coin.mean() - 0.5) < 0.02
    assert abs(np.corrcoef(coin[1:], coin[:-1])[0, 1]) < 0.04
    assert (tosses() == coin).all()
