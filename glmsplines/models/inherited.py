"""Members of statsmodels' results that all four models share, computed in the working basis."""

import copy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.stats.contrast import ContrastResults, WaldTestResults, t_test_pairwise

from glmsplines.arrays import Array, row_forms
from glmsplines.design.hypotheses import anova_rows, parse_restriction, restriction, without
from glmsplines.errors import GLMSplinesError
from glmsplines.inference.estimands import Linear
from glmsplines.inference.fit import Fit
from glmsplines.inference.intervals import Method
from glmsplines.inference.significance import choose_test, run_test
from glmsplines.models.base import Delegating


class InheritedMembers(Delegating):
    """Coefficients and their tests, with pandas labels."""

    _fit: Fit
    _cache: dict[Any, Any]
    model: Any

    @cached_property
    def params(self) -> pd.Series:
        """The coefficients."""
        return pd.Series(self._fit.design.to_raw @ self._fit.coef, self._fit.design.names)

    @cached_property
    def bse(self) -> pd.Series:
        """Standard errors of the coefficients."""
        design = self._fit.design
        return pd.Series(np.sqrt(row_forms(design.to_raw, self._fit.cov)), design.names)

    def _coefficients(self, alpha: float = 0.05) -> dict[str, Array]:
        """The columns of `tidy` by the default method, which can be slow, so they are kept."""
        if (key := ("coefficients", alpha)) not in self._cache:
            method = Method.choose(self._fit, alpha=alpha)
            self._cache[key] = method(Linear(rows=self._fit.design.to_raw))
        return self._cache[key]

    @property
    def tvalues(self) -> pd.Series:
        """The statistic of each coefficient's default test, on the scale of z or t."""
        return pd.Series(self._coefficients()["statistic"], self._fit.design.names, copy=True)

    @property
    def pvalues(self) -> pd.Series:
        """The p-value of each coefficient's default test."""
        return pd.Series(self._coefficients()["pvalue"], self._fit.design.names, copy=True)

    @property
    def use_t(self) -> bool:
        """Whether tests refer to t and F, and not to the normal and χ²."""
        return bool(np.isfinite(self._fit.df_resid))

    @property
    def _cov(self) -> Array:
        to_raw = self._fit.design.to_raw
        return to_raw @ self._fit.cov @ to_raw.T

    @property
    def normalized_cov_params(self) -> pd.DataFrame:
        """The model-based covariance of the coefficients, divided by the dispersion."""
        design, cov = self._fit.design, self._fit.model_cov / self._fit.dispersion
        return pd.DataFrame(design.to_raw @ cov @ design.to_raw.T, design.names, design.names)

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: float | None = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """Covariance of the coefficients, or of combinations of them.

        Parameters
        ----------
        r_matrix, column, scale, cov_p, other : optional
            As in statsmodels.

        Returns
        -------
        pandas.DataFrame or numpy.ndarray
            A DataFrame for the whole matrix.
        """
        if cov_p is None:
            cov_p = self._cov * (1 if scale is None else scale / self._fit.dispersion)
        if r_matrix is None and column is None and other is None:
            return pd.DataFrame(cov_p, self._fit.design.names, self._fit.design.names)
        plain = LikelihoodModelResults(None, None)
        return plain.cov_params(r_matrix, column, None, np.asarray(cov_p), other)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Default confidence intervals of the coefficients.

        Parameters
        ----------
        alpha : float
            One minus the confidence level.

        Returns
        -------
        pandas.DataFrame
            Columns 0 and 1 hold the lower and upper limits.
        """
        found = self._coefficients(alpha)
        return pd.DataFrame({0: found["conf_low"], 1: found["conf_high"]}, self._fit.design.names)

    def _wald_fit(self, cov_p: Any, use_t: bool | None) -> tuple[Fit, str]:
        """The fit with a caller's covariance or reference, and the Wald-type test to use on it."""
        fit = self._fit
        test = choose_test(fit, "satterthwaite" if fit.small_sample and cov_p is None else "wald")
        fit = copy.copy(fit)
        if cov_p is not None:
            fit.cov = fit.design.from_raw @ np.asarray(cov_p) @ fit.design.from_raw.T
        if use_t is not None:
            fit.df_resid = float(self.df_resid) if use_t else np.inf
        return fit, test

    def t_test(
        self, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
    ) -> ContrastResults:
        """Wald test of each of some linear combinations of the coefficients.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            Text such as ``"age = 0"``, a matrix R, or a pair (R, q).
        cov_p, use_t : optional
            As in statsmodels.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        fit, test = self._wald_fit(cov_p, use_t)
        matrix, value = parse_restriction(fit.design, r_matrix)
        rows, small = matrix @ fit.design.to_raw, fit.corrects(test)
        effect, error = rows @ fit.coef, np.sqrt(row_forms(rows, (small or fit).cov))
        statistic = (effect - value) / np.where(error > 0, error, np.nan)
        if small is None and np.isinf(fit.df_resid):
            return ContrastResults(
                effect=effect, statistic=statistic, sd=error, distribution="norm"
            )
        df = fit.df_resid if small is None else small.df(rows)
        return ContrastResults(effect=effect, t=statistic, sd=error, df_denom=df)

    def wald_test(
        self, r_matrix: Any, cov_p: Any = None, *, use_f: bool | None = None, scalar: bool = True
    ) -> ContrastResults:
        """Joint Wald test of linear restrictions.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As for `t_test`.
        cov_p, use_f, scalar : optional
            As in statsmodels; the statistic is always a scalar.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        fit, test = self._wald_fit(cov_p, use_f)
        statistic, pvalue, df = run_test(fit, restriction(fit.design, r_matrix), test)
        if np.isfinite(fit.df_resid):
            result = ContrastResults(F=statistic, df_denom=fit.df_resid, df_num=df)
        else:
            result = ContrastResults(
                chi2=statistic,
                df_denom=df,
                statistic=statistic,
                distribution="chi2",
                distargs=(df,),
            )
        result.pvalue = pvalue
        return result

    def f_test(self, r_matrix: Any, cov_p: Any = None) -> ContrastResults:
        """`wald_test`, referred to the F distribution."""
        return self.wald_test(r_matrix, cov_p, use_f=True)

    def wald_test_terms(
        self,
        skip_single: bool = False,
        extra_constraints: Any = None,
        combine_terms: Any = None,
        scalar: bool = True,
    ) -> WaldTestResults:
        """Wald test of each term of the formula, then of each predictor that is in an interaction.

        Beside an interaction, a term's own row tests its effect only where the other predictor is
        zero or at its reference level. The row named by the predictor, as in `anova`, pools both.

        Parameters
        ----------
        skip_single, extra_constraints, combine_terms, scalar : optional
            As in statsmodels, except that `combine_terms` takes whole names of predictors.

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
        """
        fit, test = self._wald_fit(None, None)
        design, pooled = fit.design, anova_rows(fit.design.layout)
        picks = np.eye(len(design.layout.names))[:, design.first :]
        terms = {name: picks[part] for name, part in design.layout.info.term_name_slices.items()}
        hypotheses = {
            name: restriction(design, matrix)
            for name, matrix in terms.items()
            if matrix.any() and not (skip_single and len(matrix) == 1)
        }
        for name in combine_terms or ():
            if (name, "overall") in pooled:
                hypotheses[name] = without(design, pooled[name, "overall"])
            else:
                matrices = [matrix for term, matrix in terms.items() if name in term]
                hypotheses[name] = restriction(design, np.vstack([0 * picks[:1], *matrices]))
        for name, kind in pooled:
            if kind == "interaction" and name != "TOTAL":
                hypotheses[f"{name} (all terms)"] = without(design, pooled[name, "overall"])
        hypotheses.update({name: restriction(design, r) for name, r in extra_constraints or ()})
        rows = [run_test(fit, hypothesis, test) for hypothesis in hypotheses.values()]
        table = pd.DataFrame(rows, list(hypotheses), ["statistic", "pvalue", "df_constraint"])
        if self.use_t:
            table["df_denom"] = fit.df_resid
        return WaldTestResults(None, "F" if self.use_t else "chi2", None, table=table)

    def t_test_pairwise(
        self, term_name: str, method: Any = "hs", alpha: float = 0.05, factor_labels: Any = None
    ) -> Any:
        """Compare each pair of a factor's levels, as statsmodels does."""
        if self._fit.design.first:
            raise GLMSplinesError("Compare the levels of a factor in a Cox model with contrast().")
        return t_test_pairwise(self, term_name, method, alpha, factor_labels)

    def _by_row(self, values: Any) -> pd.Series:
        return pd.Series(np.asarray(values), self._fit.setup.sample.index)
