"""Keep users' text as text, in each format that would otherwise interpret it."""

import re
import unicodedata


def _greek(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.capitalize() if letter.isupper() else name}$"


_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "\n": " ",
    "−": "$-$",
    "≤": r"$\le$",
    "≥": r"$\ge$",
    "≠": r"$\ne$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "′": "$'$",
    **{mark: f"$_{digit}$" for digit, mark in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{mark: f"$^{digit}$" for digit, mark in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    "⁻": "$^-$",
    "⁺": "$^+$",
    **{letter: _greek(letter) for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"},
}


def latex_text(text: str) -> str:
    """Escape text for LaTeX."""
    return text.translate(str.maketrans(_LATEX))


def markdown_text(text: str) -> str:
    """Escape text for Markdown, inside a table or outside."""
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", text.replace("\n", " "))


def plot_text(text: object) -> str:
    """Escape text for matplotlib, which reads a pair of dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def csv_text(text: str) -> str:
    """Mark as text, with a leading apostrophe, what a spreadsheet would run as a formula."""
    negative_estimate = re.fullmatch(r"-[\d.]+(e[-+]\d+)?", text)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) and not negative_estimate else text
