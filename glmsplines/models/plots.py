"""The figures of tests and diagnostics. Matplotlib is imported on first use."""

from typing import Any

import numpy as np

from glmsplines.errors import DataError, InferenceError
from glmsplines.inference.scales import EXP, Transform
from glmsplines.inference.settings import Settings
from glmsplines.models.analysis import Analysis
from glmsplines.models.checking import Checking
from glmsplines.models.curve_plots import CurvePlots
from glmsplines.report.frames import capitalised, number

_PROBABILITIES = np.r_[
    0.5, 0.1, 0.9, 0.3, 0.7, 0.01, 0.99, 0.05, 0.95, 0.2, 0.8, 0.4, 0.6, 0.001, 0.999
]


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

    def plot_nomogram(self, *, time: float | None = None, ax: Any = None) -> Any:
        """Draw a nomogram of an additive model.

        Read each predictor's points from the top ruler, add them, and read the outcome under the
        total. An effect that turns, such as a U shape, has a ruler for each of its arms.

        Parameters
        ----------
        time : float, optional
            For a Cox model, add a ruler for survival to this time.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from glmsplines.report import style
        from glmsplines.report.nomogram import Ruler, draw_nomogram, numeric_rulers, round_values

        fit, effects = self._fit, {}
        for name, summary in fit.setup.predictors.items():
            if fit.design.layout.partners(name) or not summary.is_drawable:
                raise InferenceError(
                    f"A nomogram adds up one score per predictor, but the effect of {name} depends "
                    "on another. Fit each group separately, or use plot_curve(by=...)."
                )
            grid = summary.levels or summary.dense_grid(400).tolist()
            effects[name] = grid, Settings(fit, {name: grid}).rows @ fit.coef
        if not effects:
            raise InferenceError("The model has no predictors.")
        per_point = max(np.ptp(eta) for _, eta in effects.values()) / 100
        tens = np.arange(0.0, 101, 10)
        rulers = [Ruler("Points", (0, 100), list(tens), [number(value) for value in tens])]
        for name, (grid, eta) in effects.items():
            points, label = (eta - eta.min()) / per_point, self._label(name)
            if fit.predictor(name).levels:
                rulers.append(
                    Ruler(label, (0, points.max()), list(points), [number(v) for v in grid])
                )
            else:
                rulers += numeric_rulers(
                    label, np.array(grid), points, round_values(grid[0], grid[-1], 10)
                )
        most = sum(np.ptp(eta) for _, eta in effects.values()) / per_point
        totals = round_values(0, most, 10)
        rulers.append(
            Ruler("Total points", (0, 100), list(100 * totals / most), [number(t) for t in totals])
        )
        lowest = {name: [grid[eta.argmin()]] for name, (grid, eta) in effects.items()}
        title, start, shown = self._outcome_scale(lowest, time)
        places = np.linspace(0, 100, 2001)
        outcome = shown.value(start + places / 100 * most * per_point)
        order, marks = np.argsort(outcome), _PROBABILITIES
        if shown.bounds != (0, 1):
            finite = outcome[np.isfinite(outcome)]
            marks = np.array(
                [float(f"{v:.2g}") for v in np.quantile(finite, np.linspace(0, 1, 15))]
            )
            marks = (
                round_values(finite.min(), finite.max(), 10)
                if shown.bounds[0] < 0
                else np.unique(marks)
            )
        marks = marks[(marks >= outcome.min()) & (marks <= outcome.max())]
        where = [float(np.interp(mark, outcome[order], places[order])) for mark in marks]
        rulers.append(Ruler(capitalised(title), (0, 100), where, [number(mark) for mark in marks]))
        ax = style.new_axes(ax, (8.0, 0.3 + 0.58 * len(rulers)))
        draw_nomogram(ax, rulers)
        return ax

    def _outcome_scale(
        self, lowest: dict[str, Any], time: float | None
    ) -> tuple[str, float, Transform]:
        """The name of a nomogram's outcome, its working value at zero points, and its transform."""
        fit, settings = self._fit, Settings(self._fit, lowest)
        if time is not None:
            estimand = fit.engine.survival(fit, settings, lowest, time, risk=False)
            stratum = "".join(f", {name} = {value}" for name, value in settings.held.items())
            return (
                f"survival at {time:g}{stratum}",
                estimand.working(fit.coef[None])[0, 0],
                estimand.transform,
            )
        if fit.response.link is None:
            return "hazard ratio vs average", (settings.rows @ fit.coef)[0], EXP
        return fit.response.mean_name, (settings.rows @ fit.coef)[0], fit.response.inverse
