"""How a linear predictor maps to the scales on which results are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from statsmodels.genmod import families
from statsmodels.genmod.families import links

from glmsplines.arrays import Array
from glmsplines.errors import InferenceError

UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Transform:
    """A monotone function, its derivative and its range. A `pole` breaks it in two at 0."""

    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]
    bounds: tuple[float, float] = UNBOUNDED
    pole: bool = False

    def interval(self, limits: Array, centre: Array) -> Array:
        """The image of intervals around `centre`, with shape (2, n), as far as any pole."""
        if self.pole:
            limits = np.where(limits * centre < 0, np.copysign(0.0, centre), limits)
        return np.sort(self.value(limits), axis=0)


IDENTITY = Transform(np.asarray, np.ones_like)
EXP = Transform(np.exp, np.exp, (0.0, np.inf))


@dataclass(eq=False)
class Response:
    """The link of a model, the range of its mean, and the words for its quantities.

    Attributes
    ----------
    link : statsmodels link or None
        None where, as in a Cox model, the linear predictor alone gives no mean.
    ratio : str or None
        What an exponentiated contrast is called, where it is a ratio.
    """

    link: Any
    bounds: tuple[float, float]
    mean_name: str
    link_name: str
    ratio: str | None

    @classmethod
    def of(cls, family: Any, *, rates: bool = False) -> "Response":
        """Describe a statsmodels family; `rates` says that the model has an exposure."""
        link, kind = family.link, type(family.link)
        if isinstance(family, families.Binomial):
            bounds, mean, ratio = (0.0, 1.0), "probability", "risk ratio"
        elif isinstance(family, families.Poisson | families.NegativeBinomial):
            bounds, mean, ratio = (0.0, np.inf), "rate" if rates else "mean", "rate ratio"
        else:
            bounds = UNBOUNDED if isinstance(family, families.Gaussian) else (0.0, np.inf)
            mean, ratio = "mean", "ratio of means"
        if kind is links.Logit:
            return cls(link, bounds, mean, "log odds", "odds ratio")
        if kind is links.Log:
            return cls(link, (0.0, bounds[1]), mean, f"log {mean}", ratio)
        name = mean if kind is links.Identity else f"{kind.__name__.lower()} of the {mean}"
        return cls(link, bounds, mean, name, None)

    @cached_property
    def valid(self) -> tuple[float, float]:
        """The linear predictors that give a mean within its range."""
        if isinstance(self.link, links.Power) and self.bounds != UNBOUNDED:
            return 0.0, self.bounds[1]
        capped = links.LogC, links.NegativeBinomial
        if isinstance(self.link, capped) or (type(self.link) is links.Log and self.bounds[1] == 1):
            return -np.inf, 0.0
        return UNBOUNDED

    @property
    def is_identity(self) -> bool:
        """Whether the linear predictor is the mean."""
        return self.link_name == self.mean_name

    @property
    def direction(self) -> float:
        """1 if the mean rises with the linear predictor, or -1 if it falls."""
        return 1.0 if self.link is None else float(np.sign(self.link.deriv(np.array([0.5])))[0])

    @property
    def inverse(self) -> Transform:
        """From the linear predictor to the mean; values outside `valid` go to its nearest end."""
        if self.link is None:
            raise InferenceError(
                "A Cox model has no mean. Use scale='ratio' for hazard ratios, or scale='survival' "
                "or 'risk' with time= for absolute risk."
            )
        return Transform(self._mean, self._slope, self.bounds, getattr(self.link, "power", 0) < 0)

    def _mean(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.clip(self.link.inverse(np.clip(eta, *self.valid)), *self.bounds)

    def _slope(self, eta: Array) -> Array:
        with np.errstate(all="ignore"):
            slope = self.link.inverse_deriv(eta)
        return np.where(np.isnan(slope) & ~np.isnan(eta), 0, slope)

    def check(self, eta: Array) -> Array:
        """Return linear predictors, unless some imply an impossible mean."""
        low, high = self.valid
        if count := np.count_nonzero((eta < low - 1e-9) | (eta > high + 1e-9)):
            raise InferenceError(
                f"Under the {type(self.link).__name__} link, the model gives a {self.mean_name} "
                f"outside {list(self.bounds)} for {count} of these rows. Stay nearer the data, or "
                "use a link that respects the range."
            )
        return eta

    def ratio_name(self) -> str:
        """What an exponentiated contrast is called."""
        if self.ratio is None:
            raise InferenceError(
                f"Under the {type(self.link).__name__} link a contrast is not the log of a ratio. "
                "Use scale='difference' or 'link', or refit with a log or logit link."
            )
        return self.ratio
