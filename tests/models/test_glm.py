import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.genmod.generalized_linear_model import GLM, GLMResults
from support import KNOTS, close, public, simulated

import glmsplines as gs

F, L = sm.families, sm.families.links
FAMILIES = [
    ("y", F.Gaussian()),
    *(("positive", F.Gaussian(link())) for link in (L.Log, L.InversePower)),
    *(("event", F.Binomial(link())) for link in (L.Logit, L.Probit, L.CLogLog, L.LogLog, L.Cauchy)),
    *(("rare", F.Binomial(link())) for link in (L.Log, L.LogC, L.Identity)),
    *(("w", F.Poisson(link())) for link in (L.Log, L.Identity, L.Sqrt)),
    *(("positive", F.Gamma(link())) for link in (L.Log, L.Identity, L.InversePower)),
    *(("positive", F.InverseGaussian(link())) for link in (L.Log, L.InverseSquared)),
    *(
        ("count", F.NegativeBinomial(link, alpha=0.5))
        for link in (L.Log(), L.NegativeBinomial(0.5))
    ),
    *(("count", F.Tweedie(link, var_power=1.4)) for link in (L.Log(), L.Power(0.25))),
]


def stock(fit, **options):
    with warnings.catch_warnings(action="ignore"):
        model = sm.GLM(fit.model.endog, fit.model.exog, fit.family, **options)
        return model.fit(fit.params.to_numpy() * 0.99, tol=1e-13, maxiter=500)


@pytest.mark.parametrize(("outcome", "family"), FAMILIES)
def test_every_family_and_link_matches_statsmodels(data, outcome, family):
    data["rare"] = data["event"] * (data["visit"] < 2)
    fit = gs.glm(f"{outcome} ~ rcs(x, 3) + g", data, family, var_weights="span").fit()
    other = stock(fit, var_weights=data["span"].to_numpy())
    assert isinstance(fit, GLMResults)
    assert isinstance(fit.model, GLM)
    close(fit.params, other.params, atol=1e-5 * other.bse.max())
    for name in ("bse", "deviance", "null_deviance", "pearson_chi2", "scale", "llnull"):
        close(getattr(fit, name), getattr(other, name), 1e-5)
    for name in ("resid_response", "resid_pearson", "resid_deviance", "resid_working"):
        close(getattr(fit, name), getattr(other, name), 1e-4, 1e-5)
    assert fit.linearity_test("x", "lr").statistic >= 0


def test_the_textbook_iterations():
    fit = gs.glm("Resp ~ Age", public("Stat2Data/Leukemia"), "binomial").fit()
    steps = fit.trace()
    close(steps["deviance"][:3], [64.07455, 64.00380, 64.00374], atol=5e-6)
    close(steps.iloc[:2, 1:], [[2.44957, -0.051995], [2.18965, -0.046609]], 1e-5)
    close(fit.pvalues, [0.0289, 0.0166], atol=5e-5)


def test_inherited_members_match_statsmodels(data):
    fit = gs.glm("count ~ rcs(x, 4) + g", data, "poisson", exposure="span").fit()
    other, r = stock(fit, exposure=data["span"].to_numpy()), np.eye(6)[[1, 4]]
    for name in ("llf", "aic", "bic", "null_deviance", "tvalues", "pvalues", "df_resid", "mu"):
        close(getattr(fit, name), getattr(other, name), 1e-6)
    close(fit.pseudo_rsquared(), other.pseudo_rsquared())
    close(fit.conf_int(0.1), other.conf_int(0.1), 1e-6)
    close(fit.cov_params(r), other.cov_params(r), 1e-6)
    close(fit.t_test(r).summary_frame(), other.t_test(r).summary_frame(), 1e-6)
    close(fit.f_test(r).pvalue, other.f_test(r).pvalue, 1e-6)
    close(fit.wald_test("x' = 0, x'' = 0").statistic, fit.linearity_test("x").statistic)
    close(fit.get_distribution().mean(), other.mu, 1e-6)
    for which in (None, "mean", "linear"):
        frames = (
            each.get_prediction(which=which, exposure=data["span"]).summary_frame()
            for each in (fit, other)
        )
        pd.testing.assert_frame_equal(*frames, rtol=1e-6)
    # Statsmodels scales this one column by a standard error that leaves out the exposure.
    frames = (each.get_influence().summary_frame() for each in (fit, other))
    close(*(frame.drop(columns="dffits_internal") for frame in frames), 1e-5)
    assert fit.t_test_pairwise("g").result_frame.loc["b-a", "coef"] == pytest.approx(
        fit.params.iloc[1]
    )
    assert "Knots of x" in fit.summary().as_text()


