"""Matching of an image against the camera views that a model was trained on."""

from dataclasses import dataclass

import cv2
import numpy as np

from sitecascade.features.pyramid import Pyramid

DESCRIPTOR_PIXELS = 48
_MIN_CORRELATION = 0.35  # different views correlate near 0; the same view stays far above this even with a crowd
_MAX_ASPECT_DIFFERENCE_FRACTION = 0.02


def compute_view_descriptor(pyramid: Pyramid) -> np.ndarray:
    """Return a (48, 48) float32 edge image that depends little on resolution and brightness."""
    octave = max(min(pyramid.width, pyramid.height) // DESCRIPTOR_PIXELS, 1).bit_length() - 1
    grey = cv2.cvtColor(pyramid.get_image(octave), cv2.COLOR_BGR2GRAY)
    thumbnail = cv2.resize(grey, (DESCRIPTOR_PIXELS, DESCRIPTOR_PIXELS), interpolation=cv2.INTER_AREA).astype(
        np.float32
    )
    edges = thumbnail - cv2.blur(thumbnail, (3, 3))
    return np.sign(edges) * np.sqrt(np.abs(edges))


@dataclass(frozen=True, eq=False)
class CameraViews:
    """The training cameras: (n, 48, 48) float32 `descriptors` and (n, 2) int64 `frame_sizes` as (width, height)."""

    descriptors: np.ndarray
    frame_sizes: np.ndarray

    def __len__(self) -> int:
        return len(self.descriptors)

    def match_view(self, pyramid: Pyramid) -> tuple[int | None, float]:
        """Return the index of the matching view or None, and the image height over that view's (default: view 0)."""
        if not len(self):
            return None, 1.0
        stored = self.descriptors.reshape(len(self), -1)
        query = compute_view_descriptor(pyramid).ravel()
        correlation = (stored * query).sum(axis=1) / np.sqrt((stored**2).sum(axis=1) * (query**2).sum() + 1e-9)
        zoom_x, zoom_y = ((pyramid.width, pyramid.height) / self.frame_sizes).T
        correlation[np.abs(zoom_x / zoom_y - 1) > _MAX_ASPECT_DIFFERENCE_FRACTION] = 0
        view = int(correlation.argmax())
        if correlation[view] < _MIN_CORRELATION:
            return None, float(zoom_y[0])
        return view, float(zoom_y[view])
