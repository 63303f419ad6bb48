"""The journal table, the methods paragraph and the report of a fit."""

import contextlib
import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

import pandas as pd

from glmsplines.design.hypotheses import anova_rows
from glmsplines.errors import GLMSplinesError, InferenceError, check_count
from glmsplines.files import replacing
from glmsplines.inference import regression_table
from glmsplines.inference.estimates import effect_scale
from glmsplines.inference.significance import choose_test, test_name
from glmsplines.models.estimating import Interval
from glmsplines.models.plots import Plots
from glmsplines.report import page
from glmsplines.report.frames import OVERVIEW, number
from glmsplines.report.journal import JournalTable, heading

_TERMS = {
    "rcs": "a restricted cubic spline",
    "ns": "a natural cubic spline",
    "csp": "a cubic spline",
    "lsp": "a linear spline",
    "ps": "a penalised cubic B-spline with a second-difference penalty",
}
_VALIDATED_CELLS = 2_000_000  # A report leaves out validation for a larger design.


def table(
    fits: Mapping[str, "Presenting"],
    *,
    values: Mapping[str, Any] | None = None,
    ref: Mapping[str, Any] | None = None,
    at: Mapping[str, Any] | None = None,
    scale: str | None = None,
    test: str | None = None,
    interval: Interval = None,
    digits: int = 2,
    **options: Any,
) -> JournalTable:
    """Make the regression table that a paper prints, with several fits side by side.

    Parameters
    ----------
    fits : dict
        Results by name, as ``{"Crude": crude, "Adjusted": adjusted}``.
    values, ref : dict, optional
        By predictor, the values to show and the one to compare them with. By default a spline
        shows its quartiles against its median, a factor each level against its reference, and a
        straight line a round step.
    at : dict, optional
        Values of other predictors, where the estimates depend on them.
    scale : {"ratio", "difference", "link"}, optional
        By default a ratio where the link gives one, else a difference.
    test : str, optional
        As for ``anova``.
    interval, **options
        As for ``curve``, with ``alpha``.
    digits : int
        Decimals of a ratio.

    Returns
    -------
    JournalTable
    """
    if not (
        isinstance(fits, Mapping) and fits and all(isinstance(f, Presenting) for f in fits.values())
    ):
        raise GLMSplinesError(
            "table() takes a dict of fits, as {'Crude': crude, 'Adjusted': adjusted}."
        )
    if not all(results._fit.setup.predictors for results in fits.values()):
        raise InferenceError("A model without predictors has no regression table.")
    rows = regression_table.plan(
        [results._fit for results in fits.values()], values or {}, ref or {}
    )
    for name in (name for name in at or () if name not in rows):
        next(iter(fits.values()))._fit.predictor(name)

    def label(name: str, units: bool = True) -> str:
        named = (results._label(name, units=units) for results in fits.values())
        return max(named, key=lambda text: (text != name, len(text)))

    parts, headings, ratios, notes, units = [], {}, {}, [], {}
    for model, results in fits.items():
        fit, method = results._fit, results._method(interval, **options)
        own = effect_scale(fit, scale)
        found = regression_table.contrasts(fit, method, rows, at or {}, own)
        headings[model], ratios[model] = (
            heading(found.attrs["quantity"], method.label),
            own == "ratio",
        )
        found = regression_table.with_tests(found, results.anova(test))
        found["given"] = [
            ", ".join(f"{label(n, False)} = {number(v, 4)}" for n, v in g) for g in found["given"]
        ]
        parts.append(found.assign(model=model))
        sentences = [results._size_sentence(), *results._notes(label), *method.notes]
        sentences.append(f"{test_name(fit, choose_test(fit, test))} tests.")
        if own in ("difference", "response") and fit.response.link_name != fit.response.mean_name:
            sentences.append(results._held(results.effects(at=at, scale=own, interval="delta")))
        notes.append((f"{model}: " if len(fits) > 1 else "") + " ".join(sentences))
        units.update(fit.facts.get("units", {}))
    data = pd.concat(parts, ignore_index=True)
    notes.append(
        "P overall tests every term in a predictor, interactions included"
        + (
            "; P nonlinear, its departure from a straight line."
            if data["p_nonlinear"].notna().any()
            else "."
        )
    )
    data = data[["model", *data.columns[:-1]]]
    return JournalTable(
        data, notes, check_count("digits", digits, 1, 10), headings, ratios, label, units
    )


