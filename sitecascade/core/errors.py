"""Errors that name a cause the user can act on."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message is one line that names the cause."""


class NotFittedError(InputError, AttributeError):
    """An estimator is used before `fit`. As in scikit-learn, `hasattr` is False for its fitted attributes."""
