"""SAHI and supervision as detectors around one of ours. Runs in their environment, for the slicing benchmarks."""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np

from benchmarks.support.common import median_seconds, peer_python
from sitecascade import Detections
from sitecascade.core.detector import Detector
from sitecascade.core.supervision import from_supervision, to_supervision
from sitecascade.detectors.onnx import OnnxDetector
from sitecascade.slicing.sliced import SlicedDetector

MIN_CONFIDENCE = 0.05


def get_peer_interpreter() -> Path | None:
    """Return an interpreter with both peers and the dependencies of sitecascade's slicing."""
    return peer_python("slicing", "sahi", "supervision", "onnxruntime", "numba", "lazy-loader")


class PersonDetector:
    """YOLOX-Nano restricted to the person class, with a call counter."""

    class_names_ = ("person",)
    min_confidence_ = MIN_CONFIDENCE

    def __init__(self, data: Path) -> None:
        self.network = OnnxDetector(data / "yolox-nano/yolox_nano.onnx", min_confidence=MIN_CONFIDENCE, n_jobs=1)
        self.calls = 0

    def __call__(self, image: np.ndarray) -> Detections:
        self.calls += 1
        detections = self.network(image)
        return detections[detections.class_id == 0]


def wrap_with_supervision(detector: Detector, **settings: object) -> Detector:
    import supervision

    slicer = supervision.InferenceSlicer(lambda tile: to_supervision(detector(tile)), **settings)
    return lambda image: from_supervision(slicer(image))


def wrap_with_sahi(detector: Detector, **settings: object) -> Detector:
    from sahi.logger import logger
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction

    class Model(DetectionModel):
        def load_model(self):
            pass

        def perform_inference(self, image):
            self._original_predictions = detector(image)  # SAHI does not reorder an array's channels

        def _create_object_prediction_list_from_original_predictions(self, shift_amount_list, full_shape_list):
            shift, shape = np.ravel(shift_amount_list).tolist(), np.ravel(full_shape_list).tolist()
            detections = self._original_predictions
            rows = zip(
                detections.xyxy.tolist(), detections.class_id.tolist(), detections.confidence.tolist(), strict=True
            )
            self._object_prediction_list_per_image = [
                [
                    ObjectPrediction(box, class_id, str(class_id), None, score, shift, shape)
                    for box, class_id, score in rows
                ]
            ]

    logger.setLevel("ERROR")
    model = Model(confidence_threshold=MIN_CONFIDENCE, device="cpu")

    def detect(image: np.ndarray) -> Detections:
        detections = get_sliced_prediction(image, model, verbose=0, **settings).object_prediction_list
        return Detections([item.bbox.to_xyxy() for item in detections], [item.score.value for item in detections])

    return detect


def collect_predictions(data: str, *images: str) -> dict:
    """Return the boxes, confidences and detector call count for each peer and image."""
    people = PersonDetector(Path(data))
    sahi = f"SAHI {version('sahi')}"
    peers = {
        f"{sahi}, defaults": wrap_with_sahi(people),
        # With scores from below 0.1, SAHI replaces GREEDYNMM with NMS unless force_postprocess_type is set.
        f"{sahi}, keeping its GREEDYNMM": wrap_with_sahi(people, force_postprocess_type=True),
        f"supervision {version('supervision')}, defaults": wrap_with_supervision(people),
    }
    results: dict[str, dict] = {name: {} for name in peers}
    for path in images:
        image = cv2.imread(path)
        for name, peer in peers.items():
            people.calls = 0
            detections = peer(image)
            results[name][path] = detections.xyxy.tolist(), detections.confidence.tolist(), people.calls
    return results


def measure_overhead() -> dict:
    """Return calls, box count and seconds for 32 tiles of 3840x2160, with a stub detector of 50 boxes per tile."""
    random = np.random.default_rng(0)
    corners, sizes = random.uniform(0, 540, (32, 50, 2)), random.uniform(20, 60, (32, 50, 2))
    parts = [
        Detections(np.hstack([xy, xy + wh]), random.uniform(0.3, 1, 50), random.integers(3, size=50))
        for xy, wh in zip(corners, sizes, strict=True)
    ]
    image = np.zeros((2160, 3840, 3), np.uint8)
    calls = 0

    def detect_stub(tile: np.ndarray) -> Detections:
        nonlocal calls
        calls += 1
        return parts[calls % len(parts)]

    slicers = {
        "sitecascade": SlicedDetector(detect_stub, (8, 4), whole_image=False),
        f"supervision {version('supervision')}": wrap_with_supervision(
            detect_stub, slice_wh=(600, 640), overlap_wh=120
        ),
        f"SAHI {version('sahi')}": wrap_with_sahi(
            detect_stub, slice_width=600, slice_height=640, perform_standard_pred=False
        ),
    }
    results = {}
    for name, slicer in slicers.items():
        calls = 0
        kept = len(slicer(image))
        results[name] = calls, kept, median_seconds(lambda slicer=slicer: slicer(image))
    return results


if __name__ == "__main__":
    print(json.dumps({"predictions": collect_predictions, "overhead": measure_overhead}[sys.argv[1]](*sys.argv[2:])))
