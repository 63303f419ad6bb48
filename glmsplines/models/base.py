"""What the four model classes share."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from glmsplines.arrays import Array
from glmsplines.design.setup import Setup
from glmsplines.errors import FormulaError, InferenceError
from glmsplines.inference.fit import Engine, Fit
from glmsplines.solver.newton import Solution
from glmsplines.solver.problem import Problem


def caller_variables() -> Mapping[str, Any]:
    """The variables of the nearest caller outside this package."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("glmsplines."):
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)


def refuse_shaped_terms(setup: Setup, model: str) -> None:
    """Refuse terms that need a constraint or a penalty, which only a GLM's fit has."""
    for factor in setup.design.splines:
        if factor.basis.direction or factor.basis.penalised:
            raise FormulaError(
                f"{factor.name}: monotone and penalised terms work in glm(), not in {model}. Use a "
                "plain rcs() term."
            )


def traced(problem: Problem, start: Array, **options: Any) -> tuple[Solution, list[Array]]:
    """Solve from one start; also return the value and coefficients at each point visited."""
    path: list[Array] = []

    def watch(coef: Array, value: Array) -> None:
        path.append(np.append(value, coef))

    found = problem.solve(start[None], watch=watch, **options)
    watch(found.coef, found.value)
    return found, path


class Delegating:
    """Finds an attribute that it lacks on `_stock`, the statsmodels object for the same data.

    Statsmodels' constructors cost more than our fits, so they run only when something needs them.
    """

    _stock: Any

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("__", "_repr_", "_ipython_")) or name in ("_stock", "_engine", "_fit"):
            raise AttributeError(name)
        try:
            return getattr(self._stock, name)
        except InferenceError as error:
            raise AttributeError(f"{name}: {error}") from None
        except AttributeError as error:
            if error.name != name:
                raise
            advice = " For results, call .fit() first." * isinstance(self, SplineModel)
            message = f"{type(self).__name__} has no attribute {name!r}.{advice}"
            raise AttributeError(message, name=name, obj=self) from None


class SplineModel(Delegating):
    """An unfitted model. Subclasses add `fit`, and build statsmodels' model in `_build_stock`."""

    _kind: ClassVar[str]
    _engine_class: ClassVar[type[Engine]]

    def __init__(self, engine: Engine, *, robust: bool = False) -> None:
        self._engine: Any = engine
        self._robust = robust  # Whether this is the `model` of results with a sandwich covariance.
        self.formula = engine.setup.formula

    @property
    def exog_names(self) -> list[str]:
        """Names of the coefficients."""
        return self._engine.setup.design.names

    @property
    def endog_names(self) -> str:
        """The left-hand side of the formula."""
        return self._engine.setup.outcome

    @property
    def endog(self) -> Array | None:
        """The outcome; None once the data are removed."""
        rows = self._engine.setup.rows
        return None if rows is None else rows.extras["y"]

    @cached_property
    def exog(self) -> Array | None:
        """The design matrix; None once the data are removed."""
        setup = self._engine.setup
        return (
            None if setup.rows is None else setup.design.raw_rows(setup.rows.columns, setup.n_rows)
        )

    @cached_property
    def _stock(self) -> Any:
        setup, stock = self._engine.setup, self._new_stock()
        stock.data.model_spec = setup.design.layout.info
        stock.data.frame = pd.DataFrame(setup.sample.columns, setup.sample.index)
        return stock

    def _new_stock(self) -> Any:
        index = self._engine.setup.sample.index
        endog = pd.Series(self.endog, index, name=self.endog_names)
        exog = pd.DataFrame(self.exog, index, self.exog_names, copy=False)
        with warnings.catch_warnings(action="ignore"):
            return self._build_stock(endog, exog)

    def _build_stock(self, endog: pd.Series, exog: pd.DataFrame) -> Any:
        raise NotImplementedError

    def _results(self, fit: Fit) -> Any:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        from glmsplines.saving import model_state, restore

        return restore, (model_state(self, with_rows=True),)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.formula}>"