def test_influence_survives_a_cubic_in_years(data):
    near, far = (gs.glm(f"y ~ pol(x + {by}, 3)", data).fit().get_influence() for by in (0, 1e5))
    close(far.cooks_distance[0], near.cooks_distance[0], 1e-6)
    close(far.dfbetas[:, -1], near.dfbetas[:, -1], 1e-5)


def test_the_term_table_adds_the_pooled_test(titanic_fit):
    table = titanic_fit.wald_test_terms().table
    assert table.loc["rcs(age, 4)", "df_constraint"] == 3
    close(table.loc["age (all terms)", ["statistic", "df_constraint"]], [54.5, 6], atol=0.005)


def test_marginal_effects_are_refused_for_a_spline_only(data, logistic):
    with pytest.raises(gs.InferenceError, match="spline"):
        logistic.get_margeff()
    plain = gs.glm("event ~ x + z", data, "binomial").fit()
    close(plain.get_margeff().margeff, stock(plain).get_margeff().margeff, 1e-6)


def test_grouped_rows_equal_individuals(data):
    data["band"] = data["x"] // 5
    grouped = data.groupby("band")["event"].agg(s="sum", n="size").reset_index()
    grouped.loc[len(grouped)] = [99, 0, 0]
    wanted = gs.glm("event ~ pol(band, 2)", data, "binomial").fit()
    fits = [
        gs.glm("s + I(n - s) ~ pol(band, 2)", grouped, "binomial").fit(),
        gs.glm("I(s / n) ~ pol(band, 2)", grouped, "binomial", var_weights="n").fit(),
    ]
    for fit in fits:
        close(fit.anova("lr"), wanted.anova("lr"))
        close(fit.bse, wanted.bse)
    close(
        fits[0].llf,
        sm.GLM(np.c_[grouped.s, grouped.n - grouped.s][:-1], fits[0].model.exog, F.Binomial())
        .fit()
        .llf,
    )


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HC2", "HC3"])
def test_sandwiches_match_least_squares_and_repeated_rows(data, cov_type):
    formula = f"y ~ rcs(x, {KNOTS})"
    repeated = gs.glm(formula, data.loc[data.index.repeat(data["w"])]).fit(cov_type=cov_type)
    close(
        repeated.bse, sm.OLS(repeated.model.endog, repeated.model.exog).fit(cov_type=cov_type).bse
    )
    close(gs.glm(formula, data, freq_weights="w").fit(cov_type=cov_type).bse, repeated.bse)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchy"])
def test_complete_separation(data, link):
    with pytest.raises(gs.SeparationError, match=r"by x: .*firth=True"):
        gs.glm("I(x > 50) ~ x + z + g", data, "binomial", link=link).fit()


@pytest.mark.parametrize(("outcome", "family"), [("event", "binomial"), ("count", "poisson")])
@pytest.mark.parametrize("term", ["rcs(x, 4)", "ps(x)", "rcs(x, 4, monotone='increasing')"])
def test_a_level_without_events(data, outcome, family, term):
    data.loc[data["g"] == "a", outcome] = 0
    with pytest.raises(gs.SeparationError, match="separated by g:"):
        gs.glm(f"{outcome} ~ {term} + g", data, family).fit()


def test_one_overlapping_pair_is_not_separation():
    x = np.r_[np.arange(30.0), 14.9999, 15.0001]
    fit = gs.glm("y ~ x", {"x": x, "y": np.r_[np.arange(30) >= 15, 1, 0]}, "binomial").fit()
    close(fit.model.score(fit.params.to_numpy()), [0, 0], atol=1e-6)


