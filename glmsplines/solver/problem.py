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
class Problem:
    """An objective with what `newton` must know about it, and any constraints."""

    objective: Objective
    unit: float = 1.0
    convex: bool = True
    drift: float = np.inf
    lazy: bool = False
    maxiter: int = 100
    cones: Cones | None = None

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
            return self._follow_barrier(start, max(1e3 * tolerance, 1e-10))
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

    def _follow_barrier(self, start: Array, gap: float) -> Solution:
        """Minimise objective + weight * barrier while the weight falls to `gap`.

        Every point visited is strictly feasible, and the last is within a few times `gap` of the
        optimum. A weak pull towards the start keeps each stage finite under separation.
        """
        assert self.cones is not None
        _, gradient, hessian = self.evaluate(start, hessian=True)
        assert hessian is not None
        error = np.sqrt(self.unit / np.abs(np.einsum("bii->bi", hessian)).mean())
        coef = self.cones.enter(start, error)
        for _ in range(8):  # A link with a bounded range may need a shorter move.
            if (outside := ~np.isfinite(self.evaluate(coef).value)).any():
                coef[outside] = self.cones.enter(start[outside], error := error / 8)
            else:
                break
        leash = _LEASH * error
        barrier = Sum(self.cones, Quadratic(np.eye(start.shape[1]) / leash**2, coef))
        distance = np.einsum("ij,ij->i", gradient, solve(hessian, gradient, convex=self.convex))
        weight, hessian = max(self.unit, 0.02 * np.median(distance)), None
        while True:
            last = weight <= gap * self.unit
            # The previous stage's Hessian makes the first step follow the path's tangent.
            stage = newton(
                Sum(self.objective, barrier, weight),
                coef,
                tolerance=1e-3 if last else 0.05,
                unit=weight,
                maxiter=2 * self.maxiter,
                hessian=hessian,
                convex=self.convex,
            )
            if last:
                break
            coef, hessian = stage.coef, stage.hessian
            weight = max(weight * _SHRINK, gap * self.unit)
        moved, travelled = stage.coef - coef, stage.coef - start
        far = np.linalg.norm(travelled, axis=1) > leash / 2
        creeping = np.einsum("ij,ij->i", moved, moved) > max(self.drift, (error / 10) ** 2)
        stage.diverged = (far | creeping) & np.isfinite(self.drift)
        stage.converged &= ~stage.diverged
        stage.step = np.where(far[:, None], travelled, moved)
        stage.value = self.evaluate(stage.coef).value
        return stage
