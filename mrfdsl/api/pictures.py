"""What goes into each kind of plot. `mrfdsl.report` draws it."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import isqrt, prod
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mrfdsl.api import goodness, observed
from mrfdsl.api.files import replacing, require_writable
from mrfdsl.api.fit import Fit
from mrfdsl.api.view import View
from mrfdsl.compiler.edges import signed_edges
from mrfdsl.compiler.parameters import Parameter
from mrfdsl.errors import Error, OptionError, listing, suggestion
from mrfdsl.graph import views
from mrfdsl.graph.binding import Binding
from mrfdsl.graph.grounding import Ground
from mrfdsl.language.syntax import ParamDecl
from mrfdsl.report import canvas, charts, graphs, images

KINDS = ("graph", "network", "weights", "training", "moments", "samples", "path")
_MOST_GROUND_NODES = 80
_MOST_PANELS = 4
_MOST_BARS = 40
_MOST_PIXELS = 800  # along a side of a map
_SMALLEST_SQUARE = 36  # below this, a square number of variables is more likely chance than an image


def plot(view: View, kind: str | None, path: str | os.PathLike[str] | None, apc: bool = False) -> Figure:
    if kind is not None and kind not in KINDS:
        raise OptionError(f"There is no plot '{kind}'. The kinds are {listing(KINDS)}.{suggestion(kind, KINDS)}")
    if apc and kind not in (None, "network", "weights"):
        raise OptionError("--apc corrects edges, so it goes with the plots network and weights.")
    drawings: dict[str, Callable[[], Figure]] = {
        "graph": lambda: graph(view.binding, lambda: view.ground),
        "network": lambda: _network(view, apc),
        "weights": lambda: _weights(view, apc),
        "training": lambda: _training(view),
        "moments": lambda: charts.moments(goodness.moments(view)),
        "samples": lambda: _samples(view),
        "path": lambda: _path(view),
    }

    def draw() -> Figure:
        view.answers.clear()
        figure = drawings[kind or ("weights" if apc else default_kind(view))]()
        if not all(answer.reliable for answer in view.answers):
            figure.supxlabel(goodness.UNRELIABLE, color=canvas.RED, size=9)
        return figure

    return written(draw, path, view.inputs)


def written(draw: Callable[[], Figure], path: str | os.PathLike[str] | None, inputs: Iterable[Any]) -> Figure:
    if path is None:
        return draw()
    path = Path(path)
    if (form := path.suffix.lower()[1:]) not in canvas.FORMATS:
        raise OptionError(f"Cannot tell a format from '{path.name}'. End the name in one of {listing(canvas.FORMATS)}.")
    require_writable(path, inputs)
    figure = draw()
    with replacing(path) as stream:
        stream.write(canvas.encoded(figure, form))
    return figure


def default_kind(view: View) -> str:
    """The graph of what was not fitted; the network of a few observed variables; else the weights."""
    if not isinstance(view.shown, Fit) or not len(view.shown.theta):
        return "graph"
    if view.binding.conditional or view.binding.declared("hidden") or view.ground.count > graphs.MOST_ON_RING:
        return "weights"
    return "network" if len(view.strengths(False)[2]) else "weights"


def graph(binding: Binding, grounded: Callable[[], Ground] | None = None) -> Figure:
    """The factor graph; or the template, if that is too large or needs data that is not there."""
    counts = {}
    with suppress(Error):
        ground = grounded() if grounded else Ground.first(binding)
        counts = {name: placed.span.stop - placed.span.start for name, placed in ground.arrays.items()}
        counts |= {cliques.statement.name: len(cliques.scopes) for cliques in ground.cliques}
        if 0 < sum(counts.values()) <= _MOST_GROUND_NODES:
            return graphs.factors(views.factor_graph(ground))
    return graphs.template(views.template_graph(binding.program), counts)


def _names(ground: Ground) -> list[str]:
    """The variables' names, as just their labels if there is only one array with indices."""
    names, indexed = ground.names, sum(bool(placed.array.axes) for placed in ground.arrays.values())
    return [name.partition("[")[2][:-1] or name for name in names] if indexed == 1 else names


def _network(view: View, apc: bool) -> Figure:
    ground, (pairs, strength, order) = view.ground, view.strengths(apc)
    order = order[strength[order] > 0] if apc else order
    shapes = [placed.array.shape() for placed in ground.arrays.values()]
    grid = shapes[0] if len(shapes) == 1 and len(shapes[0]) == 2 and len(order) <= 4 * ground.count else None
    signed = signed_edges(view.structure)[order] & (not apc)
    return graphs.network(_names(ground), pairs[order], strength[order], signed, grid)


