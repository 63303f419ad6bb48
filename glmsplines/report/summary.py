"""A statsmodels summary in which users' labels stay text."""

import html

from statsmodels.iolib.summary import Summary

from glmsplines.escaping import latex_text


class TextSafeSummary(Summary):
    """Statsmodels writes labels into HTML and LaTeX as they are; this escapes them."""

    def as_html(self) -> str:
        """The summary as preformatted text."""
        return f"<pre>{html.escape(self.as_text())}</pre>"

    def as_latex(self) -> str:
        """The summary as LaTeX tables."""
        parts = []
        for table in self.tables:
            rows = (" & ".join(latex_text(str(cell.data).strip()) for cell in row) for row in table)
            columns = "l" + "r" * (len(table[0]) - 1)
            body = "".join(f"{{}}{row} \\\\\n" for row in rows)
            parts.append(
                f"\\begin{{tabular}}{{{columns}}}\n\\hline\n{body}\\hline\n\\end{{tabular}}"
            )
        return "\n\n".join([*parts, *map(latex_text, (self.extra_txt or "").splitlines())])
