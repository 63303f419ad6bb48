import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import close, limits, model, public

import glmsplines as gs

AGE = "rcs(age, [35, 50, 65])"


@pytest.fixture
def gbsg():
    frame = public("survival/gbsg")
    return frame.assign(
        years=frame["rfstime"] // 365 + 1,
        w=1 + frame["pid"] % 7 / 4,
        family=frame["pid"] // 7,
        start=frame["pid"] % 5 * frame["rfstime"] / 10,
    )


@pytest.mark.parametrize(
    ("case", "time", "options", "when"),
    [
        ("cox_tied", "years", {"strata": "meno"}, 3),
        ("cox_entry", "rfstime", {"entry": "start"}, 1000),
    ],
)
def test_cox_matches_survival(gbsg, r_values, case, time, options, when):
    fit, r = gs.phreg(f"{time} ~ {AGE} + hormon", gbsg, "status", **options).fit(), r_values[case]
    close(fit.params, r["coef"], 1e-6)
    close([fit.llf, fit.concordance()], [r["loglik"], r["concordance"]])
    close(fit.martingale_residuals[:8], r["martingale"], 1e-6)
    close(fit.score_residuals[:8], r["score"], 1e-5)
    close(np.nansum(fit.schoenfeld_residuals, axis=0), 0, atol=1e-6)
    for transform, wanted in r["zph"].items():
        close(fit.proportional_hazards_test(transform)["statistic"], wanted, 1e-5)
    at = {"hormon": 1, **{name: 1 for name in options.values() if name == "meno"}}
    survival = fit.curve("age", [30, 50, 70], at=at, scale="survival", time=when)
    close(limits(survival), r["survival"], 1e-6)
    risk = fit.curve("age", [30, 50, 70], at=at, scale="risk", time=when)
    close(limits(risk), 1 - limits(survival)[:, [0, 2, 1]])
    new = pd.DataFrame({"age": [30, 50, 70], **at})
    close(fit.predict(new, endog=when, pred_type="surv").predicted_values, survival["estimate"])
    baseline = fit.baseline_cumulative_hazard_function[at.get("meno", 0)](when)
    close(np.exp(-baseline * fit.predict(new, pred_type="hr")), survival["estimate"])


def test_cox_weights_match_survival(gbsg, r_values):
    fit = gs.phreg(f"years ~ {AGE} + hormon", gbsg, "status", weights="w").fit()
    close([fit.params, fit.bse], [r_values["cox_weighted"][key] for key in ("coef", "se")], 1e-6)


def test_splitting_follow_up_changes_nothing(data):
    cut = data["time"].median()
    early = data.assign(
        start=0, time=data["time"].clip(upper=cut), status=data["status"] * (data["time"] <= cut)
    )
    split = pd.concat([early, data[data["time"] > cut].assign(start=cut)])
    whole, parts = (
        model("cox", "pol(x, 2) + g", frame, **options).fit(groups="id")
        for frame, options in ((data, {}), (split, {"entry": "start"}))
    )
    close(parts.bse, whole.bse)
    close(parts.concordance(), whole.concordance())
    request = {"values": [30, 70], "at": {"g": "a"}, "scale": "risk", "time": 1, "interval": "wald"}
    close(limits(parts.curve("x", **request)), limits(whole.curve("x", **request)))


def test_robust_errors_of_risk_grow_with_copied_rows_as_they_should(data):
    data["id"], request = (
        data.index,
        {"values": [30, 70], "scale": "risk", "time": 1, "interval": "wald"},
    )
    single, copied = (
        model("cox", "pol(x, 2)", frame, ties="breslow").fit(groups="id").curve("x", **request)
        for frame in (data, pd.concat([data] * 3))
    )
    close(copied["std_error"], single["std_error"])
    close(
        single["std_error"],
        model("cox", "pol(x, 2)", data).fit().curve("x", **request)["std_error"],
        0.15,
    )


def test_standardised_survival(data):
    fit = model("cox", "x + z", data).fit()
    found = fit.curve("x", [40], scale="survival", time=1, average=True)
    close(found["estimate"], fit.predict(data.assign(x=40), endog=1, pred_type="surv").mean())
    with pytest.raises(gs.InferenceError, match="end of follow-up"):
        fit.curve("x", scale="risk", time=99)


