"""One self-contained HTML page, from sections of text, tables and figures."""

import base64
import io
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from glmsplines.errors import GLMSplinesError
from glmsplines.report.formats import Sheet, template
from glmsplines.report.frames import Table

Part = tuple[str, Any]  # "text", "code", "table" or "figure", and its content.


def check_page_name(path: str | os.PathLike[str]) -> None:
    """Refuse a name that promises another format."""
    if Path(path).suffix.lower() in (".pdf", ".doc", ".docx", ".rtf", ".odt", ".tex", ".xlsx"):
        raise GLMSplinesError(
            f"A report is an HTML page, so it cannot be written to {path}. End its name in .html; "
            "a browser prints that to PDF."
        )


def table_part(frame: pd.DataFrame) -> Part:
    """A table of results, with its index as the stubs."""
    text = Table.of(frame).formatted()
    stubs = [": ".join(key) if isinstance(key, tuple) else str(key) for key in text.index]
    body = [[stub, *cells] for stub, cells in zip(stubs, text.to_numpy().tolist(), strict=True)]
    header = [str(text.index.names[0] or ""), *map(str, text.columns)]
    return "table", Sheet(None, header, body, [False] * len(body), frame.attrs.get("notes", []))


def figure_part(description: str, draw: Callable[..., Any]) -> Part:
    """A figure drawn on new axes, which no window or notebook ever shows."""
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=(4.6, 3.6), layout="constrained"), io.BytesIO()
    draw(ax=figure.add_subplot())
    figure.savefig(
        image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return "figure", (description, base64.b64encode(image.getvalue()).decode())


def render(title: str, sections: Mapping[str, list[Part]]) -> str:
    """The page."""
    return template("report.html").render(title=title, sections=sections)
