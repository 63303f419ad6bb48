"""The null distribution of a penalised likelihood-ratio statistic."""

import numpy as np
from scipy import integrate, special

from glmsplines.arrays import Array, Seed
from glmsplines.design.hypotheses import Hypothesis
from glmsplines.errors import InferenceError
from glmsplines.inference.fit import Fit
from glmsplines.solver.smoothing import Penalty, penalty_matrix

_DRAWS = 10_000


def penalised_pvalue(fit: Fit, hypothesis: Hypothesis, chi2: float, rng: Seed) -> float:
    """Refer the statistic to a weighted sum of χ²₁, repeating any choice of smoothing.

    A direction with information d under a penalty λ has weight d / (d + λ).
    """
    tested = [term for term in fit.penalties if set(term.atoms) & set(hypothesis.atoms)]
    whole = all(set(term.atoms) <= set(hypothesis.atoms) for term in tested)
    if not whole or hypothesis.df < len(hypothesis.atoms) or hypothesis.value.any():
        raise InferenceError(
            "Single coefficients of a penalised term cannot be tested. Use linearity_test() or "
            "contrast()."
        )
    others = [term for term in fit.penalties if term not in tested]
    information = fit.engine.score_and_information(fit, fit.coef)[1] + penalty_matrix(others)
    information += 1e-12 * np.trace(information) * np.eye(len(information))
    unpenalised = hypothesis.df - sum(len(term.root) for term in tested)

    def strengths(terms: list[Penalty]) -> Array:
        """Each direction's d / λ."""
        root = np.vstack([np.sqrt(term.weight) * term.root for term in terms])
        variances = np.linalg.eigvalsh(root @ np.linalg.solve(information, root.T))
        return 1 / np.maximum(variances, 1e-15 * variances[-1])

    fixed = [term for term in tested if not term.estimated]
    weights = np.r_[np.ones(unpenalised), 1 / (1 + 1 / strengths(fixed)) if fixed else []]
    if len(fixed) == len(tested):
        return min(
            weighted_chi2_tail(chi2, weights, fit.df_resid), _bound(fit, chi2, hypothesis.df)
        )
    generator = np.random.default_rng(0 if rng is None else rng)
    draws = generator.standard_normal((_DRAWS, len(weights))) ** 2 @ weights
    for term in (term for term in tested if term.estimated):
        draws += _after_reml(strengths([term]), generator)
    if np.isfinite(fit.df_resid):
        draws *= fit.df_resid / generator.chisquare(fit.df_resid, _DRAWS)
    simulated = (np.count_nonzero(draws >= chi2 - 1e-3) + 1) / (_DRAWS + 1)
    return min(simulated, _bound(fit, chi2, hypothesis.df))


def _bound(fit: Fit, chi2: float, df: int) -> float:
    """No weight exceeds 1, so the unpenalised reference bounds the p-value."""
    chi2 = max(chi2, 0)
    if np.isinf(fit.df_resid):
        return float(special.chdtrc(df, chi2))
    return float(special.fdtrc(df, fit.df_resid, chi2 / df))


def _after_reml(strengths: Array, rng: np.random.Generator) -> Array:
    """Simulate the statistic in its normal limit, choosing the smoothing anew for each draw."""
    grid = strengths.max() * np.exp(np.r_[np.inf, np.arange(5, -14, -0.2)])
    weights = strengths[:, None] / (strengths[:, None] + grid)
    statistics = rng.standard_normal((_DRAWS, len(strengths))) ** 2 @ weights
    best = (statistics + np.log1p(-weights).sum(axis=0)).argmax(axis=1)
    return statistics[np.arange(_DRAWS), best]


def weighted_chi2_tail(statistic: float, weights: Array, df: float = np.inf) -> float:
    """P(Σ w χ²₁ > statistic × χ²_df / df), by Imhof's inversion of the characteristic function."""
    if statistic <= 0:
        return 1.0
    scale, df = weights.max(), min(df, 1e7)
    weights, statistic = weights / scale, statistic / scale

    def spectrum(u: float) -> complex:
        """The characteristic function over u, without the oscillation exp(-iu × statistic)."""
        noise = -df / 2 * np.log1p(2j * u * statistic / df) + 1j * u * statistic
        return complex(np.exp(noise - np.log1p(-2j * u * weights).sum() / 2) / u)

    cut = 1 / max(statistic, 1.0)
    head = integrate.quad(lambda u: (spectrum(u) * np.exp(-1j * u * statistic)).imag, 0, cut)[0]
    options = {"wvar": statistic, "full_output": True, "epsabs": 1e-11}
    cosine = integrate.quad(lambda u: spectrum(u).imag, cut, np.inf, weight="cos", **options)[0]
    sine = integrate.quad(lambda u: spectrum(u).real, cut, np.inf, weight="sin", **options)[0]
    return float(np.clip(0.5 + (head + cosine - sine) / np.pi, 1e-9, 1))
