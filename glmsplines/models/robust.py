"""Sandwich covariances, for any model that can give each row's or cluster's score."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from glmsplines.arrays import Array
from glmsplines.design.hypotheses import anova_rows, without
from glmsplines.errors import DataError, GLMSplinesError, InferenceError, check_choice
from glmsplines.inference.fit import Fit
from glmsplines.inference.small_sample import FEW_CLUSTERS, FEW_EFFECTIVE_CLUSTERS, ReducedBias
from glmsplines.limits import MAX_CORRECTED_CLUSTERS
from glmsplines.models.glm_engine import GLMEngine
from glmsplines.solver.products import grams, leverages

_EVENTS_PER_COEFFICIENT = 5
_RARE_SHARE = 0.2  # Rarer events fall mostly in a few of the clusters.
GLM_COVARIANCES = ("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster")


def use_sandwich(fit: Fit, bread: Array, meat: Array) -> None:
    """Give a fit a robust covariance, and refuse what relies on the likelihood."""
    fit.cov, fit.default_test, fit.default_interval = bread @ meat @ bread, "wald", "wald"
    reason = (
        "A robust covariance says that the likelihood is not to be trusted, so likelihood-ratio, "
        "score, profile and parametric methods are invalid. Use Wald tests or the bootstrap."
    )
    fit.refusals.update(dict.fromkeys(("lr", "score", "profile", "parametric"), reason))


def use_clusters(
    fit: Fit,
    bread: Array,
    clusters: pd.Categorical,
    scores: Array,
    informed: Callable[[], tuple[Array, Array]],
    *,
    factor: float = 1.0,
    few: bool | None = None,
) -> None:
    """Give a fit a cluster sandwich and, if `few` clusters inform it, a small-sample default.

    `scores` has a row per cluster. `informed` gives rows whose outer products add up to the
    information, and the cluster of each.
    """
    count, width = scores.shape
    if count < 2:
        raise DataError("All rows are in one cluster, and a robust covariance needs several.")
    use_sandwich(fit, bread, factor * scores.T @ scores)
    fit.clusters, fit.groups = count, clusters.codes.astype(np.intp)
    fit.group_names = clusters.categories.tolist()
    affordable = count < FEW_CLUSTERS or (count <= MAX_CORRECTED_CLUSTERS and width <= 60)
    if few and not affordable:
        raise InferenceError(
            f"The small-sample correction takes at most {MAX_CORRECTED_CLUSTERS} clusters and 60 "
            "coefficients. Use the plain sandwich."
        )
    if few is False or not affordable:
        return
    rows, groups = informed()
    parts = np.split(rows[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups))[:-1])
    small = ReducedBias.of(bread, scores, np.array([part.T @ part for part in parts]))
    enough = _RARE_SHARE * len(groups) if count < FEW_CLUSTERS else 0
    rare = fit.engine.events < max(_EVENTS_PER_COEFFICIENT * width, enough)
    if few or rare or count < FEW_CLUSTERS or _effective(fit, small) < FEW_EFFECTIVE_CLUSTERS:
        fit.small_sample = small
        fit.default_test = fit.default_interval = "satterthwaite"
        if rare:  # A handful of events can agree by chance, and leave a sandwich far too small.
            small.at_least(fit.model_cov)


def _effective(fit: Fit, small: ReducedBias) -> float:
    """The fewest effective clusters behind any test of the analysis of variance."""
    tests = (without(fit.design, atoms) for atoms in set(anova_rows(fit.design.layout).values()))
    return min((small.wishart_df(test.contrast[None])[0] for test in tests), default=np.inf)


def set_glm_covariance(fit: Fit, engine: GLMEngine, cov_type: str, cov_kwds: Any) -> None:
    """Apply `cov_type` as R's sandwich package does: ``vcovHC``, or ``vcovCL`` of type HC1."""
    spelt = {name.lower(): name for name in GLM_COVARIANCES}.get(str(cov_type).lower(), cov_type)
    cov_type, options = check_choice("cov_type", spelt, GLM_COVARIANCES), dict(cov_kwds or {})
    known = {"groups", "use_correction"} if cov_type == "cluster" else set()
    if unknown := set(options) - known:
        raise TypeError(f"cov_type={cov_type!r} got unexpected cov_kwds {sorted(unknown)}.")
    if cov_type == "nonrobust":
        return
    if fit.firth or fit.constrained or fit.penalties:
        raise InferenceError(
            "A sandwich covariance is not valid for a Firth, monotone or penalised fit, whose "
            "tests rest on the likelihood. Drop cov_type, or use a plain rcs() term."
        )
    loss, bread, count = engine.loss, fit.facts["inverse"], engine.count
    design, repeats = loss.design, engine.weight("freq_weights")
    score, weight = (part * loss.weights for part in loss.row_terms(fit.coef))
    fit.facts["cov_type"], spare = cov_type, count - len(fit.coef)
    if spare <= 0:
        raise InferenceError(
            "A saturated model has no residuals to build a robust covariance from."
        )
    if cov_type == "cluster":
        if "groups" not in options:
            raise GLMSplinesError("cov_type='cluster' needs cov_kwds={'groups': column}.")
        clusters = engine.setup.sample.labels("groups", options["groups"])
        groups, size = clusters.codes, len(clusters.categories)
        corrected = options.get("use_correction", True) and size > 1
        factor = size / (size - 1) * (count - 1) / spare if corrected else 1.0

        def informed() -> tuple[Array, Array]:
            return (design * np.sqrt(weight)).T, groups

        scores = np.column_stack([np.bincount(groups, row * score) for row in design])
        use_clusters(fit, bread, clusters, scores, informed, factor=factor)
        return
    squares = score**2 / repeats * (count / spare if cov_type == "HC1" else 1)
    if cov_type in ("HC2", "HC3"):
        left = 1 - weight / repeats * leverages(design, bread[None])[0]
        if left.min() < 1e-9:
            raise InferenceError(
                f"{cov_type} is undefined, because row {engine.setup.sample.index[left.argmin()]} "
                "alone determines a coefficient. Merge its level with another."
            )
        squares /= left if cov_type == "HC2" else left**2
    use_sandwich(fit, bread, grams(design, squares[None])[0])
