"""scikit-learn's conventions for parameters, seeds and unfitted estimators, without importing scikit-learn."""

import sys
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from sitecascade.core.errors import InputError, NotFittedError

type RandomState = int | np.random.RandomState | None

MAX_SEED = 2**32 - 1


def validate_range(name: str, value: Any, kind: type, low: float, high: float) -> None:
    """Raise `InputError` unless `value` is of the `kind` `Integral` or `Real`, and from `low` to `high`."""
    if not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        noun = "a whole number" if kind is Integral else "a number"
        raise InputError(f"{name} must be {noun} from {low} to {high}, not {value!r}")


def resolve_seed(random_state: RandomState) -> int:
    """Draw a seed from a `RandomState` or, for None, from the system's entropy. Return any other value unchanged."""
    if random_state is None:
        return int(np.random.default_rng().integers(MAX_SEED))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(MAX_SEED, dtype=np.int64))
    return random_state


def create_not_fitted_error(message: str) -> NotFittedError:
    """Return a `NotFittedError` that is also scikit-learn's, if the program has imported scikit-learn."""
    exceptions = sys.modules.get("sklearn.exceptions")
    return (NotFittedError if exceptions is None else _create_error_class(exceptions.NotFittedError))(message)


@cache
def _create_error_class(base: type) -> type[NotFittedError]:
    # Pickle cannot find this class by name, and joblib pickles the exceptions of its workers.
    namespace = {"__reduce__": lambda error: (create_not_fitted_error, error.args)}
    return type("NotFittedError", (NotFittedError, base), namespace)
