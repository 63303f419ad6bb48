"""The terms of a formula. Each learns a `Basis` from the values of its argument."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from glmsplines.arrays import Array
from glmsplines.errors import DataError, FormulaError, check_choice, check_count
from glmsplines.limits import MAX_DEGREE, MAX_KNOTS
from glmsplines.terms.basis import Basis, wrap
from glmsplines.terms.knots import interior_quantiles, resolve_knots
from glmsplines.terms.transform import term

Interval = tuple[float, float]


@term
def rcs(
    x: Array,
    knots: Any = 5,
    *,
    monotone: str | None = None,
    domain: Interval | None = None,
    period: Interval | None = None,
) -> Basis:
    """Restricted cubic spline: cubic between the knots and linear beyond them.

    Parameters
    ----------
    x : array_like
        The predictor, or an expression such as ``np.log(bili)``.
    knots : int or sequence of float
        How many knots to place by `glmsplines.knots`, or their locations; at least 3.
    monotone : {"increasing", "decreasing"}, optional
        Constrain the term, on the scale of the linear predictor.
    domain : (float, float), optional
        Where the constraint holds; by default the whole real line.
    period : (float, float), optional
        Make value and slope agree at these two ends, and wrap other values between them.

    Returns
    -------
    numpy.ndarray
        `x`, then k - 2 nonlinear columns scaled as in R's rms; k - 3 columns if periodic.
    """
    x, period = _within_period(x, period)
    basis = restricted_basis(resolve_knots(x, knots, fewest=3 if period is None else 4))
    return _constrained(_periodic(basis, period, 2), monotone, domain)


@term
def pol(
    x: Array, degree: int = 3, *, monotone: str | None = None, domain: Interval | None = None
) -> Basis:
    """Polynomial in raw powers.

    Parameters
    ----------
    x : array_like
        The predictor, or an expression.
    degree : int
        The highest power; at most 3 with `monotone`.
    monotone, domain : optional
        As for `rcs`.

    Returns
    -------
    numpy.ndarray
        The columns x, x², …
    """
    degree = check_count("The degree", degree, 1, MAX_DEGREE, FormulaError)
    return _constrained(Basis("pol", degree), monotone, domain)


@term
def lsp(
    x: Array, knots: Any, *, monotone: str | None = None, domain: Interval | None = None
) -> Basis:
    """Linear spline: straight lines that meet at the knots.

    Parameters
    ----------
    x : array_like
        The predictor, or an expression.
    knots : int or sequence of float
        Locations, or a count: 1 is the median, 2 the tertiles, more follow `glmsplines.knots`.
    monotone, domain : optional
        As for `rcs`.

    Returns
    -------
    numpy.ndarray
        `x`, then (x - t)₊ for each knot t.
    """
    if isinstance(knots, int) and knots > 10 and x.min() < knots < x.max():
        raise FormulaError(
            f"{knots} could be a location or a count. Write [{knots}] for one knot there, or list "
            "the knots."
        )
    return _constrained(_truncated("lsp", resolve_knots(x, knots, fewest=1), 1), monotone, domain)


@term
def csp(
    x: Array,
    knots: Any,
    *,
    monotone: str | None = None,
    domain: Interval | None = None,
    period: Interval | None = None,
) -> Basis:
    """Cubic spline with unrestricted tails.

    Parameters
    ----------
    x : array_like
        The predictor, or an expression.
    knots : int or sequence of float
        As for `lsp`.
    monotone, domain : optional
        As for `rcs`.
    period : (float, float), optional
        Make value, slope and curvature agree at these two ends, and wrap other values.

    Returns
    -------
    numpy.ndarray
        x, x², x³, then (x - t)³₊ for each knot t; one column per knot if periodic.
    """
    x, period = _within_period(x, period)
    basis = _truncated("csp", resolve_knots(x, knots, fewest=1), 3)
    return _constrained(_periodic(basis, period, 3), monotone, domain)


@term
def ns(x: Array, df: int) -> Basis:
    """Natural cubic spline spanning the same curves as R's ``splines::ns(x, df)``.

    Parameters
    ----------
    x : array_like
        The predictor, or an expression.
    df : int
        Number of columns. Knots lie at both extremes and at ``df - 1`` equally spaced quantiles.

    Returns
    -------
    numpy.ndarray
        The columns of `rcs` for those knots.
    """
    df = check_count("df", df, 1, MAX_KNOTS - 1, FormulaError)
    if df == 1:
        return Basis("ns")
    return restricted_basis(np.r_[x.min(), interior_quantiles(x, df - 1), x.max()], "ns")


@term
def ps(x: Array, k: int = 10, *, smoothing: float | None = None) -> Basis:
    """Penalised cubic B-spline, as mgcv's ``s(x, bs="ps", k=k)``; for `glmsplines.glm` only.

    Parameters
    ----------
    x : array_like
        The predictor, or an expression.
    k : int
        Number of B-splines, on equally spaced knots.
    smoothing : float, optional
        λ in the penalised deviance D + λ Σ(Δ²b)², where b are the B-spline coefficients.
        By default it is estimated by REML.

    Returns
    -------
    numpy.ndarray
        `x`, then k - 2 columns whose coefficients are the second differences Δ²b.
    """
    k = check_count("k", k, 4, MAX_KNOTS, FormulaError)
    if smoothing is not None and not 0 < smoothing < np.inf:
        raise FormulaError(f"smoothing must be a positive number; found {smoothing!r}.")
    if len(np.unique(x)) < 3:
        raise DataError("A smooth term needs at least 3 distinct values. Use a linear term.")
    margin = 0.001 * np.ptp(x)
    low, high = x.min() - margin, x.max() + margin
    step = (high - low) / (k - 3)
    inner = low + step * np.arange(k - 2)
    # On unit spacing: the splines whose coefficients have one second difference of 1.
    ramps = np.maximum(np.arange(k)[:, None] - np.arange(1, k - 1), 0).astype(float)
    splines = BSpline(np.arange(-3.0, k + 1), ramps, 3)
    third = splines(np.arange(k - 3) + 0.5, nu=3) / (6 * step**3)
    jumps = np.diff(third, axis=0, prepend=0, append=0)
    first, last = splines([0, k - 3], nu=2) / (2 * step**2)
    return Basis(
        "ps",
        knots=inner,
        breaks=np.r_[inner[0], inner, inner[-1]],
        orders=np.r_[2, np.full(k - 2, 3), 2],
        weights=np.vstack([first, jumps, -last]).T,
        linear_tail=True,
        penalised=True,
        smoothing=None if smoothing is None else float(smoothing),
    )


def free_knot_basis(x: Array, places: Array) -> Basis:
    """A natural spline with a column per interior knot, so that fewer knots are fewer columns."""
    low, high = x.min(), x.max()
    ends = np.column_stack([places - high, low - places]) / (high - low)
    weights = np.column_stack([ends[:, 0], np.eye(len(places)), ends[:, 1]]) / (high - low) ** 2
    knots = np.r_[low, places, high]
    return Basis("free", 1, knots, knots, np.full(len(knots), 3), weights, linear_tail=True)


def _truncated(kind: str, knots: Array, degree: int) -> Basis:
    return Basis(kind, degree, knots, knots, np.full(len(knots), degree), np.eye(len(knots)))


def restricted_basis(knots: Array, kind: str = "rcs") -> Basis:
    """The restricted cubic spline with these knots."""
    free, before, last = knots[:-2], knots[-2], knots[-1]
    gap = last - before
    weights = np.column_stack([np.eye(len(free)), (free - last) / gap, (before - free) / gap])
    scaled = weights / (last - knots[0]) ** 2
    return Basis(kind, 1, knots, knots, np.full(len(knots), 3), scaled, linear_tail=True)


def _interval(name: str, ends: Any) -> Interval:
    try:
        low, high = (float(end) for end in ends)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise FormulaError(f"{name} must be two increasing numbers, as (0, 12); found {ends!r}.")
    return low, high


def _within_period(x: Array, period: Any) -> tuple[Array, Interval | None]:
    if period is None:
        return x, None
    period = _interval("period", period)
    if not np.isfinite(period).all():
        raise FormulaError(f"period must be finite; found {period}.")
    return wrap(x, period), period


def _periodic(basis: Basis, period: Interval | None, conditions: int) -> Basis:
    """Keep the combinations whose first `conditions` derivatives, from the 0th, meet."""
    if period is None:
        return basis
    start, end = period
    if basis.knots[0] < start or basis.knots[-1] > end:
        raise FormulaError(f"The knots must lie within the period {period}.")
    # Within the period a power of x - start is a hinge at the start.
    degree = basis.degree
    weights = np.zeros((basis.width, degree + len(basis.breaks)))
    weights[:degree, :degree], weights[degree:, degree:] = np.eye(degree), basis.weights
    gaps = np.array(
        [
            basis.derivative(end, order, start) - basis.derivative(start, order, start)
            for order in range(conditions)
        ]
    )
    solved = np.linalg.solve(gaps[:, :conditions], gaps[:, conditions:])
    return Basis(
        basis.kind,
        degree=0,
        knots=basis.knots,
        breaks=np.r_[np.full(degree, start), basis.breaks],
        orders=np.r_[1 : degree + 1, basis.orders],
        weights=weights[conditions:] - solved.T @ weights[:conditions],
        period=period,
    )


def _constrained(basis: Basis, monotone: str | None, domain: Any) -> Basis:
    if monotone is None:
        if domain is not None:
            raise FormulaError("domain= says where monotone= holds, so it needs monotone= too.")
        return basis
    check_choice("monotone", monotone, ("increasing", "decreasing"), FormulaError)
    domain = basis.domain if domain is None else _interval("domain", domain)
    if basis.period is not None:
        raise FormulaError("A periodic curve cannot be monotone. Drop period= or monotone=.")
    if basis.degree > 3:
        raise FormulaError(
            "Monotonicity is guaranteed only up to degree 3. For more flexibility use "
            f"rcs(x, 5, monotone={monotone!r})."
        )
    if basis.degree == 2 and np.isinf(domain).all():
        raise FormulaError(
            "A quadratic is never monotone on the whole line. Give domain=(a, b), or use degree 3."
        )
    return replace(basis, direction=1 if monotone == "increasing" else -1, domain=domain)
