"""The soft cascade on patches that are already cropped, as a scikit-learn style estimator."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from sitecascade.cascade.boosting.binning import bin_patches
from sitecascade.cascade.boosting.booster import create_booster
from sitecascade.cascade.boosting.calibration import encode_binary_labels, validate_detection_rate, validate_labels
from sitecascade.cascade.boosting.rejection_thresholds import calibrate_ensemble
from sitecascade.cascade.inference.scoring import apply_platt_scaling, compute_sigmoid
from sitecascade.cascade.model import archive
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.parameters import validate_parameters
from sitecascade.cascade.training import geometry
from sitecascade.cascade.training.confidence import fit_platt_parameters
from sitecascade.cascade.training.config import CASCADE
from sitecascade.cascade.training.patch_set import PatchSet
from sitecascade.core.errors import InputError
from sitecascade.core.estimator import Estimator
from sitecascade.core.files import PathLike
from sitecascade.core.fitting import RandomState, create_not_fitted_error, resolve_seed
from sitecascade.core.images import as_bgr
from sitecascade.features.channel_sets import CHANNEL_SETS
from sitecascade.features.feature_pool import build_feature_pool, filter_by_min_size
from sitecascade.features.patches import Patches, iterate_patch_cells
from sitecascade.features.window import Window

_FORMAT = "sitecascade.classifier"
_VERSION = 1
_HELD_OUT_PERIOD = 5  # every fifth patch is held out
_MARGIN_FACTOR = 2.0  # over sqrt(held-out positives): the threshold margin, as a fraction of the class separation
_MAX_RESPONSE_BYTES = 2**30  # a larger feature pool is subsampled


class SoftCascadeClassifier(Estimator):
    """A binary classifier of patches, with the worker paper's settings as defaults.

    Patches are BGR or grey `uint8` images of any sizes, in a list or one array. Of the two labels, the greater marks
    the object. A fifth of the patches is held out of boosting, to calibrate the cascade and the probabilities.

    Parameters
    ----------
    n_stages, min_feature_size, n_samples, channels, boosting, depth, random_state, n_jobs
        As for `CascadeDetector`.
    detection_rate : float
        The fraction of the objects that the cascade is calibrated to accept, before a safety margin.

    Attributes
    ----------
    classes_ : (2,) array
    cascade_ : TreeEnsemble
    window_ : Window
    random_state_ : int
        The seed that was used.

    Examples
    --------
    >>> patches = np.random.default_rng(0).integers(0, 256, (60, 24, 24, 3), np.uint8)
    >>> patches[::2, 8:16, 8:16] = 0, 140, 255
    >>> labels = ["helmet", "ground"] * 30
    >>> SoftCascadeClassifier(n_stages=5).fit(patches[:50], labels[:50]).predict(patches[50:52]).tolist()
    ['helmet', 'ground']
    """

    def __init__(
        self,
        *,
        n_stages: int = 152,
        min_feature_size: float = 0.1,
        n_samples: int | None = None,
        channels: str = "hsv",
        boosting: str = "discrete",
        depth: int = 1,
        detection_rate: float = 0.995,
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_stages = n_stages
        self.min_feature_size = min_feature_size
        self.n_samples = n_samples
        self.channels = channels
        self.boosting = boosting
        self.depth = depth
        self.detection_rate = detection_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Patches, y: ArrayLike) -> Self:
        """Boost the trees, then order them and set their rejection thresholds."""
        seed = resolve_seed(self.random_state)
        parameters: dict[str, Any] = self.get_params() | {"random_state": seed}
        _validate_classifier_parameters(parameters)
        classes, is_positive = encode_binary_labels(y, len(X))
        window = _select_window(X, is_positive, self.channels)
        cells = np.concatenate(list(iterate_patch_cells(X, window, self.channels)))
        training, held_out = _split_held_out(window, cells[is_positive], cells[~is_positive], seed)
        ensemble = self._boost_ensemble(training, np.random.default_rng(seed))
        scaled_scores = ensemble.compute_scores(held_out.patches) / ensemble.temperature

        self.cascade_ = _calibrate_with_margin(ensemble, held_out, self.detection_rate)
        self.window_ = window
        self.classes_ = classes
        self.random_state_ = seed
        self._platt_parameters = fit_platt_parameters(scaled_scores, held_out.targets) / (ensemble.temperature, 1)
        self._fitted_parameters = {name: value for name, value in parameters.items() if name != "n_jobs"}
        return self

    def predict(self, X: Patches) -> np.ndarray:
        """Return the (n,) labels. Most negative patches are rejected after a few stages."""
        parts = [np.empty(0, int)]
        for cells in self._extract_cells(X):
            accepted = self.cascade_.evaluate_patches(cells)
            is_positive = apply_platt_scaling(accepted.scores, self._platt_parameters) > 0
            parts.append(np.bincount(accepted.windows[is_positive], minlength=len(cells)))
        return self.classes_[np.concatenate(parts)]

    def decision_function(self, X: Patches) -> np.ndarray:
        """Return the (n,) logits of the positive class, from all stages. That of a rejected patch is negative."""
        parts = [np.empty(0)]
        for cells in self._extract_cells(X):
            cumulative_scores = np.cumsum(self.cascade_.compute_stage_scores(cells), axis=0)
            logits = apply_platt_scaling(cumulative_scores[-1], self._platt_parameters)
            margins = (cumulative_scores - self.cascade_.rejection_thresholds[:, None]).min(axis=0)
            parts.append(np.where(margins < 0, np.minimum(logits, margins * self._platt_parameters[0]), logits))
        return np.concatenate(parts)

    def predict_proba(self, X: Patches) -> np.ndarray:
        """Return the (n, 2) probabilities of `classes_`."""
        probabilities = compute_sigmoid(self.decision_function(X))
        return np.column_stack([1 - probabilities, probabilities])

    def score(self, X: Patches, y: ArrayLike) -> float:
        """Return the accuracy of `predict`."""
        return float(np.mean(validate_labels(y, len(X)) == self.predict(X)))

    def save(self, path: PathLike) -> None:
        """Write one data-only `.npz`, atomically. The labels must be strings, numbers or booleans."""
        self._check_fitted()
        if not _are_storable_labels(labels := self.classes_.tolist()):
            raise InputError(f"only string, number and boolean labels can be saved, not {labels!r}")
        header = {
            "format": _FORMAT,
            "version": _VERSION,
            "classes": labels,
            "window": archive.encode_window(self.window_),
            "parameters": self._fitted_parameters,
        }
        arrays = {"platt_parameters": self._platt_parameters, **archive.encode_ensemble("cascade", self.cascade_)}
        archive.write_archive(path, header, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read and validate a file from `save`. Nothing in the file is executed."""
        return archive.read_archive(path, _FORMAT, _VERSION, "a patch classifier", cls._decode_archive)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags  # only scikit-learn calls this method

        inputs = InputTags(two_d_array=False, three_d_array=True)
        classifier_tags = ClassifierTags(multi_class=False)
        return Tags("classifier", TargetTags(True), classifier_tags=classifier_tags, input_tags=inputs)

    @classmethod
    def _decode_archive(cls, header: archive.Header, arrays: archive.Arrays) -> Self:
        parameters = header["parameters"]
        try:
            _validate_classifier_parameters(parameters)
            classifier = cls().set_params(**parameters)
        except InputError as error:
            raise ValueError(str(error)) from error  # `read_archive` adds the file name
        archive.require_valid(_are_storable_labels(header["classes"]), "it does not have two labels")
        window = archive.decode_window(header["window"])
        archive.require_valid(window.margin == 0, "its window has a margin")
        channel_count = len(CHANNEL_SETS[parameters["channels"]].channel_names)
        classifier.cascade_ = archive.decode_ensemble(arrays, "cascade", window, channel_count)
        classifier.window_ = window
        classifier.classes_ = np.array(header["classes"])
        classifier.random_state_ = parameters["random_state"]
        classifier._platt_parameters = archive.read_array(arrays, "platt_parameters", np.float64, 2)
        classifier._fitted_parameters = parameters
        return classifier

    def _boost_ensemble(self, training: PatchSet, rng: np.random.Generator) -> TreeEnsemble:
        sample_count = min(self.n_samples or len(training), len(training))
        pool_size = None if CHANNEL_SETS[self.channels].uses_paper_features else CASCADE.random_pool_size
        pool = build_feature_pool(self.channels, training.window, False, rng, pool_size)
        allowed = rng.permutation(filter_by_min_size(pool, training.window, self.min_feature_size))
        if not len(allowed):
            raise InputError(f"min_feature_size {self.min_feature_size} leaves no features")
        pool = pool[allowed[: _MAX_RESPONSE_BYTES // sample_count]]
        binned = bin_patches(pool, training.patches, self.n_jobs, sample_count)
        booster = create_booster(self.boosting, self.depth)
        return training.boost_ensemble(binned, booster, self.n_stages, rng, n_samples=sample_count)

    def _check_fitted(self) -> None:
        if "classes_" not in vars(self):
            raise create_not_fitted_error("this classifier is not trained yet: call fit, or load a model")

    def _extract_cells(self, X: Patches) -> Iterator[np.ndarray]:
        self._check_fitted()
        return iterate_patch_cells(X, self.window_, self._fitted_parameters["channels"])


def _validate_classifier_parameters(parameters: dict[str, Any]) -> None:
    validate_parameters(parameters)
    validate_detection_rate(parameters["detection_rate"])


def _are_storable_labels(labels: Any) -> bool:
    return isinstance(labels, list) and [isinstance(label, str | int | float) for label in labels] == [True, True]


def _select_window(patches: Patches, is_positive: np.ndarray, channels: str) -> Window:
    """Return a window without a margin for the median scale and aspect ratio of the positive patches."""
    heights, widths = np.array([as_bgr(patch).shape[:2] for patch in patches])[is_positive].T
    scale = np.median(np.sqrt(widths * heights))
    log_aspect = np.median(np.log(widths / heights))
    return geometry.remove_margin(geometry.choose_windows(channels, scale, log_aspect)[0])


def _split_held_out(
    window: Window, positives: np.ndarray, negatives: np.ndarray, seed: int
) -> tuple[PatchSet, PatchSet]:
    """Return the training and the held-out patches. A class with fewer than five patches is in both."""
    rng = np.random.default_rng(seed)
    training = []
    held_out = []
    for cells in positives, negatives:
        order = rng.permutation(len(cells))
        held_out_count = len(cells) // _HELD_OUT_PERIOD
        training.append(cells[order[held_out_count:]])
        held_out.append(cells[order[: held_out_count or None]])
    training_patches = PatchSet.interleave(window, training[:1], training[1:], seed)
    return training_patches, PatchSet.interleave(window, held_out[:1], held_out[1:], 0)


def _calibrate_with_margin(ensemble: TreeEnsemble, held_out: PatchSet, detection_rate: float) -> TreeEnsemble:
    """Calibrate with a wide margin: a patch is evaluated once, whereas a scan covers an object with many windows."""
    stage_scores = ensemble.compute_stage_scores(held_out.patches)
    is_positive = held_out.targets > 0
    cascade = calibrate_ensemble(ensemble, stage_scores[:, is_positive], stage_scores[:, ~is_positive], detection_rate)
    scores = np.cumsum(cascade.compute_stage_scores(held_out.patches), axis=0)
    separations = np.abs(scores[:, is_positive].mean(axis=1) - scores[:, ~is_positive].mean(axis=1))
    margins = separations * (_MARGIN_FACTOR / int(is_positive.sum()) ** 0.5)
    return replace(cascade, rejection_thresholds=cascade.rejection_thresholds - margins)
