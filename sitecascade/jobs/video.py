"""What `detect` and `track` do with one video. A job can be pickled, and so run on a cluster."""

import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from sitecascade.cascade.detector import CascadeDetector
from sitecascade.core.dataset import Dataset, Frame
from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_class_names
from sitecascade.core.errors import InputError
from sitecascade.io.decoding import check_fps
from sitecascade.io.live import LiveVideo
from sitecascade.io.urls import is_live
from sitecascade.io.video import DamagedVideo, FrameDirectory, VideoFile, read_video
from sitecascade.jobs.task import JobContext, Task
from sitecascade.pipeline.exclusions import Exclusions
from sitecascade.pipeline.frame_loop import (
    FrameOutput,
    filter_classes,
    replay_detections,
    run_pipeline,
    select_frame_range,
)
from sitecascade.pipeline.pipeline import DEFAULT_START_CONFIDENCE, Pipeline, get_start_confidence, get_tracker_preset
from sitecascade.report.recording import Recorder
from sitecascade.tracking.camera.health import CameraFault, CameraHealth
from sitecascade.tracking.camera.reference_view import ReferenceView
from sitecascade.tracking.tracker import KalmanTracker

if TYPE_CHECKING:
    from sitecascade.jobs.monitoring import MonitoringOptions, MonitoringSession, ReferenceRecorder

log = logging.getLogger(__name__)

Source = VideoFile | FrameDirectory | LiveVideo


class VideoSummary(NamedTuple):
    """What a job wrote. `interruption` is the `DamagedVideo` or `CancelledError` that ended it early, if any."""

    path: Path
    frame_count: int
    box_count: int
    track_count: int
    dropped_frame_count: int
    seconds: float
    interruption: Exception | None


@dataclass(frozen=True)
class VideoJob:
    """Write the tracks or the detections that a detector, or a set of stored detections, gives on a video.

    A task's outputs have the roles `output` and `render`, and with `monitoring` those of `MonitoringSession`.
    """

    detection_source: Detector | Dataset
    writes_tracks: bool
    fps: float | None = None
    frames: tuple[int, int] | None = None
    class_ids: Sequence[int] | None = None
    min_confidence: float | None = None
    every: int = 1
    kalman: Mapping[str, Any] = field(default_factory=dict)
    monitoring: MonitoringOptions | None = None
    reconnect_timeout: float | None = None
    ca_file: Path | None = None
    has_video: bool = True
    offline: bool = False

    def __post_init__(self) -> None:
        check_fps(self.fps)

    def __call__(self, task: Task, context: JobContext) -> VideoSummary:
        return _VideoRun(self, task, context).execute()


