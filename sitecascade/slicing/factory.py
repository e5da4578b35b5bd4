"""Construction of a tiled detector from the value of `--tiles`."""

from collections.abc import Sequence

from sitecascade.core.detector import Detector
from sitecascade.core.errors import InputError
from sitecascade.slicing.grid import parse_grid
from sitecascade.slicing.sliced import SlicedDetector
from sitecascade.slicing.two_pass import TwoPassDetector


def build_tiled_detector(
    detector: Detector, tiles: str | None, *, video: bool = False, classes: Sequence[str | int] | None = None
) -> Detector:
    """Wrap `detector` in a fixed grid such as "3x2" or in two passes for "auto"; `None` returns it unchanged.

    With `video`, "auto" keeps state between frames, so build one detector for each video. With tiles, only `classes`
    (names or ids) select tiles and are reported.
    """
    if tiles is None:
        return detector
    if tiles.strip().lower() != "auto":
        try:
            grid = parse_grid(tiles)
        except InputError as error:
            raise InputError(f"{error}; or use auto") from None
        return SlicedDetector(detector, grid, classes=classes)
    two_pass = TwoPassDetector(detector, classes=classes)
    return two_pass.for_video() if video else two_pass
