"""The numbers of a journal's regression table: for each predictor, contrasts and tests."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmsplines.errors import DataError
from glmsplines.inference import estimates
from glmsplines.inference.fit import Fit
from glmsplines.inference.intervals import Method
from glmsplines.inference.settings import as_list

_MOST_BLOCKS = 12
_FIGURES = ["estimate", "std_error", "conf_low", "conf_high", "pvalue"]


class Rows(NamedTuple):
    """The values that a table shows for a predictor; `step` is set for a straight line."""

    values: list[Any]
    ref: Any
    step: float | None = None


def plan(fits: Sequence[Fit], values: Mapping[str, Any], ref: Mapping[str, Any]) -> dict[str, Rows]:
    """Choose each predictor's rows, the same for every fit that has it."""
    summaries = {n: p for fit in reversed(fits) for n, p in fit.setup.predictors.items()}
    for name in (name for name in (*values, *ref) if name not in summaries):
        fits[-1].predictor(name)
    rows = {}
    for name in dict.fromkeys(
        n for fit in fits for n, p in fit.setup.predictors.items() if p.is_drawable
    ):
        summary = summaries[name]
        origin = ref.get(name, summary.levels[0] if summary.levels else summary.typical)
        if summary.levels:
            rows[name] = Rows(
                list(dict.fromkeys([origin, *as_list(values.get(name, summary.levels))])), origin
            )
        elif name not in values and name not in ref and all(_is_line(fit, name) for fit in fits):
            step = 10.0 ** np.floor(np.log10(np.ptp(summary.quartiles)))
            rows[name] = Rows([origin + step], origin, step)
        else:
            try:
                shown = {float(v) for v in (origin, *as_list(values.get(name, summary.quartiles)))}
            except (TypeError, ValueError):
                raise DataError(f"The values and reference of {name} must be numbers.") from None
            rows[name] = Rows(sorted(shown), origin)
    return rows


def _is_line(fit: Fit, name: str) -> bool:
    own = [f for f in fit.design.layout.factors if name in f.argument.columns]
    plain = all(f.argument.is_column and f.pieces[0].power == len(f.pieces) == 1 for f in own)
    additive = fit.response.ratio or fit.response.link_name == fit.response.mean_name
    return bool(plain and (additive or not own))


def contrasts(
    fit: Fit, method: Method, rows: Mapping[str, Rows], at: Mapping[str, Any], scale: str
) -> pd.DataFrame:
    """Each value against the reference; in an interaction, for each level of the other factor."""
    tables = []
    for name in (name for name in rows if name in fit.setup.predictors):
        own, partners = rows[name], fit.design.layout.partners(name)
        choices: list[Any] = [
            as_list(at[p]) if p in at else fit.predictor(p).levels for p in partners
        ]
        if np.prod([len(choice or [0]) for choice in choices]) > _MOST_BLOCKS:
            choices = [as_list(at[p]) if p in at else None for p in partners]
        choices = [c or [fit.predictor(p).typical] for c, p in zip(choices, partners, strict=True)]
        others = {
            key: as_list(value)[0]
            for key, value in at.items()
            if key != name and key in fit.setup.predictors
        }
        for chosen in itertools.product(*choices):
            given = dict(zip(partners, chosen, strict=True))
            sides = {name: own.values}, {name: own.ref}
            found = estimates.contrast(fit, method, *sides, at={**others, **given}, scale=scale)
            keys: dict[str, Any] = {"predictor": name, "given": [tuple(given.items())] * len(found)}
            keys.update(
                value=pd.Series(own.values, dtype=object),
                reference=own.ref,
                step=own.step or np.nan,
            )
            tables.append(pd.DataFrame(keys).astype({"reference": object}).join(found[_FIGURES]))
    table = pd.concat(tables, ignore_index=True)
    table.attrs.update(quantity=found.attrs["quantity"], interval=method.label, scale=scale)
    return table


def with_tests(table: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    """Add each predictor's overall, nonlinear and interaction p-values."""
    pvalues = dict(tests["pvalue"].items())
    for kind in ("overall", "nonlinear", "interaction"):
        table[f"p_{kind}"] = [pvalues.get((name, kind), np.nan) for name in table["predictor"]]
    return table
