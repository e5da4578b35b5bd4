"""Incremental writing of detections and tracks."""

import json
import time as time_module
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sitecascade.core.boxes import to_xywh
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, check_output
from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS, format_frame_name
from sitecascade.io.labels.coco import RESULTS_MARK
from sitecascade.io.labels.mot import get_class_numbers
from sitecascade.io.labels.table import RESULTS_HEADER
from sitecascade.io.record_file import RecordFile
from sitecascade.io.text import format_csv_cell

_MIN_FLUSH_INTERVAL_SECONDS = 0.5
_MAX_FLUSH_TIME_FRACTION = 0.1


@contextmanager
def open_results(
    path: PathLike,
    class_names: Sequence[str] = (),
    extra_columns: Sequence[str] = (),
    *,
    category_ids: Sequence[int] | None = None,
) -> Iterator[ResultWriter]:
    """Open a file for detections or tracks.

    However the run ends, the file contains only complete records. An existing file is kept until there is a box to
    write or the block exits without an error.

    Parameters
    ----------
    path : path
        The suffix selects the format: `.txt` MOTChallenge, `.csv` a table, `.json` COCO.
    class_names : sequence of str
        The names that `class_id` indexes.
    extra_columns : sequence of str
        The names of additional numbers for each box. MOTChallenge files omit them.
    category_ids : sequence of int, optional
        For each class, its category id in an existing COCO set. A `.json` file is then the results list that
        pycocotools' `loadRes` reads, and `write` requires `image_id`. By default it is a self-contained COCO document.

    Examples
    --------
    >>> with open_results("tracks.csv", ["worker"]) as results:  # doctest: +SKIP
    ...     results.write(tracks, frame=frame.number, time=frame.time)
    """
    coco_writer = _CocoDocumentWriter if category_ids is None else _CocoListWriter
    writer_type = {".txt": _MotWriter, ".csv": _CsvWriter, ".json": coco_writer}.get(Path(path).suffix.lower())
    if writer_type is None:
        raise InputError(f"cannot write {path}: results go to a .txt (MOTChallenge), .csv or .json (COCO) file")
    writer = writer_type(check_output(path), tuple(class_names), tuple(extra_columns), tuple(category_ids or ()))
    try:
        yield writer
        writer.create_file()
    finally:
        writer.close()


class _ImageResult(NamedTuple):
    detections: Detections
    frame: int
    time: float | None
    name: str | None
    size: tuple[int, int] | None
    extra: np.ndarray
    image_id: int | str | None

    @property
    def is_video_frame(self) -> bool:
        return self.name is None or self.time is not None


class ResultWriter:
    """An open result file, as `open_results` yields it. `boxes` counts the boxes written."""

    def __init__(
        self, path: Path, class_names: tuple[str, ...], extra_columns: tuple[str, ...], category_ids: tuple[int, ...]
    ) -> None:
        self.path = path
        self.class_names = class_names
        self.extra_columns = extra_columns
        self.category_ids = category_ids
        self.boxes = 0
        self._file: RecordFile | None = None
        self._replaces_existing_file = path.exists()

    def write(
        self,
        detections: Detections,
        *,
        frame: int,
        time: float | None = None,
        name: str | None = None,
        size: tuple[int, int] | None = None,
        extra: np.ndarray | None = None,
        image_id: int | str | None = None,
    ) -> None:
        """Append the boxes of one frame or image. Tracks with id -1 are omitted.

        Parameters
        ----------
        detections : Detections
        frame : int
            The frame number, or the position of the image, from 1.
        time : float, optional
            Seconds since the first frame.
        name : str, optional
            The file name of an image.
        size : (int, int), optional
            Width and height in pixels.
        extra : (box count, extra column count) array, optional
            NaN marks an unknown value.
        image_id : int or str, optional
            The id of the image in the COCO set that `category_ids` refers to.
        """
        name = None if name == format_frame_name(frame) else name
        shape = len(detections), len(self.extra_columns)
        extra = np.full(shape, np.nan) if extra is None else np.reshape(extra, shape)
        if detections.tracker_id is not None and not (is_confirmed := detections.tracker_id >= 0).all():
            detections, extra = detections[is_confirmed], extra[is_confirmed]
        if len(detections) or not self._replaces_existing_file:
            self.create_file()
        self._write_result(_ImageResult(detections, frame, time, name, size, extra, image_id))
        self.boxes += len(detections)

    def create_file(self) -> None:
        """Create or truncate the file, unless that has been done."""
        if self._file is None:
            self._file = RecordFile(self.path)
            self._write_header()

    def close(self) -> None:
        """Close the file."""
        if self._file is not None:
            self._file.close()

    def _write_header(self) -> None:
        pass

    def _write_result(self, result: _ImageResult) -> None:
        raise NotImplementedError

    def _append_records(self, records: str, trailer: str = "") -> None:
        if self._file is not None and (records or trailer):
            self._file.append_records(records, trailer)

    def _get_class_name(self, class_id: int) -> str:
        if 0 <= class_id < len(self.class_names):
            return self.class_names[class_id]
        return UNNAMED_CLASS if class_id == 0 else str(class_id)


