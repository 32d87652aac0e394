"""Frames, arrays, mappings, graphs and lists, and predictions put back into them."""

import io

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from data.schemas import (
    BIT,
    CHAIN,
    DENOISE,
    ITEM,
    NETWORK,
    NODE,
    PAIR,
    ROW,
    TAGGER,
    M,
    fixed,
    flat,
    given,
    items,
    later,
    long,
    train,
    var,
    wide,
)
from scipy import sparse

from mrfdsl.data import Columns, write_csv
from mrfdsl.data.schema import Axis, Schema, Slot
from mrfdsl.errors import DataError

COLUMNS = {"p": [0, 1, None], "q": [True, False, True]}
GRID = wide(var("x", BIT, fixed(0, 1), fixed(0, 1, 2)))


@pytest.mark.parametrize(
    ("data", "schema", "options", "values"),
    [
        *(
            (make(COLUMNS), items(BIT), {}, [0, 1, 1, 0, M, 1])
            for make in (dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table)
        ),
        (pd.DataFrame(COLUMNS).convert_dtypes(), items(BIT), {}, [0, 1, 1, 0, M, 1]),
        ([{"p": 0, "q": 1}, {"q": 0}], items(BIT), {}, [0, 1, M, 0]),
        ({"x": [0, 1], "y": [1, 1]}, items(BIT), {}, [0, 1, 1, 1]),
        (np.array([[0, 1], [np.nan, 1]]), items(BIT), {}, [0, 1, M, 1]),
        (np.ma.masked_equal([[0, 9]], 9), items(BIT), {}, [0, M]),
        (np.array([[-1, 1]], np.int8), items((-1, 1)), {}, [0, 1]),
        (np.array([[0.1, 0.2]], np.float32), items((0.2, 0.1)), {}, [1, 0]),
        (np.array([[200, 3]], np.uint8), items(BIT), {"binarize": 127}, [1, 0]),
        (np.array([[9, 0, 1]]), items(BIT), {"drop": [0]}, [0, 1]),
        (np.eye(2)[None], items(BIT), {}, [1, 0, 0, 1]),
        (sparse.coo_matrix(np.eye(2)), items(BIT), {}, [1, 0, 0, 1]),
        ([["b", 5], ["a", 300]], items("levels"), {}, [1, 0, 0, 1]),
        ({"x": [[0, 1], [7, 7]], "n": [1, 0]}, items(BIT), {"weights": "n"}, [0, 1]),
        ({"x": [0, 1]}, items(BIT), {}, [0, 1]),
        ({"x": "yes"}, wide(var("x", BIT)), {}, [1]),
        *((np.eye(2, 3).reshape(shape), GRID, {}, [1, 0, 0, 0, 1, 0]) for shape in [(2, 3), (1, 6), (1, 2, 3)]),
        (pd.DataFrame(np.eye(1, 6)), GRID, {}, [1, 0, 0, 0, 0, 0]),
        ([{"x": [0, 1]}, {"x": [1, 1]}], items(BIT), {}, [0, 1, 1, 1]),
    ],
)
def test_wide(data, schema, options, values):
    assert flat(train(data, schema, **options)) == values


FEATURES = [[{"w": "a", "n": 2}, {"up": True}], [{"w": "a"}]]
VALUES, LABELS = [[1, 2, 0], [0, 0, 1], [1, 0, 0]], [["A", "B"], ["A"]]


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((FEATURES, LABELS), {}),
        ([[{**t, "label": y} for t, y in zip(*pair, strict=True)] for pair in zip(FEATURES, LABELS, strict=True)], {}),
        (([np.array(VALUES[:2]), np.array(VALUES[2:])], LABELS), {}),
        ([{"label": ["A", "B"], "value": sparse.csr_array(VALUES[:2])}, {"label": ["A"], "value": VALUES[2:]}], {}),
        ({"label": list("ABA"), "value": sparse.csr_matrix(VALUES), "s": [7, 7, 3]}, {"group": "s"}),
        (
            [
                pd.DataFrame(v, columns=list("pqr")).assign(label=y)
                for v, y in zip([VALUES[:2], VALUES[2:]], LABELS, strict=True)
            ],
            {},
        ),
    ],
)
def test_sequences(data, options):
    reading = train(data, CHAIN, weights=[2, 3], **options)
    assert np.ravel(flat(reading, "value")).tolist() == np.ravel(VALUES).tolist()
    assert flat(reading, "label") == [0, 1, 0]
    assert reading.observations.sets["Row"].starts.tolist() == [0, 2, 3]
    assert reading.observations.weights.tolist() == [2, 3]


