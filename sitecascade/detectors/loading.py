"""Loading of a saved detector of any type."""

from pathlib import Path

from sitecascade.core.detector import Detector
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike

MODEL_SUFFIXES = (".npz", ".onnx", ".pt")


def load_detector(path: PathLike, *, n_jobs: int | None = None) -> Detector:
    """Load a detector, whose type is given by the file's suffix.

    Parameters
    ----------
    path : path
        A cascade (.npz), a YOLO export (.onnx, with the `onnx` extra) or a network (.pt, with the `neural` extra).
    n_jobs : int, optional
        The number of threads for one call of an ONNX model; by default every CPU that the process may use.

    Examples
    --------
    >>> detections = load_detector("workers.npz")(image)  # doctest: +SKIP
    """
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path}: {'a directory, not a model' if path.is_dir() else 'no such file'}")
    match path.suffix.lower():
        case ".npz":
            from sitecascade.cascade.detector import CascadeDetector

            return CascadeDetector.load(path)
        case ".onnx":
            from sitecascade.detectors.onnx import OnnxDetector

            return OnnxDetector(path, n_jobs=n_jobs)
        case ".pt":
            from sitecascade.neural.detector import NeuralDetector

            return NeuralDetector.load(path)
    raise InputError(f"{path}: not a model; the suffix must be one of {', '.join(MODEL_SUFFIXES)}")
