"""The null distribution of a penalised likelihood-ratio statistic."""

import numpy as np
from scipy import integrate

from glmsplines.arrays import Array, Seed, seeded
from glmsplines.design.hypotheses import Hypothesis
from glmsplines.errors import InferenceError
from glmsplines.inference.distributions import tail_probability
from glmsplines.inference.fit import Fit
from glmsplines.solver.smoothing import Penalty, penalty_matrix

_DRAWS = 10_000


def penalised_pvalue(
    fit: Fit, hypothesis: Hypothesis, null: Array, chi2: float, rng: Seed
) -> float:
    """Refer the statistic to a weighted sum of χ²₁, repeating any choice of smoothing.

    A direction with information d under a penalty λ has weight d / (d + λ). With estimated
    smoothing and few rows the statistic runs larger than this limit, so it is capped by its own
    quadratic approximation at the `null` fit, which it equals for a Gaussian model.
    """
    tested = [term for term in fit.penalties if set(term.atoms) & set(hypothesis.atoms)]
    whole = all(set(term.atoms) <= set(hypothesis.atoms) for term in tested)
    if not whole or hypothesis.df < len(hypothesis.atoms) or hypothesis.value.any():
        raise InferenceError(
            "Single coefficients of a penalised term cannot be tested. Use linearity_test() or "
            "contrast()."
        )
    others = penalty_matrix([term for term in fit.penalties if term not in tested])
    score, information = fit.engine.score_and_information(fit, null)
    information += others + 1e-12 * np.trace(information) * np.eye(len(null))
    covariance = np.linalg.inv(information)
    step = covariance @ (score - np.dot(others, null)) / np.sqrt(fit.dispersion)

    def spectrum(terms: list[Penalty]) -> tuple[Array, Array]:
        """Each direction's d / λ, and the square of its standardised estimate."""
        root = np.vstack([np.sqrt(term.weight) * term.root for term in terms])
        variances, axes = np.linalg.eigh(root @ covariance @ root.T)
        variances = np.maximum(variances, 1e-15 * variances[-1])
        return 1 / variances, (root @ step @ axes) ** 2 / variances

    fixed = [term for term in tested if not term.estimated]
    strengths, squares = spectrum(fixed) if fixed else (np.empty(0), np.empty(0))
    shrinkage = strengths / (1 + strengths)
    weights = np.r_[np.ones(hypothesis.df - sum(len(term.root) for term in tested)), shrinkage]
    bound = tail_probability(chi2, hypothesis.df, fit.df_resid)  # No weight exceeds 1.
    if len(fixed) == len(tested):
        return min(weighted_chi2_tail(chi2, weights, fit.df_resid), bound)
    generator = seeded(rng)
    draws = generator.standard_normal((_DRAWS, len(weights))) ** 2 @ weights
    contrast = hypothesis.contrast
    quadratic = (
        contrast @ step @ np.linalg.solve(contrast @ covariance @ contrast.T, contrast @ step)
    )
    quadratic += squares @ shrinkage - spectrum(tested)[1].sum()
    for term in (term for term in tested if term.estimated):
        strengths, squares = spectrum([term])
        simulated = generator.standard_normal((_DRAWS, len(squares))) ** 2
        statistics = _after_reml(strengths, np.vstack([squares, simulated]))
        quadratic, draws = quadratic + statistics[0], draws + statistics[1:]
    if np.isfinite(fit.df_resid):
        draws *= fit.df_resid / generator.chisquare(fit.df_resid, _DRAWS)
    exceeded = np.count_nonzero(draws >= min(chi2, quadratic) - 1e-3)
    pvalue = (exceeded + 1) / (_DRAWS + 1)
    return float(pvalue if exceeded else min(pvalue, bound))


def _after_reml(strengths: Array, squares: Array) -> Array:
    """A normal model's statistic for each row of `squares`, at the smoothing that it chooses."""
    grid = strengths.max() * np.exp(np.r_[np.inf, np.arange(5, -14, -0.2)])
    weights = strengths[:, None] / (strengths[:, None] + grid)
    statistics = squares @ weights
    best = (statistics + np.log1p(-weights).sum(axis=0)).argmax(axis=1)
    return statistics[np.arange(len(squares)), best]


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
