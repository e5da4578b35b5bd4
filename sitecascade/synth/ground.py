"""The ground texture of the site, and its illumination."""

import cv2
import numpy as np

from sitecascade.synth.camera import FULL_SIZE, PIXELS_PER_METRE

_DOWNSAMPLING_FACTOR = 4  # low-frequency fields are computed at reduced resolution
_X, _Y = np.meshgrid(
    *(
        (np.arange(length // _DOWNSAMPLING_FACTOR, dtype=np.float32) * _DOWNSAMPLING_FACTOR - length / 2)
        / PIXELS_PER_METRE
        for length in FULL_SIZE
    )
)


class Ground:
    """A paving texture that the `add_` methods paint over. Coordinates are in metres from the image centre."""

    def __init__(self, colour: tuple[int, int, int], rng: np.random.Generator) -> None:
        self._rng = rng
        self._gravel = _load_texture("gravel")
        width, height = FULL_SIZE
        row, y_component = np.divmod(np.arange(height)[:, None], 16)
        column, x_component = np.divmod(np.arange(width) + 13 * (row % 2), 26)
        shade = rng.normal(1, 0.028, (height, width // 26 + 2)).astype(np.float32)[row, column]
        shade[(y_component == 0) | (x_component == 0)] = 0.8
        shade = cv2.GaussianBlur(shade, (3, 3), 0.7) * _tile_texture(self._gravel, 0.3, 0.2)
        self._pixels = _apply_tint(
            shade * _upsample(1 + 0.03 * self._sample_smooth_noise(3) + 0.015 * self._sample_smooth_noise(0.6)), colour
        )

    def get_image(self) -> np.ndarray:
        """Return the ground as BGR uint8."""
        return cv2.convertScaleAbs(self._pixels)

    def make_area(self, x: float, y: float, half_width: float, half_height: float, ragged: float = 0.2) -> np.ndarray:
        """Return the signed distance in metres to a rounded rectangle with a noisy border, positive inside."""
        corner = 0.7 * min(half_width, half_height)
        dx, dy = np.abs(_X - x) - half_width + corner, np.abs(_Y - y) - half_height + corner
        outside = np.hypot(np.maximum(dx, 0), np.maximum(dy, 0)) + np.minimum(np.maximum(dx, dy), 0)
        return corner - outside + ragged * (self._sample_smooth_noise(1.5) + 0.35 * self._sample_smooth_noise(0.3))

    def add_gravel(self, area: np.ndarray, colour: tuple[int, int, int]) -> None:
        """Cover `area` with gravel."""
        self._blend(
            area / 0.25,
            _tile_texture(self._gravel, 0.3, 0.75) * _upsample(1 + 0.04 * self._sample_smooth_noise(1.2)),
            colour,
        )

    def add_grass(self, area: np.ndarray) -> None:
        """Cover `area` with grass."""
        shade = _tile_texture(_load_texture("grass"), 0.4, 0.9) * _upsample(1 + 0.1 * self._sample_smooth_noise(0.7))
        self._blend(area / 0.3, shade, (62, 116, 98))

    def add_earth(self, area: np.ndarray, colour: tuple[int, int, int], rise: float, sun: tuple[float, float]) -> None:
        """Add a heap, or a pit if `rise` is negative, shaded by its slope."""
        height = rise * np.tanh(np.maximum(area, 0) / (1.2 if rise > 0 else 0.35))
        y_component, x_component = np.gradient(height, _DOWNSAMPLING_FACTOR / PIXELS_PER_METRE)
        shade = np.clip(1 + 0.5 * (sun[0] * x_component + sun[1] * y_component), 0.55, 1.25) * (
            1 + 0.35 * np.minimum(height, 0)
        )
        self._blend((area + 0.25) / 0.3, _upsample(shade) * _tile_texture(self._gravel, 0.2, 0.4), colour)

    def add_stains(self, lane: float) -> None:
        """Add damp patches, dust, and tyre marks along the lane."""
        wheels = sum(np.exp(-(((_Y - lane - length - 0.12 * np.sin(_X / 3)) / 0.14) ** 2)) for length in (-0.55, 0.55))
        damp = np.clip((self._sample_smooth_noise(1.6) + 0.3 * self._sample_smooth_noise(0.3) - 1.7) * 3, 0, 1)
        dust = np.clip(self._sample_smooth_noise(3) + 0.4 * self._sample_smooth_noise(0.5), 0, 2)
        dark = 1 - 0.16 * damp - 0.1 * wheels * np.clip(1 + 0.5 * self._sample_smooth_noise(0.8), 0, 2)
        self._pixels *= _upsample(cv2.merge([dark * (1 - 0.06 * dust), dark, dark * (1 + 0.035 * dust)]))

    def _blend(self, opacity: np.ndarray, shade: np.ndarray, colour: tuple[int, int, int]) -> None:
        weight = _upsample(np.clip(opacity, 0, 1))
        self._pixels = cv2.blendLinear(self._pixels, _apply_tint(shade, colour), 1 - weight, weight)

    def _sample_smooth_noise(self, metres: float) -> np.ndarray:
        """Sample smooth noise with a standard deviation near 1 and a feature size of `metres`."""
        cells = [round(length / PIXELS_PER_METRE / metres) + 2 for length in FULL_SIZE[::-1]]
        return cv2.resize(self._rng.standard_normal(cells, np.float32), _X.shape[::-1], interpolation=cv2.INTER_CUBIC)


def compute_illumination(exposure: float, glare: tuple[float, float, float] | None) -> np.ndarray:
    """Return the gain of each pixel from exposure, vignetting and a glare spot at (x, y, radius)."""
    gain = exposure * (1 - 0.12 * (_X**2 + _Y**2) / (_X**2 + _Y**2).max())
    if glare:
        x, y, radius = glare
        gain *= 1 + 0.75 * np.exp(-((np.hypot(_X - x + 0.4 * (_Y - y), 1.3 * (_Y - y)) / radius) ** 4))
    return _upsample(gain)


def apply_exposure(image: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Apply a per-pixel gain to `image`. Overexposure also adds veiling glare, which desaturates colours."""
    veil = 55 * np.maximum(gain - 1.05, 0)
    return cv2.merge([cv2.convertScaleAbs(channel * gain + veil) for channel in cv2.split(image)])


def _load_texture(name: str) -> np.ndarray:
    import skimage.data  # slow to import

    texture = getattr(skimage.data, name)().astype(np.float32)
    return texture / texture.mean() - 1


def _tile_texture(texture: np.ndarray, scale: float, contrast: float) -> np.ndarray:
    tile = 1 + contrast * cv2.resize(texture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    # Rotated, so that the tiling period is not aligned with the image rows.
    slant = cv2.getRotationMatrix2D((0, 0), 100 * scale, 1)
    return cv2.warpAffine(tile, slant, FULL_SIZE, flags=cv2.INTER_NEAREST, borderMode=cv2.BORDER_WRAP)


def _apply_tint(shade: np.ndarray, colour: tuple[int, int, int]) -> np.ndarray:
    return cv2.merge([shade * level for level in colour])


def _upsample(coarse: np.ndarray) -> np.ndarray:
    return cv2.resize(coarse.astype(np.float32), FULL_SIZE)
