"""A trial trains and scores one candidate on one split. Trials are grouped by the work that they share."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from sitecascade.cascade.model.cascade_model import CascadeModel
from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.search.candidates import Parameters
from sitecascade.search.validation_images import ValidationImage

log = logging.getLogger(__name__)

type Metrics = dict[str, Any]


class Seeds(NamedTuple):
    """An offset to `random_state`, which changes the samples too, and a repeat of the cascade's boosting alone."""

    sampling: int = 0
    boosting: int = 0


class TrialKey(NamedTuple):
    """The indices of a candidate and a split, the fraction of the validation sample to score on, and the seeds."""

    candidate: int
    split: int
    fraction: float
    seeds: Seeds = Seeds()


class SplitData(NamedTuple):
    """One decoded split, with the settings of the search. It refers to no file, so it can be sent to a worker.

    `clips` are scored through the pipeline, and `patch_images` give the validation patches. `base` holds the
    parameters of the default candidate, and `max_sample_count` the greatest `n_samples` of any candidate.
    """

    training_set: TrainingSet
    clips: list[Dataset]
    patch_images: list[ValidationImage]
    base: Parameters
    max_sample_count: int | None
    scoring: str
    iou: float
    max_fpr: float


class TrainedCandidate(NamedTuple):
    """A model with its metrics on patches. `equals_fit` is false if its second stage is another cascade's."""

    model: CascadeModel
    metrics: Metrics
    equals_fit: bool


class Trial(NamedTuple):
    """A candidate to score on a `fraction` of the validation sample, after training it unless it is `trained`.

    A `fraction` of 0 requests the final model, which has its own second stage and is not scored.
    """

    parameters: Parameters
    boosting_seed: int
    fraction: float
    trained: TrainedCandidate | None = None


class TrialResult(NamedTuple):
    trained: TrainedCandidate
    metrics: Metrics


class Failure(NamedTuple):
    cause: str


class BoostingRun(NamedTuple):
    """One run of boosting, and the `trials` that each take its first stages."""

    min_feature_size: float
    n_samples: int | None
    seed: int
    trials: dict[TrialKey, Trial]

    @property
    def n_stages(self) -> int:
        return max(trial.parameters["n_stages"] for trial in self.trials.values())


type TrialResults = Iterator[tuple[TrialKey, TrialResult | Failure]]


class TrialRunner(Protocol):
    """Runs trials, and keeps the latest samples for later calls."""

    def run_trials(self, data: SplitData, trials: Mapping[TrialKey, Trial]) -> TrialResults:
        """Yield the result of each trial as it finishes."""


def plan_training(trials: Mapping[TrialKey, Trial]) -> dict[SamplingParameters, list[BoostingRun]]:
    """Group the untrained `trials` by boosting run, and the runs by the samples that they share."""
    plan: dict[SamplingParameters, dict[tuple, BoostingRun]] = {}
    for key, trial in trials.items():
        if trial.trained is None:
            runs = plan.setdefault(SamplingParameters.from_mapping(trial.parameters), {})
            settings = trial.parameters["min_feature_size"], trial.parameters["n_samples"], trial.boosting_seed
            runs.setdefault(settings, BoostingRun(*settings, {})).trials[key] = trial
    return {sampling: list(runs.values()) for sampling, runs in plan.items()}


def try_step[Result](step: Callable[..., Result], *arguments: Any) -> Result | Failure:
    """Return the result of `step`, its failure, or the failure of an earlier step that is among the `arguments`."""
    if failures := [argument for argument in arguments if isinstance(argument, Failure)]:
        return failures[0]
    try:
        return step(*arguments)
    except Exception as error:
        log.debug("a step of the search failed", exc_info=True)
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Failure(" ".join(cause.split()))
