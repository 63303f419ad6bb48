"""Covariances and degrees of freedom that keep Wald-type tests near their level with few clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glmsplines.arrays import Array, matrix_root, row_forms

FEW_CLUSTERS = 30  # For a sandwich covariance.
FEW_GROUPS = 50  # For a mixed model.


@dataclass(eq=False)
class ReducedBias:
    """The CR2 sandwich of Bell and McCaffrey, with Pustejovsky and Tipton's Hotelling reference.

    Attributes
    ----------
    root : numpy.ndarray
        A square root of the inverse information.
    shares, adjustments : numpy.ndarray
        Each cluster's share of the information where that is the identity, and the inverse
        square root of what the other clusters hold.
    """

    cov: Array
    root: Array
    shares: Array
    adjustments: Array

    @classmethod
    def of(cls, bread: Array, scores: Array, informations: Array) -> "ReducedBias":
        """Build from the inverse information, and each cluster's score and part of the information."""
        root = matrix_root(bread)
        shares = root.T @ informations @ root
        sizes, axes = np.linalg.eigh(shares.sum(axis=0))  # Not quite the identity in a Cox model.
        evening = (axes / np.sqrt(sizes)) @ axes.T
        shares = evening @ shares @ evening
        sizes, axes = np.linalg.eigh(shares)
        # A direction that one cluster alone determines has no residual to inflate.
        inflation = np.where(sizes < 1 - 1e-8, 1 / np.sqrt(np.maximum(1 - sizes, 1e-8)), 0)
        adjustments = (axes * inflation[:, None]) @ axes.transpose(0, 2, 1)
        moves = np.einsum("gij,gj->gi", adjustments, scores @ root) @ root.T
        return cls(moves.T @ moves, root, shares, adjustments)

    def _wishart_df(self, contrasts: Array) -> Array:
        """Match a Wishart's variance to the sandwich's, for contrasts of shape (m, q, p)."""
        count = contrasts.shape[1]
        directions = np.linalg.qr((contrasts @ self.root).transpose(0, 2, 1))[0]
        adjusted = self.adjustments @ directions[:, None]
        pulled = self.shares @ adjusted
        covariances = -np.einsum("mgps,mhpt->mghst", pulled, pulled, optimize=True)
        own = np.arange(len(self.shares))
        covariances[:, own, own] += adjusted.transpose(0, 1, 3, 2) @ pulled
        mean = np.einsum("mggss->m", covariances) / count
        spread = np.einsum("mghst,mghts->m", covariances, covariances)
        spread += (np.einsum("mghss->mgh", covariances) ** 2).sum(axis=(1, 2))
        return np.maximum(count * (count + 1) * mean**2 / (spread + 1e-300), count)

    def df(self, rows: Array) -> Array:
        """Degrees of freedom of each row's t statistic."""
        return self._wishart_df(rows[:, None, :])

    def pvalue(self, chi2: float, contrast: Array) -> float:
        """The p-value of a Wald statistic."""
        count, df = len(contrast), self._wishart_df(contrast[None])[0]
        return float(special.fdtrc(count, df - count + 1, chi2 * (df - count + 1) / (df * count)))


@dataclass(eq=False)
class Satterthwaite:
    """Degrees of freedom from the uncertainty of a mixed model's variance parameters.

    `changes` holds the change in `cov` for one standard error along each principal axis of those
    parameters.
    """

    cov: Array
    changes: Array

    def df(self, rows: Array) -> Array:
        """Degrees of freedom of each row's t statistic."""
        spread = (np.einsum("mi,kij,mj->km", rows, self.changes, rows) ** 2).sum(axis=0)
        return np.clip(2 * row_forms(rows, self.cov) ** 2 / (spread + 1e-300), 1, 1e10)

    def pvalue(self, chi2: float, contrast: Array) -> float:
        """The p-value of a Wald statistic, by Fai and Cornelius's F."""
        count = len(contrast)
        each = self.df(np.linalg.eigh(contrast @ self.cov @ contrast.T)[1].T @ contrast)
        excess = np.mean(2 / (each - 2)) if each.min() > 2 else None
        df = each.min() if excess is None else 2 + 2 / excess
        return float(special.fdtrc(count, df, chi2 / count))


SmallSample = ReducedBias | Satterthwaite