def test_many_small_strata_match_conditional_logistic_regression(data):
    data["status"], data["time"] = 1 * (data["y"] == data.groupby("id")["y"].transform("max")), 1
    wanted = sm.ConditionalLogit(data["status"], data[["x", "z"]], groups=data["id"]).fit(
        method="newton"
    )
    close(model("cox", "x + z", data, strata="id").fit().params, wanted.params, 1e-5)


def test_what_a_cox_model_refuses(data):
    with pytest.raises(gs.SeparationError, match="by g:"):
        model("cox", "x + g", data.assign(status=data["status"] * (data["g"] != "b"))).fit()
    with pytest.raises(gs.SeparationError, match="by z"):
        model("cox", "z", data.assign(time=np.exp(data["z"]))).fit()
    with pytest.raises(gs.DataError, match="constant within strata"):
        model("cox", "x + g", data, strata="g").fit()
    with pytest.raises(gs.DataError, match="entry must be before"):
        model("cox", "x", data, entry="span")
    with pytest.raises(gs.InferenceError, match="no mean"):
        model("cox", "x", data).fit().curve("x", scale="response")


def test_weighted_exchangeable_gee_matches_geepack_in_any_order(gbsg, r_values):
    shuffled = gbsg.sample(frac=1, random_state=0)
    fit = gs.gee(f"size ~ {AGE}", "family", shuffled, cov_struct="exchangeable", weights="w").fit()
    r = r_values["gee_weighted"]
    close([fit.params, fit.bse], [r["coef"], r["se"]], 1e-6)
    close(fit.cov_struct.dep_params, r["alpha"], 1e-6)


@pytest.mark.parametrize("structure", ["exchangeable", "ar1", "unstructured"])
def test_gee_solves_its_equations_with_skipped_visits_in_any_order(data, structure):
    data = data.sample(frac=0.8, random_state=0).assign(month=lambda d: 3 * d["visit"])
    fit = gs.gee(
        "count ~ rcs(x, 3)", "id", data, family="poisson", cov_struct=structure, time="month"
    ).fit()
    alpha, lags = fit.cov_struct.dep_params, np.abs(np.arange(4)[:, None] - np.arange(4))
    full = (
        alpha
        if structure == "unstructured"
        else alpha ** (lags if structure == "ar1" else lags > 0)
    )
    scores, slope = [], 0
    for rows in data.groupby("id").indices.values():
        visits, root = data["visit"].to_numpy()[rows], np.sqrt(fit.mu[rows])
        columns = fit.model.exog[rows] * root[:, None]
        weighted = np.linalg.solve(full[np.ix_(visits, visits)], columns).T
        scores.append(weighted @ (fit.resid.to_numpy()[rows] / root))
        slope += weighted @ columns
    moves = np.linalg.solve(slope, np.transpose(scores))
    close(moves.sum(axis=1) / fit.bse, 0, atol=1e-6)
    close(fit.cov_params(), moves @ moves.T, 1e-6)


