"""Trained detectors, cached under .peers/ until the training code changes."""

import hashlib
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import yaml

import sitecascade as sc
from benchmarks.support import datasets
from benchmarks.support.common import ROOT
from benchmarks.support.datasets import Split, get_cached_directory
from benchmarks.support.rows import Figure, Options, Row, compute_medians, measure_rows, run_in_new_process

_TRAINING_CODE = "cascade", "features", "tracking", "sitecascade/core"


def _compute_digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:10]


_CODE_DIGEST = _compute_digest(
    *(path.read_bytes() for name in _TRAINING_CODE for path in sorted((ROOT / name).rglob("*.py")))
)


def get_model_path(split: Split, preset: str = "default", **parameters: Any) -> Path:
    """Return the model file for `split.train`, `preset` and `parameters`, and train it unless it is cached."""
    detector = sc.CascadeDetector.from_preset(preset, **parameters)
    labels = [[(sample.name, sample.labels.xyxy.tolist()) for sample in data] for data in split.train]
    key = _compute_digest(repr([detector.get_params() | {"n_jobs": None}, labels]).encode())

    def train_model(output_directory: Path) -> None:
        detector.fit(split.train).save(output_directory / "m.npz")

    return get_cached_directory(f"models/{_CODE_DIGEST}/{split.name}-{key}", train_model) / "m.npz"


def prepare_timing_model(data_directory: Path, name: str) -> Path:
    """Return the default model file for the video `name`, or for the synthetic site if `name` is "site".

    Another process trains it. Training here would raise the peak memory and glibc's mmap threshold, so the caller would
    no longer be timed like a program that only loads a model.
    """
    return run_in_new_process(_get_default_model_path, data_directory, name)


def _get_default_model_path(data_directory: Path, name: str) -> Path:
    if name == "site":
        return get_model_path(datasets.load_site_split(validation=True))
    return get_model_path(datasets.load_video_split(data_directory, name, validation=True))


def get_trained_detector(split: Split, options: Options, preset: str | None = None) -> sc.CascadeDetector:
    """Return the detector that the arguments of `add_training_arguments` and `options.seed` specify."""
    if options.jobs > 1:
        cv2.setNumThreads(1)
    parameters = dict(options.set) | {"random_state": options.seed, "n_jobs": 1 if options.jobs > 1 else None}
    return sc.CascadeDetector.load(get_model_path(split, preset or options.preset, **parameters))


def add_training_arguments(parser: ArgumentParser, validation: bool = True) -> None:
    parser.add_argument("--seeds", type=int, default=3, help="number of seeds; the median is reported")
    parser.add_argument("--preset", choices=["default", "paper"], default="default")
    parser.add_argument("--set", type=_parse_setting, nargs="+", action="extend", default=[], metavar="NAME=VALUE")
    parser.add_argument("--jobs", type=int, default=1, help="number of rows and seeds that run in parallel")
    if validation:
        parser.add_argument("--validation", action="store_true", help="score the validation part, not the test part")


def _parse_setting(text: str) -> tuple[str, Any]:
    name, value_text = text.split("=")
    value = yaml.safe_load(value_text)  # a number, true, false, null or text
    sc.CascadeDetector().set_params(**{name: value})
    return name, value


def run_over_seeds(rows: Mapping[str, Row], options: Options, unseeded: Sequence[str] = ()) -> dict[str, list[Figure]]:
    """Return the median figures of each row over `options.seeds` seeds. The rows in `unseeded` run once."""
    runs = [(name, seed) for seed in range(options.seeds) for name in rows if not (seed and name in unseeded)]
    tasks = [(f"{name}, seed {seed}", rows[name], Options(**vars(options), seed=seed)) for name, seed in runs]
    results = list(zip(runs, measure_rows(tasks, options.jobs), strict=True))
    return {name: compute_medians([figures for run, figures in results if run[0] == name]) for name in rows}
