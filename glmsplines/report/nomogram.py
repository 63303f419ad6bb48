"""Draw a nomogram: a ruler for each predictor, one for their total, and one for the outcome."""

from collections.abc import Sequence
from itertools import pairwise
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


def numeric_rulers(name: str, values: Array, places: Array, ticks: Array) -> list[Ruler]:
    """A ruler for each stretch over which the place rises or falls, so a U shape gets two."""
    moves = np.flatnonzero(np.abs(np.diff(places)) > 1e-9)
    ways = np.sign(np.diff(places)[moves])
    cuts = [0, *moves[1:][ways[1:] != ways[:-1]], len(values) - 1]
    rulers = []
    for start, stop in pairwise(cuts):
        low, high = values[start], values[stop]
        inside = [tick for tick in ticks if low <= tick <= high]
        taken = np.interp(inside, values, places)
        marks = inside + [values[i] for i in (start, stop) if (np.abs(taken - places[i]) > 3).all()]
        part = f" {number(low, 3)} to {number(high, 3)}" if len(cuts) > 2 else ""
        labels = [number(mark, 6 if mark in inside else 3) for mark in marks]
        rulers.append(
            Ruler(
                name + part,
                (places[start], places[stop]),
                list(np.interp(marks, values, places)),
                labels,
            )
        )
    return rulers


def draw_nomogram(ax: Axes, rulers: Sequence[Ruler]) -> None:
    """Draw rulers from the top down. A mark goes above its line, or below if that is taken."""
    for row, ruler in enumerate(rulers):
        ax.plot(ruler.ends, [row, row], color="black", linewidth=0.9)
        taken: dict[int, list[tuple[float, float]]] = {-1: [], 1: []}
        for place, mark in zip(ruler.places, ruler.marks, strict=True):
            reach = 0.6 * len(mark) + 0.5
            for side, others in taken.items():
                if all(abs(place - other) > reach + size for other, size in others):
                    others.append((place, reach))
                    ax.plot([place, place], [row, row + 0.1 * side], color="black", linewidth=0.7)
                    align = "bottom" if side < 0 else "top"
                    ax.text(
                        place, row + 0.14 * side, plot_text(mark), ha="center", va=align, size=8
                    )
                    break
    ax.set_yticks(range(len(rulers)), [plot_text(ruler.name) for ruler in rulers])
    ax.set(xticks=[], xlim=(-6, 106), ylim=(len(rulers) - 0.5, -0.6))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
