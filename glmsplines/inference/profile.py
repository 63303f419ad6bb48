"""Profile likelihood for any estimand, all its quantities in one batch.

A limit is the most extreme value of a quantity among the coefficients whose likelihood is within
the cutoff, found behind a barrier. A test pulls the quantity to its null value with a stiff
spring. Neither needs a reparametrisation, and both hold under penalties and constraints.
"""

from dataclasses import dataclass, replace

import numpy as np

from glmsplines.arrays import Array, blocks, row_forms
from glmsplines.errors import ConvergenceError
from glmsplines.inference.estimands import Estimand, Linear, signed_rows
from glmsplines.inference.fit import Fit
from glmsplines.solver.newton import Evaluation, Objective, newton
from glmsplines.solver.problem import Sum, follow_barrier

_BATCH_CELLS = 4_000_000


@dataclass(eq=False)
class _Ceiling:
    """The barrier that keeps an objective below a value."""

    objective: Objective
    value: float

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        value, gradient, curvature = self.objective(coef, members, hessian)
        slack = self.value - value
        gradient /= slack[:, None]
        if curvature is not None:
            curvature = curvature / slack[:, None, None] + gradient[:, :, None] * gradient[:, None]
        return Evaluation(-np.log(slack), gradient, curvature)


@dataclass(eq=False)
class _Pull:
    """A steady pull on each quantity, or, given targets, a spring."""

    estimand: Estimand
    which: Array
    strength: Array
    target: Array | None = None

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        value, slope, bend = self.estimand.expand(coef, self.which[members], hessian)
        strength = self.strength[members]
        stretch = -1.0 if self.target is None else value - self.target[members]
        force = strength * stretch
        if bend is not None:
            bend *= force[:, None, None]
            if self.target is not None:
                bend += (strength[:, None] * slope)[:, :, None] * slope[:, None]
        energy = force * (value if self.target is None else stretch / 2)
        return Evaluation(energy, force[:, None] * slope, bend)


