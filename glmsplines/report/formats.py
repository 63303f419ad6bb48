"""Write a table of text cells as plain text, Markdown, HTML, LaTeX, CSV, Word or Excel."""

import functools
import importlib
import itertools
import re
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from glmsplines.escaping import csv_text, latex_text, markdown_text


class Sheet(NamedTuple):
    """A table ready to print. The first column is the stubs; `spanners` name the models."""

    spanners: list[str] | None
    header: list[str]
    body: list[list[str]]
    indented: list[bool]
    notes: list[str]

    @property
    def flat_header(self) -> list[str]:
        """The header as one row."""
        pairs = zip(self.spanners or [""] * len(self.header), self.header, strict=True)
        return [f"{model}: {name}" if model else name for model, name in pairs]

    @property
    def spans(self) -> list[tuple[str, int, int]]:
        """Each model's name, first column and number of columns."""
        runs = itertools.groupby(enumerate(self.spanners or []), key=lambda pair: pair[1])
        return [
            (name, cells[0][0], len(cells)) for name, run in runs if (cells := list(run)) and name
        ]

    def rows(self, escape: Callable[[str], str], indent: str) -> list[list[str]]:
        """The body, escaped, with the stubs of a block's rows indented."""
        pairs = zip(self.body, self.indented, strict=True)
        return [[indent * inner + escape(row[0]), *map(escape, row[1:])] for row, inner in pairs]


def _tabulated(rows: list[list[str]], header: list[str], style: str) -> str:
    from tabulate import tabulate

    align = ["left"] + ["right"] * (len(header) - 1)
    return tabulate(
        rows, header, style, colalign=align, disable_numparse=True, preserve_whitespace=True
    )


def text(sheet: Sheet) -> str:
    """Plain text."""
    header = (
        [name.replace(": ", "\n", 1) for name in sheet.flat_header]
        if sheet.spanners
        else sheet.header
    )
    table = _tabulated(sheet.rows(str, "  "), header, "simple")
    width = max(len(table.splitlines()[0]), 72)
    return "\n".join([table, "", *(textwrap.fill(note, width) for note in sheet.notes)])


def markdown(sheet: Sheet) -> str:
    """A pipe table, with a paragraph for each note."""
    header = [markdown_text(name) for name in sheet.flat_header]
    table = _tabulated(sheet.rows(markdown_text, "&emsp;"), header, "pipe")
    return "\n\n".join([table, *map(markdown_text, sheet.notes)]) + "\n"


@functools.cache
def template(name: str) -> Any:
    """One of the package's HTML templates, which escape everything put into them."""
    import jinja2

    loader = jinja2.PackageLoader("glmsplines.report")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return pages.get_template(name)


def html(sheet: Sheet) -> str:
    """An HTML table that carries its own style."""
    return template("table.html").render(sheet=sheet)


def latex(sheet: Sheet) -> str:
    """A booktabs tabular, followed by the notes."""
    # Braces keep a stub's leading * or [ from being read as part of the line break before it.
    frame = pd.DataFrame(sheet.rows(lambda cell: f"{{{latex_text(cell)}}}" * bool(cell), r"\quad "))
    header, spanners = ([*map(latex_text, level or ())] for level in (sheet.header, sheet.spanners))
    frame.columns = pd.MultiIndex.from_arrays([spanners, header]) if spanners else header
    align = "l" + "r" * (len(sheet.header) - 1)
    table = frame.style.hide().to_latex(column_format=align, hrules=True, multicol_align="c")
    notes = "\\par\n".join(map(latex_text, sheet.notes))
    return (
        f"{table}\n{{\\footnotesize\\setlength{{\\parindent}}{{0pt}}\\smallskip\n{notes}\\par}}\n"
    )


def csv(sheet: Sheet) -> str:
    """Comma-separated cells, then a row for each note."""
    blanks = [""] * (len(sheet.header) - 1)
    rows = [*sheet.rows(csv_text, ""), *([csv_text(note), *blanks] for note in sheet.notes)]
    frame = pd.DataFrame(rows, columns=[csv_text(name) for name in sheet.flat_header])
    return frame.to_csv(index=False, lineterminator="\n")


