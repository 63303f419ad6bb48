"""What every figure shares: its frame, its colours and its axes."""

from typing import Any

import matplotlib.ticker as ticker
import numpy as np
from matplotlib.axes import Axes

from glmsplines.escaping import plot_text

# Okabe and Ito's palette, which stays distinct under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES: tuple[Any, ...] = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
GREY = "#666666"


def new_axes(ax: Axes | None, size: tuple[float, float] = (5.2, 3.8)) -> Axes:
    """The caller's axes, or those of a new figure, without a top or right edge."""
    if ax is None:
        return panels(1, size)[0]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(count: int, size: tuple[float, float] = (3.6, 3.0)) -> list[Axes]:
    """A new figure with `count` panels, each of the given size in inches."""
    import matplotlib.pyplot as plt

    columns = 2 if count == 4 else min(count, 3)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return [new_axes(figure.add_subplot(rows, columns, i + 1)) for i in range(count)]


def label_axes(ax: Axes, x: str | None = None, y: str | None = None) -> None:
    """Label the axes with users' text."""
    for setter, text in ((ax.set_xlabel, x), (ax.set_ylabel, y)):
        if text is not None:
            setter(plot_text(text))


def legend(
    ax: Axes, entries: dict[str, Any], title: str | None = None, place: Any = "best"
) -> None:
    """Add a legend. Its texts are set afterwards, or one with a leading underscore would vanish."""
    style: dict[str, Any] = {"edgecolor": "none", "fontsize": "small", "title_fontsize": "small"}
    heading, blanks = title and plot_text(title), [" "] * len(entries)
    drawn = ax.legend(entries.values(), blanks, title=heading, loc=place, **style)
    for text, name in zip(drawn.get_texts(), entries, strict=True):
        text.set_text(plot_text(name))


class _RoundLogLocator(ticker.Locator):
    axis: Any

    def __call__(self) -> Any:
        low, high = sorted(self.axis.get_view_interval())
        decades = np.log10(high / max(low, 1e-300))
        if decades < 0.7:
            ticks = ticker.MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
        else:
            subs = (1, 2, 5) if decades < 2.8 else (1,)
            ticks = ticker.LogLocator(subs=subs, numticks=9).tick_values(low, high)
        ticks = [tick for tick in ticks if low <= tick <= high]
        # Where a ratio's axis goes some way below 1, say how far.
        lowest = np.ceil(10 * low) / 10
        if ticks and ticks[0] == 1 and -np.log10(lowest) > 0.07 * decades:
            ticks.insert(0, lowest)
        return ticks


def plain_log_ticks(axis: Any) -> None:
    """Mark a log axis with round numbers, written in full."""
    axis.set_major_locator(_RoundLogLocator())
    axis.set_major_formatter(ticker.FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(ticker.NullLocator())
