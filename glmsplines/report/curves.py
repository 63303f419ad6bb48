"""Draw fitted curves and surfaces."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from glmsplines.arrays import Array
from glmsplines.escaping import plot_text
from glmsplines.report.frames import capitalised, number
from glmsplines.report.style import (
    COLOURS,
    DASHES,
    GREY,
    label_axes,
    legend,
    plain_log_ticks,
)

_STRIP = 0.1  # The share of the height kept for the distribution of the data.
_FIGURES = ["estimate", "conf_low", "conf_high"]
_NULLS = {"ratio": 1, "difference": 0, "slope": 0}


def draw_curves(
    ax: Axes, curves: Sequence[pd.DataFrame], label: Callable[[str], str], *, discrete: bool
) -> None:
    """Draw one curve under one or more interval methods, each a frame from ``curve``."""
    first, entries = curves[0], {}
    by, scale = first.attrs["by"], first.attrs["scale"]
    for m, table in enumerate(curves):
        names = [
            ", ".join(map(number, key)) for key in table.iloc[:, 1 : 1 + len(by)].to_numpy(object)
        ]
        groups = list(table.groupby(np.array(names), sort=False)) if by else [("", table)]
        for g, (name, rows) in enumerate(groups):
            colour = COLOURS[(g if by else m) % len(COLOURS)]
            dash = DASHES[(m if len(curves) > 1 else g) % len(DASHES)]
            x, (y, low, high) = rows.iloc[:, 0], rows[_FIGURES].to_numpy().T
            low, high = np.clip([low, high], 1e-100 if scale == "ratio" else -1e100, 1e100)
            if discrete:
                slot, slots = g * len(curves) + m, len(groups) * len(curves)
                x = np.arange(len(rows)) + min(0.12, 0.7 / slots) * (slot - (slots - 1) / 2)
                ax.vlines(x, low, high, color=colour, linestyles=dash if m else "-")
                (handle,) = ax.plot(x, y, "os^Dv"[g % 5], color=colour)
            elif len(curves) == 1:
                ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
                (handle,) = ax.plot(x, y, color=colour, linestyle=dash, linewidth=1.8)
            else:
                handle, _ = ax.plot(
                    x, np.c_[low, high], color=colour, linestyle=dash, linewidth=1.1
                )
                if not m:
                    ax.plot(x, y, color=colour if by else "black", linewidth=1.8, zorder=3)
            method = table.attrs["interval"] if len(curves) > 1 else ""
            entries[", ".join(filter(None, [str(name), method]))] = handle
    if discrete:
        names = [plot_text(number(value)) for value in rows.iloc[:, 0]]
        crowded = sum(map(len, names)) > 30
        ax.set_xticks(
            range(len(names)), names, rotation=30 * crowded, ha="right" if crowded else "center"
        )
        ax.set_xlim(-0.5, len(names) - 0.5)
    else:
        ax.margins(x=0.01)
    if scale in _NULLS:
        ax.axhline(_NULLS[scale], color=GREY, linewidth=0.8, zorder=1)
    if scale == "ratio":
        ax.set_yscale("log")
        plain_log_ticks(ax.yaxis)
    _limit(ax, pd.concat([table[_FIGURES] for table in curves]), scale)
    level = first.attrs["interval"].split()[0]
    kind = "CrI" if "credible" in first.attrs["interval"] else "CI"
    quantity = capitalised(first.attrs["quantity"])
    versus = f" vs {number(first.attrs['ref'], 4)}" if "ref" in first.attrs else ""
    label_axes(
        ax,
        label(first.attrs["predictor"]),
        textwrap.fill(f"{quantity}{versus} ({level}\N{NO-BREAK SPACE}{kind})", 30),
    )
    if len(entries) > 1:
        legend(ax, entries, ", ".join(map(label, by)) or None)


def _limit(ax: Axes, values: pd.DataFrame, scale: str) -> None:
    """Show the band, but do not let a tail without data flatten the curve."""
    with np.errstate(all="ignore"):
        estimate, low, high = (np.log(values) if scale == "ratio" else values).to_numpy().T
        widths = (high - low)[np.isfinite(high - low)]
    estimate = np.r_[estimate[np.isfinite(estimate)], [0] * (scale in _NULLS)]
    reach = np.ptp(estimate) + 1.5 * (np.quantile(widths, 0.75) if len(widths) else 1)
    bottom = min(max(low.min(), estimate.min() - reach), estimate.min())
    top = max(min(high.max(), estimate.max() + reach), estimate.max())
    limits = np.array([bottom, top]) + np.array([-0.04, 0.04]) * (top - bottom or 1)
    ax.set_ylim(*(np.exp(np.clip(limits, -200, 200)) if scale == "ratio" else limits))


def draw_observations(ax: Axes, x: Array, y: Array) -> None:
    """Scatter the outcomes, widening the axes to hold them."""
    (low, high), margin = ax.get_ylim(), 0.04 * np.ptp(y)
    size, alpha = (14, 0.6) if len(x) < 300 else (6, 0.25)
    ax.scatter(x, y, size, GREY, alpha=alpha, linewidths=0, zorder=1.5, rasterized=len(x) > 5000)
    ax.set_ylim(min(low, y.min() - margin), max(high, y.max() + margin))


def draw_distribution(ax: Axes, x: Array, weights: Array | None, kind: str) -> None:
    """Show where the data lie, as a rug or histogram in a strip below the curve."""
    (left, right), scale = ax.get_xlim(), ax.yaxis.get_transform()
    bottom, top = ax.get_ylim()
    ticks = [t for t in ax.get_yticks() if bottom <= t <= top]
    low, high = scale.transform(np.array([bottom, top])).ravel()
    strip = _STRIP if kind == "hist" else _STRIP / 3
    ax.set_yticks(ticks)
    ax.set_ylim(
        scale.inverted().transform(np.array([low - strip / (1 - strip) * (high - low)]))[0], top
    )
    style: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": GREY}
    if kind == "rug":
        ax.vlines(np.unique(x), 0, 0.8 * strip, linewidth=0.6, alpha=0.7, **style)
    else:
        space = np.geomspace if ax.get_xscale() == "log" else np.linspace
        bins = min(40, len(np.unique(x)))
        counts, edges = np.histogram(
            x, space(max(left, x.min()), min(right, x.max()), bins + 1), weights=weights
        )
        heights = 0.9 * strip * np.r_[counts, 0] / max(counts.max(), 1e-300)
        ax.fill_between(edges, 0, heights, step="post", alpha=0.35, linewidth=0, **style)
    ax.set_xlim(left, right)


def draw_knots(ax: Axes, places: Array) -> None:
    """Mark knots with faint vertical lines."""
    left, right = ax.get_xlim()
    for place in places[(places >= left) & (places <= right)]:
        ax.axvline(place, color=GREY, linewidth=0.6, linestyle=":", alpha=0.7, zorder=0)


def draw_notes(ax: Axes, above: str, held: str) -> None:
    """Put p-values over the panel, and what the other predictors were held at under it."""
    ax.set_title(plot_text(above), loc="left", fontsize="small")
    if held:
        text = plot_text(textwrap.fill(held, 60))
        style: dict[str, Any] = {"xycoords": ax.xaxis.label, "textcoords": "offset points"}
        style.update(ha="center", va="top", fontsize="x-small", color=GREY)
        ax.annotate(text, (0.5, 0), (0, -3), **style)


def draw_surface(ax: Axes, table: pd.DataFrame, label: Callable[[str], str], points: Any) -> None:
    """Draw filled contours of a curve by a second number, with the data on top."""
    x, y = (table.iloc[:, i].unique() for i in (0, 1))
    values = table["estimate"].to_numpy().reshape(len(y), len(x))
    style: dict[str, Any] = {"levels": 12}
    if table.attrs["scale"] == "ratio":
        style = {
            "levels": np.geomspace(values.min() * 0.999, values.max() * 1.001, 13),
            "norm": LogNorm(),
        }
    filled = ax.contourf(x, y, values, cmap="viridis", **style)
    bar = ax.figure.colorbar(filled, ax=ax, label=plot_text(capitalised(table.attrs["quantity"])))
    if table.attrs["scale"] == "ratio":
        plain_log_ticks(bar.ax.yaxis)
    if points is not None:
        dots: dict[str, Any] = {"edgecolors": "black", "linewidths": 0.3, "rasterized": True}
        ax.scatter(points[0], points[1], 7, "white", alpha=0.6, **dots)
    label_axes(ax, label(table.attrs["predictor"]), label(table.attrs["by"][0]))
