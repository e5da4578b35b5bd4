"""Networks as ONNX files in the layout of Ultralytics' YOLOv8, which `OnnxDetector` and many runtimes read."""

import copy

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from sitecascade.core.files import PathLike, atomic_path
from sitecascade.neural.model import Model
from sitecascade.neural.network import Network, Size

_OPSET_VERSION = 18  # the lowest that PyTorch's exporter writes without conversion


class _DecodingNetwork(nn.Module):
    def __init__(self, network: Network, size: Size) -> None:
        super().__init__()
        self.network = network
        self.size = size

    def forward(self, images: Tensor) -> Tensor:
        return self.network.predict(images, self.size)


def export_onnx(model: Model, path: PathLike) -> None:
    """Write the network with its box decoding, for any batch size."""
    width, height = size = model.spec.input_size
    names = dict(enumerate(model.spec.class_names))
    metadata = {"layout": "v8", "names": names, "imgsz": [height, width], "min_confidence": model.min_confidence}
    if model.object_size_range is not None:
        metadata["object_size_range"] = list(model.object_size_range)
    program = torch.onnx.export(
        _DecodingNetwork(copy.deepcopy(model.network).cpu(), size).eval(),
        (torch.zeros(2, 3, height, width),),  # torch.export treats a dimension of 1 as constant
        input_names=["images"],
        output_names=["output0"],
        dynamic_shapes=({0: "batch"},),
        opset_version=_OPSET_VERSION,
        verbose=False,
    )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # each node has a stack trace with the user's local paths
    program.model.metadata_props.update({key: str(value) for key, value in metadata.items()})
    with atomic_path(path) as temporary_path:
        program.save(temporary_path, external_data=False)
