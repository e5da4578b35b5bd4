"""Validation of the estimators' parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from sitecascade.cascade.model.class_model import ROTATION_MODES
from sitecascade.cascade.model.tree_ensemble import MAX_DEPTH, MAX_STAGES
from sitecascade.core.errors import InputError
from sitecascade.core.fitting import MAX_SEED, validate_range
from sitecascade.features.channel_sets import CHANNEL_SETS, ChannelSet

_CHOICES: dict[str, tuple[Any, ...]] = {
    "channels": tuple(CHANNEL_SETS),
    "boosting": ("real", "discrete"),
    "turns": ("auto", *ROTATION_MODES),
    **dict.fromkeys(("paste", "motion", "perspective", "refine"), (True, False)),
}
_RANGES: dict[str, tuple[type, float, float]] = {
    "n_stages": (Integral, 1, MAX_STAGES),
    "n_samples": (Integral, 2, 10**6),
    "depth": (Integral, 1, MAX_DEPTH),
    "mining_rounds": (Integral, 0, 10),
    "random_state": (Integral, 0, MAX_SEED),
    "min_feature_size": (Real, 0, 0.9),
    "precision": (Real, 0, 1),
}
_OPTIONAL = "n_samples", "precision"


def validate_parameters(parameters: Mapping[str, Any]) -> None:
    """Raise `InputError` for the first parameter that is out of range."""
    for name, value in parameters.items():
        if name in _CHOICES and value not in _CHOICES[name]:
            raise InputError(f"{name} must be one of {', '.join(map(str, _CHOICES[name]))}, not {value!r}")
        if name in _RANGES and not (value is None and name in _OPTIONAL):
            validate_range(name, value, *_RANGES[name])


@dataclass(frozen=True)
class SamplingParameters:
    """The parameters of `CascadeDetector` that determine which samples are collected."""

    channels: str
    boosting: str
    depth: int
    mining_rounds: int
    turns: str
    paste: bool
    motion: bool
    perspective: bool
    refine: bool
    random_state: int

    @classmethod
    def from_mapping(cls, parameters: Mapping[str, Any]) -> Self:
        """Validate all `parameters`, and keep those that affect sampling."""
        validate_parameters(parameters)
        return cls(**{field.name: parameters[field.name] for field in fields(cls)})

    @property
    def channel_set(self) -> ChannelSet:
        return CHANNEL_SETS[self.channels]
