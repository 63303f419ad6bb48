"""Where a curve is lowest or highest, turns, changes its bend, or crosses a level."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmsplines.arrays import Array, blocks
from glmsplines.errors import DataError, InferenceError
from glmsplines.inference import estimates
from glmsplines.inference.fit import Fit
from glmsplines.inference.intervals import Method
from glmsplines.inference.settings import Settings, as_list, as_values, crossed

_POINTS = 600
_COLUMNS = ["estimate", "conf_low", "conf_high", "value", "support", "note"]


@dataclass(eq=False)
class _Search:
    """Zeros of ``rows(x) @ coef - target``, for the fit and for each draw of its coefficients."""

    grid: Array
    rows: Callable[[Array], Array]
    noise: float  # What counts as zero, relative to the size of the coefficients.
    target: float = 0.0

    def __post_init__(self) -> None:
        self.on_grid = self.rows(self.grid)

    def zeros(self, coef: Array) -> tuple[Array, Array, Array, Array]:
        """For each change of sign its draw, place and direction; and each draw's mean sign."""
        values = coef @ self.on_grid.T - self.target
        signs = np.sign(values) * (np.abs(values) > self.noise * np.abs(coef).max(axis=1)[:, None])
        draw, point = np.nonzero(signs)
        sign, size = signs[draw, point], np.abs(values[draw, point])
        at = np.flatnonzero((sign[1:] != sign[:-1]) & (draw[1:] == draw[:-1]))
        left, right = self.grid[point[at]], self.grid[point[at + 1]]
        place = left + (right - left) * size[at] / (size[at] + size[at + 1])
        return draw[at], place, sign[at + 1], signs.mean(axis=1)

    def refined(self, coef: Array, place: float) -> float:
        """Locate one zero on a grid a hundred times finer."""
        cell = np.clip(np.searchsorted(self.grid, place), 1, len(self.grid) - 1)
        fine = _Search(
            np.linspace(self.grid[cell - 1], self.grid[cell], 101), self.rows, 0, self.target
        )
        found = fine.zeros(coef[None])[1]
        return float(found[np.abs(found - place).argmin()]) if len(found) else place


class _Curve:
    """The linear predictor along one predictor, turned so that it rises with the response."""

    def __init__(self, fit: Fit, method: Method, name: str, at: Mapping[str, Any] | None) -> None:
        self.fit, self.name, self.alpha = fit, name, method.alpha
        summary, self.at = fit.predictor(name), as_values("at", at)
        if summary.levels is not None or summary.quantiles is None:
            raise InferenceError(
                f"{name} is not continuous, so it has no landmarks. Use effects()."
            )
        if name in self.at or any(len(values) != 1 for values in self.at.values()):
            raise DataError("at= takes one value for each of the other predictors.")
        self.low, self.high = summary.span
        self.period = self.high - self.low if summary.period else None
        self.grid = summary.dense_grid(_POINTS)
        if self.period:  # Step past the seam, so that a landmark on it is seen.
            self.grid = self.grid + (self.grid[1] - self.grid[0]) / np.pi
        self.sign = fit.response.direction
        self.draws = method.draws()[0]
        self.width = np.ptp(summary.quartiles)

    def settings(self, x: Any) -> Settings:
        return Settings(self.fit, crossed(self.at, {self.name: as_list(x)}))

    def derivative(self, order: int) -> _Search:
        def rows(x: Array) -> Array:
            return (
                self.sign * self.settings(x).derivative_rows(self.name, order) * self.width**order
            )

        return _Search(self.grid, rows, 1e-6)

    def wrapped(self, x: Any, centre: float) -> Any:
        """For a periodic curve, the equivalent of `x` that is nearest to `centre`."""
        if self.period is None:
            return x
        return centre + (x - centre + self.period / 2) % self.period - self.period / 2

    def limits(self, places: Array, centre: float) -> Array:
        return np.quantile(self.wrapped(places, centre), [self.alpha / 2, 1 - self.alpha / 2])

    def follow(self, search: _Search, direction: float) -> Iterator[dict[str, Any]]:
        """Each zero of the fit that is crossed one way, matched to the nearest in each draw."""
        _, places, directions, _ = search.zeros(self.fit.coef[None])
        owners, found, lean = [], [], np.empty(len(self.draws))
        for part in blocks(len(self.draws), 500):
            draw, place, way, lean[part] = search.zeros(self.draws[part])
            owners.append(part.start + draw[way == direction])
            found.append(place[way == direction])
        owner, place = np.concatenate(owners), np.concatenate(found)
        support = len(np.unique(owner)) / len(self.draws)
        if direction not in directions:
            yield {"support": support}
        for own in places[directions == direction]:
            own = self.wrapped(search.refined(self.fit.coef, own), (self.low + self.high) / 2)
            # A draw without the landmark has it beyond the end that its sign points to.
            matched = np.where(lean * direction < 0, self.high, self.low)
            order = np.argsort(-np.abs(self.wrapped(place, own) - own))
            matched[owner[order]] = place[order]
            low, high = self.limits(matched, own)
            yield {"estimate": own, "conf_low": low, "conf_high": high, "support": support}

    def extreme(self, sign: float, turns: list[dict[str, Any]]) -> dict[str, Any]:
        """Where `sign` times the curve is least, given the turning points that could be there."""
        ends = [] if self.period and turns else [self.low, self.high]
        candidates = [turn["estimate"] for turn in turns] + ends
        own = candidates[
            np.argmin(sign * self.sign * self.settings(candidates).rows @ self.fit.coef)
        ]
        rows = sign * self.sign * self.settings(self.grid).rows
        parts = blocks(len(self.draws), 500)
        best = np.concatenate([(self.draws[part] @ rows.T).argmin(axis=1) for part in parts])
        low, high = self.limits(self.grid[best], own)
        inner = (best > 0) & (best < len(self.grid) - 1)
        note = "at an end of the data" if own in ends else ""
        support = (
            1.0 if self.period else np.mean(np.isclose(self.grid[best], own) if note else inner)
        )
        return {
            "estimate": own,
            "conf_low": low,
            "conf_high": high,
            "support": support,
            "note": note,
        }


