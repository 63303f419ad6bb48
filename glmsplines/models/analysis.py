"""The tests, coefficients and resampling that every fit offers."""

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
from glmsplines.inference.resampling import Bootstrap
from glmsplines.models.estimating import Interval
from glmsplines.report.frames import Table


class Analysis:
    """Tests, the table of coefficients, the equation and the bootstrap."""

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
            Number of joblib workers. By default the batches share the threads that BLAS may use.

        Returns
        -------
        Bootstrap
            Pass it as ``interval=`` to any number of curves.
        """
        return resampling.bootstrap(self._fit, n_boot, kind, strata, rng, n_jobs)
