"""The networks behind the `Detector` protocol."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.core.images import as_bgr
from sitecascade.core.letterbox import apply_letterbox, decode_output_boxes, get_padding_value
from sitecascade.core.output_layouts import Layout
from sitecascade.neural.devices import choose_device
from sitecascade.neural.fitting import fit_model
from sitecascade.neural.model import Model
from sitecascade.neural.model_file import read_model, write_model
from sitecascade.neural.settings import Settings
from sitecascade.neural.training import Progress

_NMS_IOU = 0.45  # as in SSD's and Darknet's own code
_GPU_BATCH_SIZE = 8  # a CPU is fastest on one image at a time


class NeuralDetector(Settings):
    """SSD512, FSSD512 or YOLOv3, trained from an ImageNet backbone.

    Parameters
    ----------
    arch : "ssd512", "fssd512" or "yolov3"
    backbone : str, optional
        A timm model; by default the published one, vgg16 or darknet53. resnet18 is practical on a CPU.
    weights : "imagenet", path or None
        The backbone's weights: downloaded, from a file, or random (training from scratch).
    input_size : int, optional
        The longer side of the network input in pixels, a multiple of 32; by default 512, or 608 for YOLOv3.
    steps, minutes : optional
        The training budget, to which the learning rate schedule is scaled. Training ends at the first limit that is
        reached; with neither, after 1,000 steps.
    batch_size : int
        Crops per step.
    schedule : "cosine" or "paper"
        AdamW with cosine decay, or the worker paper's SGD with two tenfold drops.
    tiles : (columns, rows) or str such as "3x2", optional
        Train on these tiles as well as on the whole images, for a detector that will be run on tiles.
    overhead : bool
        The camera looks straight down, so training adds vertical flips and 90° rotations.
    device : str, optional
        By default a GPU if available.
    n_jobs : int, optional
        Threads for training on a CPU.
    random_state : int

    Examples
    --------
    >>> detector = NeuralDetector("yolov3", "resnet18", minutes=5).fit(train)  # doctest: +SKIP
    >>> detector.export_onnx("workers.onnx")  # doctest: +SKIP
    """

    thread_safe = True
    _model: Model | None = None

    def fit(
        self,
        data: Dataset | Sequence[Dataset],
        validation: Dataset | None = None,
        *,
        progress: Progress | None = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        data : Dataset or sequence of Dataset
            Classes are matched by name.
        validation : Dataset, optional
            For the validation loss. By default a tenth of each set of 20 samples or more is held out.
        progress : callable, optional
            Called as `progress(label, done, total)` after each step.
        checkpoint : path, optional
            Written twenty times, and at least every five minutes. It loads as a detector.
        resume : bool
            Continue from `checkpoint`.

        Returns
        -------
        self
        """
        datasets = [data] if isinstance(data, Dataset) else data
        self._model = fit_model(self, datasets, validation, progress, checkpoint, resume)
        return self

    @property
    def model_(self) -> Model:
        """The network and its metadata."""
        if self._model is None:
            raise _NotFittedError("this detector is not trained: call fit or load first")
        return self._model

    @property
    def class_names_(self) -> tuple[str, ...]:
        return self.model_.spec.class_names

    @property
    def min_confidence_(self) -> float:
        return self.model_.min_confidence

    @property
    def input_size_(self) -> tuple[int, int]:
        """Width and height of the network input, in pixels."""
        return self.model_.spec.input_size

    @property
    def object_size_range_(self) -> tuple[float, float] | None:
        """The 5th and 95th percentile of the training objects' sqrt(area), in network input pixels.

        `TwoPassDetector` chooses tiles by it. It is `None` for a model file of format 1.
        """
        return self.model_.object_size_range

    @property
    def history_(self) -> list[dict[str, Any]]:
        """`step`, `images`, `seconds`, `loss` and `validation_loss` at each checkpoint."""
        return self.model_.history

    def __call__(self, image: np.ndarray) -> Detections:
        return self.detect_batch([image])[0]

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Return the detections of each BGR image of shape (height, width, 3), in its own coordinates."""
        network = self.model_.network
        width, height = self.input_size_
        layout = Layout("v8", len(self.class_names_))
        device = network.backbone.mean.device
        batch_size = 1 if device.type == "cpu" else _GPU_BATCH_SIZE
        detections = []
        for start in range(0, len(images), batch_size):
            batch = images[start : start + batch_size]
            blob = np.full((len(batch), 3, height, width), get_padding_value(layout), np.float32)
            placements = [
                apply_letterbox(as_bgr(image), planes, layout) for image, planes in zip(batch, blob, strict=True)
            ]
            with torch.inference_mode():
                inputs = torch.from_numpy(blob).to(device, memory_format=torch.channels_last)
                outputs = network.predict(inputs, (width, height)).cpu().numpy()
            for output, placement in zip(outputs, placements, strict=True):
                detections.append(decode_output_boxes(output, layout, placement, self.min_confidence_, _NMS_IOU))
        return detections

    def with_min_confidence(self, min_confidence: float) -> Self:
        """Return a copy with another operating point."""
        return self._replace_model(min_confidence=float(min_confidence))

    def with_input_size(self, side: int) -> Self:
        """Return a copy whose input has the longer side `side`, in pixels. Training covers 0.7 to 1.4 times its own."""
        return self._replace_model(spec=replace(self.model_.spec, side=side))

    def _replace_model(self, **changes: Any) -> Self:
        other = copy.copy(self)
        other._model = replace(self.model_, **changes)
        return other

    def describe(self) -> dict[str, Any]:
        """Return the architecture, the training settings and the last history entry."""
        model = self.model_
        return {
            "kind": f"{model.spec.arch} on {model.spec.backbone}",
            "class_names": self.class_names_,
            "min_confidence": self.min_confidence_,
            "input_size": self.input_size_,
            "object_size_range": self.object_size_range_,
            "parameters": sum(weight.numel() for weight in model.network.parameters()),
            "settings": {**model.training_config, "pretrained": model.pretrained},
            "training": model.history[-1],
        }

    def save(self, path: PathLike) -> None:
        """Write a file of tensors and plain data; `load_detector` recognises it by the suffix .pt."""
        write_model(path, self.model_.to_dict())

    @classmethod
    def load(cls, path: PathLike, device: str | None = None) -> Self:
        """Load a detector or checkpoint on `device`; by default on a GPU if available."""
        target = choose_device(device)
        with read_model(path) as content, torch.random.fork_rng([]):
            model = Model.from_dict(content)
            weights = "imagenet" if model.pretrained else None
            detector = cls(**model.training_config, weights=weights, steps=model.history[-1]["step"], device=device)
        model.network.move_to_device(target)
        detector._model = model
        return detector

    def export_onnx(self, path: PathLike) -> None:
        """Write an ONNX file with which `OnnxDetector` gives the same detections, without PyTorch."""
        from sitecascade.neural.export import export_onnx

        export_onnx(self.model_, path)


class _NotFittedError(InputError, AttributeError):
    """Also an `AttributeError`, because fitted attributes are looked up with `getattr`."""
