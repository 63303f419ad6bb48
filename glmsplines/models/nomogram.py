"""Work out the rulers of a nomogram. Importing this imports matplotlib."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from glmsplines.arrays import Array
from glmsplines.errors import InferenceError
from glmsplines.inference.estimates import check_times
from glmsplines.inference.fit import Fit
from glmsplines.inference.scales import EXP, Transform
from glmsplines.inference.settings import Settings, Values
from glmsplines.report.frames import capitalised, number
from glmsplines.report.nomogram import Ruler, numeric_rulers, round_values

# In order of importance: a mark is left out if there is no room for it.
_PROBABILITIES = np.r_[
    0.5, 0.1, 0.9, 0.3, 0.7, 0.01, 0.99, 0.05, 0.95, 0.2, 0.8, 0.4, 0.6, 0.001, 0.999
]


def rulers(fit: Fit, label: Callable[[str], str], time: Any) -> list[Ruler]:
    """The points, each predictor, their total, and the outcome at each time."""
    effects = {name: _effect(fit, name) for name in fit.setup.predictors}
    if not effects:
        raise InferenceError("The model has no predictors.")
    spans = [np.ptp(eta) for _, eta in effects.values()]
    per_point, tens = max(spans) / 100, np.arange(0.0, 101, 10)
    out = [_ruler("Points", 100, tens, tens)]
    for name, (grid, eta) in effects.items():
        points, summary = (eta - eta.min()) / per_point, fit.predictor(name)
        if summary.groups:
            marks = [summary.steps.get(value, value) for value in grid]
            out.append(_ruler(label(name), points.max(), points, marks))
        else:
            out += numeric_rulers(label(name), np.array(grid), points)
    totals = round_values(0, sum(spans) / per_point, 10)
    out.append(_ruler("Total points", 100, 100 * totals * per_point / sum(spans), totals))
    lowest = {name: [grid[eta.argmin()]] for name, (grid, eta) in effects.items()}
    return out + [_outcome_ruler(*each, sum(spans)) for each in _outcomes(fit, lowest, time)]


def _ruler(name: str, length: float, places: Any, marks: Any) -> Ruler:
    return Ruler(name, (0, length), list(places), [number(mark) for mark in marks])


def _effect(fit: Fit, name: str) -> tuple[list[Any], Array]:
    summary = fit.predictor(name)
    if fit.design.layout.partners(name) or name not in fit.setup.comparable:
        raise InferenceError(
            f"A nomogram adds up one score per predictor, but the effect of {name} depends on "
            "another. Fit each group separately, or use plot_curve(by=...)."
        )
    grid = summary.groups or summary.dense_grid(400).tolist()
    return grid, Settings(fit, {name: grid}).rows @ fit.coef


def _outcomes(fit: Fit, lowest: Values, time: Any) -> Iterator[tuple[str, float, Transform]]:
    """Each outcome's name, its working value at zero points, and its transform."""
    settings = Settings(fit, lowest)
    if time is not None:
        for each in check_times(time):
            estimand = fit.engine.survival(fit, settings, np.array([each]), risk=False)
            stratum = "".join(f", {name} = {value}" for name, value in settings.held.items())
            start = estimand.working(fit.coef[None])[0, 0]
            yield f"survival at {each:g}{stratum}", start, estimand.transform
    elif fit.response.link is None:
        yield "hazard ratio vs average", settings.rows[0] @ fit.coef, EXP
    else:
        yield fit.response.mean_name, settings.rows[0] @ fit.coef, fit.response.inverse


def _outcome_ruler(title: str, start: float, shown: Transform, span: float) -> Ruler:
    places = np.linspace(0, 100, 2001)
    outcome = shown.value(start + places / 100 * span)
    finite = outcome[np.isfinite(outcome)]
    if shown.bounds == (0, 1):
        marks = _PROBABILITIES
    elif shown.bounds[0] < 0:
        marks = round_values(finite.min(), finite.max(), 10)
    else:
        marks = np.unique([float(f"{v:.2g}") for v in np.quantile(finite, np.linspace(0, 1, 15))])
    marks, order = marks[(marks >= outcome.min()) & (marks <= outcome.max())], np.argsort(outcome)
    return _ruler(capitalised(title), 100, np.interp(marks, outcome[order], places[order]), marks)
