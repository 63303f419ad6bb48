import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import KNOTS, close, limits, public

import glmsplines as gs


def test_a_curve_says_what_it_held(titanic_fit):
    curve = titanic_fit.curve("age", [10, 50], by="sex", scale="ratio")
    assert list(curve)[:2] == ["age", "sex"]
    assert curve["sex"].tolist() == ["female"] * 2 + ["male"] * 2
    assert (curve.attrs["at"], curve.attrs["ref"]) == ({"pclass": "3rd"}, 28)
    assert "odds ratio against age = 28" in repr(curve)


@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        ("count ~ x", {"family": "poisson"}, "rate ratio"),
        ("I(event * (visit < 2)) ~ x", {"family": "binomial", "link": "log"}, "risk ratio"),
        ("event ~ x", {"family": "binomial", "link": "probit"}, None),
        ("y ~ x", {}, None),
    ],
)
def test_a_ratio_is_offered_only_where_the_link_makes_one(data, formula, options, name):
    fit = gs.glm(formula, data, **options).fit()
    if name:
        assert fit.effects().attrs["quantity"] == name
        close(fit.tidy(True)["estimate"], np.exp(fit.params))
    else:
        for call in (lambda: fit.curve("x", scale="ratio"), lambda: fit.tidy(exponentiate=True)):
            with pytest.raises(gs.InferenceError, match="not the log of a ratio"):
                call()


def test_exposure_is_one_unless_it_is_set(data):
    fit = gs.glm("count ~ rcs(x, 4)", data, "poisson", exposure="span").fit()
    for at, span in ((None, 1), ({"span": 1000}, 1000)):
        close(fit.curve("x", [40], at=at)["estimate"], fit.predict({"x": 40, "span": span}))


def test_averages_are_averages_of_predictions(data, logistic):
    mean = [logistic.predict(data.assign(x=x)).mean() for x in (30, 70)]
    close(logistic.curve("x", [30, 70], average=True)["estimate"], mean)
    sides = {"x": 70}, {"x": 30}
    difference = logistic.contrast(*sides, average=True)
    close(difference["estimate"], mean[1] - mean[0])
    ratio = logistic.contrast(*sides, average=True, scale="ratio")
    close(np.log(ratio["estimate"]), np.diff(special.logit(mean)))
    boot = logistic.contrast(*sides, average=True, interval="normal", n_boot=20_000, rng=0)
    close(limits(boot), limits(difference), 0.05)


def test_a_contrast_of_contrasts_and_an_effect_along_age(titanic_fit):
    fit, rises = titanic_fit, ({"age": [20, 60]}, {"age": [5, 40]})
    each = fit.contrast(*rises, scale="ratio")["estimate"]
    both = fit.contrast({"age": 20}, {"age": 5}, versus=({"age": 60}, {"age": 40}), scale="ratio")
    close(both["estimate"], each[0] / each[1])
    along = fit.contrast({"sex": "male"}, {"sex": "female"}, at={"age": [0, 30]}, scale="link")
    assert along["age"].tolist() == [0, 30]
    close(
        along.loc[0, ["estimate", "pvalue"]], fit.tidy().loc["sex[T.male]", ["estimate", "pvalue"]]
    )


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"at": {"gg": "a"}}, "Did you mean 'g'"),
        ({"at": {"g": "d"}}, "no level 'd'"),
        ({"at": {"x": 3}}, "runs along"),
        ({"ref": 50}, "ref= applies"),
        ({"scale": "odds"}, "Choose from"),
        ({"alpha": 95}, "between 0 and 1"),
        ({"values": [np.nan]}, "missing"),
        ({"scale": "risk", "time": 1}, "Cox"),
    ],
)
def test_bad_requests(logistic, request_, message):
    with pytest.raises(gs.GLMSplinesError, match=message):
        logistic.curve("x", **request_)


def test_profile_limits_are_where_a_refit_loses_the_cutoff(data, logistic):
    for limit in logistic.tidy(interval="profile", alpha=0.01).loc["z", ["conf_low", "conf_high"]]:
        refit = gs.glm("event ~ rcs(x, 4) + g", data, "binomial", offset=limit * data["z"]).fit()
        close(refit.deviance - logistic.deviance, stats.chi2.ppf(0.99, 1), 1e-5)