def test_large_fits_take_the_same_answer_from_a_subsample_start():
    data = simulated(90_000)
    data.loc[[5, 6, 7], ["g", "event"]] = [["rare", 0], ["rare", 1], ["rare", 1]]
    for terms in ("rcs(x, 4) + z", "rcs(x, 4) + g"):
        fit = gs.glm(f"event ~ {terms}", data, "binomial").fit()
        close(fit.params, stock(fit).params, 1e-7)
    data.loc[data["g"] == "rare", "event"] = 0
    with pytest.raises(gs.SeparationError, match="by g"):
        gs.glm("event ~ x + g", data, "binomial").fit()


def test_no_convergence_is_an_error(logistic):
    with pytest.raises(gs.ConvergenceError, match="maxiter"):
        logistic.model.fit(maxiter=1)


def test_any_start_reaches_the_optimum(logistic):
    for value in (0, 50, -1e4):
        close(logistic.model.fit(np.full(7, value)).params, logistic.params)


def test_log_binomial_never_gives_a_probability_above_one(data):
    with pytest.raises(gs.ConvergenceError, match="edge of its range"):
        gs.glm("I((event == 1) | (x > 60)) ~ x", data, "binomial", link="log").fit()
    fit = gs.glm("I(event * (visit < 2)) ~ x", data, "binomial", link="log").fit()
    assert fit.curve("x", [120])["conf_high"][0] <= 1
    with pytest.raises(gs.InferenceError, match="outside"):
        fit.predict({"x": [500]})


def test_an_exact_fit_has_estimates_but_no_tests(data):
    fit = gs.glm("I(1 + x**2) ~ pol(x, 3)", data).fit()
    close(fit.params, [1, 0, 1, 0], atol=1e-8)
    with pytest.raises(gs.InferenceError, match="exactly"):
        fit.anova()


def test_the_offset_is_kept_in_predictions(data):
    fit = gs.glm("count ~ x", data, "poisson", exposure="span", offset="z").fit()
    close(fit.predict(data), fit.fittedvalues)
    close(fit.predict(data, exposure=2 * data["span"]), 2 * fit.fittedvalues)
    with pytest.raises(gs.DataError, match="column 'span'"):
        fit.predict(data[["x", "z"]])
    unnamed = gs.glm("count ~ x", data, "poisson", offset=np.log(data["span"])).fit()
    with pytest.raises(gs.DataError, match="pass offset="):
        unnamed.predict(data)


def test_firth_matches_logistf(r_values):
    fit = gs.glm("low ~ lwt + C(ptl)", public("MASS/birthwt"), "binomial").fit(firth=True)
    table = fit.tidy().iloc[[0, 4, 1, 2, 3]]
    close(table[["estimate", "conf_low", "conf_high", "pvalue"]], r_values["firth"], 1e-4)
    close(fit.pvalues, fit.tidy()["pvalue"])


@pytest.mark.parametrize("copies", [1, 3000])
def test_firth_adds_a_half_to_each_cell_of_a_saturated_model(copies):
    table = pd.DataFrame({"g": np.repeat(list("abcdefghij"), 8), "y": 0})
    table.loc[8::3, "y"] = 1
    table = pd.concat([table] * copies)
    counts = table.groupby("g")["y"].agg(["sum", "size"])
    for family, extra in (("binomial", 1), ("poisson", 0)):
        fit = gs.glm("y ~ g", table, family).fit(firth=True)
        close(
            fit.predict({"g": counts.index}), (counts["sum"] + 0.5) / (counts["size"] + extra), 1e-6
        )


def test_a_negative_binomial_by_name_estimates_its_alpha(data):
    fit = gs.glm("count ~ rcs(x, 3)", data, "negative_binomial").fit()
    other = sm.NegativeBinomial(data["count"], fit.model.exog)
    other = other.fit([*fit.params, 0.3], method="newton", disp=False)
    close([*fit.params, fit.family.alpha, fit.aic], [*other.params, other.aic], 1e-5)
    reduced = gs.glm("count ~ x", data, "negative_binomial").fit()
    close(fit.compare_lr_test(reduced), fit.linearity_test("x", "lr"))
    assert gs.glm("w ~ x", data, "negative_binomial").fit().family.alpha < 2e-5