def test_feature_dicts_name_their_attributes():
    reading = train((FEATURES, LABELS), CHAIN)
    assert reading.vocabulary.sets == {"Item": ("w:a", "n", "up"), "Label": ("A", "B")}
    assert reading.origin.where(1) == "the data, sentence 1, token 0"


IMAGES = [{"clean": [[1, -1]], "noisy": [[0.5, -2]]}, {"clean": [[1], [1], [-1]], "noisy": np.ones((3, 1))}]


def test_images_of_different_sizes():
    reading = train(IMAGES, DENOISE)
    assert {name: s.starts.tolist() for name, s in reading.observations.sets.items()} == {
        "H": [0, 1, 4],
        "W": [0, 2, 3],
    }
    assert flat(reading, "clean") == [1, 0, 1, 1, 0]
    assert reading.origin.cell("clean", 4) == "the data, example 1, clean[2,0]"


def network():
    graph = nx.Graph([("p", "q", {"cost": 2}), ("q", "r", {"cost": 3})])
    nx.set_node_attributes(graph, {"p": "red", "q": "blue"}, "colour")
    return graph


def test_graphs():
    reading = train([network(), network()], NETWORK)
    nodes, edges = reading.observations.sets.values()
    assert (nodes.members[0].tolist(), edges.members[1].tolist()) == (list("pqrpqr"), list("qrqr"))
    assert edges.unordered
    assert (flat(reading, "colour"), flat(reading, "cost")) == ([0, 1, M] * 2, [2, 3] * 2)
    assert flat(train(network(), wide(var("colour", ("red", "blue"), fixed("q", "p")))), "colour") == [1, 0]


def test_sets_and_constants_from_entries():
    schema = Schema((*NETWORK.slots, Slot("scale", "const", (), "real")), NETWORK.open_sets)
    reading = train({"colour": ["red", "red"], "Edge": [(1, 0)], "cost": [4], "scale": 0.5}, schema)
    assert [place.tolist() for place in reading.observations.sets["Edge"].members] == [[1], [0]]
    assert flat(reading, "scale") == [0.5]


def test_own_axes_need_not_come_first():
    data = [{"x": [["a", "b"], ["c", "c"]]}, {"x": [["b"], ["d"]]}]
    reading = train(data, long(var("x", "levels", fixed(0, 1), ROW)))
    assert (reading.vocabulary.levels["x"], flat(reading)) == ((("a", "b"), ("c", "d")), [0, 1, 0, 0, 1, 1])
    assert reading.origin.cell("x", 2) == "the data, example 0, x[1,0]"


def test_an_array_over_levels():
    schema = wide(var("y", "levels", level_set="L"), given("score", "real", Axis("levels", "L")))
    assert flat(train({"y": ["b", "a"], "b": [1, 2], "a": [3, 4]}, schema), "score") == [3, 1, 4, 2]


@pytest.mark.parametrize(
    ("data", "schema", "message"),
    [
        (np.zeros((4, 3, 2)), GRID, r"shape \(4, 3, 2\).* needs \(n, 2, 3\)"),
        (np.array([[[0, 0, 0], [0, 5, 0]]]), GRID, r"row 0, x\[1,1\]: '5'"),
        ([[0, 1], [0]], items(BIT), "differ in length"),
        (np.zeros((2, 2)), PAIR, "--names"),
        ({"a": ["no"], "b": ["no", "no"]}, PAIR, r"'b' has shape \(2,\), and 'a' has shape \(1,\)"),
        (None, PAIR, "NoneType is not data"),
        ([], PAIR, "no rows"),
        ({"clean": [[1, 1]], "noisy": [[1]]}, DENOISE, "1 along W where 'clean' has 2"),
        ([{"clean": [[1]]}], DENOISE, "example 0 has no 'noisy'"),
        ({"x": [0]}, Schema((var("x", BIT, NODE),), {"Node": 1, "Edge": 2}), "nothing determines the set 'Edge'"),
        ((FEATURES, [["A"], ["A"]]), CHAIN, "one for each token"),
        ([{"tag": ["A"], "word": ["x", "y"]}], TAGGER, "example 0: the arrays differ in length"),
    ],
)
def test_mistakes(data, schema, message):
    with pytest.raises(DataError, match=message):
        train(data, schema)


