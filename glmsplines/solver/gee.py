"""Generalised estimating equations, in the form that the Newton solver takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glmsplines.arrays import Array, blocks
from glmsplines.solver.correlation import Independence
from glmsplines.solver.glm import GLMLoss
from glmsplines.solver.newton import Evaluation


class Decorrelated(NamedTuple):
    """Columns and then the residual, shape (n, batch, p + 1), with the nuisance estimates."""

    values: Array
    correlation: Array
    dispersion: Array
    valid: Array


@dataclass(eq=False)
class EstimatingEquations:
    """Minus the estimating function as a gradient, and its expected slope as a Hessian.

    No objective lies behind them, so the value is 0 wherever the means are valid. The correlation
    is estimated afresh at every point. `loss` has its rows sorted as `structure` has.
    """

    loss: GLMLoss
    structure: Independence
    counts: Array | None = None  # How often each row's cluster is taken, with shape (batch, n).

    @cached_property
    def _rows(self) -> Array:
        """The design with a row per observation, and room for the residual."""
        rows = np.ones((len(self.loss.y), len(self.loss.design) + 1))
        rows[:, :-1] = self.loss.design.T
        return rows

    def decorrelated(self, coef: Array, members: Any = slice(None)) -> Decorrelated:
        """Standardise and decorrelate the rows, for each row of `coef`."""
        loss = self.loss
        counts = np.ones((1, 1)) if self.counts is None else self.counts[members]
        weights = counts * loss.weights
        eta, roots = loss.linear_predictor(coef), np.sqrt(weights)
        value, score, _ = loss.likelihood.terms(eta, loss.y, False)
        spread = np.sqrt(np.maximum(loss.likelihood.weight(eta), 1e-300))
        # Within a cluster the sign of dμ/dη is common to columns and residual, so it cancels.
        residuals = roots * score / spread
        dispersion = (residuals**2).sum(axis=1) / weights.sum(axis=1)
        valid = np.isfinite(value).all(axis=1) & np.isfinite(dispersion)
        standard = np.where(valid[:, None], residuals / np.sqrt(dispersion[:, None] + 1e-300), 0)
        paired = np.sqrt(
            loss.weights
        )  # A pair counts by the product of its weights, as in geepack.
        correlation = self.structure.estimate((standard * paired).T, (roots * paired).T)
        values = np.multiply(self._rows[:, None], (roots * spread).T[..., None], order="C")
        values[..., -1] = residuals.T
        return Decorrelated(
            self.structure.decorrelate(values, correlation), correlation, dispersion, valid
        )

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        """Evaluate, as `Objective` describes."""
        value, products = np.empty(len(coef)), np.empty((len(coef), *[coef.shape[1] + 1] * 2))
        for part in blocks(len(coef), 200_000 // self._rows.size):
            values, _, _, valid = self.decorrelated(coef[part], members[part])
            products[part] = values.transpose(1, 2, 0) @ values.transpose(1, 0, 2)
            value[part] = np.where(valid, 0, np.inf)
        return Evaluation(value, -products[:, :-1, -1], products[:, :-1, :-1])