@pytest.mark.parametrize("alpha", [0.6, -0.4])
def test_ar1_recovers_its_correlation_across_gaps(alpha):
    rng, lags = np.random.default_rng(0), np.abs(np.arange(6)[:, None] - np.arange(6))
    y = rng.multivariate_normal(np.zeros(6), alpha**lags, 2000).ravel()
    frame = pd.DataFrame({"y": y, "id": np.arange(12_000) // 6, "t": np.arange(12_000) % 6})
    fit = gs.gee(
        "y ~ t", "id", frame.sample(frac=0.6, random_state=0), cov_struct="ar1", time="t"
    ).fit()
    assert fit.glance()["correlation"] == pytest.approx(alpha, abs=0.03)


def test_gee_refuses_two_rows_at_one_time(data):
    with pytest.raises(gs.DataError, match="two rows at one time"):
        model("gee", "x", data, cov_struct="ar1", time="w").fit()


def test_the_generalised_score_test_and_qic(data):
    fit = gs.gee("event ~ z", "id", data, family="binomial").fit()
    scores = (
        ((data["event"] - data["event"].mean()) * (data["z"] - data["z"].mean()))
        .groupby(data["id"])
        .sum()
    )
    close(fit.anova("score").iloc[0, 0], scores.sum() ** 2 / (scores**2).sum())
    glm = gs.glm("event ~ z", data, "binomial").fit()
    close(
        fit.qic(),
        [glm.deviance + 2 * np.trace(np.linalg.solve(glm.cov_params(), fit.cov_params())), glm.aic],
    )


def test_inherited_gee_members(data):
    fit = model("gee", "x + z", data).fit()
    stock = smf.gee("event ~ x + z", "id", data, family=sm.families.Binomial()).fit()
    close(fit.sensitivity_params(0, 0.5, 2)[0].params, stock.params, 1e-5)
    close(
        fit.conf_int(cov_type="naive").diff(axis=1)[1],
        2 * stats.norm.ppf(0.975) * fit.standard_errors("naive"),
    )
    close(fit.resid_centered.groupby(data["id"]).sum(), 0, atol=1e-12)
    with pytest.raises(gs.InferenceError, match="influence"):
        fit.get_influence()


def test_few_clusters_correct_the_sandwich_by_default(data):
    unfitted = model("gee", "rcs(x, 3)", data.assign(id=data["id"] % 12))
    default, plain = unfitted.fit(), unfitted.fit(cov_type="robust")
    assert "small-sample" in str(default.summary())
    assert "small-sample" not in str(plain.summary())
    assert (default.bse > plain.bse).all()
    assert default.linearity_test("x", "wald").pvalue > plain.linearity_test("x").pvalue


def test_mixed_matches_lme4(r_values):
    fit = gs.mixedlm(
        "Reaction ~ Days", public("lme4/sleepstudy"), groups="Subject", re_formula="~Days"
    ).fit()
    r = r_values["mixed"]
    close([fit.llf, fit.aic, np.sqrt(fit.scale)], [r["loglik"], r["aic"], r["sigma"]], 1e-5)
    close(fit.cov_re, r["cov"], 1e-3)
    close(fit.fittedvalues[:6], r["fitted"], 1e-5)
    close(list(fit.random_effects.values())[:6], r["effects"], 1e-3)


def test_satterthwaite_is_exact_for_a_balanced_design():
    sleep = public("lme4/sleepstudy")
    fit = gs.mixedlm("Reaction ~ Days", sleep, groups="Subject", re_formula="~Days").fit()
    slopes = [
        np.polyfit(rows["Days"], rows["Reaction"], 1)[0] for _, rows in sleep.groupby("Subject")
    ]
    close(
        [fit.pvalues["Days"], fit.anova().iloc[0]["pvalue"]],
        stats.ttest_1samp(slopes, 0).pvalue,
        1e-3,
    )


@pytest.mark.parametrize("reml", [True, False])
def test_mixed_matches_statsmodels(data, reml):
    data["y"] += data["z"] * np.sin(data["id"])
    fit = gs.mixedlm("y ~ x + g", data, groups="id", re_formula="~z").fit(reml=reml)
    with warnings.catch_warnings(action="ignore"):
        stock = smf.mixedlm("y ~ x + g", data, groups="id", re_formula="~z").fit(
            reml=reml, gtol=1e-9
        )
    close(fit.llf, stock.llf, 1e-8)
    close(fit.fe_params, stock.fe_params, 1e-4)
    close(fit.bse_re, stock.bse_re, 1e-3)
    close(fit.random_effects_cov[3], stock.random_effects_cov[3], 1e-3)


def test_a_variance_of_zero_gives_least_squares(data):
    data["y"] -= data.groupby("id")["y"].transform("mean")
    fit = model("mixed", "x", data).fit()
    close(fit.bse, gs.glm("y ~ x", data).fit().bse, 1e-6)
    assert "singular" in str(fit.summary())


def test_what_a_mixed_model_refuses(data):
    with pytest.raises(gs.DataError, match="more rows than random effects"):
        gs.mixedlm("y ~ x", data, groups=np.arange(400))
    with pytest.raises(gs.ConvergenceError, match="three different starts"):
        gs.mixedlm("I(np.sin(id)) ~ x", data, groups="id").fit()
