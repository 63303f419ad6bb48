"""Simulated studies with a known truth, for measuring the size and coverage of the defaults.

A study draws data from a true curve in x, fits it, and returns the fit. A binary z has no effect.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special

import glmsplines as gs

SPLINE = "y ~ rcs(x, 4) + z"
POINTS = special.ndtri(np.linspace(0.05, 0.95, 7))


def predictors(rng, n, clusters=None, between=False):
    """x is standard normal; with `between` it is constant within a cluster, as z then always is."""
    group = np.arange(n) % (clusters or n)
    x = rng.standard_normal(n)
    z = rng.permutation(clusters or n) % 2
    visit = np.arange(n) // (clusters or n)
    return pd.DataFrame({"x": x[group] if between else x, "z": z[group], "g": group, "t": visit})


def correlated_uniform(rng, data, correlation):
    shared = rng.standard_normal(len(data))[data["g"]]
    own = rng.standard_normal(len(data))
    return special.ndtr(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)


def tweedie(rng, mean):
    return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)


# For each family: its arguments, the intercept, and outcomes given the linear predictor.
FAMILIES = {
    "Gaussian": ({}, 0, lambda r, e: r.normal(e)),
    "binomial": ({"family": "binomial"}, 0, lambda r, e: r.binomial(1, special.expit(e))),
    "binomial, rare": ({"family": "binomial"}, -2.3, lambda r, e: r.binomial(1, special.expit(e))),
    "probit": (
        {"family": "binomial", "link": "probit"},
        0,
        lambda r, e: r.binomial(1, special.ndtr(e)),
    ),
    "Poisson": ({"family": "poisson"}, 1, lambda r, e: r.poisson(np.exp(e))),
    "Poisson, rare": ({"family": "poisson"}, -2.3, lambda r, e: r.poisson(np.exp(e))),
    "quasi-Poisson": (
        {"family": "quasipoisson"},
        1,
        lambda r, e: r.negative_binomial(np.exp(e) / 2, 1 / 3),
    ),
    "quasi-binomial": (
        {"family": "quasibinomial"},
        0,
        lambda r, e: r.binomial(10, r.beta(8 * special.expit(e), 8 * special.expit(-e))) / 10,
    ),
    "negative binomial": (
        {"family": sm.families.NegativeBinomial(alpha=0.5)},
        1,
        lambda r, e: r.negative_binomial(2, 1 / (1 + np.exp(e) / 2)),
    ),
    "Gamma": ({"family": "gamma", "link": "log"}, 0, lambda r, e: r.gamma(2, np.exp(e) / 2)),
    "inverse Gaussian": (
        {"family": "inverse_gaussian", "link": "log"},
        0,
        lambda r, e: r.wald(np.exp(e), 4),
    ),
    "Tweedie": (
        {"family": sm.families.Tweedie(var_power=1.5)},
        1,
        lambda r, e: tweedie(r, np.exp(e)),
    ),
}
# Outcomes from correlated uniforms keep their marginal distribution.
MARGINS = {
    "Gaussian": lambda u, e: e + special.ndtri(u),
    "binomial": lambda u, e: 1 * (u < special.expit(e)),
    "binomial, rare": lambda u, e: 1 * (u < special.expit(e)),
    "Poisson": lambda u, e: np.ceil(special.pdtrik(u, np.exp(e))) * (u > np.exp(-np.exp(e))),
    "Gamma": lambda u, e: special.gammaincinv(2, u) * np.exp(e) / 2,
}


@dataclass
class Study:
    """`truths` are the curves on which coverage is measured; the first is a straight line."""

    model: str
    family: str
    n: int
    clusters: int | None = None
    between: bool = False
    formula: str = SPLINE
    options: dict = field(default_factory=dict)
    truths: tuple = (lambda x: 0.5 * x,)

    @property
    def intercept(self):
        return FAMILIES[self.family][1] if self.family in FAMILIES else 0

    def fit(self, rng, truth):
        data = predictors(rng, self.n, self.clusters, self.between)
        eta = self.intercept + truth(data["x"].to_numpy())
        if self.model == "Cox":
            return self._fit_cox(rng, data, eta)
        arguments, _, draw = FAMILIES[self.family]
        if self.clusters is None:
            data["y"] = draw(rng, eta)
            model = gs.glm(self.formula, data, **arguments)
            if self.model == "GLM, knots selected":
                return gs.select_knots(model, "x").fit
            return model.fit(**self.options)
        data["y"] = MARGINS[self.family](correlated_uniform(rng, data, 0.3), eta)
        if self.model.startswith("mixed"):
            if "re_formula" in self.options:
                data["y"] += 0.4 * rng.standard_normal(self.n)[data["g"]] * data["x"]
            return gs.mixedlm(self.formula, data, groups="g", **self.options).fit()
        if self.model == "GEE":
            return gs.gee(self.formula, "g", data, cov_struct="exchangeable", **arguments).fit()
        model = gs.glm(self.formula, data, **arguments)
        return model.fit(cov_type="cluster", cov_kwds={"groups": "g"})

    def _fit_cox(self, rng, data, eta):
        uniform = correlated_uniform(rng, data, 0.3 if self.clusters else 0)
        time = -np.log(uniform) / np.exp(eta)
        end = rng.uniform(0, 0.3 if self.family == "rare" else 3, self.n)
        data["y"], data["event"] = np.minimum(time, end), time < end
        return gs.phreg(self.formula, data, "event").fit(groups="g" if self.clusters else None)


def flat(x):
    return 0 * x


# Inside the constraint, then on it: a cubic with a flat point, and no effect at all.
MONOTONE = (lambda x: x, lambda x: 0.4 * x + 0.15 * x**3, lambda x: 0.4 * x**3, flat)
CUBIC = "y ~ pol(x, 3, monotone='increasing') + z"


def studies():
    for n in (500, 60):
        yield Study("GLM, monotone", "binomial, rare", n, formula=CUBIC, truths=MONOTONE)
    for n in (100, 1000):
        for family in FAMILIES:
            yield Study("GLM", family, n)
        yield Study("GLM, Firth", "binomial, rare", n, options={"firth": True})
        for family in ("Gaussian", "binomial") if n == 100 else ("binomial",):
            yield Study("GLM, knots selected", family, n)
            yield Study("GLM, penalised", family, n, formula="y ~ ps(x) + z")
        for family in ("common", "rare"):
            yield Study("Cox", family, n)
        for family in MARGINS if n == 100 else ("binomial", "binomial, rare"):
            yield Study("GEE", family, n, 15)
        yield Study("Cox", "common", n, 15)
        yield Study("mixed", "Gaussian", n, 15)
    yield Study("mixed, slopes", "Gaussian", 100, 15, options={"re_formula": "~x"})
    yield Study("GLM, clustered", "binomial", 100, 15)
    for n, clusters, between in [(100, 15, True), (100, 50, False), (1000, 200, False)]:
        yield Study("GEE", "Gaussian", n, clusters, between)
    yield Study("Cox", "common", 100, 50)
    yield Study("mixed", "Gaussian", 100, 50)
