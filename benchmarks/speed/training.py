"""The rows of `benchmarks.speed` on training."""

import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import sitecascade as sc
from benchmarks.baselines.hog import PETS_HOG
from benchmarks.support import datasets
from benchmarks.support.common import median_seconds, peer_python, pin_to_cores, run_peer, time_interleaved
from benchmarks.support.models import prepare_timing_model
from benchmarks.support.rows import Figure, Options, compute_speedup
from sitecascade.cascade.boosting.binning import bin_responses
from sitecascade.cascade.boosting.booster import create_booster
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.training.geometry import PAPER_WINDOW
from sitecascade.core import boxes
from sitecascade.features.feature_pool import build_feature_pool
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.responses import compute_patch_corners, compute_responses

STUMP_COUNT = 152
SAMPLE_COUNT = 1600
FEATURE_COUNT = 20_000
MAX_NEGATIVE_IOU = 0.4


def _time_training(options: Options, *core_counts: int) -> list[float]:
    """Return the seconds to train on pets with each of `core_counts`, including decoding."""
    split = datasets.load_video_split(options.data, "pets", validation=True)
    cv2.setNumThreads(1)
    prepare_timing_model(options.data, "pets")  # fills the kernel cache
    jobs = [(partial(sc.CascadeDetector(n_jobs=count).fit, split.train), count) for count in core_counts]
    return time_interleaved(jobs, options.repeats)


def measure_training(options: Options) -> list[Figure]:
    split = datasets.load_video_split(options.data, "pets", validation=True)
    with tempfile.TemporaryDirectory() as directory, pin_to_cores():
        peer_seconds = PETS_HOG.train_model(split.train[0], Path(directory))
    return [compute_speedup("default training on pets, against dlib", _time_training(options, 1)[0], peer_seconds)]


def measure_parallel_training(options: Options) -> list[Figure]:
    serial_seconds, parallel_seconds = _time_training(options, 1, 2)
    return [compute_speedup("training on two cores, against one", parallel_seconds, serial_seconds)]


def measure_stumps(options: Options) -> list[Figure]:
    """Boost on Haar and histogram responses of pets. Every library samples the same fraction of features per stump."""
    python = peer_python("boosters", "xgboost-cpu", "lightgbm", "scikit-learn")
    if python is None:
        raise datasets.Unavailable("XGBoost and LightGBM cannot be installed")
    video = datasets.load_video(options.data, "pets")
    rng = np.random.default_rng(0)
    booster = create_booster("discrete", 1)
    patches, targets = _sample_patches(video.between(*datasets.get_third("pets", 0)), rng)
    held_out_patches, held_out_targets = _sample_patches(video.between(*datasets.get_third("pets", 1)), rng)
    pool = build_feature_pool("hsv", PAPER_WINDOW, False, rng, FEATURE_COUNT)
    corners = compute_patch_corners(pool, patches)
    responses = compute_responses(corners, patches)
    assert responses.shape == (FEATURE_COUNT, SAMPLE_COUNT)

    def fit_stumps() -> TreeEnsemble:
        return booster.fit(bin_responses(pool, responses), targets, STUMP_COUNT, np.random.default_rng(0))

    seconds = median_seconds(fit_stumps, options.repeats)
    accuracy = float(np.mean((fit_stumps().compute_scores(held_out_patches) > 0) == held_out_targets))
    with tempfile.TemporaryDirectory() as directory:
        job_path = Path(directory, "job.npz")
        np.savez(
            job_path,
            responses=responses,
            targets=targets,
            held_out_responses=compute_responses(corners, held_out_patches),
            held_out_targets=held_out_targets,
        )
        feature_fraction = booster.features_per_tree / FEATURE_COUNT
        peers = run_peer(python, "benchmarks.baselines.stumps_peer", job_path, STUMP_COUNT, feature_fraction)
    speedups = [
        compute_speedup(f"{STUMP_COUNT} stumps, against {name}", seconds, peer_seconds)
        for name, (peer_seconds, _) in peers.items()
    ]
    detail = ", ".join(f"{name}: {peer_accuracy:.3f}" for name, (_, peer_accuracy) in peers.items())
    return [*speedups, Figure("held-out accuracy", accuracy, detail=detail)]


def _sample_patches(frames: sc.Dataset, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return shuffled patches and their binary targets: half people, half windows near to or far from one."""
    positives = []
    negatives = []
    for sample, image in frames.images():
        xyxy = sample.labels.xyxy
        pyramid = Pyramid(image, "hsv")
        max_shifts = boxes.get_sizes(xyxy) * rng.choice([1, 4], (len(xyxy), 1))
        shifted = xyxy + np.tile(rng.uniform(-max_shifts, max_shifts), 2)
        is_inside = (boxes.clip_boxes(shifted, pyramid.width, pyramid.height) == shifted).all(axis=1)
        shifted = shifted[is_inside & (boxes.compute_iou(shifted, xyxy).max(axis=1) < MAX_NEGATIVE_IOU)]
        positives.append(PAPER_WINDOW.patches(pyramid, xyxy))
        if len(shifted):
            negatives.append(PAPER_WINDOW.patches(pyramid, shifted))
    halves = [rng.permutation(np.concatenate(parts))[: SAMPLE_COUNT // 2] for parts in (positives, negatives)]
    order = rng.permutation(SAMPLE_COUNT)
    return np.concatenate(halves)[order], (order < SAMPLE_COUNT // 2).astype(float)
