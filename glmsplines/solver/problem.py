"""A minimisation problem, and the ways to derive one problem from another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glmsplines.arrays import Array
from glmsplines.solver.cones import Cones
from glmsplines.solver.newton import Evaluation, Objective, Solution, newton, solve

_SHRINK = 0.03  # The barrier's weight falls by this factor at each stage.
_LEASH = 1e3  # Standard errors beyond which a barrier may not push the coefficients.


@dataclass(eq=False)
class Quadratic:
    """``(coef - centre) @ matrix @ (coef - centre) / 2``, with a centre for each member or none."""

    matrix: Array
    centres: Array | None = None

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        """Evaluate, as `Objective` describes."""
        away = coef if self.centres is None else coef - self.centres[members]
        gradient = away @ self.matrix
        curvature = np.repeat(self.matrix[None], len(coef), axis=0) if hessian else None
        return Evaluation(np.einsum("ij,ij->i", away, gradient) / 2, gradient, curvature)


@dataclass(eq=False)
class Sum:
    """``base + weight * addition``."""

    base: Objective
    addition: Objective
    weight: float = 1.0

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        """Evaluate, as `Objective` describes."""
        total = self.base(coef, members, hessian)
        for whole, part in zip(total, self.addition(coef, members, hessian), strict=True):
            if whole is not None and part is not None:
                whole += self.weight * part
        return total


@dataclass(eq=False)
class Restricted:
    """An objective on the plane ``origin + free @ coef``."""

    base: Objective
    origin: Array
    free: Array

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        """Evaluate, as `Objective` describes."""
        value, gradient, curvature = self.base(self.origin + coef @ self.free.T, members, hessian)
        if curvature is not None:
            curvature = self.free.T @ curvature @ self.free
        return Evaluation(value, gradient @ self.free, curvature)


@dataclass(eq=False)
class Members:
    """Some members of a batch."""

    base: Objective
    chosen: Array

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        """Evaluate, as `Objective` describes."""
        return self.base(coef, self.chosen[members], hessian)


@dataclass(eq=False)
class Problem:
    """An objective with what `newton` must know about it, and any constraints."""

    objective: Objective
    unit: float = 1.0
    convex: bool = True
    drift: float = np.inf
    lazy: bool = False
    maxiter: int = 100
    cones: Cones | None = None
    error: float | None = None  # A typical standard error, where the Hessian would mislead.

    def plus(self, addition: Objective) -> "Problem":
        """The same problem with a term added to its objective."""
        return replace(self, objective=Sum(self.objective, addition))

    def within(self, origin: Array, free: Array) -> "Problem":
        """The problem on the plane ``origin + free @ coef``."""
        cones = self.cones and self.cones.within(origin, free)
        return replace(self, objective=Restricted(self.objective, origin, free), cones=cones)

    def evaluate(self, coef: Array, *, hessian: bool = False) -> Evaluation:
        """Evaluate the first members of the batch at the rows of `coef`."""
        with np.errstate(all="ignore"):
            return self.objective(coef, np.arange(len(coef)), hessian)

    def solve(self, start: Array, tolerance: float = 1e-16, **options: Any) -> Solution:
        """Minimise from each row of `start`, which need not satisfy the constraints."""
        if self.cones:
            return self._solve_constrained(start, max(1e3 * tolerance, 1e-10))
        return newton(
            self.objective,
            start,
            tolerance=tolerance,
            unit=self.unit,
            maxiter=self.maxiter,
            lazy=self.lazy,
            convex=self.convex,
            drift=self.drift,
            **options,
        )

    def inside(self, start: Array, distance: float, ceiling: float = np.inf) -> Array:
        """Move each row at most `distance` inside the constraints, keeping under `ceiling`."""
        if not self.cones:
            return start
        coef = self.cones.enter(start, distance)
        for _ in range(12):
            if (under := self.evaluate(coef).value < ceiling).all():
                break
            distance /= 8
            coef[~under] = self.cones.enter(start[~under], distance)
        return coef

    def _solve_constrained(self, start: Array, gap: float) -> Solution:
        """Follow the cones' barrier. A weak pull to the start keeps it finite under separation."""
        assert self.cones is not None
        _, gradient, hessian = self.evaluate(start, hessian=True)
        assert hessian is not None
        error = self.error or np.sqrt(self.unit / np.abs(np.einsum("bii->bi", hessian)).mean())
        distance = np.einsum("ij,ij->i", gradient, solve(hessian, gradient, convex=self.convex))
        coef = self.inside(start, error)
        barrier: Objective = self.cones
        if np.isfinite(self.drift) or not self.convex:
            # Firth's penalty grows so slowly that a free barrier would carry it to a worse valley.
            length = error * (_LEASH if np.isfinite(self.drift) else 3 + np.sqrt(distance.max()))
            barrier = Sum(barrier, Quadratic(np.eye(start.shape[1]) / length**2, coef))
        first = max(self.unit, 0.02 * np.quantile(distance, 0.9))
        if not self.convex and len(start) > 1 and self.error is None:
            first = 0.1 * self.unit  # A heavier barrier would wash out where each member started.
        weights = (
            first,
            (5e-3 if len(start) > 1 or np.isfinite(self.drift) else 1e-5) * self.unit,
            gap * self.unit,
        )
        found = follow_barrier(self.objective, barrier, coef, weights, convex=self.convex)
        found.value = self.evaluate(found.coef).value
        if np.isfinite(self.drift):
            self._mark_runaways(found, error)
        return found

    def _mark_runaways(self, found: Solution, error: float) -> None:
        """Mark members that can go on for ever at no cost: outward, or along their last move."""
        assert self.cones is not None
        for direction in (found.step.copy(), found.coef):
            length = np.linalg.norm(direction, axis=1)
            some = np.flatnonzero((length > error / 10) & ~found.diverged)
            if len(some):
                further = found.coef[some] + direction[some] * np.maximum(
                    1, 30 / length[some, None]
                )
                with np.errstate(all="ignore"):
                    free = self.objective(further, some, False).value < found.value[some] + 1e-6
                free &= self.cones.slack(further) > -1e-3
                found.diverged[some[free]], found.step[some[free]] = True, direction[some[free]]
        found.converged &= ~found.diverged


