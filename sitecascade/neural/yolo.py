"""YOLOv3 (Redmon and Farhadi, 2018): a feature pyramid with a head at each of three scales."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from sitecascade.core.detections import Detections
from sitecascade.neural import yolo_loss
from sitecascade.neural.anchors import ANCHORS_PER_LEVEL, AnchorGrid
from sitecascade.neural.backbones import Backbone
from sitecascade.neural.network import Network, Size, flatten_head_outputs

_INITIAL_OBJECTNESS = 0.002
_MIN_PYRAMID_CHANNELS = 32


class YOLOv3(Network):
    """The pyramid is as wide as the backbone's maps, which on Darknet-53 gives the published network.

    `anchors` has shape (9, 2): widths and heights in pixels, sorted by area.
    """

    def __init__(self, backbone: Backbone, n_classes: int, anchors: np.ndarray) -> None:
        super().__init__()
        self.backbone = backbone
        self.anchors = anchors
        self.columns = 4 + 1 + n_classes  # box, objectness, classes
        self.laterals = nn.ModuleList()
        self.blocks = nn.ModuleList()
        self.heads = nn.ModuleList()
        coarser_channels = 0
        for channels in reversed(backbone.channels):
            width = max(channels // 2, _MIN_PYRAMID_CHANNELS)
            if coarser_channels:
                self.laterals.append(_build_convolution(coarser_channels, width, 1))
            layers = [_build_convolution(channels + width if coarser_channels else channels, width, 1)]
            for _ in range(2):
                layers += [_build_convolution(width, 2 * width, 3), _build_convolution(2 * width, width, 1)]
            self.blocks.append(nn.Sequential(*layers))
            self.heads.append(
                nn.Sequential(_build_convolution(width, 2 * width, 3), self._build_output_layer(2 * width))
            )
            coarser_channels = width

    def _build_output_layer(self, channels: int) -> nn.Conv2d:
        layer = nn.Conv2d(channels, ANCHORS_PER_LEVEL * self.columns, 1)
        nn.init.normal_(layer.weight, std=0.01)
        bias = torch.zeros(ANCHORS_PER_LEVEL, self.columns)
        bias[:, 4] = math.log(_INITIAL_OBJECTNESS)
        bias[:, 5:] = -math.log(self.columns - 6 + 0.01)  # a probability of about 1 / n_classes
        layer.bias = nn.Parameter(bias.flatten())
        return layer

    def forward(self, images: Tensor) -> Tensor:
        coarsest, *finer = reversed(self.backbone(images))
        maps = [self.blocks[0](coarsest)]
        for lateral, block, features in zip(self.laterals, self.blocks[1:], finer, strict=True):
            maps.append(block(torch.cat([functional.interpolate(lateral(maps[-1]), scale_factor=2), features], 1)))
        return flatten_head_outputs(
            [head(features) for head, features in zip(self.heads, maps, strict=True)][::-1], self.columns
        )

    def compute_loss(self, raw: Tensor, labels: Sequence[Detections], size: Size) -> Tensor:
        return yolo_loss.compute_loss(raw, labels, AnchorGrid(self.anchors, size))

    def decode(self, raw: Tensor, size: Size) -> Tensor:
        scores = raw[..., 4:5].sigmoid() * raw[..., 5:].sigmoid()
        return torch.cat([AnchorGrid(self.anchors, size).decode(raw[..., :4]), scores], -1)


def _build_convolution(channels: int, width: int, kernel: int) -> nn.Module:
    layer = nn.Conv2d(channels, width, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(width), nn.LeakyReLU(0.1, inplace=True))
