import numpy as np
import pytest
from scipy import stats
from support import close, model

import glmsplines as gs
from glmsplines.inference.penalised import weighted_chi2_tail


@pytest.mark.parametrize("test", ["wald", "lr", "score"])
def test_the_three_tests_are_one_f_test_for_least_squares(data, test):
    full, reduced = (gs.glm(f"y ~ {terms}", data).fit() for terms in ("rcs(x, 4) + z", "x + z"))
    f = (reduced.deviance - full.deviance) / 2 / full.scale
    close(full.linearity_test("x", test), [f, stats.f.sf(f, 2, 395), 2])


def test_a_restriction_with_a_value_is_an_offset(data, logistic):
    reduced = gs.glm(
        "event ~ rcs(x, 4) + I(g != 'a')", data, "binomial", offset=data["z"] / 4
    ).fit()
    found = logistic.restriction_test("z = 0.25, g[T.b] = g[T.c]", "lr")
    close(found.statistic, reduced.deviance - logistic.deviance)
    close(found, logistic.compare_lr_test(reduced))


def test_redundant_and_contradictory_restrictions(logistic):
    close(logistic.restriction_test("z = 1, 2 * z = 2"), logistic.restriction_test("z = 1"))
    with pytest.raises(gs.InferenceError, match="contradict"):
        logistic.restriction_test("z = 1, z = 2")
    with pytest.raises(gs.FormulaError, match="coefficients are"):
        logistic.restriction_test("age = 0")


def test_a_test_of_every_coefficient(data):
    fit = gs.glm("event ~ 0 + z", data, "binomial").fit()
    close(fit.anova("lr").iloc[0, 0], 800 * np.log(2) - fit.deviance)


def test_nothing_to_test(logistic):
    with pytest.raises(gs.InferenceError, match="no nonlinear part"):
        logistic.linearity_test("z")
    with pytest.raises(gs.FormulaError, match="not a predictor"):
        logistic.linearity_test("age")


@pytest.mark.parametrize("test", ["lr", "score"])
def test_a_robust_covariance_refuses_likelihood_tests(logistic, test):
    with pytest.raises(gs.InferenceError, match="robust"):
        logistic.model.fit(cov_type="HC0").anova(test)


@pytest.mark.parametrize("kind", ["glm", "gee", "cox"])
def test_two_clusters_cannot_carry_a_joint_test(data, kind):
    data["id"] %= 2
    options = {
        "glm": {"cov_type": "cluster", "cov_kwds": {"groups": "id"}},
        "cox": {"groups": "id"},
    }
    fit = model(kind, "rcs(x, 5)", data).fit(**options.get(kind, {}))
    with pytest.raises(gs.InferenceError, match="clusters"):
        fit.anova()


def test_fits_of_other_families_are_not_nested(data):
    full = gs.glm("event ~ rcs(x, 4)", data, "binomial").fit()
    with pytest.raises(gs.InferenceError, match="not nested"):
        full.compare_lr_test(gs.glm("event ~ x", data, "binomial", link="probit").fit())


def test_compare(data):
    fits = {terms: gs.glm(f"y ~ {terms}", data).fit() for terms in ("x", "rcs(x, 4)")}
    table = gs.compare(fits)
    close(table["delta_aic"], [fits["x"].aic - fits["rcs(x, 4)"].aic, 0])
    with pytest.raises(gs.InferenceError, match="outcome"):
        gs.compare({**fits, "other": gs.glm("count ~ x", data).fit()})


