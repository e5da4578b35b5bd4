"""The trials of a search: which are finished, which have failed, and running the others."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.model.cascade_model import CascadeModel
from sitecascade.cascade.parameters import SamplingParameters, validate_parameters
from sitecascade.cascade.training.trainer import Progress
from sitecascade.core.errors import InputError
from sitecascade.search.bootstrap import estimate_score
from sitecascade.search.candidates import Parameters
from sitecascade.search.checkpoint import Checkpoint
from sitecascade.search.selection import CandidateScore, Round, promote_candidates
from sitecascade.search.trials import (
    Failure,
    Metrics,
    Seeds,
    SplitData,
    TrainedCandidate,
    Trial,
    TrialKey,
    TrialResult,
    TrialRunner,
    try_step,
)

log = logging.getLogger(__name__)

_SEED_MODULUS = 2**32


class RoundResult(NamedTuple):
    """For each candidate that finished a round: its score, and its metrics by split and then by seed."""

    scores: dict[int, CandidateScore]
    metrics: dict[int, list[list[Metrics]]]


class SearchState:
    """Runs the rounds of a search. `errors` holds the cause for each candidate that has failed."""

    def __init__(self, candidates: Sequence[Parameters], split_count: int, scoring: str, progress: Progress) -> None:
        self._candidates = candidates
        self._split_count = split_count
        self._scoring = scoring
        self._progress = progress
        self._checkpoint: Checkpoint | None = None
        self._finished: dict[TrialKey, Metrics] = {}
        self._trained: dict[tuple[int, int, Seeds], TrainedCandidate] = {}
        self._splits: dict[int, SplitData] = {}
        checks = [try_step(validate_parameters, candidate) for candidate in candidates]
        self.errors = {index: result.cause for index, result in enumerate(checks) if isinstance(result, Failure)}

    def attach_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Take over the trials of `checkpoint`, and add new ones to it."""
        self._checkpoint = checkpoint
        self._finished = dict(checkpoint.finished)
        if self._finished:
            log.info("resuming: %d trials are finished", len(self._finished))

    def run_rounds(
        self,
        rounds: Sequence[Round],
        default_index: int | None,
        runner: TrialRunner,
        load_split: Callable[[int], SplitData],
    ) -> list[RoundResult]:
        """Run each round on the candidates that the previous one promotes."""
        results: list[RoundResult] = []
        indices = [index for index in range(len(self._candidates)) if index not in self.errors]
        for number, (candidate_count, fraction, seed_count) in enumerate(rounds, 1):
            if results:
                indices = promote_candidates(results[-1].scores, default_index, candidate_count)
                self._trained = {key: trained for key, trained in self._trained.items() if key[0] in indices}
            seeds = self._choose_seeds(indices, seed_count)
            keys = [
                TrialKey(index, split, fraction, item)
                for split in range(self._split_count)
                for item in seeds
                for index in indices
            ]
            self._run_trials(keys, runner, load_split, f"round {number} of {len(rounds)}")
            results.append(self.summarise_round(indices, fraction, seeds))
        return results

    def summarise_round(self, indices: Sequence[int], fraction: float, seeds: Sequence[Seeds]) -> RoundResult:
        """Collect the finished trials of the candidates at `indices`. Raises `InputError` if all have failed."""
        metrics = {
            index: [
                [self._finished[TrialKey(index, split, fraction, item)] for item in seeds]
                for split in range(self._split_count)
            ]
            for index in indices
            if index not in self.errors
        }
        if not metrics:
            raise InputError(f"every candidate failed: {self.errors[min(self.errors)]}")
        return RoundResult({index: self._score_candidate(runs) for index, runs in metrics.items()}, metrics)

    def train_final_model(self, index: int, runner: TrialRunner) -> CascadeModel | None:
        """Return the model that `fit` would give for a candidate, or None if no work can be reused for it."""
        if self._split_count > 1 or not self._splits:
            return None
        trained = self._trained.get((index, 0, Seeds()))
        if trained is None or not trained.equals_fit:
            trials = {TrialKey(index, 0, 0.0): Trial(self._candidates[index], 0, 0.0)}
            ((_, result),) = runner.run_trials(self._splits[0], trials)
            trained = None if isinstance(result, Failure) else result.trained
        return trained.model if trained else None

    def log_failures(self) -> None:
        """Log one warning for each cause."""
        for cause, count in Counter(self.errors.values()).items():
            log.warning("%d of %d candidates failed: %s", count, len(self._candidates), cause)

    def _choose_seeds(self, indices: Sequence[int], count: int) -> list[Seeds]:
        """Candidates that share their samples and second stage differ only in boosting, so only that is repeated."""
        samplings = {SamplingParameters.from_mapping(self._candidates[index]) for index in indices}
        shares_second_stage = len(samplings) == 1 and samplings.pop().refine
        return [Seeds(boosting=seed) if shares_second_stage else Seeds(sampling=seed) for seed in range(count)]

    def _run_trials(
        self, keys: list[TrialKey], runner: TrialRunner, load_split: Callable[[int], SplitData], step_name: str
    ) -> None:
        def is_pending(key: TrialKey) -> bool:
            influences = self._finished.get(key, {}).get("influences", ())
            return key.candidate not in self.errors and self._scoring not in influences

        for split in range(self._split_count):
            if trials := {key: self._create_trial(key) for key in keys if key.split == split and is_pending(key)}:
                if split not in self._splits:
                    self._splits[split] = load_split(split)
                done_count = len(keys) - sum(map(is_pending, keys))
                for count, (key, result) in enumerate(runner.run_trials(self._splits[split], trials), done_count + 1):
                    self._add_result(key, result)
                    self._progress(step_name, count, len(keys))

    def _create_trial(self, key: TrialKey) -> Trial:
        parameters = self._candidates[key.candidate]
        random_state = (parameters["random_state"] + key.seeds.sampling) % _SEED_MODULUS
        trained = self._trained.get((key.candidate, key.split, key.seeds))
        return Trial(parameters | {"random_state": random_state}, key.seeds.boosting, key.fraction, trained)

    def _add_result(self, key: TrialKey, result: TrialResult | Failure) -> None:
        if isinstance(result, Failure):
            self.errors[key.candidate] = result.cause
            return
        self._finished[key] = result.metrics
        self._trained[key.candidate, key.split, key.seeds] = result.trained
        if self._checkpoint:
            self._checkpoint.add_trial(key, result.metrics)

    def _score_candidate(self, runs: list[list[Metrics]]) -> CandidateScore:
        def collect_values(name: str) -> np.ndarray:
            return np.array([[metrics[name] for metrics in by_seed] for by_seed in runs])

        influences = [
            np.array([metrics["influences"].get(self._scoring, [np.nan]) for metrics in by_seed]) for by_seed in runs
        ]
        ap, tpr, trees, work = (
            float(collect_values(name).mean()) for name in ("ap", "tpr", "trees_per_window", "work")
        )
        return CandidateScore(estimate_score(collect_values(self._scoring), influences), work, (ap, tpr, -trees))
