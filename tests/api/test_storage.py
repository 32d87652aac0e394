import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from fixtures.kinds import KINDS
from hypothesis import given
from hypothesis import strategies as st

import mrfdsl

FIXTURES = Path(__file__).parents[1] / "fixtures"
COUNTS = FIXTURES / "v1" / "counts.fit"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.fit")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_the_fits_of_every_release_open_whole(path):
    fit, answers = mrfdsl.load(path), json.loads(path.with_name("answers.json").read_text())[path.stem]
    assert fit.log_prob(KINDS[path.stem][2]) == pytest.approx(answers["log_prob"], abs=1e-8)
    assert (fit.record, list(fit.findings)) == (answers["record"], answers["findings"])
    assert fit.learner in fit.summary()


@pytest.mark.parametrize("name", KINDS)
def test_saving_and_pickling_lose_nothing(name, tmp_path):
    text, values, data, options = KINDS[name]
    fit = mrfdsl.parse(text, **values).fit(data, seed=1, **options)
    fit.save(tmp_path / "a.fit")
    for copy in (mrfdsl.load(tmp_path / "a.fit"), pickle.loads(pickle.dumps(fit))):
        assert (copy.summary(), copy.history, copy.family.features) == (fit.summary(), fit.history, fit.family.features)
        np.testing.assert_equal(copy.params, fit.params)
        np.testing.assert_equal(dict(copy.findings), dict(fit.findings))
        assert copy.log_prob(data) == pytest.approx(fit.log_prob(data), abs=1e-12)


def altered(path, change):
    with zipfile.ZipFile(COUNTS) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, change(name, source.read(name)))
    return path


def test_newer_and_foreign_files_are_refused(tmp_path):
    with pytest.raises(mrfdsl.DataError, match=r"version 99.*Upgrade"):
        mrfdsl.load(
            altered(tmp_path / "new.fit", lambda _, content: content.replace(b'"version": 1', b'"version": 99'))
        )
    np.savez(tmp_path / "arrays.npz", x=[1])
    with pytest.raises(mrfdsl.DataError, match="not a fit file"):
        mrfdsl.load(tmp_path / "arrays.npz")


def test_a_record_that_lacks_an_entry_is_refused_on_opening(tmp_path):
    with pytest.raises(mrfdsl.DataError, match="damaged"):
        mrfdsl.load(altered(tmp_path / "a.fit", lambda _, content: content.replace(b'"seconds"', b'"secnods"')))


@pytest.mark.parametrize("keys", [[0.0, 1.0], [1, 0], [0, 99]])
def test_keys_that_name_no_entries_are_refused_on_opening(tmp_path, keys):
    fit = mrfdsl.parse("var a: 3\nclique (a) with seen, l2(1)").fit({"a": [0, 1, 1]})
    fit.family.compiled.parameters["clique1"].__dict__["keys"] = np.array(keys)
    fit.save(tmp_path / "a.fit")
    with pytest.raises(mrfdsl.DataError, match="damaged"):
        mrfdsl.load(tmp_path / "a.fit")


def test_a_pickle_inside_is_never_loaded(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    np.save(payload := io.BytesIO(), np.array([Touches()]))
    with pytest.raises(mrfdsl.DataError, match="damaged"):
        mrfdsl.load(
            altered(
                tmp_path / "bad.fit", lambda name, content: payload.getvalue() if name.endswith(".npy") else content
            )
        )
    assert not (tmp_path / "ran").exists()


@given(st.integers(0, 10**6), st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, cut):
    content, path = bytearray(COUNTS.read_bytes()), tmp_path_factory.mktemp("damage") / "a.fit"
    content[place % len(content)] ^= 0x55
    path.write_bytes(content[: place % len(content)] if cut else content)
    try:
        assert (mrfdsl.load(path).theta == mrfdsl.load(COUNTS).theta).all()
    except mrfdsl.Error as error:
        assert "a.fit" in str(error)
