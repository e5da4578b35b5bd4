"""`sitecascade export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sitecascade.cli.console import print_message
from sitecascade.cli.options import MinConfidence
from sitecascade.core.errors import InputError
from sitecascade.core.files import check_output


def export(
    model: Annotated[Path, Argument(metavar="MODEL.pt", help="A network from train --arch.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL.onnx", help="The file to write.")],
    input_size: Annotated[
        int | None, Option(metavar="PIXELS", help="The network input's longer side.  [default: as trained]")
    ] = None,
    min_confidence: MinConfidence = None,
) -> None:
    """Export a network to ONNX, which gives the same detections without PyTorch."""
    if model.suffix.lower() != ".pt":
        raise InputError(f"{model}: only networks, which end in .pt, can be exported")
    if output.suffix.lower() != ".onnx":
        raise InputError(f"cannot write {output}: an exported network ends in .onnx")
    check_output(output, model)
    from sitecascade.neural.detector import NeuralDetector

    detector = NeuralDetector.load(model, device="cpu")
    if input_size is not None:
        detector = detector.with_input_size(input_size)
    if min_confidence is not None:
        detector = detector.with_min_confidence(min_confidence)
    detector.export_onnx(output)
    print_message(f"Wrote {output}")