def test_the_profile_of_a_risk_difference():
    fit = gs.glm("s + f ~ g", {"s": [3, 12], "f": [17, 8], "g": ["a", "b"]}, "binomial").fit()

    def deviance(difference):
        def loss(p):
            return -2 * stats.binom.logpmf([3, 12], 20, [p, p + difference]).sum()

        return optimize.minimize_scalar(loss, bounds=(1e-9, 1 - difference)).fun + 2 * fit.llf

    row = fit.contrast({"g": "b"}, {"g": "a"}, interval="profile").iloc[0]
    close([deviance(row["conf_low"]), deviance(row["conf_high"])], stats.chi2.ppf(0.95, 1), 1e-4)
    close(row["statistic"] ** 2, deviance(0), 1e-4)


def test_a_simultaneous_band_around_a_whole_line_is_scheffes(data):
    fit = gs.glm("event ~ z", data, "binomial").fit()
    z = np.tan(np.linspace(-1.57, 1.57, 300))
    band = fit.curve("z", z, scale="link", interval="simultaneous")
    close(
        (band["conf_high"] - band["estimate"]) / band["std_error"],
        np.sqrt(stats.chi2.ppf(0.95, 2)),
        0.015,
    )


def test_delta_intervals_are_clipped(logistic):
    assert logistic.curve("x", [140], interval="delta")["conf_high"][0] == 1


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("g * rcs(x, 4) + rcs(x, 4):z + z", {"family": "binomial"}),
        (
            "lsp(x, [40]) + csp(np.log(span), 1) + C(visit, Sum)",
            {"family": "binomial", "link": "probit"},
        ),
        (
            "pol(I(x + 1e6), 3) + center(z) + I((span > 1) & ~(w == 1))",
            {"family": "poisson", "exposure": "span"},
        ),
        (
            "rcs(x, 5, period=(0, 40)) + ns(z, 3) + ps(span)",
            {"family": "binomial", "link": "cloglog"},
        ),
    ],
)
def test_the_equations_function_reproduces_predict(data, terms, options):
    fit = gs.glm(f"event ~ {terms}", data, **options).fit()
    namespace, new = {}, data.head(30).assign(x=lambda d: 1.3 * d["x"] - 15)
    exec(fit.equation().python, namespace)
    assert "np." not in fit.equation().python.replace("np.log(span) must", "")
    rows = new[list(fit.effects().index.unique())].assign(
        **{k: new["span"] for k in options if k == "exposure"}
    )
    close([namespace["predict"](**row) for row in rows.to_dict("records")], fit.predict(new), 1e-6)


def test_the_equation_has_a_term_for_every_knot(data):
    fit = gs.glm(f"y ~ rcs(x, {KNOTS})", data).fit()
    lines = fit.equation().text.splitlines()[3:]
    assert [line.split(" ", 6)[-1] for line in lines] == [f"(x - {t})+^3" for t in KNOTS]
    theta = np.array([float("".join(line.split()[:2])) for line in lines])
    close(theta[:2], fit.params[2:] / 40**2, 1e-6)
    close([theta.sum(), theta @ KNOTS], 0, atol=1e-8)


def test_landmarks_of_a_cubic_are_its_roots(data):
    data["y"] = (data["x"] - 30) * (data["x"] - 50) * (data["x"] - 72) / 2000 + data["z"]
    fit = gs.glm("y ~ pol(x, 3)", data).fit()
    cubic, found = (
        np.polynomial.Polynomial(fit.params),
        fit.landmarks("x", level=0, n_boot=300, rng=0),
    )
    close(found.loc[["maximum", "minimum"], "estimate"], cubic.deriv().roots(), 1e-6)
    close(found.loc["inflection", "estimate"], cubic.deriv(2).roots()[0], 1e-6)
    close(found.loc["crossing", "estimate"], cubic.roots(), 1e-6)
    assert found.loc["lowest", "note"] == "at an end of the data"
    turns = [
        np.polynomial.Polynomial(b).deriv().roots()[1]
        for b in fit.bootstrap(300, rng=0).params.to_numpy()
    ]
    close(found.loc["minimum", ["conf_low", "conf_high"]], np.quantile(turns, [0.025, 0.975]), 1e-4)


def test_a_line_has_no_turning_points(data):
    found = (
        gs.glm("event ~ z", data, "binomial").fit().landmarks("z", level=0.999, n_boot=50, rng=0)
    )
    absent = found.loc[["minimum", "maximum", "inflection", "crossing"]]
    assert absent["estimate"].isna().all()
    assert set(absent["note"]) == {"none within the data"}


