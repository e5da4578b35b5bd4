"""The worker paper's grid search for the diagonals of the Kalman filter's Q and R, on labelled tracks."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, atomic_path
from sitecascade.io.labels.documents import read_json
from sitecascade.metrics.scores import score
from sitecascade.pipeline.frame_loop import replay_detections
from sitecascade.tracking.tracker import PRESETS, KalmanTracker

FORMAT_VERSION = 1
PAPER_RANGE = (1.0, 2.0, 5.0, 10.0, 20.0, 50.0)
_NOISE_NAMES = ("process_noise", "measurement_noise")


class KalmanCandidate(NamedTuple):
    """One pair of noises and its scores, from 0 to 1. Without noises, it is the unchanged preset."""

    process_noise: float | None
    measurement_noise: float | None
    hota: float = 0.0
    mota: float = 0.0
    idf1: float = 0.0
    aos: float = 0.0
    cer: float = 0.0
    tl: float = 0.0


@dataclass(frozen=True)
class KalmanSearch:
    """The result of `search_kalman`: the candidates (`cells`) by descending HOTA, and the `untuned` preset."""

    preset: str
    cells: tuple[KalmanCandidate, ...]
    untuned: KalmanCandidate

    @property
    def best_params_(self) -> dict[str, Any]:
        """Keyword arguments for `KalmanTracker`: the preset's, with the best Q and R."""
        return PRESETS[self.preset] | {name: getattr(self.cells[0], name) for name in _NOISE_NAMES}

    def save(self, path: PathLike) -> None:
        """Store the best Q and R for `load_kalman_settings`, with every candidate's scores."""
        best = {name: self.best_params_[name] for name in _NOISE_NAMES}
        document = {"format_version": FORMAT_VERSION, "preset": self.preset, **best}
        with atomic_path(path) as temporary_path:
            temporary_path.write_text(
                json.dumps(document | {"cells": [candidate._asdict() for candidate in self.cells]}, indent=1)
            )


def search_kalman(
    truth: Dataset,
    detections: Dataset,
    fps: float,
    *,
    process_noise: Sequence[float] = PAPER_RANGE,
    measurement_noise: Sequence[float] = PAPER_RANGE,
    preset: str = "default",
    start_confidence: float = 0.5,
    iou: float = 0.5,
    progress: Callable[[str, int, int], None] | None = None,
) -> KalmanSearch:
    """Track `detections` with each pair of noises, and score the tracks on the frames of `truth`.

    Parameters
    ----------
    truth : Dataset
        Frames of a video whose boxes have ids.
    detections : Dataset
        The detector's output for the same video. A frame that is absent counts as one without detections.
    fps : float
        Frames per second.
    process_noise, measurement_noise : sequence of float
        The values to try for the diagonals of Q and R, in pixels and frames.
    preset, start_confidence
        As for `KalmanTracker.from_preset`.
    iou : float
        The overlap from which a track matches a labelled box.
    progress : callable, optional
        Called with a description, the number of finished candidates and their total.

    Returns
    -------
    KalmanSearch

    Examples
    --------
    >>> from sitecascade import Sample
    >>> frames = [Sample(str(n), Detections([[n, 0, n + 40, 40]], tracker_id=[1]), n) for n in range(1, 30)]
    >>> search = search_kalman(Dataset(frames), Dataset(frames), 25, process_noise=[1], measurement_noise=[5])
    >>> search.best_params_
    {'process_noise': 1.0, 'measurement_noise': 5.0}
    """
    if not any(sample.frame and (sample.labels.column("tracker_id") >= 0).any() for sample in truth):
        raise InputError("the search needs labelled tracks: frames of a video whose boxes have ids")
    last_frame = max(sample.frame or 0 for sample in truth)
    detections = detections.between(1, last_frame)
    if not any(len(sample.labels) for sample in detections):
        raise InputError(f"there is no detection up to frame {last_frame}, where the labels end")
    grid = list(dict.fromkeys(product(map(float, process_noise), map(float, measurement_noise))))
    if not grid:
        raise InputError("the search needs at least one value each for Q and R")
    settings: list[dict[str, Any]] = [{}, *(dict(zip(_NOISE_NAMES, pair, strict=True)) for pair in grid)]
    trackers = [KalmanTracker.from_preset(preset, fps, start_confidence=start_confidence, **each) for each in settings]
    candidates = []
    for noises, tracker in zip([(None, None), *grid], trackers, strict=True):
        tracks = {output.number: output.tracks for output in replay_detections(detections, tracker)}
        samples = [replace(sample, labels=tracks.get(sample.frame or 0, Detections())) for sample in truth]
        scores = score(truth, replace(detections, samples=samples), iou).tracking
        candidates.append(
            KalmanCandidate(*noises, *(getattr(scores, name) for name in KalmanCandidate._fields[2:] if scores))
        )
        if progress:
            progress("Searching Q and R", len(candidates), len(trackers))
    if not any(candidate.hota for candidate in candidates):
        raise InputError(
            f"no track matches a label: both must be of one video, and confidences must reach {start_confidence:g}"
        )
    return KalmanSearch(preset, tuple(sorted(candidates[1:], key=lambda candidate: -candidate.hota)), candidates[0])


def load_kalman_settings(path: PathLike) -> dict[str, Any]:
    """Return the keyword arguments for `KalmanTracker` that `KalmanSearch.save` stored in the JSON file `path`."""
    stored = read_json(Path(path))
    if not isinstance(stored, dict) or "format_version" not in stored:
        raise InputError(f"{path}: this is not the result of a search for Q and R")
    if stored["format_version"] != FORMAT_VERSION:
        raise InputError(f"{path}: format version {stored['format_version']!r} is unknown; this reads {FORMAT_VERSION}")
    if stored.get("preset") not in list(PRESETS):
        raise InputError(f'{path}: "preset" must be one of {", ".join(PRESETS)}')
    for name in _NOISE_NAMES:
        if type(stored.get(name)) not in (int, float) or not 0 < stored[name] < math.inf:
            raise InputError(f'{path}: "{name}" must be a positive number')
    return PRESETS[stored["preset"]] | {name: stored[name] for name in _NOISE_NAMES}
