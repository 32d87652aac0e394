import gzip
import io

import numpy as np
import pytest

from mrfdsl.data.uai import format_mar, format_mpe, format_pr, read_evidence, read_model, write_model
from mrfdsl.errors import DataError, LimitError
from mrfdsl.resources import limits


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "model.uai"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_scope_counts_as_written(file, pack):
    model = read_model(file(pack(b"MARKOV 2 2 3 1 2 1 0 6 1 2 3 4 5 6")))
    assert model.levels.tolist() == [2, 3]
    assert model.scopes == [(1, 0)]
    assert model.tables[0].sum(0).tolist() == [9, 12]


def test_reads_comments_empty_scopes_and_exponents(file):
    text = "\ufeffc hello\r\nBAYES\r\n3\r\n2 1 4 # levels\r\n3\n0\n1 0\n1 0\n1 2.5\n2 0 1e-3\n  c\n2\t.5 5E+1"
    model = read_model(file(text))
    assert model.scopes == [(), (0,), (0,)]
    assert [table.tolist() for table in model.tables] == [2.5, [0, 0.001], [0.5, 50]]


def test_reads_seventy_one_state_variables_in_a_scope(file):
    model = read_model(file(f"MARKOV 71 2 {'1 ' * 70} 1 71 {' '.join(map(str, range(71)))} 2 1 3"))
    assert (model.scopes, model.tables[0].tolist()) == ([(0,)], [1, 3])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file ends before the word MARKOV"),
        (b"\xff\x00", "expected the word MARKOV or BAYES"),
        ("MARKOV 2000000000 2", "ends before the number of states of variable 1"),
        ("MARKOV " + "9" * 5000, "expected the number of variables"),
        ("MARKOV 1\n0", "line 2: expected the number of states of variable 0, but found '0'"),
        ("MARKOV 1 2 1\n\n1 1", "line 3: expected a variable of scope 0.*from 0 to 0"),
        ("MARKOV 2 2 2 1 2 1 1", "has a variable twice"),
        ("MARKOV 1 2 1 1 0 3 1 1 1", "whose scope has 2 states"),
        ("MARKOV 1 2000000000 1 1 0 2000000000 1", "ends before a weight of table 0"),
        ("MARKOV 1 2 1 1 0 2\n-1\n1", "line 2: .* found '-1'.*not logs"),
        ("MARKOV 1 2 1 1 0 2 1 x", "found 'x'"),
        ("MARKOV 1 2 1 1 0 2 1 inf", "found 'inf'"),
        ("MARKOV 1 2 1 1 0 2 1 1\n7", "line 2: expected the end of the file"),
        (gzip.compress(b"MARKOV 1 2 0")[:-6], "Cannot read"),
    ],
    ids=range(14),
)
def test_names_the_fault_in_a_model(file, content, message):
    with pytest.raises(DataError, match=message):
        read_model(file(content))


def test_refuses_a_missing_file_and_one_past_the_memory_budget(file, tmp_path):
    with pytest.raises(DataError, match="Cannot read"):
        read_model(tmp_path / "absent.uai")
    with limits(max_memory="1MB"), pytest.raises(LimitError):
        read_model(file(gzip.compress(b"1 " * 10**6)))


@pytest.mark.parametrize(
    ("text", "given"),
    [("", {}), ("0", {}), ("1 0", {}), ("1 0 1", {0: 1}), ("1 1 0 1", {0: 1}), ("2 1 2 0 0", {0: 0, 1: 2})],
)
def test_reads_both_forms_of_evidence(file, text, given):
    assert read_evidence(file(text), [2, 3]) == given


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 0", "expected a variable"),
        ("1 0 2", "a state of variable 0"),
        ("2 0 0 0 1", "both 0 and 1"),
        ("2 0 0", "ends before"),
        ("2 0 1 1", "one sample"),
        ("2 1 1 1 1 0 0", "one sample"),
    ],
)
def test_names_the_fault_in_evidence(file, text, message):
    with pytest.raises(DataError, match=message):
        read_evidence(file(text), [2, 3])


def test_a_written_model_reads_back_exactly(file):
    tables, stream = [np.random.default_rng(0).random((2, 3)).T ** 99, np.array(2.0)], io.StringIO()
    write_model(stream, np.array([2, 3]), [(1, 0), ()], tables)
    model = read_model(file(stream.getvalue()))
    assert model.scopes == [(1, 0), ()]
    assert all(map(np.array_equal, model.tables, tables, strict=True))


def test_results():
    assert format_pr(np.log(1000)) == "PR\n3\n"
    assert format_mar([np.array([0.25, 0.75]), [1.0]]) == "MAR\n2 2 0.25 0.75 1 1\n"
    assert format_mpe(np.array([1, 0, 2])) == "MPE\n3 1 0 2\n"
