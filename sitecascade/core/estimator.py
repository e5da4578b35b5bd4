"""The parameter interface of scikit-learn estimators, without importing scikit-learn."""

import inspect
from typing import Any, Self

from sitecascade.core.errors import InputError


class Estimator:
    """Base of classes whose constructor only stores its keyword parameters."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters by name."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, /, **parameters: Any) -> Self:
        """Set `parameters` for the next `fit`, and return the estimator."""
        current = self.get_params()
        for name, value in parameters.items():
            if name not in current:
                raise InputError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(current)}")
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = (f"{name}={value!r}" for name, value in self.get_params().items() if value != defaults[name].default)
        return f"{type(self).__name__}({', '.join(changed)})"
