"""Confirm separation exactly, with a linear programme."""

import numpy as np
from scipy.optimize import linprog

from glmsplines.arrays import Array, spread_rows
from glmsplines.solver.cones import Cones
from glmsplines.solver.products import grams

_ROWS_AT_ONCE = 300
_BROKEN = 2e-7  # Just above the tolerance of the programme's solver.


def separating_direction(
    design: Array, signs: Array, cones: Cones | None = None, free: Array | None = None
) -> Array | None:
    """Find a direction along which no row's fit worsens and some row's improves for ever.

    Row i may move only the way of ``signs[i]``, and not at all if that is 0. The direction must
    satisfy `cones` and lie in the span of `free`. Rows and tangents of the cones join the
    programme only when its solution breaks them, so it stays small.
    """
    free = np.eye(len(design)) if free is None else free
    sizes, axes = np.linalg.eigh(free.T @ grams(design, 1.0 * (signs == 0)[None])[0] @ free)
    free = free @ axes[:, sizes < 1e-13 * len(signs)]
    if not free.shape[1]:
        return None
    gain = free.T @ (design @ signs)
    rows = spread_rows(len(signs), min(len(signs), _ROWS_AT_ONCE))
    cuts = (design[:, rows] * signs[rows]).T
    for _ in range(500):
        found = linprog(-gain, -cuts @ free, np.zeros(len(cuts)), bounds=(-1, 1))
        if not found.success or -found.fun < 1e-4:
            return None
        direction = free @ found.x
        margins = signs * (direction @ design)
        rows = np.flatnonzero(margins < -_BROKEN)
        rows = rows[np.argsort(margins[rows])[:_ROWS_AT_ONCE]]
        broken = (design[:, rows] * signs[rows]).T
        if cones:
            tangents = cones.tangents(direction)
            broken = np.vstack([broken, tangents[tangents @ direction < -_BROKEN]])
        if not len(broken):
            return direction
        cuts = np.vstack([cuts, broken])
    return None
