"""DataFrames that print well, and the formats of the numbers in them."""

import html
import re
from typing import Any

import numpy as np
import pandas as pd

OVERVIEW = {
    "nobs": "No. Observations",
    "n_dropped": "Rows dropped",
    "n_events": "No. Events",
    "n_clusters": "No. Clusters",
    "df_model": "Df Model",
    "df_resid": "Df Residuals",
    "deviance": "Deviance",
    "null_deviance": "Null deviance",
    "loglik": "Log-Likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "qic": "QIC",
    "qicu": "QICu",
    "dispersion": "Scale",
    "correlation": "Correlation",
    "concordance": "Concordance",
}


def number(value: Any, digits: int = 6) -> str:
    """A number to some significant digits, but never past its units; anything else as text."""
    if not isinstance(value, float | np.floating):
        return str(value)
    whole = 10 ** (digits - 1) <= abs(float(value)) < 1e12
    return f"{value:.0f}" if whole else f"{value + 0.0:.{digits}g}"


def pvalue(value: float, decimals: int = 4) -> str:
    """A p-value to some decimals, or the bound that it is below."""
    floor = 10.0**-decimals
    return f"<{floor:.{decimals}f}" if value < floor else f"{value:.{decimals}f}"


def capitalised(text: str) -> str:
    """Text with its first letter in upper case, and the rest as it was."""
    return text[:1].upper() + text[1:]


def estimate_text(estimate: float, low: float, high: float, *, ratio: bool, digits: int = 2) -> str:
    """An estimate with its interval, to as many decimals as tell the limits apart."""
    figures = np.array([estimate, low, high])
    sizes = [high - low, *([estimate] if ratio else [])]
    finest = min((size for size in sizes if 0 < size < np.inf), default=1.0)
    needed = int(-np.floor(np.log10(finest))) + (0 if ratio and finest != estimate else digits - 1)
    decimals = max(needed, digits if ratio else 0)

    def one(value: float) -> str:
        extreme = decimals > 8 or abs(value) >= 1e7 or (ratio and 0 < value < 0.5 * 10.0**-decimals)
        text = (
            f"{value:.{digits + 1}g}" if extreme else f"{round(value, decimals) + 0.0:.{decimals}f}"
        )
        return re.sub("^-", "−", text)

    return "{} ({} to {})".format(*map(one, figures))


class Table(pd.DataFrame):
    """A DataFrame of unrounded numbers that prints rounded, with the notes in ``attrs["notes"]``.

    Any operation on it gives a plain DataFrame.
    """

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        """Wrap a frame, keeping its ``attrs``."""
        table = cls(frame, copy=False)
        table.attrs = frame.attrs
        return table

    def formatted(self) -> pd.DataFrame:
        """The table as it prints, as text."""
        exact = ("deviance", "loglik", "aic", "bic", "qic", "qaic", "qbic", "nll")
        text = pd.DataFrame(index=self.index)
        for position, (name, column) in enumerate(self.items()):
            digits = 7 if name in exact else 6 if name in self.attrs.get("exact", ()) else 4
            cells = [pvalue(v) if name == "pvalue" else number(v, digits) for v in column]
            text.insert(position, name, np.where(column.isna(), "", cells), allow_duplicates=True)
        return text

    def _preview(self) -> pd.DataFrame:
        """Format no more rows than pandas would show."""
        most = pd.get_option("display.max_rows")
        if not most or len(self) <= most:
            return self.formatted()
        ends = Table.of(self.iloc[np.r_[:6, -5:0]]).formatted()
        ends.iloc[5] = "…"
        return ends.rename(index={ends.index[5]: "…"}) if ends.index.is_unique else ends

    def __repr__(self) -> str:
        return "\n".join([self._preview().to_string(), *self.attrs.get("notes", ())])

    def _repr_html_(self) -> str:
        notes = "<br>".join(html.escape(note) for note in self.attrs.get("notes", ()))
        # These classes stop a notebook from reading $ in a label as mathematics.
        body = f"{self._preview().to_html(border=0)}<p><small>{notes}</small></p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


class Overview(pd.Series):
    """A Series of numbers and sentences that prints the sentences whole."""

    def __repr__(self) -> str:
        return "\n".join(f"{name}: {number(value, 4)}" for name, value in self.items())