def predicted(data, first, values, extra=None):
    values = {name: np.array(array) for name, array in values.items()}
    return later(data, first, optional=True).origin.filled(values, extra)


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_filling_keeps_the_library_and_the_row_order(make):
    first = train({"s": [1, 2], "tag": ["A", "B"], "word": ["x", "y"]}, TAGGER, group="s")
    data = make({"s": [1, 2, 1], "word": ["x", "y", "y"]})
    result = predicted(data, first, {"tag": list("AAB")}, {"p": [0.1, 0.2, 0.3]})
    assert type(result) is type(data)
    assert (np.asarray(result["tag"]).tolist(), np.asarray(result["p"]).tolist()) == (list("ABA"), [0.1, 0.3, 0.2])


def test_filling_keeps_a_pandas_index():
    frame = pd.DataFrame({"A ": ["no", None], "b": ["no", "no"]}, index=[9, 4])
    result = train(frame, PAIR).origin.filled({"a": np.array(["no", "yes"])})
    assert result["A "].to_dict() == {9: "no", 4: "yes"}


def test_filling_arrays_and_lists():
    first = train(np.eye(2), items(BIT))
    assert predicted(np.full((1, 2), np.nan), first, {"x": [1, 0]}).tolist() == [[1, 0]]
    assert predicted([None, 0], first, {"x": [1, 0]}) == [1, 0]
    assert predicted({"x": [None, 0]}, first, {"x": [1, 0]}, {"h": [3]})["h"] == 3
    crf = train({"y": [0, 1], "u": np.eye(2)}, wide(var("y", BIT), given("u", "real", ITEM)))
    assert predicted(np.eye(2), crf, {"y": [1, 0]}).tolist() == [1, 0]
    assert predicted(FEATURES, train((FEATURES, LABELS), CHAIN), {"label": list("ABA")}) == LABELS


def test_filling_examples():
    first, clean = train(IMAGES, DENOISE), {"clean": [1, -1, 1, 1, -1]}
    bare = predicted([np.array(image["noisy"]) for image in IMAGES], first, clean)
    assert [array.tolist() for array in bare] == [image["clean"] for image in IMAGES]
    assert predicted(IMAGES, first, clean, {"p": np.arange(5)})[1]["p"].tolist() == [[2], [3], [4]]
    assert predicted({"noisy": np.ones((2, 1, 2))}, first, {"clean": [1] * 4})["clean"].shape == (2, 1, 2)
    graph = network()
    result = predicted(graph, train(graph, NETWORK), {"colour": ["red"] * 3}, {"p": [1, 2, 3]})
    assert (result.nodes["r"], graph.nodes["r"]) == ({"colour": "red", "p": 3}, {})


@pytest.mark.parametrize(
    ("text", "schema", "options", "values", "written"),
    [
        ("id;b;a\n07;no;\n8;no;no\n", PAIR, {}, {"a": ["yes", "no"]}, "id,b,a\n07,no,yes\n8,no,no\n"),
        ("a,b\nno,?\nno,no\n", PAIR, {"drop_incomplete": True}, {"b": ["yes"]}, "a,b\nno,?\nno,yes\n"),
        ("0,?\n", items(BIT), {}, {"x": [0, 1]}, "x[0],x[1]\n0,1\n"),
        ("A\tp\n\nB\tq\n", CHAIN, {"format": "crfsuite"}, {"label": ["B", "B"]}, "example,label\n1,B\n2,B\n"),
    ],
)
def test_filling_files(saved, text, schema, options, values, written):
    columns, stream = train(saved(text), schema, **options).origin.filled(values), io.StringIO()
    write_csv(stream, columns)
    assert isinstance(columns, Columns)
    assert stream.getvalue() == written
    assert list(columns.to_frame()) == list(columns)


def test_written_text_is_no_formula_and_reads_back(saved):
    labels = ["=1+1", "+a", "@x", "-", -1, "'=b", 'say "a,b"', 0.5]
    stream = io.StringIO()
    write_csv(stream, {"=p": np.array(labels, object), "s[0,1]": np.arange(8) / 2})
    assert stream.getvalue().split("\n")[:7] == [
        '\'=p,"s[0,1]"',
        "'=1+1,0.0",
        "'+a,0.5",
        "'@x,1.0",
        "-,1.5",
        "-1,2.0",
        "''=b,2.5",
    ]
    reading = train(saved(stream.getvalue()), wide(var("=p", "levels")))
    assert [reading.vocabulary.levels["=p"][0][code] for code in flat(reading, "=p")] == labels


@pytest.mark.parametrize("make", [pd.Series, pl.Series])
def test_a_series_is_not_taken_for_one_wide_example(make):
    with pytest.raises(DataError, match="one column or one example"):
        train(make([0, 1, 1]), items(BIT))
    assert flat(train(make([0, 1, 1]), wide(var("x", BIT)))) == [0, 1, 1]
