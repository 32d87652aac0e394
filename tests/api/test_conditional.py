"""Conditional models against enumeration, and the forms that their data takes."""

import itertools

import networkx as nx
import numpy as np
import pyarrow
import pytest
from fixtures.models import CHAIN_CRF
from pyarrow import parquet
from scipy import sparse

import mrfdsl

TAGGER = """
    set Token = rows
    var y[Token]: 3
    input word[Token]: {{a, b, c}}
    input u[Token]: real
    param slope[3]
    clique (y[t]) for t in Token: slope[y[t]] * u[t]
    clique emit (word[t + d], y[t]) for t in Token, d in -1..0 with shared(t)
    clique step (y[t], y[{}]) for t in Token with shared
"""


def sentences(count, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 6, count)
    return [{"y": rng.integers(0, 3, n), "word": rng.choice(list("abc"), n), "u": rng.normal(size=n)} for n in sizes]


def enumerated(params, sentence, ring):
    """The probability of each labelling of one sentence."""
    size, words = len(sentence["u"]), ["abc".index(word) for word in sentence["word"]]

    def score(y):
        emissions = sum(params["emit"][d + 1, words[t + d], y[t]] for t in range(size) for d in (-1, 0) if t + d >= 0)
        steps = sum(params["step"][y[t], y[(t + 1) % size]] for t in range(size - (not ring)))
        return params["slope"][list(y)] @ sentence["u"] + emissions + steps

    weights = np.exp([score(y) for y in itertools.product(range(3), repeat=size)]).reshape([3] * size)
    return weights / weights.sum()


