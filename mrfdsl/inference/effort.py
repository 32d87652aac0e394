"""What sampling costs, counted in operations, so that no choice depends on the machine or its load."""

from collections.abc import Callable, Iterator
from math import log

from mrfdsl.family.structure import Structure
from mrfdsl.inference.sweeps import Sweeper
from mrfdsl.inference.walks import bent_variables

SAMPLING_BUDGET = 9e10  # operations that one question may cost: about 15 seconds of one core
_CALL = 1e6  # what the interpreter adds to each pass over the lanes
_CHEAP = 1e7  # operations in a sweep, below which more chains are worth having
_REAL_MOVE = 200  # operations in one Gaussian draw; a Metropolis step costs several
_TILE, _MOST_LANES = 32, 8192


def sweep_cost(structure: Structure, lanes: int, scored: float = 0) -> float:
    """The operations in a sweep of some lanes, if the share `scored` of sweeps also take the score."""
    sweeper = Sweeper.of(structure)
    outer = 6 * sum(block.work for block in sweeper.outer) + 40 * structure.layout.rows * bool(sweeper.outer)
    moving = sum(
        len(block.scopes) * (1 + sum(levels if levels <= 2 else 3 * levels for levels in block.shape))
        for block in sweeper.inner
    )
    moving += _REAL_MOVE * (structure.layout.reals + 6 * int(bent_variables(structure).sum()))
    scoring = 12 * sum(len(block.scopes) for block in sweeper.inner) + outer / 2
    each = structure.layout.rows + outer + moving + scored * scoring
    return each * -(-lanes // _TILE) * _TILE + _CALL * (scored + len(sweeper.outer) + len(sweeper.walks))


def cheap_lanes(structure: Structure) -> int:
    """How many chains are about as quick as a few: a power of two, from one tile to `_MOST_LANES`."""
    tiles = _CHEAP / (sweep_cost(structure, 2 * _TILE) - sweep_cost(structure, _TILE) + 1)
    return min(_TILE << max(int(tiles).bit_length() - 1, 0), _MOST_LANES)


def growing(first: int, growth: int, budget: float, cost: Callable[[], float]) -> Iterator[int]:
    """The lengths of two or more rounds, which grow from about `first` until they have spent `budget`.

    `cost` is that of a unit of length. It is asked anew for each round, since a sampler may tune itself.
    """
    last = max(budget / cost() * (1 - 1 / growth), 1)
    length = max(int(last / growth ** max(int(log(last / first, growth)), 1)), 2)
    while True:
        budget -= length * cost()
        yield length
        if budget < growth * (1 + growth) * length * cost():
            yield max(int(budget / cost()), growth * length)
            return
        length *= growth
