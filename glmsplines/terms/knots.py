"""Where knots go: Harrell's default percentiles, or the user's own locations."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from glmsplines.arrays import Array, sorted_quantiles
from glmsplines.errors import DataError, FormulaError, check_count, listing
from glmsplines.limits import MAX_KNOTS

_TIED_SHARE = 0.05
_SMALL_SAMPLE = 100


def as_numbers(x: Any) -> Array:
    """Return one column of floats, with NaN for any kind of missing value."""
    if np.ndim(x) == 2 and np.shape(x)[1] == 1:
        x = np.asarray(x)[:, 0]
    if np.ndim(x) > 1:
        raise DataError(f"Expected one column of numbers; found an array of shape {np.shape(x)}.")
    if isinstance(x, np.ndarray) and x.ndim == 1 and x.dtype.kind in "fiub":
        return x.astype(float, copy=False)
    column = pd.Series(x)
    if column.dtype.kind in "mM":
        raise DataError("Expected numbers; found dates. Convert them to days or years first.")
    try:
        return column.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        values = column.dropna().astype(object).drop_duplicates()
        text = values[pd.to_numeric(values, errors="coerce").isna()]
        raise DataError(f"Expected numbers; found text such as {listing(text)}.") from None


def present(x: Any) -> Array:
    """Return the values of `x` that are not missing, which must be finite."""
    values = as_numbers(x)
    if not np.isfinite(values).all():
        values = values[~np.isnan(values)]
        if np.isinf(values).any():
            raise DataError("Found infinite values. Correct them, or set them to missing.")
    if not len(values):
        raise DataError("Every value is missing.")
    return values


def knots(x: ArrayLike, k: int = 5) -> Array:
    """Place knots at Harrell's default percentiles, as R's ``Hmisc::rcspline.eval`` does.

    Parameters
    ----------
    x : array_like
        Values of the predictor. Missing values are ignored.
    k : int
        Number of knots, at least 3.

    Returns
    -------
    numpy.ndarray
        The knots, in increasing order. Ties in `x` can change their number, with a warning.

    Raises
    ------
    DataError
        If `x` has too few distinct values for three knots.

    Examples
    --------
    >>> knots(range(101), 5)
    array([ 5. , 27.5, 50. , 72.5, 95. ])
    """
    k = check_count("The number of knots", k, 3, MAX_KNOTS, FormulaError)
    ordered = np.sort(present(x))
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
    if len(starts) <= k + 2:
        placed = ordered[starts[1:-1]]
    else:
        placed = np.unique(_percentile_knots(ordered, starts, k))
    if len(placed) < 3:
        raise DataError(
            f"Ties leave {len(placed)} distinct knots, and 3 are needed (the values are "
            f"{listing(ordered[starts])}). Give the knots as a list, or use a linear term, "
            "pol(x, 2) or a factor, C(x)."
        )
    if len(placed) != k:
        warnings.warn(
            f"Asked for {k} knots, but ties in the data give {len(placed)}: {listing(placed, 12)}.",
            stacklevel=2,
        )
    return placed


def _percentile_knots(ordered: Array, starts: Array, k: int) -> Array:
    """Apply the percentile rule to sorted values; `starts` opens each run of ties."""
    tail = 0.10 if k == 3 else 0.05 if k <= 6 else 0.025
    heavy = np.diff(starts, append=len(ordered)) >= _TIED_SHARE * len(ordered)
    pinned_low, pinned_high = heavy[[0, -1]] & ~heavy[1:-1].any()
    pinned = ordered[starts[[1, -2]]][[pinned_low, pinned_high]]
    rest = ordered[starts[2] if pinned_low else 0 : starts[-2] if pinned_high else None]
    left = k - len(pinned)
    placed = sorted_quantiles(rest, np.linspace(tail if left > 2 else 0.5, 1 - tail, left))
    if len(np.unique(placed)) < min(left, 3):
        placed = sorted_quantiles(rest, np.linspace(tail, 1 - tail, 2 * left))
    if 5 <= len(rest) < _SMALL_SAMPLE:
        if not pinned_low:
            placed[0] = rest[4]
        if not pinned_high:
            placed[left - 1] = rest[-5]  # As in R, even when twice as many were taken.
    return np.r_[pinned, placed]


def interior_quantiles(x: Array, count: int) -> Array:
    """Place knots that cut the values into ``count + 1`` groups of equal size."""
    placed = sorted_quantiles(np.sort(x), np.linspace(0, 1, count + 2))
    if (np.diff(placed) <= 0).any():
        raise DataError(
            f"Ties put the quantile knots at {listing(placed[1:-1])}, which repeat or lie at an "
            "end of the data. Ask for fewer, or use rcs(x, [...]) with knots of your own."
        )
    return placed[1:-1]


def resolve_knots(x: Array, request: Any, *, fewest: int) -> Array:
    """Turn a term's `knots` argument, a count or locations, into checked locations."""
    if np.ndim(request) == 0:
        try:
            count = check_count("The number of knots", request, fewest, MAX_KNOTS, FormulaError)
        except FormulaError as error:
            raise FormulaError(f"{error} Locations go in a list, as in [30, 50, 70].") from None
        return knots(x, count) if count >= 3 else interior_quantiles(x, count)
    placed = np.sort(as_numbers(request))
    check_count("The number of knots", len(placed), fewest, MAX_KNOTS, FormulaError)
    if not np.isfinite(placed).all() or (np.diff(placed) == 0).any():
        raise FormulaError(f"Knots must be finite and distinct; found {listing(placed, 12)}.")
    low, high = x.min(), x.max()
    # A restricted spline's two boundary knots may enclose the data; no other knot may lie outside.
    inner = placed[1:-1] if fewest >= 3 else placed
    if inner[0] <= low or inner[-1] >= high:
        raise DataError(
            f"The knots {listing(placed, 12)} do not lie inside the data, which run from {low:g} "
            f"to {high:g}. Knots are values of the term's argument, not percentiles."
        )
    return placed
