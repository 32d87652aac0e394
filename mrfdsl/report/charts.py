"""Curves, scatters and bars."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mrfdsl.report.canvas import BLUE, GREY, RED, Picture, extent, label_axis, text

MOST_SCATTERED = 6
_CURVES = {"objective": "objective", "gradient_norm": "size of the gradient", "validation": "held-out score"}


def _plain(axes: Any) -> Any:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.set_axisbelow(True)
    return axes


def training(history: Sequence[Mapping[str, Any]], learner: str) -> Figure:
    """A panel for each figure that the learner recorded."""
    curves = {key: [(e["iteration"], e[key]) for e in history if e.get(key) is not None] for key in _CURVES}
    curves = {key: points for key, points in curves.items() if points} or {"objective": []}
    figure = Picture(max(3.7 * len(curves), 5.5), 3.4)
    figure.suptitle(f"Training by {text(learner)}")
    for axes, (key, points) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        steps, values = np.array(points, float).reshape(-1, 2).T
        _plain(axes).plot(steps, values, color=BLUE, marker="o" * (len(steps) < 40), markersize=3)
        axes.set(xlabel="iteration", ylabel=_CURVES[key])
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        if key == "gradient_norm" and values.max() > 10 * values.min() and values.max() > 0:
            axes.set_yscale("log", nonpositive="mask")
    return figure


def path(found: Mapping[str, Any]) -> Figure:
    """The criterion and the count of non-zero parameters, against the strength of the penalty."""
    figure, chosen = Picture(8, 3.4), found["strength"][found["chosen"]]
    figure.suptitle(f"Penalty path: {text(found['criterion_name'])} chose {chosen:.4g}")
    titles = {"criterion": text(found["criterion_name"]), "nonzero": "non-zero parameters"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        _plain(axes).plot(found["strength"], np.array(found[key], float), "o-", color=BLUE, markersize=3)
        axes.axvline(chosen, color=RED, linestyle="--", linewidth=1)
        axes.set(xlabel="strength of the penalty", ylabel=title, xscale="log")
        decades = np.ptp(np.log10(axes.get_xlim()))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    return figure


def moments(columns: Mapping[str, np.ndarray]) -> Figure:
    """The model's against the data's. The caption names the one that is furthest from the diagonal."""
    figure, data, model = Picture(5.5, 5.7), columns["data"], columns["model"]
    axes, gaps = _plain(figure.subplots()), np.nan_to_num(np.abs(data - model))
    figure.suptitle(f"{len(data):,} moments: model against data")
    few = len(data) < 300
    axes.scatter(data, model, s=24 if few else 6, color=BLUE, alpha=0.8 if few else 0.4, linewidths=0)
    low, high = min(axes.get_xlim() + axes.get_ylim()), max(axes.get_xlim() + axes.get_ylim())
    axes.plot([low, high], [low, high], color=GREY, linewidth=0.8, zorder=0.9)
    axes.set(xlabel="mean in the data", ylabel="mean under the model", xlim=(low, high), ylim=(low, high))
    if len(gaps) and gaps.max() > 1e-4 * extent(data):
        worst = gaps.argmax()
        axes.scatter(data[worst], model[worst], s=80, facecolors="none", edgecolors=RED)
        axes.set_title(f"largest gap: {gaps[worst]:.2g}, at {text(columns['name'][worst], 40)}", fontsize=9, color=RED)
    return figure


def bars(names: Any, values: np.ndarray, total: int) -> Figure:
    figure = Picture(6, 1.3 + 0.22 * len(values))
    axes = _plain(figure.subplots())
    axes.barh(range(len(values)), values, color=np.where(values < 0, RED, BLUE).tolist())
    label_axis(axes.yaxis, names)
    axes.invert_yaxis()
    axes.set_title("Weights" if len(values) == total else f"The {len(values)} largest of {total:,} weights")
    return figure


def scatters(names: Sequence[str], values: np.ndarray) -> Figure:
    """Each pair of the real variables `values[variable, sample]`, with histograms on the diagonal."""
    count = len(names)
    figure = Picture(*[max(4.5, 1.5 * count)] * 2)
    figure.suptitle(f"{values.shape[1]:,} samples")
    for (row, column), axes in np.ndenumerate(figure.subplots(count, count, squeeze=False, sharex="col")):
        _plain(axes).set_visible(column <= row)
        if row == column:
            axes.hist(values[row], 30, color=BLUE)
            axes.set_yticks([])
        else:
            axes.scatter(values[column], values[row], s=3, color=BLUE, alpha=0.4, linewidths=0)
        axes.set(xlabel=text(names[column]), ylabel=text(names[row]) if row else "")
        axes.label_outer()
    return figure
