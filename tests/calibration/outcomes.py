"""Simulated outcomes with a known mean, independent or correlated within clusters."""

import numpy as np
import statsmodels.api as sm
from scipy import special


def tweedie(rng, mean):
    return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)


def overdispersed(rng, eta):
    return rng.negative_binomial(2, 1 / (1 + np.exp(eta) / 2))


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
        overdispersed,
    ),
    "negative binomial, α estimated": ({"family": "negative_binomial"}, 1, overdispersed),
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


def correlated_uniform(rng, data, correlation):
    shared = rng.standard_normal(len(data))[data["g"]]
    own = rng.standard_normal(len(data))
    return special.ndtr(np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)
