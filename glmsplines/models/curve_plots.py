"""The figures of curves and effects that every fit offers. Matplotlib is imported on first use."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from glmsplines.arrays import Array
from glmsplines.design.hypotheses import anova_rows
from glmsplines.errors import DataError, InferenceError, check_choice, refuse_keywords
from glmsplines.inference.estimates import choose_scale
from glmsplines.inference.intervals import Method
from glmsplines.inference.settings import as_list
from glmsplines.inference.significance import predictor_test
from glmsplines.models.estimating import Estimating, Interval
from glmsplines.report.frames import pvalue
from glmsplines.terms.basis import wrap


class CurvePlots(Estimating):
    """Labels, and plots of curves, surfaces and effects."""

    def set_labels(
        self, labels: Mapping[str, str] | None = None, units: Mapping[str, str] | None = None
    ) -> Self:
        """Name predictors and their units once, for every table, plot and report of this fit.

        Parameters
        ----------
        labels, units : dict, optional
            Text by column name. Columns that the model does not use are ignored, so one dict can
            serve many fits.

        Returns
        -------
        results
            This fit.
        """
        facts, used = self._fit.facts, {*self._fit.setup.predictors, self._fit.setup.outcome}
        for key, given in (("labels", labels), ("units", units)):
            new = {name: str(text) for name, text in (given or {}).items() if name in used}
            facts[key] = {**facts.get(key, {}), **new}
        return self

    def _label(self, name: str, *, units: bool = True) -> str:
        facts = self._fit.facts
        if name not in self._fit.setup.predictors and ":" in name:
            return " × ".join(self._label(part, units=False) for part in name.split(":"))
        unit = facts.get("units", {}).get(name) if units else None
        return facts.get("labels", {}).get(name, name) + (f" ({unit})" if unit else "")

    def _held(self, table: Any) -> str:
        """What the other predictors were held at, under their labels."""
        text = table.attrs["held"]
        for name in table.attrs["at"]:
            text = text.replace(f" {name} = ", f" {self._label(name, units=False)} = ")
        return text

    def _shown_knots(self, predictor: str) -> Any:
        """The predictor's knots in its raw units, wherever its spline's argument reaches them."""
        summary, places = self._fit.predictor(predictor), []
        for factor in self._fit.design.splines:
            if factor.argument.columns == [predictor] and not factor.basis.penalised:
                x = summary.dense_grid(2000)
                gaps = (
                    np.asarray(factor.argument({predictor: x}), float) - factor.basis.knots[:, None]
                )
                knot, at = np.nonzero((gaps[:, :-1] * gaps[:, 1:] <= 0) & (np.diff(gaps) != 0))
                share = gaps[knot, at] / (gaps[knot, at] - gaps[knot, at + 1])
                places.extend(x[at] + share * (x[at + 1] - x[at]))
        return places

    def _pvalue_text(self, predictor: str) -> str:
        parts, tested = [], {*anova_rows(self._fit.design.layout), *self._fit.selected}
        for kind in ("overall", "nonlinear"):
            if (predictor, kind) in tested:
                text = pvalue(predictor_test(self._fit, predictor, kind, None).pvalue, 3)
                parts.append(f"P {kind} {text.replace('<', '< ') if '<' in text else '= ' + text}")
        return ", ".join(parts)

    def plot_curve(
        self,
        predictor: str | None = None,
        values: Any = None,
        *,
        interval: Any = None,
        distribution: str | None = "auto",
        knots: bool = True,
        observations: bool = False,
        log_x: bool = False,
        pvalues: bool = False,
        ax: Any = None,
        **request: Any,
    ) -> Any:
        """Plot a fitted curve with its band.

        Parameters
        ----------
        predictor : str, optional
            By default a panel for each predictor.
        values : array_like, optional
            By default the range of the data, short of an end where nine outlying rows would take
            a quarter of the axis.
        interval : str, Bootstrap or list of them, optional
            As for `curve`; several methods are overlaid.
        distribution : {"auto", "rug", "hist", None}
            How to show where the data lie; by default a rug up to 300 rows, else a histogram.
        knots : bool
            Mark the knots.
        observations : bool
            Scatter the outcomes, on the response scale.
        log_x : bool
            Use a log axis for the predictor.
        pvalues : bool
            Print the overall and nonlinear p-values above the panel.
        ax : matplotlib.axes.Axes, optional
            Where to draw one panel.
        **request
            The other arguments of `curve`, such as ``by``, ``at``, ``scale`` and ``ref``.

        Returns
        -------
        matplotlib.axes.Axes or matplotlib.figure.Figure
            The Figure, if no predictor was named.
        """
        from glmsplines.report import curves, style

        fit = self._fit
        options = {k: request.pop(k) for k in ("alpha", "n_boot", "rng", "n_jobs") if k in request}
        methods = [self._method(each, **options) for each in _several(interval)]
        if distribution:
            check_choice("distribution", distribution, ("auto", "rug", "hist"))
        if observations and choose_scale(fit, request.get("scale")) != "response":
            raise InferenceError("Observations can be drawn only on the response scale.")
        by = request.get("by")
        grouping = [] if by is None else list(by) if isinstance(by, Mapping) else as_list(by)
        names = [n for n in fit.setup.comparable if n not in grouping]
        names = names if predictor is None else [predictor]
        if not names or (len(names) > 1 and (ax or values is not None or "ref" in request)):
            raise DataError("Name the predictor to plot; ax=, values= and ref= apply to just one.")
        tables = []
        for name in names:
            own = dict(request)
            if predictor is None:
                own["at"] = {k: v for k, v in (request.get("at") or {}).items() if k != name}
            grid = self._drawn_values(name, log_x, observations) if values is None else values
            tables.append([self.curve(name, grid, interval=method, **own) for method in methods])
        axes = style.panels(len(names)) if len(names) > 1 else [style.new_axes(ax)]
        for name, panel, drawn in zip(names, axes, tables, strict=True):
            discrete, quantity = fit.predictor(name).levels is not None, drawn[0].attrs["quantity"]
            if quantity.endswith("mean"):
                drawn[0].attrs["quantity"] = f"{quantity} {self._label(fit.setup.outcome)}"
            if log_x and not discrete:
                panel.set_xscale("log")
                style.plain_log_ticks(panel.xaxis)
            curves.draw_curves(panel, drawn, self._label, discrete=discrete)
            if not discrete:
                self._draw_data(panel, name, "observations" if observations else distribution)
                curves.draw_knots(panel, np.array(self._shown_knots(name) if knots else []))
            held = self._held(drawn[0]) if self._depends_on_others(name, drawn[0]) else ""
            curves.draw_notes(panel, self._pvalue_text(name) if pvalues else "", held)
        return axes[0].figure if predictor is None else axes[0]

    def _drawn_values(self, name: str, log: bool, whole: bool) -> Any:
        """The range of the data, less any end where a few rows take a quarter of the axis."""
        summary, setup = self._fit.predictor(name), self._fit.setup
        if summary.levels:
            return summary.levels
        if not (whole or log or summary.period or setup.rows is None) and setup.n_rows >= 200:
            ends, x = np.array(summary.span), setup.sample.columns[name]
            tenths = np.partition(x, [9, -10])[[9, -10]]
            ends = np.where(np.abs(tenths - ends) > np.ptp(ends) / 4, tenths, ends)
            if ends[0] < summary.typical < ends[1] and not summary.steps:
                quantiles = np.clip(np.asarray(summary.quantiles), *ends)
                summary = replace(summary, quantiles=quantiles)
        return summary.dense_grid(120, log=log)

    def _draw_data(self, ax: Any, name: str, kind: str | None) -> None:
        from glmsplines.report import curves

        setup = self._fit.setup
        if kind == "observations":
            y = setup.sample.extras["y"] / setup.sample.extras.get("exposure", 1)
            curves.draw_observations(ax, setup.sample.columns[name], y)
        elif kind and setup.rows is not None:
            kind = {"auto": "rug" if setup.n_rows <= 300 else "hist"}.get(kind, kind)
            curves.draw_distribution(ax, self._observed(name), setup.counts, kind)

    def _observed(self, name: str) -> Array:
        x, period = self._fit.setup.sample.columns[name], self._fit.predictor(name).period
        return x if period is None else wrap(x, period)

    def _depends_on_others(self, name: str, table: Any) -> bool:
        response, scale = self._fit.response, table.attrs["scale"]
        additive = scale == "difference" and response.is_identity
        cancels = additive or (
            scale in ("ratio", "slope") and "marginal" not in table.attrs["quantity"]
        )
        return not cancels or bool({*self._fit.design.layout.partners(name)} - {*table.attrs["by"]})

    def plot_surface(
        self, x: str, y: str, *, observations: bool = True, ax: Any = None, **request: Any
    ) -> Any:
        """Plot the fit over two continuous predictors, as filled contours.

        Parameters
        ----------
        x, y : str
            The predictors.
        observations : bool
            Show where the data lie; elsewhere the surface is an extrapolation.
        ax : matplotlib.axes.Axes, optional
            Where to draw.
        **request
            ``at``, ``scale``, ``average`` or ``time``, as for `curve`. A ratio or difference is
            against the medians of both predictors.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from glmsplines.report import curves, style

        fit = self._fit
        across, up = fit.predictor(x), fit.predictor(y)
        if across.levels or up.levels:
            raise InferenceError(
                "A surface needs two continuous predictors. Use plot_curve(by=...)."
            )
        refuse_keywords(request.keys() - {"at", "scale", "time", "average"})
        method = Method.choose(fit, "delta")  # The cheapest; only the estimates are drawn.
        table = self.curve(x, across.grid(50), by={y: up.grid(50)}, interval=method, **request)
        if "ref" in table.attrs:
            sides = {x: table.iloc[:, 0], y: table.iloc[:, 1]}, {x: across.typical, y: up.typical}
            table["estimate"] = self.contrast(*sides, interval=method, **request)["estimate"]
        shown = observations and fit.setup.rows is not None
        ax = style.new_axes(ax, (5.6, 4.2))
        curves.draw_surface(
            ax, table, self._label, (self._observed(x), self._observed(y)) if shown else None
        )
        curves.draw_notes(ax, "", self._held(table))
        return ax

    def plot_effects(self, *, interval: Interval = None, ax: Any = None, **request: Any) -> Any:
        """Draw `effects` as a forest plot.

        Parameters
        ----------
        interval, **request
            As for `effects`.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from glmsplines.report import charts, curves, style

        table, layout = self.effects(interval=interval, **request), self._fit.design.layout
        ax = style.new_axes(ax, (7.0, 1.3 + 0.35 * len(table)))
        charts.draw_effects(ax, table, self._label)
        matters = table.attrs["scale"] != "ratio" or any(map(layout.partners, table.index))
        curves.draw_notes(ax, "", self._held(table) if matters else "")
        return ax


def _several(interval: Any) -> list[Any]:
    return list(interval) if isinstance(interval, list | tuple) else [interval]
