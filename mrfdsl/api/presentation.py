"""The methods that show a distribution or a fit. Their workings load on first use."""

import os
from typing import Any

lazy from matplotlib.figure import Figure

from mrfdsl.api.options import limited
lazy from mrfdsl.api import goodness, pages, pictures, view
lazy from mrfdsl.api.view import View
lazy from mrfdsl.data import Columns


class Shown:
    """What every `Distribution` can show. `data` supplies inputs and sizes, and its first example is used."""

    @limited
    def edges(self: Any, apc: bool = False, data: Any = None, **options: Any) -> Columns:
        """The columns `a`, `b` and `strength`, and `inclusion` after a bootstrap: strongest first, no zeros.

        With `apc`, the strengths are absolute values less their average product.
        """
        return View(self, data, options).edges(apc)

    @limited
    def plot(
        self: Any,
        kind: str | None = None,
        path: str | os.PathLike[str] | None = None,
        data: Any = None,
        apc: bool = False,
        **options: Any,
    ) -> Figure:
        """A Matplotlib figure, which is also written to `path` if that is given.

        The kinds are graph, network, weights, training, moments, samples and path.
        """
        return pictures.plot(view.View(self, data, options), kind, path, apc)

    def _repr_html_(self: Any) -> str:
        return pages.card(self.family.compiled.binding, self.family, self)


class Judged:
    """What a `Fit` can say of how well it fits. With `data`, that takes the place of the training data."""

    @limited
    def fitted(self: Any, data: Any = None, **options: Any) -> Columns:
        """Each cell of the table: its levels, `observed`, `expected` and Pearson's `residual`."""
        return goodness.fitted(view.View(self, data, options))

    @limited
    def moments(self: Any, data: Any = None, **options: Any) -> Columns:
        """The columns `name`, `data` and `model`: the mean of each feature, or of a spread of many."""
        return goodness.moments(view.View(self, data, options))

    @limited
    def report(self: Any, path: str | os.PathLike[str], data: Any = None, **options: Any) -> None:
        """Write one self-contained HTML page."""
        pages.report(view.View(self, data, options), path)
