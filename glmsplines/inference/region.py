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

    def limits(self, cutoff: Array) -> Array:
        """The least and greatest values within `cutoff` standard errors, with shape (2, n).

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
        found = best.reshape(4, -1)
        return np.array([found.min(axis=0), found.max(axis=0)])

    def distances(self) -> Array:
        """How many standard errors away each quantity is first 0; NaN if that is not found.

        Two means are equal where their links are, so the search starts there and usually ends.
        """
        which = np.arange(self.estimand.size)
        points = -_onto(self.link_value, self.link_slope)
        for _ in range(_STEPS):
            value, slope = self._at(points, which)
            step = _onto(np.einsum("ij,ij->i", slope, points) - value, slope) - points
            if (settled := np.abs(step).max(axis=1) < 1e-6).all():
                break
            points += step / np.maximum(1, np.linalg.norm(step, axis=1, keepdims=True))
        return np.where(settled, np.linalg.norm(points, axis=1), np.nan)


def _unit(rows: Array) -> Array:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)


def _onto(values: Array, slopes: Array) -> Array:
    """The shortest vectors whose products with `slopes` are `values`; 0 where there is none."""
    squares = np.einsum("ij,ij->i", slopes, slopes)
    return slopes * (values / np.where(squares > 0, squares, np.inf))[:, None]
