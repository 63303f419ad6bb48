"""The package's errors, and the wording that their messages share."""

import difflib
import numbers
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any


class GLMSplinesError(ValueError):
    """Base of every error that glmsplines raises about its input."""


class FormulaError(GLMSplinesError):
    """The formula, or a term in it, cannot be used as written."""


class DataError(GLMSplinesError):
    """The data do not suit the model."""


class SeparationError(GLMSplinesError):
    """Some terms predict the outcome perfectly, so their estimates are infinite."""


class ConvergenceError(GLMSplinesError):
    """The solver did not reach an optimum."""


class InferenceError(GLMSplinesError):
    """The test or interval asked for is not valid for this fit."""


def listing(values: Iterable[Any], most: int = 6) -> str:
    """Show the first few values, text in quotes."""
    first = list(islice(values, most + 1))
    shown = [repr(str(value)) if isinstance(value, str) else str(value) for value in first[:most]]
    return ", ".join(shown) + (", …" if len(first) > most else "")


def suggestion(word: Any, known: Iterable[Any]) -> str:
    """Name the known word nearest to a misspelt one, or else list the known words."""
    folded = {str(name).casefold(): str(name) for name in known}
    near = difflib.get_close_matches(str(word).casefold(), folded, n=1)
    if near:
        return f"Did you mean {folded[near[0]]!r}?"
    return f"Choose from {listing(folded.values(), 15)}." if folded else "There are none."


def check_choice(
    name: str, value: Any, choices: Collection[str], error: type[ValueError] = GLMSplinesError
) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise error(f"{name}={value!r} is not known. Choose from {listing(choices, 20)}.")
    return value


def check_count(
    name: str, value: Any, low: int, high: int, error: type[ValueError] = GLMSplinesError
) -> int:
    """Return `value` if it is a whole number from `low` to `high`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value == int(value)):
        raise error(f"{name} must be a whole number from {low} to {high:,}; found {value!r}.")
    return int(value)


def refuse_keywords(unknown: Collection[str]) -> None:
    """Raise for keywords that were passed on from a user's call and that nothing took."""
    if unknown:
        raise TypeError(f"Got an unexpected keyword argument {listing(unknown)}.")


def check_alpha(alpha: Any) -> float:
    """Return `alpha` if it is a significance level."""
    if not (isinstance(alpha, numbers.Real) and 0 < float(alpha) < 1):
        raise GLMSplinesError(
            f"alpha must lie between 0 and 1, as 0.05 does for a 95% interval; found {alpha!r}."
        )
    return float(alpha)