class _MotWriter(ResultWriter):
    def _write_header(self) -> None:
        self._class_numbers = dict(enumerate(get_class_numbers(self.class_names)))

    def _write_result(self, result: _ImageResult) -> None:
        detections = result.detections
        rows = np.empty((len(detections), 7), object)
        rows[:, 0] = detections.column("tracker_id")
        rows[:, 1:5] = to_xywh(detections.xyxy) + np.array([1, 1, 0, 0])
        rows[:, 5] = detections.confidence
        rows[:, 6] = [self._class_numbers.get(class_id, class_id + 1) for class_id in detections.class_id.tolist()]
        self._append_records(f"{result.frame},%d,%.2f,%.2f,%.2f,%.2f,%.6g,%s,-1,-1\n" * len(rows) % tuple(rows.flat))


class _CsvWriter(ResultWriter):
    def _write_header(self) -> None:
        self._append_records(",".join([RESULTS_HEADER, *map(format_csv_cell, self.extra_columns)]) + "\n")

    def _write_result(self, result: _ImageResult) -> None:
        detections = result.detections
        time = "" if result.time is None else f"{result.time:.4f}"
        prefix = f"{result.frame if result.is_video_frame else ''},{time},{format_csv_cell(result.name or '')}"
        class_ids = detections.class_id.tolist()
        class_cells = {class_id: format_csv_cell(self._get_class_name(class_id)) for class_id in set(class_ids)}
        track_ids = [""] * len(detections) if detections.tracker_id is None else detections.tracker_id.tolist()
        velocity = np.full((len(detections), 2), np.nan) if detections.velocity is None else detections.velocity
        number_format = ",".join(["%.6g", *["%.2f"] * 6, *["%.3f"] * len(self.extra_columns)])
        numbers = np.column_stack([detections.confidence, detections.xyxy, velocity, result.extra]).tolist()
        rows = (
            f"{prefix},{track_id},{class_cells[class_id]},{(number_format % tuple(values)).replace('nan', '')}\n"
            for track_id, class_id, values in zip(track_ids, class_ids, numbers, strict=True)
        )
        self._append_records("".join(rows))


class _CocoWriter(ResultWriter):
    def _format_annotations(self, result: _ImageResult, prefixes: Sequence[str]) -> str:
        """Format each box as a JSON object that starts with its entry of `prefixes`."""
        detections = result.detections
        annotations = []
        boxes = to_xywh(detections.xyxy).tolist()
        for index, (prefix, score) in enumerate(zip(prefixes, detections.confidence.tolist(), strict=True)):
            left, top, width, height = boxes[index]
            optional_fields = "" if detections.tracker_id is None else f', "track_id": {detections.tracker_id[index]}'
            if detections.velocity is not None:
                optional_fields += ', "velocity": [{:.2f}, {:.2f}]'.format(*detections.velocity[index].tolist())
            for column, value in zip(self.extra_columns, result.extra[index].tolist(), strict=True):
                optional_fields += f", {json.dumps(column)}: {f'{value:.3f}' if np.isfinite(value) else 'null'}"
            annotations.append(
                f"{',' if self.boxes + index else ''}\n{{{prefix}, "
                f'"bbox": [{left:.2f}, {top:.2f}, {width:.2f}, {height:.2f}], "area": {width * height:.2f}, '
                f'"iscrowd": 0, "score": {score:.6g}{optional_fields}}}'
            )
        return "".join(annotations)


