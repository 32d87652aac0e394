"""Arrays as pixels: maps of weights, filters and samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from mrfdsl.data.coding import in_order
from mrfdsl.report.canvas import Picture, extent, label_axis, text

_MOST_FILTERS = 100
_MOST_ROWS = 40  # of a matrix that is too long and thin to show whole
_MOST_WRITTEN = 64  # cells that have room for their numbers
_GUTTER = "#9aa5b1"


@dataclass(frozen=True)
class Matrix:
    title: str
    values: np.ndarray
    rows: Sequence[Any]
    columns: Sequence[Any]

    def draw(self, axes: Any) -> None:
        values, title, labels = self.values, text(self.title, 50), [self.rows, self.columns]
        for along in (0, 1):
            if values.shape[along] > max(1000, 20 * values.shape[1 - along]):
                kept = _largest(np.moveaxis(values, along, 0), _MOST_ROWS)
                title += f": the {_MOST_ROWS} largest of {values.shape[along]:,}"
                values, labels[along] = values.take(kept, along), [labels[along][k] for k in kept]
        top, signed = extent(values), bool((values < 0).any())
        shown_top = _bulk(values) if max(values.shape) > 200 else top
        image = axes.imshow(
            values.clip(-top, top),
            cmap="RdBu" if signed else "Blues",
            vmin=-shown_top * signed,
            vmax=shown_top,
            interpolation="nearest" if max(values.shape) <= 800 else None,
            aspect="equal" if values.shape[0] == values.shape[1] else "auto",
        )
        axes.figure.colorbar(image, shrink=0.7, extend="neither" if shown_top == top else "both" if signed else "max")
        axes.set_title(title)
        label_axis(axes.yaxis, labels[0])
        label_axis(axes.xaxis, labels[1])
        for (row, column), value in np.ndenumerate(values) if max(values.shape) ** 2 <= _MOST_WRITTEN else ():
            colour = "white" if abs(value) > 0.6 * top else "black"
            axes.text(column, row, f"{value:.3g}" if value else "", color=colour, ha="center", va="center", size=8)


@dataclass(frozen=True)
class Filters:
    title: str
    values: np.ndarray  # [hidden unit, row, column]

    def draw(self, axes: Any) -> None:
        shown = self.values[_largest(self.values, _MOST_FILTERS)]
        top = _bulk(shown)
        axes.figure.colorbar(_mosaic(axes, shown, "RdBu", vmin=-top, vmax=top), shrink=0.7, extend="both")
        some = f"the {len(shown)} largest of " if len(shown) < len(self.values) else ""
        axes.set_title(f"{text(self.title)}: {some}{len(self.values):,} filters")


type Panel = Matrix | Filters


def _bulk(values: np.ndarray) -> float:
    """A colour limit that most of many weights are within, so that a few do not leave the rest blank."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return float(np.quantile(sizes, 0.99)) if len(sizes) else 1.0


def _largest(values: np.ndarray, most: int) -> np.ndarray:
    return np.argsort(-np.linalg.norm(values.reshape(len(values), -1), axis=1), kind="stable")[:most]


def _mosaic(axes: Any, images: np.ndarray, colours: str, **limits: float) -> Any:
    count, height, width = images.shape
    across = ceil(sqrt(count))
    down, gap = ceil(count / across), max(height // 28, 1)
    padded = np.full((down * across, height + gap, width + gap), np.nan)
    padded[:count, :height, :width] = images
    sheet = padded.reshape(down, across, height + gap, -1).swapaxes(1, 2).reshape(down * (height + gap), -1)
    axes.set(xticks=[], yticks=[])
    return axes.imshow(sheet[:-gap, :-gap], cmap=colormaps[colours].with_extremes(bad=_GUTTER), **limits)


def weights(panels: Sequence[Panel]) -> Figure:
    across = min(len(panels), 2)
    down = ceil(len(panels) / across)
    small = all(panel.values.size <= _MOST_WRITTEN for panel in panels)
    side = 4.6 if small else 6.6 if across == 1 else 5.2
    figure = Picture(1.15 * side * across, side * down)
    for place, panel in enumerate(panels, 1):
        panel.draw(figure.add_subplot(down, across, place))
    return figure


def tiles(title: str, images: np.ndarray) -> Figure:
    """Images `[sample, row, column]`, with the first level white."""
    figure = Picture(6.5, 6.8)
    axes = figure.subplots()
    _mosaic(axes, images, "Greys", vmin=min(images.min(), 0))
    axes.set_title(text(title, 50))
    return figure


def raster(names: Sequence[str], labels: np.ndarray, real_names: Sequence[str], reals: np.ndarray) -> Figure:
    """A row for each sample, from `labels[variable, sample]` and from `reals`, which are standardised."""
    widths = [count for count in (len(names), len(real_names)) if count]
    figure = Picture(min(4.5 + 0.2 * sum(widths), 11), 5.5)
    figure.suptitle("Samples")
    ratios = [max(width, sum(widths) / 3) for width in widths]
    panels = figure.subplots(1, len(widths), squeeze=False, sharey=True, width_ratios=ratios)[0]
    panels[0].set(ylabel="one sample a row", yticks=[])
    if names:
        levels = in_order(set(labels.ravel().tolist()))
        codes = np.vectorize({label: code for code, label in enumerate(levels)}.get)(labels.T)
        ordered = len(levels) <= 2 or not isinstance(levels[-1], str)
        colours = colormaps["Blues" if ordered else "turbo"](np.linspace(0.08, 0.92, len(levels)))
        image = panels[0].imshow(
            codes, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(levels) - 0.5, aspect="auto", interpolation="none"
        )
        label_axis(figure.colorbar(image, shrink=min(0.15 + 0.04 * len(levels), 1)).ax.yaxis, levels)
        label_axis(panels[0].xaxis, names)
    if real_names:
        scores = (reals.T - reals.mean(1)) / np.maximum(reals.std(1), np.finfo(float).tiny)
        image = panels[-1].imshow(scores, cmap="RdBu", vmin=-3, vmax=3, aspect="auto", interpolation="none")
        figure.colorbar(image, shrink=0.6, label="standard deviations from the mean")
        label_axis(panels[-1].xaxis, real_names)
    return figure
