"""Predictive performance and calibration, corrected for optimism by the bootstrap."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmsplines.arrays import Array, Seed
from glmsplines.errors import InferenceError
from glmsplines.inference.fit import Fit, Refitter
from glmsplines.inference.resampling import Counts, in_batches, limiting
from glmsplines.inference.scales import Transform
from glmsplines.solver.newton import Evaluation, Solution, newton
from glmsplines.terms.basis import Basis
from glmsplines.terms.splines import restricted_basis


class Scorer(ABC):
    """Judges batches of linear predictors, shape (batch, n), on rows with any weights.

    Attributes
    ----------
    weights : numpy.ndarray
        The weights of the original sample, with shape (1, n).
    intercept : bool
        Whether a recalibration has an intercept.
    unit : float
        The scale of the loss of one observation.
    calibrated : bool
        Whether a fit's own rows have an intercept of 0 and a slope of 1 by construction.
    shown : Transform
        From `level` to the scale of a calibration plot.
    """

    weights: Array
    intercept: bool
    calibrated: bool
    shown: Transform
    unit: float = 1.0

    @abstractmethod
    def predict(self, coef: Array) -> Array:
        """The linear predictors of a batch of coefficients."""

    @abstractmethod
    def resampled(self, counts: Array) -> Array:
        """The rows' weights in a batch of resamples."""

    @abstractmethod
    def loss(self, eta: Array, weights: Array) -> tuple[Array, Array, Callable[[Array], Array]]:
        """The loss, its gradient in `eta`, and its Hessian along columns of shape (batch, k, n)."""

    @abstractmethod
    def indices(self, eta: Array, samples: list[tuple[Array, Array]]) -> list[dict[str, Array]]:
        """Measures of performance for each pair of weights and loss after recalibration."""

    def level(self, eta: Array, weights: Array) -> Array:
        """What to add to each member's linear predictor to make it an absolute prediction."""
        return np.zeros((len(eta), 1))

    def recalibrate(self, columns: Array, weights: Array, start: Array) -> Solution:
        """Fit the model to each member's own columns, of shape (batch, k, n)."""

        def objective(coef: Array, members: Array, hessian: bool) -> Evaluation:
            some = columns if len(members) == len(columns) else columns[members]
            own = weights if len(weights) == 1 else weights[members]
            value, slope, curvature = self.loss((coef[:, None] @ some)[:, 0], own)
            return Evaluation(value, (some @ slope[..., None])[..., 0], curvature(some))

        return newton(objective, np.tile(start, (len(columns), 1)), tolerance=1e-12, unit=self.unit)


def _with_intercept(scorer: Scorer, columns: Array) -> Array:
    return np.concatenate([np.ones_like(columns[:, :1])] * scorer.intercept + [columns], axis=1)


def _performance(
    scorer: Scorer, coef: Array, own: Array | None, *, fitted: bool
) -> list[pd.DataFrame]:
    """Indices on the scorer's sample and, given their weights, on the samples that were fitted."""
    eta = scorer.predict(coef)
    ideal = {"intercept": 0.0, "slope": 1.0} if scorer.intercept else {"slope": 1.0}

    def score(weights: Array, own_rows: bool) -> tuple[tuple[Array, Array], dict[str, Any]]:
        if own_rows and scorer.calibrated:
            return (weights, scorer.loss(eta, weights)[0]), ideal
        start = np.array(list(ideal.values()))
        found = scorer.recalibrate(_with_intercept(scorer, eta[:, None]), weights, start)
        value = scorer.loss(eta, weights)[0] if own_rows else found.value
        return (weights, value), dict(zip(ideal, limiting(found)[0].T, strict=True))

    scored = [score(scorer.weights, fitted)] + ([] if own is None else [score(own, True)])
    indices = scorer.indices(eta, [sample for sample, _ in scored])
    return [pd.DataFrame(each | line) for each, (_, line) in zip(indices, scored, strict=True)]


def _resampled(
    measure: Callable[[Array, Array], Any],
    refitter: Refitter,
    scorer: Scorer,
    counts: Counts,
    size: int,
    rng: np.random.Generator,
) -> tuple[Any, int]:
    """Measure the refits of one batch of resamples; count those that were separated."""
    drawn = counts(size, rng)
    found = refitter(drawn)
    kept = found.converged | found.diverged
    with np.errstate(all="ignore"):
        measured = measure(found.coef[kept], scorer.resampled(drawn[kept])) if kept.any() else None
    return measured, int(found.diverged.sum())


