"""The curves and contrasts that every fit offers."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from glmsplines.inference import estimates
from glmsplines.inference.fit import Fit
from glmsplines.inference.intervals import Method
from glmsplines.inference.landmarks import landmarks
from glmsplines.inference.resampling import Bootstrap
from glmsplines.report.frames import Table

Interval = str | Bootstrap | Method | None
Setting = Mapping[str, Any]


class Estimating:
    """Curves, contrasts, effects and landmarks."""

    _fit: Fit

    def _method(
        self,
        interval: Interval = None,
        alpha: float = 0.05,
        *,
        random: bool = False,
        **options: Any,
    ) -> Method:
        """The interval method asked for, or the default, which must give draws if `random`."""
        chosen = "bootstrap" if random and interval is None else interval
        return Method.choose(self._fit, chosen, alpha, **options)

    def curve(
        self,
        predictor: str,
        values: Any = None,
        *,
        by: Any = None,
        at: Setting | None = None,
        scale: str | None = None,
        ref: Any = None,
        interval: Interval = None,
        average: bool = False,
        alpha: float = 0.05,
        time: float | Sequence[float] | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """Estimate the fitted curve along one predictor.

        Parameters
        ----------
        predictor : str
            A data column; its values are in raw units, even for ``rcs(np.log(x), 4)``.
        values : array_like, optional
            By default 100 points over the range of the data, or each level of a factor.
        by : str, list of str or dict, optional
            A curve for each level of a factor, each quartile of a number, or each value given.
        at : dict, optional
            Values of other predictors; by default their median or commonest level.
        scale : str, optional
            ``"response"`` (the default, except for Cox models), ``"link"``, ``"ratio"`` or
            ``"difference"`` against `ref`, or ``"slope"`` of the link. Cox models also have
            ``"survival"`` and ``"risk"`` at `time`.
        ref : optional
            The reference value; by default the median, or a factor's reference level.
        interval : str or Bootstrap, optional
            ``"wald"``, ``"delta"``, ``"normal"``, ``"bootstrap"``, ``"parametric"``,
            ``"profile"``, ``"simultaneous"``, ``"satterthwaite"``, ``"constrained"``,
            ``"selection"``, ``"region"``, or the result of `bootstrap`.
            By default Wald where that is valid, else the method that is.
        average : bool
            Average over the sample's other predictors. A ratio is then that of the averages.
        alpha : float
            One minus the confidence level.
        time : float or list of float, optional
            The follow-up time for survival or risk; several give a curve each.
        **options
            ``n_boot``, ``rng`` and ``n_jobs``, as for `bootstrap`, for random methods.

        Returns
        -------
        pandas.DataFrame
            A row per value and group. ``attrs["at"]`` holds the other predictors' values.
        """
        method = self._method(interval, alpha, **options)
        request = {"by": by, "at": at, "scale": scale, "ref": ref, "average": average, "time": time}
        return Table.of(estimates.curve(self._fit, method, predictor, values, **request))

    def contrast(
        self,
        a: Setting,
        b: Setting,
        *,
        versus: Sequence[Setting] | None = None,
        at: Setting | None = None,
        scale: str | None = None,
        interval: Interval = None,
        average: bool = False,
        alpha: float = 0.05,
        **options: Any,
    ) -> pd.DataFrame:
        """Compare the fit at two settings of the predictors.

        Parameters
        ----------
        a, b : dict
            Values by predictor. Lists of equal length give a row each.
        versus : (dict, dict), optional
            A second pair of settings, whose contrast is subtracted from that of `a` and `b`.
        at : dict, optional
            Values common to all the settings; a list gives a row for each value.
        scale : {"response", "difference", "link", "ratio"}, optional
            The first two both give a difference of responses, the default except for Cox models.
        interval, average, alpha, **options
            As for `curve`.

        Returns
        -------
        pandas.DataFrame
        """
        scale = estimates.contrast_scale(self._fit, scale)
        method = self._method(interval, alpha, **options)
        request: Setting = {"versus": versus, "at": at, "scale": scale, "average": average}
        return Table.of(estimates.contrast(self._fit, method, a, b, **request))

    def effects(
        self,
        *,
        at: Setting | None = None,
        scale: str | None = None,
        interval: Interval = None,
        average: bool = False,
        alpha: float = 0.05,
        **options: Any,
    ) -> pd.DataFrame:
        """Compare each predictor's upper with its lower quartile, or each level with the reference.

        Parameters
        ----------
        scale : {"ratio", "difference", "response", "link"}, optional
            By default a ratio where the link gives one, else a difference.
        at, interval, average, alpha, **options
            As for `curve`.

        Returns
        -------
        pandas.DataFrame
            Indexed by predictor; ``value`` and ``reference`` say what is compared. A number that
            the formula cuts into groups has a row for each. For other values, use `contrast`.
        """
        method = self._method(interval, alpha, **options)
        return Table.of(estimates.effects(self._fit, method, at=at, scale=scale, average=average))

    def landmarks(
        self,
        predictor: str,
        *,
        level: Any = None,
        at: Setting | None = None,
        ref: float | None = None,
        interval: Interval = None,
        alpha: float = 0.05,
        **options: Any,
    ) -> pd.DataFrame:
        """Locate the extremes, turning points, inflections and crossings of a curve.

        Parameters
        ----------
        predictor : str
            A numeric predictor. The search covers the range of its data, or its period.
        level : float or list of float, optional
            Responses to find crossings of; by default 0.5 for a probability. With `ref`, and for
            Cox models, these are ratios or differences.
        at, ref : optional
            As for `curve`.
        interval : {"bootstrap", "parametric", "normal"} or Bootstrap, optional
            Where the curves behind the intervals come from; by default the first.
        alpha, **options
            As for `curve`.

        Returns
        -------
        pandas.DataFrame
            Indexed by landmark: ``lowest`` and ``highest`` over the range, each ``minimum`` and
            ``maximum`` inside it, each ``inflection`` of the link, and each ``crossing``.
            ``estimate`` is the place, NaN if there is none, and ``value`` the curve there.
            ``support`` is the share of resamples that have such a landmark.
        """
        method = self._method(interval, alpha, random=True, **options)
        return Table.of(landmarks(self._fit, method, predictor, level=level, at=at, ref=ref))
