"""The public estimator of the soft-cascade detector."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.cascade.boosting.calibration import validate_detection_rate
from sitecascade.cascade.box_scoring import compute_box_confidences
from sitecascade.cascade.inference.model_detector import ModelDetector
from sitecascade.cascade.model.cascade_model import CascadeModel, ScanPlan, TrainingSummary
from sitecascade.cascade.model.serialization import load_model, save_model
from sitecascade.cascade.model.size_prior import SizePrior
from sitecascade.cascade.parameters import validate_parameters
from sitecascade.cascade.training.recalibration import recalibrate_model
from sitecascade.cascade.training.trainer import Progress, train_model
from sitecascade.core.box_validation import validate_boxes
from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.estimator import Estimator
from sitecascade.core.files import PathLike
from sitecascade.core.fitting import RandomState, create_not_fitted_error, resolve_seed, validate_range
from sitecascade.features.pyramid import Pyramid

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "n_stages": 152,
        "min_feature_size": 0.1,
        "n_samples": 1600,
        "channels": "hsv",
        "boosting": "discrete",
        "depth": 1,
        "mining_rounds": 3,
        "paste": False,
        "motion": False,
        "perspective": False,
        "refine": False,
    },
}


class CascadeDetector(Estimator):
    """A soft cascade over integral channels, learnt from whole images or frames and their boxes.

    The window, scales and negatives are derived from the labels. A fitted detector can be pickled and shared between
    threads. On video, `Pipeline` adds motion; `detector(image)` needs none.

    Parameters
    ----------
    n_stages : int
        Trees in the cascade.
    min_feature_size : float
        The minimum side of a feature, as a fraction of the window's.
    n_samples : int, optional
        Patches that the cascade is boosted on, half of them objects. By default all that were collected.
    channels : "gradient" or "hsv"
        Gradients, colour and motion, or the worker paper's grey with hue and saturation histograms.
    boosting : "real" or "discrete"
    depth : int
        Of each tree; 1 gives stumps.
    mining_rounds : int
        Rounds of hard-negative mining.
    turns : "auto", "none", "mirror", "quarter" or "any"
        How training images may be flipped and rotated; "auto" selects by held-out accuracy.
    paste, motion, perspective : bool
        On video: apply copy-paste augmentation, use motion channels, and learn the object size by position.
    refine : bool
        Add a second stage, which regresses each proposal onto its object and rescores it.
    precision : float, optional
        Store the lowest operating point that has this precision on held-out images, not that of the best F1.
    random_state : int, RandomState or None
        One seed gives one model, for any `n_jobs`. None draws a seed.
    n_jobs : int, optional
        Threads for training; by default every CPU that the process may use.

    Attributes
    ----------
    class_names_ : tuple of str
    min_confidence_ : float
        The operating point.
    random_state_ : int
        The seed that was used, which the model file stores.
    training_summary_ : TrainingSummary or None
        The numbers of images and boxes, and the held-out precision and recall. None for a model of format 1, and
        after `recalibrate`.

    Examples
    --------
    >>> import sitecascade as sc
    >>> data = sc.load_dataset("site.mp4", labels="gt.txt")  # doctest: +SKIP
    >>> sc.CascadeDetector().fit(data.every(10)).save("workers.npz")  # doctest: +SKIP
    """

    thread_safe = True

    def __init__(
        self,
        *,
        n_stages: int = 128,
        min_feature_size: float = 0.0,
        n_samples: int | None = None,
        channels: str = "gradient",
        boosting: str = "real",
        depth: int = 2,
        mining_rounds: int = 2,
        turns: str = "auto",
        paste: bool = True,
        motion: bool = True,
        perspective: bool = True,
        refine: bool = True,
        precision: float | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_stages = n_stages
        self.min_feature_size = min_feature_size
        self.n_samples = n_samples
        self.channels = channels
        self.boosting = boosting
        self.depth = depth
        self.mining_rounds = mining_rounds
        self.turns = turns
        self.paste = paste
        self.motion = motion
        self.perspective = perspective
        self.refine = refine
        self.precision = precision
        self.random_state = random_state
        self.n_jobs = n_jobs

    @classmethod
    def from_preset(cls, name: str, **parameters: Any) -> Self:
        """Return the "default" or the "paper" detector, with any `parameters` changed."""
        if name not in PRESETS:
            raise InputError(f"no preset is named {name!r}; choose from {', '.join(PRESETS)}")
        return cls().set_params(**(PRESETS[name] | parameters))

    def fit(self, data: Dataset | Sequence[Dataset], progress: Progress | None = None) -> Self:
        """Train on every class of one or several data sets, and call `progress(step_name, completed, total)`."""
        datasets = _as_dataset_list(data, "fit")
        parameters = self.get_params() | {"random_state": resolve_seed(self.random_state)}
        self.model_ = train_model(datasets, parameters, progress or (lambda *_: None))
        self._fitted_parameters = {name: value for name, value in parameters.items() if name != "n_jobs"}
        return self

    def __call__(self, image: np.ndarray) -> Detections:
        """Return the detections in one BGR image that reach the operating point, by descending confidence."""
        model = self._get_fitted_model()
        detections = ModelDetector(model).detect_objects(*self._prepare_image(image))
        return detections[detections.confidence >= model.min_confidence]

    def score_boxes(self, image: np.ndarray, xyxy: ArrayLike, class_name: str | None = None) -> np.ndarray:
        """Return the confidence that each of the caller's boxes encloses an object.

        The boxes are scored as they are, from appearance: without regression, early rejection, size prior or NMS.

        Parameters
        ----------
        image : (height, width, 3) uint8 array
            BGR; grey and BGRA are converted.
        xyxy : (n, 4) array
            In pixels. A box may cross the border; one without area in the image gets 0.
        class_name : str, optional
            By default each box gets its highest confidence among the classes.

        Returns
        -------
        (n,) float64 array
            From 0 to 1, on the scale of `min_confidence_`.

        Examples
        --------
        >>> confidence = detector.score_boxes(image, network(image).xyxy)  # doctest: +SKIP
        """
        model = self._get_fitted_model()
        if class_name is not None and class_name not in model.class_names:
            raise InputError(f"class_name must be one of {', '.join(model.class_names)}, not {class_name!r}")
        confidences = compute_box_confidences(model, *self._prepare_image(image), validate_boxes(xyxy))
        return confidences.max(axis=1) if class_name is None else confidences[:, model.class_names.index(class_name)]

    def recalibrate(self, data: Dataset | Sequence[Dataset], detection_rate: float = 0.95, *, iou: float = 0.5) -> Self:
        """Return a copy with new rejection thresholds, which trade recall for speed. No tree changes.

        Parameters
        ----------
        data : Dataset or sequence of Dataset
            Labelled images or frames that the detector was not trained on. Classes are matched by name.
        detection_rate : float
            The fraction of the objects for which the cascade should accept a window. Objects that no scanned window
            covers are not counted. The second stage and the operating point reject further objects.
        iou : float
            The overlap from which a window covers an object.

        Examples
        --------
        >>> faster = detector.recalibrate(validation, detection_rate=0.9)  # doctest: +SKIP
        """
        model = self._get_fitted_model()
        validate_detection_rate(detection_rate)
        validate_range("iou", iou, Real, 0.1, 0.9)
        detector_copy = copy.copy(self)
        detector_copy.model_ = recalibrate_model(model, _as_dataset_list(data, "recalibrate"), detection_rate, iou)
        return detector_copy

    @property
    def random_state_(self) -> int:
        self._get_fitted_model()
        return self._fitted_parameters.get("random_state", 0)

    @property
    def class_names_(self) -> tuple[str, ...]:
        return self._get_fitted_model().class_names

    @property
    def min_confidence_(self) -> float:
        return self._get_fitted_model().min_confidence

    @property
    def training_summary_(self) -> TrainingSummary | None:
        return self._get_fitted_model().summary

    def with_min_confidence(self, min_confidence: float) -> Self:
        """Return a copy with another operating point."""
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must lie between 0 and 1, not {min_confidence}")
        detector_copy = copy.copy(self)
        detector_copy.model_ = replace(self._get_fitted_model(), min_confidence=float(min_confidence))
        return detector_copy

    def describe(self) -> dict[str, Any]:
        """Return a summary of the trained model, as JSON-compatible values."""
        model = self._get_fitted_model()
        classes = [
            {
                "class": name,
                "window in cells": f"{item.geometry.window.columns}x{item.geometry.window.rows}",
                "labelled sizes": _format_scale_range(item.geometry.size_prior),
                "shapes": len(item.geometry.size_prior.log_aspects),
                "stages": len(item.appearance_head.cascade),
                "turns": item.geometry.rotation_mode,
                "motion": item.motion_head is not None,
            }
            for name, item in zip(model.group_names, model.classes, strict=True)
        ]
        return {
            "kind": "soft cascade",
            "operating point": model.min_confidence,
            "views": [f"{width}x{height}" for width, height in model.views.frame_sizes.tolist()],
            "classes": classes,
            "parameters": dict(self._fitted_parameters),
        }

    def save(self, path: PathLike) -> None:
        """Write one data-only `.npz`, atomically."""
        save_model(self._get_fitted_model(), self._fitted_parameters, path)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read and validate a file from `save`. Nothing in the file is executed."""
        model, parameters = load_model(path)
        try:
            validate_parameters(parameters)
            detector = cls().set_params(**parameters)
        except InputError as error:
            raise InputError(f"{path} is corrupt: {error}") from error
        detector.model_ = model
        detector._fitted_parameters = parameters
        return detector

    def _prepare_image(self, image: np.ndarray) -> tuple[Pyramid, ScanPlan]:
        model = self._get_fitted_model()
        pyramid = Pyramid(image, model.channels)
        plan = model.plan_scan(pyramid)
        pyramid.set_finest_octave(plan.octave)
        return pyramid, plan

    def _get_fitted_model(self) -> CascadeModel:
        if "model_" not in vars(self):
            raise create_not_fitted_error("this detector is not trained yet: call fit, or load a model")
        return self.model_


def _as_dataset_list(data: Dataset | Sequence[Dataset], method_name: str) -> Sequence[Dataset]:
    datasets = data if isinstance(data, Sequence) else [data]
    if not datasets or not all(isinstance(item, Dataset) for item in datasets):
        raise InputError(f"{method_name} takes a Dataset or a list of them; load_dataset reads one from files")
    return datasets


def _format_scale_range(prior: SizePrior) -> str:
    return f"{prior.min_scale:.0f}-{prior.max_scale:.0f} px"
