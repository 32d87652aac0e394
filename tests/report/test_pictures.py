"""The figures hold what they claim to show."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest

import mrfdsl

ISING = """const N = 3
var x[N]: bit
param J[pairs(N)]
clique (x[i], x[j]) for i, j in pairs(N): J[i, j] * x[i] * x[j]"""
AWKWARD = ["$x^$", r"$\nonsense{$", r"a\$b", "名前"]


@pytest.fixture(scope="module")
def fit():
    model = mrfdsl.parse("set C = columns\nvar x[C]: levels\nclique (x[i], x[j]) for i, j in pairs(C) with l2(1)")
    draws = np.random.default_rng(0).choice(["$1$", "$2_$"], (4, 60))
    return model.fit(dict(zip(AWKWARD, draws, strict=True)))


def texts(figure):
    return [own.get_text() for own in figure.findobj(matplotlib.text.Text)]


@pytest.mark.parametrize("kind", ["graph", "network", "weights", "samples"])
def test_dollars_stay_text(fit, kind, tmp_path):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        fit.plot(kind, tmp_path / "plot.svg")
    written = "\n".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())
    assert all(name in written for name in AWKWARD)


def test_curves_and_moments_are_the_fits_own(fit):
    assert fit.plot("training").axes[0].lines[0].get_ydata().tolist() == [e["objective"] for e in fit.history]
    points, moments = fit.plot("moments").axes[0].collections[0].get_offsets(), fit.moments()
    assert np.allclose(points.T, [moments["data"], moments["model"]])


def test_the_path_marks_its_choice(fit):
    path = {"strength": [4, 2, 1], "criterion": [9, 7, 8], "nonzero": [0, 1, 3]}
    figure = replace(fit, findings={"path": {**path, "criterion_name": "EBIC", "chosen": 1}}).plot("path")
    curve, choice = figure.axes[0].lines
    assert (curve.get_ydata().tolist(), choice.get_xdata()[0]) == ([9, 7, 8], 2)


def test_the_network_has_signs_for_colours_and_sizes_for_widths():
    figure = mrfdsl.parse(ISING).at(J=[[0, 1, 0], [1, 0, -2], [0, -2, 0]]).plot("network")
    lines = figure.axes[0].collections[0]
    (weak, strong), (thin, thick) = lines.get_colors(), lines.get_linewidths()
    assert weak[2] > weak[0] and strong[0] > strong[2] and thick > 1.5 * thin


def test_500_variables_get_a_template_and_only_the_strongest_edges():
    model = mrfdsl.parse(ISING, N=500).at()
    model = replace(model, theta=np.random.default_rng(0).normal(size=len(model.theta)))
    assert "x × 500" in texts(model.plot("graph"))
    assert "Network: the 500 strongest of 124,750 edges" in texts(network := model.plot("network"))
    assert len(network.axes[0].texts) <= 20
    assert np.array_equal(model.plot("weights").axes[0].images[0].get_array(), model.params["J"])


def test_filters_are_the_columns_of_the_weights_largest_first():
    source = "var v[36]: bit\nhidden h[2]: bit\nparam W[36, 2]\n"
    model = mrfdsl.parse(source + "clique (v[i], h[j]) for i in 36, j in 2: W[i, j] * v[i] * h[j]")
    weights = np.arange(36)[:, None] * [1, -2]
    sheet = model.at(W=weights).plot("weights").axes[0].images[0].get_array()
    assert np.array_equal(sheet[:, :6].ravel(), weights[:, 1])
    assert np.array_equal(sheet[:, 7:].ravel(), weights[:, 0])


def test_samples_of_a_grid_are_images():
    model = mrfdsl.parse("var s[2, 3]: bit\nclique (s[i, j]) for i in 2, j in 3: 50 * (2 * i - 1) * s[i, j]")
    assert model.plot("samples").axes[0].images[0].get_array()[:2, :3].tolist() == [[0, 0, 0], [1, 1, 1]]


def test_a_model_that_needs_data_shows_its_template():
    model = mrfdsl.parse("set C = columns\nvar x[C]: bit\nclique own (x[i]) for i in C")
    assert {"Template graph", "own", "x"} <= set(texts(model.plot()))
    assert {"Factor graph", "x[a]"} <= set(texts(model.plot(data={"a": [0, 1], "b": [1, 0]})))


@pytest.mark.parametrize(
    ("kind", "name", "message"),
    [
        ("netwrok", "a.png", "Did you mean 'network'?"),
        ("graph", "a.doc", "png, svg, pdf"),
        ("graph", "absent/a.png", "folder is missing"),
        ("training", "a.png", "Only a fit"),
        ("path", "a.png", "`auto` penalty"),
        ("moments", "a.png", "Pass the data"),
    ],
)
def test_mistakes_are_named_and_leave_no_file(kind, name, message, tmp_path):
    with pytest.raises(mrfdsl.Error, match=re.escape(message)):
        mrfdsl.parse(ISING).plot(kind, tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("source", ["var a: bit", "var a: bit\nclique (a)", "var a, b, c: bit"])
def test_graphs_with_few_or_no_links_are_drawn(source, tmp_path):
    assert "a" in texts(mrfdsl.parse(source).plot("graph", tmp_path / "graph.png"))
