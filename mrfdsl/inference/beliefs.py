"""What message passing answers."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Beliefs:
    """An impossible part has a log Z of minus infinity in that lane, and adds nothing to the rest.

    `marginals` are unweighted, and one-hot where a variable is given. `counts` is the gradient of
    Σ weight × log Z in the log-tables: the sum of weight × marginal over the lanes and a table's factors.
    """

    log_z: np.ndarray  # float64 [part, lane]
    marginals: np.ndarray | None  # [column, lane], with the columns of `Network.offsets`
    counts: list[np.ndarray] | None  # for each group, [count, *shape]
