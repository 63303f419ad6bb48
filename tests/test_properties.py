"""Identities over random data and formulas. Set EXAMPLES for a longer, unseeded search."""

import os
import pickle

import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support import MODELS, close, limits, model, simulated

import glmsplines as gs

search = settings(
    max_examples=int(os.environ.get("EXAMPLES", 40)),
    derandomize="EXAMPLES" not in os.environ,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
seeds, kinds = st.integers(0, 2**32 - 1), st.sampled_from(MODELS)
SMOOTH = ["x", "rcs(x, 3)", "rcs(x, 5)", "pol(x, 3)", "lsp(x, 2)", "csp(x, 1)", "ns(x, 3)"]
SHAPED = [
    "ps(x, 6)",
    "bs(x, df=4)",
    "rcs(log(x), 4)",
    "csp(x, 3, period=(0, 50))",
    "C(x)",
    "I(x > 50)",
    "x + C(id)",
]
SHAPED += [f"{term}, monotone='increasing')" for term in ("pol(x, 3", "rcs(x, 4", "lsp(x, 1")]
OTHERS = st.sampled_from(["", " + z", " + g", " * z", " * event_free", " + rcs(z, 3) + g"])


def formulas(terms):
    return st.builds(str.__add__, st.sampled_from(terms), OTHERS)


def sample(n, seed):
    return simulated(n, seed).assign(event_free=lambda frame: frame["span"] > 1.2)


def fitted(kind, terms, data, **options):
    try:
        return model(kind, terms, data, **options).fit()
    except gs.SeparationError:
        assume(False)


@search
@given(kinds, formulas(SMOOTH), seeds, st.floats(-6, 6), st.floats(-1e4, 1e4))
def test_row_order_shifts_and_units_change_nothing(kind, terms, seed, power, shift):
    data = sample(240, seed)
    moved = data.assign(x=(data["x"] + shift) * 10**power).sample(frac=1, random_state=seed)
    one, other = fitted(kind, terms, data), fitted(kind, terms, moved)
    close(other.anova(), one.anova(), 1e-5, 1e-8)
    close(limits(other.effects(scale="link")), limits(one.effects(scale="link")), 1e-5, 1e-6)


@search
@given(st.sampled_from(["glm", "cox"]), formulas(["pol(x, 3)", "rcs(x, [30, 50, 70])"]), seeds)
def test_weights_equal_repeated_rows(kind, terms, seed):
    data, terms = sample(150, seed), terms.replace("z, 3", "z, [-1, 0, 1]")
    weighted = fitted(kind, terms, data, freq_weights="w")
    repeated = fitted(kind, terms, data.loc[data.index.repeat(data["w"])])
    close(weighted.anova("lr"), repeated.anova("lr"), 1e-6, 1e-8)
    close(limits(weighted.curve("x")), limits(repeated.curve("x")), 1e-6)


@search
@given(kinds, formulas(SMOOTH + SHAPED[1:4]), seeds)
def test_a_saved_fit_equals_the_live_one(kind, terms, seed):
    fit = fitted(kind, terms, sample(200, seed))
    loaded = pickle.loads(pickle.dumps(fit))
    close(loaded.predict(), fit.predict(), 1e-9, 1e-11)
    close(limits(loaded.curve("x")), limits(fit.curve("x")))


SPOILERS = [
    lambda column, rng: column,
    lambda column, rng: column.round(-1),
    lambda column, rng: column.mask(rng.random(len(column)) < 0.4),
    lambda column, rng: column.mask(column.index == 0, 1e7),
    lambda column, rng: column.mask(column.index == 0, np.inf),
    lambda column, rng: column.mask(column.index > 1, 0),
    lambda column, rng: column * 1e200,
    lambda column, rng: column * 1e-200,
    lambda column, rng: -column,
    lambda column, rng: column.astype(str),
    lambda column, rng: column * np.nan,
]


@search
@given(
    kinds,
    formulas(SMOOTH + SHAPED),
    seeds,
    st.sampled_from([1, 3, 8, 20, 40, 120]),
    st.sampled_from(["x", "z", "y", "event", "time", "status", "id"]),
    st.sampled_from(SPOILERS),
)
def test_any_input_ends_in_finite_results_or_one_of_our_errors(kind, terms, seed, n, column, spoil):
    data = sample(n, seed)
    data[column] = spoil(data[column], np.random.default_rng(seed))
    try:
        fit = model(kind, terms, data).fit()
    except gs.GLMSplinesError:
        return
    calls = [
        lambda: [*fit.params, *fit.bse, *fit.predict()],
        fit.anova,
        lambda: fit.anova("lr"),
        lambda: limits(fit.curve("x", scale="link")),
        lambda: limits(fit.curve("x", scale="difference")),
        lambda: limits(fit.effects(scale="link", average=True)),
        lambda: [len(str(fit.summary())), len(str(fit.table())), len(fit.methods())],
        lambda: [len(str(fit.equation())), len(str(fit.conditioning()))],
        lambda: [len(str(fit.landmarks("x", n_boot=20, rng=0))), len(str(fit.influence("x")))],
        lambda: fit.validate(10, rng=0),
    ]
    for call in calls:
        try:
            assert np.isfinite(np.asarray(call(), float)).all()
        except gs.GLMSplinesError as error:
            assert str(error).endswith((".", "?"))
