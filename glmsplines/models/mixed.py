"""Linear mixed models."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families
from statsmodels.regression.mixed_linear_model import MixedLM

from glmsplines.arrays import Array
from glmsplines.design.columns import as_labels
from glmsplines.design.design import Design
from glmsplines.design.setup import Setup, read
from glmsplines.errors import ConvergenceError, DataError, FormulaError
from glmsplines.inference.fit import Engine, Fit, Refitter
from glmsplines.inference.resampling import identified
from glmsplines.inference.scales import Response
from glmsplines.inference.small_sample import FEW_GROUPS, Satterthwaite
from glmsplines.limits import MAX_RANDOM_EFFECTS
from glmsplines.models.base import SplineModel, caller_variables, refuse_shaped_terms
from glmsplines.models.families import read_outcome
from glmsplines.models.mixed_results import SplineMixedLMResults
from glmsplines.solver.mixed import FixedEffectsLoss, MixedLoss, away_from_zero
from glmsplines.solver.newton import Solution
from glmsplines.solver.problem import Problem
from glmsplines.solver.products import grams, group_sums


def mixedlm(
    formula: str, data: Any, *, groups: Any, re_formula: str | None = None
) -> "SplineMixedLM":
    """Specify a linear mixed model.

    Parameters
    ----------
    formula, data
        As for `glm`; the formula gives the fixed effects.
    groups : str or array_like
        The group, such as the patient, of each row.
    re_formula : str, optional
        The random effects, as ``"~time"`` for correlated intercepts and slopes. By default a
        random intercept.

    Returns
    -------
    SplineMixedLM
        Call its ``fit`` method.
    """
    if groups is None:
        raise DataError("groups must give the group of each row.")
    sample, (fixed, random) = read(
        formula, data, caller_variables(), {"groups": groups}, re_formula or "1"
    )
    read_outcome(fixed, sample, families.Gaussian(), False, None)
    setups = Setup.build(fixed, sample), Setup.build(random, sample)
    for setup in setups:
        refuse_shaped_terms(setup, "a mixed model")
    engine = MixedEngine(setups[0], setups[1].design)
    engine.random_columns = setups[1].working
    count, width = len(engine.clusters.categories), len(engine.random.names)
    if width > MAX_RANDOM_EFFECTS:
        raise FormulaError(
            f"re_formula makes {width} random effects; the limit is {MAX_RANDOM_EFFECTS}."
        )
    if count < 2 or len(sample) <= max(count * width, len(setups[0].design.names)):
        raise DataError(
            f"{len(sample)} rows in {count} groups cannot separate {width} random effects a group "
            "from the residual. That needs several groups, and more rows than random effects."
        )
    return SplineMixedLM(engine)


@dataclass(eq=False)
class MixedBatch:
    """Mixed models to refit from the variances `theta`; solutions hold their fixed effects."""

    loss: MixedLoss
    origin: Array
    theta: Array

    def solve(self, start: Array, tolerance: float) -> Solution:
        """Fit a model for each row of `start`."""
        found = self.loss.solve(np.tile(self.theta, (len(start), 1)), 100 * tolerance)
        with np.errstate(all="ignore"):
            at = self.loss.moments(found.coef)
        return replace(
            found, coef=self.origin + at.coef, hessian=at.products[:, :-1, :-1], step=0 * at.coef
        )


@dataclass(eq=False)
class MixedRefitter(Refitter):
    """Refits with groups repeated."""

    batch: MixedBatch
    data: Array
    cells: int
    units: Array

    def __call__(self, counts: Array) -> Solution:
        """See `Refitter`."""
        weights = counts[:, self.units]
        loss = replace(self.batch.loss, counts=counts, xx=grams(self.data, weights))
        return identified(
            replace(self.batch, loss=loss).solve(counts, 1e-12), self.data[:-1], weights
        )


@dataclass(eq=False)
class MixedEngine(Engine):
    """The data of a mixed model; `random` is the design of its random effects."""

    random: Design

    @cached_property
    def response(self) -> Response:
        """See `Engine`."""
        return Response.of(families.Gaussian())

    def options(self) -> dict[str, Any]:
        """See `Engine`."""
        return {"random": self.random.to_state()}

    @classmethod
    def restore(cls, setup: Setup, options: dict[str, Any]) -> "MixedEngine":
        """See `Engine`."""
        return cls(setup, Design.from_state(options["random"]))

    def assumptions(self) -> Any:
        """See `Engine`."""
        return {"random effects": self.random.names}

    @cached_property
    def clusters(self) -> pd.Categorical:
        """The group of each row."""
        return as_labels(self.setup.sample.extras["groups"])

    @property
    def random_names(self) -> list[str]:
        """Names of the random effects; statsmodels calls the intercept Group."""
        return ["Group" if name == "Intercept" else name for name in self.random.names]

    @cached_property
    def groups(self) -> Array:
        """The group of each row, numbered from 0."""
        return self.clusters.codes.astype(np.intp)

    @cached_property
    def random_columns(self) -> Array:
        """The working columns of the random effects."""
        return self.random.rows(self.setup.sample.columns, self.setup.n_rows).T

    @cached_property
    def origin(self) -> Array:
        """The least-squares coefficients. Removing their fit keeps the cross-products exact."""
        design = self.setup.working
        return np.linalg.solve(design @ design.T, design @ self.setup.sample.extras["y"])

    @cached_property
    def data(self) -> Array:
        """The working columns, then the least-squares residual."""
        design = self.setup.working
        return np.vstack([design, self.setup.sample.extras["y"] - self.origin @ design])

    @cached_property
    def loss(self) -> MixedLoss:
        """The restricted likelihood of the rows used."""
        return MixedLoss.of(self.data, self.random_columns, self.groups, reml=True)

    def _batch(self, fit: Fit) -> MixedBatch:
        theta = away_from_zero(fit.facts["theta"], len(self.random.names))
        return MixedBatch(replace(self.loss, reml=fit.facts["reml"]), self.origin, theta)

    def problem(self, fit: Fit) -> Problem:
        """The full likelihood, never the restricted one, which cannot compare fixed effects."""
        return Problem(
            FixedEffectsLoss(self.loss, self.origin, self._batch(fit).theta), maxiter=300
        )

    def refitter(self, fit: Fit, *, whole_rows: bool = False) -> MixedRefitter:
        """See `Engine`."""
        return MixedRefitter(
            self._batch(fit), self.data, self.setup.n_rows + 4 * self.loss.zx.size, self.groups
        )

    def simulator(self, fit: Fit, coef: Array) -> Any:
        """See `Engine`."""
        batch = replace(self._batch(fit), origin=coef)
        factor = self.loss.factor(fit.facts["theta"][None])[0]
        parts = self.setup.working, self.random_columns, self.groups
        return partial(_simulated, batch, *parts, factor, np.sqrt(fit.facts["variance"]))


def _simulated(
    batch: MixedBatch,
    design: Array,
    random: Array,
    groups: Array,
    factor: Array,
    sigma: float,
    size: int,
    rng: np.random.Generator,
) -> MixedBatch:
    """Draw errors and random effects; only the cross-products with them need recomputing."""
    loss = batch.loss
    effects = factor @ rng.standard_normal((size, len(factor), len(loss.sizes)))
    noise = sigma * (
        rng.standard_normal((size, len(groups))) + (effects[..., groups] * random).sum(axis=1)
    )
    zx, xx = np.repeat(loss.zx, size, axis=0), np.repeat(loss.xx, size, axis=0)
    for row, column in enumerate(random):
        zx[:, row, -1] = group_sums(noise * column, groups, len(loss.sizes))
    xx[:, -1] = xx[:, :, -1] = np.column_stack([noise @ design.T, (noise**2).sum(axis=1)])
    return replace(batch, loss=replace(loss, zx=zx, xx=xx))


class SplineMixedLM(SplineModel, MixedLM):
    """A statsmodels ``MixedLM`` with its design and solver replaced. Build it with `mixedlm`."""

    _kind = "mixed"
    _engine_class = MixedEngine
    from_formula = staticmethod(mixedlm)

    def fit(self, *, reml: bool = True) -> SplineMixedLMResults:
        """Fit by restricted or full maximum likelihood, retrying from other starts if need be.

        Parameters
        ----------
        reml : bool
            Use restricted maximum likelihood. Likelihood-ratio tests refit by full likelihood.

        Returns
        -------
        SplineMixedLMResults

        Raises
        ------
        ConvergenceError
        """
        engine: MixedEngine = self._engine
        loss = replace(engine.loss, reml=reml)
        identity = 1.0 * np.equal(*np.tril_indices(len(engine.random.names)))
        for size in (1.0, 0.1, 10.0):
            found = loss.solve(size * identity[None])
            if found.converged[0] and np.abs(found.coef).max() < 1e6:
                break
        else:
            raise ConvergenceError(
                "The variances did not converge from three different starts. Simplify re_formula, "
                "and check that the outcome varies within groups."
            )
        theta, at = found.coef[0], loss.moments(found.coef)
        cov = _covariance(loss, theta)
        fit = Fit(engine, engine.origin + at.coef[0], cov, cov)
        fit.group_names = engine.clusters.categories.tolist()
        spare = engine.setup.n_rows - len(cov) * reml
        loglik = -at.value[0] - spare / 2 * (1 + np.log(2 * np.pi))
        if reml:  # The restricted likelihood is, by convention, that of the user's own columns.
            loglik -= engine.setup.design.log_determinant
        fit.facts.update(theta=theta, variance=at.variance[0], reml=reml, loglik=loglik)
        fit.facts.update(n_groups=len(loss.sizes), factor=loss.factor(found.coef)[0])
        fit.refusals["score"] = "Mixed models have no score test here. Use test='wald' or 'lr'."
        if len(loss.sizes) < FEW_GROUPS:
            fit.small_sample = _satterthwaite(loss, theta, spare)
            fit.default_test = fit.default_interval = "satterthwaite"
        return self._results(fit)

    def _results(self, fit: Fit) -> SplineMixedLMResults:
        return SplineMixedLMResults(self, fit)

    def _build_stock(self, endog: pd.Series, exog: pd.DataFrame) -> MixedLM:
        engine = self._engine
        random = engine.random.raw_rows(engine.setup.sample.columns, len(endog))
        columns = pd.DataFrame(random, endog.index, engine.random_names)
        return MixedLM(endog, exog, np.asarray(engine.clusters), exog_re=columns)


def _covariance(loss: MixedLoss, theta: Array) -> Array:
    """(XᵀV⁻¹X)⁻¹, as in lme4 and nlme."""
    at = loss.moments(theta[None])
    return np.linalg.inv(at.products[0, :-1, :-1]) * at.variance[0]


def _satterthwaite(loss: MixedLoss, theta: Array, spare: float) -> Satterthwaite:
    hessian = loss(theta[None], np.zeros(1, np.intp), True).hessian
    assert hessian is not None
    sizes, axes = np.linalg.eigh(hessian[0])
    cov, h = _covariance(loss, theta), 1e-4
    steps = (
        h * axis / np.sqrt(size) for size, axis in zip(sizes, axes.T, strict=True) if size > 1e-8
    )
    changes = [
        (_covariance(loss, theta + s) - _covariance(loss, theta - s)) / (2 * h) for s in steps
    ]
    # Given Λ, what is left of σ²'s uncertainty is that of a χ² variable.
    return Satterthwaite(cov, np.array([*changes, cov * np.sqrt(2 / spare)]))
