"""Features that meet: contrasts of contrasts, strata, exposures, weights and thresholds."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import close, limits, model, simulated

import glmsplines as gs


@pytest.mark.parametrize("average", [False, True])
def test_a_difference_of_risk_differences_in_an_additive_model(logistic, average):
    high, low = (({"x": 75, "z": z}, {"x": 45, "z": z}) for z in (2, -1))
    parts = [logistic.contrast(*pair, average=average)["estimate"].item() for pair in (high, low)]
    found = logistic.contrast(*high, versus=low, average=average)
    close(found["estimate"], parts[0] - parts[1])
    assert found["std_error"].item() > 0
    assert not limits(logistic.contrast(*high, versus=high, average=average)).any()


def test_swapping_the_sides_inverts_a_marginal_ratio(data):
    fit, sides = model("glm", "x + z", data).fit(), ({"x": 70, "z": 1}, {"x": 40})
    ratios = [
        fit.contrast(*s, scale="ratio", average=True)["estimate"] for s in (sides, sides[::-1])
    ]
    close(ratios[0], 1 / ratios[1])


@pytest.mark.parametrize(
    ("term", "names"),
    [
        ("I(x > 75)", ["≤ 75", "> 75"]),
        ("np.where(x > 75, 1, 0)", ["np.where(x > 75, 1, 0) = 0", "np.where(x > 75, 1, 0) = 1"]),
        ("pd.cut(x, [0, 70, 75, 99])", ["(0, 70]", "(70, 75]", "(75, 99]"]),
    ],
)
def test_a_number_cut_into_groups_is_reported_by_group(data, term, names):
    fit = gs.phreg(f"time ~ {term}", data, status="status").fit()
    wanted = limits(fit.tidy(exponentiate=True))
    close(limits(fit.effects()), wanted)
    assert list(fit.effects()["value"]) == names[1:]
    close(limits(fit.table().data)[1:], wanted)
    assert list(fit.table().to_frame()["Predictor"]) == ["x", *names]
    assert set(names) & {text.get_text() for text in fit.plot_nomogram().texts}


def test_a_step_is_shown_only_on_a_scale_where_it_is_constant(logistic):
    assert "Per 1 higher" in logistic.table().to_text()
    assert "Per 1 higher" not in logistic.table(scale="difference").to_text()


def test_an_exposure_that_is_also_a_predictor_stays_at_one(data):
    fit = gs.glm("count ~ x + np.log(span)", data, "poisson", exposure="span").fit()
    curve = fit.curve("x", [50], at={"span": 2})
    close(curve["estimate"], fit.predict({"x": 50, "span": 2}) / 2)
    assert "exposure = 1" in curve.attrs["held"]


def test_an_exposure_that_varies_is_not_said_to_be_held(data):
    fit = gs.glm("count ~ x", data, "poisson", exposure="span").fit()
    for table in (fit.curve("x", by={"span": [1, 9]}), fit.contrast({"span": 2}, {"span": 1})):
        assert "exposure" not in table.attrs["held"]


def test_an_averaged_surface_is_against_both_medians(logistic, data, monkeypatch):
    drawn = []
    monkeypatch.setattr("glmsplines.report.curves.draw_surface", lambda *args: drawn.extend(args))
    logistic.plot_surface("x", "z", scale="difference", average=True)
    corner, middle = data[["x", "z"]].max(), data[["x", "z"]].median()
    means = [logistic.predict(data.assign(**point)).mean() for point in (corner, middle)]
    close(drawn[1]["estimate"].iloc[-1], means[0] - means[1])


class TestStrata:
    @pytest.fixture
    def fit(self, data):
        return model("cox", "z + z:g", data, strata="g").fit()

    def test_they_have_no_hazard_ratio(self, fit, tmp_path):
        with pytest.raises(gs.InferenceError, match="stratified by g"):
            fit.contrast({"g": "a"}, {"g": "b"})
        assert set(fit.effects().index) == set(fit.table().data["predictor"]) == {"z"}
        fit.report(tmp_path / "report.html")

    def test_their_hazard_ratios_can_be_compared(self, fit):
        b, a = (({"z": 1, "g": g}, {"z": 0, "g": g}) for g in "ba")
        close(fit.contrast(*b, versus=a)["estimate"], np.exp(fit.params.iloc[1]))

    def test_an_averaged_risk_puts_every_row_in_the_stratum_held(self, data):
        fit = model("cox", "x + z + z:g", data, strata="g").fit()
        curve = fit.curve("x", [50], scale="survival", time=1, average=True)
        everyone = data.assign(x=50, g=curve.attrs["at"]["g"])
        close(curve["estimate"], fit.predict(everyone, endog=1, pred_type="surv").mean())


def test_several_times_give_a_curve_each(data):
    fit = model("cox", "rcs(x, 3) + g", data).fit()
    both = fit.curve("x", [30, 60], by="g", scale="risk", time=[0.5, 2])
    for time, rows in both.groupby("time"):
        close(limits(rows), limits(fit.curve("x", [30, 60], by="g", scale="risk", time=time)))
    assert len(fit.plot_curve("x", scale="risk", time=[0.5, 2]).get_legend().get_texts()) == 2
    names = [label.get_text() for label in fit.plot_nomogram(time=[0.5, 2]).get_yticklabels()]
    assert names[-2:] == ["Survival at 0.5", "Survival at 2"]


@pytest.fixture
def grouped(data):
    trials = np.where(data["z"] > 0, 30, 2)
    successes = np.random.default_rng(0).binomial(trials, 1 / (1 + np.exp(-data["z"])))
    return data.assign(s=successes, f=trials - successes, n=trials, share=successes / trials)


def test_proportions_with_their_trials_equal_successes_and_failures(grouped):
    one = gs.glm("share ~ x + z", grouped, "binomial", var_weights="n").fit()
    other = gs.glm("s + f ~ x + z", grouped, "binomial").fit()
    close(one.glance(), other.glance())
    close(one.resid_deviance, other.resid_deviance)
    close(one.resid_response, grouped["share"] - one.fittedvalues)
    for average in (False, True):
        close(one.curve("x", average=average), other.curve("x", average=average))


def test_a_grouped_gee_has_the_dispersion_of_its_rows(grouped):
    fit = gs.gee("s + f ~ z", "id", grouped, family="binomial").fit(cov_type="naive")
    quasi = gs.glm("s + f ~ z", grouped, "quasibinomial").fit()
    close(np.r_[fit.scale, fit.bse**2], np.r_[quasi.scale, quasi.bse**2] * 398 / 400)


def test_an_average_follows_case_weights(data):
    fit = model("gee", "x + z", data, weights="span").fit()
    wanted = np.average(fit.predict(data.assign(x=50)), weights=data["span"])
    close(fit.curve("x", [50], average=True)["estimate"], wanted)


def test_inherited_summaries_count_frequency_weights(data):
    weighted = model("glm", "z", data, freq_weights="w").fit()
    repeated = data.loc[data.index.repeat(data["w"])]
    stock = sm.GLM(repeated["event"], sm.add_constant(repeated["z"]), sm.families.Binomial()).fit()
    for kind in ("cs", "mcf"):
        close(weighted.pseudo_rsquared(kind), stock.pseudo_rsquared(kind))
    close(weighted.get_prediction(average=True).predicted, repeated["event"].mean())
    with pytest.raises(gs.InferenceError, match="frequency weights"):
        weighted.get_margeff()


def test_an_interval_that_crosses_the_pole_of_the_inverse_link_is_open():
    data = simulated(30).assign(y=lambda d: 1 / (0.1 + d["x"] / 40) + d["z"] / 4)
    fit = gs.glm("y ~ x", data, link="inverse").fit()
    estimate, low, high = limits(fit.curve("x", np.arange(0, 80))).T
    assert np.isinf(np.r_[low, high]).any()
    assert ((low <= estimate) & (estimate <= high)).all()


@pytest.mark.parametrize(
    ("full", "reduced"),
    [
        ("rcs(x, 4)", "rcs(x, 4, monotone='increasing')"),
        ("rcs(x, 4, monotone='increasing')", "rcs(x, 4)"),
        ("ps(x, smoothing=1)", "ps(x, smoothing=1000)"),
    ],
)
def test_fits_with_different_constraints_or_penalties_are_not_nested(data, full, reduced):
    with pytest.raises(gs.InferenceError, match="constrain or penalise x"):
        gs.glm(f"y ~ {full} + z", data).fit().compare_lr_test(gs.glm(f"y ~ {reduced}", data).fit())


@pytest.mark.parametrize("search", [gs.select_knots, gs.bayes])
def test_a_search_never_drops_the_clusters_of_a_fit(data, search):
    fit = gs.glm("y ~ x", data).fit(cov_type="cluster", cov_kwds={"groups": "id"})
    with pytest.raises(gs.InferenceError, match="robust covariance"):
        search(fit.model, "x")


def test_a_negative_binomial_by_name_always_has_its_alpha_estimated(data):
    named = gs.glm("count ~ rcs(x, 4) + z", data, "negative_binomial")
    gee = gs.gee(named.formula, "id", data, family="negative_binomial").fit()
    close(gee.params, named.fit().params, 1e-6)
    fixed = gs.glm(named.formula, data, sm.families.NegativeBinomial(alpha=gee.family.alpha))
    curves = (gs.bayes(m, "x", draws=300, rng=0).curve("x", [50]) for m in (named, fixed))
    close(*(curve["std_error"] for curve in curves), 0.15)


def test_the_apparent_slope_is_measured_where_it_need_not_be_one(data):
    fit = model("glm", "x + z", data, offset="span").fit()
    found, rows = fit.validate(20, rng=0), ["intercept", "slope"]
    close(found.loc[rows, "apparent"], fit.validate(data=data).loc[rows, "estimate"])


def test_a_categorical_of_numbers_with_one_label_is_refused(data):
    values = data["x"].round().astype(object).mask(data.index < 5, "refused")
    with pytest.raises(gs.DataError, match=r"mostly numbers.*refused"):
        gs.glm("y ~ x", data.assign(x=pd.Categorical(values)))


class TestStatus:
    @pytest.mark.parametrize(
        "labels",
        [("censored", "Dead"), ("Survived", "Died"), ("event-free", "event"), ("vivant", "mort")],
    )
    def test_labels_that_could_make_censoring_the_event_need_it_named(self, data, labels):
        wanted = model("cox", "x", data).fit().params
        data["status"] = np.take(labels, data["status"])
        with pytest.raises(gs.DataError, match="which is the event"):
            model("cox", "x", data)
        close(model("cox", "x", data, event=labels[1]).fit().params, wanted)

    def test_an_event_without_a_status_is_refused(self, data):
        with pytest.raises(gs.DataError, match="status="):
            gs.phreg("time ~ x", data, event="status")

    def test_the_summary_says_what_the_event_is(self, data):
        assert "no row is censored" in str(gs.phreg("time ~ x", data).fit().summary())
        fit = gs.phreg("time ~ x", data, status=data["status"] == 1).fit()
        assert "Event: status = True" in str(fit.summary())

    def test_a_capital_does_not_choose_a_binomial_event(self, data):
        with pytest.raises(gs.DataError, match="which is the event"):
            model("glm", "x", data.assign(event=np.take(["no", "Yes"], data["event"])))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: gs.glm("y ~ x", d).anova(), AttributeError, r"call \.fit\(\)"),
        (lambda d: gs.glm("y ~ x", d).fit().effects(x=1), TypeError, "^Got an unexpected.*'x'"),
        (lambda d: gs.glm("y ~ C(g, ref='a')", d), TypeError, "Treatment"),
        (lambda d: gs.gee("y ~ x", d, "id"), gs.DataError, "formula, groups, data"),
        (lambda d: model("cox", "x", d, strata=["g", "w"]), gs.DataError, "ngroup"),
        (lambda d: gs.glm("y ~ x", d).fit().report("r.pdf"), gs.GLMSplinesError, "HTML"),
    ],
)
def test_a_newcomers_slip_is_answered_with_the_remedy(data, call, error, words):
    with pytest.raises(error, match=words):
        call(data)
