"""What the four results classes share: their overview, and saving."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.iolib.summary import summary_params

from glmsplines import saving
from glmsplines.inference.estimates import shown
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
        self.model, self._fit = model, fit
        self._cache: dict[str, Any] = {}  # Where statsmodels' own properties keep their values.
        self.converged = True
        self.scale = fit.dispersion
        self.nobs = fit.setup.n_rows

    @property
    def _statistics(self) -> dict[str, float]:
        """The model's own part of `glance`, worked out once and saved with the fit."""
        if "statistics" not in self._fit.facts:
            self._fit.facts["statistics"] = self._compute_statistics()
        return self._fit.facts["statistics"]

    def _compute_statistics(self) -> dict[str, float]:
        raise NotImplementedError

    def _own_notes(self) -> list[str]:
        """What a summary should say about this kind of model."""
        return []

    def glance(self) -> pd.Series:
        """Summarise the fit in one row.

        Returns
        -------
        pandas.Series
            ``nobs`` (counting frequency weights), ``n_dropped`` and, where they exist, events,
            clusters, degrees of freedom, deviance, log-likelihood, AIC, BIC and the like.
        """
        fit = self._fit
        row = {"nobs": fit.facts.get("count", self.nobs), "n_dropped": fit.setup.n_dropped}
        row.update({"n_clusters": fit.clusters or np.nan, **self._statistics})
        return pd.Series(row, dtype=float).dropna()

    def _notes(self, label: Callable[[str], str] = str) -> list[str]:
        """What every summary of the fit says: the event, the knots and the rows dropped."""
        fit, setup = self._fit, self._fit.setup
        reasons = ", ".join(f"{count} {why}" for why, count in setup.dropped.items())
        notes = [f"Rows dropped: {setup.n_dropped}" + (f" ({reasons})." if reasons else ".")]
        if (event := getattr(fit.engine, "event", None)) is not None:
            notes.insert(
                0, f"Event: {setup.sources.get('status') or setup.outcome} = {shown(event)}."
            )
        for factor in (factor for factor in fit.design.splines if len(factor.basis.knots)):
            knots = ", ".join(f"{knot:.6g}" for knot in factor.basis.knots)
            notes.append(f"Knots of {label(factor.argument.text)}: {knots}.")
        notes += self._own_notes()
        if fit.small_sample:
            count = fit.facts.get("n_groups", fit.clusters)
            notes.append(
                f"With {count} clusters, tests and intervals have a small-sample correction."
            )
        if fit.selected:
            notes.append(
                f"The term for {next(iter(fit.selected))[0]} was chosen by {fit.facts['search']}."
            )
        return notes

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
        right = [(f"{OVERVIEW[name]}:", [number(value)]) for name, value in self.glance().items()]
        left = [("Dep. Variable:", None), *((f"{name}:", [value]) for name, value in model)]
        summary = TextSafeSummary()
        summary.add_table_2cols(self, title or heading, left, right, yname, xname)
        limits = self.conf_int(alpha).to_numpy()
        columns = (part.to_numpy() for part in (self.params, self.bse, self.tvalues, self.pvalues))
        summary.tables.append(
            summary_params((self, *columns, limits), yname, xname, alpha, self.use_t)
        )
        method = Method.choose(self._fit, alpha=alpha)
        special = [f"P-values match the {method.label} intervals."] * (method.name != "wald")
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
