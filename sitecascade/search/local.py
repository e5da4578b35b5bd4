"""Trials on the threads of this machine, through joblib."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import batched
from typing import Any

from joblib import Parallel, delayed

from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.search.evaluator import CandidateEvaluator
from sitecascade.search.scoring import score_trial
from sitecascade.search.trials import (
    BoostingRun,
    Failure,
    SplitData,
    Trial,
    TrialKey,
    TrialResults,
    plan_training,
    try_step,
)


class LocalRunner:
    """A `TrialRunner` that holds the samples of one split and one set of sampling parameters at a time."""

    def __init__(self, n_jobs: int) -> None:
        self._n_jobs = n_jobs
        self._evaluators: dict[tuple[int, SamplingParameters], CandidateEvaluator | Failure] = {}

    def run_trials(self, data: SplitData, trials: Mapping[TrialKey, Trial]) -> TrialResults:
        """Yield the result of each trial as it finishes."""
        yield from self._map_step(score_trial, {key: (data, trial) for key, trial in trials.items() if trial.trained})
        plan = plan_training(trials)
        default = SamplingParameters.from_mapping(data.base)
        # The samples in memory come first, and the default's last, since later rounds most probably need those.
        for sampling in sorted(plan, key=lambda item: ((id(data), item) not in self._evaluators, item == default)):
            key = id(data), sampling
            if key not in self._evaluators:
                self._evaluators.clear()
                self._evaluators[key] = try_step(CandidateEvaluator.prepare, data, sampling, self._n_jobs)
            # Small batches, so that an interrupted search loses little boosting.
            for runs in batched(plan[sampling], 2 * self._n_jobs, strict=False):
                yield from self._run_batch(self._evaluators[key], runs)

    def _run_batch(self, evaluator: CandidateEvaluator | Failure, runs: Sequence[BoostingRun]) -> TrialResults:
        thread_count = max(self._n_jobs // len(runs), 1)
        boosting = {index: (evaluator, run, thread_count) for index, run in enumerate(runs)}
        boosted = dict(self._map_step(CandidateEvaluator.boost_cascades, boosting))
        thread_count = max(self._n_jobs // sum(len(run.trials) for run in runs), 1)
        arguments = {
            key: (evaluator, boosted[index], trial, thread_count)
            for index, run in enumerate(runs)
            for key, trial in run.trials.items()
        }
        return self._map_step(CandidateEvaluator.run_trial, arguments)

    def _map_step[Key](self, step: Callable[..., Any], arguments: Mapping[Key, tuple]) -> Iterator[tuple[Key, Any]]:
        """Threads share the samples, and the kernels release the GIL."""

        def call_step(key: Key) -> tuple[Key, Any]:
            return key, try_step(step, *arguments[key])

        parallel = Parallel(self._n_jobs, require="sharedmem", return_as="generator_unordered")
        return parallel(delayed(call_step)(key) for key in arguments)
