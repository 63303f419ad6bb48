"""Damped Newton iteration on a batch of problems at once."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from glmsplines.arrays import Array

_HALVINGS = 40
_FLAT = 1e-9  # A decrement below which the likelihood has stopped improving.
_SLOW = 0.02  # A contraction that calls for a fresh Hessian.


class Evaluation(NamedTuple):
    """Values (batch,), gradients (batch, p) and perhaps Hessians (batch, p, p)."""

    value: Array
    gradient: Array
    hessian: Array | None


class Objective(Protocol):
    """A batch of functions to minimise."""

    def __call__(self, coef: Array, members: Array, hessian: bool, /) -> Evaluation:
        """Evaluate the given members of the batch, each at its row of `coef`.

        A value that is not finite marks a point outside the domain.
        """


@dataclass
class Solution:
    """Where each member ended.

    `diverged` marks a value that stopped falling while the coefficients kept moving, along
    `step`: the infimum is then at infinity. Such members do not count as `converged`.
    """

    coef: Array
    value: Array
    hessian: Array
    step: Array
    converged: Array
    diverged: Array


def newton(
    objective: Objective,
    start: Array,
    *,
    tolerance: float = 1e-16,
    unit: float = 1.0,
    maxiter: int = 100,
    hessian: Array | None = None,
    lazy: bool = False,
    convex: bool = True,
    drift: float = np.inf,
    watch: Callable[[Array, Array], None] | None = None,
) -> Solution:
    """Minimise each member of a batch, until its Newton decrement is below ``tolerance * unit``.

    The decrement is the squared distance to the optimum, in standard errors if `unit` is the
    dispersion. `hessian` serves for the first step, and with `lazy` any Hessian is kept for as
    long as it gives fast convergence. A squared step above `drift` counts as still moving.
    `watch` sees the coefficients and values at each point visited.
    """
    size, width = start.shape
    members = np.arange(size)
    coef = np.array(start, float)
    with np.errstate(all="ignore"):
        value, gradient, curvature = objective(coef, members, hessian is None)
        if curvature is None:
            assert hessian is not None
            curvature = np.array(np.broadcast_to(hessian, (size, width, width)))
        no = np.zeros(size, bool)
        out = Solution(coef.copy(), value.copy(), curvature.copy(), 0 * coef, no, no.copy())
        previous, fresh, stuck = np.full(size, np.nan), hessian is None, ~np.isfinite(value)
        for iteration in range(maxiter + 1):
            if watch:
                watch(coef, value)
            step = -solve(curvature, gradient, convex=convex)
            decrement = np.abs(np.einsum("ij,ij->i", gradient, step)) / unit
            contraction = decrement / previous
            moving = np.einsum("ij,ij->i", step, step) > drift
            diverged = (decrement < _FLAT) & moving & (contraction > 0.1) & fresh
            # The last step is taken unseen, so ask what the decrement will be after it.
            soon = (decrement * contraction < tolerance) & (decrement**2 < tolerance) & ~moving
            at_rounding = (decrement < _FLAT) & ((contraction > 0.99) | stuck)
            converged = (soon | at_rounding | (decrement < tolerance)) & np.isfinite(value)
            done = converged | diverged | stuck | np.isnan(decrement) | (iteration == maxiter)
            if done.any():
                ended, taken = members[done], (converged & ~stuck)[done]
                out.coef[ended] = coef[done] + np.where(taken[:, None], step[done], 0)
                out.value[ended] = value[done] - np.where(taken, unit * decrement[done] / 2, 0)
                out.hessian[ended], out.step[ended] = curvature[done], step[done]
                out.converged[ended] = (converged & ~diverged)[done]
                out.diverged[ended] = diverged[done]
                if done.all():
                    break
                state = members, coef, value, step, curvature, decrement, contraction
                members, coef, value, step, curvature, decrement, contraction = (
                    part[~done] for part in state
                )
            # A batch shares the work of its Hessians, so renew them after its long first step.
            leap = iteration == 0 and size > 1 and decrement.max() > 1
            fresh = not lazy or leap or bool((contraction > _SLOW).any())
            coef, (value, gradient, updated), stuck = _descend(
                objective, members, coef, step, value + 1e-11 * (np.abs(value) + unit), fresh
            )
            curvature, previous = curvature if updated is None else updated, decrement
    return out


def _descend(
    objective: Objective, members: Array, coef: Array, step: Array, ceiling: Array, hessian: bool
) -> tuple[Array, Evaluation, Array]:
    """Halve each member's step until its value is below `ceiling`; mark those that never are."""
    trial = coef + step
    found = objective(trial, members, hessian)
    bad = np.flatnonzero(~(found.value <= ceiling))
    for halving in range(1, _HALVINGS + 1):
        if not len(bad):
            break
        last = halving == _HALVINGS
        trial[bad] = coef[bad] + (0.0 if last else 0.5**halving) * step[bad]
        again = objective(trial[bad], members[bad], hessian)
        for whole, part in zip(found, again, strict=True):
            if whole is not None:
                whole[bad] = part
        bad = bad if last else bad[~(again.value <= ceiling[bad])]
    stuck = np.zeros(len(members), bool)
    stuck[bad] = True
    return trial, found, stuck


def solve(matrices: Array, vectors: Array, *, convex: bool = True) -> Array:
    """Solve a batch of symmetric systems that may be singular, or indefinite unless `convex`."""
    width = vectors.shape[-1]
    size = np.abs(np.einsum("bii->bi", matrices)).sum(axis=1)
    broken = ~np.isfinite(size)
    if broken.any():
        matrices = np.where(broken[:, None, None], np.eye(width), matrices)
        vectors, size = np.where(broken[:, None], np.nan, vectors), np.where(broken, 1, size)
    floor = 1e-15 * size + 1e-300
    ridged = matrices + floor[:, None, None] * np.eye(width)
    with contextlib.suppress(np.linalg.LinAlgError):
        if not convex:
            np.linalg.cholesky(ridged)
        return np.linalg.solve(ridged, vectors[..., None])[..., 0]
    # Turning negative curvature positive keeps the step downhill.
    values, axes = np.linalg.eigh(matrices)
    along = np.einsum("bij,bi->bj", axes, vectors) / (np.abs(values) + floor[:, None])
    return np.einsum("bij,bj->bi", axes, along)
