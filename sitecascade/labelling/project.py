"""The output directory of the labelling page.

The page's whole state is one hidden JSON file, which is replaced atomically on every edit. The label, zones and
calibration files are exported from it. While an export is in progress the state file says so, and after a kill the
export is repeated. Otherwise the exported files are read on opening, so that changes by other programs are kept.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.errors import InputError
from sitecascade.core.files import atomic_path, check_output
from sitecascade.io.datasets import load_labels, save_dataset
from sitecascade.io.images import image_size, read_image
from sitecascade.io.labels.frame_names import format_frame_file_name
from sitecascade.io.labels.manifest import MANIFEST_FILE, Manifest, compute_video_fingerprint
from sitecascade.io.video import FrameDirectory, VideoFile
from sitecascade.labelling.edits import Record, boxes_to_detections, detections_to_boxes
from sitecascade.labelling.shapes import export_shapes, import_shapes, validate_shapes

LABELS_FILE = "annotations.json"
MODEL_FILE = "model.npz"
_IMAGE_DIRECTORY = "images"
_STATE_DIRECTORY = ".sitecascade"
_STATE_FORMAT = 1
_FINGERPRINT_BYTES = 2**20
_COMPARED_PAIR_COUNT = 12  # of consecutive files, to tell one camera's frames from independent images
_MIN_FRAME_CORRELATION = 0.5


@dataclass
class FrameLabels:
    """The boxes of one frame, and how they came about."""

    boxes: list[Record] = field(default_factory=list)
    prelabels: list[Record] = field(default_factory=list)
    dismissed_hints: list[Record] = field(default_factory=list)
    is_done: bool = False
    correction_count: int | None = None
    source_name: str = ""  # the file that the frame came from, if the source is a directory


@dataclass
class ProjectState:
    """The content of the state file."""

    fingerprint: str
    has_motion: bool
    fps: float | None = None
    class_names: list[str] = field(default_factory=list)
    original_class_names: list[str] = field(default_factory=list)  # before renaming; a teacher is matched to these
    frames: dict[int, FrameLabels] = field(default_factory=dict)  # finished frames are in the order of finishing
    shapes: list[Record] = field(default_factory=list)
    reference_frame: int | None = None
    model_digest: str = ""  # of the labels that the model was trained on
    model_frame_count: int = 0
    is_exporting: bool = False
    format: int = _STATE_FORMAT

    def add_class(self, name: str) -> None:
        """Append a class, unless one has this name."""
        if name not in self.class_names:
            self.class_names.append(name)
            self.original_class_names.append(name)


class Project:
    """Open or create the output `directory` for `video`, and lock it against other processes. Not thread-safe."""

    def __init__(self, directory: Path, video: VideoFile | FrameDirectory) -> None:
        self.directory = directory
        self.video = video
        self._state_path = directory / _STATE_DIRECTORY / "state.json"
        if not self._state_path.parent.is_dir():
            if directory.exists() and (not directory.is_dir() or any(directory.glob("[!.]*"))):
                raise InputError(f"cannot write {directory}: it is neither empty nor the output of `sitecascade label`")
            if not directory.exists():
                check_output(directory)
            self._state_path.parent.mkdir(parents=True)
        # SQLite's file lock is portable, and the operating system releases it when the process is killed.
        self._lock = sqlite3.connect(self._state_path.with_name("lock"), timeout=0, check_same_thread=False)
        try:
            self._lock.execute("BEGIN EXCLUSIVE")
            self.state = self._load_state()
            self._save(self.state, exports_labels=True, exports_shapes=True)
        except BaseException as error:
            self.close()
            if isinstance(error, sqlite3.OperationalError):
                raise InputError(f"{directory} is in use by another `sitecascade label`") from None
            raise

    def close(self) -> None:
        """Release the lock."""
        self._lock.close()

    @contextmanager
    def edit(self) -> Iterator[ProjectState]:
        """Yield a copy of the state, which is saved and becomes the state if the block and the writes succeed."""
        state = deepcopy(self.state)
        yield state
        has_new_labels = _compute_label_digest(state) != self.get_label_digest()
        exports_labels = state.is_exporting or has_new_labels or state.fps != self.state.fps
        self._save(state, exports_labels, exports_shapes=state.is_exporting or state.shapes != self.state.shapes)

    def get_done_numbers(self) -> list[int]:
        """Return the ascending numbers of the finished frames."""
        return sorted(number for number, labels in self.state.frames.items() if labels.is_done)

    def get_label_digest(self) -> str:
        """Return a hash of everything that training depends on."""
        return _compute_label_digest(self.state)

    def get_image_path(self, number: int) -> Path:
        """Return where the image of a finished frame is stored."""
        return self.directory / _IMAGE_DIRECTORY / format_frame_file_name("image", number)

    def get_source_name(self, number: int) -> str:
        """Return the name of a frame's file; an empty string for a video file or a missing frame."""
        files = self.video.files if isinstance(self.video, FrameDirectory) else ()
        return files[number - 1].name if number <= len(files) else ""

    def build_dataset(self) -> Dataset:
        """Return the finished frames as images. With `has_motion`, they carry their frame numbers."""
        state = self.state
        numbers = self.get_done_numbers()
        # Training drops a class without objects together with its ignore regions, so those join a used class.
        used_ids = (box["class_id"] for n in numbers for box in state.frames[n].boxes if not box["ignore"])
        ignore_class_id = min(used_ids, default=0)
        samples = []
        for number in numbers:
            labels = boxes_to_detections(state.frames[number].boxes)
            labels = labels.replace(class_id=np.where(labels.column("ignore"), ignore_class_id, labels.class_id))
            path = self.get_image_path(number)
            frame = number if state.has_motion else None
            size = image_size(path) if path.exists() else self.video.size
            samples.append(Sample(path.name, labels, frame, size, path, partial(read_image, path)))
        return Dataset(samples, tuple(state.class_names) or ("object",))

    def _load_state(self) -> ProjectState:
        fingerprint = _compute_fingerprint(self.video)
        if not self._state_path.exists():
            return ProjectState(fingerprint, _has_motion(self.video))
        try:
            state = ProjectState(**json.loads(self._state_path.read_bytes()))
            stored_frames: dict = state.frames
            state.frames = {int(number): FrameLabels(**fields) for number, fields in stored_frames.items()}
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f"{self._state_path} is corrupt, or from a newer version: {error}") from None
        has_same_files = all(self.get_source_name(n) == labels.source_name for n, labels in state.frames.items())
        if state.fingerprint != fingerprint or not has_same_files:
            raise InputError(f"{self.directory} holds the labels of other frames than those of {self.video.path}")
        if not state.is_exporting:
            self._import_labels(state)
            state.shapes = import_shapes(state.shapes, self.directory)
        return state

    def _import_labels(self, state: ProjectState) -> None:
        path = self.directory / LABELS_FILE
        if not path.exists():
            return
        data = load_labels(path)
        for name in data.class_names:
            state.add_class(name)
        class_ids = [state.class_names.index(name) for name in data.class_names]
        for labels in state.frames.values():
            labels.is_done = False
        numbers = {self.get_image_path(number).name: number for number in state.frames}
        for sample in data.remap_classes(class_ids, state.class_names):
            number = sample.frame or numbers.get(Path(sample.name).name)
            if number is None:
                raise InputError(f"{path}: {sample.name} is not a frame of {self.video.path}")
            labels = state.frames.setdefault(number, FrameLabels(source_name=self.get_source_name(number)))
            labels.boxes = detections_to_boxes(sample.labels)
            labels.is_done = True

    def _save(self, state: ProjectState, exports_labels: bool, exports_shapes: bool) -> None:
        state.is_exporting = exports_labels or exports_shapes
        self._write_state(state)
        if exports_labels:
            self._export_labels()
        if exports_shapes:
            export_shapes(validate_shapes(state.shapes), self.directory)
        if state.is_exporting:
            state.is_exporting = False
            self._write_state(state)

    def _write_state(self, state: ProjectState) -> None:
        write_file(self._state_path, json.dumps(state, default=vars).encode())
        self.state = state

    def _export_labels(self) -> None:
        data = self.build_dataset()
        if not len(data):
            (self.directory / LABELS_FILE).unlink(missing_ok=True)
            return
        if self.state.has_motion:
            manifest = Manifest(
                frames={Path(sample.name).stem: sample.frame or 0 for sample in data},
                video=Path(os.path.relpath(self.video.path.resolve(), self.directory.resolve())).as_posix(),
                video_fingerprint=compute_video_fingerprint(self.video.path),
                fps=self.state.fps,
            )
            write_file(self.directory / MANIFEST_FILE, manifest.to_json().encode())
        save_dataset(data, self.directory / LABELS_FILE, "coco", images=False)


