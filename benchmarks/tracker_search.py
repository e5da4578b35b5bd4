"""Search the tuned values of tracking/config.py, on validation data only.

Detections and descriptors are recorded once and replayed. The objective is the weighted mean of MOTA, IDF1 and HOTA
over the second third of each suite video (at the detector's threshold, at the one with the best MODA, without images,
cropped, and at 5 and 1 fps), YOLOX-Nano's and the public detections, CMOT's training tracks and synthetic animals and
traffic. It is reduced where tracks have a lower MODA than their detections, and for each violated scenario.
"""

import math
import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

import sitecascade as sc
from benchmarks.support.common import ROOT, create_argument_parser, print_table
from benchmarks.tracking import clips
from benchmarks.tracking.clips import Clip
from benchmarks.tracking.metrics import MetricEstimator, Metrics
from benchmarks.tracking.replay import Boxes, Replay, track_offline
from benchmarks.tracking.scenarios import Scenario, create_offline_scenarios, create_scenarios
from sitecascade.core import boxes
from sitecascade.tracking.config import OfflineConfig, TrackerConfig

# A range that starts above 0 is searched on a logarithmic scale.
ONLINE_RANGES = {
    "initial_speed": (1, 12),
    "acceleration_noise": (0.08, 2),
    "centre_noise": (0.03, 0.25),
    "size_process_noise": (0.04, 0.8),
    "output_position_noise": (0.01, 0.1),  # with more, or a lower `target_innovation`, noisy boxes are not smoothed
    "output_acceleration_noise": (0.1, 3),
    "output_size_process_noise": (0.015, 0.5),
    "overlap_noise_factor": (0, 8),
    "low_confidence_noise_factor": (0, 3),
    "adaptation_rate": (0.02, 1),
    "target_innovation": (1, 3),
    "max_match_score": (2.5, 12),
    "gating_margin": (0.1, 0.6),
    "degrees_of_freedom": (0.7, 10),
    "size_weight": (1.5, 25),
    "variance_weight": (0.2, 1.2),
    "confidence_weight": (0, 5),
    "track_score_weight": (0, 1),
    "appearance_weight": (0, 8),
    "appearance_midpoint": (0.2, 1.2),
    "max_restore_score": (0, 6),
    "restore_appearance_weight": (2, 16),
    "restore_speed": (0.1, 2),
    "detection_gain": (0.3, 3),
    "motion_evidence": (0, 1.6),
    "min_displacement": (0, 1.2),
    "duplicate_penalty": (0, 3),
    "confirmed_duplicate_penalty": (0.25, 3),  # a replay cannot see that a duplicate sustains itself through proposals
    "overlap_penalty": (0, 0.8),
    "miss_penalty": (0.3, 8),
    "score_memory_seconds": (0.15, 4),
    "lost_score": (1, 50),
    "immediate_step": (0.2, 1),
    "strong_detection_weight": (0, 6),
    "weak_detection_weight": (1, 20),
    "weak_motion_evidence": (0, 1),
    "occlusion_weight": (0, 5),
    "uncertainty_penalty": (4, 60),
}
OFFLINE_RANGES = {
    "extension_distance": (0.1, 1),
    "split_gap_seconds": (0.05, 3),
    "max_link_score": (0.5, 8),
    "link_margin": (0.1, 1),
    "link_speed": (0.08, 1.5),
    "link_velocity_weight": (0, 2),
    "link_size_weight": (1, 30),
    "link_variance_weight": (0.2, 1.5),
    "link_appearance_weight": (1, 16),
    "link_appearance_midpoint": (0.1, 1.2),
    "same_id_score": (0, 8),
    "motion_evidence": (0, 1),
    "duplicate_penalty": (0, 2),
    "min_displacement": (0, 2),
    "segment_penalty": (0.1, 4),
    "min_track_score": (1, 12),
    "position_noise": (0.005, 0.2),
    "acceleration_noise": (0.03, 2),
    "manoeuvre_gain": (0.05, 1.5),
    "size_process_noise": (0.005, 0.2),
}
GROUP_WEIGHTS = {
    "suite": 8, "best threshold": 2, "no image": 1.5, "cropped": 2, "5 fps": 1.5, "1 fps": 0.7, "YOLOX-Nano": 1.5,
    "pets/det.txt": 1.5, "CMOT": 1, "exact boxes": 0.3, "synthetic": 1,
}  # fmt: skip
WARM_UP_SECONDS = 4
SHORTFALL_WEIGHT = 1.5  # of each point of MODA by which tracks fall behind their detections
VIOLATION_WEIGHT = 0.5
POPULATION_SIZE = 20
STEP_SIZES = 0.12, 0.04  # fractions of each range, in the first and the last generation


