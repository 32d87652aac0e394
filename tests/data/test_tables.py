"""Text tables as people save them, and the rules for reading their cells."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pytest
from data.schemas import (
    BIT,
    ITEM,
    PAIR,
    ROW,
    SPIN,
    TAGGER,
    YES,
    M,
    U,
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

from mrfdsl.data import DataOptions, cell_names, column_names, split_names
from mrfdsl.errors import DataError, OptionError

SAVED = {
    "plain": "a,b\nyes,no\nno,no\nyes,yes\n",
    "bom and crlf": "\ufeffa,b\r\nyes,no\r\nno,no\r\nyes,yes",
    "cr": "a,b\ryes,no\rno,no\ryes,yes\r",
    "semicolons": "a;b\nyes;no\nno;no\nyes;yes\n",
    "tabs": "a\tb\nyes\tno\nno\tno\nyes\tyes\n",
    "spaces": "a   b  \n yes no\n no  no\n yes yes\n",
    "title": "Survey of 1992, by school\n\na,b\nyes,no\nno,no\nyes,yes\n",
    "padded title": "Survey,,\n,,\na,b,\nyes,no,\nno,no,\nyes,yes,\n",
    "empty rows": "\na,b\n\nyes,no\n,\n  \nno,no\nyes,yes\n\n",
    "empty margins": ",a,b,,\n,yes,no,,\n,no,no,,\n,yes,yes,,\n",
    "separator after rows": "a,b\nyes,no,\nno,no,\nyes,yes,\n",
    "separator after header": "a,b,\nyes,no\nno,no\nyes,yes\n",
    "padded and cased": " A , B\nYES , no\n No,NO\nyes,Yes \n",
    "quoted": '"a", "b"\n"yes", "no"\n"no","no"\n"yes","yes"\n',
    "reordered": "note,b,a\nx,no,yes\ny,no,no\nz,yes,yes\n",
    "row names": '"a" "b"\n"1" "yes" "no"\n"2" "no" "no"\n"3" "yes" "yes"\n',
    "gzip": gzip.compress(b"a,b\nyes,no\nno,no\nyes,yes\n"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_reads_the_same(saved, content):
    reading = train(saved(content, "data.txt"), PAIR)
    assert (flat(reading, "a"), flat(reading, "b")) == ([1, 0, 1], [0, 0, 1])


@pytest.mark.parametrize(
    ("text", "domain", "options", "labels", "values"),
    [
        ("p,q\ntrue,No\n1.0,YES\n", BIT, {}, ("p", "q"), [1, 0, 1, 1]),
        ("p,q\n+1,-1\n-1.0,1\n", SPIN, {}, ("p", "q"), [1, 0, 0, 1]),
        ("p,q\n,NA\nNaN,?\n1,0\n", BIT, {}, ("p", "q"), [M, M, M, M, 1, 0]),
        ("p,q\nNA,?\nEU,\n", ("NA", "EU"), {}, ("p", "q"), [0, M, 1, M]),
        ("p,q\n-9,1\n0,-9.0\n", BIT, {"missing": "-9"}, ("p", "q"), [M, 1, 0, M]),
        ("p,q\nAa,AA\n", ("AA", "Aa"), {}, ("p", "q"), [1, 0]),
        ("p;q\n1,5;2\n-0,25;3e2\n", "real", {}, ("p", "q"), [1.5, 2, -0.25, 300]),
        ("p,q\n200,3\n127,?\n", SPIN, {"binarize": 127}, ("p", "q"), [1, 0, 0, M]),
        ("p,q\n1,?\n0,1\n", BIT, {"drop_incomplete": True}, ("p", "q"), [0, 1]),
        ("p,q,r,s\n0,1,0,1\n", BIT, {"columns": "s,P:q"}, ("s", "p", "q"), [1, 0, 1]),
        ("p,q,r\n0,1,7\n", BIT, {"drop": ["r"]}, ("p", "q"), [0, 1]),
        ("x[3],x[a]\n0,1\n", BIT, {}, (3, "a"), [0, 1]),
        (",p,q\n0,0,1\n1,1,1\n", BIT, {}, ("p", "q"), [0, 1, 1, 1]),
        ("0,1\n1,1\n", BIT, {}, (0, 1), [0, 1, 1, 1]),
        ("?,1\n1,1\n", BIT, {}, (0, 1), [M, 1, 1, 1]),
        ("0,,\n1,1,0\n", BIT, {}, (0, 1, 2), [0, M, M, 1, 1, 0]),
        ("0,1,2\n1,1,0\n", BIT, {}, (0, 1, 2), [1, 1, 0]),
        ("7,0,1\n8,1,1\n", BIT, {"drop": "0"}, (1, 2), [0, 1, 1, 1]),
        ("1.5 2\n3 4\n", "real", {}, (0, 1), [1.5, 2, 3, 4]),
        ("y,n\nn,n\ny,y\n", "levels", {}, (0, 1), [1, 0, 0, 0, 1, 1]),
        ("rare,n\nn,n\nn,y\n", "levels", {}, (0, 1), [1, 0, 0, 0, 0, 1]),
        ("p,q\ny,n\nn,n\ny,y\n", "levels", {}, ("p", "q"), [1, 0, 0, 0, 1, 1]),
        ("u,v\nw,z\n", "levels", {"names": "p,q"}, ("p", "q"), [0, 0, 1, 1]),
        ("p,q\nw,z\n", "levels", {"names": "p,q"}, ("p", "q"), [0, 0]),
    ],
)
def test_columns(saved, text, domain, options, labels, values):
    reading = train(saved(text), items(domain), **options)
    assert (reading.vocabulary.sets["Item"], flat(reading)) == (labels, values)


IDS = "key,p\n" + "".join(f"{100 + row},{row % 2}\n" for row in range(30))
CRF = wide(var("a", YES), given("u", "real"))


@pytest.mark.parametrize(
    ("text", "schema", "options", "message"),
    [
        ("a,b\nno,no\n\nno,maybe\n", PAIR, {}, r"data.csv, line 4, column 'b': 'maybe' .* allows no, yes"),
        ('a,b,c\nno,no,"two\nlines"\nno,7,x\n', PAIR, {}, "line 4, column 'b'"),
        ("p,q\n1,0\n", items(SPIN), {}, "line 2, column 'q': '0' .* -1, 1"),
        ("0,1,2,0\n0,1,1,0\n", items(BIT), {}, "line 1, column 2: '2'"),
        ("a,b\nno,NA\n", PAIR, {"missing": "-9"}, "'NA' is not a value"),
        ("p\naa\n", items(("AA", "Aa")), {"columns": "p"}, "'aa' is not a value"),
        ("a,bb\nno,no\n", PAIR, {}, "no column 'b'. Did you mean 'bb'"),
        ("x\n1\n", wide(var("x", BIT), var("X", BIT)), {}, "no column 'X'"),
        ("a,b,b\nno,no,no\n", PAIR, {}, "two columns named 'b'"),
        ("no,no\nno,yes\n", PAIR, {}, "no column names.*--names"),
        ("no,no\n", PAIR, {"names": "a,b,c"}, "2 columns, and --names lists 3"),
        ("u,v\nw,z\n", items("levels"), {}, "line 1: cannot tell.*--names"),
        ("0,1,1\n", wide(var("x", BIT, fixed(0, 1))), {}, "3 columns.*needs 2"),
        ("a,b\nno,no\nno\nno,no\n", PAIR, {}, "line 3: 'no' has 1 cell, where the table has 2"),
        ("0,1\n0,1,1\n1,1,1\n", items(BIT), {}, "line 1: '0,1' has 2 cells"),
        ('a,b\nno,"no\nno,no\n', PAIR, {}, "line 2: a quote is not closed"),
        ("a,b,Freq\nno,no,3\n", PAIR, {}, "'Freq' looks like counts.*--weights Freq"),
        ("p,n\n0,1\n", items(BIT), {"columns": "p"}, "'n' looks like counts"),
        (IDS, items("levels"), {}, "'key' has a different value.*--drop key"),
        (IDS, items("real"), {}, "'key' has a different value"),
        ("a,b,n\nno,no,-1\n", PAIR, {"weights": "n"}, "line 2, column 'n': '-1' is not a weight"),
        ("a,b,n\nno,no,\n", PAIR, {"weights": "n"}, "is not a weight"),
        ("a,b,n\nno,no,0\n", PAIR, {"weights": "n"}, "Nothing is left"),
        ("a,b\nno,no\n", PAIR, {"weights": [1, 2]}, r"shape \(2,\).* 1 example"),
        ("a,u\nno,1\nno,\n", CRF, {}, "line 3, column 'u': the input 'u' is missing.*--drop-incomplete"),
        ("a,u\nno,inf\n", CRF, {}, "'inf' is not a finite number"),
        ("p;q\n1,5;1.234\n", items("real"), {}, "line 2: the point in '1.234'"),
        ("p,q\n1,\n2,\n", items("levels"), {}, r"no value of 'x\[q\]'"),
        ("p,q\n" + "a,b\n" * 5 + "p,q\n", items("levels"), {"columns": "p:q"}, "line 7 repeats the header"),
        ("a,b\n", PAIR, {}, "no rows"),
        ("\n", PAIR, {}, "is empty"),
        ("a,b\nné,no\n".encode("latin-1"), PAIR, {}, "line 2: this is not UTF-8"),
        (b"\x1f\x8b\x08broken", PAIR, {}, "cannot be read"),
        (b"PK\x03\x04broken", PAIR, {}, "cannot be read as xlsx"),
        ("g,tag,word,n\n1,A,x,1\n1,B,y,2\n", TAGGER, {"group": "g", "weights": "n"}, "line 3.*one weight"),
        ("g,tag,word\n1,A,x\n,B,y\n", TAGGER, {"group": "g"}, "line 3: column 'g' is empty"),
        ("t,tag,word\n1,A,x\n1,B,y\n", TAGGER, {"index": "t"}, "line 3, column 't': '1' already labels"),
        ("x,y\n0,0\n0,1\n", long(var("x", BIT, ROW), var("y", BIT)), {}, "line 3: 'y' changes within"),
    ],
)
def test_mistakes(saved, text, schema, options, message):
    with pytest.raises(DataError, match=message):
        train(saved(text), schema, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "cnt"}, "--weights names the column 'cnt'.*Did you mean 'count'"),
        ({"drop": "a:z"}, "--drop names the column 'z'"),
        ({"group": "count"}, "`rows` set"),
        ({"format": "cvs"}, "Did you mean 'csv'"),
        ({"focus": "x"}, "for alignments"),
        ({"reweight": 80}, "such as 0.8"),
        ({"binarize": "half"}, "takes a number"),
    ],
)
def test_wrong_options(saved, options, message):
    with pytest.raises(OptionError, match=message):
        train(saved("a,b,count\nno,no,1\n"), PAIR, **options)


def test_absent_file():
    with pytest.raises(DataError, match=r"nowhere\.csv cannot be read"):
        train("nowhere.csv", PAIR)


def test_names():
    assert split_names("a, s[0,1] ,C:F") == ["a", "s[0,1]", "C:F"]
    assert cell_names("s", [[0, 1], [("a", "b")]]) == ["s[0,a,b]", "s[1,a,b]"]
    arrays = {"a": [], "m": [["p", "q"]], "n": [[3]], "u": [["z"]], "v": [["z"]]}
    assert column_names(arrays) == {"a": ["a"], "m": ["p", "q"], "n": ["n[3]"], "u": ["u[z]"], "v": ["v[z]"]}


@pytest.mark.parametrize(
    "text",
    ["0,1,1,1\n", '"s[1,1]","S[0, 0]","s[0,1]","s[1,0]"\n1,0,1,1\n', "s[0,0],s[0,1],s[1,0],s[1,1]\n0,1,1,1\n0,1,1,1\n"],
)
def test_arrays_fill_last_index_fastest(saved, text):
    assert flat(train(saved(text), wide(var("s", BIT, fixed(0, 1), fixed(0, 1)))), "s")[:4] == [0, 1, 1, 1]


def test_levels_weights_and_notes(saved):
    text = "p,q,n,h\n10,Aa,2,x\n9.0,AA,0.5,x\nnever,?,0,x\n9,?,1,x\n"
    reading = train(saved(text), wide(var("x", "levels", ITEM), hidden=("h",)), weights="n")
    assert reading.vocabulary.levels["x"] == ((9, 10), ("AA", "Aa"))
    assert reading.observations.weights.tolist() == [2, 0.5, 1]
    assert reading.observations.values["x"].dtype == np.int8
    assert (reading.missing_cells, reading.incomplete_rows) == (1, 1)
    assert (reading.origin.where(2), reading.origin.cell("x", 5)) == (
        "data.csv, line 5",
        "data.csv, line 5, column 'q'",
    )
    assert reading.notes == (
        "Left out 1 row of weight 0.",
        "Columns not used: h.",
        "Levels of 'x' that differ only in case, spacing or a full stop are kept apart: 'AA' and 'Aa'.",
    )
    assert flat(later("data.csv", reading)) == [1, 1, 0, 0, M, M, 0, M]


def test_infinity_can_be_the_mark_of_a_missing_number(saved):
    assert train(saved("a\n1.5\ninf\n"), wide(var("a", "real")), missing="inf").missing_cells == 1


@pytest.mark.parametrize("stray", ["far east.", "far  east", "ｆａｒ east"])
def test_a_stray_spelling_of_an_open_level_is_noted(stray):
    (note,) = train({"a": ["far east", stray]}, wide(var("a", "levels"))).notes
    assert f"'{stray}'" in note and "kept apart" in note


def test_declared_labels_keep_their_order_and_are_not_positions(saved):
    schema = wide(var("size", ("small", "medium", "large")), var("a", (1, 2)))
    reading = train(saved("size,a\nlarge,2\nsmall,1\n"), schema)
    assert (flat(reading, "size"), flat(reading, "a")) == ([2, 0], [1, 0])


def test_unseen_levels(saved):
    first = train(saved("tag,word\nA,x\nB,y\n"), TAGGER)
    new = saved("word,tag\nz,B\nx,C\n")
    reading = later(new, first, target=["tag"])
    assert (flat(reading, "word"), flat(reading, "tag")) == ([U, 0], [1, U])
    with pytest.raises(DataError, match=r"line 3, column 'tag': 'C' .* Training showed A, B"):
        later(new, first)
    assert flat(later(saved("word\ny\n"), first, optional=True), "tag") == [M]


@pytest.mark.parametrize(
    ("training", "options", "text"),
    [
        ("id,p,q,n\n7,0,1,3\n", {"weights": "n", "drop": "id"}, "q,p\n0,1\n"),
        ("p,q\n0,1\n", {}, "1,0\n"),
        ("0,1\n", {}, "x[0],x[1]\n1,0\n"),
        ("7,0,1\n", {"drop": "0"}, "1,0\n"),
        ("7,0,1\n", {"drop": "0"}, "8,1,0\n"),
        ("7,0,1\n", {"names": "id,p,q", "drop": "id"}, "q,p\n0,1\n"),
        ("7,0,1\n", {"names": "id,p,q", "drop": "id"}, "8,1,0\n"),
        ("p,q\n0,255\n", {"binarize": 127}, "p,q\n1,0\n"),
        ("p,q\n0,255\n", {"binarize": 127}, "p,q\n200,1\n"),
    ],
)
def test_later_data(saved, training, options, text):
    first = train(saved(training), items(BIT), **options)
    assert flat(later(saved(text), first)) == [1, 0]


def test_a_weights_array_is_not_remembered():
    assert DataOptions(weights=np.ones(2), drop="a,b").remembered() == {"drop": ["a", "b"]}


def test_long_table(saved):
    text = "s,t,x,u,n\nb,5,1,0.5,2\na,1,0,3,1\nb,7,0,0.5,2\n"
    schema = long(var("x", BIT, ROW), given("u", "real"))
    reading = train(saved(text), schema, group="s", index="t", weights="n")
    rows = reading.observations.sets["Row"]
    assert (rows.starts.tolist(), rows.members[0].tolist()) == ([0, 2, 3], [5, 7, 1])
    assert (flat(reading), flat(reading, "u")) == ([1, 0, 0], [0.5, 3])
    assert reading.observations.weights.tolist() == [2, 1]
    assert reading.origin.cell("x", 1) == "data.csv, line 4, column 'x'"


def test_dropping_a_row_does_not_join_its_neighbours(saved):
    reading = train(saved("tag,word\nA,x\nA,\nB,y\n"), TAGGER, drop_incomplete=True)
    assert reading.observations.sets["Row"].members[0].tolist() == [0, 2]


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a,b\nyes,no\n")))
    assert train("-", PAIR).origin.where(0) == "standard input, line 2"


def test_a_small_table_needs_no_heavy_library(saved):
    program = (
        "import sys; from mrfdsl.data import read; from mrfdsl.data.schema import Schema, Slot;"
        "read('data.csv', Schema((Slot('a', 'var', (), (0, 1)),)));"
        "assert not {'pandas', 'numba', 'scipy', 'networkx', 'narwhals'} & set(sys.modules)"
    )
    saved("a\n1\n")
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_point_in_counts_between_semicolons_is_ambiguous(saved):
    with pytest.raises(DataError, match=r"line 3, column 'n': the point in '1\.456'"):
        train(saved("a;b;n\nno;no;12\nno;yes;1.456\n"), PAIR, weights="n")
    for rows in ("a;b;n\nno;no;0.5\nno;yes;1.456\n", "a;b;n\nno;no;2\nno;yes;1,456\n", "a,b,n\nno,yes,1.456\n"):
        assert train(saved(rows), PAIR, weights="n").observations.weights[-1] == 1.456


def test_a_row_of_totals_is_not_an_example(saved):
    with pytest.raises(DataError, match="line 4: 'Total' looks like"):
        train(saved("p,q,n\nx,u,1\ny,v,2\nTotal,,3\n"), items("levels"), weights="n")
    assert flat(train(saved("p,q\ntotal,u\npartial,v\ntotal,v\n"), items("levels"))) == [1, 0, 0, 1, 1, 1]


def test_text_among_numeric_levels_is_noted(saved):
    assert "level: 'n/a'" in train(saved("p,q\n1,u\n2,u\n1,v\nn/a,v\n"), items("levels")).notes[0]
    assert not train("data.csv", items("levels"), missing="n/a").notes


def test_a_forgotten_group_is_noted(saved):
    assert "--group" in train(saved("s,word,tag\n1,a,B\n2,b,O\n"), TAGGER).notes[-1]
    assert not train("data.csv", TAGGER, group="s").notes