class Presenting(Plots):
    """Tables and pages for a reader."""

    def glance(self) -> pd.Series:
        """Summarise the fit in one row."""
        raise NotImplementedError

    def _notes(self, label: Callable[[str], str] = str) -> list[str]:
        raise NotImplementedError

    def _description(self) -> str:
        """The kind of model, as the object of "We fitted"."""
        raise NotImplementedError

    def _size_sentence(self) -> str:
        row = self.glance()
        counts = {"n_events": "events", "n_clusters": "clusters"}
        more = "".join(f", {row[key]:,.10g} {word}" for key, word in counts.items() if key in row)
        return f"n = {row['nobs']:,.10g}{more}."

    def table(self, **options: Any) -> JournalTable:
        """Make the regression table that a paper prints.

        Parameters
        ----------
        **options
            ``values``, ``ref``, ``at``, ``scale``, ``test``, ``interval``, ``alpha`` and
            ``digits``, as for `glmsplines.table`.

        Returns
        -------
        JournalTable
            Print it, or write it with ``save("table.docx")``.
        """
        return table({"Model": self}, **options)

    def methods(self) -> str:
        """Describe the analysis in a paragraph, for the methods section of a paper.

        Returns
        -------
        str
        """
        fit, setup = self._fit, self._fit.setup
        *others, last = [self._label(name, units=False) for name in setup.predictors] or ["nothing"]
        predictors = f"{', '.join(others)} and {last}" if others else last
        outcome = self._label(setup.outcome)
        text = [f"We regressed {outcome} on {predictors}, using {self._description()}."]
        for factor in (factor for factor in fit.design.splines if factor.basis.kind != "linear"):
            basis, argument = factor.basis, factor.argument
            shape = _TERMS.get(basis.kind, f"a polynomial of degree {basis.degree}")
            if len(basis.knots) and not basis.penalised:
                shape += f" with knots at {', '.join(number(knot, 4) for knot in basis.knots)}"
            if basis.period:
                shape += ", periodic from {:g} to {:g}".format(*basis.period)
            if basis.direction:
                shape += (
                    f", constrained to be {'increasing' if basis.direction > 0 else 'decreasing'}"
                )
            if basis.penalised:
                shape += (
                    f" and {'fixed smoothing' if basis.smoothing else 'smoothing chosen by REML'}"
                )
            name = self._label(argument.columns[0]) if argument.is_column else argument.text
            text.append(f"The term for {name} was {shape}.")
        crossed = [
            name
            for name, _ in anova_rows(fit.design.layout)
            if name not in (*setup.predictors, "TOTAL")
        ]
        if crossed:
            text.append(f"Interactions were {', '.join(map(self._label, dict.fromkeys(crossed)))}.")
        if fit.selected:
            text.append(
                f"The term for {next(iter(fit.selected))[0]} was chosen by {fit.facts['search']}, "
                "and its p-values and intervals allow for that search."
            )
        text.append(
            f"The analysis used {setup.n_rows:,} rows"
            + (f", after {setup.n_dropped:,} were dropped." if setup.n_dropped else ".")
        )
        calibrated = ", calibrated by simulation," if fit.constrained or fit.penalties else ""
        text.append(
            f"{test_name(fit, fit.default_test)} tests{calibrated} pooled all the terms of each "
            f"predictor, and we report {self._method().label} intervals. We used glmsplines "
            f"{version('glmsplines')}."
        )
        return " ".join(text)

    def _diagnostic_parts(self) -> list[page.Part]:
        condition = self.conditioning()
        parts: list[page.Part] = [
            (
                "text",
                f"The condition number is {condition['working']:.3g}. {condition['weak']}",
            )
        ]
        if self._fit.setup.rows is None:
            return parts
        if hasattr(self, "proportional_hazards_test"):
            parts.append(page.table_part(self.proportional_hazards_test()))
        if self._fit.setup.working.size <= _VALIDATED_CELLS:
            with contextlib.suppress(
                InferenceError
            ):  # Not every model has measures of performance.
                parts.append(page.table_part(self.validate(rng=0)))
                parts.append(
                    page.figure_part("Calibration", lambda ax: self.plot_calibration(ax=ax, rng=0))
                )
        return parts

    def report(
        self, path: str | os.PathLike[str], *, title: str | None = None, **options: Any
    ) -> None:
        """Write the whole analysis as one HTML page, which needs no network and lists no rows.

        Parameters
        ----------
        path : str or path
            An existing file is replaced only once the new one is complete.
        title : str, optional
            By default the formula.
        **options
            As for `table`.
        """
        fit, row = self._fit, self.glance()
        overview = pd.DataFrame(
            {"": [number(value) for value in row]}, [OVERVIEW[name] for name in row.index]
        )
        scale = "ratio" if fit.response.ratio else "response"
        interval = self._method(
            **{
                k: options[k]
                for k in ("interval", "alpha", "n_boot", "rng", "n_jobs")
                if k in options
            }
        )

        def curve(name: str, ax: Any) -> None:
            partners = (
                p
                for p in fit.design.layout.partners(name)
                if 0 < len(fit.predictor(p).levels or ()) <= 5
            )
            ref = (
                {"ref": options["ref"][name]}
                if name in options.get("ref", ()) and scale == "ratio"
                else {}
            )
            shared: dict[str, Any] = {
                "scale": scale,
                "interval": interval,
                "distribution": "hist",
                "pvalues": True,
            }
            self.plot_curve(name, by=next(partners, None), ax=ax, **shared, **ref)

        try:
            equation: page.Part = "code", self.equation().text
        except InferenceError as error:
            equation = "text", str(error)
        drawable = [name for name, summary in fit.setup.predictors.items() if summary.is_drawable]
        sections = {
            "Model and data": [
                ("code", fit.setup.formula),
                ("text", " ".join(self._notes())),
                page.table_part(overview),
            ],
            "Estimates": [("table", self.table(**{**options, "interval": interval})._sheet())],
            "Tests": [page.table_part(self.anova(options.get("test")))],
            "Curves": [
                page.figure_part(f"Curve of {self._label(n)}", partial(curve, n)) for n in drawable
            ],
            "Diagnostics": self._diagnostic_parts(),
            "Equation": [equation],
            "Methods": [("text", self.methods())],
        }
        with replacing(path) as draft:
            draft.write_text(page.render(title or fit.setup.formula, sections), "utf-8")
