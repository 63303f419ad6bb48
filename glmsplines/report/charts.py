"""Draw tables of tests, effects, likelihoods and calibration."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmsplines.escaping import plot_text
from glmsplines.report.frames import capitalised, estimate_text, number, pvalue
from glmsplines.report.style import COLOURS, GREY, label_axes, legend, plain_log_ticks


def _rows(ax: Axes, names: list[str], figures: list[str], heading: str) -> None:
    """Name the rows on the left, from the top down, and print their figures on the right."""
    ax.set_yticks(range(len(names)), [plot_text(name) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    for row, text in [(-0.5, heading), *enumerate(figures)]:
        style: dict[str, Any] = {"va": "bottom", "weight": "bold"} if row < 0 else {"va": "center"}
        style.update(xycoords=ax.get_yaxis_transform(), textcoords="offset points")
        ax.annotate(text, (1, row), (8, 0), fontsize="small", annotation_clip=False, **style)


def draw_anova(ax: Axes, table: pd.DataFrame, label: Callable[[str], str], *, is_f: bool) -> None:
    """Rank the predictors by χ² less its degrees of freedom, with their nonlinear parts."""
    excess = table["statistic"] * (table["df"] if is_f else 1) - table["df"]
    overall = excess.xs("overall", level=1).drop("TOTAL").sort_values(ascending=False)
    rows = np.arange(len(overall))
    ax.hlines(rows, 0, overall, color=GREY, linewidth=0.6)
    entries = {"Overall": ax.plot(overall.to_numpy(), rows, "o", color=COLOURS[0])[0]}
    nonlinear = [excess.get((name, "nonlinear"), np.nan) for name in overall.index]
    if not np.isnan(nonlinear).all():
        entries["Nonlinear part"] = ax.plot(
            nonlinear, rows, "D", color=COLOURS[1], fillstyle="none"
        )[0]
        legend(ax, entries, place="lower right")
    pvalues = [pvalue(table.loc[(name, "overall"), "pvalue"], 3) for name in overall.index]
    _rows(ax, [label(name) for name in overall.index], pvalues, "P overall")
    label_axes(ax, "χ² − df")


def draw_effects(ax: Axes, table: pd.DataFrame, label: Callable[[str], str]) -> None:
    """Draw a forest plot."""
    rows, ratio = np.arange(len(table)), table.attrs["scale"] == "ratio"
    values = table[["estimate", "conf_low", "conf_high"]].to_numpy()
    ax.axvline(int(ratio), color=GREY, linewidth=0.8)
    ax.plot(values[:, 0], rows, "s", color=COLOURS[0])
    finite = values[np.isfinite(values) & ((values > 0) | (not ratio))]
    ax.hlines(rows, *np.clip(values[:, 1:], finite.min(), finite.max()).T, color=COLOURS[0])
    if ratio:
        ax.set_xscale("log")
        plain_log_ticks(ax.xaxis)
    names = [
        f"{label(name)}: {number(value, 4)} vs {number(reference, 4)}"
        for name, value, reference in zip(
            table.index, table["value"], table["reference"], strict=True
        )
    ]
    level = table.attrs["interval"].split()[0]
    _rows(ax, names, [estimate_text(*row, ratio=ratio) for row in values], f"Estimate ({level} CI)")
    label_axes(ax, capitalised(table.attrs["quantity"]))


def draw_likelihood(ax: Axes, rows: pd.DataFrame, term: str) -> None:
    """Draw one coefficient's negative log-likelihood, dotted where a constraint is broken."""
    ax.plot(rows["value"], rows["nll"], color=GREY, linestyle=":", linewidth=1)
    ax.plot(rows["value"], rows["nll"].where(rows["feasible"]), color=COLOURS[0], linewidth=1.8)
    best = rows.loc[rows["excess"].abs().idxmin()]
    ax.plot(best["value"], best["nll"], "o", color=COLOURS[1])
    ax.set_yscale("log" if rows["nll"].min() > 0 else "symlog")
    if rows["nll"].min() > 0:
        plain_log_ticks(ax.yaxis)
    ax.locator_params(axis="x", nbins=3)
    ax.ticklabel_format(axis="x", useOffset=False)
    label_axes(ax, term, "Negative log-likelihood")


def draw_calibration(ax: Axes, table: pd.DataFrame) -> None:
    """Draw apparent and corrected calibration curves against the ideal line."""
    x = table["predicted"]
    entries = {
        "Ideal": ax.plot(x, x, color=GREY, linewidth=0.8)[0],
        "Apparent": ax.plot(x, table["apparent"], color=COLOURS[1], linestyle="--")[0],
        "Corrected": ax.plot(x, table["corrected"], color=COLOURS[0], linewidth=1.8)[0],
    }
    legend(ax, entries)
    label_axes(ax, f"Predicted {table.attrs['quantity']}", f"Observed {table.attrs['quantity']}")
