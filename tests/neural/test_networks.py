"""The published shapes of the networks."""

import numpy as np
import pytest
import timm
import torch
from torch.nn import functional

from sitecascade.core.errors import InputError
from sitecascade.neural import multibox
from sitecascade.neural.architectures import NetworkSpec
from sitecascade.neural.backbones import Backbone
from sitecascade.neural.ssd import Fusion

ANCHORS = [[10, 13], [16, 30], [33, 23], [30, 61], [62, 45], [59, 119], [116, 90], [156, 198], [373, 326]]


@pytest.mark.parametrize("arch", ["ssd512", "fssd512"])
@pytest.mark.parametrize("backbone", ["vgg16", "resnet18"])
def test_ssd_has_24564_priors_on_seven_maps(arch, backbone):
    with torch.device("meta"):
        network = NetworkSpec(arch, backbone, ("a", "b"), 512).build_network()
        map_widths = []
        for head in network.heads:
            head.register_forward_hook(lambda _, __, output: map_widths.append(output.shape[-1]))
        assert network(torch.zeros(1, 3, 512, 512)).shape == (1, 24564, 4 + 3)
    assert map_widths == [64, 32, 16, 8, 4, 2, 1]
    assert len(multibox.compute_priors((512, 512))) == 24564


def test_yolov3_on_darknet53_is_the_published_network():
    with torch.device("meta"):
        network = NetworkSpec("yolov3", "darknet53", tuple(map(str, range(80))), 416, anchors=ANCHORS).build_network()
        assert sum(weight.numel() for weight in network.parameters()) == 61_949_149
        for input_size, rows in ((416, 10647), (608, 22743), (800, 39375)):
            assert network(torch.zeros(2, 3, input_size, input_size)).shape == (2, rows, 85)


@pytest.mark.parametrize(("aspect", "size"), [(16 / 9, (608, 352)), (9 / 16, (352, 608)), (1, (608, 608))])
def test_the_input_covers_the_image_in_whole_cells(aspect, size):
    assert NetworkSpec("yolov3", "darknet53", ("a",), 608, aspect, ANCHORS).input_size == size


def test_fusion_starts_as_bilinear_upsampling_at_scales_10_and_20():
    fusion = Fusion(4, 6)
    coarse = torch.rand(1, 6, 5, 5, generator=torch.Generator().manual_seed(0)) + 0.1
    expected = functional.interpolate(coarse, scale_factor=2, mode="bilinear")
    with torch.no_grad():
        torch.testing.assert_close(fusion.enlarge(coarse)[..., 1:-1, 1:-1], expected[..., 1:-1, 1:-1])
        np.testing.assert_allclose(fusion.fine_norm(coarse[:, :4]).norm(dim=1), 10, rtol=1e-4)
        np.testing.assert_allclose(fusion.coarse_norm(coarse).norm(dim=1), 20, rtol=1e-4)
        assert fusion(torch.ones(1, 4, 10, 10), coarse).shape == (1, 4, 10, 10)


def test_weights_come_from_a_file_and_only_the_early_layers_are_frozen(tmp_path):
    classifier = timm.create_model("test_resnet")
    torch.save(classifier.state_dict(), tmp_path / "weights.pth")
    backbone = Backbone("test_resnet", tmp_path / "weights.pth")
    backbone.freeze_pretrained_layers()
    for name, weight in backbone.body.named_parameters():
        assert torch.equal(weight, classifier.state_dict()[name])
        assert weight.requires_grad == name.startswith(("layer2", "layer3", "layer4"))
    assert not any(layer.training for layer in backbone.train().modules())
    with pytest.raises(InputError, match="contains no weights for test_efficientnet"):
        Backbone("test_efficientnet", tmp_path / "weights.pth")


def test_a_failed_download_never_falls_back_to_random_weights(monkeypatch):
    def raise_connection_error(*args, **kwargs):
        raise OSError("no route")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", raise_connection_error)
    with pytest.raises(InputError, match=r"cannot get ImageNet weights for test_resnet \(no route\).*from scratch"):
        Backbone("test_resnet", "imagenet")


def test_a_backbone_without_a_pyramid_is_rejected():
    with pytest.raises(InputError, match="no feature maps at strides 8, 16 and 32"):
        Backbone("test_vit", None)
