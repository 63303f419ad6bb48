"""Draw a nomogram: a ruler for each predictor, one for their total, and one for the outcome."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from glmsplines.arrays import Array
from glmsplines.escaping import plot_text
from glmsplines.report.frames import number


class Ruler(NamedTuple):
    """A line from 0 to 100 across the figure: its name, its ends, and its marks."""

    name: str
    ends: tuple[float, float]
    places: Sequence[float]
    marks: Sequence[str]


def round_values(low: float, high: float, count: int) -> Array:
    """About `count` round numbers within a range."""
    ticks = np.asarray(MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(low, high))
    slack = 1e-9 * (high - low)
    return ticks[(ticks >= low - slack) & (ticks <= high + slack)]


def _marks(values: Array, places: Array, coarse: Array) -> list[float]:
    """The coarse round values, then finer ones wherever the ruler is still bare."""
    low, high = values[0], values[-1]
    marks = [value for value in coarse if low <= value <= high]
    finer = [round_values(low, low + (high - low) / parts, 6) for parts in (1, 5, 25, 125, 625)]
    ends = [float(f"{end:.3g}") for end in (low, high)]
    for value in (*finer[0], *round_values(low, high, 25), *chain(*finer[1:]), *ends):
        gaps = np.abs(np.interp(marks, values, places) - np.interp(value, values, places))
        if (gaps > (3 if value in ends else 6)).all():
            marks.append(value)
    return marks


def numeric_rulers(name: str, values: Array, places: Array) -> list[Ruler]:
    """A ruler for each stretch over which the place rises or falls, so a U shape gets two."""
    moves = np.flatnonzero(np.abs(np.diff(places)) > 1e-9)
    ways = np.sign(np.diff(places)[moves])
    cuts = [0, *moves[1:][ways[1:] != ways[:-1]], len(values) - 1]
    rulers, coarse = [], round_values(values[0], values[-1], 10)
    for start, stop in pairwise(cuts):
        marks = _marks(values[start : stop + 1], places[start : stop + 1], coarse)
        part = f" {number(values[start], 3)} to {number(values[stop], 3)}" * (len(cuts) > 2)
        ends, where = (places[start], places[stop]), list(np.interp(marks, values, places))
        rulers.append(Ruler(name + part, ends, where, [number(mark) for mark in marks]))
    return rulers


def draw_nomogram(ax: Axes, rulers: Sequence[Ruler]) -> None:
    """Draw rulers from the top down. A mark goes above its line, or below if that is taken."""
    ticks = []
    for row, ruler in enumerate(rulers):
        taken: dict[int, list[tuple[float, float]]] = {-1: [], 1: []}
        for place, mark in zip(ruler.places, ruler.marks, strict=True):
            reach = 0.6 * len(mark) + 0.5
            for side, others in taken.items():
                if all(abs(place - other) > reach + size for other, size in others):
                    others.append((place, reach))
                    ticks.append((place, row, row + 0.1 * side))
                    text = ax.text(place, row + 0.14 * side, plot_text(mark), ha="center", size=8)
                    text.set(va="bottom" if side < 0 else "top", in_layout=len(mark) > 8)
                    break
    (left, right), (x, bottom, top) = np.transpose([r.ends for r in rulers]), np.transpose(ticks)
    ax.hlines(range(len(rulers)), left, right, "black", linewidth=0.9)
    ax.vlines(x, bottom, top, "black", linewidth=0.7)
    ax.set_yticks(range(len(rulers)), [plot_text(ruler.name) for ruler in rulers])
    ax.set(xticks=[], xlim=(-6, 106), ylim=(len(rulers) - 0.5, -0.6))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