def _weights(view: View, apc: bool) -> Figure:
    """Declared matrices and shared tables as they are, other tables by their edges, and else the entries."""
    parameters = [p for p in view.shown.family.compiled.parameters.values() if p.size and not apc]
    whole = [p for p in parameters if isinstance(p.node, ParamDecl) or p.options.shared]
    panels = [panel for parameter in whole if (panel := _panel(view, parameter))]
    if apc or not parameters or (len(whole) < len(parameters) and not view.binding.conditional):
        panels = _contacts(view, apc) + panels
    if panels:
        return images.weights(panels[:_MOST_PANELS])
    if not parameters:
        raise OptionError("This model has no edges or weights to draw. Plot its graph instead.")
    theta = view.shown.theta
    largest = np.sort(np.argsort(-np.abs(theta), kind="stable")[:_MOST_BARS])
    return charts.bars(goodness.feature_names(view, largest), theta[largest], len(theta))


def _panel(view: View, parameter: Parameter) -> images.Panel | None:
    shape = parameter.shown_shape
    if len(shape) < 2 or prod(shape) > 10**8:
        return None
    layers = [view.binding.array(d.name).shape() for d in view.binding.declared("hidden")]
    for units in layers if len(parameter.axes) == len(shape) and shape not in layers else ():
        for turn in (len(units), 0) if units else ():  # the units are the last axes, or the first
            order = np.roll(range(len(shape)), turn)
            turned = tuple(shape[axis] for axis in order)
            if turned[: len(units)] == units and (image := _image_shape(turned[len(units) :])):
                weights = parameter.shown(view.shown.theta).transpose(order)
                return images.Filters(parameter.name, weights.reshape(-1, *image))
    if len(shape) > 2:
        return None
    labels = (
        [alphabet.labels.tolist() for alphabet in parameter.axes[0].alphabets]
        if len(parameter.axes) == 1
        else [[",".join(map(str, element)) for element in axis.elements] for axis in parameter.axes]
    )
    return images.Matrix(parameter.name, parameter.shown(view.shown.theta), *labels)


def _image_shape(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    if len(shape) == 1 and shape[0] >= _SMALLEST_SQUARE and isqrt(shape[0]) ** 2 == shape[0]:
        return (isqrt(shape[0]),) * 2
    return shape if len(shape) == 2 and min(shape) > 1 else None


def _contacts(view: View, apc: bool) -> list[images.Panel]:
    """The edges as a symmetric matrix, or its one block if they all run between two arrays.

    Where variables share a pixel, it shows their strongest edge.
    """
    (pairs, strength, order), names = view.strengths(apc), _names(view.ground)
    step = -(-len(names) // _MOST_PIXELS) or 1
    labels = np.array(names[::step], object)
    values, weakest_first = np.zeros((len(labels),) * 2), order[::-1]
    a, b = pairs[weakest_first].T // step
    values[a, b] = values[b, a] = strength[weakest_first].clip(0 if apc else None)
    title = "Edge strengths" + ", less their average product" * apc
    rows, columns = (np.unique(ends) for ends in pairs.T // step)
    if not len(pairs):
        return []
    if rows.max() >= columns.min() or len(view.ground.arrays) != 2 or len(pairs) == 1:
        rows = columns = np.arange(len(labels))
    return [images.Matrix(title, values[np.ix_(rows, columns)], labels[rows].tolist(), labels[columns].tolist())]


def _training(view: View) -> Figure:
    if not isinstance(view.shown, Fit) or not view.shown.history:
        raise OptionError("Only a fit has a training curve. Fit the model first.")
    return charts.training(view.shown.history, view.shown.record["learner"])


def _path(view: View) -> Figure:
    if "path" not in view.findings:
        raise OptionError("Only a fit with an `auto` penalty, such as l1(auto), has a path.")
    return charts.path(view.findings["path"])


def _samples(view: View) -> Figure:
    """Images of the largest observed array, if it is a grid or a square; else a row for each sample."""
    ground, discrete = view.ground, view.structure.layout.discrete
    arrays = [placed for placed in ground.arrays.values() if not placed.hidden]
    if not (variables := observed.visible(ground)).size:
        raise OptionError("This model has no observed variables to draw.")
    largest = max(arrays, key=lambda placed: placed.span.stop - placed.span.start)
    shape, domains = largest.array.shape(), largest.array.domains
    flat_and_categorical = len(shape) == 1 and domains and domains.counts.max() > 2
    if not flat_and_categorical and (image := _image_shape(shape)):
        state = view.draw(36 if prod(image) <= 1024 else 9)
        values = np.vstack([state.codes, state.reals])[largest.span].T.reshape(-1, *image)
        return images.tiles(f"Samples of {largest.array.name}", values)
    names = np.array(_names(ground), object)
    if variables.min() >= discrete and len(variables) <= charts.MOST_SCATTERED:
        return charts.scatters(names[variables].tolist(), view.draw(1000).reals[variables - discrete])
    state, coded, real = view.draw(40), variables[variables < discrete], variables[variables >= discrete]
    labels = np.array([np.array(ground.labels(v), object)[state.codes[v]] for v in coded.tolist()], object)
    return images.raster(names[coded].tolist(), labels, names[real].tolist(), state.reals[real - discrete])
