"""What the four results classes share: their summary, and saving."""

from typing import Any

import numpy as np
from statsmodels.iolib.summary import summary_params

from glmsplines import saving
from glmsplines.arrays import row_forms
from glmsplines.inference.fit import Fit
from glmsplines.inference.intervals import Method
from glmsplines.models.base import SplineModel
from glmsplines.models.inherited import InheritedMembers
from glmsplines.models.presenting import Presenting
from glmsplines.report.frames import OVERVIEW, number
from glmsplines.report.summary import TextSafeSummary


class SplineResults(Presenting, InheritedMembers):
    """The members that the results of `glm`, `gee`, `phreg` and `mixedlm` have in common."""

    def __init__(self, model: SplineModel, fit: Fit) -> None:
        if fit.robust:
            model = type(model)(model._engine, robust=True)
        self.model, self._fit = model, fit
        self._cache = {}  # Where statsmodels' own properties keep their values.
        self.converged = True
        self.scale = fit.dispersion
        self.nobs = fit.setup.n_rows

    def _overview(self) -> tuple[str, list[tuple[str, str]]]:
        """The title of the summary, and the names and values that describe the model."""
        raise NotImplementedError

    def summary(
        self, yname: Any = None, xname: Any = None, title: str | None = None, alpha: float = 0.05
    ) -> TextSafeSummary:
        """Summarise the fit, with its event, its knots and the rows dropped.

        Parameters
        ----------
        yname, xname, title, alpha : optional
            As in statsmodels.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        heading, model = self._overview()
        right = [
            (f"{OVERVIEW[name]}:", [number(value)]) for name, value in self._overview_row().items()
        ]
        left = [("Dep. Variable:", None), *((f"{name}:", [value]) for name, value in model)]
        summary = TextSafeSummary()
        summary.add_table_2cols(self, title or heading, left, right, yname, xname)
        fit, method = self._fit, Method.choose(self._fit, alpha=alpha)
        found, small = self._coefficients(alpha), fit.corrects(method.name)
        errors = np.sqrt(row_forms(fit.design.to_raw, method.covariance()))
        limits = np.column_stack([found["conf_low"], found["conf_high"]])
        columns = found["estimate"], errors, found["statistic"], found["pvalue"], limits
        use_t = self.use_t or small is not None
        summary.tables.append(summary_params((self, *columns), yname, xname, alpha, use_t))
        special = [f"P-values match the {method.label} intervals."] * (method.name != "wald")
        if small and not fit.always_corrects:
            special.append("These standard errors are corrected too; bse holds the usual ones.")
        summary.add_extra_txt(self._notes() + special)
        return summary

    def summary2(self, *args: Any, **kwargs: Any) -> Any:
        """The same as `summary`."""
        return self.summary(*args, **kwargs)

    def save(self, fname: Any, remove_data: bool = False) -> None:
        """Save the fit, in a format that later releases can read.

        Parameters
        ----------
        fname : str, path or binary file
            An existing file is replaced only once the new one is complete.
        remove_data : bool
            Leave out every row of the data. The loaded fit still predicts, and gives Wald tests
            and curves. This fit keeps its data.
        """
        saving.write(saving.results_state(self, with_rows=not remove_data), fname)

    @classmethod
    def load(cls, fname: Any) -> Any:
        """Load a saved fit; see `glmsplines.load`."""
        return saving.load(fname)

    def remove_data(self) -> None:
        """Drop every row of the data from this fit, as ``save(remove_data=True)`` does."""
        self.__dict__ = vars(saving.restore(saving.results_state(self, with_rows=False)))

    def __reduce__(self) -> tuple[Any, ...]:
        return saving.restore, (saving.results_state(self, with_rows=True),)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self._fit.setup.formula}, {self.nobs} rows>"
