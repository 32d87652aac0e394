"""Binary tables, alignments and token files."""

import contextlib

import numpy as np
import openpyxl
import pandas as pd
import pytest
from data.schemas import (
    BIT,
    CHAIN,
    CHUNKER,
    ITEM,
    PAIR,
    PROTEIN,
    TAGGER,
    YES,
    M,
    fixed,
    flat,
    items,
    later,
    train,
    var,
    wide,
)
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mrfdsl.data.alignments import neighbour_counts
from mrfdsl.errors import DataError, Error

RNA = items(tuple("-ACGU"))


def test_binary_files(saved):
    pd.DataFrame({"b": ["no", None], "a": pd.Categorical(["yes", "no"])}, index=[5, 9]).to_parquet("d.parquet")
    book = openpyxl.Workbook()
    for row in (["Survey"], [], ["a", "b"], ["yes", "no"], ["no", None]):
        book.active.append(row)
    book.save("d.xlsx")
    np.savez("d.npz", a=["yes", "no"], b=["no", "?"])
    for name in ("d.parquet", "d.xlsx", "d.npz"):
        reading = train(name, PAIR)
        assert (flat(reading, "a"), flat(reading, "b")) == ([1, 0], [0, M])
    assert train("d.xlsx", PAIR).origin.where(1) == "d.xlsx, row 5"
    np.save("d.npy", np.eye(2))
    assert flat(train("d.npy", items(BIT))) == [1, 0, 0, 1]
    np.savez("d.npz", a=np.array([{}, {}]))
    with pytest.raises(DataError, match="without pickle"):
        train("d.npz", PAIR)


@pytest.mark.parametrize(
    ("text", "name", "options", "sites", "values"),
    [
        (">p\nAc\n.\n>q\nGU-\n", "d.txt", {}, (1, 2, 3), [1, 2, 0, 3, 4, 0]),
        ("AC\nAX\nGU\n", "d.aln", {}, (1, 2), [1, 2, 3, 4]),
        (">q\nGGGG\n>p/11-13 note\nAc-U\n", "d.a2m", {"focus": "p"}, (11, 13), [3, 3, 1, 4]),
    ],
)
def test_alignments(saved, text, name, options, sites, values):
    reading = train(saved(text, name), RNA, **options)
    assert (reading.vocabulary.sets["Item"], flat(reading)) == (sites, values)


def test_later_alignments_need_no_focus(saved):
    first = train(saved(">p/11-13\nAc-U\n", "d.a2m"), RNA, focus="p", reweight=0.8)
    assert flat(later(saved(">r\nCG\n", "e.fasta"), first)) == [2, 3]
    assert flat(later(saved("x[11],x[13]\nC,-\n"), first)) == [2, 0]
    with pytest.raises(DataError, match=r"3 columns.*needs 2"):
        later(saved(">r\nCGG\n", "e.fasta"), first)


def test_reweighting(saved):
    reading = train(saved("ACGUACGU--\nACGUACCC--\nGGGGGGGGGG\n", "d.aln"), RNA, reweight=0.8)
    assert reading.observations.weights.tolist() == [0.5, 0.5, 1]


def test_neighbour_counts_over_several_tiles():
    by_site = np.random.default_rng(0).integers(0, 2, (10, 1100), dtype=np.uint8)
    expected = ((by_site[:, :, None] == by_site[:, None, :]).sum(axis=0) >= 7).sum(axis=0)
    assert neighbour_counts(by_site, 0.7).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("text", "form", "attributes", "rows", "starts", "weights"),
    [
        ("A\tp\r\n\r\nB\tq\r\n", "crfsuite", ("p", "q"), [[1, 0], [0, 1]], [0, 1, 2], [1, 1]),
        ("A\tp\n\nB\tq\n", None, ("p", "q"), [[1, 0], [0, 1]], [0, 1, 2], [1, 1]),
        ("A\tt\\:x:2.5\ta\\\\\tb\\c\n", "crfsuite", ("t:x", "a\\", "b\\c"), [[2.5, 1, 1]], [0, 1], [1]),
        ('A\t#\t#:2\t"\nB\n', "crfsuite", ("#", '"'), [[3, 1], [0, 0]], [0, 2], [1]),
        ("A\tp\n\n@weight:2.5\nB\tp\n\n@weight:0\nC\tz\n", "crfsuite", ("p",), [[1], [1]], [0, 1, 2], [1, 2.5]),
        ("1 qid:4 9:2 # c\n2 qid:4 3:1\n1 qid:1\n", None, (3, 9), [[0, 2], [1, 0], [0, 0]], [0, 2, 3], [1, 1]),
    ],
)
@pytest.mark.parametrize("piece", [1, 10**6])
def test_attribute_files(saved, text, form, attributes, rows, starts, weights, piece, monkeypatch):
    monkeypatch.setattr("mrfdsl.data.tokens._PIECE", piece)
    reading = train(saved(text, "d.txt"), CHAIN, format=form)
    assert (reading.vocabulary.sets["Item"], flat(reading, "value")) == (attributes, rows)
    assert reading.observations.sets["Row"].starts.tolist() == starts
    assert reading.observations.weights.tolist() == weights


