"""ImageNet classifiers from timm, as sources of feature maps."""

from functools import partial
from pathlib import Path
from textwrap import shorten
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike

STRIDES = (8, 16, 32)
_PROBE_IMAGE_PIXELS = 64  # of the image that finds each layer's stride
_ATROUS_CHANNELS = 1024
_MAX_ERROR_CHARACTERS = 160


class Backbone(nn.Module):
    """Feature maps at `STRIDES` from RGB images with values from 0 to 1.

    `weights` is "imagenet" (downloaded), a file of the classifier's weights, or `None` for random ones.
    With `atrous`, a VGG gives conv4_3, conv5_3 and, also at stride 16, the conv7 that SSD derives from its classifier.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: PathLike | None, *, atrous: bool = False) -> None:
        super().__init__()
        self.atrous = atrous and name.startswith("vgg")
        model = _create_timm_model(name, weights, features_only=not self.atrous)
        self.register_buffer("mean", torch.tensor(model.pretrained_cfg["mean"]).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(model.pretrained_cfg["std"]).view(1, 3, 1, 1))
        self.top = _build_atrous_layers(model.pre_logits) if self.atrous else nn.Identity()
        self.body = timm.models.FeatureListNet(model, (3, 4), flatten_sequential=True) if self.atrous else model
        self.pretrained = False

        level_by_stride = {stride: index for index, stride in enumerate(self.body.feature_info.reduction())}
        required_strides = STRIDES[:2] if self.atrous else STRIDES
        if not set(required_strides) <= set(level_by_stride):
            raise InputError(f"the backbone {name} has no feature maps at strides 8, 16 and 32; try resnet18")
        self.levels = [level_by_stride[stride] for stride in required_strides]
        self.channels = [self.body.feature_info.channels()[level] for level in self.levels] + [
            _ATROUS_CHANNELS
        ] * self.atrous

    def forward(self, images: Tensor) -> list[Tensor]:
        all_maps = self.body((images - self.mean) / self.std)
        maps = [all_maps[level] for level in self.levels]
        return [*maps, self.top(maps[-1])] if self.atrous else maps

    def freeze_pretrained_layers(self) -> None:
        """Freeze the normalisation statistics and the layers before stride 8, which cost the most to train."""

        def freeze_if_early(layer: nn.Module, _: Any, output: Any) -> None:
            if isinstance(output, Tensor) and output.shape[-2] > _PROBE_IMAGE_PIXELS // STRIDES[0]:
                layer.requires_grad_(False)

        self.pretrained = True
        hooks = [layer.register_forward_hook(freeze_if_early) for layer in self.body.modules()]
        with torch.no_grad():
            self.eval()(torch.zeros(1, 3, _PROBE_IMAGE_PIXELS, _PROBE_IMAGE_PIXELS))
        for hook in hooks:
            hook.remove()

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.pretrained)


def check_backbone(name: str, weights: PathLike | None) -> None:
    """Raise `InputError` for an unknown `name` or a missing `weights` file."""
    # A colon would make timm fetch a model's definition, and names also come from model files.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no backbone named {name!r}; try resnet18, vgg16 or darknet53")
    if weights not in (None, "imagenet") and not Path(str(weights)).is_file():
        raise InputError(f"{weights}: no such file of backbone weights")


def _create_timm_model(name: str, weights: PathLike | None, features_only: bool) -> Any:
    check_backbone(name, weights)
    from_file = weights not in (None, "imagenet")
    source = {"file": str(weights)} if from_file else None
    create = partial(timm.create_model, name, pretrained=weights is not None, pretrained_cfg_overlay=source)
    try:
        if from_file and features_only:
            create()  # only the complete classifier loads strictly, and so rejects another model's weights
        return create(features_only=features_only)
    except Exception as error:  # the hub's client, safetensors and torch have no other common base class
        if weights == "imagenet":
            raise InputError(
                f"cannot get ImageNet weights for {name} ({shorten(str(error), _MAX_ERROR_CHARACTERS)}); "
                "use a weights file or another backbone such as resnet18, or train from scratch"
            ) from error
        message = f"{weights} contains no weights for {name}" if from_file else f"cannot use {name} as a backbone"
        raise InputError(f"{message} ({shorten(str(error), _MAX_ERROR_CHARACTERS)})") from error


def _build_atrous_layers(classifier: Any) -> nn.Module:
    """Convert VGG's two hidden layers to convolutions of every fourth unit and third tap (Liu et al., 2016)."""
    conv6 = nn.Conv2d(512, _ATROUS_CHANNELS, 3, padding=6, dilation=6)
    conv7 = nn.Conv2d(_ATROUS_CHANNELS, _ATROUS_CHANNELS, 1)
    conv6.load_state_dict({"weight": classifier.fc1.weight[::4, :, ::3, ::3], "bias": classifier.fc1.bias[::4]})
    conv7.load_state_dict({"weight": classifier.fc2.weight[::4, ::4], "bias": classifier.fc2.bias[::4]})
    return nn.Sequential(nn.MaxPool2d(3, 1, 1), conv6, nn.ReLU(inplace=True), conv7, nn.ReLU(inplace=True))
