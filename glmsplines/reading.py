"""Read a user's data file with pandas, and refuse one that was evidently not read as meant."""

import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from glmsplines.errors import DataError, listing

# Pandas would also take "None" and "null" for missing, and they are ordinary labels.
_MISSING = ["", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "#N/A", "<NA>"]
_SEPARATORS = {";": "';'", "\t": "tab", "|": "'|'", ",": "','"}
_SUMMARY = re.compile(r"\s*((grand|sub) ?)?(totals?|sum|mean|average)\s*:?\s*", re.IGNORECASE)
_SAS_ZERO = 16.0**-65  # What pandas reads for a zero in a SAS transport file.
_LAYOUT = (
    "If the columns are not separated by commas, pass --sep; if title rows come before the header, "
    "--skiprows."
)


def read_table(
    path: Path,
    *,
    sep: str | None = None,
    decimal: str = ".",
    encoding: str | None = None,
    skiprows: int = 0,
    sheet: str | None = None,
    missing: list[str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata or SAS file, as its name implies."""
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    cells: dict[str, Any] = {"skiprows": skiprows, "decimal": decimal, "keep_default_na": False}
    cells["na_values"] = _MISSING + (missing or [])
    try:
        if suffix == ".parquet":
            return pd.read_parquet(path)
        if suffix == ".dta":
            return pd.read_stata(path)
        if suffix == ".sas7bdat":
            return pd.read_sas(path, encoding=encoding or "infer")
        if suffix == ".xpt":
            return pd.read_sas(path, encoding=encoding or "utf-8").replace(_SAS_ZERO, 0.0)
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            read = partial(pd.read_excel, path, sheet or 0, **cells)
        else:
            default = "\t" if {".tsv", ".tab"} & set(map(str.lower, path.suffixes)) else ","
            sep = {"tab": "\t", r"\t": "\t", None: default}.get(sep, sep)
            cells.update(
                encoding=encoding, index_col=False, skipinitialspace=True, low_memory=False
            )
            read = partial(pd.read_csv, path, sep=sep, **cells)
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame, header = read(), read(header=None, nrows=1, dtype=str)
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not {encoding or 'UTF-8'} text ({error}). Pass --encoding, such as "
            "cp1252 or utf-16."
        ) from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise DataError(
            f"The rows of {path.name} do not line up with its header ({str(error).strip()}). "
            f"{_LAYOUT} For decimal commas, add --decimal ','."
        ) from None
    except Exception as error:  # Each format's reader has errors of its own.
        raise DataError(f"Cannot read {path.name}: {error}") from None
    return _checked(frame.dropna(how="all"), header, decimal)


def _checked(frame: pd.DataFrame, header: pd.DataFrame, decimal: str) -> pd.DataFrame:
    names = pd.Series(header.to_numpy().ravel()).dropna().astype(str).str.strip()
    if len(names) < 2:
        found = [shown for mark, shown in _SEPARATORS.items() if mark in "".join(names)]
        advice = f"If the file is separated by {found[0]}, pass --sep {found[0]}. " if found else ""
        raise DataError(f"The header has only the name {listing(names)}. {advice}{_LAYOUT}")
    if frame.empty:
        raise DataError("The file has a header but no rows.")
    # A repeated name keeps its spelling, so that using it is an error and not a silent choice.
    renamed = dict(zip(frame.columns[names.index], names, strict=True))
    frame = frame.rename(columns=renamed)
    for name, column in frame.select_dtypes(exclude=["number", "bool", "datetime"]).items():
        text = column.dropna().astype(str)
        if (
            frame.index[-1] in text.index
            and _SUMMARY.fullmatch(text.iloc[-1])
            and (text == text.iloc[-1]).sum() == 1
        ):
            raise DataError(
                f"The last row holds {text.iloc[-1]!r} under {name!r}. Delete that summary row."
            )
        if (
            decimal != "."
            and text.str.fullmatch(r"[-+]?[\d.]+").all()
            and text.str.contains(".", regex=False).any()
        ):
            raise DataError(
                f"Column {name!r} holds points ({listing(v for v in text if '.' in v)}) although "
                f"--decimal is {decimal!r}. Remove thousands separators, or drop --decimal."
            )
    return frame