def test_later_attributes_are_matched_by_name(saved):
    first = train(saved("A\tp\nB\tq\n", "d.txt"), CHAIN, format="crfsuite")
    reading = later(saved("B\tnew\tq:2\n\tp\n", "e.txt"), first, optional=True)
    assert (flat(reading, "label"), flat(reading, "value")) == ([1, M], [[0, 2], [1, 0]])


@pytest.mark.parametrize("piece", range(1, 26, 3))
@pytest.mark.parametrize("edge", ["", "\n", "\n\n"])
def test_lines_are_read_alike_wherever_a_large_file_is_cut(saved, piece, edge, monkeypatch):
    monkeypatch.setattr("mrfdsl.data.tokens._PIECE", piece)
    path = saved(f"{edge}é A\nlonger B\n\n \n日本 A\n\né B{edge}", "d.txt")
    reading = train(path, TAGGER, format="conll", names="word,tag")
    assert [reading.vocabulary.levels["word"][0][k] for k in flat(reading, "word")] == ["é", "longer", "日本", "é"]
    assert [reading.origin.where(k) for k in range(3)] == [f"d.txt, line {k + len(edge)}" for k in (1, 5, 7)]


def test_conll_tokens_are_verbatim(saved):
    first = train(saved('" A\n# B\n? A\n\n\nNA B\n1.5 A\n1.50 A\n', "d.txt"), TAGGER, format="conll", names="word,tag")
    assert first.vocabulary.levels["word"] == (('"', "#", "1.5", "1.50", "?", "NA"),)
    assert first.origin.where(1) == "d.txt, line 6"
    assert flat(later(saved("?\n\n1.50\n", "e.txt"), first, optional=True), "word") == [4, 3]
    samples = later(saved("example,word,tag\n1,?,A\n2,1.50,B\n"), first)
    assert (flat(samples, "word"), samples.observations.count) == ([4, 3], 2)


@pytest.mark.parametrize(
    ("text", "schema", "options", "message"),
    [
        (">p\nAC-\n>q\nA-G\n", items(tuple(".ACGU")), {}, "record p, column 3: the letter '-'"),
        (">p\nAC\n>q\nACG\n", RNA, {}, "record q has 3 letters, where the first has 2"),
        (">p\nAC\n", RNA, {"focus": "z"}, "no such record"),
        ("a A\nb\nc C\n", TAGGER, {"format": "conll", "names": "word,tag"}, "line 2 has 1 column"),
        ("a A\n", TAGGER, {"format": "conll"}, "--names"),
        ("A\tp\nB\tw=a:b\n", CHAIN, {"format": "crfsuite"}, "line 2: in 'w=a:b'"),
        ("@weight:x\nA\tp\n", CHAIN, {"format": "crfsuite"}, "line 1, @weight: 'x' is not a weight"),
        ("1 qid:1 2:1\n1 2:1\n", CHAIN, {"format": "svmlight"}, "line 2 needs one `qid`"),
    ],
)
def test_mistakes(saved, text, schema, options, message):
    with pytest.raises(Error, match=message):
        train(saved(text, "d.txt"), schema, **options)


PIECES = [*'\n\n\n\t ,,;":>\\#-.01', "a", "b", "A", "no", "x[0]", "qid:1", "2:1", "@weight:", "1e999", "é"]


@pytest.mark.parametrize("form", [None, "csv", "fasta", "conll", "crfsuite", "svmlight"])
@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from([PAIR, RNA, CHAIN, items("levels")]))
def test_any_text_is_read_or_refused(saved, form, pieces, schema):
    with contextlib.suppress(Error):
        train(saved("".join(pieces), "d.txt"), schema, format=form)


ADULT = "age,work,fnlwgt,school,years,marital,occupation,relation,race,sex,gain,loss,hours,country,income"
SURVEY = wide(*(var(name, YES) for name in ("alcohol", "cigarettes", "marijuana")))


@pytest.mark.parametrize(
    ("path", "schema", "options", "count", "weight", "missing"),
    [
        ("tables/Substance.dat", SURVEY, {"weights": "count"}, 8, 2276, 0),
        ("tables/bfi.csv", items("levels"), {"columns": "A1:O5"}, 2800, 2800, 508),
        ("tables/house-votes-84.data", items("levels"), {}, 435, 435, 392),
        (
            "tables/adult.data.gz",
            wide(var("c", "levels", fixed("sex", "occupation"))),
            {"names": ADULT},
            32561,
            32561,
            1843,
        ),
        ("tables/sachs.csv", items("real"), {}, 7466, 7466, 0),
        ("twenty/nltcs.train.data", items("levels"), {}, 16181, 16181, 0),
        ("mnist/test.npz", wide(var("v", BIT, ITEM)), {}, 10000, 10000, 0),
        ("protein/DHFR.a2m", PROTEIN, {"focus": "DYR_ECOLI", "reweight": 0.8}, 3616, 1568.10, 0),
        ("conll2000/test.txt", CHUNKER, {"names": "word,pos,chunk"}, 2012, 2012, 0),
        ("ocr/train_struct.txt.gz", CHAIN, {}, 3438, 3438, 0),
    ],
)
def test_public_data(shared, path, schema, options, count, weight, missing):
    reading = train(shared / "data" / path, schema, **options)
    assert (reading.observations.count, reading.missing_cells) == (count, missing)
    assert reading.observations.weights.sum() == pytest.approx(weight, abs=0.005)