def landmarks(
    fit: Fit, method: Method, name: str, *, level: Any, at: Mapping[str, Any] | None, ref: Any
) -> pd.DataFrame:
    """Tabulate a curve's landmarks, each with the percentiles of its place in refitted curves."""
    curve, response = _Curve(fit, method, name, at), fit.response
    relative = ref is not None or response.link is None
    scale = estimates.effect_scale(fit, None) if relative else "response"
    ref = fit.predictor(name).typical if relative and ref is None else ref
    slope, bend = curve.derivative(1), curve.derivative(2)
    groups = {"minimum": list(curve.follow(slope, 1)), "maximum": list(curve.follow(slope, -1))}
    rows = []
    for label, sign, turns in (("lowest", 1, "minimum"), ("highest", -1, "maximum")):
        rows.append((label, curve.extreme(sign, [t for t in groups[turns] if "estimate" in t])))
    groups["inflection"] = []
    for direction in (1, -1):
        for row in curve.follow(bend, direction):
            if "estimate" in row:
                rise = (slope.rows(np.array([row["estimate"]])) @ fit.coef)[0]
                flattest = rise * direction > 0 or abs(rise) < 1e-5 * np.abs(fit.coef).max()
                row["note"] = "a shoulder: locally flattest" if flattest else "locally steepest"
            groups["inflection"].append(row)
    default = [0.5] if response.bounds == (0, 1) and not relative else []
    for value in default if level is None else as_list(level):
        search = _level_search(curve, value, scale, ref)
        found = [row for direction in (1, -1) for row in curve.follow(search, direction)]
        groups[f"crossing {value:g}"] = [{**row, "value": value} for row in found]
    for label, found in groups.items():
        present = sorted(
            (row for row in found if "estimate" in row), key=lambda row: row["estimate"]
        )
        absent = {**max(found, key=lambda row: row["support"]), "note": "none within the data"}
        rows += [(label.split()[0], row) for row in present or [absent]]
    index = pd.Index([label for label, _ in rows], name="landmark")
    table = pd.DataFrame([row for _, row in rows], index, _COLUMNS).fillna({"note": ""})
    exists = table["estimate"].notna().to_numpy()
    request = {"at": at, "scale": scale, "ref": ref}
    values = estimates.curve(
        fit, Method.choose(fit, "delta"), name, table["estimate"][exists], **request
    )
    table.loc[exists, "value"] = values["estimate"].to_numpy()
    span = (
        "A periodic interval may run past the period."
        if curve.period
        else (f"A limit at an end of the data ({curve.low:g} or {curve.high:g}) is open.")
    )
    notes = [f"Places along {name}; value is the {values.attrs['quantity']} there.", span]
    notes += [values.attrs["held"]] * bool(values.attrs["held"]) + method.notes
    table.attrs.update(at=values.attrs["at"], notes=notes)
    return table


def _level_search(curve: _Curve, value: float, scale: str, ref: Any) -> _Search:
    response = curve.fit.response
    if scale == "difference" and not response.is_identity:
        raise InferenceError("Under this link, give level= as a response, without ref=.")
    low, high = {"response": response.bounds, "ratio": (0, np.inf)}.get(scale, (-np.inf, np.inf))
    if not low < value < high:
        raise DataError(f"level must lie between {low:g} and {high:g}; found {value!r}.")
    if scale == "response":
        target = response.link(np.array([float(value)]))[0] - curve.settings(curve.low).offset[0]
        return _Search(curve.grid, lambda x: curve.settings(x).rows, 0, target)
    origin, target = curve.settings(ref).rows, np.log(value) if scale == "ratio" else value
    return _Search(curve.grid, lambda x: curve.settings(x).rows - origin, 0, target)