def follow_barrier(
    objective: Objective,
    barrier: Objective,
    start: Array,
    weights: tuple[float, float, float],
    *,
    tolerance: float = 1e-3,
    convex: bool = True,
    shrink: float = _SHRINK,
) -> Solution:
    """Minimise ``objective + weight * barrier`` as the weight falls; `weights` are three marks.

    It falls from the first to the third. Every point visited is strictly feasible, and after each
    stage the objective is within the weight times the number of barrier terms of its minimum.
    Rounding can halt a member early, as under separation; it has converged if it got through a
    stage below the second mark. The solution's `step` is each member's last move.
    """
    first, enough, last = weights
    stages = 1 + int(np.ceil(np.log(last / first) / np.log(shrink)))
    members, out = np.arange(len(start)), None
    for stage, weight in enumerate(np.geomspace(first, last, stages), 1):
        coef = start if out is None else out.coef[members]
        found = newton(
            Members(Sum(objective, barrier, weight), members),
            coef,
            tolerance=0.05 if stage < stages else tolerance,
            unit=weight,
            maxiter=40 if weight < enough / 10 or (stage > 1 and shrink == _SHRINK) else 200,
            # The previous stage's Hessian makes the first step follow the path's tangent.
            hessian=None if out is None else out.hessian[members],
            convex=convex,
        )
        out = out or replace(found, converged=np.zeros(len(start), bool))
        out.step[members] = found.coef - coef
        out.coef[members], out.hessian[members] = found.coef, found.hessian
        out.converged[members[found.converged]] = weight <= enough
        # Where the path turns sharply, a long stride ends in a crawl along the boundary.
        if shrink == _SHRINK and weight > enough / 10 and not found.converged.all():
            late, again = members[~found.converged], (min(weight / shrink, first), enough, last)
            parts = Members(objective, late), Members(barrier, late), coef[~found.converged], again
            redone = follow_barrier(*parts, tolerance=tolerance, convex=convex, shrink=0.4)
            for name in ("coef", "step", "converged"):
                getattr(out, name)[late] = getattr(redone, name)
        if not len(members := members[found.converged]):
            break
    assert out is not None
    return out
