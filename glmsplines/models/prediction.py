"""Prediction for the models that have a mean."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.base._prediction_inference import PredictionResultsBase, PredictionResultsMean

from glmsplines.arrays import Array, row_forms
from glmsplines.design.new_data import design_rows
from glmsplines.errors import check_alpha, check_choice
from glmsplines.inference.estimands import Linear
from glmsplines.inference.intervals import Method
from glmsplines.inference.scales import IDENTITY
from glmsplines.models.inherited import InheritedMembers


class MeanPrediction(InheritedMembers):
    """`predict` and `get_prediction`."""

    def predict(
        self,
        exog: Any = None,
        transform: bool = True,
        *,
        exposure: Any = None,
        offset: Any = None,
        which: str = "mean",
    ) -> pd.Series:
        """Predict for the rows used, or for new data.

        Parameters
        ----------
        exog : pandas.DataFrame or dict, optional
            New data. A row with a missing value gets NaN.
        transform : bool
            If False, `exog` is a design matrix.
        exposure, offset : optional
            By default the columns of the same names as when fitting.
        which : {"mean", "linear"}
            The mean, or the linear predictor.

        Returns
        -------
        pandas.Series
        """
        check_choice("which", which, ("mean", "linear"))
        rows, total, index = design_rows(
            self._fit.setup, exog, transform, offset=offset, exposure=exposure
        )
        eta, response = rows @ self._fit.coef + total, self._fit.response
        return pd.Series(
            eta if which == "linear" else response.inverse.value(response.check(eta)), index
        )

    def get_prediction(
        self,
        exog: Any = None,
        exposure: Any = None,
        offset: Any = None,
        transform: bool = True,
        which: str | None = None,
        average: bool = False,
        agg_weights: Any = None,
        row_labels: Any = None,
    ) -> PredictionResultsBase:
        """Predict with standard errors, and with the fit's default intervals.

        Parameters
        ----------
        exog, exposure, offset, transform
            As for `predict`.
        which : {"mean", "linear"}, optional
            As in statsmodels, naming one changes the column names of ``summary_frame``.
        average, agg_weights, row_labels : optional
            As in statsmodels.

        Returns
        -------
        statsmodels prediction results
        """
        fit, response = self._fit, self._fit.response
        rows, total, index = design_rows(
            self._fit.setup, exog, transform, offset=offset, exposure=exposure
        )
        linear = check_choice("which", which or "mean", ("mean", "linear")) == "linear"
        eta = rows @ fit.coef + total
        shown = IDENTITY if linear else response.inverse
        value, gain = shown.value(eta if linear else response.check(eta)), shown.slope(eta)
        labels = index if row_labels is None else row_labels
        common = {"df": fit.df_resid, "dist": "t" if self.use_t else stats.norm}
        if average:
            weights = np.ones(len(eta)) if agg_weights is None else np.asarray(agg_weights)
            if exog is None and agg_weights is None:
                weights = fit.setup.shares * len(eta)
            gradient = (weights * gain) @ rows / len(eta)
            mean = np.mean(weights * value, keepdims=True)
            return PredictionResultsBase(mean, row_forms(gradient[None], fit.cov), **common)
        variance = row_forms(rows, fit.cov)
        on_link = PredictionResultsBase(eta, variance, row_labels=labels, **common)
        result = (_Mean if which is None else _Prediction)(
            value,
            gain**2 * variance,
            row_labels=labels,
            linpred=on_link,
            link=response.link,
            **common,
        )
        result._source = fit, Linear(rows=rows, constant=total, transform=shown, tested=False)
        return result


class _Prediction(PredictionResultsBase):
    _source: Any

    def conf_int(self, method: str = "endpoint", alpha: float = 0.05, **unused: Any) -> Array:
        fit, estimand = self._source
        interval = (
            None if check_choice("method", method, ("endpoint", "delta")) == "endpoint" else method
        )
        complete = ~np.isnan(self.predicted)
        some = Linear(
            rows=estimand.rows[complete],
            constant=estimand.constant[complete],
            transform=estimand.transform,
            tested=False,
        )
        found = Method.choose(fit, interval, check_alpha(alpha))(some)
        limits = np.full((len(complete), 2), np.nan)
        limits[complete] = np.column_stack([found["conf_low"], found["conf_high"]])
        return limits


class _Mean(_Prediction, PredictionResultsMean):
    pass