class _CocoListWriter(_CocoWriter):
    """A COCO results list, whose ids refer to an existing set."""

    def _write_header(self) -> None:
        self._append_records("[", "\n]\n")

    def _write_result(self, result: _ImageResult) -> None:
        if result.image_id is None:
            raise InputError(f"cannot write {self.path}: with category_ids, each image needs an image_id")
        class_ids = result.detections.class_id.tolist()
        if invalid_ids := [class_id for class_id in class_ids if not 0 <= class_id < len(self.category_ids)]:
            raise InputError(f"cannot write {self.path}: category_ids has no entry for class_id {invalid_ids[0]}")
        image_id = json.dumps(result.image_id)
        prefixes = [f'"image_id": {image_id}, "category_id": {self.category_ids[class_id]}' for class_id in class_ids]
        if prefixes:
            self._append_records(self._format_annotations(result, prefixes), "\n]\n")


class _CocoDocumentWriter(_CocoWriter):
    """A COCO document. Annotations are appended; categories and images are a trailer that each flush rewrites."""

    def __init__(
        self, path: Path, class_names: tuple[str, ...], extra_columns: tuple[str, ...], category_ids: tuple[int, ...]
    ) -> None:
        super().__init__(path, class_names, extra_columns, category_ids)
        self._images: list[str] = []
        self._pending_annotations: list[str] = []  # one entry for each of the last images
        self._class_ids = set(range(len(class_names)))
        self._next_flush_time = 0.0
        self._has_failed = False

    def _write_header(self) -> None:
        self._has_failed = True
        header = f'{{"info": {{"description": "{RESULTS_MARK}"}},\n"annotations": ['
        self._append_records(header, self._format_trailer(0))
        self._has_failed = False

    def _write_result(self, result: _ImageResult) -> None:
        image_id = len(self._images) + 1
        image: dict[str, object] = {"id": image_id, "file_name": result.name or format_frame_name(result.frame)}
        if result.size:
            image |= {"width": int(result.size[0]), "height": int(result.size[1])}
        if result.is_video_frame:
            image["frame"] = int(result.frame)
        if result.time is not None:
            image["time"] = round(float(result.time), 4)
        class_ids = result.detections.class_id.tolist()
        prefixes = [
            f'"id": {annotation_id}, "image_id": {image_id}, "category_id": {class_id + 1}'
            for annotation_id, class_id in enumerate(class_ids, self.boxes + 1)
        ]
        annotations = self._format_annotations(result, prefixes)
        self._class_ids.update(class_ids)
        self._images.append(json.dumps(image))
        self._pending_annotations.append(annotations)
        if self._file is not None and time_module.monotonic() >= self._next_flush_time:
            self._flush_pending()

    def close(self) -> None:
        try:
            if self._file is not None and not self._has_failed:
                self._flush_pending()
        finally:
            super().close()

    def _format_trailer(self, image_count: int) -> str:
        categories = [{"id": index + 1, "name": self._get_class_name(index)} for index in sorted(self._class_ids)]
        images = ",\n".join(self._images[:image_count])
        return f'\n],\n"categories": {json.dumps(categories)},\n"images": [\n{images}\n]}}\n'

    def _flush_images(self, count: int) -> None:
        image_count = len(self._images) - len(self._pending_annotations) + count
        self._append_records("".join(self._pending_annotations[:count]), self._format_trailer(image_count))
        del self._pending_annotations[:count]

    def _flush_pending(self) -> None:
        start_time = time_module.monotonic()
        count = len(self._pending_annotations)
        try:
            self._flush_images(count)
        except InputError:
            self._has_failed = True
            while count > 1:  # binary search for the most images that fit
                count = (count + 1) // 2
                with suppress(InputError):
                    self._flush_images(min(count, len(self._pending_annotations)))
            raise
        # The trailer grows with the run, so the interval does too.
        end_time = time_module.monotonic()
        interval = max(_MIN_FLUSH_INTERVAL_SECONDS, (end_time - start_time) / _MAX_FLUSH_TIME_FRACTION)
        self._next_flush_time = end_time + interval
