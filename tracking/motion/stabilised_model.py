"""A background model that is compensated for camera motion."""

import cv2
import numpy as np

from sitecascade.tracking.camera.transform import transform_boxes
from sitecascade.tracking.motion.model import Motion, MotionModel

_MAX_SHIFT_FRACTION = 0.1  # of the image width; a larger camera shift restarts the model


class StabilisedMotionModel(MotionModel):
    """A `MotionModel` with camera motion compensation."""

    def __init__(self, min_scale: float) -> None:
        super().__init__(min_scale)
        self._from_background = np.eye(3)
        self._to_frame = np.eye(2, 3)
        self._has_moved = False

    def warp_background(self) -> np.ndarray:
        """Return a copy of the background that is aligned with the last frame."""
        size = self.background.shape[1::-1]
        return cv2.warpAffine(self.background, self._to_frame, size, borderMode=cv2.BORDER_REPLICATE)

    def update_stabilised(
        self,
        image: np.ndarray,
        time: float,
        predicted_boxes: np.ndarray,
        camera: np.ndarray | None,
        protected_boxes: np.ndarray | None = None,
    ) -> Motion:
        """Apply `update` to a frame whose 2x3 transform from the reference frame is `camera`, in pixels of `image`."""
        self._has_moved |= camera is not None
        if not self._has_moved:
            return self.update(image, time, predicted_boxes, protected_boxes)
        transform = np.eye(3) if camera is None else np.vstack([camera, (0, 0, 1)])
        size = image.shape[1::-1]
        to_frame = (transform @ self._from_background)[:2]
        centre_shift = np.abs(to_frame @ (*size, 2) - size).max() / 2
        if image.shape != self.background.shape or centre_shift > _MAX_SHIFT_FRACTION * size[0]:
            self._from_background = np.linalg.inv(transform)
            self.background = self.background[:0]  # a different shape makes `update` restart the model
            to_frame = np.eye(2, 3)
        self._to_frame = to_frame
        if (to_frame == np.eye(2, 3)).all():
            return self.update(image, time, predicted_boxes, protected_boxes)
        to_background = cv2.invertAffineTransform(to_frame)
        stabilised = cv2.warpAffine(
            image, to_background, size, self.background.copy(), borderMode=cv2.BORDER_TRANSPARENT
        )
        regions, difference = self.update(
            stabilised,
            time,
            transform_boxes(predicted_boxes, to_background),
            None if protected_boxes is None else transform_boxes(protected_boxes, to_background),
        )
        return Motion(transform_boxes(regions, to_frame), cv2.warpAffine(difference, to_frame, size))
