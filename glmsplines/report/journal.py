"""The regression table that a paper prints."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any

import pandas as pd

from glmsplines.errors import GLMSplinesError
from glmsplines.files import replacing
from glmsplines.report import formats
from glmsplines.report.formats import Sheet
from glmsplines.report.frames import capitalised, estimate_text, number, pvalue

Target = str | os.PathLike[str]
_TESTS = {"p_overall": "P overall", "p_nonlinear": "P nonlinear", "p_interaction": "P interaction"}
FORMATS = {
    ".txt": "text",
    ".md": "markdown",
    ".html": "html",
    ".tex": "latex",
    ".docx": "word",
    ".xlsx": "excel",
    ".csv": "csv",
}


@dataclass(eq=False, repr=False)
class JournalTable:
    """A regression table. It prints in a terminal or notebook, and `save` writes any format.

    Attributes
    ----------
    data : pandas.DataFrame
        The unrounded numbers: a row per model, predictor and value.
    notes : list of str
        The footnotes.
    digits : int
        Decimals of a ratio, and at least that many significant digits of any estimate.
    """

    data: pd.DataFrame
    notes: list[str]
    digits: int
    _headings: Mapping[str, str]  # What each model's estimates are.
    _ratio: Mapping[str, bool]
    _label: Callable[..., str]
    _units: Mapping[str, str]

    def _sheet(self) -> Sheet:
        data = self.data
        columns = [
            (model, column)
            for model, rows in data.groupby("model", sort=False)
            for column in ("estimate", *(test for test in _TESTS if rows[test].notna().any()))
        ]
        body, indented = [], []
        for name, own in data.groupby("predictor", sort=False):
            tests = {
                (row.model, test): getattr(row, test) for row in own.itertuples() for test in _TESTS
            }
            for given, block in own.groupby("given", sort=False):
                # A predictor's tests stand beside its first block alone.
                here = set(block["model"])
                shown = [tests.pop(key, nan) if key[0] in here else nan for key in columns]
                title = self._label(name) + (f", at {given}" if given else "")
                body.append([title, *("" if pd.isna(p) else pvalue(p, 3) for p in shown)])
                body += (lines := self._lines(block, columns))
                indented += [False] + [True] * len(lines)
        header = [_TESTS.get(column) or self._headings[model] for model, column in columns]
        spanners = ["", *(str(model) for model, _ in columns)] if len(self._headings) > 1 else None
        return Sheet(spanners, ["Predictor", *header], body, indented, self.notes)

    def _lines(self, block: pd.DataFrame, columns: list[tuple[Any, str]]) -> list[list[str]]:
        """A line for each value of a predictor, with every model's estimate."""
        lines: dict[Any, dict[Any, str]] = {}
        for row in block.itertuples():
            line = lines.setdefault(row.value, {"stub": self._stub(row)})
            line[row.model, "estimate"] = self._cell(row)
        return [[line.get(key, "") for key in ("stub", *columns)] for line in lines.values()]

    def _stub(self, row: Any) -> str:
        if pd.isna(row.step):
            return number(row.value, 4)
        return f"Per {number(row.step)} {self._units.get(row.predictor, 'higher')}"

    def _cell(self, row: Any) -> str:
        if row.value == row.reference:
            return "Reference"
        figures = row.estimate, row.conf_low, row.conf_high
        return estimate_text(*figures, ratio=self._ratio[row.model], digits=self.digits)

    def to_frame(self) -> pd.DataFrame:
        """The cells as they print, as a DataFrame of text."""
        sheet = self._sheet()
        return pd.DataFrame(sheet.body, columns=sheet.flat_header)

    def _text(
        self, render: Callable[[Sheet], str], path: Target | None, encoding: str = "utf-8"
    ) -> str:
        text = render(self._sheet())
        if path is not None:
            with replacing(path) as draft:
                draft.write_text(text, encoding)
        return text

    def to_text(self, path: Target | None = None) -> str:
        """Return the table as plain text, and write it to any `path`."""
        return self._text(formats.text, path)

    def to_markdown(self, path: Target | None = None) -> str:
        """Return the table as Markdown, and write it to any `path`."""
        return self._text(formats.markdown, path)

    def to_html(self, path: Target | None = None) -> str:
        """Return the table as HTML, and write it to any `path`."""
        return self._text(formats.html, path, "utf-8-sig")

    def to_latex(self, path: Target | None = None) -> str:
        """Return the table as LaTeX for the booktabs package, and write it to any `path`."""
        return self._text(formats.latex, path)

    def to_csv(self, path: Target | None = None) -> str:
        """Return the table as CSV, and write it to any `path`, marked as UTF-8 for Excel."""
        return self._text(formats.csv, path, "utf-8-sig")

    def to_word(self, path: Target) -> None:
        """Write a Word document; this needs the ``office`` extra."""
        with replacing(path) as draft:
            formats.word(self._sheet(), draft)

    def to_excel(self, path: Target) -> None:
        """Write a workbook with the table and its numbers; this needs the ``office`` extra."""
        with replacing(path) as draft:
            formats.excel(self._sheet(), self.data, draft)

    def save(self, path: Target) -> None:
        """Write the table in the format that the file's name implies.

        Parameters
        ----------
        path : str or path
            Ending in .txt, .md, .html, .tex, .docx, .xlsx or .csv. An existing file is replaced
            only once the new one is complete.
        """
        getattr(self, f"to_{format_of(path)}")(path)

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def format_of(path: Target) -> str:
    """The format that a file's name implies."""
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise GLMSplinesError(
            f"Cannot write a table to {path}: end its name in {', '.join(FORMATS)}."
        )
    return FORMATS[suffix]


def heading(quantity: str, interval: str) -> str:
    """The heading of a column of estimates."""
    return f"{capitalised(quantity)} ({interval.split()[0]} CI)"
