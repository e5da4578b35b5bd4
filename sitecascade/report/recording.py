"""The files that a run over a video writes: its results, and the rendered video."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.files import PathLike
from sitecascade.io.results import open_results
from sitecascade.io.video import VideoWriter
from sitecascade.pipeline.frame_loop import FrameOutput
from sitecascade.report.draw import TrackPainter, draw_camera_fault


class Observer(Protocol):
    """Receives each frame, and may add columns to the results and an overlay to the video."""

    columns: tuple[str, ...]

    def update(self, output: FrameOutput, selected: Detections) -> np.ndarray | None: ...

    def draw(self, image: np.ndarray) -> None: ...


class Recorder:
    """Write each frame's boxes to `path` and, with `render`, draw them into a video.

    Use it as a context manager. `foot` is as for `TrackPainter`, and `sample_aspect_ratio` as for `VideoWriter`.
    """

    def __init__(
        self,
        path: PathLike,
        class_names: Sequence[str],
        fps: float,
        render: PathLike | None = None,
        observer: Observer | None = None,
        *,
        foot: bool = False,
        sample_aspect_ratio: Fraction = Fraction(1),
    ) -> None:
        self.path = Path(path)
        self.frame_count = self.box_count = self.track_count = 0
        self._class_names = class_names
        self._observer = observer
        self._video = None
        if render is not None:
            self._video = VideoWriter(
                render, fps, preset="ultrafast", sample_aspect_ratio=sample_aspect_ratio, speed_up_time_lapse=True
            )
        self._painter = TrackPainter(class_names, foot=foot)
        self._start_time = 0.0
        self._max_track_id = 0
        self._canvas: np.ndarray | None = None
        self._encoding: Future[None] | None = None

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        columns = self._observer.columns if self._observer else ()
        self._results = self._stack.enter_context(open_results(self.path, self._class_names, columns))
        if self._video:
            self._stack.enter_context(self._video)
            self._encoder = self._stack.enter_context(ThreadPoolExecutor(1, "sitecascade-encoder"))
            self._stack.callback(self._wait_for_encoder)
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def write(self, output: FrameOutput, selected: Detections) -> None:
        """Write `selected`, which are tracks or detections of `output`."""
        extra = self._observer.update(output, selected) if self._observer else None
        size = None if output.image is None else (output.image.shape[1], output.image.shape[0])
        self._results.write(selected, frame=output.number, time=output.time, size=size, extra=extra)
        if not self.frame_count:
            self._start_time = output.time
        if self._video and output.image is not None:
            self._render(output, output.image.copy(), selected)
        new_ids = [track_id for track_id in selected.column("tracker_id").tolist() if track_id > self._max_track_id]
        self._max_track_id = max(new_ids, default=self._max_track_id)
        self.frame_count += 1
        self.box_count += len(selected)
        self.track_count += len(new_ids)

    def _render(self, output: FrameOutput, canvas: np.ndarray, selected: Detections) -> None:
        fault = output.camera_fault
        if fault and not fault.is_active and self._canvas is not None:
            # A player shows the last frame for the length of a gap, so that frame has to carry the label.
            gap_canvas = self._canvas.copy()
            draw_camera_fault(gap_canvas, fault.cause)
            self._encode(gap_canvas, fault.start_time)
        if self._observer:
            self._observer.draw(canvas)
        self._canvas = self._painter.paint(canvas, selected, output.time, output.camera)
        if fault and fault.is_active:
            draw_camera_fault(self._canvas, fault.cause)
        self._encode(self._canvas, output.time)

    def _encode(self, canvas: np.ndarray, time: float) -> None:
        assert self._video
        self._wait_for_encoder()
        self._encoding = self._encoder.submit(self._video.write, canvas, time - self._start_time)

    def _wait_for_encoder(self) -> None:
        """Encoding overlaps the next frame's detection; its errors are raised here."""
        encoding, self._encoding = self._encoding, None
        if encoding:
            encoding.result()
