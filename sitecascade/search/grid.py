"""The public interface of the grid search."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np

from sitecascade import __version__
from sitecascade.cascade.detector import CascadeDetector
from sitecascade.cascade.model.size_prior import MIN_SCALE_PIXELS, compute_scales
from sitecascade.cascade.parameters import validate_parameters
from sitecascade.cascade.training.images import TrainingSet
from sitecascade.cascade.training.trainer import Progress
from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.core.estimator import Estimator
from sitecascade.core.files import PathLike
from sitecascade.core.parallel import resolve_job_count
from sitecascade.evaluation.evaluate import evaluate
from sitecascade.metrics.scores import Scores
from sitecascade.search.candidates import Grid, Parameters, expand_grid, include_default, to_builtin
from sitecascade.search.checkpoint import MODEL_NAME, RELEASE_KEY, TABLE_NAME, Checkpoint, compute_fingerprint
from sitecascade.search.clips import load_clips
from sitecascade.search.conclusion import format_conclusion, format_edge_note, format_score_name
from sitecascade.search.folds import Split, split_into_folds
from sitecascade.search.local import LocalRunner
from sitecascade.search.results import build_cv_results, write_table
from sitecascade.search.scoring import SCORINGS, TRACKING_SCORINGS, create_fitted_detector, has_track_ids
from sitecascade.search.selection import choose_candidate, plan_rounds
from sitecascade.search.state import RoundResult, SearchState
from sitecascade.search.trials import Seeds, SplitData, TrialRunner
from sitecascade.search.validation_images import load_validation_images, match_classes

log = logging.getLogger(__name__)

_MIN_SCALE_QUANTILE = 0.02


class GridSearch(Estimator):
    """Compare combinations of `CascadeDetector` parameters with the default, and choose the cheapest good one.

    Parameters
    ----------
    estimator : CascadeDetector
        The default candidate, which is always scored. It also gives the parameters that the grid does not set.
    param_grid : dict of lists, or a list of such dicts
    scoring : {"ap", "tpr", "mota", "idf1", "hota"}
        Detection AP or a tracking metric at `iou`, or the worker paper's true positive rate on patches at `max_fpr`.
    iou, max_fpr : float
    cv : int
        The number of folds, if `fit` gets no validation set.
    n_pictures : int, optional
        The number of validation images of each split to score on; by default up to 400 images or 120 frames.
    n_seeds : int
        The number of training runs of each finalist. With folds, each fold is one run instead.
    halving : bool
        Eliminate candidates on a part of the validation images. If false, every candidate is scored on all of them.
    folder : path, optional
        The output directory for `results.csv`, `best.npz` and a checkpoint from which the same search resumes.
    n_jobs : int, optional
        The number of threads; by default every CPU that the process may use.
    scheduler : str, optional
        The address of a Dask scheduler whose workers run the trials.

    Attributes
    ----------
    cv_results_, n_splits_
        As in scikit-learn, with intervals, counted work, and the `error` of a failed candidate.
    best_index_, best_params_, best_score_
        Those of the chosen candidate: the cheapest that is not significantly worse than the highest-scoring one.
    best_estimator_ : CascadeDetector
        What `fit(data)` gives with `best_params_`; it is never trained on the validation set.
    score_name_ : str
        The label of the metric, such as "AP50".
    conclusion_ : str
        One sentence that states whether tuning helped.
    edge_note_ : str or None
        Advice to extend the grid, if the chosen candidate lies on its edge.
    test_scores_, default_test_scores_ : Scores or None
        The results of `evaluate` on the test set, for the chosen and the default candidate.

    Examples
    --------
    >>> search = GridSearch(CascadeDetector(), {"n_stages": [32, 64, 256]})
    >>> search.fit(train, validation, test=test).conclusion_  # doctest: +SKIP
    """

    def __init__(
        self,
        estimator: CascadeDetector,
        param_grid: Grid,
        *,
        scoring: str = "ap",
        iou: float = 0.5,
        max_fpr: float = 0.001,
        cv: int = 3,
        n_pictures: int | None = None,
        n_seeds: int = 3,
        halving: bool = True,
        folder: PathLike | None = None,
        n_jobs: int | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.scoring = scoring
        self.iou = iou
        self.max_fpr = max_fpr
        self.cv = cv
        self.n_pictures = n_pictures
        self.n_seeds = n_seeds
        self.halving = halving
        self.folder = folder
        self.n_jobs = n_jobs
        self.scheduler = scheduler

    def fit(
        self,
        data: Dataset | Sequence[Dataset],
        validation: Dataset | Sequence[Dataset] | None = None,
        progress: Progress | None = None,
        *,
        test: Dataset | None = None,
    ) -> Self:
        """Train the candidates on `data`, and compare them on `validation` or else on folds of `data`.

        Parameters
        ----------
        data, validation : Dataset or sequence of Dataset
        progress : callable, optional
            Receives the name of a step, the finished count and the total.
        test : Dataset, optional
            Scored once, after the choice. It may share no image with the other sets.
        """
        self._validate_settings()
        sets = _to_list(data)
        progress = progress or (lambda *_: None)
        base = self._get_base_parameters()
        grid = expand_grid(self.param_grid, base)
        splits = split_into_folds(sets, self.cv) if validation is None else [Split(sets, _to_list(validation))]
        self._validate_splits(splits, test)
        candidates, default_index = include_default(grid, base)
        state = SearchState([base | candidate for candidate in candidates], len(splits), self.scoring, progress)
        if all(index in state.errors for index in range(len(grid))):
            raise InputError(f"every candidate failed: {state.errors[0]}")
        self.n_splits_ = len(splits)

        with self._open_runner() as runner:
            checkpoint = None
            if self.folder is not None:
                checkpoint = Checkpoint(Path(self.folder), self._build_identity(sets, validation, grid), self.scoring)
                state.attach_checkpoint(checkpoint)
            if checkpoint and checkpoint.is_format_1:
                self._store_results(
                    grid, [_read_format_1_round(state, checkpoint, len(grid), len(splits))], state, None
                )
                stored = self._load_stored_estimator()
            else:
                valid = [base | item for index, item in enumerate(candidates) if index not in state.errors]
                plan = plan_rounds(len(valid), self.n_seeds if len(splits) == 1 else 1, self.halving)
                rounds = state.run_rounds(
                    plan, default_index, runner, lambda index: self._load_split(splits[index], valid, progress)
                )
                self._store_results(candidates, rounds, state, default_index)
                stored = None

            def fit_candidate(index: int) -> CascadeDetector:
                parameters = base | candidates[index]
                if model := state.train_final_model(index, runner):
                    return create_fitted_detector(parameters, model).set_params(n_jobs=self.n_jobs)
                return CascadeDetector(**parameters, n_jobs=self.n_jobs).fit(sets, progress)

            self.best_estimator_ = stored or fit_candidate(self.best_index_)
            if self.folder is not None and stored is None:
                self.best_estimator_.save(Path(self.folder, MODEL_NAME))
            self.test_scores_: Scores | None = None if test is None else evaluate(self.best_estimator_, test, self.iou)
            self.default_test_scores_ = self.test_scores_
            if test is not None and self.best_index_ != default_index:
                has_failed = default_index in state.errors
                self.default_test_scores_ = (
                    None if has_failed else evaluate(fit_candidate(default_index), test, self.iou)
                )
        return self

    def _get_base_parameters(self) -> Parameters:
        return {name: to_builtin(value) for name, value in self.estimator.get_params().items() if name != "n_jobs"}

    def _validate_settings(self) -> None:
        if not isinstance(self.estimator, CascadeDetector):
            raise InputError(f"GridSearch searches a CascadeDetector, not a {type(self.estimator).__name__}")
        validate_parameters(self.estimator.get_params())
        if self.scoring not in SCORINGS:
            raise InputError(f"scoring must be one of {', '.join(SCORINGS)}, not {self.scoring!r}")
        for name, value in (("iou", self.iou), ("max_fpr", self.max_fpr)):
            if not 0 < value <= 1:
                raise InputError(f"{name} must be above 0 and at most 1, not {value}")
        for name, count in (("n_pictures", self.n_pictures), ("n_seeds", self.n_seeds)):
            if count is not None and count < 1:
                raise InputError(f"{name} must be 1 or more, not {count}")

    def _validate_splits(self, splits: list[Split], test: Dataset | None) -> None:
        if self.scoring in TRACKING_SCORINGS and not all(has_track_ids(split.validation) for split in splits):
            raise InputError(f"scoring {self.scoring!r} needs validation frames of a video, with track ids")
        if shared := _identify_images(splits[0].training) & _identify_images(splits[0].validation):
            log.warning("%d validation images are also trained on, which inflates every score", len(shared))
        if test is None:
            return
        used = _identify_images([data for split in splits for part in split for data in part])
        if shared := used & _identify_images([test]):
            raise InputError(f"{len(shared)} test images are also used for training or validation")
        if not len(test):
            raise InputError("the test set has no labelled image")

    @contextmanager
    def _open_runner(self) -> Iterator[TrialRunner]:
        if self.scheduler is None:
            yield LocalRunner(resolve_job_count(self.n_jobs))
            return
        from sitecascade.core.dask_client import connect_client  # these need the dask extra
        from sitecascade.search.remote import RemoteRunner

        with connect_client(self.scheduler) as client:
            yield RemoteRunner(client)

    def _build_identity(
        self, sets: list[Dataset], validation: Dataset | Sequence[Dataset] | None, grid: list[Parameters]
    ) -> dict[str, Any]:
        """Return everything that the metrics of a trial depend on."""
        return {
            RELEASE_KEY: __version__,
            "training data": compute_fingerprint(sets),
            "validation data": f"{self.cv} folds" if validation is None else compute_fingerprint(_to_list(validation)),
            "detector settings": self._get_base_parameters(),
            "grid": grid,
            **{name: to_builtin(getattr(self, name)) for name in ("iou", "max_fpr", "n_pictures")},
        }

    def _load_split(self, split: Split, candidates: list[Parameters], progress: Progress) -> SplitData:
        training_set = TrainingSet.read(split.training, progress)
        names = training_set.class_names
        objects = [labelled.get_objects(index) for labelled in training_set.images for index in range(len(names))]
        min_scale = float(np.quantile(compute_scales(np.vstack(objects)), _MIN_SCALE_QUANTILE)) * 2**training_set.octave
        clips = load_clips([match_classes(data, names) for data in split.validation], self.n_pictures, self.n_splits_)
        images = load_validation_images(clips, names, max(min_scale, MIN_SCALE_PIXELS), training_set.uses_history)
        if not images:
            raise InputError(f"the validation images have no box of a trained class: {', '.join(names)}")
        sample_counts = [candidate["n_samples"] for candidate in candidates]
        max_sample_count = max(sample_counts) if all(sample_counts) else None
        base = self._get_base_parameters()
        return SplitData(training_set, clips, images, base, max_sample_count, self.scoring, self.iou, self.max_fpr)

    def _store_results(
        self, candidates: list[Parameters], rounds: list[RoundResult], state: SearchState, default_index: int | None
    ) -> None:
        state.log_failures()
        base = self._get_base_parameters()
        self.best_index_ = choose_candidate(rounds[-1].scores, default_index)
        results = build_cv_results(candidates, rounds, state.errors, self.scoring, default_index, self.best_index_)
        self.cv_results_ = results
        self.best_params_ = candidates[self.best_index_]
        self.best_score_ = float(results["mean_test_score"][self.best_index_])
        self.score_name_ = format_score_name(self.scoring, self.iou, self.max_fpr)
        self.conclusion_ = format_conclusion(results, base, self.score_name_)
        self.edge_note_ = format_edge_note(results, base)
        if self.folder is not None:
            write_table(results, base, Path(self.folder, TABLE_NAME))

    def _load_stored_estimator(self) -> CascadeDetector | None:
        """Return the model in the output directory, if it has the chosen parameters."""
        if self.folder is None or not (path := Path(self.folder, MODEL_NAME)).exists():
            return None
        stored = CascadeDetector.load(path).set_params(n_jobs=self.n_jobs)
        return (
            stored if stored.get_params().items() >= (self._get_base_parameters() | self.best_params_).items() else None
        )


def _read_format_1_round(state: SearchState, checkpoint: Checkpoint, count: int, split_count: int) -> RoundResult:
    """Return the one round of a complete search of format 1, which stored nothing for a failed candidate."""
    trial_counts = np.bincount([key.candidate for key in checkpoint.finished], minlength=count)
    for index in np.flatnonzero(trial_counts < split_count).tolist():
        state.errors.setdefault(index, "it failed in the stored search")
    return state.summarise_round(range(count), 1.0, [Seeds()])


def _to_list(data: Dataset | Sequence[Dataset]) -> list[Dataset]:
    return [data] if isinstance(data, Dataset) else list(data)


def _identify_images(sets: list[Dataset]) -> set[object]:
    """Return a key for each image, which is the same if its file is loaded twice."""
    return {
        sample.path or ((getattr(data.video, "path", id(data.video)), sample.frame) if data.video else id(sample.read))
        for data in sets
        for sample in data
    }
