"""Generalised estimating equations."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import cov_struct as stock_structures
from statsmodels.genmod.generalized_estimating_equations import GEE

from glmsplines.arrays import Array
from glmsplines.design.columns import as_labels
from glmsplines.design.setup import Setup, read
from glmsplines.errors import (
    ConvergenceError,
    DataError,
    check_choice,
    check_count,
)
from glmsplines.inference.fit import Fit, Refitter
from glmsplines.inference.resampling import identified
from glmsplines.inference.small_sample import FEW_CLUSTERS
from glmsplines.limits import MAX_VISITS
from glmsplines.models.base import SplineModel, caller_variables, refuse_shaped_terms, traced
from glmsplines.models.families import make_family, read_outcome
from glmsplines.models.gee_results import SplineGEEResults
from glmsplines.models.glm_engine import GLMEngine
from glmsplines.models.glm_fitting import fit_glm
from glmsplines.models.robust import use_clusters
from glmsplines.solver.correlation import STRUCTURES
from glmsplines.solver.gee import EstimatingEquations
from glmsplines.solver.newton import Solution
from glmsplines.solver.problem import Problem

_STOCK = {
    "independence": stock_structures.Independence,
    "exchangeable": stock_structures.Exchangeable,
    "ar1": stock_structures.Autoregressive,
    "unstructured": stock_structures.Unstructured,
}


def gee(
    formula: str,
    groups: Any,
    data: Any,
    *,
    family: Any = "gaussian",
    link: Any = None,
    cov_struct: Any = "independence",
    time: Any = None,
    offset: Any = None,
    exposure: Any = None,
    weights: Any = None,
    event: Any = None,
) -> "SplineGEE":
    """Specify a marginal model for clustered outcomes.

    Parameters
    ----------
    formula, data, family, link, offset, exposure, event
        As for `glm`.
    groups : str or array_like
        The cluster of each row. Rows may come in any order.
    cov_struct : {"independence", "exchangeable", "ar1", "unstructured"} or statsmodels structure
        The working correlation.
    time : str or array_like, optional
        The time of each row within its cluster, for the last two structures; by default the
        order of its rows in `data`.
    weights : str or array_like, optional
        Weights, such as inverse probabilities; the working variance is divided by them.

    Returns
    -------
    SplineGEE
        Call its ``fit`` method.
    """
    family, quasi = make_family(family, link)
    names = {kind: name for name, kind in _STOCK.items()}
    structure = check_choice("cov_struct", names.get(type(cov_struct), cov_struct), STRUCTURES)
    if groups is None:
        raise DataError("groups must give the cluster of each row.")
    per_row = {"groups": groups, "time": time, "offset": offset, "exposure": exposure}
    sample, (parsed,) = read(formula, data, caller_variables(), {**per_row, "weights": weights})
    event = read_outcome(parsed, sample, family, quasi, event)
    if time is None and structure in ("ar1", "unstructured"):
        sample.extras["time"] = sample.positions_within(groups)
    setup = Setup.build(parsed, sample)
    refuse_shaped_terms(setup, "a GEE")
    return SplineGEE(GEEEngine(setup, family, quasi, event, structure))


@dataclass(eq=False)
class GEERefitter(Refitter):
    """Refits with clusters repeated."""

    problem: Problem
    coef: Array
    cells: int
    units: Array

    def __call__(self, counts: Array) -> Solution:
        """See `Refitter`."""
        equations: Any = self.problem.objective
        weights = counts[:, equations.structure.groups]
        batch = replace(equations, counts=weights)
        found = replace(self.problem, objective=batch).solve(
            np.tile(self.coef, (len(counts), 1)), 1e-10
        )
        return identified(found, equations.loss.design, weights)


@dataclass(eq=False)
class GEEEngine(GLMEngine):
    """A GLM's data and family, with clusters and a working correlation."""

    structure: str

    @cached_property
    def clusters(self) -> pd.Categorical:
        """The cluster of each row."""
        return as_labels(self.setup.sample.extras["groups"])

    @cached_property
    def equations(self) -> EstimatingEquations:
        """The estimating equations, on rows sorted by cluster and time."""
        groups, times = self.clusters.codes.astype(np.intp), np.zeros(self.setup.n_rows)
        timed = self.structure in ("ar1", "unstructured")
        if timed:
            times = self.setup.sample.visit_times(ordered=self.structure == "ar1")
        order = np.lexsort((times, groups))
        groups, times = groups[order], times[order]
        if timed and (twice := (np.diff(groups) == 0) & (np.diff(times) == 0)).any():
            raise DataError(
                f"Cluster {self.clusters.categories[groups[twice.argmax()]]} has two rows at one "
                f"time, which the {self.structure} correlation cannot tell apart. If its label is "
                "reused, as across centres, make it unique; or use 'exchangeable'."
            )
        if self.structure == "unstructured" and (visits := len(np.unique(times))) > MAX_VISITS:
            raise DataError(
                f"There are {visits:,} distinct times, and an unstructured correlation takes at "
                f"most {MAX_VISITS}. Use 'ar1', or pass the scheduled visit as time=."
            )
        return EstimatingEquations(self.loss.take(order), STRUCTURES[self.structure](groups, times))

    def problem(self, fit: Fit) -> Problem:
        """See `Engine`."""
        plain = self.loss.problem(self.loss.unit(fit.coef))
        return replace(plain, objective=self.equations, convex=True, lazy=False, maxiter=200)

    def score_moments(self, fit: Fit, coef: Array) -> tuple[Array, Array, Array]:
        """The estimating function, its slope, and its empirical covariance."""
        values = self.equations.decorrelated(coef[None]).values[:, 0]
        columns = values[:, :-1]
        scores = self.equations.structure.totals(columns * values[:, -1:])
        return scores.sum(axis=0), columns.T @ columns, scores.T @ scores

    def refitter(self, fit: Fit, *, whole_rows: bool = False) -> GEERefitter:  # type: ignore[override]
        """See `Engine`."""
        return GEERefitter(
            fit.problem, fit.coef, self.setup.n_rows, self.clusters.codes.astype(np.intp)
        )


