"""Training and prediction for the page, in processes of their own so that they never hold the server's GIL."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sitecascade.cascade.detector import CascadeDetector
from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.memory import raise_malloc_mmap_threshold
from sitecascade.detectors.loading import load_detector
from sitecascade.labelling import active_learning
from sitecascade.labelling.frame_reader import FrameReader, restrict_to_context
from sitecascade.labelling.teacher import Teacher

_NICENESS = 10
_PRELABEL_CONFIDENCE = 0.5  # of a teacher

_process_tasks: Tasks | None = None  # set in each worker process


@dataclass(frozen=True)
class Prediction:
    """The detections of one frame. Those below `threshold` are only hints."""

    detections: Detections
    class_names: tuple[str, ...]
    threshold: float


@dataclass
class Tasks:
    """The work that a `Worker` runs, with the inputs that stay the same for a session."""

    reader: FrameReader
    has_motion: bool
    model_path: Path
    teacher_path: Path | None
    teacher_classes: tuple[str, ...]
    n_jobs: int | None
    _teacher: Teacher | None = None

    def select_candidates(self) -> list[int]:
        """Return the frames that may be suggested."""
        return active_learning.select_candidates(self.reader)

    def train_model(self, data: Dataset) -> None:
        """Fit a cascade to the finished frames and replace the model file."""
        if self.has_motion:
            data = restrict_to_context(replace(data, video=self.reader.video), self.reader)
        CascadeDetector(n_jobs=self.n_jobs).fit(data).save(self.model_path)

    def predict_with_model(self, number: int) -> Prediction:
        """Run the current model on frame `number`."""
        detector = CascadeDetector.load(self.model_path)
        detections = active_learning.predict_frame(detector, self.reader, number, use_motion=self.has_motion)
        return Prediction(detections, detector.class_names_, detector.min_confidence_)

    def predict_with_teacher(self, number: int) -> Prediction:
        """Run the teacher, with two-pass slicing, on frame `number`."""
        if self._teacher is None:
            assert self.teacher_path is not None
            detector = load_detector(self.teacher_path, n_jobs=self.n_jobs)
            self._teacher = Teacher.create(detector, self.teacher_classes, _PRELABEL_CONFIDENCE)
        detections = active_learning.predict_frame(self._teacher, self.reader, number, use_motion=False)
        return Prediction(detections, self._teacher.class_names_, _PRELABEL_CONFIDENCE)


class Worker:
    """A low-priority process that runs one method of `Tasks` at a time. It exits when its parent does."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._executor = self._create_executor()
        self._lock = threading.Lock()
        self._is_closed = False

    def run_task(self, name: str, *arguments: object) -> Any:
        """Return the result of the method `name` of `Tasks`, or raise its exception."""
        try:
            with self._lock:
                future = self._executor.submit(_run_task, name, *arguments)
            return future.result()
        except BrokenProcessPool:
            with self._lock:
                if not self._is_closed:
                    self._executor = self._create_executor()
            raise InputError("the background process ended unexpectedly; it may have run out of memory") from None

    def close(self) -> None:
        """Kill the process, without waiting for its task."""
        with self._lock:
            self._is_closed = True
            self._executor.kill_workers()

    def _create_executor(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _initialise_process, (self._tasks,))


def _initialise_process(tasks: Tasks) -> None:
    global _process_tasks
    _process_tasks = tasks
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the parent handles it
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    raise_malloc_mmap_threshold()
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_task(name: str, *arguments: object) -> Any:
    return getattr(_process_tasks, name)(*arguments)
