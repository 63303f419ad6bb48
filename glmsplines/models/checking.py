"""The diagnostics and validation that every fit offers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glmsplines.arrays import Seed
from glmsplines.inference import diagnostics, validation
from glmsplines.inference.fit import Fit
from glmsplines.models.scoring import check_scorable, scorer_for
from glmsplines.report.frames import Overview, Table


class Checking:
    """How the fit was reached, how well it is determined, and how well it predicts."""

    _fit: Fit
    model: Any
    llf: Any

    def trace(self) -> pd.DataFrame:
        """Show the solver's iterations.

        Returns
        -------
        pandas.DataFrame
            The deviance (for a Cox model, -2 log L) and the coefficients after each iteration. A
            GLM starts as iteratively reweighted least squares does or, from 75,000 rows, at the
            fit to a subsample. A binding constraint leaves only the last row.
        """
        return Table.of(diagnostics.trace(self._fit))

    def likelihood_profile(
        self, terms: Any = None, *, kind: str = "profile", points: int = 41, width: float = 3.0
    ) -> pd.DataFrame:
        """Trace the negative log-likelihood around the optimum, one coefficient at a time.

        Parameters
        ----------
        terms : str or list of str, optional
            Coefficients; by default all.
        kind : {"profile", "slice"}
            Refit the other coefficients at each value, or hold them at their estimates.
        points : int
            Values for each coefficient.
        width : float
            How far to go on each side, in standard errors.

        Returns
        -------
        pandas.DataFrame
            ``term``, ``value``, ``nll``, its ``excess`` over the minimum, with any penalty, and
            whether the point is ``feasible`` under a constraint. Where there is no full
            likelihood, ``nll`` is the excess.
        """
        floor = -self.llf if pd.notna(self.llf) else 0.0
        return Table.of(
            diagnostics.likelihood_profile(self._fit, terms, kind, points, width, floor)
        )

    def conditioning(self) -> pd.Series:
        """Measure how well the data determine the coefficients.

        Returns
        -------
        pandas.Series
            The condition number of the information in ``raw`` coefficients, where units and
            origins inflate it harmlessly, and in the ``working`` ones that the solver uses; and
            in ``weak``, the weakly identified directions in words.
        """
        return Overview(diagnostics.conditioning(self._fit))

    def influence(
        self,
        predictor: str,
        values: Any = None,
        *,
        at: Mapping[str, Any] | None = None,
        scale: str | None = None,
    ) -> pd.DataFrame:
        """Measure how far each row moves a curve, by refitting without it.

        Parameters
        ----------
        predictor, values, at
            As for `curve`.
        scale : {"response", "link", "ratio"}, optional
            The scale on which the move is measured.

        Returns
        -------
        pandas.DataFrame
            A row for each row used, or each cluster of a GEE, Cox or mixed model that has them,
            the most influential first: the largest ``change`` in the curve, its size as
            ``influence``, and the predictor's value ``at`` which it occurs.
        """
        return Table.of(diagnostics.influence(self._fit, predictor, values, at, scale))

    def _on_new_data(self, data: Any) -> Fit:
        fit = self._fit
        check_scorable(fit, self.model._kind)
        setup = fit.setup.on(data, fit.engine.read_outcome)
        return replace(fit, engine=replace(fit.engine, setup=setup), groups=None)

    def validate(
        self, n_boot: int = 200, *, data: Any = None, rng: Seed = None, n_jobs: int | None = None
    ) -> pd.DataFrame:
        """Estimate how well the model will predict, as R's ``rms::validate`` does.

        Parameters
        ----------
        n_boot, rng, n_jobs
            As for `bootstrap`.
        data : pandas.DataFrame, optional
            New data to score the fit on, in place of the bootstrap.

        Returns
        -------
        pandas.DataFrame
            A row for each of ``C``, ``Dxy``, ``R2``, ``Brier``, ``MSE`` and the calibration
            ``intercept`` and ``slope`` that applies. The columns are ``apparent``, ``training``,
            ``test``, ``optimism`` and ``corrected``; for new data, ``estimate``.
        """
        fit = self._fit if data is None else self._on_new_data(data)
        scorer, refitter = scorer_for(fit, self.model._kind)
        if data is not None:
            return Table.of(
                validation.score_new(fit, scorer, fit.setup.n_rows, fit.setup.n_dropped)
            )
        return Table.of(validation.validate(fit, scorer, refitter, n_boot, rng, n_jobs))

    def calibrate(
        self,
        n_boot: int = 200,
        *,
        time: float | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Estimate a smooth curve of observed against predicted outcomes.

        Parameters
        ----------
        n_boot, rng, n_jobs
            As for `bootstrap`.
        time : float, optional
            For a Cox model, the time by which risk is predicted; by default the median event time.

        Returns
        -------
        pandas.DataFrame
            ``predicted``, and the ``apparent`` and optimism-``corrected`` observed value.
        """
        fit, quantity = self._fit, self._fit.response.mean_name
        if self.model._kind == "cox":
            extras = fit.setup.sample.extras
            time = float(np.median(extras["y"][extras["status"] > 0])) if time is None else time
            quantity = f"risk by {fit.setup.outcome} = {time:g}"
        table = validation.calibrate(
            fit, *scorer_for(fit, self.model._kind, time), n_boot, rng, n_jobs
        )
        table.attrs["quantity"] = quantity
        return Table.of(table)
