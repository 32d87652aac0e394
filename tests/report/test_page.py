"""The report and the notebook view, and the commands that show a fit."""

import csv
import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest
from typer.testing import CliRunner

import mrfdsl
from mrfdsl.cli.shell import app

MARKUP = "<script>alert(1)</script>"
SOURCE = f"""# </pre><b>bold</b>
var a: {{"{MARKUP}", plain}}
var b: bit
param g, h, J
clique (a): g * (a == "{MARKUP}")
clique (b): h * b
"""
LINK = 'clique (a, b): J * b * (a == "plain")'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def check(self, pictures):
        assert not {"script", "b", "link", "iframe"} & {tag for tag, _ in self.tags}
        sources = [own[key] for _, own in self.tags for key in ("src", "href") if key in own]
        assert len(sources) == pictures and all(s.startswith("data:image/png;base64,iVBOR") for s in sources)
        assert ("math", {"displaystyle": "true"}) in self.tags and MARKUP in self.text


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    data = {"a": [MARKUP, MARKUP, "plain", "plain"], "b": [0, 1, 0, 1]}
    for name, source in (("small", SOURCE.replace("h, J", "h")), ("large", SOURCE + LINK)):
        mrfdsl.parse(source).fit(data, weights=[40, 10, 20, 30]).save(folder / f"{name}.fit")
    run("report", folder / "large.fit", "-o", folder / "report.html")
    return folder


def test_the_page_is_self_contained_and_text_stays_text(folder):
    page = Page((folder / "report.html").read_text("utf-8"))
    page.check(pictures=6)
    assert "</pre><b>bold</b>" in page.text
    assert "1.79176" in page.text  # ln(40 × 30 / (10 × 20))


def test_a_browser_reads_the_page(folder, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("needs chromium on PATH")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update", f"--user-data-dir={tmp_path}"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
    ]
    command = [browser, *flags, "--enable-logging=stderr", "--dump-dom", (folder / "report.html").as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    Page(done.stdout).check(pictures=6)
    assert "Content Security Policy" not in done.stderr


def test_models_families_and_fits_show_themselves_in_a_notebook(folder):
    fit, model = mrfdsl.load(folder / "large.fit"), mrfdsl.parse(SOURCE + LINK)
    for shown, summary in ((model, "param g"), (model.compile(), "3 features"), (fit, "deviance")):
        page = Page(shown._repr_html_())
        page.check(pictures=1)
        assert summary in page.text


def test_show_and_compare(folder):
    (edge,) = csv.DictReader(run("show", folder / "large.fit", "--edges").splitlines())
    assert (edge["a"], edge["b"], float(edge["strength"])) == ("a", "b", pytest.approx(1.791759))
    cells = list(csv.DictReader(run("show", folder / "small.fit", "--fitted").splitlines()))
    assert [float(cell["expected"]) for cell in cells] == pytest.approx([30, 20, 30, 20])
    fits = folder / "small.fit", folder / "large.fit"
    assert json.loads(run("compare", *fits, "--json"))["lr"] == [None, pytest.approx(17.260924)]
    assert "17.2609" in run("compare", *fits)


def test_plot_writes_the_format_that_its_name_asks_for(folder):
    for name, start in (("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")):
        run("plot", folder / "large.fit", "-o", folder / name)
        assert (folder / name).read_bytes().startswith(start)


def test_a_small_fit_imports_no_drawing_library():
    script = (
        "import sys, mrfdsl\n"
        "mrfdsl.parse('var a, b: bit\\nclique (a, b)').fit({'a': [0, 0, 1, 1], 'b': [0, 1, 0, 1]}).edges()\n"
        "print(sorted({'matplotlib', 'jinja2', 'networkx'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_formula_keeps_every_index_of_a_sum():
    model = mrfdsl.parse("var s[2, 3]: bit\nparam h\nclique (s[i, j]) for i in 2, j in 3: h * s[i, j]")
    assert "∑i=01∑j=02" in Page(model._repr_html_()).text
