"""Covariances and degrees of freedom that keep Wald tests near their level with few clusters."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glmsplines.arrays import Array, blocks, matrix_root, row_forms

FEW_CLUSTERS = 30  # For a sandwich covariance.
FEW_EFFECTIVE_CLUSTERS = 60
FEW_GROUPS = 60  # For a mixed model.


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
        """Build from the inverse information, and each cluster's score and information."""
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

    def at_least(self, floor: Array) -> None:
        """Raise the covariance to `floor` in every direction in which it is smaller."""
        root = np.linalg.cholesky(floor)
        sizes, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, self.cov).T))
        self.cov = (root @ axes * np.maximum(sizes, 1)) @ (root @ axes).T

    def wishart_df(self, contrasts: Array) -> Array:
        """Match a Wishart's variance to the sandwich's, for contrasts of shape (m, q, p).

        This is the effective number of clusters behind each set of contrasts. Clusters g and h
        have adjusted scores with covariance ``own[g] - pulled[g].T @ pulled[h]``, or without
        `own` if they differ.
        """
        size, count, width = contrasts.shape
        directions = np.linalg.qr((contrasts @ self.root).transpose(0, 2, 1))[0]
        adjusted = self.adjustments @ directions[:, None]
        pulled = self.shares @ adjusted
        own, lost = adjusted.swapaxes(2, 3) @ pulled, pulled.swapaxes(2, 3) @ pulled
        own_trace, lost_trace = np.einsum("mgss->mg", own), np.einsum("mgss->mg", lost)
        flat = pulled.reshape(size, -1, width * count)
        crossed = (flat.swapaxes(1, 2) @ flat).reshape(size, width, count, width, count)
        spread = np.einsum("masbt,masbt->m", crossed, crossed + crossed.swapaxes(2, 4))
        spread += np.einsum("mgst,mgst->m", own, own - 2 * lost)
        spread += (own_trace * (own_trace - 2 * lost_trace)).sum(axis=1)
        mean = (own_trace - lost_trace).sum(axis=1) / count
        return np.maximum(count * (count + 1) * mean**2 / np.maximum(spread, 1e-300), count)

    def df(self, rows: Array) -> Array:
        """Degrees of freedom of each row's t statistic."""
        parts = blocks(len(rows), 2_000_000 // self.shares.size)
        return np.concatenate([np.empty(0), *(self.wishart_df(rows[part, None]) for part in parts)])

    def pvalue(self, chi2: float, contrast: Array) -> float:
        """The p-value of a Wald statistic."""
        count, df = len(contrast), self.wishart_df(contrast[None])[0]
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