class _VideoRun:
    """The state of one job on one task: decode, detect, track, monitor, write."""

    def __init__(self, job: VideoJob, task: Task, context: JobContext) -> None:
        self._job = job
        self._task = task
        self._context = context
        self._options = job.monitoring
        self._session: MonitoringSession | None = None
        self._reference_recorder: ReferenceRecorder | None = None
        self._stall_checker: Pipeline | CameraHealth | None = None
        self._fault_cause: str | None = None

    def execute(self) -> VideoSummary:
        start_time = perf_counter()
        job = self._job
        interruption: Exception | None = None
        with ExitStack() as stack:
            video = self._open_video(stack) if job.has_video else None
            recorder = self._open_outputs(video, stack)
            outputs = stack.enter_context(closing(self._create_outputs(video)))
            try:
                for output in select_frame_range(outputs, *(job.frames or (1, None))):
                    self._write_frame(output, recorder)
                    if self._context.stop.is_set():
                        break
                if self._context.stop.is_set():
                    raise CancelledError
            except DamagedVideo as error:
                interruption = error  # not raised, so that the outputs close as after a whole video
            except CancelledError as error:
                interruption = error
                stack.__exit__(type(error), error, None)  # an output that has not been begun keeps its old content
        dropped_count = video.dropped if isinstance(video, LiveVideo) else 0
        counts = recorder.frame_count, recorder.box_count, recorder.track_count, dropped_count
        return VideoSummary(recorder.path, *counts, perf_counter() - start_time, interruption)

    def _open_video(self, stack: ExitStack) -> Source:
        job, task = self._job, self._task
        if is_live(task.source):
            live = LiveVideo(
                task.source,
                job.fps,
                give_up_after=job.reconnect_timeout,
                stop=self._context.stop,
                ca_file=job.ca_file,
                on_stall=self._report_stall,
            )
            stack.callback(live.close)
            return live
        video = read_video(task.source, job.fps or task.fps, past_damage=True)
        if isinstance(video, FrameDirectory) and not (job.fps or task.fps or video.has_timestamps):
            log.info("%s: a directory has no frame rate, so %g is assumed; --fps sets it", task.name, video.fps)
        return video.up_to(job.frames[1]) if job.frames else video

    def _open_outputs(self, video: Source | None, stack: ExitStack) -> Recorder:
        job, paths = self._job, self._task.outputs
        source = job.detection_source
        class_names = source.class_names if isinstance(source, Dataset) else get_class_names(source)
        if self._options:
            from sitecascade.jobs.monitoring import MonitoringSession

            is_live_video = isinstance(video, LiveVideo)
            if is_live_video:
                self._restore_reference(self._options, self._get_frame_size(video))
            title = self._task.name if is_live_video else Path(self._task.name).name
            session = MonitoringSession(
                self._options, paths, class_names, job.class_ids, self._get_frame_size(video), title, is_live_video
            )
            self._session = stack.enter_context(session)
        foot = self._options is not None and self._options.anchor == "foot"
        recorder = Recorder(
            paths["output"],
            class_names,
            self._get_fps(video),
            paths.get("render"),
            self._session,
            foot=foot,
            sample_aspect_ratio=video.sample_aspect_ratio if video else Fraction(1),
        )
        return stack.enter_context(recorder)

    def _restore_reference(self, options: MonitoringOptions, frame_size: tuple[int, int] | None) -> None:
        """Give a live source without a reference image the view of its first run, which it saves."""
        from sitecascade.jobs.monitoring import ReferenceRecorder

        if options.has_geometry and options.reference_image is None and frame_size:
            path = options.get_saved_reference_path(self._task.outputs["output"])
            if path.exists():
                self._options = options.with_saved_reference(path)
            else:
                self._reference_recorder = ReferenceRecorder(path, options.reference_size or frame_size)

    def _get_fps(self, video: Source | None) -> float:
        return video.fps if video else self._job.fps or 0

    def _get_frame_size(self, video: Source | None) -> tuple[int, int] | None:
        source = self._job.detection_source
        if video is None and isinstance(source, Dataset):
            return next((sample.size for sample in source), None)
        return video.size if video else None

    def _create_outputs(self, video: Source | None) -> Generator[FrameOutput]:
        job = self._job
        tracker = self._create_tracker(self._get_fps(video))
        frames = self._read_frames(video) if video else None
        if isinstance(job.detection_source, Dataset):
            outputs = self._replay(job.detection_source, tracker, frames, self._get_frame_size(video))
        else:
            outputs = self._detect(job.detection_source, tracker, frames or iter(()))
        if not job.offline:
            return outputs
        from sitecascade.pipeline.offline import refine_outputs
        from sitecascade.tracking.offline import OfflineTracker

        assert isinstance(tracker, OfflineTracker)
        needs_images = not self._task.outputs.keys().isdisjoint(("render", "report"))
        outputs = select_frame_range(outputs, 1, job.frames[1] if job.frames else None)
        return refine_outputs(outputs, tracker, self._read_frames(video) if video and needs_images else None)

    def _create_tracker(self, fps: float) -> KalmanTracker:
        job, source = self._job, self._job.detection_source
        tracker_type = KalmanTracker
        if job.offline:
            from sitecascade.pipeline.offline import LIVE_SOURCE_ERROR
            from sitecascade.tracking.offline import OfflineTracker

            if is_live(self._task.source):
                raise InputError(LIVE_SOURCE_ERROR)
            tracker_type = OfflineTracker
        if isinstance(source, Dataset):
            preset = "default"
            start_confidence = DEFAULT_START_CONFIDENCE if job.min_confidence is None else job.min_confidence
        else:
            preset = "default" if job.kalman else get_tracker_preset(source)
            start_confidence = get_start_confidence(source, job.min_confidence)
        return tracker_type.from_preset(preset, fps, start_confidence=start_confidence, **job.kalman)

    def _detect(self, detector: Detector, tracker: KalmanTracker, frames: Iterator[Frame]) -> Generator[FrameOutput]:
        job, options = self._job, self._options
        self._stall_checker = pipeline = Pipeline(
            detector,
            tracker.fps,
            tracker=tracker,
            every=job.every,
            min_confidence=job.min_confidence,
            exclusions=options.layout.exclusions if options else (),
            reference_image=options.reference_image if options else None,
            reference_size=options.reference_size if options else None,
        )
        # Only tracks and a cascade's background model depend on the frames before the first.
        is_stateful = job.writes_tracks or isinstance(detector, CascadeDetector)
        first = job.frames[0] if job.frames and not is_stateful else 1
        return run_pipeline((frame for frame in frames if frame.number >= first), pipeline)

    def _replay(
        self, stored: Dataset, tracker: KalmanTracker, frames: Iterator[Frame] | None, size: tuple[int, int] | None
    ) -> Generator[FrameOutput]:
        options = self._options
        view = ReferenceView(options.reference_image, options.reference_size) if options else ReferenceView()
        if size:
            view.update_transform(size, None)
        tracker.frame_size = view.size
        self._stall_checker = health = CameraHealth(tracker.fps, view)
        exclusions = Exclusions(options.layout.exclusions) if options else None
        return replay_detections(
            stored, tracker, frames, every=self._job.every, exclusions=exclusions, health=health, camera=view.camera
        )

    def _read_frames(self, video: Source) -> Iterator[Frame]:
        for frame in video:
            self._context.report_progress(frame.number, video.frame_count_hint)
            yield frame

    def _write_frame(self, output: FrameOutput, recorder: Recorder) -> None:
        boxes = output.tracks if self._job.writes_tracks else output.detections or Detections()
        recorder.write(output, filter_classes(boxes, self._job.class_ids))
        self._log_fault(output.camera_fault, output.time)
        if self._reference_recorder:
            self._reference_recorder.update(output)

    def _report_stall(self, time: float) -> None:
        if self._stall_checker and (fault := self._stall_checker.check_stall(time)):
            if self._session:
                self._session.report_stall(fault, time)
            self._log_fault(fault, time)

    def _log_fault(self, fault: CameraFault | None, time: float) -> None:
        cause = fault.cause if fault else None
        if self._job.writes_tracks and cause != self._fault_cause:
            if fault:
                log.warning("%s: camera fault (%s) since %.1f s", self._task.name, cause, fault.start_time)
            else:
                log.info("%s: camera recovered at %.1f s", self._task.name, time)
        self._fault_cause = cause