def write_file(path: Path, content: bytes) -> None:
    """Replace a file atomically, creating its directory if necessary."""
    path.parent.mkdir(exist_ok=True)
    with atomic_path(path) as temporary_path:
        temporary_path.write_bytes(content)


def _compute_label_digest(state: ProjectState) -> str:
    done = {
        number: [[*map(float, box["xyxy"]), box["class_id"], box["ignore"]] for box in labels.boxes]
        for number, labels in state.frames.items()
        if labels.is_done
    }
    return hashlib.sha256(json.dumps([state.class_names, state.fps, done], sort_keys=True).encode()).hexdigest()


def _compute_fingerprint(video: VideoFile | FrameDirectory) -> str:
    with (video.files[0] if isinstance(video, FrameDirectory) else video.path).open("rb") as file:
        return hashlib.sha256(file.read(_FINGERPRINT_BYTES)).hexdigest()


def _has_motion(video: VideoFile | FrameDirectory) -> bool:
    """Return whether consecutive frames show the same view, so that a background can be estimated."""
    if not isinstance(video, FrameDirectory):
        return True
    starts = range(0, len(video.files) - 1, len(video.files) // _COMPARED_PAIR_COUNT + 1)
    correlations = [_correlate_images(video.files[start : start + 2]) for start in starts]
    return bool(correlations and min(correlations) > -np.inf and np.median(correlations) >= _MIN_FRAME_CORRELATION)


def _correlate_images(paths: Sequence[Path]) -> float:
    first, second = map(read_image, paths)
    if first.shape != second.shape:
        return -np.inf
    first, second = (cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA) for image in (first, second))
    return float(cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED)[0, 0])
