"""YOLOX and Ultralytics exports as detectors, through onnxruntime."""

import copy
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any, Self

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.core.images import as_bgr
from sitecascade.core.letterbox import apply_letterbox, decode_output_boxes, get_padding_value
from sitecascade.core.output_layouts import LAYOUT_NAMES, LayoutName, identify_layout
from sitecascade.core.parallel import resolve_job_count
from sitecascade.detectors.coco_classes import COCO_CLASSES
from sitecascade.detectors.onnx_metadata import OnnxMetadata, parse_metadata

MAX_INPUT_PIXELS = 2**26  # in one batch
_DYNAMIC_BATCH_SIZE = 8
_MAX_ERROR_LENGTH = 200
_INPUT_DTYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class OnnxDetector:
    """A YOLOX, YOLOv6 or Ultralytics (v5, v8 and later) model in an ONNX file.

    Calling it with a (height, width, 3) BGR `uint8` image returns `Detections`. It can be shared between threads.

    Parameters
    ----------
    path : path
    min_confidence : float, optional
        By default the file's `min_confidence` metadata, or 0.25.
    max_overlap : float, default 0.45
        The IoU threshold of NMS within a class.
    n_jobs : int, optional
        The number of threads for one call; by default every CPU that the process may use.
    layout : {"yolox", "v5", "v8", "end-to-end"}, optional
        The output layout. By default it is read from the metadata, or else identified from the output.

    Attributes
    ----------
    class_names_ : tuple of str
        From the metadata. Without names, 80 classes are COCO's, and any others are numbered from 0.
    min_confidence_ : float
    input_size_ : (int, int)
        Width and height of the network's input, in pixels.
    object_size_range_ : (float, float) or None
        The minimum and maximum square root of box area in training, in input pixels, if the metadata states it.

    Examples
    --------
    >>> detections = OnnxDetector("yolo11n.onnx", min_confidence=0.4)(image)  # doctest: +SKIP
    """

    thread_safe = True

    def __init__(
        self,
        path: PathLike,
        *,
        min_confidence: float | None = None,
        max_overlap: float = 0.45,
        n_jobs: int | None = None,
        layout: LayoutName | None = None,
    ) -> None:
        if layout not in (None, *LAYOUT_NAMES):
            raise InputError(f"layout must be one of {', '.join(LAYOUT_NAMES)}, not {layout!r}")
        self.path = Path(path).absolute()
        self.max_overlap = max_overlap
        self.n_jobs = n_jobs
        self._session = self._open_session()
        metadata = parse_metadata(self._session.get_modelmeta().custom_metadata_map, path)
        self.min_confidence_ = metadata.min_confidence if min_confidence is None else min_confidence
        self.object_size_range_ = metadata.object_size_range
        self._configure_input(metadata)
        self._configure_output(metadata, layout or metadata.layout_name)
        class_count = self._layout.class_count
        default_names = COCO_CLASSES if class_count == len(COCO_CLASSES) else tuple(map(str, range(class_count)))
        self.class_names_ = metadata.class_names or default_names

    def __call__(self, image: np.ndarray) -> Detections:
        return self.detect_batch([image])[0]

    def detect_batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Return the detections of each BGR image, running the model on batches of them."""
        detections = []
        for batch in batched(map(as_bgr, images), self._fixed_batch_size or _DYNAMIC_BATCH_SIZE, strict=False):
            tensor = self._allocate_input(len(batch), get_padding_value(self._layout))
            transforms = [apply_letterbox(image, tensor[index], self._layout) for index, image in enumerate(batch)]
            outputs = self._run_session(tensor)
            if len(outputs) != len(tensor):
                raise InputError(f"{self.path}: the model returns {len(outputs)} outputs for {len(tensor)} images")
            for transform, output in zip(transforms, outputs, strict=False):
                detections.append(
                    decode_output_boxes(output, self._layout, transform, self.min_confidence_, self.max_overlap)
                )
        return detections

    def with_min_confidence(self, min_confidence: float) -> Self:
        """Return a copy with another operating point."""
        other = copy.copy(self)
        other.min_confidence_ = min_confidence
        return other

    def describe(self) -> dict[str, Any]:
        """Return the properties that were read from the file."""
        return {
            "kind": "ONNX model",
            "layout": self._layout.name,
            "input_size": self.input_size_,
            "class_names": self.class_names_,
            "min_confidence": self.min_confidence_,
        }

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))  # shares the session, which __setstate__ would reopen
        return other

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._session = self._open_session()

    def _open_session(self) -> Any:
        try:
            import onnxruntime
        except ImportError as error:
            raise InputError(
                "ONNX models need onnxruntime: in a clone of sitecascade, pip install '.[onnx]'"
            ) from error
        if not self.path.is_file():
            raise InputError(f"{self.path}: no such file")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = resolve_job_count(self.n_jobs)
        options.log_severity_level = 4
        options.add_session_config_entry("session.force_spinning_stop", "1")  # no busy-waiting between calls
        try:
            return onnxruntime.InferenceSession(self.path, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no other common base
            raise InputError(f"{self.path}: not a usable ONNX model ({_summarize_error(error)})") from error

    def _configure_input(self, metadata: OnnxMetadata) -> None:
        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or shape[1] != 3 or inputs[0].type not in _INPUT_DTYPES:
            actual = ", ".join(f"{entry.type} {entry.shape}" for entry in inputs)
            raise InputError(f"{self.path}: the model must take one float (batch, 3, height, width), not {actual}")
        batch_size, _, height, width = (length if isinstance(length, int) and length > 0 else 0 for length in shape)
        width, height = width or metadata.input_size[0], height or metadata.input_size[1]
        self._fixed_batch_size = batch_size or metadata.unrolled_batch_size
        if min(width, height) < 1 or (self._fixed_batch_size or 1) * width * height > MAX_INPUT_PIXELS:
            raise InputError(f"{self.path}: its input must have from 1 to {MAX_INPUT_PIXELS:,} pixels")
        self._input_name = inputs[0].name
        self._input_dtype = _INPUT_DTYPES[inputs[0].type]
        self.input_size_: tuple[int, int] = (width, height)

    def _configure_output(self, metadata: OnnxMetadata, layout_name: LayoutName | None) -> None:
        output = self._run_session(self._allocate_input(1, 0.0))[0]
        class_count = len(metadata.class_names)
        layout = identify_layout(output, self.input_size_, class_count, metadata.has_extra_columns, layout_name)
        if layout is None:
            hint = f"it does not fit the layout {layout_name}" if layout_name else "if it is one of these, set layout"
            raise InputError(
                f"{self.path}: unknown output layout {output.shape} for an input of {self.input_size_} and "
                f"{class_count} class names; the supported layouts are {', '.join(LAYOUT_NAMES)}; {hint}"
            )
        self._layout = layout
        # An NMS loop that the metadata does not describe may have been unrolled for a single image.
        if layout.name == "end-to-end" and not metadata.is_nms_free:
            self._fixed_batch_size = self._fixed_batch_size or 1

    def _allocate_input(self, image_count: int, value: float) -> np.ndarray:
        return np.full((self._fixed_batch_size or image_count, 3, *self.input_size_[::-1]), value, self._input_dtype)

    def _run_session(self, tensor: np.ndarray) -> np.ndarray:
        try:
            return np.atleast_1d(self._session.run(None, {self._input_name: tensor})[0])
        except Exception as error:
            raise InputError(f"{self.path}: the model fails on {tensor.shape} ({_summarize_error(error)})") from error


def _summarize_error(error: Exception) -> str:
    return " ".join(str(error).split())[:_MAX_ERROR_LENGTH]
