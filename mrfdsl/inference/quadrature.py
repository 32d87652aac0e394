"""Integrals over up to three unknown real cells of each example, on a grid that finds the density by itself.

Along each axis x = centre + scale × sinh t, which serves heavy tails too, and t has Clenshaw-Curtis nodes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from mrfdsl.family.state import State
from mrfdsl.family.structure import Batch, Potentials
from mrfdsl.inference.diagnostics import normalised
from mrfdsl.inference.engine import Expectation, Want
from mrfdsl.inference.gaussian import ImproperError
from mrfdsl.inference.keys import Key
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.resources import spans

_SEARCHING, _FINAL = (0, 65, 33, 25), (0, 257, 129, 65)  # nodes along an axis, by the number of axes
_MOST_NODES = 1 << 15
_DEPTH = 32.0  # nats below the peak at which the density is cut off
_FIRST_REACH, _MOST_REACH, _MOST_ROUNDS = 1e4, 1e30, 60
_EXACT, _RELIABLE = 1e-6, 2e-2  # changes in log Z when every other node is left out
_CORRECTIONS = 12  # Metropolis steps that turn draws from the grid's cells into draws from the density
_CELLS = 1 << 22


@cache
def _rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Clenshaw-Curtis nodes and weights on [0, 1], for an odd `count`."""
    weights = np.fft.irfft(1 / (1 - np.arange(0, count, 2) ** 2.0), count - 1)
    weights = np.append(weights, weights[0])
    weights[[0, -1]] /= 2
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2, weights


