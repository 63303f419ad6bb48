"""One representation for every term: powers of x, then combinations of hinges."""

from dataclasses import dataclass, field
from math import perm

import numpy as np

from glmsplines.arrays import Array


def _empty() -> Array:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns x, …, x**degree, followed by ``weights @ hinges(x)``.

    Hinge j is ``(x - breaks[j])₊ ** orders[j]``. The default is the single column x.

    Attributes
    ----------
    kind : str
        The term that made the basis, such as ``"rcs"``.
    knots : numpy.ndarray
        The knots, as shown to the user.
    linear_tail : bool
        Whether the hinges cancel to a straight line beyond the last break.
    period : tuple or None
        The interval into which x is wrapped.
    direction : int
        1 if the term must rise over `domain`, -1 if it must fall, else 0.
    penalised : bool
        Whether the hinge columns carry a ridge penalty, of weight `smoothing` if that is given.
    """

    kind: str = "linear"
    degree: int = 1
    knots: Array = field(default_factory=_empty)
    breaks: Array = field(default_factory=_empty)
    orders: Array = field(default_factory=_empty)
    weights: Array = field(default_factory=lambda: np.empty((0, 0)))
    linear_tail: bool = False
    period: tuple[float, float] | None = None
    direction: int = 0
    domain: tuple[float, float] = (-np.inf, np.inf)
    penalised: bool = False
    smoothing: float | None = None

    @property
    def width(self) -> int:
        """Number of columns."""
        return self.degree + len(self.weights)

    def names(self, argument: str) -> list[str]:
        """Name the columns: ``x``, ``x^2``, ``x'``, ``x''``, and ``x'(7)`` past six primes."""
        powers = [argument if d == 1 else f"{argument}^{d}" for d in range(1, self.degree + 1)]
        count = len(self.weights)
        marks = ["'" * j if count <= 6 else f"'({j})" for j in range(1, count + 1)]
        return powers + [argument + mark for mark in marks]

    def columns(self, x: Array, shift: float = 0.0) -> Array:
        """Evaluate the basis, a row per column; the powers are those of ``x - shift``."""
        if self.period is not None:
            x = wrap(x, self.period)
        out = np.empty((self.width, len(x)))
        if self.degree:
            np.subtract(x, shift, out=out[0])
        for power in range(1, self.degree):
            np.multiply(out[power - 1], out[0], out=out[power])
        if len(self.weights):
            # Cubes that cancel lose digits far from the knots, so extend the line itself.
            inside = np.minimum(x, self.breaks[-1]) if self.linear_tail else x
            np.matmul(self.weights, self._hinges(inside), out=out[self.degree :])
            if self.linear_tail:
                slope = self.derivative(self.breaks[-1], 1)[self.degree :]
                out[self.degree :] += slope[:, None] * (x - inside)
        return out

    def _hinges(self, x: Array) -> Array:
        past = np.maximum(x - self.breaks[:, None], 0)
        hinges = past * past
        hinges *= past
        for j in np.flatnonzero(self.orders != 3):
            hinges[j] = past[j] ** self.orders[j]
        return hinges

    def derivative(self, x: float, order: int, shift: float = 0.0) -> Array:
        """Each column's derivative of the given order, just to the right of one point."""
        degrees = range(1, self.degree + 1)
        powers = [perm(d, order) * (x - shift) ** max(d - order, 0) for d in degrees]
        falling = np.prod(self.orders[:, None] - np.arange(order), axis=1)
        past = x - self.breaks
        hinges = falling * (past >= 0) * np.abs(past) ** np.maximum(self.orders - order, 0)
        return np.concatenate([powers, self.weights @ hinges])


def wrap(x: Array, period: tuple[float, float]) -> Array:
    """Bring values into the period."""
    start, end = period
    return start + np.mod(x - start, end - start)
