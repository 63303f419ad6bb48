"""P-values for constrained fits, where the likelihood-ratio statistic is not χ²."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glmsplines.arrays import Array, Seed, matrix_root, seeded
from glmsplines.design.hypotheses import Hypothesis, without
from glmsplines.design.monotone import slopes, term_atoms
from glmsplines.errors import InferenceError
from glmsplines.inference.distributions import tail_probability
from glmsplines.inference.fit import Fit
from glmsplines.solver.problem import Problem, Quadratic

_BATCHES = (200, 600, 1199)
_ENOUGH = 40  # Exceedances after which more simulation cannot change the conclusion.
_SIMULATED_ROWS = 2_000  # Beyond this the statistic's normal limit is simulated instead.
_ZERO = 1e-5
_GAP = 0.01  # How far a simulated statistic may fall short, its fits being solved only roughly.


def boundary_pvalue(fit: Fit, hypothesis: Hypothesis, null: Array, chi2: float, rng: Seed) -> float:
    """Calibrate a likelihood-ratio statistic by simulating from the fit under the hypothesis."""

    def statistics(problem: Problem, start: Array) -> Array:
        reduced = problem.within(hypothesis.origin, hypothesis.free)
        return _minimum(reduced, start @ hypothesis.free) - _minimum(problem, start)

    involved = {*hypothesis.atoms, *_monotone_atoms(fit)}
    flat = set(hypothesis.atoms) == involved
    return _simulated_pvalue(
        fit, null, chi2, statistics, hypothesis.df if flat else len(involved), rng
    )


def monotonicity(fit: Fit, rng: Seed) -> tuple[float, int, float]:
    """Test the constraint against the free fit: the statistic, coefficients involved, p-value.

    Outcomes are simulated with the monotone terms flat, the least favourable case.
    """
    if not fit.constrained:
        raise InferenceError(
            "This fit has no monotone term. Fit one, as rcs(x, 4, monotone='increasing'), to test "
            "it against the free fit."
        )

    def statistics(problem: Problem, start: Array) -> Array:
        return _minimum(problem, start) - _minimum(replace(problem, cones=None), start)

    atoms = _monotone_atoms(fit)
    flat = fit.engine.null_fit(fit, without(fit.design, atoms)).coef
    free = _minimum(replace(fit.problem, cones=None), flat[None])[0]
    chi2 = 2 * (fit.optimum.value - free) / fit.dispersion
    return chi2, len(atoms), _simulated_pvalue(fit, flat, chi2, statistics, len(atoms), rng)


def _monotone_atoms(fit: Fit) -> tuple[int, ...]:
    terms = (term_atoms(fit.design, slope.factor, "monotone") for slope in slopes(fit.design))
    return tuple(sorted(atom for atoms in terms for atom in atoms))


def _minimum(problem: Problem, start: Array) -> Array:
    return problem.solve(start, 1e-6 if len(start) > 1 else 1e-11).value


def _simulated_pvalue(
    fit: Fit,
    null: Array,
    chi2: float,
    statistics: Callable[[Problem, Array], Array],
    most_df: int,
    rng: Seed,
) -> float:
    """A sequential Monte Carlo p-value; below its reach, the bound from χ² on `most_df`."""
    if chi2 < _ZERO:
        return 1.0
    bound = tail_probability(chi2, most_df, fit.df_resid)
    if bound < 1e-4:
        return float(bound)
    generator = seeded(rng)
    draw = _replicates(fit, null)
    exceeded = total = 0
    for size in _BATCHES:
        simulated = 2 * statistics(draw(size, generator), np.tile(null, (size, 1))) / fit.dispersion
        if np.isfinite(fit.df_resid):
            simulated *= fit.df_resid / generator.chisquare(fit.df_resid, size)
        exceeded, total = exceeded + size - int(np.sum(simulated < chi2 - _GAP)), total + size
        if exceeded >= _ENOUGH:
            break
    return float((exceeded + 1) / (total + 1))


def _replicates(fit: Fit, null: Array) -> Callable[[int, np.random.Generator], Problem]:
    if fit.setup.n_rows <= _SIMULATED_ROWS:
        try:
            return fit.engine.simulator(fit, null)
        except InferenceError:
            pass  # A quasi-likelihood has only the limit.
    information = fit.engine.score_and_information(fit, null)[1]
    root = matrix_root(np.linalg.inv(information) * fit.dispersion)

    def limit(size: int, rng: np.random.Generator) -> Problem:
        centres = null + rng.standard_normal((size, len(null))) @ root.T
        return Problem(Quadratic(information, centres), fit.problem.unit, cones=fit.problem.cones)

    return limit