def _nodes(box: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and their log-weights `[axis, example, node]`, in `box[centre, scale, low or high, axis, example]`."""
    (centre, scale, low, high), (places, weights) = box[..., None], _rule(count)
    first, last = np.arcsinh((low - centre) / scale), np.arcsinh((high - centre) / scale)
    turns = first + (last - first) * places
    return np.clip(centre + scale * np.sinh(turns), low, high), np.log(
        weights * (last - first) * scale * np.cosh(turns)
    )


def _spread(values: np.ndarray) -> np.ndarray:
    """From `[axis, example, node]` to `[axis, example, point of the grid]`."""
    axes, _, count = values.shape
    return np.array([own[:, index.ravel()] for own, index in zip(values, np.indices([count] * axes), strict=True)])


def _along(values: np.ndarray, axes: int, count: int, reduce: np.ufunc) -> np.ndarray:
    """From `[example, point of the grid]` to `[axis, example, node]`."""
    grid = values.reshape(-1, *[count] * axes)
    return np.array([reduce.reduce(grid, tuple(a + 1 for a in range(axes) if a != axis)) for axis in range(axes)])


def _pick(nodes: np.ndarray, index: np.ndarray) -> np.ndarray:
    return np.take_along_axis(nodes, np.clip(index, 0, nodes.shape[2] - 1)[..., None], 2)[..., 0]


def _counts(potentials: Potentials | Batch, state: State) -> np.ndarray:
    """`[part, lane]`: how many real cells are unknown."""
    layout = potentials.structure.layout
    return layout.by_part(np.isnan(state.reals), slice(layout.discrete, None)).astype(int)


@dataclass(frozen=True, eq=False)
class _Grid:
    nodes: np.ndarray  # [axis, example, node]
    points: np.ndarray  # [axis, example, point]
    shares: np.ndarray  # [example, point]: of Z
    log_z: np.ndarray
    errors: np.ndarray  # how far log Z is from that of half the nodes


@dataclass(frozen=True, eq=False)
class _Integrand:
    """The density of some lanes' unknown cells. An *example* is a part of a lane.

    One with fewer than `axes` unknown cells has a standard normal along the axes that it does not need.
    """

    potentials: Potentials
    given: State
    axes: int

    @cached_property
    def cells(self) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
        """The unknown cells as an index into `[real variable, lane]`, and into `[axis, example]`."""
        layout, (variable, lane) = self.potentials.layout, np.nonzero(np.isnan(self.given.reals))
        example = layout.part[layout.discrete + variable].astype(int) * self.given.lanes + lane
        order, axis = np.argsort(example, kind="stable"), np.empty_like(example)
        axis[order] = np.arange(len(order)) - np.searchsorted(example[order], example[order])
        return (variable, lane), (axis, example)

    @cached_property
    def _spare(self) -> np.ndarray:
        return np.arange(self.axes)[:, None] >= _counts(self.potentials, self.given).ravel()

    def state(self, points: np.ndarray) -> State:
        """Each lane once for each of `points[axis, example, point]`."""
        reals = self.given.reals[:, :, None].repeat(points.shape[2], 2)
        reals[self.cells[0]] = points[self.cells[1]]
        return State(self.given.codes.repeat(points.shape[2], 1), reals.reshape(len(reals), -1))

    def score(self, points: np.ndarray) -> np.ndarray:
        """`[example, point]`, and minus infinity where the potentials are not finite numbers."""
        with np.errstate(all="ignore"):
            score = self.potentials.score(self.state(points)).reshape(points.shape[1:])
        if self._spare.any():
            score -= ((points**2 + np.log(2 * np.pi)) / 2 * self._spare[..., None]).sum(0)
        return np.where(np.isfinite(score), score, -np.inf)

    def settled(self, points: np.ndarray, **options: float) -> np.ndarray:
        sweeper, points = Sweeper.of(self.potentials.structure), points.copy()
        state = sweeper.settled(self.potentials, self.state(points[..., None]), self.given, Key(0), **options)
        points[self.cells[1]] = state.reals[self.cells[0]]
        return points

    @cached_property
    def box(self) -> np.ndarray:
        """Found by zooming in or out, until a coarse grid holds the density and has little room to spare."""
        centre = np.clip(self.settled(np.full(self._spare.shape, 0.5)), -1e15, 1e15)
        box = np.array([centre, 1 + 0 * centre, centre - _FIRST_REACH, centre + _FIRST_REACH])
        done = np.zeros(centre.shape[1], bool)
        for _ in range(_MOST_ROUNDS):
            zoomed, steady = self._zoomed(box)
            box, done = np.where(done, box, zoomed), done | steady
            if np.abs(box).max() > _MOST_REACH:
                raise ImproperError("it does not fall off fast enough as a real variable grows")
            if done.all():
                break
        return self._trimmed(box)

    def _zoomed(self, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        axes, count = self.axes, _SEARCHING[self.axes]
        nodes, weights = _nodes(box, count)
        score = self.score(_spread(nodes))
        mass = score + _spread(weights).sum(0)
        density = mass - _spread(np.broadcast_to(np.log(_rule(count)[1]), nodes.shape)).sum(0)
        hope = density + _headroom(score.reshape(-1, *[count] * axes)).reshape(score.shape)
        alive = _along(hope > density.max(1, keepdims=True) - _DEPTH, axes, count, np.logical_or)
        shares = _along(normalised(mass)[0], axes, count, np.add).cumsum(2)
        lower, middle, upper = ((shares < share).sum(2) for share in (0.16, 0.5, 0.84))
        centre, scale = _pick(nodes, middle), (_pick(nodes, upper) - _pick(nodes, lower)) / 2
        scale = np.maximum(scale, np.minimum(_pick(nodes, middle + 1) - _pick(nodes, middle - 1), box[1]) / 8)
        low = np.where(alive[..., 0], centre - 30 * (box[3] - box[2]), _pick(nodes, alive.argmax(2) - 1))
        high = np.where(
            alive[..., -1], centre + 30 * (box[3] - box[2]), _pick(nodes, count - alive[..., ::-1].argmax(2))
        )
        least = 1e-12 * np.abs(centre) + 1e-150
        zoomed = np.array(
            [centre, np.maximum(scale, least), np.minimum(low, centre - least), np.maximum(high, centre + least)]
        )
        narrowed = np.array([box[0], box[1], *(box[0] + (box[2:] - box[0]) / 2)])
        steady = (
            ~alive[..., 0]
            & ~alive[..., -1]
            & (upper - lower >= 2)
            & (np.abs(np.log(zoomed[1] / box[1])) < 1)
            & (high - low > (box[3] - box[2]) / 30)
        )
        return np.where(alive.any(2), zoomed, narrowed), (steady & alive.any(2)).all(0)

    def _trimmed(self, box: np.ndarray) -> np.ndarray:
        """With each side that lies outside the support moved onto its edge, where the density may jump."""
        count = _SEARCHING[self.axes]
        nodes = _nodes(box, count)[0]

        def inside(nodes: np.ndarray) -> np.ndarray:
            return _along(self.score(_spread(nodes)) > -np.inf, self.axes, count, np.logical_or)

        found = inside(nodes)
        for side, order in ((2, slice(None)), (3, slice(None, None, -1))):
            for axis in np.flatnonzero((~found[..., order][..., 0] & found.any(2)).any(1)):
                closer, live = nodes[..., order].copy(), found[..., order]
                for _ in range(7):
                    outer, inner = (_pick(closer, live.argmax(2) - back)[axis] for back in (1, 0))
                    closer[axis] = np.linspace(outer, inner, count, axis=1)
                    live = inside(closer)
                box[side, axis] = np.where(found[axis].any(1), inner, box[side, axis])
        return box

    @cached_property
    def grid(self) -> _Grid:
        """Twice as fine each time, until log Z stops moving or the next would be too large."""
        count = _FINAL[self.axes]
        found = self._grid(count // 2 + 1)
        while True:
            found, before = self._grid(count), found
            with np.errstate(invalid="ignore"):
                errors = np.nan_to_num(np.abs(found.log_z - before.log_z), posinf=1)
            count, cells = 2 * count - 1, found.shares.size * 2**self.axes * self.potentials.layout.rows
            if errors.max() < _EXACT or count > _MOST_NODES or cells > 4 * _CELLS:
                return replace(found, errors=errors)

    def _grid(self, count: int) -> _Grid:
        nodes, weights = _nodes(self.box, count)
        points = _spread(nodes)
        shares, log_mean = normalised(self.score(points) + _spread(weights).sum(0))
        return _Grid(nodes, points, shares, log_mean + self.axes * np.log(count), 0 * shares[:, 0])

    def draw(self, each: int, rng: np.random.Generator) -> np.ndarray:
        """`[axis, example, draw]`, by an independence sampler that proposes a cell of the grid and a point in it."""
        nodes = self.grid.nodes
        middles, widths = _spread((nodes[..., 1:] + nodes[..., :-1]) / 2), _spread(np.diff(nodes))
        heights = self.score(middles)
        with np.errstate(divide="ignore", invalid="ignore"):
            ends = normalised(heights + np.log(widths).sum(0))[0].cumsum(1)
            example = np.arange(len(ends))[:, None]
            points, weight = np.zeros((self.axes, len(ends), each)), np.full((len(ends), each), -np.inf)
            for _ in range(_CORRECTIONS):
                cell = np.searchsorted((ends + example).ravel(), example + rng.random(weight.shape), "right")
                cell = np.clip(cell - example * ends.shape[1], 0, ends.shape[1] - 1)
                trial = middles[:, example, cell] + widths[:, example, cell] * (rng.random(points.shape) - 0.5)
                odds = self.score(trial) - heights[example, cell]
                taken = odds - weight > -rng.standard_exponential(weight.shape)
                points, weight = np.where(taken, trial, points), np.where(taken, odds, weight)
        return points


def _headroom(score: np.ndarray) -> np.ndarray:
    """How far a peak of `score[example, node…]` might rise between the nodes. It is 0 off the peaks."""
    peak, room = np.ones(score.shape, bool), np.zeros(score.shape)
    with np.errstate(invalid="ignore"):
        for axis in range(1, score.ndim):
            behind = np.diff(score, axis=axis, prepend=np.inf)
            ahead = -np.diff(score, axis=axis, append=np.inf)
            peak &= (behind >= 0) & (ahead >= 0)
            room += np.nan_to_num(np.maximum(behind, ahead), posinf=0, neginf=0) / 4
    return np.where(peak, room, 0)


@dataclass(frozen=True)
class Quadrature:
    """For batches whose discrete cells are all known.

    An answer is `exact` if half the nodes give the same log Z.
    """

    name: ClassVar[str] = "quadrature"
    cost: float  # operations per lane

    @staticmethod
    def plan(batch: Batch) -> Quadrature | None:
        axes = _counts(batch, batch.state).max(0)
        if axes.max() >= len(_FINAL):
            return None
        points = 3 * np.array(_FINAL)[axes] ** axes + 6 * np.array(_SEARCHING)[axes] ** axes
        return Quadrature(float(points.mean()) * batch.structure.work)

    def _integrands(self, potentials: Potentials, given: State) -> Iterator[tuple[np.ndarray, _Integrand]]:
        counts = _counts(potentials, given).max(0)
        for axes in np.unique(np.maximum(counts, 1)).tolist():
            alike = np.flatnonzero(np.maximum(counts, 1) == axes)
            for span in spans(len(alike), _CELLS // (_FINAL[axes] ** axes * potentials.layout.rows) + 1):
                yield alike[span], _Integrand(potentials, given.take(alike[span]), axes)

    def expect(self, potentials: Potentials, batch: Batch, want: Want) -> Expectation:
        structure, given, parts = batch.structure, batch.state, len(batch.weight)
        log_z, errors = np.empty((2, *batch.weight.shape))
        moments, statistics = np.array([given.reals, np.zeros(given.reals.shape)]), np.zeros(structure.size)
        for lanes, integrand in self._integrands(potentials, given):
            grid = integrand.grid
            points, shares = grid.points, grid.shares
            log_z[:, lanes], errors[:, lanes] = grid.log_z.reshape(parts, -1), grid.errors.reshape(parts, -1)
            (variable, lane), cells = integrand.cells
            mean = (points * shares).sum(2)
            variance = (np.square(points - mean[..., None]) * shares).sum(2)
            moments[:, variable, lanes[lane]] = mean[cells], variance[cells]
            if Want.STATISTICS in want:
                # Outside the support, the features may not be numbers.
                best = np.take_along_axis(points, shares.argmax(1)[None, :, None], 2)
                weight = (shares * batch.weight[:, lanes].reshape(-1, 1)).reshape(parts, -1)
                statistics += structure.statistics(integrand.state(np.where(shares > 0, points, best)), weight)
        error = float(errors.max())
        found = Expectation(self.name, log_z, given.indicators(structure.layout), statistics, moments)
        return found if error < _EXACT else replace(found, exact=False, reliable=error < _RELIABLE, std_error=errors)

    def maximise(self, potentials: Potentials, given: State) -> State:
        reals = given.reals.copy()
        for lanes, integrand in self._integrands(potentials, given):
            points = integrand.grid.points
            best = np.take_along_axis(points, integrand.score(points).argmax(1)[None, :, None], 2)[..., 0]
            reals[:, lanes] = integrand.state(integrand.settled(best, far=1e-13)[..., None]).reals
        return State(given.codes, reals)

    def sample(self, potentials: Potentials, given: State, lanes: int, key: Key) -> State:
        """`given` has one lane, or `lanes` of them. Equal lanes share a grid."""
        cells = np.vstack([given.codes, np.nan_to_num(given.reals, nan=np.inf)])
        _, first, kind = np.unique(cells, return_index=True, return_inverse=True, axis=1)
        kind, rng = kind.ravel().repeat(lanes // given.lanes), key.generator()
        order, counts, reals = np.argsort(kind, kind="stable"), np.bincount(kind), np.empty((len(given.reals), lanes))
        for each in np.unique(counts).tolist():
            alike = np.flatnonzero(counts == each)
            places = order[(counts.cumsum() - counts)[alike, None] + np.arange(each)]
            for own, integrand in self._integrands(potentials, given.take(first[alike])):
                reals[:, places[own].ravel()] = integrand.state(integrand.draw(each, rng)).reals
        return State(given.codes.repeat(lanes // given.lanes, 1), reals)
