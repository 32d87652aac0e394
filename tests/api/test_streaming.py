"""Data in chunks gives the fit of the same data read at once."""

import gzip

import numpy as np
import pandas as pd
import pytest

import mrfdsl
from mrfdsl.api import streaming

PAIRS = "set Item = columns\nvar x[Item]: {}\nclique (x[i], x[j]) for i, j in pairs(Item) with l2(1)"
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    (RNG.random((6000, 9)) < RNG.random((6000, 1))).astype(int), columns=list("abcdefghi")
).sort_values("a")


@pytest.fixture(params=["held", "on disk"])
def room(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(streaming, "_MOST_HELD", 0)


def folder(path, table, suffix=".parquet"):
    for k in range(3):
        part = table.iloc[k * len(table) // 3 : (k + 1) * len(table) // 3]
        part = part[table.columns[::-1]] if k == 1 else part
        if suffix == ".parquet":
            part.to_parquet(path / f"part{k}{suffix}", row_group_size=900)
        else:
            part.to_csv(path / f"part{k}{suffix}", index=False)
    (path / "_SUCCESS").touch()
    return path


@pytest.mark.parametrize("suffix", [".parquet", ".csv.gz"])
@pytest.mark.parametrize("learner", ["auto", "pseudolikelihood", "score-matching"])
def test_a_folder_gives_the_same_optimum(tmp_path, room, learner, suffix):
    model = mrfdsl.parse(PAIRS.format("bit"))
    whole, chunked = model.fit(TABLE, learner), model.fit(folder(tmp_path, TABLE, suffix), learner)
    assert (chunked.rows, chunked.learner, chunked.objective) == (6000, whole.learner, pytest.approx(whole.objective))
    assert chunked.theta == pytest.approx(whole.theta, abs=1e-4)


@pytest.mark.parametrize("learner", ["pcd", "cd"])
def test_chains_see_all_of_sorted_data(tmp_path, room, learner):
    model = mrfdsl.parse(PAIRS.format("bit"))
    chunked = model.fit(str(folder(tmp_path, TABLE) / "part*"), learner, seed=0)
    assert chunked.log_prob(TABLE).mean() > model.fit(TABLE).log_likelihood - 0.01


def test_levels_weights_and_gaps_of_later_chunks_count(tmp_path, room):
    table = TABLE[list("abc")].astype(float).assign(n=RNG.integers(0, 3, 6000))
    table.iloc[-50:, 1], table.iloc[2500:2600, 2] = 7, np.nan
    model = mrfdsl.parse(PAIRS.format("levels"))
    whole, chunked = model.fit(table, weights="n"), model.fit(folder(tmp_path, table), weights="n")
    assert (chunked.family.features, chunked.examples) == (whole.family.features, whole.examples)
    assert chunked.objective == pytest.approx(whole.objective)


def test_a_crf_has_the_seen_entries_of_all_its_files(tmp_path, room):
    table = pd.DataFrame(
        {"s": np.arange(600) // 5, "word": RNG.integers(0, 150, 600), "tag": RNG.choice(list("ABC"), 600)}
    )
    model = mrfdsl.parse(
        "set T = rows\nvar tag[T]: levels\ninput word[T]: levels\n"
        "clique (word[t], tag[t]) for t in T with shared, seen, l2(1)"
    )
    whole, chunked = model.fit(table, group="s"), model.fit(folder(tmp_path, table), group="s")
    assert (chunked.family.features, chunked.objective) == (whole.family.features, pytest.approx(whole.objective))


def test_a_file_past_the_budget_is_cut_and_keeps_its_line_numbers(tmp_path):
    text = "A title\n\n" + pd.concat([TABLE] * 4).assign(note='two\n"lines"').to_csv(index=False)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(text.encode(), 0))
    model, options = mrfdsl.parse(PAIRS.format("bit")), {"drop": "note", "max_memory": "8MB"}
    chunked = model.fit(tmp_path / "big.csv.gz", **options)
    assert "chunks" in chunked.notes[0]
    assert chunked.objective == pytest.approx(model.fit(TABLE, weights=np.full(6000, 4)).objective)
    (tmp_path / "bad.csv").write_text(
        pd.concat([TABLE] * 6).assign(note=0).to_csv(index=False) + "0,0,0,5,0,0,0,0,0,0\n"
    )
    with pytest.raises(mrfdsl.DataError, match="line 36002"):
        model.fit(tmp_path / "bad.csv", **options)


def test_what_needs_all_the_rows_at_hand_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_MOST_HELD", 0)
    with pytest.raises(mrfdsl.OptionError, match="memory"):
        mrfdsl.parse(PAIRS.format("bit")).fit(folder(tmp_path, TABLE), bootstrap=10)
