"""Data as users bring them, for all four models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import KNOTS, MODELS, close, model

import glmsplines as gs

every_model = pytest.mark.parametrize("kind", MODELS)


@every_model
@pytest.mark.parametrize(
    "term", ["rcs(x, 4)", "bs(x, df=4)", "cr(x, df=4)", "center(x)", "I(x > 40)"]
)
def test_a_missing_value_is_a_deleted_row(data, kind, term):
    data.loc[5, "x"] = np.nan
    fit = model(kind, term, data).fit()
    close(fit.params, model(kind, term, data.drop(5)).fit().params)
    assert "Rows dropped: 1 (1 missing x)" in str(fit.summary())


@every_model
def test_nullable_types(data, kind):
    data = data.assign(n=data["x"].round().astype(int), flag=data["span"] > 1)
    types = {"n": "Int64", "z": "Float64", "g": "string", "flag": "boolean"}
    gappy = data.astype(types)
    for row, name in enumerate(types):
        gappy.loc[row, name] = pd.NA
    found, wanted = (model(kind, "pol(n, 2) + z + g + flag", d).fit() for d in (gappy, data[4:]))
    pd.testing.assert_series_equal(found.params, wanted.params)
    assert found.glance()["n_dropped"] == 4


@pytest.mark.parametrize(
    ("recode", "options", "event"),
    [
        (lambda y: y == 1, {}, "True"),
        (lambda y: y.map({0: "no", 1: "yes"}), {}, "yes"),
        (lambda y: pd.Categorical.from_codes(y, ["well", "ill", "unused"]), {}, "ill"),
        (lambda y: y.map({0: "well", 1: "ill"}), {"event": "ill"}, "ill"),
        (lambda y: 2 - y, {"event": 1}, "1"),
    ],
)
@pytest.mark.parametrize(
    ("kind", "column"), [("glm", "event"), ("gee", "event"), ("cox", "status")]
)
def test_every_coding_of_the_event_gives_one_fit(data, kind, column, recode, options, event):
    fit = model(kind, "x", data.assign(**{column: recode(data[column])}), **options).fit()
    close(fit.params, model(kind, "x", data).fit().params)
    assert f"Event: {column} = {event}." in str(fit.summary())


@pytest.mark.parametrize(
    ("recode", "message"),
    [
        (lambda y: y + 1, "which is the event"),
        (lambda y: y + (y.index == 3) * 2, "two values"),
        (lambda y: 0 * y, "every row"),
    ],
)
@pytest.mark.parametrize(
    ("kind", "column"), [("glm", "event"), ("gee", "event"), ("cox", "status")]
)
def test_bad_codings_of_the_event(data, kind, column, recode, message):
    with pytest.raises(gs.DataError, match=message):
        model(kind, "x", data.assign(**{column: recode(data[column])}))


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("I(count - 1) ~ x", "poisson", "zero or more"),
        ("count ~ x", "gamma", "positive"),
        ("count + I(w - 2) ~ x", "binomial", "must be counts"),
        ("y ~ log(count)", "gaussian", "count is 0"),
        ("y ~ I(1 / count)", "gaussian", "infinite"),
        ("g ~ x", "gaussian", "found text"),
        ("I(0 * y) ~ x", "gaussian", "every row"),
    ],
)
def test_impossible_values(data, formula, family, message):
    with pytest.raises(gs.DataError, match=message):
        gs.glm(formula, data, family)


@every_model
@pytest.mark.parametrize("convert", [lambda x: x.astype(object), lambda x: x.map(repr)])
def test_numbers_held_as_objects_are_numbers(data, kind, convert):
    found = model(kind, "x", data.assign(x=convert(data["x"]))).fit()
    close(found.params, model(kind, "x", data).fit().params)


@every_model
@pytest.mark.parametrize("odd", ["12,5", "<0.1", "n.a."])
def test_text_among_numbers_is_shown(data, kind, odd):
    data["x"] = data["x"].round().astype(str).mask(data.index == 2, odd)
    with pytest.raises(gs.DataError, match=odd):
        model(kind, "x", data)


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_are_not_a_factor(data, as_text):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["id"], "D")
    with pytest.raises(gs.DataError, match="dates"):
        gs.glm("y ~ day", data.assign(day=dates.astype(str) if as_text else dates))


@pytest.mark.parametrize("labels", [["1", "2", "3+", "0"], ["AA", "Aa", "aa", "m"], list("0123")])
def test_doubtful_labels_need_c(data, labels):
    data["label"] = np.array(labels)[data["visit"]]
    with pytest.raises(gs.DataError, match=r"C\(label\)"):
        gs.glm("y ~ label", data)
    assert len(gs.glm("y ~ C(label)", data).fit().params) == 4


@every_model
def test_unused_levels_make_no_column(data, kind):
    data["g"] = pd.Categorical(data["g"], ["none", "a", "b", "c"])
    data.loc[data["g"] == "c", "x"] = np.nan
    assert model(kind, "x + g", data).fit().anova().loc[("g", "overall"), "df"] == 1


@every_model
@pytest.mark.parametrize("term", ["pol(x, 3) * g", "rcs(x, 4) * z", "csp(x, 1) + g"])
@pytest.mark.parametrize(
    "move", [lambda x: x * 10**9, lambda x: x + 10**6, lambda x: (x + 1950).astype("int32")]
)
def test_units_and_origins_change_nothing(data, kind, term, move):
    data["x"] = data["x"].round()
    moved = data.assign(x=move(data["x"]))
    found, wanted = (model(kind, term, frame).fit() for frame in (moved, data))
    close(found.anova(), wanted.anova(), 1e-6)
    close(found.effects(scale="link")["conf_low"], wanted.effects(scale="link")["conf_low"], 1e-6)


@pytest.mark.parametrize(
    ("outcome", "family", "link"),
    [("y", "gaussian", None), ("positive", "gamma", None), ("count", "quasipoisson", "log")],
)
@pytest.mark.parametrize("factor", [1e9, 1e-9])
def test_the_outcomes_units_change_nothing(data, outcome, family, link, factor):
    found, wanted = (
        gs.glm(f"I({outcome} * {by}) ~ rcs(x, 4)", data, family, link=link).fit()
        for by in (factor, 1)
    )
    close(found.fittedvalues, factor * wanted.fittedvalues)
    close(found.anova("lr"), wanted.anova("lr"), 1e-6)


def test_int32_powers_do_not_overflow(data):
    data["year"] = (data["x"] // 3 + 1980).astype("int32")
    spelt_out = gs.glm("y ~ year + I(year**2) + I(year**3)", data).fit()
    close(spelt_out.fittedvalues, gs.glm("y ~ pol(year, 3)", data).fit().fittedvalues, atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "argument", "column"),
    [
        ("glm", "offset", "z"),
        ("glm", "freq_weights", "w"),
        ("glm", "var_weights", "w"),
        ("gee", "weights", "span"),
        ("cox", "strata", "g"),
        ("cox", "weights", "span"),
    ],
)
def test_per_row_arguments_follow_their_rows(data, kind, argument, column):
    data.loc[[1, 7], "x"] = np.nan
    wanted = model(kind, "rcs(x, 4)", data.dropna(), **{argument: column}).fit()
    for given in (data[column].sample(frac=1, random_state=1), data[column].to_numpy()):
        close(model(kind, "rcs(x, 4)", data, **{argument: given}).fit().bse, wanted.bse)
    with pytest.raises(gs.DataError, match="each of the 400 rows"):
        model(kind, "x", data, **{argument: data[column].to_numpy()[1:]})


def test_clusters_follow_their_rows(data):
    data.loc[[1, 7], "x"] = np.nan
    errors = [
        gs.glm("y ~ x", frame).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse
        for frame, groups in (
            (data.dropna(), "id"),
            (data, data["id"][::-1]),
            (data, data["id"].values),
        )
    ]
    close(errors[1:], [errors[0]] * 2)


@pytest.mark.parametrize("kind", ["glm", "cox"])
def test_frequency_weights_are_repeated_rows_and_zero_deletes(data, kind):
    data["w"] -= 1
    terms = f"rcs(x, {KNOTS}) + g"
    found = model(kind, terms, data, freq_weights="w").fit()
    wanted = model(kind, terms, data.loc[data.index.repeat(data["w"])]).fit()
    for test in ("wald", "lr", "score"):
        close(found.anova(test), wanted.anova(test))
    close(found.effects()["conf_low"], wanted.effects()["conf_low"])
    close(found.glance().drop("n_dropped"), wanted.glance().drop("n_dropped"))


@every_model
def test_unknown_keywords(data, kind):
    with pytest.raises(TypeError):
        model(kind, "x", data, wieghts="w")
    with pytest.raises(TypeError):
        model(kind, "x", data).fit(covtype="HC0")
    with pytest.raises(TypeError):
        model(kind, "x", data).fit().curve("x", intervall="wald")


def test_rs_weights_keyword_is_refused(data):
    with pytest.raises(TypeError):
        gs.glm("y ~ x", data, weights="w")


@every_model
def test_the_callers_data_are_left_alone_and_not_shared(data, kind):
    before = data.copy()
    unfitted, wanted = (
        model(kind, "rcs(x, 4) + g", data),
        model(kind, "rcs(x, 4) + g", before).fit(),
    )
    unfitted.fit().summary()
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, ["x", "y", "event", "time", "id"]] *= 0
    close(unfitted.fit().curve("x")["estimate"], wanted.curve("x")["estimate"])


def test_the_callers_family_and_structure_are_left_alone(data):
    family, structure = sm.families.Binomial(), sm.cov_struct.Exchangeable()
    gs.glm("count + w ~ x", data, family, link="probit").fit().summary()
    gs.gee("event ~ x", "id", data, family=family, cov_struct=structure).fit()
    assert (family.n, type(family.link).__name__, structure.dep_params) == (1, "Logit", 0)