def _office(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ImportError(
            "Word and Excel files need glmsplines' office extra: pip install python-docx openpyxl"
        ) from None


def _xml_text(cell: str) -> str:
    """XML cannot hold control characters."""
    return re.sub(r"[\x00-\x1f]", " ", cell)


def word(sheet: Sheet, path: Path) -> None:
    """A document with one table, ruled above, below and under its header."""
    docx = _office("docx")
    points, document = docx.shared.Pt, docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    normal, section = document.styles["Normal"], document.sections[0]
    normal.font.name, normal.font.size = "Times New Roman", points(10)
    normal.paragraph_format.space_after = normal.paragraph_format.space_before = points(1.5)
    section.left_margin = section.right_margin = points(60)
    if len(sheet.header) > 5:
        section.orientation = docx.enum.section.WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
    heads = [[""] * len(sheet.header)] * bool(sheet.spanners) + [sheet.header]
    rows = heads + sheet.body
    table = document.add_table(len(rows), len(sheet.header))
    table.autofit = False
    lengths = [min(max(len(row[j]) for row in rows), 34) + 3 for j in range(len(sheet.header))]
    room = section.page_width - section.left_margin - section.right_margin
    for column, length in zip(table.columns, lengths, strict=True):
        column.width = int(room * length / sum(lengths))

    def rule(cell: Any, side: str) -> None:
        properties, names = cell._tc.get_or_add_tcPr(), docx.oxml.ns.nsdecls("w")
        if (borders := properties.find(docx.oxml.ns.qn("w:tcBorders"))) is None:
            properties.append(borders := docx.oxml.parse_xml(f"<w:tcBorders {names}/>"))
        borders.append(docx.oxml.parse_xml(f'<w:{side} {names} w:val="single" w:sz="6"/>'))

    inner = [False] * len(heads) + sheet.indented
    for i, (row, texts) in enumerate(zip(table.rows, rows, strict=True)):
        for j, (cell, value) in enumerate(zip(row.cells, texts, strict=True)):
            cell.width, paragraph = table.columns[j].width, cell.paragraphs[0]
            if value:  # An empty run would survive a merge as a blank line.
                paragraph.add_run(_xml_text(value)).bold = i < len(heads)
            paragraph.alignment = 2 if j else 0
            paragraph.paragraph_format.left_indent = points(10 * (inner[i] and not j))
            for side in ["top"] * (i == 0) + ["bottom"] * (i in (len(heads) - 1, len(rows) - 1)):
                rule(cell, side)
    for name, first, count in sheet.spans:
        cell = table.cell(0, first).merge(table.cell(0, first + count - 1))
        cell.paragraphs[0].add_run(_xml_text(name)).bold, cell.paragraphs[0].alignment = True, 1
        rule(cell, "bottom")
    for note in sheet.notes:
        document.add_paragraph().add_run(_xml_text(note)).font.size = points(8.5)
    document.save(path)


def excel(sheet: Sheet, numbers: pd.DataFrame, path: Path) -> None:
    """A workbook with the table on one sheet and its numbers on another."""
    openpyxl = _office("openpyxl")
    styles, book = openpyxl.styles, openpyxl.Workbook()
    book.active.title = "Table"
    plain = (
        numbers.astype(object)
        .where(numbers.notna(), None)
        .replace({float("inf"): "inf", float("-inf"): "-inf"})
    )
    pages = [
        (book.active, [sheet.flat_header, *sheet.body], sheet.notes),
        (book.create_sheet("Numbers"), [list(numbers), *plain.to_numpy().tolist()], []),
    ]
    for page, rows, notes in pages:
        for row in [*rows, [], *([note] for note in notes)]:
            page.append(
                [v if v is None or isinstance(v, int | float) else _xml_text(str(v)) for v in row]
            )
        for column in page.columns:
            widest = max(len(str(cell.value or "")) for cell in column[: len(rows)])
            page.column_dimensions[column[0].column_letter].width = min(widest, 50) + 3
            column[0].font = styles.Font(bold=True)
            for cell in (cell for cell in column if isinstance(cell.value, str)):
                cell.data_type = "s"  # Otherwise a leading = would make it a formula.
    for row, inner in zip(book.active.iter_rows(), [False, *sheet.indented], strict=False):
        row[0].alignment = styles.Alignment(indent=int(inner), horizontal="left")
        for cell in row[1:]:
            cell.alignment = styles.Alignment(horizontal="right")
    book.save(path)