def test_a_periodic_peak_may_lie_on_the_seam():
    rng = np.random.default_rng(0)
    hour = rng.uniform(0, 48, 600)
    frame = {"hour": hour, "y": rng.normal(np.cos(hour * np.pi / 12), 0.5)}
    fit = gs.glm("y ~ csp(hour, [4, 8, 12, 16, 20], period=(0, 24))", frame).fit()
    found = fit.landmarks("hour", n_boot=200, rng=0)
    assert abs((found.loc["maximum", "estimate"] + 12) % 24 - 12) < 0.5
    assert abs(found.loc["lowest", "estimate"] - 12) < 0.5
    assert (found["conf_high"] - found["conf_low"]).max() < 24 / 4
    with pytest.raises(gs.InferenceError, match="periodic"):
        fit.linearity_test("hour")


def test_likelihood_slices_and_profiles(data, logistic):
    cut, profile = (
        logistic.likelihood_profile("z", kind=k, points=3) for k in ("slice", "profile")
    )
    moved = logistic.params.mask(logistic.params.index == "z", cut["value"][0])
    close(cut["nll"][:2], [-logistic.model.loglike(moved.to_numpy()), -logistic.llf])
    refit = gs.glm(
        "event ~ rcs(x, 4) + g", data, "binomial", offset=profile["value"][0] * data["z"]
    ).fit()
    close(profile["nll"][0], -refit.llf)


def test_conditioning(logistic):
    found = logistic.conditioning()
    close(found["raw"], np.linalg.cond(logistic.cov_params()), 1e-5)
    assert found["working"] < 10
    cohort = gs.datasets.simulated_cohort().query("not outlier")
    weak = (
        gs.glm("event ~ pol(biomarker, 3, monotone='increasing')", cohort, "binomial")
        .fit()
        .conditioning()
    )
    assert "biomarker is weakly identified" in weak["weak"]


@pytest.mark.parametrize("kind", ["binomial", "gaussian", "cox"])
def test_validation_matches_rms_within_monte_carlo_error(r_values, kind):
    terms, gbsg = (
        "rcs(age, [35, 50, 65]) + rcs(size, [15, 25, 50]) + hormon + nodes",
        public("survival/gbsg"),
    )
    unfitted, rows = {
        "binomial": (
            gs.glm(f"status ~ {terms}", gbsg, "binomial"),
            ["Dxy", "R2", "Brier", "intercept", "slope"],
        ),
        "gaussian": (gs.glm(f"log(rfstime) ~ {terms}", gbsg), ["R2", "MSE", "slope"]),
        "cox": (gs.phreg(f"rfstime ~ {terms}", gbsg, "status"), ["Dxy", "R2", "slope"]),
    }[kind]
    table, wanted = (
        unfitted.fit().validate(1000, rng=0).loc[rows],
        np.array(r_values["validate"][kind]),
    )
    # The Dxy of rms::cph differs by six of 133,072 pairs from that of survival, which we match.
    close(table["apparent"], wanted[:, 0], 1e-4, 5e-5 if kind == "cox" else 1e-8)
    # Three standard errors of the difference between two runs, of 1,000 and 2,000 resamples.
    errors = {
        "Dxy": 0.005,
        "R2": 0.004,
        "Brier": 0.001,
        "MSE": 0.008,
        "intercept": 0.01,
        "slope": 0.02,
    }
    assert (np.abs(table["corrected"] - wanted[:, 1]) < [errors[row] for row in rows]).all()


def test_scores_on_new_data(data):
    fit, new = gs.glm("event ~ rcs(x, 4) + g", data[:200], "binomial").fit(), data[200:].copy()
    new.loc[200, "x"], new.loc[201, "event"] = np.nan, np.nan
    found, new = fit.validate(data=new)["estimate"], new.dropna()
    p, y = fit.predict(new), new["event"]
    line = gs.glm("y ~ eta", pd.DataFrame({"y": y, "eta": special.logit(p)}), "binomial").fit()
    c = stats.mannwhitneyu(p[y == 1], p[y == 0]).statistic / (y.sum() * (1 - y).sum())
    close(
        found[["C", "Brier", "intercept", "slope"]], [c, np.mean((p - y) ** 2), *line.params], 1e-6
    )


@pytest.mark.parametrize("formula", ["event", "time"])
def test_calibration_exposes_overfitting(data, formula):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 15))).add_prefix("n")
    formula, data = f"{formula} ~ {' + '.join(noise)}", data.join(noise)
    unfitted = (
        gs.phreg(formula, data, "status")
        if "time" in formula
        else gs.glm(formula, data, "binomial")
    )
    table = unfitted.fit().calibrate(rng=0)
    slopes = np.polyfit(table["predicted"], table[["apparent", "corrected"]], 1)[0]
    assert slopes[0] == pytest.approx(1, abs=0.15)
    assert slopes[1] < 0.75
