"""SSD512 (Liu et al., 2016) and its feature-fused variant (Cao et al., 2018)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sitecascade.core.detections import Detections
from sitecascade.neural import multibox
from sitecascade.neural.backbones import Backbone
from sitecascade.neural.network import Network, Size, flatten_head_outputs

_INITIAL_CLASS_PROBABILITY = 0.01


class SSD(Network):
    """Seven feature maps, each with a head that classifies and regresses its priors. `fused` adds `Fusion`."""

    def __init__(self, backbone: Backbone, n_classes: int, *, fused: bool = False) -> None:
        super().__init__()
        self.backbone = backbone
        self.columns = 4 + 1 + n_classes  # offsets, background, classes
        fine, middle, _ = backbone.channels
        self.fusion = Fusion(fine, middle) if fused else None
        self.norm = nn.Identity() if fused else L2Norm(fine, 20)

        # On VGG, conv7 replaces conv5_3 and the first extra layer has stride 32.
        channels = [fine, *backbone.channels[1 + backbone.atrous :]]
        self.extras = nn.ModuleList()
        while len(channels) < len(multibox.STRIDES):
            width = 512 if len(channels) == 2 else 256
            self.extras.append(_build_extra_layer(channels[-1], width))
            channels.append(width)
        self.heads = nn.ModuleList(
            self._build_head(width, len(shapes)) for width, shapes in zip(channels, multibox.PRIOR_SHAPES, strict=True)
        )

    def _build_head(self, channels: int, n_priors: int) -> nn.Conv2d:
        head = nn.Conv2d(channels, n_priors * self.columns, 3, padding=1)
        nn.init.normal_(head.weight, std=0.001)
        bias = torch.zeros(n_priors, self.columns)
        bias[:, 5:] = math.log(_INITIAL_CLASS_PROBABILITY)
        head.bias = nn.Parameter(bias.flatten())
        return head

    def forward(self, images: Tensor) -> Tensor:
        fine, *coarser = self.backbone(images)
        maps = [self.fusion(fine, coarser[0]) if self.fusion else self.norm(fine), *coarser[self.backbone.atrous :]]
        for layer in self.extras:
            maps.append(layer(maps[-1]))
        return flatten_head_outputs(
            [head(features) for head, features in zip(self.heads, maps, strict=True)], self.columns
        )

    def compute_loss(self, raw: Tensor, labels: Sequence[Detections], size: Size) -> Tensor:
        return multibox.compute_loss(raw, labels, multibox.compute_priors(size))

    def decode(self, raw: Tensor, size: Size) -> Tensor:
        decoded = multibox.decode_boxes(raw[..., :4], raw.new_tensor(multibox.compute_priors(size)))
        return torch.cat([decoded, raw[..., 4:].softmax(-1)[..., 1:]], -1)


class L2Norm(nn.Module):
    """L2 normalisation of each cell's feature vector, with a learned scale per channel."""

    def __init__(self, channels: int, scale: float) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((channels,), float(scale)))

    def forward(self, features: Tensor) -> Tensor:
        return features * (features.square().sum(1, keepdim=True) + 1e-6).rsqrt() * self.scale[:, None, None]


class Fusion(nn.Module):
    """conv4_3 at scale 10 and an upsampled conv5_3 at scale 20, concatenated and projected by a 1x1 convolution."""

    def __init__(self, fine: int, coarse: int) -> None:
        super().__init__()
        # The attribute names are keys of the stored state dict.
        self.enlarge = nn.ConvTranspose2d(coarse, coarse, 4, stride=2, padding=1, groups=coarse, bias=False)
        taps = torch.tensor([0.25, 0.75, 0.75, 0.25])
        self.enlarge.weight = nn.Parameter(taps.outer(taps).repeat(coarse, 1, 1, 1))
        self.fine_norm = L2Norm(fine, 10)
        self.coarse_norm = L2Norm(coarse, 20)
        self.mix = _build_convolution(fine + coarse, fine, 1)

    def forward(self, fine: Tensor, coarse: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):  # this layer is 20 times slower in bfloat16
            upsampled = self.enlarge(coarse.float())
        return self.mix(torch.cat([self.fine_norm(fine), self.coarse_norm(upsampled)], 1))


def _build_extra_layer(channels: int, width: int) -> nn.Module:
    # Separate padding: on a 1x1 map, a padded and strided bfloat16 convolution gives NaN gradients on the CPU.
    return nn.Sequential(
        _build_convolution(channels, width // 2, 1), nn.ZeroPad2d(1), _build_convolution(width // 2, width, 3, 2)
    )


def _build_convolution(channels: int, width: int, kernel: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(channels, width, kernel, stride)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return nn.Sequential(layer, nn.ReLU(inplace=True))
