"""The manual's Python blocks and the examples run as written, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

import mrfdsl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = {
    "contacts": "base[9]  base[20]",
    "denoise": "fitted field:       0.9",
    "gaussian": "0.5",
    "magnet": "0.43",
    "questionnaire": "answer[panic]",
    "rbm": "exactly",
    "survey": "0.628",
    "tagger": "New/B Plymouth/I",
}


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, elsewhere):
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    for block in blocks(page, "(?:text|mrf)?"):
        if re.search(r"^var ", block, re.M):
            assert mrfdsl.parse(block).graph
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_example(name, elsewhere, capsys):
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert SCRIPTS[name] in capsys.readouterr().out


def test_cd_leaves_mass_far_from_the_data_and_pcd_does_not(capsys):
    runpy.run_path(str(ROOT / "examples" / "spurious_modes.py"))
    cd, pcd = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[1:])
    assert cd > 5 * pcd