def _optimism(
    fit: Fit,
    scorer: Scorer,
    refitter: Refitter,
    measure: Any,
    n_boot: int,
    rng: Seed,
    n_jobs: int | None,
) -> tuple[Array, Array, list[str]]:
    """The mean of a measure on the original sample and on the resamples, and notes on them."""
    if fit.selected:
        raise InferenceError(
            "The knots of this fit were chosen from the data, and the resamples would not repeat "
            "that choice. Validate on new data, or a fit whose knots were set in advance."
        )
    work = partial(_resampled, measure, refitter, scorer, Counts.of(fit, refitter))
    batches = in_batches(work, n_boot, 10 * refitter.cells, rng, n_jobs)
    pairs = [np.stack(pair) for pair, _ in batches if pair is not None]
    both = np.concatenate(pairs, axis=1) if pairs else np.empty((2, 0, 0))
    both = both[:, np.isfinite(both).all(axis=(0, 2))]
    if both.shape[1] < n_boot / 2:
        raise InferenceError(
            f"Only {both.shape[1]} of {n_boot} resamples could be fitted and scored."
        )
    note = (
        f"{n_boot} bootstrap resamples: {sum(count for _, count in batches)} separated (kept), "
        f"{n_boot - both.shape[1]} failed (left out)."
    )
    test, training = both.mean(axis=1)
    return test, training, [note] + ["The smoothing is not chosen anew."] * bool(fit.penalties)


def validate(
    fit: Fit, scorer: Scorer, refitter: Refitter, n_boot: int, rng: Seed, n_jobs: int | None
) -> pd.DataFrame:
    """Efron's optimism bootstrap: each refit is scored on its resample and on the original rows."""
    apparent = _performance(scorer, fit.coef[None], None, fitted=True)[0].iloc[0]
    measure = partial(_performance, scorer, fitted=False)
    test, training, notes = _optimism(fit, scorer, refitter, measure, n_boot, rng, n_jobs)
    table = pd.DataFrame({"apparent": apparent, "training": training, "test": test})
    table["optimism"] = training - test
    table["corrected"] = apparent - table["optimism"]
    table = table.rename_axis("index")
    table.attrs["notes"] = notes
    return table


def score_new(fit: Fit, scorer: Scorer, n_rows: int, n_dropped: int) -> pd.DataFrame:
    """Performance on new data."""
    table = _performance(scorer, fit.coef[None], None, fitted=False)[0].T.rename_axis("index")
    table.columns = ["estimate"]
    table.attrs["notes"] = [f"Scored on {n_rows} new rows; {n_dropped} were incomplete."]
    return table


@dataclass(eq=False)
class _Smoother:
    """Observed against predicted, by refitting the model to a spline of its own predictions."""

    scorer: Scorer
    basis: Basis
    grid: Array

    def __call__(self, coef: Array, own: Array | None) -> list[Array]:
        scorer, original = self.scorer, self.scorer.weights
        eta = scorer.predict(coef)
        x = eta + scorer.level(eta, original if own is None else own)
        columns = self.basis.columns(x.ravel()).reshape(-1, *x.shape).swapaxes(0, 1)
        columns = _with_intercept(scorer, columns)
        at_grid = _with_intercept(scorer, self.basis.columns(self.grid)[None])[0]
        start, curves = np.eye(len(at_grid))[int(scorer.intercept)], []
        for weights in [original] if own is None else [original, own]:
            found = scorer.recalibrate(columns, weights, start).coef
            level = scorer.level((found[:, None] @ columns)[:, 0], weights)
            curves.append(scorer.shown.value(found @ at_grid + level))
        return curves


def calibrate(
    fit: Fit, scorer: Scorer, refitter: Refitter, n_boot: int, rng: Seed, n_jobs: int | None
) -> pd.DataFrame:
    """A smooth calibration curve and that curve less its optimism."""
    eta = scorer.predict(fit.coef[None])
    x = (eta + scorer.level(eta, scorer.weights))[0]
    if (distinct := len(np.unique(x.round(10)))) < 10:
        raise InferenceError(
            f"The model makes only {distinct} distinct predictions, too few for a curve."
        )
    knots = np.quantile(
        np.unique(x), [0.05, 0.35, 0.65, 0.95] if len(x) >= 200 else [0.1, 0.5, 0.9]
    )
    grid = np.linspace(np.quantile(x, 0.01), np.quantile(x, 0.99), 50)
    smoother = _Smoother(scorer, restricted_basis(knots), grid)
    with np.errstate(all="ignore"):
        apparent = smoother(fit.coef[None], None)[0][0]
    test, training, notes = _optimism(fit, scorer, refitter, smoother, n_boot, rng, n_jobs)
    corrected = np.clip(apparent - (training - test), *scorer.shown.bounds)
    predicted = scorer.shown.value(grid)
    table = pd.DataFrame({"predicted": predicted, "apparent": apparent, "corrected": corrected})
    smooth = f"Observed outcomes are smoothed by a restricted cubic spline with {len(knots)} knots."
    table.attrs["notes"] = [smooth, *notes]
    return table
