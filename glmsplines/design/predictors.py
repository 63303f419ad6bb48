"""What is typical of each predictor, and how new values of predictors become columns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glmsplines.arrays import Array
from glmsplines.design.columns import Column, Columns, as_labels, is_labels, normalise, pick
from glmsplines.design.factors import LevelFactor, SplineFactor
from glmsplines.design.layout import Layout
from glmsplines.errors import DataError, listing
from glmsplines.terms.knots import as_numbers


@dataclass(eq=False)
class Predictor:
    """A summary of one data column, enough to draw curves without the rows.

    Attributes
    ----------
    typical
        The median, or the commonest value of a factor or a two-valued column.
    levels : list or None
        The values of a factor or a two-valued column, the reference first.
    quantiles : numpy.ndarray or None
        For a number: the minimum, the three quartiles and the maximum.
    period : tuple or None
        The period of a periodic term in this predictor.
    """

    name: str
    typical: Any
    levels: list[Any] | None = None
    quantiles: Array | None = None
    period: tuple[float, float] | None = None

    @property
    def span(self) -> tuple[float, float]:
        """The interval over which a curve is drawn."""
        assert self.quantiles is not None
        return self.period or (float(self.quantiles[0]), float(self.quantiles[-1]))

    def grid(self, points: int = 100) -> Any:
        """Default values for a curve."""
        return self.levels if self.levels is not None else np.linspace(*self.span, points)

    def dense_grid(self, points: int, *, log: bool = False) -> Array:
        """About `points` values over the span, closer where the data or a log axis need it."""
        assert self.quantiles is not None
        if log and self.span[0] <= 0:
            raise DataError(
                f"A log axis needs positive values, but {self.name} reaches {self.span[0]:g}."
            )
        even = (np.geomspace if log else np.linspace)(*self.span, points // 2 + 1)
        shares = np.linspace(0, 4, 4 * (points // 8) + 1)
        grid = np.union1d(
            even, [] if self.period else np.interp(shares, np.arange(5), self.quantiles)
        )
        return grid[np.r_[np.diff(grid) > 1e-9 * np.ptp(grid), True]]

    @property
    def is_drawable(self) -> bool:
        """Whether the predictor is a factor or a number, and not a date."""
        return self.levels is not None or self.quantiles is not None

    @property
    def quartiles(self) -> Array:
        """The distinct quartiles, or the extremes where ties leave only one."""
        assert self.quantiles is not None
        quartiles = np.unique(self.quantiles[1:4])
        return quartiles if len(quartiles) > 1 else np.unique(self.quantiles)


def summarise(layout: Layout, columns: Columns, counts: Array | None) -> dict[str, Predictor]:
    """Summarise each predictor, counting each row `counts` times."""
    predictors = {}
    for name in dict.fromkeys(name for f in layout.factors for name in f.argument.columns):
        column = columns[name]
        bare = [f for f in layout.factors if f.argument.is_column and f.argument.columns == [name]]
        factor = next((f for f in bare if isinstance(f, LevelFactor)), None)
        if factor or is_labels(column):
            levels = None if factor is None else _reference_first(factor)
            predictors[name] = _commonest(name, column, counts, levels)
        elif column.dtype.kind in "mM":
            predictors[name] = Predictor(name, np.sort(column)[len(column) // 2])
        else:
            quantiles = _quantiles(column, counts)
            if ((column == quantiles[0]) | (column == quantiles[-1])).all():
                predictors[name] = _commonest(name, column, counts, None)
            else:
                periods = (f.basis.period for f in bare if isinstance(f, SplineFactor))
                predictors[name] = Predictor(name, float(quantiles[2]), period=next(periods, None))
            predictors[name].quantiles = quantiles
    return predictors


def _reference_first(factor: LevelFactor) -> list[Any]:
    is_reference = ~factor.reduced.matrix.any(axis=1)
    return [factor.levels[i] for i in np.argsort(~is_reference, kind="stable")]


def _commonest(name: str, column: Column, counts: Array | None, levels: Any) -> Predictor:
    labels = as_labels(column)
    found = labels.categories.tolist()
    return Predictor(name, found[np.bincount(labels.codes, counts).argmax()], levels or found)


def _quantiles(column: Array, counts: Array | None) -> Array:
    """NumPy's default quartiles and the extremes, as if each row were repeated `counts` times."""
    levels = np.linspace(0, 1, 5)
    if counts is None:
        return np.quantile(column, levels)
    order = np.argsort(column)
    ends = np.cumsum(counts[order]) / min(counts.min(), 1)
    position = levels * (ends[-1] - 1)
    low, high = (
        column[order[np.searchsorted(ends[:-1], rank, side="right")]]
        for rank in (np.floor(position), np.ceil(position))
    )
    return low + position % 1 * (high - low)


def new_columns(
    predictors: Mapping[str, Predictor], frame: pd.DataFrame
) -> tuple[dict[str, Column], Array]:
    """Return the predictors' columns for the complete rows of new data, and which those are."""
    if absent := [name for name in predictors if name not in frame.columns]:
        raise DataError(f"The new data lack the column {listing(absent)}.")
    columns, complete = {}, np.ones(len(frame), bool)
    for name, predictor in predictors.items():
        columns[name], missing = normalise(pick(frame, name))
        complete &= ~missing
        if predictor.quantiles is not None and is_labels(columns[name]):
            try:
                columns[name] = as_numbers(columns[name])
            except DataError as error:
                raise DataError(f"{name}: {error}") from None
    if not complete.all():
        columns = {name: column[complete] for name, column in columns.items()}
    return columns, complete
