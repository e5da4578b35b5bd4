"""Trials on a Dask cluster. Workers receive pixels and return models and metrics, so they need no shared disk."""

import logging
from collections.abc import Mapping
from concurrent.futures import CancelledError
from functools import partial

import distributed

from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.core.errors import InputError
from sitecascade.search.evaluator import CandidateEvaluator
from sitecascade.search.scoring import score_trial
from sitecascade.search.trials import Failure, SplitData, Trial, TrialKey, TrialResults, plan_training, try_step

log = logging.getLogger(__name__)

_MAX_FAILED_ATTEMPTS = 3  # consecutive submissions that finish no trial
_WORKER_TIMEOUT_SECONDS = 60


class RemoteRunner:
    """A `TrialRunner` that keeps the current split, and the samples of the default candidate, on the cluster."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._scattered: dict[int, distributed.Future] = {}
        self._evaluators: dict[SamplingParameters, distributed.Future] = {}

    def run_trials(self, data: SplitData, trials: Mapping[TrialKey, Trial]) -> TrialResults:
        """Yield the result of each trial as it finishes.

        The scheduler repeats the tasks of a lost worker, but cannot restore the images that were sent to it.
        """
        pending = dict(trials)
        failed_attempt_count = 0
        while pending:
            if failed_attempt_count == _MAX_FAILED_ATTEMPTS:
                raise InputError(f"the Dask cluster lost the images {_MAX_FAILED_ATTEMPTS} times in a row")
            failed_attempt_count += 1
            for key, result in self._collect_results(data, pending):
                failed_attempt_count = 0
                del pending[key]
                yield key, result
            if pending:
                log.info("the Dask cluster has lost a part of the work; sending the images again")
                self._scattered.clear()

    def _collect_results(self, data: SplitData, trials: Mapping[TrialKey, Trial]) -> TrialResults:
        """Yield the results of the trials that are not cancelled."""
        if self._client.status != "running":
            raise InputError("the connection to the Dask scheduler is lost")
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler has had no workers for {_WORKER_TIMEOUT_SECONDS} s") from None
        try:
            keys = self._submit_trials(data, trials)
        except CancelledError, OSError:  # the worker died while it received the images
            return
        for future in distributed.as_completed(keys, loop=self._client.loop):
            try:
                result = future.result()
            except CancelledError:
                continue
            except distributed.KilledWorker:
                result = Failure("every Dask worker that ran it died, perhaps for lack of memory")
            yield keys.pop(future), result

    def _submit_trials(self, data: SplitData, trials: Mapping[TrialKey, Trial]) -> dict[distributed.Future, TrialKey]:
        if id(data) not in self._scattered:
            self._evaluators.clear()
            self._scattered = {id(data): self._client.scatter([data], hash=False)[0]}
        scattered = self._scattered[id(data)]
        submit = partial(self._client.submit, try_step, pure=False)
        keys = {submit(score_trial, scattered, trial): key for key, trial in trials.items() if trial.trained}
        for sampling, runs in plan_training(trials).items():
            evaluator = self._evaluators.get(sampling) or submit(CandidateEvaluator.prepare, scattered, sampling, 1)
            if sampling == SamplingParameters.from_mapping(data.base):
                self._evaluators[sampling] = evaluator
            for run in runs:
                boosted = submit(CandidateEvaluator.boost_cascades, evaluator, run, 1)
                for key, trial in run.trials.items():
                    keys[submit(CandidateEvaluator.run_trial, evaluator, boosted, trial, 1)] = key
        return keys
