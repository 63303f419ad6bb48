"""Cox proportional hazards models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.duration.hazard_regression import PHReg

from glmsplines.arrays import Array
from glmsplines.design.columns import as_labels
from glmsplines.design.formula import Formula
from glmsplines.design.layout import AliasingError
from glmsplines.design.outcomes import binary, numeric_outcome
from glmsplines.design.sample import Sample
from glmsplines.design.setup import Setup, read
from glmsplines.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    SeparationError,
    check_choice,
    check_count,
    listing,
)
from glmsplines.inference.fit import Engine, Fit, Refitter
from glmsplines.inference.resampling import identified
from glmsplines.inference.scales import UNBOUNDED, Response
from glmsplines.inference.settings import Settings, Values
from glmsplines.limits import MAX_REPEATED_EVENTS
from glmsplines.models.base import SplineModel, caller_variables, refuse_shaped_terms, traced
from glmsplines.models.cox_results import SplinePHRegResults
from glmsplines.models.cox_survival import survival_estimand
from glmsplines.models.robust import use_clusters, use_sandwich
from glmsplines.solver.cox import CoxLoss, Hazards
from glmsplines.solver.newton import Solution
from glmsplines.solver.problem import Problem
from glmsplines.solver.products import group_sums
from glmsplines.solver.risk_sets import RiskSets


def phreg(
    formula: str,
    data: Any,
    status: Any = None,
    entry: Any = None,
    strata: Any = None,
    *,
    ties: str = "efron",
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    event: Any = None,
) -> "SplinePHReg":
    """Specify a Cox proportional hazards model.

    Parameters
    ----------
    formula : str
        The follow-up time, then the terms: ``"time ~ rcs(age, 4) + sex"``.
    data, offset, freq_weights
        As for `glm`.
    status : str or array_like, optional
        1 or True for an event, 0 or False for censoring. By default every row is an event.
    entry : str or array_like, optional
        A row is at risk on (entry, time], which allows delayed entry and counting-process rows.
    strata : str or array_like, optional
        Each stratum has its own baseline hazard.
    ties : {"efron", "breslow"}
        How tied event times are handled.
    weights : str or array_like, optional
        Case weights, as in R's ``coxph``: unless all are whole numbers, the covariance is robust.
    event : optional
        The value of `status` that marks an event, if it is coded otherwise.

    Returns
    -------
    SplinePHReg
        Call its ``fit`` method.
    """
    check_choice("ties", ties, ("efron", "breslow"))
    per_row = {"status": status, "entry": entry, "strata": strata, "offset": offset}
    per_row.update(weights=weights, freq_weights=freq_weights)
    sample, (parsed,) = read(formula, data, caller_variables(), per_row)
    event = _read_follow_up(parsed, sample, event)
    if not parsed.factors:
        raise FormulaError("A Cox model needs at least one predictor.")
    setup = Setup.build(parsed, sample, absorb_intercept=True)
    refuse_shaped_terms(setup, "a Cox model")
    return SplinePHReg(CoxEngine(setup, ties, event))


def _read_follow_up(formula: Formula, sample: Sample, event: Any) -> Any:
    """Add the time ``"y"`` to the sample and code its status; return the value that is an event."""
    if len(formula.outcomes) > 1:
        raise FormulaError(
            "The outcome of a Cox model is the time alone; pass the event as status=."
        )
    extras, name = sample.extras, formula.outcomes[0].name
    extras["y"] = time = numeric_outcome(formula.outcomes[0], sample.columns)
    if "entry" in extras and (late := extras["entry"] >= time).any():
        raise DataError(
            f"entry must be before {name}, but is not in {late.sum()} rows "
            f"({listing(sample.index[late])}). Correct or drop them."
        )
    if "entry" not in extras and time.min() < 0:
        raise DataError(
            f"{name} is negative in {(time < 0).sum()} rows. Correct them, or pass entry=."
        )
    if "status" in extras:
        label = sample.sources["status"] or "status"
        extras["status"], event = binary(label, extras["status"], event, both=False)
    else:
        extras["status"], event = np.ones(len(time)), None
    repeats = extras.get("freq_weights", np.ones(1))
    if (repeats % 1).any() or np.sum(repeats * extras["status"]) > MAX_REPEATED_EVENTS:
        raise DataError(
            f"freq_weights must be whole numbers, with at most {MAX_REPEATED_EVENTS:,} events in "
            "all. Otherwise use weights=."
        )
    return event


@dataclass(eq=False)
class CoxRefitter(Refitter):
    """Refits with rows or clusters repeated."""

    loss: CoxLoss
    coef: Array
    cells: int
    units: Array | None = None
    counts: Array | None = None

    def row_counts(self, counts: Array) -> Array:
        """How often each row occurs in each resample."""
        counts = counts if self.units is None else counts[:, self.units]
        return counts * self.loss.counts if self.counts is None else counts

    def __call__(self, counts: Array) -> Solution:
        """See `Refitter`."""
        counts = self.row_counts(counts)
        problem = replace(self.loss, counts=counts).problem()
        found = problem.solve(np.tile(self.coef, (len(counts), 1)), 1e-10)
        return identified(found, np.vstack([np.ones(self.cells), self.loss.design]), counts)


@dataclass(eq=False)
class CoxEngine(Engine):
    """The follow-up data of a Cox model."""

    ties: str
    event: Any

    @property
    def response(self) -> Response:
        """See `Engine`."""
        return Response(None, UNBOUNDED, "hazard", "log relative hazard", "hazard ratio")

    @cached_property
    def strata(self) -> pd.Categorical | None:
        """The stratum of each row."""
        extras = self.setup.sample.extras
        return as_labels(extras["strata"]) if "strata" in extras else None

    @cached_property
    def loss(self) -> CoxLoss:
        """The loss of the rows used."""
        extras, ones = self.setup.sample.extras, np.ones(self.setup.n_rows)
        strata = None if self.strata is None else self.strata.codes
        sets = RiskSets(extras["y"], extras["status"], extras.get("entry"), strata)
        weights, counts = extras.get("weights", ones), extras.get("freq_weights", ones)
        return CoxLoss(
            sets, self.setup.working, weights, counts, self.ties == "efron", self.setup.offset
        )

    @property
    def events(self) -> float:
        """See `Engine`."""
        return float(self.loss.counts[self.loss.sets.event].sum())

    def hazards(self, coef: Array) -> Hazards:
        """The state of the risk sets at one set of coefficients."""
        return self.loss.hazards(self.loss.linear_predictor(coef[None]))

    def read_outcome(self, formula: Formula, sample: Sample) -> None:
        """See `Engine`."""
        _read_follow_up(formula, sample, self.event)

    def problem(self, fit: Fit) -> Problem:
        """See `Engine`."""
        return self.loss.problem()

    def refitter(self, fit: Fit, *, whole_rows: bool = False) -> CoxRefitter:
        """See `Engine`."""
        individuals = fit.groups is None and not whole_rows
        counts = self.setup.sample.extras.get("freq_weights") if individuals else None
        return CoxRefitter(self.loss, fit.coef, self.setup.n_rows, fit.groups, counts)

    def survival(
        self, fit: Fit, settings: Settings, values: Values, time: float, *, risk: bool
    ) -> Any:
        """See `Engine`."""
        return survival_estimand(fit, settings, values, time, risk=risk)


class SplinePHReg(SplineModel, PHReg):
    """A statsmodels ``PHReg`` with its design and solver replaced. Build it with `phreg`."""

    _kind = "cox"
    _engine_class = CoxEngine
    from_formula = staticmethod(phreg)

    def fit(self, groups: Any = None, *, maxiter: int = 100) -> SplinePHRegResults:
        """Maximise the partial likelihood.

        Parameters
        ----------
        groups : str or array_like, optional
            Clusters, for a robust covariance.
        maxiter : int
            The most iterations to allow.

        Returns
        -------
        SplinePHRegResults

        Raises
        ------
        SeparationError, ConvergenceError
        """
        engine: CoxEngine = self._engine
        loss, problem = engine.loss, engine.loss.problem()
        problem.maxiter = check_count("maxiter", maxiter, 1, 10**6)
        start = np.zeros(len(loss.design))
        null = engine.hazards(start)
        information = null.information()[0]
        sizes, axes = np.linalg.eigh(information)
        if sizes[0] < 1e-11 * null.deaths.sum():
            raise AliasingError(
                f"The effect of {self._terms_along(axes[:, 0])} cannot be estimated: it does not "
                "vary among those at risk at any event, as when it is constant within strata."
            )
        found, path = traced(problem, start, hessian=information)
        coef = found.coef[0]
        if found.diverged[0] or (not found.converged[0] and np.ptp(coef @ loss.design) > 200):
            runaway = found.step[0] if found.diverged[0] else coef
            raise SeparationError(
                f"The events are separated by {self._terms_along(runaway)}: the partial "
                "likelihood rises for ever, as with a level that has no events, so a hazard ratio "
                "is 0 or infinite. Merge sparse levels, stratify by them, or use fewer knots."
            )
        if not found.converged[0]:
            raise ConvergenceError(
                f"The fit did not converge in {maxiter} iterations. Raise maxiter."
            )
        state = engine.hazards(coef)
        bread = np.linalg.inv(state.information()[0])
        fit = Fit(
            engine, coef, bread, bread, path=np.array(path[1:]) * np.r_[2, np.ones(len(coef))]
        )
        fit.facts.update(count=loss.counts.sum(), loglik=-state.value[0], llnull=-null.value[0])
        if groups is not None:
            clusters = engine.setup.sample.labels("groups", groups)
            scores = group_sums(state.scores().T, clusters.codes, len(clusters.categories)).T
            use_clusters(
                fit, bread, clusters, scores, lambda: (state.information_rows(), clusters.codes)
            )
        elif (loss.weights % 1).any():
            scores = state.scores()
            use_sandwich(fit, bread, (scores.T / loss.counts) @ scores)
        return self._results(fit)

    def _terms_along(self, direction: Array) -> str:
        sizes = self._engine.setup.design.term_sizes(direction)
        return ", ".join(term for term, size in sizes.items() if size > 0.01 * max(sizes.values()))

    def _results(self, fit: Fit) -> SplinePHRegResults:
        return SplinePHRegResults(self, fit)

    def _build_stock(self, endog: pd.Series, exog: pd.DataFrame) -> PHReg:
        engine, extras = self._engine, self._engine.setup.sample.extras
        strata = None if engine.strata is None else np.asarray(engine.strata)
        entry = np.nextafter(extras["entry"], np.inf) if "entry" in extras else None
        return PHReg(endog, exog, extras["status"], entry, strata, engine.setup.offset, engine.ties)
