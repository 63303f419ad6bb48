"""Tests that account for a search over knots."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from glmsplines.arrays import Array, Seed, matrix_root, seeded
from glmsplines.design.hypotheses import Hypothesis, anova_rows, without
from glmsplines.inference.fit import Fit, TestResult
from glmsplines.inference.significance import reported

_DRAWS = 5_000


def searched_tests(
    linear: Fit, splines: Sequence[Fit], name: str, rng: Seed
) -> dict[str, TestResult]:
    """Test a predictor's nonlinearity, and its overall effect, against all the candidates at once.

    The statistic is the smallest p-value of the candidates' score tests. Its distribution comes
    from simulating the score, jointly for every candidate, under the null fit.
    """
    columns = np.vstack([fit.setup.working for fit in (linear, *splines)])
    sizes, axes = np.linalg.eigh(columns @ columns.T / columns.shape[1])
    kept = sizes > 1e-12 * sizes[-1]
    union = (axes[:, kept] / np.sqrt(sizes[kept])).T @ columns
    setup = copy.copy(linear.setup)
    setup.matrix = setup.working = union
    engine = replace(linear.engine, setup=setup)
    # Each candidate's columns, as coefficients of the union's.
    spans = [union @ fit.setup.working.T / union.shape[1] for fit in (linear, *splines)]
    absent = without(linear.design, anova_rows(linear.design.layout)[name, "overall"])
    nothing = Hypothesis(np.empty((0, len(linear.coef))), np.empty(0), ())
    generator, results = seeded(rng), {}
    for kind, null, candidates in (("overall", absent, spans), ("nonlinear", nothing, spans[1:])):
        reduced = linear.engine.null_fit(linear, null)
        coef, dispersion = spans[0] @ reduced.coef, linear.dispersion
        if np.isfinite(linear.df_resid):  # Estimate the dispersion under the null too.
            lost = 2 * (reduced.value - linear.optimum.value)
            dispersion = (dispersion * linear.df_resid + lost) / (linear.df_resid + null.df)
        wide = replace(linear, engine=engine, coef=coef, dispersion=dispersion)
        score, information, spread = engine.score_moments(wide, coef)
        base = spans[0] @ null.free
        removal = np.eye(len(coef)) - base @ np.linalg.solve(
            base.T @ information @ base, base.T @ information
        )
        results[kind] = _smallest_pvalue(
            linear, score, spread, [removal @ span for span in candidates], base.shape[1], generator
        )
    return results


def _smallest_pvalue(
    linear: Fit,
    score: Array,
    spread: Array,
    spans: list[Array],
    nuisance: int,
    rng: np.random.Generator,
) -> TestResult:
    draws = rng.standard_normal((_DRAWS, len(score))) @ matrix_root(spread).T
    if np.isfinite(linear.df_resid):
        # The dispersion is estimated from the same residuals as the score, so simulate it with it.
        seen = np.linalg.svd(np.hstack(spans))[0][:, : len(score) - nuisance]
        explained = _forms(draws, spread, seen)
        count = linear.df_resid + len(linear.coef)
        rest = rng.chisquare(max(count - len(score), 1), _DRAWS)
        draws /= np.sqrt((explained + rest) / (count - nuisance))[:, None]
    dfs = np.array([span.shape[1] - nuisance for span in spans])
    directions = (np.linalg.svd(span)[0][:, :df] for span, df in zip(spans, dfs, strict=True))
    scores = np.vstack([score, draws])
    statistics = np.column_stack([_forms(scores, spread, each) for each in directions])
    pvalues = special.chdtrc(dfs, statistics[0])
    best = int(pvalues.argmin())
    beaten = np.count_nonzero((statistics[1:] >= special.chdtri(dfs, pvalues[best])).any(axis=1))
    pvalue = (beaten + 1) / (_DRAWS + 1)
    if beaten < 5:  # Below the simulation's reach, Bonferroni's bound takes over.
        pvalue = min(pvalue, len(spans) * pvalues[best])
    return reported(linear, statistics[0, best], int(dfs[best]), pvalue)


def _forms(scores: Array, spread: Array, directions: Array) -> Array:
    """The score statistic of each row of `scores`, within some directions."""
    along = scores @ directions
    return np.einsum("ij,ij->i", along @ np.linalg.pinv(directions.T @ spread @ directions), along)
