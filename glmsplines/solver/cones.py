"""Constraints that keep a piecewise quadratic non-negative everywhere, and their barrier.

The quadratic a(1-u)² + 2bu(1-u) + cu² is non-negative on [0, 1] exactly when a ≥ 0, c ≥ 0 and
b + √(ac) ≥ 0. That set is a convex cone, and a monotone term is one such cone for each piece.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linprog

from glmsplines.arrays import Array
from glmsplines.errors import InferenceError
from glmsplines.solver.newton import Evaluation


@dataclass(eq=False)
class Cones:
    """Constraints on coefficients, as affine forms whose last entry is the constant.

    Attributes
    ----------
    triples : numpy.ndarray
        Shape (3, cones, p + 1): the forms a, b and c of each cone.
    linear : numpy.ndarray
        Shape (forms, p + 1): forms that must be non-negative, each cone's a and c among them.
    """

    triples: Array
    linear: Array

    @classmethod
    def of(cls, triples: Array, linear: Array, sizes: tuple[Array, Array] | None = None) -> "Cones":
        """Tidy constraints: drop forms that vanish, and make linear the cones that are flat.

        A form vanishes if it is negligible beside its entry in `sizes`.
        """
        norms = np.linalg.norm(triples, axis=2), np.linalg.norm(linear, axis=1)
        live, kept = (n > 1e-9 * size for n, size in zip(norms, sizes or norms, strict=True))
        ends = live[0] & live[2]
        forms = [
            linear[kept],
            triples[0, live[0]],
            triples[2, live[2]],
            triples[1, live[1] & ~ends],
        ]
        linear = np.vstack(forms)
        linear = linear / np.linalg.norm(linear, axis=1, keepdims=True)
        distinct = np.unique(linear.round(9), axis=0, return_index=True)[1]
        # Scaling a by s², c by t² and b by st leaves a cone as it is.
        first, _, last = norms[0][:, ends]
        scales = np.stack([first, np.sqrt(first * last), last])
        curved = np.where(live[..., None], triples, 0)[:, ends] / scales[..., None]
        return cls(curved, linear[np.sort(distinct)])

    def __bool__(self) -> bool:
        return bool(len(self.linear))

    def within(self, origin: Array, free: Array) -> "Cones":
        """The constraints on the plane ``origin + free @ coef``."""
        change = np.block([[free, origin[:, None]], [np.zeros(free.shape[1]), np.ones(1)]])
        sizes = np.linalg.norm(self.triples, axis=2), np.linalg.norm(self.linear, axis=1)
        return Cones.of(self.triples @ change, self.linear @ change, sizes)

    def _forms(self, coef: Array) -> tuple[Array, Array]:
        triples = coef @ self.triples[..., :-1].transpose(0, 2, 1) + self.triples[:, None, :, -1]
        return triples, coef @ self.linear[:, :-1].T + self.linear[:, -1]

    def slack(self, coef: Array) -> Array:
        """The smallest slack for each row of `coef`; positive strictly inside the constraints."""
        (a, b, c), linear = self._forms(coef)
        return np.hstack([linear, b + np.sqrt(np.maximum(a * c, 0))]).min(axis=1)

    @cached_property
    def inward(self) -> Array:
        """A unit direction that leads, from anywhere, into the interior."""
        b = self.triples[1, :, :-1]
        # With a and c at least 1, b ≥ -1/2 is strictly inside.
        linear = np.vstack([self.linear[:, :-1], b])
        floor = np.r_[np.ones(len(self.linear)), np.full(len(b), -0.5)]
        cost = self.linear[:, :-1].sum(axis=0)
        found = linprog(cost, -linear, -floor, bounds=(None, None)) if len(cost) else None
        if found is None or not found.success:
            raise InferenceError(
                "This hypothesis leaves the monotone term on the edge of its constraint, where no "
                "test is calibrated. Use anova() or linearity_test() for that term."
            )
        direction = np.linalg.lstsq(linear, linear @ found.x, rcond=1e-10)[0]
        return direction / np.linalg.norm(direction)

    def enter(self, coef: Array, distance: float) -> Array:
        """Move each row strictly inside, and then a further `distance` inward."""
        moves = np.full(len(coef), distance)
        for _ in range(200):
            outside = ~(self.slack(coef + (moves[:, None] - distance / 2) * self.inward) > 0)
            if not outside.any():
                break
            moves[outside] *= 2
        return coef + moves[:, None] * self.inward

    def tangents(self, direction: Array) -> Array:
        """For each cone, the linear constraint that `direction` comes nearest to breaking."""
        a, b, c = self.triples[..., :-1] @ direction
        bend = a - 2 * b + c
        u = np.clip((a - b) / np.where(bend > 0, bend, np.inf), 0, 1)
        mix = np.stack([(1 - u) ** 2, 2 * u * (1 - u), u**2])
        return np.vstack(
            [self.linear[:, :-1], np.einsum("sk,skp->kp", mix, self.triples[..., :-1])]
        )

    @cached_property
    def _outer_products(self) -> Array:
        """The products of forms that make up the barrier's Hessian, flattened."""
        a, b, c = self.triples[..., :-1]
        left = np.vstack([self.linear[:, :-1], a, b, c, a, a, b])
        right = np.vstack([self.linear[:, :-1], a, b, c, b, c, c])
        products = left[:, :, None] * right[:, None, :]
        return (products + products.transpose(0, 2, 1)).reshape(len(left), -1) / 2

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        """The barrier: minus the logs of every linear form and of every b + √(ac)."""
        (a, b, c), linear = self._forms(coef)
        root = np.sqrt(a * c)
        slack = b + root
        value = -np.log(linear).sum(axis=1) - np.log(slack).sum(axis=1)
        by_form, by_b = 1 / linear, 1 / slack
        half = root * by_b / 2
        by_a, by_c = half / a, half / c
        forms = np.vstack([self.linear, *self.triples])[:, :-1]
        gradient = -np.hstack([by_form, by_a, by_b, by_c]) @ forms
        if not hessian:
            return Evaluation(value, gradient, None)
        weights = [
            by_form**2,
            by_a * (by_a + 0.5 / a),
            by_b**2,
            by_c * (by_c + 0.5 / c),
            2 * by_a * by_b,
            by_a * (2 * by_c - 1 / c),
            2 * by_b * by_c,
        ]
        curvature = np.hstack(weights) @ self._outer_products
        return Evaluation(value, gradient, curvature.reshape(*coef.shape, -1))
