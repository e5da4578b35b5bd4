"""One training image with its labels and its motion evidence."""

from dataclasses import dataclass

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.features.pyramid import Pyramid


@dataclass(frozen=True, eq=False)
class LabelledImage:
    """A BGR image and its labels.

    Attributes
    ----------
    view : int, optional
        The index of the fixed camera that took the image. An augmented image has none.
    background : (height / 2, width / 2, 3) uint8, optional
        The empty scene.
    motion : (height / 2, width / 2) or (height / 2, width / 2, 2) uint8, optional
        The difference from `background` or, on time-lapse, the change from earlier frames.
    regions : (n, 4) float64, optional
        The motion regions, to which a scan is limited.
    is_labelled : bool
        False for a frame that only has ignore regions around its changes.
    """

    image: np.ndarray
    labels: Detections
    view: int | None = None
    background: np.ndarray | None = None
    motion: np.ndarray | None = None
    regions: np.ndarray | None = None
    is_labelled: bool = True

    @property
    def size(self) -> tuple[int, int]:
        """The width and height in pixels."""
        return self.image.shape[1], self.image.shape[0]

    @property
    def byte_count(self) -> int:
        return sum(plane.nbytes for plane in (self.image, self.background, self.motion) if plane is not None)

    @property
    def has_static_background(self) -> bool:
        """Whether other training images show the same background."""
        return self.view is not None and self.background is not None

    def get_objects(self, class_id: int) -> np.ndarray:
        return self.labels.xyxy[(self.labels.class_id == class_id) & ~self.labels.column("ignore")]

    def get_ignored_boxes(self) -> np.ndarray:
        return self.labels.xyxy[self.labels.column("ignore")]

    def get_untruncated_objects(self, class_id: int) -> np.ndarray:
        """Return the objects that the border does not cut."""
        xyxy = self.get_objects(class_id)
        return xyxy[(xyxy[:, :2] > 1).all(axis=1) & (xyxy[:, 2:] < np.subtract(self.size, 1)).all(axis=1)]

    def create_pyramid(self, channels: str) -> Pyramid:
        pyramid = Pyramid(self.image, channels)
        if self.motion is not None:
            pyramid.set_motion(self.motion)
        return pyramid
