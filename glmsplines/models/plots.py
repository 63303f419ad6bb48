"""The figures of tests and diagnostics. Matplotlib is imported on first use."""

from typing import Any

import numpy as np

from glmsplines.errors import DataError, InferenceError
from glmsplines.models.analysis import Analysis
from glmsplines.models.checking import Checking
from glmsplines.models.curve_plots import CurvePlots


class Plots(Analysis, Checking, CurvePlots):
    """Plots of the analysis of variance, the likelihood, calibration, and the nomogram."""

    def plot_anova(self, test: str | None = None, *, ax: Any = None) -> Any:
        """Rank the predictors by χ² less its degrees of freedom.

        Parameters
        ----------
        test : str, optional
            As for `anova`.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from glmsplines.report import charts, style

        table = self.anova(test)
        if table.empty:
            raise InferenceError("The model has no predictors.")
        ax = style.new_axes(ax, (5.6, 1.4 + 0.35 * len(table.index.unique(0))))
        charts.draw_anova(ax, table, self._label, is_f=bool(np.isfinite(self._fit.df_resid)))
        return ax

    def plot_likelihood(self, terms: Any = None, *, ax: Any = None, **request: Any) -> Any:
        """Plot `likelihood_profile` on a log axis, a panel for each coefficient.

        Parameters
        ----------
        terms, **request
            As for `likelihood_profile`.
        ax : matplotlib.axes.Axes, optional
            Where to draw a single coefficient.

        Returns
        -------
        matplotlib.axes.Axes or matplotlib.figure.Figure
            The Figure, if there are several panels.
        """
        from glmsplines.report import charts, style

        groups = list(self.likelihood_profile(terms, **request).groupby("term", sort=False))
        if ax is not None and len(groups) > 1:
            raise DataError("ax= takes one panel, so name one coefficient.")
        axes = style.panels(len(groups), (3.2, 2.6)) if len(groups) > 1 else [style.new_axes(ax)]
        for panel, (term, rows) in zip(axes, groups, strict=True):
            charts.draw_likelihood(panel, rows, str(term))
        return axes[0].figure if len(axes) > 1 else axes[0]

    def plot_calibration(self, *, ax: Any = None, **request: Any) -> Any:
        """Plot the apparent and corrected curves of `calibrate`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        **request
            As for `calibrate`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from glmsplines.report import charts, style

        table = self.calibrate(**request)
        ax = style.new_axes(ax, (4.2, 4.0))
        charts.draw_calibration(ax, table)
        return ax

    def plot_nomogram(self, *, time: Any = None, ax: Any = None) -> Any:
        """Draw a nomogram of an additive model.

        Read each predictor's points from the top ruler, add them, and read the outcome under the
        total. An effect that turns, such as a U shape, has a ruler for each of its arms.

        Parameters
        ----------
        time : float or list of float, optional
            For a Cox model, add a ruler for survival to each time.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from glmsplines.models.nomogram import rulers
        from glmsplines.report import style
        from glmsplines.report.nomogram import draw_nomogram

        found = rulers(self._fit, self._label, time)
        ax = style.new_axes(ax, (8.0, 0.3 + 0.58 * len(found)))
        draw_nomogram(ax, found)
        return ax
