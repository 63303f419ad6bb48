"""Likelihood-ratio tests between two fits."""

from typing import Any

import numpy as np

from glmsplines.arrays import Array, Seed
from glmsplines.design.hypotheses import Hypothesis
from glmsplines.errors import InferenceError
from glmsplines.inference.fit import Fit, TestResult
from glmsplines.inference.significance import choose_test, run_test
from glmsplines.solver.products import grams


def check_same_rows(first: Fit, second: Fit) -> None:
    """Refuse fits whose likelihoods are not of the same observations."""
    one, other = first.setup.sample, second.setup.sample
    if len(one) != len(other):
        raise InferenceError(
            f"The fits use different rows ({len(one)} and {len(other)}), so their likelihoods "
            "cannot be compared. Drop incomplete rows first, and fit both to the rest."
        )
    for name in sorted({*one.extras, *other.extras} - {"offset", "exposure"}):
        if not np.array_equal(one.extras.get(name, ()), other.extras.get(name, ())):
            raise InferenceError(
                f"The fits differ in their {'outcome' if name == 'y' else name} or in the order of "
                "their rows, so their likelihoods cannot be compared."
            )


def _shapes(fit: Fit) -> dict[str, tuple[Any, ...]]:
    """The constraint or penalty of each term that has one, by its argument."""
    return {
        f.argument.text: (b.direction, b.domain, b.smoothing, b.penalised and tuple(b.knots))
        for f in fit.design.splines
        if (b := f.basis).direction or b.penalised
    }


def _check_shapes(full: Fit, reduced: Fit) -> None:
    """The test refits the reduced model under the full one's constraints and penalties."""
    own, other = _shapes(full), _shapes(reduced)
    curved = {f.argument.text for f in reduced.design.splines if f.basis.width > 1}
    for name in (name for name in (*other, *curved) if own.get(name) != other.get(name)):
        raise InferenceError(
            f"The fits constrain or penalise {name} differently, so they are not nested. Give it "
            "the same term in both; monotonicity_test() tests a constraint."
        )


def compare_nested(full: Fit, reduced: Fit, rng: Seed = None) -> TestResult:
    """Test a reduced fit as the hypothesis that it imposes on the full one."""
    for fit in (full, reduced):
        choose_test(fit, "lr")
    check_same_rows(full, reduced)
    if full.engine.assumptions() != reduced.engine.assumptions():
        raise InferenceError(
            f"The fits are not nested: one assumes {full.engine.assumptions()}, and the other "
            f"{reduced.engine.assumptions()}."
        )
    if full.firth != reduced.firth:
        raise InferenceError("Only one of the fits has Firth's penalty. Fit both the same way.")
    _check_shapes(full, reduced)
    if full.selected:
        raise InferenceError(
            "The knots of this fit were chosen from the data. Use linearity_test()."
        )
    design = full.setup.working
    gram = grams(design, np.ones((1, design.shape[1])))[0]

    def coordinates(columns: Array) -> Array:
        found = np.linalg.lstsq(gram, design @ columns.T, rcond=1e-13)[0]
        if np.abs(found.T @ design - columns).max() > 1e-6 * max(np.abs(columns).max(), 1):
            raise InferenceError(
                "The reduced fit is not nested in this one: its terms, knots or offset are not a "
                "special case. Call this on the larger fit, or compare AIC with glmsplines.compare."
            )
        return found

    kept = coordinates(reduced.setup.working)
    own, other = (0 if fit.setup.offset is None else fit.setup.offset for fit in (full, reduced))
    origin = coordinates(np.zeros((1, design.shape[1])) + other - own)[:, 0]
    contrast = np.linalg.qr(kept, mode="complete")[0][:, kept.shape[1] :].T
    if not len(contrast):
        raise InferenceError("The two fits span the same model, so there is nothing to test.")
    triangle = full.design.triangle[full.design.first :]
    involved = np.abs(contrast @ triangle).max(axis=0) > 1e-7 * np.linalg.norm(triangle, axis=0)
    atoms = tuple(np.flatnonzero(involved).tolist())
    return run_test(full, Hypothesis(contrast, contrast @ origin, atoms), "lr", rng)
