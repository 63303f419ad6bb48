import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from support import KNOTS, close

import glmsplines as gs
from glmsplines import rcs


@pytest.mark.parametrize(
    "terms",
    [
        "g * x",
        "0 + g + x:g",
        "x:z",
        "0 + x",
        "1",
        "C(g, Sum) * z",
        "C(g, Treatment('b')) + C(visit)",
        "C(visit, Poly) + g:C(event)",
        "(x + z + g) ** 2",
        "center(x) + standardize(z) + I(x > 50)",
        "bs(x, df=5) * g",
        "0 + cr(x, df=4)",
        "cr(x, df=4, constraints='center')",
        "np.log(x) + I(x / span)",
    ],
)
def test_any_patsy_formula_gives_the_fit_of_statsmodels(data, terms):
    ours, stock = gs.glm(f"y ~ {terms}", data).fit(), smf.ols(f"y ~ {terms}", data).fit()
    pd.testing.assert_series_equal(ours.params, stock.params, rtol=1e-7)
    close(ours.bse, stock.bse)
    close(ours.predict(data.head(3)), stock.fittedvalues[:3])
    close(patsy.dmatrix(ours.model.data.model_spec, data), stock.model.exog, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ I(x^2)", r"pol\(x, 2\)"),
        ("y ~ x**2", r"I\(x\*\*2\)"),
        ("y ~ s(x)", r"ps\(x\)"),
        ("y ~ factor(g)", r"C\(g\)"),
        ("y ~ as.factor(g)", r"C\(g\)"),
        ("y ~ rcs(x, c(1, 2, 3))", "a list"),
        ("y ~ x + offset(z)", "offset="),
        ("y ~ x + (1 | id)", "mixedlm"),
        ("y ~ rcs(spam, 4)", "Did you mean 'span'"),
        ("y ~ rsc(x, 4)", "Did you mean 'rcs'"),
        ("y ~ x +", "Cannot read"),
        ("x + z", "needs an outcome"),
        ("y ~ y + x", "both the outcome"),
        ("y + z ~ x", r"I\(y \+ z\)"),
        ("y ~ x + rcs(x, 4)", "aliased.*x, x"),
        ("y ~ z + I(2 * z)", r"aliased.*z, I\(2 \* z\)"),
        ("y ~ I(0 * z)", "aliased.*Intercept"),
        ("y ~ data.x", "DataFrame"),
        ("y ~ pd.qcut(x, 4)", "other rows"),
        ("y ~ x.rank()", "other rows"),
    ],
)
def test_bad_formulas_name_the_cure(data, formula, message):
    with pytest.raises(gs.FormulaError, match=message):
        gs.glm(formula, data)


@pytest.mark.parametrize("name", ["alk.phos", "blood pressure", "lambda", "âge", "C", "µg", "log"])
def test_awkward_names(data, name):
    plain = gs.glm("y ~ rcs(x, 4) + C(visit)", data).fit()
    spelt = f"Q({name!r})" if name in ("blood pressure", "lambda") else name
    renamed = data.rename(columns={"x": name})
    fit = gs.glm(f"y ~ rcs({spelt}, 4) + C(visit)", renamed).fit()
    close(fit.linearity_test(name), plain.linearity_test("x"))
    close(fit.knots[name], plain.knots["x"])
    close(fit.equation()(50, 1), plain.equation()(50, 1))


@pytest.mark.parametrize("name", ["blood pressure", "lambda"])
def test_names_that_need_quoting_say_so(data, name):
    with pytest.raises(gs.FormulaError, match=rf"Q\('{name}'\)"):
        gs.glm(f"y ~ {name}", data.rename(columns={"x": name}))


def test_age_is_kept_apart_from_stage(data):
    fit = gs.glm("y ~ rcs(age, 4) + stage", data.rename(columns={"x": "age", "g": "stage"})).fit()
    assert fit.anova().xs("overall", level=1)["df"].to_dict() == {"age": 3, "stage": 2, "TOTAL": 5}


def test_interaction_in_the_linear_part_only(data):
    fit = gs.glm("y ~ rcs(x, 4) + g + x:g", data).fit()
    columns = [patsy.dmatrix("g * x", data), rcs(data["x"], 4)[:, 1:]]
    close(fit.deviance, np.linalg.lstsq(np.hstack(columns), data["y"], rcond=None)[1][0])
    assert fit.anova().loc["x", "df"].to_dict() == {"overall": 5, "interaction": 2, "nonlinear": 2}


@pytest.mark.parametrize("test", ["wald", "lr", "score"])
def test_nested_coding_has_the_tests_of_the_crossed(data, test):
    nested, crossed = (
        gs.glm(f"event ~ {terms}", data, "binomial").fit().anova(test)
        for terms in ("g + rcs(x, 4):g", "g * rcs(x, 4)")
    )
    close(nested.drop("x:g", level=0), crossed.drop("g:x", level=0))


@pytest.mark.parametrize(
    ("terms", "same"),
    [
        ("x + I(x**2) + I(x**3)", "pol(x, 3)"),
        (f"bs(x, knots={KNOTS})", f"csp(x, {KNOTS})"),
        ("cr(x, knots=[45, 55], lower_bound=30, upper_bound=70)", f"rcs(x, {KNOTS})"),
        ("gs.rcs(x, gs.knots(x, 4))", "rcs(x, 4)"),
    ],
)
def test_bases_of_one_space_have_the_same_tests_and_curves(data, terms, same):
    one, other = (gs.glm(f"y ~ g * ({each})", data).fit() for each in (terms, same))
    close(one.anova(), other.anova(), 1e-6)
    close(
        one.curve("x", scale="slope")["estimate"], other.curve("x", scale="slope")["estimate"], 1e-5
    )


def test_cyclic_basis_has_only_an_overall_test(data):
    assert gs.glm("y ~ cc(x, df=5)", data).fit().anova().loc["x", "df"].to_dict() == {"overall": 4}


@pytest.mark.parametrize("term", ["gs.rcs(x, 4)", "I(x - x.mean())", "rcs(x / np.std(x), knots)"])
def test_what_was_learnt_is_kept_at_prediction(data, term):
    knots = [2, 3, 4]
    fit = gs.glm(f"y ~ {term}", data).fit()
    knots[0] = 0
    close(fit.predict(data.iloc[[7]]), fit.fittedvalues[[7]])


def test_a_wrapper_cannot_hide_knots(data):
    def spline(x):
        return rcs(x, 4)

    with pytest.raises(gs.FormulaError, match="new knots"):
        gs.glm("y ~ spline(x)", data)


def test_a_callers_array_is_a_column_that_new_data_must_supply(data):
    extra = data["z"].to_numpy()
    fit = gs.glm("y ~ x + extra", data).fit()
    close(fit.params, gs.glm("y ~ x + z", data).fit().params)
    with pytest.raises(gs.DataError, match="lack the column 'extra'"):
        fit.predict(data)
    close(fit.predict(data.assign(extra=extra)), fit.fittedvalues)


@pytest.mark.parametrize("terms", ["C(np.arange(len(x)) + 0 * x)", "C(id) * C(z > 0) * rcs(x, 20)"])
def test_oversized_designs_are_refused(data, terms):
    with pytest.raises(gs.GLMSplinesError, match=r"limit|other rows"):
        gs.glm(f"y ~ {terms}", data)


def test_an_identifier_is_not_a_factor(data):
    with pytest.raises(gs.DataError, match="400 levels in 400 rows"):
        gs.glm("y ~ name", data.assign(name=[f"patient-{i}" for i in data.index]))
