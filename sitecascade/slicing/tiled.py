"""The base class of the slicing detectors: detection on tiles, and merging."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.detector import Detector, get_class_names, get_min_confidence, with_min_confidence
from sitecascade.core.errors import InputError
from sitecascade.core.images import as_bgr
from sitecascade.core.parallel import thread_map
from sitecascade.slicing.grid import Overlap, parse_overlap
from sitecascade.slicing.merging import Merger, resolve_class_id, to_image_coordinates


class Trace(NamedTuple):
    """The intermediate and final results of slicing one image.

    Attributes
    ----------
    tiles : ndarray of shape (n_tiles, 4), int
        `xyxy` in pixels.
    parts : list of Detections
        One for each tile, in that tile's coordinates.
    merged : Detections
        In image coordinates.
    """

    tiles: np.ndarray
    parts: list[Detections]
    merged: Detections

    @property
    def unmerged(self) -> Detections:
        """The boxes of all tiles, in image coordinates."""
        return to_image_coordinates(self.parts, self.tiles)[0]


@dataclass(frozen=True)
class TiledDetector(ABC):
    """A wrapper around `detector`, with the same class names and operating point."""

    detector: Detector
    _: KW_ONLY
    overlap: Overlap = 0.2
    merger: Merger = field(default_factory=Merger)
    classes: Sequence[str | int] | None = None
    batch_size: int = 8
    n_jobs: int | None = 1

    def __post_init__(self) -> None:
        if not callable(self.detector):
            raise InputError(f"a detector must be callable with an image, not {type(self.detector).__name__}")
        if self.batch_size < 1:
            raise InputError(f"batch_size must be 1 or more, not {self.batch_size}")
        parse_overlap(self.overlap)

    @property
    def class_names_(self) -> tuple[str, ...]:
        return get_class_names(self.detector)

    @property
    def min_confidence_(self) -> float | None:
        return get_min_confidence(self.detector)

    @property
    def thread_safe(self) -> bool:
        return getattr(self.detector, "thread_safe", False)

    def with_min_confidence(self, min_confidence: float) -> Self:
        """Return a copy whose wrapped detector has another operating point."""
        return replace(self, detector=with_min_confidence(self.detector, min_confidence))

    def __call__(self, image: np.ndarray) -> Detections:
        return self.trace(image).merged

    @abstractmethod
    def trace(self, image: np.ndarray) -> Trace:
        """Detect objects in `image`, and also return the tiles and their boxes."""

    def detect_tiles(self, image: np.ndarray, tiles: np.ndarray) -> list[Detections]:
        """Return the detections of each tile, in its own coordinates. Tiles are passed as views of `image`."""
        detector = self.detector
        crops = [image[top:bottom, left:right] for left, top, right, bottom in tiles.tolist()]
        if hasattr(detector, "detect_batch"):
            batches = [crops[start : start + self.batch_size] for start in range(0, len(crops), self.batch_size)]
            parts = [part for batch in thread_map(detector.detect_batch, batches, self.n_jobs) for part in batch]
        else:
            parts = list(thread_map(detector, crops, self.n_jobs))
        for part in parts:
            if not isinstance(part, Detections):
                type_name = f"{type(part).__module__}.{type(part).__name__}"
                raise InputError(f"a detector must return sitecascade.Detections, not {type_name}")
        if self.classes is None:
            return parts
        class_ids = [resolve_class_id(name_or_id, self.class_names_) for name_or_id in self.classes]
        return [part[np.isin(part.class_id, class_ids)] for part in parts]

    def merge(self, image: np.ndarray, tiles: np.ndarray, parts: list[Detections]) -> Trace:
        """Merge `parts`, the detections of `tiles`."""
        return Trace(
            tiles, parts, self.merger(parts, tiles, get_image_size(image), self.class_names_, self.min_confidence_)
        )

    def trace_tiles(self, image: np.ndarray, tiles: np.ndarray) -> Trace:
        """Detect in the given tiles (integer `xyxy`), and merge."""
        image = as_bgr(image)
        return self.merge(image, tiles, self.detect_tiles(image, tiles))


def get_image_size(image: np.ndarray) -> tuple[int, int]:
    """Return (width, height) in pixels."""
    return image.shape[1], image.shape[0]
