"""The three architectures by name, and the specification from which a network is built."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.neural.anchors import ANCHOR_COUNT
from sitecascade.neural.backbones import STRIDES, Backbone
from sitecascade.neural.network import Network, Size
from sitecascade.neural.ssd import SSD
from sitecascade.neural.yolo import YOLOv3

MIN_INPUT_PIXELS = 64
MAX_INPUT_PIXELS = 2048
_INPUT_MULTIPLE_PIXELS = STRIDES[-1]


class PublishedDefaults(NamedTuple):
    """An architecture's published backbone and input size."""

    backbone: str
    input_size: int


ARCHITECTURES = {
    "ssd512": PublishedDefaults("vgg16", 512),
    "fssd512": PublishedDefaults("vgg16", 512),
    "yolov3": PublishedDefaults("darknet53", 608),
}


def check_architecture(arch: str) -> None:
    """Raise `InputError` for an unknown `arch`."""
    if arch not in ARCHITECTURES:
        raise InputError(f"no architecture is named {arch!r}; choose from {', '.join(ARCHITECTURES)}")


def check_input_size(input_size: int) -> None:
    """Raise `InputError` for an input size that is out of range or not a multiple of the coarsest stride."""
    if input_size % _INPUT_MULTIPLE_PIXELS or not MIN_INPUT_PIXELS <= input_size <= MAX_INPUT_PIXELS:
        raise InputError(
            f"the input size must be a multiple of 32 from {MIN_INPUT_PIXELS} to {MAX_INPUT_PIXELS}, not {input_size}"
        )


@dataclass(frozen=True)
class NetworkSpec:
    """A network's structure as plain data. The field names are keys of the model file.

    `side` is the input's longer side in pixels, and `aspect` its width / height. Only YOLOv3 has `anchors`.
    """

    arch: str
    backbone: str
    class_names: tuple[str, ...]
    side: int
    aspect: float = 1.0
    anchors: list[list[float]] | None = None

    def __post_init__(self) -> None:
        check_architecture(self.arch)
        check_input_size(self.side)
        if not 0 < self.aspect < np.inf:
            raise InputError(f"aspect must be positive and finite, not {self.aspect}")

    @property
    def input_size(self) -> Size:
        """Width and height in pixels, rounded up to multiples of the coarsest stride."""
        cell_counts = self.side / _INPUT_MULTIPLE_PIXELS * np.minimum([self.aspect, 1 / self.aspect], 1)
        width, height = np.ceil(cell_counts - 1e-9).astype(int) * _INPUT_MULTIPLE_PIXELS
        return int(width), int(height)

    def build_network(self, weights: PathLike | None = None) -> Network:
        """Build the network with random weights, except for the backbone's `weights`."""
        backbone = Backbone(self.backbone, weights, atrous=self.arch != "yolov3")
        if self.arch == "yolov3":
            return YOLOv3(backbone, len(self.class_names), np.array(self.anchors, np.float64).reshape(ANCHOR_COUNT, 2))
        return SSD(backbone, len(self.class_names), fused=self.arch == "fssd512")