class Profile:
    """The profile of each quantity of an estimand, whose standard errors are about `error`."""

    def __init__(self, fit: Fit, estimand: Estimand, error: Array) -> None:
        self.fit, self.estimand, self.error = fit, estimand, error
        self.best = fit.optimum
        self.centre = estimand.working(self.best.coef[None])[0]
        self.live = np.flatnonzero(error > 0)
        typical = np.sqrt(
            len(fit.coef) / np.sum(1 / np.linalg.eigvalsh(fit.model_cov).clip(1e-300))
        )
        self.problem = replace(fit.problem, drift=np.inf, error=typical)

    def _batches(self, count: int) -> list[slice]:
        return list(
            blocks(count, _BATCH_CELLS // (self.fit.setup.n_rows + len(self.fit.coef) ** 2))
        )

    def limits(self, cutoff: float) -> Array:
        """The lower and upper limits, at which the likelihood-ratio statistic is `cutoff`."""
        problem, room = self.problem, cutoff * self.fit.dispersion / 2
        barrier: Objective = _Ceiling(problem.objective, self.best.value + room)
        terms, last, tolerance = 1, 4e-4, 1e-8
        if problem.cones:
            barrier, last, tolerance = Sum(barrier, problem.cones), 1e-7, 1e-2
            terms += len(problem.cones.linear) + problem.cones.triples.shape[1]
        convex = problem.convex
        start = problem.inside(self.best.coef[None], problem.error or 1, self.best.value + room / 2)
        middle = newton(barrier, start, tolerance=1e-3, convex=convex, maxiter=300)
        which, side = np.tile(self.live, 2), np.repeat([-1.0, 1.0], len(self.live))
        start = np.tile(middle.coef, (len(which), 1))

        def pulled(estimand: Estimand, scale: Array, first: float, final: float) -> Array:
            """Move `start` to the limits; say which were reached."""
            reached = np.empty(len(which), bool)
            for part in self._batches(len(which)):
                pull = _Pull(estimand, which[part], (side / scale)[part])
                weights = first, 0.03, final
                end = follow_barrier(
                    pull, barrier, start[part], weights, tolerance=tolerance, convex=convex
                )
                start[part], reached[part] = end.coef, end.converged
            return reached

        # The barrier's curvature at its centre gives each quantity's range, within a small factor.
        spread = np.linalg.inv(middle.hessian[0])
        inner, slopes, _ = self.estimand.expand(start, which)
        scale, first = np.sqrt(row_forms(slopes, spread)), 0.4
        if not isinstance(self.estimand, Linear):
            # A saturated mean gives no slope to follow, so set out along its linear predictor.
            size = np.abs(slopes).max(axis=1, keepdims=True)
            rows = signed_rows(self.estimand.parts) * self.fit.response.direction
            rows[self.live] = np.where(size > 1e-6, slopes, rows[which])[: len(self.live)]
            pulled(Linear(rows=rows), np.sqrt(row_forms(rows, spread))[which] + 1e-300, first, 0.02)
            travelled = np.abs(self.estimand.expand(start, which).value - inner)
            scale = np.maximum(np.maximum(scale, travelled), 1e-5 * self.error.max())
            first, convex = 0.02, False
        reached = pulled(self.estimand, scale, first, last)
        if not reached.all() and (convex or np.isfinite(self.fit.response.valid).any()):
            raise ConvergenceError(
                "The profile likelihood could not be followed to its limit, as happens when a mean "
                "reaches the edge of its range. Use interval='bootstrap'."
            )
        found = self.estimand.expand(start, which).value
        gap = last * scale  # What the ceiling's barrier holds back.
        on_null = self.estimand.tested and terms > 1 and np.abs(found) < 2 * terms * gap
        limits = np.array([self.centre, self.centre])
        limits[:, self.live] = np.where(on_null, 0, found + side * gap).reshape(2, -1)
        return limits

    def statistics(self, which: Array, values: Array) -> Array:
        """The likelihood-ratio statistic for quantity ``which[i]`` being ``values[i]``."""
        coef, out = np.tile(self.best.coef, (len(which), 1)), np.full(len(which), np.nan)
        linear = isinstance(self.estimand, Linear)
        stiffness = (1e3 if linear and not self.problem.cones else 10) / self.error[which] ** 2
        problem = self.problem if linear else replace(self.problem, lazy=False, convex=False)
        open_ = np.arange(len(which))
        stored = np.full(len(which), np.inf)
        for _ in range(6):
            tight = np.ones(len(which), bool)
            for i in (open_[part] for part in self._batches(len(open_))):
                spring = _Pull(
                    self.estimand, which[i], stiffness[i] * self.fit.dispersion, values[i]
                )
                found = problem.plus(spring).solve(coef[i], 1e-10)
                energy = (
                    stiffness[i]
                    * (self.estimand.expand(found.coef, which[i]).value - values[i]) ** 2
                )
                total = 2 * (found.value - self.best.value) / self.fit.dispersion
                # The spring's force is the profile's slope, so its energy is half of what is left.
                out[i] = np.where(found.converged, np.maximum(total + energy, 0), out[i])
                # A stiffer spring that only stores more energy is pulling against a constraint.
                blocked = energy > np.maximum(50 * stored[i], 50)
                out[i[blocked]], stored[i] = np.inf, energy
                coef[i], tight[i] = found.coef, blocked | (energy < 2e-3 * total + 1e-5)
            open_, stiffness = open_[~tight[open_]], 100 * stiffness
        return out

    def signed_roots(self) -> Array:
        """The signed root of the likelihood-ratio statistic for each quantity being 0."""
        root = np.zeros(len(self.centre))
        root[self.live] = np.sqrt(self.statistics(self.live, np.zeros(len(self.live))))
        return np.sign(self.centre) * root
