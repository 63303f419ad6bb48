"""Reference distributions: normal and χ², or t and F when a variance is estimated."""

from typing import Any

import numpy as np
from scipy import special
from scipy.optimize import brentq

from glmsplines.arrays import Array
from glmsplines.errors import InferenceError


def standardised(effect: Array, cov: Array) -> float:
    """Return ``effect @ inv(cov) @ effect``."""
    sizes, axes = np.linalg.eigh(cov)
    if not sizes[0] > 1e-14 * sizes[-1]:
        raise InferenceError(
            "The covariance of the tested coefficients is singular: too few clusters or events "
            "inform them. Use fewer knots or terms."
        )
    return float(np.sum((effect @ axes) ** 2 / sizes))


def tail_probability(chi2: float, df: float, df_resid: float) -> float:
    """The p-value of a χ² statistic, or of it over `df` as F for finite `df_resid`."""
    chi2 = max(chi2, 0.0)
    known = np.isinf(df_resid)
    return float(special.chdtrc(df, chi2) if known else special.fdtrc(df, df_resid, chi2 / df))


def critical(alpha: Any, df: Any) -> Array:
    """The two-sided cutoff of t, or of the normal for infinite `df`."""
    return -special.ndtri(alpha / 2) if np.all(np.isinf(df)) else -special.stdtrit(df, alpha / 2)


def two_sided(statistic: Array, df: Any) -> Array:
    """The two-sided p-value of t, or of the normal for infinite `df`."""
    below = -np.abs(statistic)
    return 2 * (special.ndtr(below) if np.all(np.isinf(df)) else special.stdtr(df, below))


def mixture_tail(chi2: Any, df_resid: float) -> Array:
    """The p-value under an equal mixture of χ² on 1 and 2 degrees of freedom, or of their F's."""
    second = np.exp(-chi2 / 2) if np.isinf(df_resid) else special.fdtrc(2, df_resid, chi2 / 2)
    return (two_sided(np.sqrt(chi2), df_resid) + second) / 2


def mixture_cutoff(alpha: float, df_resid: float) -> float:
    """The statistic at which `mixture_tail` is `alpha`."""
    low = float(critical(alpha, df_resid)) ** 2
    return brentq(lambda chi2: mixture_tail(chi2, df_resid) - alpha, low, 10 * low + 50)
