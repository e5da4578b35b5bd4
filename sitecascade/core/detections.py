"""The type that detectors, trackers, label files and metrics exchange."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.core.errors import InputError

_OPTIONAL_COLUMNS = {"tracker_id": (np.int64, ()), "velocity": (np.float64, (2,)), "ignore": (np.bool_, ())}


class Detections:
    """The boxes of one image, with one array for each attribute.

    Parameters
    ----------
    xyxy : (n, 4) array
        Left, top, right and bottom, in pixels from 0.
    confidence : (n,) array, default 1
    class_id : (n,) array, default 0
        Index into the class names of the detector or data set.
    tracker_id : (n,) array, optional
        Track id. In labels, -1 marks a box without one.
    velocity : (n, 2) array, optional
        Pixels per second.
    ignore : (n,) array, optional
        In labels: boxes that count neither as objects nor as background.

    Examples
    --------
    >>> detections = Detections([[0, 0, 10, 20], [5, 5, 9, 9]], confidence=[0.9, 0.2])
    >>> len(detections[detections.confidence > 0.5])
    1
    """

    __slots__ = ("class_id", "confidence", "ignore", "tracker_id", "velocity", "xyxy")

    def __init__(
        self,
        xyxy: ArrayLike = (),
        confidence: ArrayLike | None = None,
        class_id: ArrayLike | None = None,
        tracker_id: ArrayLike | None = None,
        velocity: ArrayLike | None = None,
        ignore: ArrayLike | None = None,
    ) -> None:
        boxes = np.asarray(xyxy, np.float64)
        if boxes.size == 0:
            boxes = boxes.reshape(0, 4)
        if boxes.ndim != 2 or boxes.shape[1] != 4:
            raise InputError(f"xyxy must have the shape (n, 4), not {boxes.shape}")
        n = len(boxes)
        self.xyxy: np.ndarray = boxes
        self.confidence = np.ones(n) if confidence is None else _as_column("confidence", confidence, np.float64, (n,))
        self.class_id = np.zeros(n, np.int64) if class_id is None else _as_column("class_id", class_id, np.int64, (n,))
        self.tracker_id = None if tracker_id is None else _as_column("tracker_id", tracker_id, np.int64, (n,))
        self.velocity = None if velocity is None else _as_column("velocity", velocity, np.float64, (n, 2))
        self.ignore = None if ignore is None else _as_column("ignore", ignore, np.bool_, (n,))

    @classmethod
    def merge(cls, parts: Iterable[Detections]) -> Detections:
        """Concatenate `parts` in order. An optional column is kept if any part has it."""
        parts = list(parts)
        if not parts:
            return cls()
        names = [name for name in cls.__slots__ if any(getattr(part, name) is not None for part in parts)]
        return cls(**{name: np.concatenate([part.column(name) for part in parts]) for name in names})

    def column(self, name: str) -> np.ndarray:
        """Return the column `name`. An absent one is filled with its default: id -1, velocity 0, not ignored."""
        values = getattr(self, name)
        if values is not None:
            return values
        dtype, shape = _OPTIONAL_COLUMNS[name]
        return np.full((len(self), *shape), -1 if name == "tracker_id" else 0, dtype)

    def replace(self, **columns: Any) -> Detections:
        """Return new detections with the given `columns` replaced. The other arrays are shared, not copied."""
        return Detections(**(self._get_columns() | columns))

    def _get_columns(self) -> dict[str, Any]:
        return {name: values for name in self.__slots__ if (values := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: Any) -> Detections:
        if isinstance(rows, int | np.integer):
            rows = [rows]
        return Detections(**{name: values[rows] for name, values in self._get_columns().items()})

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Detections):
            return NotImplemented
        return all(np.array_equal(self.column(name), other.column(name)) for name in self.__slots__)

    def __repr__(self) -> str:
        return f"Detections({', '.join(f'{name}={values!r}' for name, values in self._get_columns().items())})"


def _as_column(name: str, values: ArrayLike, dtype: type, shape: tuple[int, ...]) -> np.ndarray:
    column: np.ndarray = np.asarray(values, dtype)
    if column.shape == shape:
        return column
    if column.size == shape[0] == 0:
        return column.reshape(shape)
    raise InputError(f"{name} must have the shape {shape}, one entry per box, not {column.shape}")