@pytest.mark.parametrize("ring", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_chains_and_loops_agree_with_enumeration(seed, ring):
    model = mrfdsl.parse(TAGGER.format("(t + 1) % size(Token)" if ring else "t + 1"))
    data = sentences(12, seed)
    rng = np.random.default_rng(seed)
    params = {"slope": rng.normal(size=3), "emit": rng.normal(size=(2, 3, 3)), "step": rng.normal(size=(3, 3))}
    crf, joints = model.at(model.compile(data), **params), [enumerated(params, sentence, ring) for sentence in data]
    assert crf.log_prob(data) == pytest.approx([np.log(p[tuple(s["y"])]) for p, s in zip(joints, data, strict=True)])
    for joint, best, chances in zip(joints, crf.predict(data, "y"), crf.predict_proba(data, "y")["y"], strict=True):
        assert joint[tuple(best["y"])] == joint.max()
        assert chances[0] == pytest.approx(joint.reshape(3, -1).sum(1))


def test_partly_labelled_sentences_are_summed_out():
    data = [{**s, "y": [None if t % 3 == 1 else y for t, y in enumerate(s["y"])]} for s in sentences(60, 0)]
    fit = mrfdsl.parse(TAGGER.format("t + 1")).fit(data)

    def loss(params):
        return -sum(
            np.log(enumerated(params, s, False)[tuple(slice(None) if y is None else y for y in s["y"])].sum())
            for s in data
        )

    assert fit.converged
    assert fit.objective == pytest.approx(loss(fit.params))
    assert all(
        loss({**fit.params, "slope": fit.params["slope"] + [step, 0, 0]}) > fit.objective for step in (-0.01, 0.01)
    )


@pytest.mark.parametrize(
    ("learner", "options"), [("pseudolikelihood", {}), ("pcd", {}), ("cd", {}), ("moment-matching", {"engine": "bp"})]
)
def test_every_learner_serves_a_crf(learner, options):
    model, inputs, rng = mrfdsl.parse(TAGGER.format("t + 1")), sentences(1500, 0), np.random.default_rng(1)
    truth = model.at(model.compile(inputs), slope=[1, 0, -1], emit=rng.normal(size=(2, 3, 3)), step=np.eye(3))
    data = [{**s, "y": y} for s, y in zip(inputs, truth.sample(1, data=inputs, seed=0)["y"][0], strict=True)]
    best = model.fit(data).log_prob(data).mean()
    assert best - 0.01 < model.fit(data, learner, seed=0, **options).log_prob(data).mean() <= best + 1e-9


def test_a_hidden_chain_is_learned():
    model = mrfdsl.parse("""
        set Time = rows
        var y[Time]: 4
        hidden z[Time]: bit
        clique emit (z[t], y[t]) for t in Time with shared, l2(0.1)
        clique step (z[t], z[t + 1]) for t in Time with shared, l2(0.1)
    """)
    rng = np.random.default_rng(0)
    states = [np.cumsum(rng.random(size) < 0.1) % 2 for size in rng.integers(20, 30, 40)]
    data = [{"y": 2 * z + rng.integers(0, 2, len(z))} for z in states]
    found = np.concatenate([example["z"] for example in model.fit(data, seed=0).predict(data)])
    assert abs(np.corrcoef(found, np.concatenate(states))[0, 1]) > 0.99


def test_all_forms_of_attributes_give_one_fit(tmp_path):
    rng = np.random.default_rng(0)
    values = [
        rng.integers(0, 3, (size, 5)) * (rng.random((size, 5)) < 0.6) + np.eye(size, 5)
        for size in rng.integers(1, 7, 80)
    ]
    labels = [np.array(list("XYZ"))[(rows[:, :3] + rng.random((len(rows), 3))).argmax(1)] for rows in values]
    dicts = [[{f"f{k}": float(v) for k, v in enumerate(row) if v} for row in rows] for rows in values]
    lines = [
        "".join("\t".join([y, *(f"{k}:{v}" for k, v in d.items())]) + "\n" for d, y in zip(s, ys, strict=True))
        for s, ys in zip(dicts, labels, strict=True)
    ]
    (tmp_path / "tokens.txt").write_text("\n".join(lines))
    table = {
        "s": np.repeat(range(80), list(map(len, values))),
        "label": np.concatenate(labels),
        **dict(zip("abcde", np.vstack(values).T, strict=True)),
    }
    model = mrfdsl.parse(CHAIN_CRF)
    fits = [
        model.fit([{"value": form(rows), "label": y} for rows, y in zip(values, labels, strict=True)])
        for form in (np.asarray, sparse.csr_array)
    ] + [model.fit((dicts, labels)), model.fit(tmp_path / "tokens.txt", format="crfsuite"), model.fit(table, group="s")]
    assert [fit.objective for fit in fits] == pytest.approx([fits[0].objective] * 5)
    assert fits[2].predict([[{"f0": 3.0, "never seen": 9.0}]]) == [["X"]]


def test_graphs_of_different_sizes_with_a_symmetric_table(tmp_path):
    model = mrfdsl.parse("""
        set Node
        set Edge
        var club[Node]: {red, blue}
        input hint[Node]: real
        param trust
        clique (club[i]) for i in Node: trust * hint[i] * (1 if club[i] == "red" else -1)
        clique tie (club[i], club[j]) for i, j in Edge with shared, l2(1)
    """)
    rng, graphs = np.random.default_rng(0), [nx.path_graph([f"n{k}" for k in range(size)]) for size in range(4, 24)]
    for graph in graphs:
        for k, node in enumerate(graph):
            graph.nodes[node].update(
                club=["red", "blue"][k < len(graph) / 2], hint=(-1) ** (k < len(graph) / 2) + rng.normal()
            )
    model.fit(graphs).save(tmp_path / "clubs.fit")
    fit = mrfdsl.load(tmp_path / "clubs.fit")
    assert fit.params["tie"][0, 1] == fit.params["tie"][1, 0] < 0
    assert fit.evaluate(graphs, "club")["accuracy"] > 0.9


def test_an_input_in_a_wide_table_is_logistic_regression():
    data = {"group": list("aabb"), "y": [0, 1, 0, 1], "n": [30, 10, 10, 20]}
    fit = mrfdsl.parse("input group: levels\nvar y: bit\nclique (group, y)").fit(data, weights="n")
    assert dict(zip(fit.estimates()["name"], fit.estimates()["estimate"], strict=True)) == pytest.approx(
        {"y=1": np.log(1 / 3), "group=b:y=1": np.log(6)}
    )
    assert fit.predict_proba({"group": ["a", "new"]})["y"] == pytest.approx(np.array([[0.75, 0.25], [0.5, 0.5]]))


def test_spans_and_unseen_targets_are_scored_as_conlleval_does():
    model = mrfdsl.parse(
        "set Token = rows\nvar tag[Token]: levels\ninput word[Token]: levels\n"
        "clique (word[t], tag[t]) for t in Token with shared, l2(0.1)"
    )
    fit = model.fit([{"word": list("bio"), "tag": ["B-NP", "I-NP", "O"]}])
    found = fit.evaluate(
        [{"word": list("biob"), "tag": ["B-NP", "I-NP", "O", "B-VP"]}, {"word": ["i"], "tag": ["I-NP"]}], "tag"
    )
    assert (found["accuracy"], found["example_accuracy"], found["span_f1"]) == pytest.approx((0.8, 0.5, 2 / 3))
    assert found["f1"] == pytest.approx({"B-NP": 2 / 3, "B-VP": 0, "I-NP": 1, "O": 1})


def test_samples_of_a_long_table_read_back():
    model, data = mrfdsl.parse(TAGGER.format("t + 1")), sentences(5, 0)
    crf = model.at(model.compile(data), step=np.eye(3))
    samples = crf.sample(3, data=data, seed=0)
    drawn = [{**sentence, "y": y} for sample in samples["y"] for sentence, y in zip(data, sample, strict=True)]
    assert crf.log_prob(samples.to_frame()) == pytest.approx(crf.log_prob(drawn))


def test_a_tagger_from_a_file_reads_lists_of_words(tmp_path):
    (path := tmp_path / "train.conll").write_text("a X\nb Y\n\nb Y\n")
    text = "set T = rows\ninput w[T]: levels\nvar y[T]: levels\nclique (w[t], y[t]) for t in T with shared, l2(1)"
    tags = mrfdsl.parse(text).fit(path, names="w,y").predict([["b", "a"], ["a"]])
    assert [own.tolist() for own in tags] == [["Y", "X"], ["X"]]


def test_images_of_different_sizes_come_from_a_parquet_file(tmp_path):
    text = "set H\nset W\nvar y[H, W]: spin\ninput u[H, W]: real\nparam w with l2(1)\n"
    model = mrfdsl.parse(text + "clique (y[i, j]) for i in H, j in W: w * u[i, j] * y[i, j]")
    images = [{"y": [[1, -1]], "u": [[0.5, -2.0]]}, {"y": [[-1], [1], [1]], "u": [[-1.0], [2.0], [-0.1]]}]
    parquet.write_table(pyarrow.Table.from_pylist(images), path := tmp_path / "images.parquet")
    fit = model.fit(path)
    assert fit.objective == pytest.approx(model.fit(images).objective)
    with pytest.raises(mrfdsl.OptionError, match="a `rows` set"):
        model.fit(pyarrow.table({"image": [1, 1], "y": [1, -1], "u": [0.5, 2.0]}), group="image")
    assert {name: column.tolist() for name, column in fit.predict(path, "y").items()} == {
        "example": [1, 1, 2, 2, 2],
        "index1": [0, 0, 0, 1, 2],
        "index2": [0, 1, 0, 0, 0],
        "y": [1, -1, -1, 1, -1],
    }