class Case:
    """One clip of the objective."""

    def __init__(self, group: str, clip: Clip) -> None:
        self.group = group
        self.replay = Replay(clip)
        self.estimator = MetricEstimator(clip)
        self.detection_moda = estimate_detection_moda(clip, self.estimator)


def estimate_detection_moda(clip: Clip, estimator: MetricEstimator) -> float:
    frames = clip.reported or [each[each.confidence >= clip.start_confidence] for each in clip.detections]
    return estimator.estimate(Boxes.from_frames(frames)).moda


def with_best_threshold(clip: Clip) -> Clip:
    estimator = MetricEstimator(clip)
    candidates = [replace(clip, start_confidence=value, reported=None) for value in np.arange(0.25, 0.8, 0.05).tolist()]
    return max(candidates, key=lambda candidate: estimate_detection_moda(candidate, estimator))


def crop_clip(clip: Clip) -> Clip:
    """Keep the boxes in the middle third of the true x positions: tracks are short and end away from the border."""
    truth = sc.Detections.merge([labels for labels in clip.truth if labels is not None])
    left, right = np.quantile(boxes.get_centres(truth.xyxy)[:, 0], [1 / 3, 2 / 3])

    def is_inside(detections: sc.Detections) -> np.ndarray:
        x = boxes.get_centres(detections.xyxy)[:, 0]
        return (left <= x) & (x <= right) | detections.column("ignore")

    return replace(
        clip,
        detections=[each[is_inside(each)] for each in clip.detections],
        descriptors=[rows[is_inside(each)] for rows, each in zip(clip.descriptors, clip.detections, strict=True)],
        truth=[None if labels is None else labels[is_inside(labels)] for labels in clip.truth],
        reported=None,
    )


