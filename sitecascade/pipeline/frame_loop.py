"""The loops behind `detect` and `track`: over a video and over stored detections."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sitecascade.core.dataset import Dataset, Frame
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.pipeline.exclusions import Exclusions
    from sitecascade.pipeline.pipeline import Pipeline
    from sitecascade.tracking.camera.health import CameraFault, CameraHealth
    from sitecascade.tracking.tracker import KalmanTracker

_IDLE_MARGIN_SECONDS = 35.0  # longer than the safety monitor waits for a lost track


class FrameOutput(NamedTuple):
    """One frame with its `FrameResult`. `image` is `None` without a video; `detections` is where none ran."""

    number: int
    time: float
    image: np.ndarray | None
    detections: Detections | None
    tracks: Detections
    camera: np.ndarray | None = None
    camera_fault: CameraFault | None = None


def run_pipeline(frames: Iterable[Frame], pipeline: Pipeline) -> Generator[FrameOutput]:
    """Yield the output of a new `pipeline` for each frame."""
    for index, (image, number, time) in enumerate(frames):
        result = pipeline.update(image, time)
        detections = None if index % pipeline.every else result.detections
        yield FrameOutput(number, time, image, detections, result.tracks, result.camera, result.camera_fault)


def replay_detections(
    stored: Dataset,
    tracker: KalmanTracker,
    frames: Iterable[Frame] | None = None,
    *,
    every: int = 1,
    exclusions: Exclusions | None = None,
    health: CameraHealth | None = None,
    camera: np.ndarray | None = None,
) -> Generator[FrameOutput]:
    """Track stored detections, along the `frames` of their video if it is available.

    A frame without a detection is one in which the detector found nothing. With `every`, the detector ran only on
    every Nth frame, counted from the first detection. With `health`, the frames are checked and registered to its
    reference view; otherwise `camera` is the affine from the reference view to every frame.
    """
    from sitecascade.tracking.camera.estimator import SwayEstimator
    from sitecascade.tracking.camera.reference_view import map_to_frame, map_to_reference

    detections_by_frame = {sample.frame or index + 1: sample.labels for index, sample in enumerate(stored)}
    first_number = min(detections_by_frame, default=1)
    motion_estimator = SwayEstimator()
    tracks = Detections()
    fault = None
    for image, number, time in _list_blank_frames(sorted(detections_by_frame), tracker) if frames is None else frames:
        if health and image is not None:
            fault = health.update(image, time, motion_estimator.update(image), tracks)
            camera = health.view.camera
        if (number - first_number) % every:
            reported = None
            tracks = tracker.update(None, time)
        else:
            detections = detections_by_frame.get(number, Detections())
            if exclusions:
                detections = exclusions.filter_detections(detections, camera)
            reported = detections[detections.confidence >= tracker.start_confidence]
            tracks = tracker.update(map_to_reference(detections, camera), time, image, image_boxes=detections.xyxy)
        yield FrameOutput(number, time, image, reported, map_to_frame(tracks, camera), camera, fault)


def _list_blank_frames(numbers: list[int], tracker: KalmanTracker) -> Iterator[tuple[None, int, float]]:
    """Yield the frames up to the last of `numbers`, skipping long stretches in which no track can be alive."""
    idle_frame_count = max(
        round((max(tracker.max_coast, tracker.max_occlusion) + _IDLE_MARGIN_SECONDS) * tracker.fps), 4
    )
    previous = 0
    for last in numbers:
        for number in [*range(previous + 1, min(last, previous + idle_frame_count)), last]:
            yield None, number, (number - 1) / tracker.fps
        previous = last


def select_frame_range(outputs: Generator[FrameOutput], first: int, last: int | None) -> Generator[FrameOutput]:
    """Yield the frames from `first` to `last`. Earlier ones still run, to initialise the background and the tracks."""
    number = 0
    with closing(outputs):
        for output in outputs:
            if last is not None and output.number > last:
                return
            number = output.number
            if number >= first:
                yield output
    if 1 < first > number:
        raise InputError(f"the video ends before frame {first}")


def filter_classes(detections: Detections, class_ids: Sequence[int] | None) -> Detections:
    """Return the boxes of the given classes; `None` selects all."""
    return detections if class_ids is None else detections[np.isin(detections.class_id, class_ids)]
