"""The safety monitor of one video job, with its event log, tables and report."""

import hashlib
import json
import logging
import time as system_time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.io.images import write_image
from sitecascade.pipeline.frame_loop import FrameOutput, filter_classes
from sitecascade.report.safety import SafetyReport
from sitecascade.report.safety_overlay import draw_safety
from sitecascade.safety.counts import IntervalCounter, open_counts, open_visits
from sitecascade.safety.events import Event, open_events
from sitecascade.safety.ground import GroundPlane
from sitecascade.safety.layout import SiteLayout
from sitecascade.safety.monitor import SafetyMonitor
from sitecascade.safety.visits import Visit
from sitecascade.tracking.camera.health import CameraFault
from sitecascade.tracking.camera.reference_view import warp_to_reference

log = logging.getLogger(__name__)

_GROUND_COLUMNS = "ground_x", "ground_y", "ground_vx", "ground_vy", "speed"


@dataclass(frozen=True, eq=False)
class MonitoringOptions:
    """What to monitor. It holds no path, so that it can be sent to a cluster; see `SafetyMonitor` for the fields."""

    layout: SiteLayout
    reference_image: np.ndarray | None = None
    ground: GroundPlane | None = None
    machines: Sequence[str] = ()
    anchor: str = "centre"
    safe_distance: float | None = None
    interval: float | None = None

    @property
    def has_geometry(self) -> bool:
        """Whether any result depends on where the camera points."""
        return bool(self.layout.zones or self.layout.lines or self.layout.exclusions or self.ground)

    @property
    def reference_size(self) -> tuple[int, int] | None:
        """Width and height of the reference view, if it is not the first frame."""
        if self.layout.reference_size or self.reference_image is None:
            return self.layout.reference_size
        return self.reference_image.shape[1], self.reference_image.shape[0]

    def get_saved_reference_path(self, results_path: Path) -> Path:
        """Return where a live run keeps its first frame for restarts. Redrawn shapes give another path."""
        shapes = [zone.polygon for zone in self.layout.zones] + [line.points for line in self.layout.lines]
        shapes += [*self.layout.exclusions, *([self.ground.matrix] if self.ground else [])]
        digest = hashlib.sha256(json.dumps([shape.round(6).tolist() for shape in shapes]).encode()).hexdigest()
        return results_path.with_name(f"{results_path.stem}.reference-{digest[:8]}.png")

    def with_saved_reference(self, path: Path) -> Self:
        """Return the options with the image at `path` as the reference view."""
        log.info("Registering the frames to %s; delete it if the shapes were drawn on the current view", path)
        return replace(self, reference_image=replace(self.layout, reference_image=path).read_reference_image())


class MonitoringSession:
    """Pass each frame to a monitor, and its events to the files of the roles events, counts, visits and report.

    Use it as a context manager. The tables are completed and the report is written also when the run is cut short.
    """

    def __init__(
        self,
        options: MonitoringOptions,
        paths: Mapping[str, Path],
        class_names: Sequence[str],
        class_ids: Sequence[int] | None,
        frame_size: tuple[int, int] | None,
        title: str,
        is_live: bool,
    ) -> None:
        reference_size = options.reference_size or frame_size
        options.layout.validate_inside(reference_size)
        self.monitor = SafetyMonitor(
            options.layout.zones,
            lines=options.layout.lines,
            class_names=class_names,
            classes=None if class_ids is None else [class_names[class_id] for class_id in class_ids],
            machines=options.machines,
            ground=options.ground,
            anchor=options.anchor,
            safe_distance=options.safe_distance,
            frame_size=reference_size,
        )
        self.columns: tuple[str, ...] = _GROUND_COLUMNS if options.ground else ()
        self._exclusions = options.layout.exclusions
        self._paths = paths
        self._class_ids = class_ids
        self._clock_offset = 0.0
        self._clock = self._convert_to_posix_time if is_live else None
        self._counter = IntervalCounter(self.monitor, options.interval, self._clock) if "counts" in paths else None
        self._report = SafetyReport(self.monitor, title, self._exclusions) if "report" in paths else None
        self._writers: dict[str, Any] = {}
        self._latest: tuple[Detections, np.ndarray | None] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for role, open_file in [("events", open_events), ("counts", open_counts), ("visits", open_visits)]:
                if role in self._paths:
                    self._writers[role] = stack.enter_context(open_file(self._paths[role], self._clock))
            stack.push(self._finish)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def update(self, output: FrameOutput, selected: Detections) -> np.ndarray | None:
        """Monitor one frame. Return the (n, 5) ground columns of the `selected` tracks, if there is a calibration."""
        number, time, image, detections, tracks, camera, fault = output
        self._clock_offset = system_time.time() - time
        events = self.monitor.update(tracks, number, time, camera, fault, detections)
        self._latest = tracks, camera
        self._write(events)
        if self._report:
            self._report.add(filter_classes(tracks, self._class_ids), events, time, image, camera)
        return self.monitor.measure_tracks(selected, camera) if self.columns else None

    def report_stall(self, fault: CameraFault, time: float) -> None:
        """Record that no frame has arrived until `time`."""
        if self._latest:
            events = self.monitor.update_camera_fault(fault, time)
            self._write(events)
            if self._report:
                self._report.add_events(events)

    def draw(self, image: np.ndarray) -> None:
        """Draw the shapes and the latest frame's warnings, in place."""
        if self._latest:
            draw_safety(image, self.monitor, *self._latest, exclusions=self._exclusions)

    def _convert_to_posix_time(self, time: float) -> float:
        return time + self._clock_offset

    def _write(self, events: Sequence[Event], is_final: bool = False) -> None:
        if "events" in self._writers:
            self._writers["events"](events)
        if "visits" in self._writers:
            visits = [Visit.from_event(event) for event in events if event.type == "leave"]
            self._writers["visits"](visits + self.monitor.open_visits if is_final else visits)
        if self._counter:
            self._writers["counts"](self._counter.finish(events) if is_final else self._counter.update(events))

    def _finish(self, error_type: object, *_: object) -> None:
        if error_type is not None and self._latest is None:
            return
        events = self.monitor.finish()
        try:
            self._write(events, is_final=True)
        finally:
            if self._report:
                self._report.add_events(events)
                self._report.save(self._paths["report"])


class ReferenceRecorder:
    """Save the first frame of a live source once the camera has been healthy for a while, for use after a restart."""

    _HEALTHY_SECONDS = 3.0

    def __init__(self, path: Path, reference_size: tuple[int, int]) -> None:
        self._path: Path | None = path
        self._size = reference_size
        self._candidate: FrameOutput | None = None

    def update(self, output: FrameOutput) -> None:
        """Consider one frame."""
        if self._path is None:
            return
        if output.camera_fault:
            self._candidate = None
        elif self._candidate is None:
            self._candidate = output
        elif output.time - self._candidate.time >= self._HEALTHY_SECONDS:
            self._save(self._path, self._candidate)
            self._path = self._candidate = None

    def _save(self, path: Path, output: FrameOutput) -> None:
        assert output.image is not None
        write_image(path, warp_to_reference(output.image, output.camera, self._size))
        log.info("Saved the reference view to %s, so that the shapes stay in position after a restart", path)
