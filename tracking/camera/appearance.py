"""Thumbnails of a camera's view, and their comparison with learnt templates."""

from collections import deque
from typing import Literal

import cv2
import numpy as np

from sitecascade.tracking.camera.health_config import HEALTH_CONFIG as CONFIG

THUMBNAIL_SIZE = (96, 72)
_CELL_GRID = (32, 24)
_BLOCKS_PER_SIDE = 4
_LOG_LEVELS = np.log(np.arange(256, dtype=np.float32) + 16)  # the offset limits the noise of dark pixels


def sample_thumbnail(image: np.ndarray, to_image: np.ndarray | None = None) -> np.ndarray:
    """Return a grey (72, 96) uint8 thumbnail of point samples, whose cost does not depend on the resolution.

    `to_image` is a 2x3 affine from thumbnail pixels to image pixels. By default the thumbnail spans the image.
    """
    if to_image is None:
        samples = cv2.resize(image, THUMBNAIL_SIZE, interpolation=cv2.INTER_NEAREST)
    else:
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        samples = cv2.warpAffine(image, to_image, THUMBNAIL_SIZE, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.cvtColor(samples, cv2.COLOR_BGR2GRAY)


def split_blocks(plane: np.ndarray) -> np.ndarray:
    """Return the 4x4 blocks of a (height, width) array as 16 rows."""
    height, width = plane.shape
    grid = plane.reshape(_BLOCKS_PER_SIDE, height // _BLOCKS_PER_SIDE, _BLOCKS_PER_SIDE, width // _BLOCKS_PER_SIDE)
    return grid.swapaxes(1, 2).reshape(_BLOCKS_PER_SIDE**2, -1)


def compute_descriptor(thumbnail: np.ndarray) -> np.ndarray:
    """Return the (16, 48) float32 blocks of high-pass filtered log intensity, which gain and shading barely change."""
    cells = cv2.LUT(cv2.resize(thumbnail, _CELL_GRID, interpolation=cv2.INTER_AREA), _LOG_LEVELS)
    return split_blocks(cells - cv2.blur(cells, (3, 3)))


class ViewTemplates:
    """Running means of the descriptors of one view, one for each kind of lighting that it has been seen in."""

    def __init__(self) -> None:
        self._templates: deque[np.ndarray] = deque(maxlen=CONFIG.max_template_count)

    def __len__(self) -> int:
        return len(self._templates)

    def add(self, descriptor: np.ndarray) -> bool:
        """Add `descriptor` as a template. Return `False` if it has too little texture to be one."""
        is_textured = np.count_nonzero(_compute_contrast(descriptor) > CONFIG.min_block_contrast)
        if is_textured < CONFIG.min_textured_block_count:
            return False
        self._templates.append(descriptor.copy())
        return True

    def update(self, descriptor: np.ndarray, elapsed_seconds: float) -> Literal["covered", "view_changed"] | None:
        """Return why `descriptor` matches no template. If it matches one, learn from it and return `None`."""
        contrast = _compute_contrast(descriptor)
        comparisons = [_compare(descriptor, contrast, template) for template in self._templates]
        best_index = max(range(len(comparisons)), key=comparisons.__getitem__)
        correlation, covered_fraction = comparisons[best_index]
        if covered_fraction >= CONFIG.min_covered_block_fraction:
            return "covered"
        if correlation < CONFIG.min_block_correlation:
            return "view_changed"
        template = self._templates[best_index]
        del self._templates[best_index]
        self._templates.append(template)  # the least recently matched template is evicted first
        if correlation >= CONFIG.new_template_correlations[1]:
            rate = min(elapsed_seconds / CONFIG.template_time_constant_seconds, CONFIG.max_template_learning_rate)
            template += rate * (descriptor - template)
        elif correlation >= CONFIG.new_template_correlations[0]:
            self.add(descriptor)
        return None


def is_uniform(descriptor: np.ndarray) -> bool:
    """Return whether no block has any texture."""
    return bool(_compute_contrast(descriptor).max() <= CONFIG.min_block_contrast)


def _compute_contrast(descriptor: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(descriptor, descriptor) / descriptor.shape[1])


def _compare(descriptor: np.ndarray, contrast: np.ndarray, template: np.ndarray) -> tuple[float, float]:
    """Return the correlation that the best-matching blocks reach, and the fraction of blocks without their texture."""
    template_contrast = _compute_contrast(template)
    correlations = np.vecdot(descriptor, template) / (descriptor.shape[1] * contrast * template_contrast + 1e-9)
    blocks = zip(correlations.tolist(), contrast.tolist(), template_contrast.tolist(), strict=True)
    textured = sorted((block for block in blocks if block[2] > CONFIG.min_block_contrast), reverse=True)
    if len(textured) < CONFIG.min_textured_block_count:  # the texture was that of objects that have left
        return 1.0, 0.0
    covered_count = sum(
        correlation < CONFIG.min_block_correlation and actual < CONFIG.max_covered_contrast_ratio * expected
        for correlation, actual, expected in textured
    )
    return textured[round(CONFIG.min_matching_block_fraction * len(textured)) - 1][0], covered_count / len(textured)