def test_cr2_and_its_degrees_of_freedom_follow_their_definitions(data):
    """Bell and McCaffrey's estimator, from the n by n hat matrix."""
    data["id"] = np.sqrt(data["id"]).astype(int)
    fit = gs.glm("y ~ x + z", data).fit(cov_type="cluster", cov_kwds={"groups": "id"})
    x = fit.model.exog
    weights, residual_maker = np.linalg.pinv(x)[2], np.eye(400) - x @ np.linalg.pinv(x)
    parts = []
    for rows in data.groupby("id").indices.values():
        sizes, axes = np.linalg.eigh(residual_maker[np.ix_(rows, rows)])
        parts.append(weights[rows] @ (axes / np.sqrt(sizes)) @ axes.T @ residual_maker[rows])
    parts = np.array(parts)
    df = np.trace(parts @ parts.T) ** 2 / np.sum((parts @ parts.T) ** 2)
    t = fit.params["z"] / np.linalg.norm(parts @ data["y"])
    close(fit.tidy().loc["z", ["statistic", "pvalue"]], [t, 2 * stats.t.sf(abs(t), df)], 1e-6)
    close(fit.restriction_test("z = 0").pvalue, fit.pvalues["z"], 1e-6)
    assert "small-sample" in str(fit.summary())


@pytest.mark.parametrize("statistic", [0.05, 2.0, 9.0, 25.0])
def test_the_weighted_chi_square_tail(statistic):
    close(
        weighted_chi2_tail(statistic, np.full(3, 0.7)),
        stats.chi2.sf(statistic / 0.7, 3),
        1e-4,
        1e-8,
    )
    close(weighted_chi2_tail(statistic, np.ones(3), 20), stats.f.sf(statistic / 3, 3, 20), 1e-4)
    unequal = 2 * np.exp(-statistic / 4) - np.exp(-statistic / 2)
    close(weighted_chi2_tail(statistic, np.array([2, 2, 1, 1.0])), unequal, 1e-4)


def test_fixed_smoothing_runs_from_the_free_spline_to_the_line(data):
    data["y"] -= 0.8 * ((data["x"] - 45) / 22) ** 2
    loose, stiff = (gs.glm(f"y ~ ps(x, 7, smoothing={s})", data).fit() for s in (1e-7, 1e9))
    free = gs.glm(
        "y ~ csp(x, inner)".replace("inner", str(loose.knots["x"][1:-1].tolist())), data
    ).fit()
    close(loose.linearity_test("x"), free.linearity_test("x"), 1e-3)
    close(stiff.fittedvalues, gs.glm("y ~ x", data).fit().fittedvalues, atol=1e-5)
    close([loose.smoothing()["edf"].item(), stiff.smoothing()["edf"].item()], [6, 1], 1e-4)


def test_a_penalised_term_is_tested_by_its_likelihood(data):
    fit = gs.glm("event ~ ps(x) + ps(span, 6) + g", data, "binomial").fit()
    pvalues = fit.anova()["pvalue"]
    assert pvalues["x", "nonlinear"] < 1e-3 < 0.05 < pvalues["span", "overall"]
    with pytest.raises(gs.InferenceError, match="test='lr'"):
        fit.anova("wald")


@pytest.mark.parametrize("term", ["ps(x)", "rcs(x, 4, monotone='increasing')"])
def test_shaped_terms_are_refused_where_they_cannot_be_guaranteed(data, term):
    for kind, terms in [
        ("cox", term),
        ("gee", term),
        ("mixed", term),
        ("glm", f"{term} * g"),
        ("glm", f"{term} + x:z"),
    ]:
        with pytest.raises(gs.FormulaError):
            model(kind, terms, data).fit()


@pytest.mark.parametrize("selected", [False, True])
def test_tests_that_allow_for_a_search_hold_their_level(selected):
    """A quick check; tests/calibration measures it closely."""
    rng, pvalues = np.random.default_rng(3), []
    for _ in range(150):
        x = rng.normal(size=80)
        unfitted = gs.glm("y ~ x" if selected else "y ~ ps(x)", {"x": x, "y": rng.normal(x)})
        fit = gs.select_knots(unfitted, "x").fit if selected else unfitted.fit()
        pvalues.append(fit.linearity_test("x").pvalue)
    assert stats.binomtest(int(np.sum(np.array(pvalues) < 0.15)), 150, 0.15).pvalue > 0.01
