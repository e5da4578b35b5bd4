"""One run of the labelling page: the state that it shows and the actions that it sends, independent of HTTP."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from sitecascade.core.detector import get_class_names
from sitecascade.core.errors import InputError
from sitecascade.detectors.loading import load_detector
from sitecascade.io.video import read_video
from sitecascade.labelling.active_learning import count_corrections, find_unlabelled
from sitecascade.labelling.assistant import Assistant
from sitecascade.labelling.edits import (
    Record,
    apply_edit,
    boxes_to_detections,
    detections_to_boxes,
    parse_box,
    parse_list,
    parse_name,
    parse_shape,
)
from sitecascade.labelling.frame_cache import FrameCache
from sitecascade.labelling.frame_reader import FrameReader
from sitecascade.labelling.project import MODEL_FILE, FrameLabels, Project, ProjectState, write_file
from sitecascade.labelling.shapes import CALIBRATION_FILE, REFERENCE_FILE, ZONES_FILE, validate_shapes
from sitecascade.labelling.teacher import Teacher
from sitecascade.labelling.workers import Tasks

_FLIP_SECONDS = 0.2
_MAX_FLIP_FRAMES = 6
_PREFETCH_BLOCK_FRAMES = 8  # earlier frames are prefetched in blocks, since each block costs a seek
_MAX_FAST_FRAME_COUNT = 500
_MAX_IMPLIED_CLASS_COUNT = 9  # a teacher with more classes needs a selection


def open_session(
    source: Path,
    directory: Path,
    *,
    teacher: Path | None = None,
    classes: Sequence[str] | None = None,
    fps: float | None = None,
    n_jobs: int | None = None,
) -> Session:
    """Create or resume the labelling of `source` in `directory`, and start the background work."""
    class_names = [parse_name(name) for name in classes or ()]
    if teacher:
        detector = load_detector(teacher, n_jobs=1)
        if not class_names and len(get_class_names(detector)) > _MAX_IMPLIED_CLASS_COUNT:
            raise InputError(f"{teacher} has {len(get_class_names(detector))} classes; select some with --classes")
        class_names = list(Teacher.create(detector, class_names, 0.0).class_names_)
    project = Project(directory, read_video(source, fps))
    with ExitStack() as stack:
        stack.callback(project.close)
        with project.edit() as state:
            state.fps = fps or state.fps
            for name in class_names or ([] if state.class_names else ["object"]):
                if name not in state.original_class_names:
                    state.add_class(name)
        reader = FrameReader(read_video(source, state.fps))
        tasks = Tasks(reader, state.has_motion, directory / MODEL_FILE, teacher, tuple(class_names), n_jobs)
        session = Session(project, tasks)
        stack.pop_all()
    return session


class Session:
    """Thread-safe access to a project, its frames and its background work."""

    def __init__(self, project: Project, tasks: Tasks) -> None:
        self.project = project
        self._frame_count = tasks.reader.frame_count
        self._fps = tasks.reader.video.fps
        self._flip_step = min(max(round(_FLIP_SECONDS * self._fps), 1), _MAX_FLIP_FRAMES)
        # Shortly after a keyframe, a frame and both of its neighbours decode quickly.
        keyframes = tasks.reader.get_keyframe_numbers()
        fast_frames = keyframes[:: len(keyframes) // _MAX_FAST_FRAME_COUNT + 1] + self._flip_step
        self._fast_frames = fast_frames[fast_frames <= self._frame_count].tolist()
        self._cache = FrameCache(tasks.reader)
        self._prefetched_numbers: list[int] = []
        self._assistant = Assistant(project, tasks)
        self._actions: dict[str, Callable[[ProjectState, Record], None]] = {
            "edit-boxes": self._edit_boxes,
            "finish-frame": self._finish_frame,
            "reopen-frame": self._reopen_frame,
            "skip-frame": self._skip_frame,
            "dismiss-hint": self._dismiss_hint,
            "add-class": self._add_class,
            "rename-class": self._rename_class,
            "edit-shapes": self._edit_shapes,
        }

    def close(self) -> None:
        """Stop the background work and unlock the directory."""
        self._assistant.close()
        self._cache.close()
        self.project.close()

    def get_jpeg(self, number: int) -> bytes:
        """Return frame `number` as a JPEG file."""
        path = self.project.get_image_path(self._parse_frame_number(number))
        return path.read_bytes() if path.exists() else self._cache.get_jpeg(number)

    def apply_action(self, name: str, parameters: Record) -> Record:
        """Validate, apply and save one action of the page. Return the new state."""
        if name not in self._actions:
            raise InputError(f"no action is named {name!r}")
        with self._assistant.condition:
            with self.project.edit() as state:
                self._actions[name](state, parameters)
            return self.get_state(parameters.get("frame"))

    def get_state(self, number: int | None = None) -> Record:
        """Return everything that the page shows, with the boxes of frame `number`, which gets priority."""
        assistant = self._assistant
        with assistant.condition:
            state = self.project.state
            if number is not None:
                assistant.visible_number = self._parse_frame_number(number)
            assistant.condition.notify_all()
            suggestions = [other for other in assistant.suggest_frames() if other != number]
            self._prefetch_frames(number, suggestions)
            shapes = validate_shapes(state.shapes)
            return {
                "source": {
                    "name": _format_path(Path(self.project.video.path.resolve().name)),
                    "output": _format_path(self.project.directory),
                    "frame_count": self._frame_count,
                    "fps": self._fps,
                    "has_motion": state.has_motion,
                    "flip_step": self._flip_step,
                    "fast_frames": self._fast_frames,
                },
                "class_names": state.class_names,
                "frames": [self._summarise_frame(other, labels) for other, labels in state.frames.items()],
                "frame": None if number is None else self._describe_frame(number),
                "next_frame": next(iter(suggestions), None),
                "is_selecting": assistant.candidates is None,
                "model": {
                    "is_training": assistant.is_training,
                    "frame_count": state.model_frame_count,
                    "error": " ".join(assistant.errors.values()),
                },
                "command": self.format_track_command(),
                "shapes": state.shapes,
                "shape_errors": shapes.errors,
                "reference_frame": state.reference_frame if state.shapes else None,
                "calibration": {"is_valid": bool(shapes.calibration_points), "message": shapes.calibration_message},
            }

    def format_track_command(self) -> str | None:
        """Return the shell command that runs the model with the zones, or `None` if there is no model."""
        if not self._assistant.has_model:
            return None
        directory = self.project.directory
        state = self.project.state
        arguments: list[str | Path] = [directory / MODEL_FILE, self.project.video.path]
        if not state.has_motion:
            arguments = ["detect", *arguments, "-o", "detections.csv"]
        else:
            arguments = ["track", *arguments, *(["--fps", f"{state.fps:g}"] if state.fps else [])]
            if (directory / ZONES_FILE).exists():
                arguments += ["--zones", directory / ZONES_FILE, "--events", "events.jsonl"]
                if (directory / CALIBRATION_FILE).exists():
                    arguments += ["--calibration", directory / CALIBRATION_FILE]
            arguments += ["--render", "tracks.mp4", "-o", "tracks.txt"]
        return shlex.join(["sitecascade", *(_format_path(one) if isinstance(one, Path) else one for one in arguments)])

    def _prefetch_frames(self, number: int | None, suggestions: Sequence[int]) -> None:
        step = self._flip_step
        numbers = [other + offset for other in suggestions[:2] for offset in (-step, 0, step)]
        if number is not None:
            first = (number - step) // _PREFETCH_BLOCK_FRAMES * _PREFETCH_BLOCK_FRAMES
            numbers = [*range(first, number + step + 2), *numbers]
        if numbers != self._prefetched_numbers:
            self._prefetched_numbers = numbers
            self._cache.prefetch(numbers)

    def _summarise_frame(self, number: int, labels: FrameLabels) -> Record:
        return {
            "number": number,
            "status": "done" if labels.is_done else "draft",
            "box_count": sum(not box["ignore"] for box in labels.boxes),
            "correction_count": labels.correction_count,
            "hint_count": len(self._find_hints(number, labels)),
        }

    def _describe_frame(self, number: int) -> Record:
        labels = self.project.state.frames.get(number)
        status = "new" if labels is None else "done" if labels.is_done else "draft"
        versioned = self._assistant.predictions.get(number)
        if labels is None:
            labels = FrameLabels()
            if versioned:
                detections = versioned.prediction.detections
                labels.boxes = detections_to_boxes(detections[detections.confidence >= versioned.prediction.threshold])
        return {
            "number": number,
            "status": status,
            "boxes": labels.boxes,
            "hints": self._find_hints(number, labels),
            "prelabel_source": versioned and versioned.source,
            "is_predicting": self._assistant.is_predicting(number),
        }

    def _find_hints(self, number: int, labels: FrameLabels) -> list[Record]:
        """Return the detections that the user has neither labelled nor rejected."""
        if number not in self._assistant.predictions:
            return []
        detections = self._assistant.predictions[number].prediction.detections
        known = boxes_to_detections([*labels.boxes, *labels.prelabels, *labels.dismissed_hints])
        return detections_to_boxes(detections[find_unlabelled(detections.xyxy, known.xyxy)])

    def _parse_frame_number(self, number: Any) -> int:
        if type(number) is not int or not 1 <= number <= self._frame_count:
            raise InputError(f"the frame number must be an integer from 1 to {self._frame_count}")
        return number

    def _parse_boxes(self, values: Any) -> list[Record]:
        return parse_list(values, partial(parse_box, class_count=len(self.project.state.class_names)))

    def _get_labels(self, state: ProjectState, parameters: Record) -> FrameLabels:
        """Return the labels of the action's frame. A frame's first action brings the pre-labels that were shown."""
        number = self._parse_frame_number(parameters.get("frame"))
        prelabels = self._parse_boxes(parameters.get("prelabels", []))
        new_labels = FrameLabels(list(prelabels), prelabels, source_name=self.project.get_source_name(number))
        return state.frames.setdefault(number, new_labels)

    def _edit_boxes(self, state: ProjectState, parameters: Record) -> None:
        labels = self._get_labels(state, parameters)
        removed, added = (self._parse_boxes(parameters.get(key)) for key in ("removed", "added"))
        labels.boxes = apply_edit(labels.boxes, removed, added)
        if labels.is_done:
            labels.correction_count = _count_frame_corrections(labels)

    def _finish_frame(self, state: ProjectState, parameters: Record) -> None:
        labels = self._get_labels(state, parameters)
        number = parameters["frame"]
        labels.dismissed_hints += self._parse_boxes(parameters.get("seen_hints", []))
        if not labels.is_done:
            write_file(self.project.get_image_path(number), self.get_jpeg(number))
            labels.is_done = True
            labels.correction_count = _count_frame_corrections(labels)
            state.frames[number] = state.frames.pop(number)

    def _reopen_frame(self, state: ProjectState, parameters: Record) -> None:
        self._get_labels(state, parameters).is_done = False

    def _skip_frame(self, state: ProjectState, parameters: Record) -> None:
        self._assistant.skipped_numbers.add(self._parse_frame_number(parameters.get("frame")))

    def _dismiss_hint(self, state: ProjectState, parameters: Record) -> None:
        self._get_labels(state, parameters).dismissed_hints += self._parse_boxes([parameters.get("hint")])

    def _add_class(self, state: ProjectState, parameters: Record) -> None:
        state.add_class(parse_name(parameters.get("name")))

    def _rename_class(self, state: ProjectState, parameters: Record) -> None:
        name = parse_name(parameters.get("name"))
        class_id = parameters.get("class_id")
        if type(class_id) is not int or not 0 <= class_id < len(state.class_names):
            raise InputError(f"class_id must be an integer below {len(state.class_names)}")
        if name in state.class_names and name != state.class_names[class_id]:
            raise InputError(f"another class is named {name!r}")
        state.class_names[class_id] = name

    def _edit_shapes(self, state: ProjectState, parameters: Record) -> None:
        number = self._parse_frame_number(parameters.get("frame"))
        removed, added = (parse_list(parameters.get(key), parse_shape) for key in ("removed", "added"))
        if not state.shapes:
            write_file(self.project.directory / REFERENCE_FILE, self.get_jpeg(number))
            state.reference_frame = number
        state.shapes = apply_edit(state.shapes, removed, added)


def _count_frame_corrections(labels: FrameLabels) -> int:
    return count_corrections(boxes_to_detections(labels.prelabels), boxes_to_detections(labels.boxes))


def _format_path(path: Path) -> str:
    """Return a path that a command does not take for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)
