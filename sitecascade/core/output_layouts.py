"""The output layouts of YOLO exports: identification and decoding."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sitecascade.core import boxes
from sitecascade.core.detections import Detections

type LayoutName = Literal["yolox", "v5", "v8", "end-to-end"]

LAYOUT_NAMES: tuple[LayoutName, ...] = ("yolox", "v5", "v8", "end-to-end")
_STRIDE_SETS = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_V5_ANCHOR_COUNT = 3
_COCO_CLASS_COUNT = 80
_MAX_LOG_SIZE = 20
_MIN_GRID_CORRELATION = 0.9
_MIN_CONDITIONAL_CLASS_SCORE = 0.05


@dataclass(frozen=True, eq=False)
class Layout:
    """The format of one image's output, for C classes.

    ========== ================= ====================================================
    name       shape             one candidate
    ========== ================= ====================================================
    yolox      (cells, 5 + C)    centre, size, objectness, class scores
    v5         (boxes, 5 + C)    the same, for an RGB input from 0 to 1
    v8         (4 + C, cells)    centre, size, class scores
    end-to-end (boxes, 6)        corners, confidence, class id; needs no NMS
    ========== ================= ====================================================

    `cells` is a (cells, 3) array of the column, row and stride of each candidate, if boxes are relative to their cell.
    """

    name: LayoutName
    class_count: int
    cells: np.ndarray | None = None

    def decode_output(self, output: np.ndarray, min_confidence: float) -> Detections:
        """Return the candidates that may reach `min_confidence`, each with its best class, in network input pixels."""
        if self.name == "end-to-end":
            rows = output[(output[:, 4] >= min_confidence) & (output[:, 5] >= 0) & (output[:, 5] < self.class_count)]
            return Detections(rows[:, :4], rows[:, 4], rows[:, 5])
        if self.name == "v8":
            indices = np.flatnonzero(output[4 : 4 + self.class_count].max(axis=0) >= min_confidence)
            rows = output.T[indices]
            scores = rows[:, 4 : 4 + self.class_count]
        else:
            indices = np.flatnonzero(output[:, 4] >= min_confidence)
            rows = output[indices]
            scores = rows[:, 5 : 5 + self.class_count] * rows[:, 4:5]
        centre, size = rows[:, :2].astype(np.float64), rows[:, 2:4].astype(np.float64)
        if self.cells is not None:
            stride = self.cells[indices, 2:]
            centre = (centre + self.cells[indices, :2]) * stride
            size = np.exp(np.minimum(size, _MAX_LOG_SIZE)) * stride
        return Detections(boxes.from_centres(centre, size), scores.max(axis=1), scores.argmax(axis=1))


def identify_layout(
    output: np.ndarray,
    input_size: tuple[int, int],
    named_class_count: int,
    has_extra_columns: bool,
    declared_name: LayoutName | None = None,
) -> Layout | None:
    """Return the layout of a model's output for one blank image, or `None` unless exactly one layout fits.

    Parameters
    ----------
    output : array
        Without the batch dimension.
    input_size : (int, int)
        Width and height in pixels.
    named_class_count : int
        The number of class names in the file, or 0.
    has_extra_columns : bool
        Whether mask coefficients or keypoints follow the class scores.
    declared_name : str, optional
        The layout that the metadata states. It is only checked for consistency with `output`.
    """
    if output.ndim != 2 or not output.size:
        return None
    output = output.astype(np.float64)
    grids = {len(cells): cells for cells in (_build_cells(*input_size, strides) for strides in _STRIDE_SETS)}
    is_declared = declared_name is not None

    def count_classes(values: np.ndarray, first_column: int) -> int:
        """0 unless the columns from 4 to the last class are probabilities."""
        available_count = values.shape[1] - first_column
        count = named_class_count or available_count
        fits = 0 < count == available_count or (has_extra_columns and 0 < count < available_count)
        return count if fits and _is_probability(values[:, 4 : first_column + count]) else 0

    def is_in_pixels(values: np.ndarray) -> bool:
        return bool(values[:, 0].max() > input_size[0] / 2)

    layouts = []
    is_end_to_end = _is_end_to_end(output, named_class_count, has_extra_columns)
    if is_end_to_end:
        layouts.append(Layout("end-to-end", named_class_count))
    if (count := count_classes(output.T, 4)) and (is_declared or (output.shape[1] in grids and is_in_pixels(output.T))):
        layouts.append(Layout("v8", count))
    # With one class, an end-to-end output also has 6 columns, but its last one is a class id and not a score.
    if (count := count_classes(output, 5)) and (is_declared or not is_end_to_end or output[:, 5].any()):
        cells = grids.get(len(output))
        if not is_in_pixels(output):
            if cells is not None and not _follows_grid(output, cells):
                layouts.append(Layout("yolox", count, cells))
        elif is_declared:
            layouts += [Layout("yolox", count), Layout("v5", count)]
        elif len(output) / _V5_ANCHOR_COUNT in grids or (cells is not None and (output[:, 4] == 1).all()):
            layouts.append(Layout("v5", count))  # YOLOv6 has no anchors, and a constant objectness
        elif cells is not None and (named_class_count or _has_objectness(output)):
            layouts.append(Layout("yolox", count))
    layouts = [layout for layout in layouts if declared_name in (None, layout.name)]
    return layouts[0] if len(layouts) == 1 else None


def _is_probability(values: np.ndarray) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())


def _is_end_to_end(output: np.ndarray, class_count: int, has_extra_columns: bool) -> bool:
    if not class_count or not (output.shape[1] == 6 or (has_extra_columns and output.shape[1] > 6)):
        return False
    is_normalised = 0 < output[:, :4].max() <= 1  # RT-DETR's centres and sizes
    return not is_normalised and _is_probability(output[:, 4]) and bool(np.isin(output[:, 5], range(class_count)).all())


def _follows_grid(output: np.ndarray, cells: np.ndarray) -> bool:
    """Whether x grows with the cell's column, as a normalised centre does and an offset within a cell does not."""
    cell_x = cells[:, 0] * cells[:, 2]
    return bool(
        np.ptp(output[:, 0]) and np.ptp(cell_x) and np.corrcoef(output[:, 0], cell_x)[0, 1] > _MIN_GRID_CORRELATION
    )


def _has_objectness(output: np.ndarray) -> bool:
    """A transposed v8 output has the same shape, but its class scores are all near 0 on a blank image."""
    return output.shape[1] == 5 + _COCO_CLASS_COUNT or output[:, 5:].max(axis=1).mean() > _MIN_CONDITIONAL_CLASS_SCORE


def _build_cells(width: int, height: int, strides: tuple[int, ...]) -> np.ndarray:
    levels = []
    for stride in strides:
        row, column = np.indices((-(-height // stride), -(-width // stride))).reshape(2, -1)
        levels.append(np.column_stack([column, row, np.full(len(row), stride)]))
    return np.concatenate(levels)
