"""The range of a difference of means over the coefficients' Wald confidence region.

That is the Wald interval taken on the link scale and then transformed, for a quantity that is not
a function of one linear predictor. A point is ``coef + root @ u``, and the region is ``|u| ≤ c``.
"""

import numpy as np

from glmsplines.arrays import Array, matrix_root
from glmsplines.inference.estimands import OfMeans, signed_offset, signed_rows

_STEPS = 60


class Region:
    """The quantities of an estimand, near coefficients with a given covariance."""

    def __init__(self, estimand: OfMeans, coef: Array, cov: Array) -> None:
        self.estimand, self.coef, self.root = estimand, coef, matrix_root(cov)
        rows = signed_rows(estimand.parts)
        self.link_value = rows @ coef + signed_offset(estimand.parts)
        self.link_slope = rows @ self.root

    def _at(self, points: Array, which: Array) -> tuple[Array, Array]:
        value, gradient, _ = self.estimand.expand(self.coef + points @ self.root.T, which)
        return value, gradient @ self.root

    def search(self, cutoff: Array) -> tuple[Array, Array]:
        """The limits within `cutoff` standard errors, shape (2, n), and each distance to 0."""
        values, points = self._extremes(cutoff)
        every, centre = np.arange(self.estimand.size), self.estimand.working(self.coef[None])[0]
        nearest = (values * np.sign(centre)).argmin(axis=0)
        edge, crosses = points[nearest, every], values[nearest, every] * centre < 0
        # A limit beyond 0 has a root on the way to it, so a test never contradicts its interval.
        share, some = np.ones((len(every), 1)), np.flatnonzero(crosses)
        for halving in range(1, 13 if len(some) else 0):
            trial = share[some] - 0.5**halving
            beyond = self._at(trial * edge[some], some)[0] * centre[some] <= 0
            share[some[beyond]] = trial[beyond]
        bound = np.where(crosses, np.linalg.norm(share * edge, axis=1), np.nan)
        # Two means are equal where their links are, which usually settles it.
        starts = np.vstack([-_onto(self.link_value, self.link_slope), share * edge])
        found = self._distances(starts, np.tile(every, 2)).reshape(2, -1)
        return np.array([values.min(axis=0), values.max(axis=0)]), np.fmin.reduce([*found, bound])

    def _extremes(self, cutoff: Array) -> tuple[Array, Array]:
        """Four extreme values of each quantity, and the points at which it takes them.

        Each search sets out twice: along the slope, and along the contrast on the link scale,
        which still leads somewhere when a mean has saturated.
        """
        every = np.arange(self.estimand.size)
        slope = self._at(np.zeros((len(every), self.root.shape[1])), every)[1]
        along = self.link_slope * self.estimand.response.direction
        which, side = np.tile(every, 4), np.repeat([-1.0, -1.0, 1.0, 1.0], len(every))
        radius = np.broadcast_to(cutoff, every.shape)[which, None]
        heading = _unit(side[:, None] * np.vstack([slope, along, slope, along]))
        best, slope = self._at(radius * heading, which)
        stride, open_ = np.ones((len(which), 1)), np.arange(len(which))
        for _ in range(_STEPS):
            turn = stride[open_] * (_unit(side[open_, None] * slope[open_]) - heading[open_])
            moving = np.abs(turn).max(axis=1) > 1e-5
            if not len(open_ := open_[moving]):
                break
            trial = _unit(heading[open_] + turn[moving])
            value, steeper = self._at(radius[open_] * trial, which[open_])
            better = side[open_] * (value - best[open_]) > 0
            won = open_[better]
            best[won], slope[won], heading[won] = value[better], steeper[better], trial[better]
            stride[open_[~better]] /= 2
        return best.reshape(4, -1), (radius * heading).reshape(4, len(every), -1)

    def _distances(self, points: Array, which: Array) -> Array:
        """From each point, find the locally nearest one at which its quantity is 0; else NaN."""
        open_ = np.arange(len(which))
        for _ in range(_STEPS):
            value, slope = self._at(own := points[open_], which[open_])
            step = _onto(np.einsum("ij,ij->i", slope, own) - value, slope) - own
            points[open_] += step / np.maximum(1, np.linalg.norm(step, axis=1, keepdims=True))
            stuck = (value != 0) & ~slope.any(axis=1)
            points[open_[stuck]] = np.nan
            if not len(open_ := open_[(np.abs(step).max(axis=1) > 1e-6) & ~stuck]):
                break
        points[open_] = np.nan
        return np.linalg.norm(points, axis=1)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)


def _onto(values: Array, slopes: Array) -> Array:
    """The shortest vectors whose products with `slopes` are `values`; 0 where there is none."""
    squares = np.einsum("ij,ij->i", slopes, slopes)
    return slopes * (values / np.where(squares > 0, squares, np.inf))[:, None]
