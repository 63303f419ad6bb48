"""The tests and estimates that every fit offers."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from glmsplines.arrays import Array, Seed
from glmsplines.design.hypotheses import restriction
from glmsplines.errors import InferenceError
from glmsplines.inference import estimates, resampling, significance
from glmsplines.inference.comparison import compare_nested
from glmsplines.inference.equation import Equation
from glmsplines.inference.fit import Fit, TestResult
from glmsplines.inference.intervals import Method
from glmsplines.inference.landmarks import landmarks
from glmsplines.inference.resampling import Bootstrap
from glmsplines.report.frames import Table

Interval = str | Bootstrap | None
Setting = Mapping[str, Any]


class Analysis:
    """Tests, curves and contrasts."""

    _fit: Fit

    @property
    def knots(self) -> dict[str, Array]:
        """The knots of each spline, by predictor, on the scale of the spline's argument."""
        return self._fit.design.knots

    def anova(self, test: str | None = None, *, rng: Seed = None) -> pd.DataFrame:
        """Test which effects matter, which interact and which are nonlinear.

        Parameters
        ----------
        test : {"wald", "lr", "score", "satterthwaite"}, optional
            By default Wald where that is valid, else the test that is.
        rng : int or numpy.random.Generator, optional
            For p-values found by simulation; by default a fixed seed.

        Returns
        -------
        pandas.DataFrame
            ``statistic``, ``df`` and ``pvalue``, indexed by predictor and hypothesis. The
            statistic is χ², or F where the dispersion is estimated. A predictor's ``overall`` and
            ``nonlinear`` rows include its interactions.
        """
        return Table.of(significance.anova(self._fit, test, rng))

    def linearity_test(
        self, predictor: str, test: str | None = None, *, rng: Seed = None
    ) -> TestResult:
        """Test that a predictor's effect is a straight line, in its interactions too.

        Parameters
        ----------
        predictor : str
            A data column. For ``rcs(np.log(x), 4)`` the line is in log(x).
        test, rng : optional
            As for `anova`.

        Returns
        -------
        TestResult
            The named tuple ``(statistic, pvalue, df)``.
        """
        return significance.predictor_test(self._fit, predictor, "nonlinear", test, rng)

    def restriction_test(
        self, hypothesis: Any, test: str | None = None, *, rng: Seed = None
    ) -> TestResult:
        """Test any linear restrictions Rβ = q.

        Parameters
        ----------
        hypothesis : str, array_like or tuple
            Text such as ``"age' = 0, sex[T.male] = 1"``, a matrix R, or a pair (R, q).
        test, rng : optional
            As for `anova`.

        Returns
        -------
        TestResult
        """
        fit = self._fit
        test = significance.choose_test(fit, test)
        return significance.run_test(fit, restriction(fit.design, hypothesis), test, rng)

    def compare_lr_test(self, reduced: "Analysis", *, rng: Seed = None) -> TestResult:
        """Likelihood-ratio test against a fit that is nested in this one, on the same rows.

        Parameters
        ----------
        reduced : results
            The smaller fit.
        rng : int or numpy.random.Generator, optional
            As for `anova`.

        Returns
        -------
        TestResult
        """
        if type(reduced) is not type(self):
            raise InferenceError(
                f"Both fits must be glmsplines results of one kind; found {type(reduced).__name__}."
            )
        return compare_nested(self._fit, reduced._fit, rng)

    def tidy(
        self,
        exponentiate: bool = False,
        interval: Interval = None,
        alpha: float = 0.05,
        **options: Any,
    ) -> pd.DataFrame:
        """Tabulate the coefficients.

        Parameters
        ----------
        exponentiate : bool
            Show odds, rate or hazard ratios. ``std_error`` stays on the log scale.
        interval, alpha, **options
            As for `curve`.

        Returns
        -------
        pandas.DataFrame
            A row per coefficient, with the test that matches its interval.
        """
        method = Method.choose(self._fit, interval, alpha, **options)
        return Table.of(estimates.tidy(self._fit, method, exponentiate))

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
        time: float | None = None,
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
            ``"profile"``, ``"simultaneous"``, ``"satterthwaite"``, or the result of `bootstrap`.
            By default Wald where that is valid, else the method that is.
        average : bool
            Average over the sample's other predictors. A ratio is then that of the averages.
        alpha : float
            One minus the confidence level.
        time : float, optional
            The follow-up time for survival or risk.
        **options
            ``n_boot``, ``rng`` and ``n_jobs``, as for `bootstrap`, for random methods.

        Returns
        -------
        pandas.DataFrame
            A row per value and group. ``attrs["at"]`` holds the other predictors' values.
        """
        method = Method.choose(self._fit, interval, alpha, **options)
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
        method = Method.choose(self._fit, interval, alpha, **options)
        request = {"versus": versus, "at": at, "scale": scale, "average": average}
        return Table.of(estimates.contrast(self._fit, method, a, b, **request))  # type: ignore[arg-type]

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
            Indexed by predictor; ``value`` and ``reference`` say what is compared.
        """
        method = Method.choose(self._fit, interval, alpha, **options)
        return Table.of(estimates.effects(self._fit, method, at=at, scale=scale, average=average))

    def landmarks(
        self,
        predictor: str,
        *,
        level: Any = None,
        at: Setting | None = None,
        ref: float | None = None,
        interval: Interval = "bootstrap",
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
        interval : {"bootstrap", "parametric", "normal"} or Bootstrap
            Where the curves behind the intervals come from.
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
        method = Method.choose(self._fit, interval, alpha, **options)
        return Table.of(landmarks(self._fit, method, predictor, level=level, at=at, ref=ref))

    def equation(self) -> Equation:
        """Restate the fit in truncated powers.

        Returns
        -------
        Equation
            With ``text``, ``latex``, ``python`` (source) and ``function``.
        """
        return Equation.of(self._fit)

    def bootstrap(
        self,
        n_boot: int = 2000,
        kind: str = "cases",
        strata: Any = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> Bootstrap:
        """Refit to resampled data, keeping the knots, any constraint and any penalty.

        Parameters
        ----------
        n_boot : int
            Number of resamples.
        kind : {"cases", "parametric"}
            Resample individuals, or clusters if the fit has them; or simulate outcomes.
        strata : str or array_like, optional
            Resample within the levels of this column.
        rng : int or numpy.random.Generator, optional
            The seed. The draws do not depend on `n_jobs`.
        n_jobs : int, optional
            Number of joblib workers.

        Returns
        -------
        Bootstrap
            Pass it as ``interval=`` to any number of curves.
        """
        return resampling.bootstrap(self._fit, n_boot, kind, strata, rng, n_jobs)