class SplineGEE(SplineModel, GEE):
    """A statsmodels ``GEE`` with its design and solver replaced. Build it with `gee`."""

    _kind = "gee"
    _engine_class = GEEEngine
    from_formula = staticmethod(gee)

    @cached_property
    def family(self) -> Any:
        """The statsmodels family."""
        return copy.deepcopy(self._engine.family)

    def fit(self, maxiter: int = 200, *, cov_type: str | None = None) -> SplineGEEResults:
        """Solve the estimating equations, starting from the GLM's fit.

        Parameters
        ----------
        maxiter : int
            The most iterations to allow.
        cov_type : {"robust", "bias_reduced", "naive"}, optional
            The plain sandwich, as in geepack; the CR2 sandwich with its degrees of freedom; or the
            model-based covariance. By default the second with under 30 clusters, else the first,
            with corrected default tests and intervals if few clusters inform some term.

        Returns
        -------
        SplineGEEResults
        """
        engine: GEEEngine = self._engine
        if cov_type is not None:
            check_choice("cov_type", cov_type, ("robust", "bias_reduced", "naive"))
        start = fit_glm(engine)
        problem = replace(start.problem, maxiter=check_count("maxiter", maxiter, 1, 10**6))
        found, path = traced(problem, start.coef)
        if not found.converged[0]:
            raise ConvergenceError(
                f"The estimating equations did not settle in {len(path) - 2} iterations under the "
                f"{engine.structure} correlation. Use a simpler one, such as 'independence'."
            )
        coef = found.coef[0]
        values, correlation, dispersion, _ = engine.equations.decorrelated(coef[None])
        columns, structure = values[:, 0, :-1], engine.equations.structure
        bread = np.linalg.inv(columns.T @ columns)
        naive = bread * dispersion[0]
        fit = Fit(engine, coef, naive, naive, float(dispersion[0]))

        scores = structure.totals(columns * values[:, 0, -1:])
        few = None if cov_type is None else cov_type == "bias_reduced"
        use_clusters(
            fit, bread, engine.clusters, scores, lambda: (columns, structure.groups), few=few
        )
        facts = {
            "rank": len(coef),
            "count": engine.count,
            "robust": fit.cov,
            "correlation": correlation[0],
        }
        cov_type = cov_type or ("bias_reduced" if len(scores) < FEW_CLUSTERS else "robust")
        fit.facts.update(facts, cov_type=cov_type)
        if fit.small_sample and cov_type == "bias_reduced":
            fit.cov, fit.always_corrects = fit.small_sample.cov, True
            fit.default_test = fit.default_interval = "wald"
        elif cov_type == "naive":
            fit.cov = naive
        reason = (
            "A GEE has no likelihood. Use Wald or score tests, and Wald or bootstrap intervals."
        )
        fit.refusals = {**start.refusals, **dict.fromkeys(("lr", "profile", "parametric"), reason)}
        steps = np.array(path)[1:, 1:]
        deviances = 2 * (Problem(engine.loss).evaluate(steps).value - engine.loss.saturated)
        fit.path, fit.facts["lag_unit"] = (
            np.column_stack([deviances, steps]),
            getattr(structure, "unit", 1),
        )
        return self._results(fit)

    def _results(self, fit: Fit) -> SplineGEEResults:
        return SplineGEEResults(self, fit)

    def _structure(self) -> Any:
        kind = _STOCK[self._engine.structure]
        return kind(grid=True) if self._engine.structure == "ar1" else kind()

    def _build_stock(self, endog: pd.Series, exog: pd.DataFrame) -> GEE:
        engine = self._engine
        extras = engine.setup.sample.extras
        given = {name: extras[name] for name in ("offset", "exposure") if name in extras}
        if "time" in extras:
            given["time"] = as_labels(extras["time"]).codes.astype(int)
        return GEE(
            endog,
            exog,
            np.asarray(engine.clusters),
            family=copy.deepcopy(engine.family),
            cov_struct=self._structure(),
            weights=engine.loss.weights,
            **given,
        )