def create_cases(options: Namespace) -> Iterator[Case]:
    for name in clips.FRAME_COUNTS:
        for seed in range(options.seeds):
            clip = clips.load_suite_clip(options, name, seed).select_third(clips.VALIDATION, WARM_UP_SECONDS)
            yield Case("suite", clip)
        best = with_best_threshold(clip)  # the variants use the last seed only, which bounds the cost
        yield Case("best threshold", best)
        yield Case("no image", replace(best, descriptors=None))
        yield Case("cropped", crop_clip(best))
        for fps in (5, 1):
            step = round(clip.fps / fps)
            for first in {0, step // 2}:
                yield Case(f"{fps} fps", best.select_frames(slice(first, None, step)))
    for name in clips.PEDESTRIAN_VIDEOS:
        yield Case("YOLOX-Nano", clips.load_yolox_clip(options, name).select_third(clips.VALIDATION, WARM_UP_SECONDS))
    yield Case("pets/det.txt", clips.load_public_pets_clip(options.data).select_third(clips.VALIDATION))
    for index, clip in enumerate(clips.load_cmot_clips(options.data, "CMOT-train", 6)):
        yield Case("CMOT", clip)
        if index < 2:
            yield Case("exact boxes", replace(clip, detections=clip.truth))
    for clip in [
        clips.create_darting_clip(0),
        clips.create_darting_clip(1, 10),
        clips.create_traffic_clip(0, 25, 12),
        clips.create_traffic_clip(1, 7, 7),
    ]:
        yield Case("synthetic", clip)


class Objective:
    """Scores the parameters of the online tracker or, with the online ones fixed, of the offline tracker."""

    def __init__(self, cases: list[Case], is_offline: bool, **online_parameters: float) -> None:
        self.cases = cases
        self.scenarios: list[Scenario] = list(create_offline_scenarios() if is_offline else create_scenarios())
        self._replays = [case.replay for case in cases] + [Replay(scenario.clip) for scenario in self.scenarios]
        self._recordings = [replay.record(**online_parameters) for replay in self._replays] if is_offline else None
        groups = [case.group for case in cases]
        self._weights = [GROUP_WEIGHTS[group] / groups.count(group) for group in groups]

    def measure(self, parameters: dict[str, float]) -> tuple[list[Metrics], list[float]]:
        """Return the metrics of each case and the violation of each scenario."""
        if self._recordings:
            outputs = (track_offline(recording, **parameters) for recording in self._recordings)
        else:
            outputs = (replay.track_online(**parameters) for replay in self._replays)
        metrics = [case.estimator.estimate(next(outputs)) for case in self.cases]
        return metrics, [scenario.measure_violation(next(outputs)) for scenario in self.scenarios]

    def __call__(self, parameters: dict[str, float]) -> float:
        metrics, violations = self.measure(parameters)
        values = [
            (each.moda / 2 if math.isnan(each.hota) else np.mean(each[1:]))
            - SHORTFALL_WEIGHT * max(case.detection_moda - each.moda, 0)
            for case, each in zip(self.cases, metrics, strict=True)
        ]
        return np.average(values, weights=self._weights) - VIOLATION_WEIGHT * sum(violations)

    def print_summary(self, parameters: dict[str, float]) -> None:
        metrics, violations = self.measure(parameters)
        rows = []
        for group in GROUP_WEIGHTS:
            pairs = zip(self.cases, metrics, strict=True)
            values = np.array([(m.moda - case.detection_moda, *m[1:]) for case, m in pairs if case.group == group])
            rows.append([group, *(f"{value:.1f}" for value in (values[:, 0].min(), *np.nanmean(values, axis=0)))])
        print_table(["clips", "least MODA gain", "mean MODA gain", "MOTA", "IDF1", "HOTA"], rows)
        names = [scenario.clip.name for scenario, error in zip(self.scenarios, violations, strict=True) if error]
        print(f"Objective {self(parameters):.2f}. Violated scenarios: {'; '.join(names) or 'none'}.\n", flush=True)


def search_parameters(
    objective: Callable[[dict[str, float]], float],
    start: dict[str, float],
    ranges: dict[str, tuple[float, float]],
    generation_count: int,
) -> dict[str, float]:
    """Maximise `objective` by an evolution strategy with mirrored samples.

    It returns the mean of the last populations, not the best sample, so that a narrow peak of the noisy objective is
    not chosen.
    """
    low, high = np.array(list(ranges.values()), float).T
    is_logarithmic = low > 0

    def to_axis(values: np.ndarray) -> np.ndarray:
        return np.where(is_logarithmic, np.log(np.maximum(values, 1e-9)), values)

    def to_parameters(point: np.ndarray) -> dict[str, float]:
        values = to_axis(low) + np.clip(point, 0, 1) * (to_axis(high) - to_axis(low))
        values = np.where(is_logarithmic, np.exp(values), values)
        return {name: float(f"{value:.3g}") for name, value in zip(ranges, values, strict=True)}

    rng = np.random.default_rng(0)
    means = [(to_axis(np.array([start[name] for name in ranges])) - to_axis(low)) / (to_axis(high) - to_axis(low))]
    weights = np.log(POPULATION_SIZE / 2 + 0.5) - np.log(np.arange(1, POPULATION_SIZE // 2 + 1))
    for step_size in np.geomspace(*STEP_SIZES, generation_count):
        offsets = rng.normal(0, step_size, (POPULATION_SIZE // 2, len(ranges)))
        population = means[-1] + np.vstack([offsets, -offsets])
        ranking = np.argsort([-objective(to_parameters(point)) for point in population])
        means.append(np.clip(np.average(population[ranking[: len(weights)]], axis=0, weights=weights), 0, 1))
    return to_parameters(np.mean(means[-1 - generation_count // 5 :], axis=0))


def write_parameters(class_name: str, parameters: dict[str, float]) -> None:
    path = ROOT / "sitecascade" / "tracking" / "config.py"
    head, marker, tail = path.read_text().partition(f"class {class_name}")
    for name, value in parameters.items():
        tail = re.sub(rf"(?m)^(    {name}: float = )\S+", rf"\g<1>{value}", tail, count=1)
    path.write_text(head + marker + tail)


def main() -> None:
    parser = create_argument_parser(__doc__)
    clips.add_clip_arguments(parser)
    parser.add_argument("--generations", type=int, default=50, help="for each tracker; 0 scores the present values")
    parser.add_argument("--only", choices=["online", "offline"])
    parser.add_argument("--write", action="store_true", help="store improved values in tracking/config.py")
    options = parser.parse_args()
    cases = list(create_cases(options))
    online_parameters: dict[str, float] = {}
    for mode, config, ranges in (
        ("online", TrackerConfig(), ONLINE_RANGES),
        ("offline", OfflineConfig(), OFFLINE_RANGES),
    ):
        if options.only not in (None, mode):
            continue
        objective = Objective(cases, mode == "offline", **online_parameters)
        print(f"The {mode} tracker with the present values:\n")
        objective.print_summary({})
        if not options.generations:
            continue
        parameters = search_parameters(objective, config._asdict(), ranges, options.generations)
        print(f"With {parameters}:\n")
        objective.print_summary(parameters)
        if objective(parameters) <= objective({}):
            print("The present values are at least as good.\n")
            continue
        online_parameters = parameters
        if options.write:
            write_parameters(type(config).__name__, parameters)


if __name__ == "__main__":
    main()
