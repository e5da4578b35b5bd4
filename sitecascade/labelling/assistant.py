"""Schedules the page's background work: retraining, pre-labels, the next frame and checks for forgotten objects."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.labelling.active_learning import CONFIG, rank_by_uncertainty, select_distant_frames
from sitecascade.labelling.project import MODEL_FILE, Project
from sitecascade.labelling.workers import Prediction, Tasks, Worker

_TEACHER_FRAME_COUNT = 3  # a model trained on this many frames replaces the teacher
_AUDITED_FRAME_COUNT = 4  # finished frames that each new model checks for forgotten objects
_TEACHER_VERSION = -1


class VersionedPrediction(NamedTuple):
    """A prediction in the project's class ids, and the model that made it."""

    prediction: Prediction
    version: int

    @property
    def source(self) -> str:
        return "teacher" if self.version == _TEACHER_VERSION else "model"


class Assistant:
    """Two threads that each drive a `Worker`. Hold `condition` to use it or the project, and notify it of changes."""

    def __init__(self, project: Project, tasks: Tasks) -> None:
        self.condition = threading.Condition()
        self.predictions: dict[int, VersionedPrediction] = {}
        self.skipped_numbers: set[int] = set()
        self.visible_number: int | None = None
        self.candidates: list[int] | None = None
        self.errors: dict[str, str] = {}
        self._project = project
        self._tasks = tasks
        self._model_version = int((project.directory / MODEL_FILE).exists())
        self._attempted_digest = project.state.model_digest if self._model_version else ""
        self._attempted_versions: dict[int, int] = {}
        self._audit_numbers: list[int] = []
        self._is_fitting = False
        self._is_closed = False
        self._trainer = Worker(tasks)
        self._predictor = Worker(tasks)
        self._threads = [threading.Thread(target=run, daemon=True) for run in (self._run_trainer, self._run_predictor)]
        for thread in self._threads:
            thread.start()

    @property
    def has_model(self) -> bool:
        return self._model_version > 0

    @property
    def is_training(self) -> bool:
        return self._is_fitting or self._needs_training()

    def is_predicting(self, number: int) -> bool:
        """Return whether a newer prediction of frame `number` is to come."""
        version = self._get_detector_version()
        return version != 0 and self._attempted_versions.get(number) != version

    def suggest_frames(self) -> list[int]:
        """Return unfinished frames far from the finished ones, first those that the model is least certain of."""
        excluded = {*self._project.get_done_numbers(), *self.skipped_numbers}
        numbers = select_distant_frames(self.candidates or [], excluded, CONFIG.ranked_count)
        if not numbers and self.candidates is not None:
            numbers = select_distant_frames(self._tasks.reader.select_spaced_frames(2000), excluded, 2)
        predictions = {n: self.predictions[n].prediction for n in numbers if n in self.predictions}
        if not predictions or not excluded:
            return numbers
        threshold = float(np.mean([prediction.threshold for prediction in predictions.values()]))
        ranked = rank_by_uncertainty({n: prediction.detections for n, prediction in predictions.items()}, threshold)
        return list(dict.fromkeys([*ranked, *numbers]))

    def close(self) -> None:
        """Stop the threads and kill their processes. Call it without holding `condition`."""
        with self.condition:
            self._is_closed = True
            self.condition.notify_all()
        self._trainer.close()
        self._predictor.close()
        for thread in self._threads:
            thread.join()

    def _get_detector_version(self) -> int:
        is_model_ready = self.has_model and self._project.state.model_frame_count >= _TEACHER_FRAME_COUNT
        return _TEACHER_VERSION if self._tasks.teacher_path and not is_model_ready else self._model_version

    def _needs_training(self) -> bool:
        frames = self._project.state.frames.values()
        has_object = any(not box["ignore"] for labels in frames if labels.is_done for box in labels.boxes)
        return has_object and self._project.get_label_digest() != self._attempted_digest

    def _select_frame_to_predict(self) -> int | None:
        numbers = [self.visible_number, *self.suggest_frames(), *self._audit_numbers]
        return next((number for number in numbers if number and self.is_predicting(number)), None)

    @contextmanager
    def _record_error(self, step: str) -> Iterator[None]:
        """Keep a failure for the page to show; the labels are unaffected and the next change retries."""
        try:
            yield
            self.errors = {key: message for key, message in self.errors.items() if key != step}
        except Exception as error:
            cause = str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
            self.errors = self.errors | {step: f"{step} failed: {cause}"}

    def _run_trainer(self) -> None:
        candidates: list[int] = []
        with self._record_error("Choosing frames"):
            candidates = self._trainer.run_task("select_candidates")
        self.candidates = candidates
        while True:
            with self.condition:
                self._is_fitting = False
                self.condition.notify_all()
                self.condition.wait_for(lambda: self._is_closed or self._needs_training())
                if self._is_closed:
                    return
                self._is_fitting = True
            with self._record_error("Training"):
                self._train_model()

    def _train_model(self) -> None:
        with self.condition:
            digest = self._attempted_digest = self._project.get_label_digest()
            data = self._project.build_dataset()
        self._trainer.run_task("train_model", data)
        with self.condition:
            self._model_version += 1
            oldest_first = sorted(self._project.get_done_numbers(), key=lambda n: self._attempted_versions.get(n, 0))
            self._audit_numbers = oldest_first[:_AUDITED_FRAME_COUNT]
            with self._project.edit() as state:
                state.model_digest = digest
                state.model_frame_count = len(data)

    def _run_predictor(self) -> None:
        while True:
            with self.condition:
                number = self.condition.wait_for(lambda: self._is_closed or self._select_frame_to_predict())
                if self._is_closed or number is None:
                    return
                version = self._get_detector_version()
            with self._record_error("Pre-labelling"):
                task_name = "predict_with_teacher" if version == _TEACHER_VERSION else "predict_with_model"
                self._store_prediction(number, self._predictor.run_task(task_name, number), version)
            self._attempted_versions[number] = version

    def _store_prediction(self, number: int, prediction: Prediction, version: int) -> None:
        with self.condition:
            state = self._project.state
            ids = {name: i for names in (state.original_class_names, state.class_names) for i, name in enumerate(names)}
            class_ids = np.array([ids.get(name, -1) for name in prediction.class_names])[prediction.detections.class_id]
            detections = prediction.detections.replace(class_id=class_ids)[class_ids >= 0]
            mapped = Prediction(detections, tuple(state.class_names), prediction.threshold)
            self.predictions[number] = VersionedPrediction(mapped, version)
