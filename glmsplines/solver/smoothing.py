"""Choose the weights of ridge penalties by restricted maximum likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from glmsplines.arrays import Array
from glmsplines.errors import ConvergenceError
from glmsplines.solver.glm import GLMLoss
from glmsplines.solver.newton import Evaluation, newton
from glmsplines.solver.problem import Problem, Quadratic
from glmsplines.solver.products import leverages


@dataclass(eq=False)
class Penalty:
    """``weight * |root @ coef|²``, added to the deviance, for the given atoms of a predictor."""

    name: str
    atoms: tuple[int, ...]
    root: Array
    weight: float
    estimated: bool


def penalty_matrix(penalties: Sequence[Penalty]) -> Array:
    """The matrix of the penalties' sum."""
    return np.sum([term.weight * term.root.T @ term.root for term in penalties], axis=0)


def choose_smoothing(
    loss: GLMLoss, problem: Problem, penalties: Sequence[Penalty], start: Array, count: float | None
) -> tuple[list[Penalty], Array]:
    """Minimise the Laplace approximation to the restricted likelihood, by its exact gradient.

    `count` is the number of observations if the dispersion is unknown; it is then profiled out.
    Returns the penalties with their weights set, and coefficients close to the optimum.
    """
    chosen = [j for j, term in enumerate(penalties) if term.estimated]
    ranks = np.array([len(penalties[j].root) for j in chosen])
    unpenalised = len(start) - sum(len(term.root) for term in penalties)
    coef, hessian = start, None

    def weighted(logs: Array) -> list[Penalty]:
        weights = dict(zip(chosen, np.exp(logs), strict=True))
        return [replace(t, weight=weights.get(j, t.weight)) for j, t in enumerate(penalties)]

    def criterion(logs: Array, members: Array, _: bool) -> Evaluation:
        nonlocal coef, hessian
        terms, size = weighted(logs[0].clip(*bounds)), len(chosen)
        matrix = penalty_matrix(terms)
        guess = None if hessian is None else hessian + matrix
        found = problem.plus(Quadratic(matrix)).solve(coef[None], 1e-12, hessian=guess)
        if not found.converged[0] or (logs[0] != logs[0].clip(*bounds)).any():
            return Evaluation(np.full(1, np.inf), np.zeros((1, size)), np.eye(size)[None])
        coef = found.coef[0]
        value, _gradient, curvature = problem.evaluate(coef[None], hessian=True)
        assert curvature is not None
        hessian = curvature[0]
        inverse = np.linalg.inv(hessian + matrix)
        roots = [np.sqrt(term.weight) * term.root for term in terms]
        fit = value[0] - loss.saturated + sum(np.sum((root @ coef) ** 2) for root in roots) / 2
        spare = np.inf if count is None else count - unpenalised
        precision = 1.0 if count is None else spare / (2 * fit)
        score = fit if count is None else spare / 2 * np.log(fit)
        score += (np.linalg.slogdet(hessian + matrix)[1] - ranks @ logs[0]) / 2
        roots = [roots[j] for j in chosen]
        pulls = np.array([root.T @ (root @ coef) for root in roots])
        rough = precision * np.array([np.sum((root @ coef) ** 2) for root in roots])
        spread = np.array([np.sum((root @ inverse) * root) for root in roots])
        # A weight also acts on the determinant through the fit, which moves the curvature.
        slope = (
            rough + spread - ranks - pulls @ inverse @ _curvature_pull(loss, coef, inverse)
        ) / 2
        overlap = np.array([[np.sum((a @ inverse @ b.T) ** 2) for a in roots] for b in roots])
        bend = (np.diag(rough + spread) - overlap - np.outer(rough, rough) / spare) / 2
        sizes, axes = np.linalg.eigh(bend - precision * pulls @ inverse @ pulls.T)
        # Where the criterion is nearly straight, limit the step to a factor of about e³.
        bend = (axes * np.maximum(np.abs(sizes), np.abs(slope @ axes) / 3)) @ axes.T
        return Evaluation(np.array([score]), slope[None], bend[None])

    if not chosen:
        return list(penalties), start
    # The weight at which its best determined direction is half shrunk sets each term's range.
    covariance = np.linalg.inv(_regular(loss.score_and_information(start)[1]))
    halves = [
        np.linalg.eigvalsh(penalties[j].root @ covariance @ penalties[j].root.T) for j in chosen
    ]
    top = np.array([-np.log(max(half[0], 1e-14 * half[-1])) for half in halves])
    bounds = top - 4 * np.log(ranks + 2) - 16, top + 18
    found = newton(criterion, top[None] - 3, tolerance=2e-6, maxiter=60)
    if not np.isfinite(found.value[0]):
        raise ConvergenceError("The penalised fit did not converge while choosing its smoothing.")
    return weighted(found.coef[0]), coef


def _regular(matrix: Array) -> Array:
    return matrix + 1e-12 * np.trace(matrix) * np.eye(len(matrix))


def _curvature_pull(loss: GLMLoss, coef: Array, inverse: Array) -> Array:
    """The gradient in the coefficients of the log determinant of the penalised Hessian."""
    eta = loss.linear_predictor(coef)
    h = 1e-5 * (1.0 if loss.likelihood.is_log else np.abs(eta).mean() + 1e-300)
    with np.errstate(all="ignore"):
        low, high = (loss.likelihood.terms(eta + d, loss.y, True)[2] for d in (-h, h))
    assert low is not None and high is not None
    slope = np.nan_to_num(np.ravel(high - low)) / (2 * h)
    if not slope.any():
        return np.zeros(len(coef))
    return loss.design @ (loss.weights * slope * leverages(loss.design, inverse[None])[0])
