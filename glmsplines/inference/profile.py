"""Profile likelihood for any estimand, all its quantities in one batch.

A spring pulls a quantity towards a target. Wherever the fit comes to rest, it is the best fit with
that value of the quantity, and the spring's force is the slope of the profile there. This needs no
reparametrisation, and it holds under penalties and constraints.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from glmsplines.arrays import Array, blocks
from glmsplines.errors import ConvergenceError
from glmsplines.inference.estimands import Estimand, Linear
from glmsplines.inference.fit import Fit
from glmsplines.solver.newton import Evaluation

_STIFFNESS = 200.0  # Relative to the curvature of the likelihood.
_BATCH_CELLS = 4_000_000


@dataclass(eq=False)
class _Spring:
    estimand: Estimand
    which: Array
    target: Array
    stiffness: Array

    def __call__(self, coef: Array, members: Array, hessian: bool) -> Evaluation:
        value, slope = self.estimand.linearise(coef, self.which[members])
        stretch, stiffness = value - self.target[members], self.stiffness[members]
        pull = stiffness[:, None] * slope
        curvature = pull[:, :, None] * slope[:, None, :] if hessian else None
        return Evaluation(stiffness * stretch**2 / 2, stretch[:, None] * pull, curvature)


class Profile:
    """The profile of each quantity of an estimand, whose standard errors are about `error`."""

    def __init__(self, fit: Fit, estimand: Estimand, error: Array) -> None:
        self.fit, self.estimand, self.error = fit, estimand, error
        self.best = fit.optimum
        self.centre = estimand.working(self.best.coef[None])[0]
        self.live = np.flatnonzero(error > 0)

    def _pull(
        self, which: Array, target: Array, stiffness: Array, start: Array
    ) -> tuple[Array, Array, Array]:
        """Return the coefficients at rest, the quantities there, and the likelihood-ratio statistics."""
        coef, total = np.empty(start.shape), np.empty(len(start))
        scaled = stiffness * self.fit.dispersion
        base = replace(self.fit.problem, drift=np.inf)
        base.lazy &= isinstance(self.estimand, Linear)
        for part in blocks(len(start), _BATCH_CELLS // self.fit.setup.n_rows):
            spring = _Spring(self.estimand, which[part], target[part], scaled[part])
            found = base.plus(spring).solve(start[part], 1e-10)
            coef[part], total[part] = found.coef, np.where(found.converged, found.value, np.nan)
        value = self.estimand.linearise(coef, which)[0]
        chi2 = (
            2 * (total - self.best.value) / self.fit.dispersion - stiffness * (value - target) ** 2
        )
        return coef, value, np.maximum(chi2, 0)

    def _start(self, which: Array, shift: Array) -> Array:
        """Where the normal approximation puts the best fit with each quantity shifted."""
        origin = np.tile(self.best.coef, (len(which), 1))
        if self.fit.constrained or np.isfinite(self.fit.response.valid).any():
            return origin
        gradient = self.estimand.linearise(origin, which)[1]
        return origin + gradient @ self.fit.cov * (shift / self.error[which] ** 2)[:, None]

    def limits(self, alpha: float) -> Array:
        """Lower and upper limits on the working scale, with shape (2, quantities)."""
        goal = profile_cutoff(self.fit, alpha)
        which, side = np.tile(self.live, 2), np.repeat([-1.0, 1.0], len(self.live))
        error, centre = self.error[which], self.centre[which]
        stiffness = _STIFFNESS / error**2
        reach = goal * error * (1 + 1 / _STIFFNESS)  # How far each target is from the centre.
        near, far = np.zeros(len(which)), np.full(len(which), np.inf)
        coef, found = self._start(which, side * goal * error), np.empty(len(which))
        open_ = np.arange(len(which))
        for _ in range(60):
            if not len(open_):
                limits = np.array([self.centre, self.centre])
                limits[:, self.live] = (centre + side * found).reshape(2, -1)
                return limits
            i = open_
            rest, value, chi2 = self._pull(
                which[i], centre[i] + side[i] * reach[i], stiffness[i], coef[i]
            )
            coef[i] = np.where(np.isnan(chi2)[:, None], self.best.coef, rest)
            root, distance = np.sqrt(chi2), side[i] * (value - centre[i])
            stretch = np.maximum(reach[i] - distance, 1e-300)
            # Newton's step for the signed root, whose slope is the spring's force over the root.
            step = (goal - root) * root / (stiffness[i] * stretch)
            pinned = (root < goal) & (stretch > 1e3 * np.maximum(distance, 1e-3 * error[i]))
            pinned &= step < 1e-4 * np.maximum(distance, 1e-2 * error[i])
            found[i] = np.maximum(distance + np.where(pinned, 0, step), 0)
            near[i], far[i] = np.where(root < goal, [reach[i], far[i]], [near[i], reach[i]])
            proposal = distance + step + stretch * np.minimum(goal / root, 100)
            inside = (near[i] < proposal) & (proposal < far[i])
            reach[i] = np.where(inside, proposal, np.minimum((near[i] + far[i]) / 2, 4 * reach[i]))
            open_ = i[~(pinned | (np.abs(root - goal) < 1e-3))]
        raise ConvergenceError(
            "The profile likelihood could not be followed to its limit, as happens when a mean "
            "reaches the edge of its range. Use interval='bootstrap' or 'wald'."
        )

    def statistics(self, which: Array, values: Array) -> Array:
        """The likelihood-ratio statistic for quantity ``which[i]`` being ``values[i]``."""
        shift = values - self.centre[which]
        coef = self._start(which, np.clip(shift, -3 * self.error[which], 3 * self.error[which]))
        stiffness = 5 * _STIFFNESS / self.error[which] ** 2
        out, i = np.zeros(len(which)), np.arange(len(which))
        for _ in range(6):
            if not len(i):
                break
            coef[i], value, chi2 = self._pull(which[i], values[i], stiffness[i], coef[i])
            energy = stiffness[i] * (value - values[i]) ** 2
            out[i] = np.where(np.isnan(chi2), out[i] if _ else np.nan, chi2 + 2 * energy)
            stiffness[i] *= 30
            i = i[energy > 2e-3 * chi2 + 1e-6]
        return out

    def tests(self) -> tuple[Array, Array]:
        """The signed root of the likelihood-ratio statistic for 0, and its p-value."""
        root = np.zeros(len(self.centre))
        root[self.live] = np.sqrt(self.statistics(self.live, np.zeros(len(self.live))))
        return np.sign(self.centre) * root, profile_pvalue(self.fit, root)


def profile_pvalue(fit: Fit, root: Array) -> Array:
    """The p-value of the root of a likelihood-ratio statistic for one quantity."""
    if np.isinf(fit.df_resid):
        return special.chdtrc(1, root**2)
    return special.fdtrc(1, fit.df_resid, root**2)


def profile_cutoff(fit: Fit, alpha: float) -> float:
    """The root at which `profile_pvalue` is `alpha`."""
    from scipy.optimize import brentq

    return brentq(lambda root: profile_pvalue(fit, np.array(root)) - alpha, 0, 1e6, xtol=1e-12)
