"""Wald, likelihood-ratio and score tests of any hypothesis, and the analysis of variance."""

import numpy as np
import pandas as pd

from glmsplines.arrays import Seed
from glmsplines.design.hypotheses import Hypothesis, anova_rows, without
from glmsplines.errors import InferenceError, check_choice
from glmsplines.inference.boundary import boundary_pvalue
from glmsplines.inference.distributions import standardised, tail_probability
from glmsplines.inference.fit import Fit, TestResult
from glmsplines.inference.penalised import penalised_pvalue

TESTS = {
    "wald": "Wald",
    "lr": "Likelihood-ratio",
    "score": "Score",
    "satterthwaite": "Small-sample Wald",
}


def choose_test(fit: Fit, test: str | None) -> str:
    """Return the test asked for, or the fit's default, if it is valid."""
    test = check_choice("test", fit.default_test if test is None else test, TESTS)
    fit.allow(test)
    return test


def test_name(fit: Fit, test: str) -> str:
    """Name a test in words."""
    if test == "lr" and (fit.firth or fit.penalties):
        return "Penalised likelihood-ratio"
    return TESTS["satterthwaite" if test == "wald" and fit.corrects(test) else test]


def reported(fit: Fit, chi2: float, df: int, pvalue: float | None = None) -> TestResult:
    """Refer a statistic to χ², or to F if the dispersion is estimated."""
    chi2, known = max(float(chi2), 0.0), np.isinf(fit.df_resid)
    if pvalue is None:
        pvalue = tail_probability(chi2, df, fit.df_resid)
    return TestResult(chi2 if known else chi2 / df, float(pvalue), df)


def check_clusters(fit: Fit, df: int) -> None:
    """Refuse a test with more restrictions than a sandwich of the fit's clusters has rank."""
    if fit.clusters is not None and df >= fit.clusters:
        raise InferenceError(
            f"A test on {df} degrees of freedom needs more than {df} clusters; there are "
            f"{fit.clusters}. Use fewer knots or terms."
        )


def run_test(fit: Fit, hypothesis: Hypothesis, test: str, rng: Seed = None) -> TestResult:
    """Test one hypothesis by a method that `choose_test` has allowed."""
    contrast, df = hypothesis.contrast, hypothesis.df
    check_clusters(fit, df)
    penalised = any(set(term.atoms) & set(hypothesis.atoms) for term in fit.penalties)
    if penalised and test != "lr":
        raise InferenceError("A penalised term shrinks towards its null, so use test='lr' for it.")
    if test in ("wald", "satterthwaite"):
        effect = contrast @ fit.coef - hypothesis.value
        if small := fit.corrects(test):
            chi2, pvalue = small.test(effect, contrast)
            return reported(fit, chi2, df, pvalue)
        return reported(fit, standardised(effect, contrast @ fit.cov @ contrast.T), df)
    null = fit.engine.null_fit(fit, hypothesis)
    if test == "score":
        score, information, spread = fit.engine.score_moments(fit, null.coef)
        step = np.linalg.solve(information, contrast.T).T
        return reported(fit, standardised(step @ score, step @ spread @ step.T), df)
    chi2 = 2 * (null.value - fit.optimum.value) / fit.dispersion
    if fit.constrained:
        return reported(fit, chi2, df, boundary_pvalue(fit, hypothesis, null.coef, chi2, rng))
    if penalised:
        return reported(fit, chi2, df, penalised_pvalue(fit, hypothesis, null.coef, chi2, rng))
    return reported(fit, chi2, df)


def anova(fit: Fit, test: str | None, rng: Seed = None) -> pd.DataFrame:
    """Test each predictor and interaction: overall, for interaction and for nonlinearity."""
    test = choose_test(fit, test)
    rows = anova_rows(fit.design.layout)
    distinct = dict.fromkeys(atoms for key, atoms in rows.items() if key not in fit.selected)
    results = {atoms: run_test(fit, without(fit.design, atoms), test, rng) for atoms in distinct}
    found: dict[tuple[str, str], TestResult] = {}
    for key, atoms in rows.items():
        found[key] = fit.selected.get(key) or results[atoms]
        found.update(
            {other: result for other, result in fit.selected.items() if other[0] == key[0]}
        )
    for key, atoms in rows.items():  # A total of one predictor's tests is that predictor's test.
        twins = (fit.selected[other] for other in fit.selected if rows.get(other) == atoms)
        found[key] = next(twins, found[key])
    values = np.array(list(found.values()), float).reshape(-1, 3)
    table = pd.DataFrame(
        {"statistic": values[:, 0], "df": values[:, 2].astype(int), "pvalue": values[:, 1]},
        index=_index(list(found)),
    )
    reference = "χ²" if np.isinf(fit.df_resid) else f"F on {fit.df_resid:.6g} residual df"
    if test in ("wald", "satterthwaite") and fit.corrects(test):
        form = "χ²" if np.isinf(fit.df_resid) else "χ²/df"
        reference = f"Wald's {form}, referred to an F whose df reflect the clusters that inform it"
    notes = [f"{test_name(fit, test)} tests; the statistic is {reference}."]
    if fit.constrained:
        notes.append(
            "P-values are calibrated by simulation under each null, within the constraint."
        )
    for name in dict.fromkeys(name for name, _ in fit.selected):
        notes.append(
            f"The tests of {name} are score tests that account for the choice of its knots."
        )
    table.attrs.update(notes=notes, test=test)
    return table


def _index(keys: list[tuple[str, str]]) -> pd.MultiIndex:
    """Index rows in their own order, which also keeps lookups by predictor free of warnings."""
    levels = [list(dict.fromkeys(key[i] for key in keys)) for i in (0, 1)]
    codes = [[level.index(key[i]) for key in keys] for i, level in enumerate(levels)]
    return pd.MultiIndex(levels, codes, names=["predictor", "hypothesis"], verify_integrity=False)


def predictor_test(
    fit: Fit, name: str, kind: str, test: str | None, rng: Seed = None
) -> TestResult:
    """One row of the analysis of variance."""
    test = choose_test(fit, test)
    if (name, kind) in fit.selected:
        return fit.selected[name, kind]
    atoms = anova_rows(fit.design.layout).get((name, kind))
    if atoms is None:
        periodic = fit.predictor(name).period is not None
        raise InferenceError(
            f"{name} is periodic, and no straight line is. Use its overall test in anova()."
            if periodic
            else f"The model has no nonlinear part in {name} to test. Fit rcs({name}, 4) first."
        )
    return run_test(fit, without(fit.design, atoms), test, rng)
