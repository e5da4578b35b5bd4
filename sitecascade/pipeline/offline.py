"""Two-pass tracking of recorded video, in which later frames correct the tracks of earlier ones."""

from collections.abc import Generator, Iterable
from typing import Any

from sitecascade.core.dataset import Frame, Video
from sitecascade.core.detector import Detector
from sitecascade.core.errors import InputError
from sitecascade.io.live import LiveVideo
from sitecascade.io.video import DamagedVideo
from sitecascade.pipeline.frame_loop import FrameOutput
from sitecascade.pipeline.pipeline import FrameResult, Pipeline, get_start_confidence, get_tracker_preset
from sitecascade.tracking.camera.reference_view import map_to_frame
from sitecascade.tracking.offline import OfflineTracker

LIVE_SOURCE_ERROR = "offline tracking needs a recorded video, since a live source has no end"


def track_offline(detector: Detector, video: Video, **parameters: Any) -> list[FrameResult]:
    """Run a `Pipeline` over a whole recorded video, then refine its tracks. No pixels are kept.

    Parameters
    ----------
    detector : callable
    video : the result of `read_video`, or any iterable of `Frame` with an `fps`
    **parameters
        Keywords of `Pipeline`. A `tracker` must be an `OfflineTracker`.

    Returns
    -------
    list of FrameResult
        One for each frame, in order, with the refined `tracks`.

    Examples
    --------
    >>> results = track_offline(detector, read_video("site.mp4"))  # doctest: +SKIP
    """
    if isinstance(video, LiveVideo):
        raise InputError(LIVE_SOURCE_ERROR)
    start_confidence = get_start_confidence(detector, parameters.get("min_confidence"))
    tracker = parameters.pop("tracker", None) or OfflineTracker.from_preset(
        get_tracker_preset(detector), video.fps, start_confidence=start_confidence
    )
    if not isinstance(tracker, OfflineTracker):
        raise InputError(f"tracker must be an OfflineTracker, not a {type(tracker).__name__}")
    pipeline = Pipeline(detector, video.fps, tracker=tracker, **parameters)
    results = [pipeline.update(frame.image, frame.time) for frame in video]
    tracks_by_time = tracker.refine_tracks()
    return [result._replace(tracks=map_to_frame(tracks_by_time[result.time], result.camera)) for result in results]


def refine_outputs(
    outputs: Iterable[FrameOutput], tracker: OfflineTracker, frames: Iterable[Frame] | None
) -> Generator[FrameOutput]:
    """Exhaust `outputs`, whose tracks come from `tracker`, then yield them again with the refined tracks.

    `frames` is a second pass over the video, which supplies the images. `DamagedVideo` is raised after the outputs
    that could be read.
    """
    stored = []
    corruption = None
    try:
        for output in outputs:
            stored.append(output._replace(image=None))
    except DamagedVideo as error:
        corruption = error
    tracks_by_time = tracker.refine_tracks()
    images = (None for _ in stored) if frames is None else (frame.image for frame in frames)
    for output, image in zip(stored, images, strict=False):
        yield output._replace(image=image, tracks=map_to_frame(tracks_by_time[output.time], output.camera))
    if corruption:
        raise corruption
