"""The protocols: which part of each data set trains, which chooses settings and which tests."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import sitecascade as sc
from benchmarks.support.common import PEERS

VIDEO_LENGTHS = {
    "pets": 795,
    "stanford-drone": 1518,
    "adl-rundle": 525,
    "caviar-corridor": 507,
    "three-flies": 128,
    "rouen": 601,
    "tud-stadtmitte": 179,
    "night-highway": 482,
}
TIME_LAPSE_LENGTHS = {"site-foundation": 159, "site-shaft": 102, "site-building": 88}
TIME_LAPSE_FPS = 0.002  # the true intervals are unknown
TIME_LAPSE_LABEL_COUNT = 30
PETS_FPS = 7  # its header says 10
LABEL_STEP = 10
MAX_SHORT_THIRD_FRAMES = 100  # a video with shorter thirds is labelled twice as densely
NWPU_CLASSES = ("airplane", "storage_tank", "ship", "vehicle")
SCENES = ("paved", "gravel", "car")


class Unavailable(Exception):
    """A data set or a peer that a row needs cannot be had."""


class Split(NamedTuple):
    """What to train on, under a name for the cache of models, and what to score at which IoU."""

    name: str
    train: list[sc.Dataset]
    scored: list[sc.Dataset]
    iou: float = 0.5


def get_data_directory(data: Path, name: str) -> Path:
    if not (data / name).is_dir():
        raise Unavailable(f"the data directory has no {name}")
    return data / name


def get_cached_directory(name: str, make: Callable[[Path], object]) -> Path:
    """Return the directory `.peers/name`, which `make` fills on first use, under a lock."""
    import fcntl

    directory = PEERS / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{directory}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not directory.exists():
            staging = Path(f"{directory}.staging")
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            make(staging)
            staging.rename(directory)
    return directory


def load_video(data: Path, name: str) -> sc.Dataset:
    return sc.load_dataset(get_data_directory(data, name), fps=PETS_FPS if name == "pets" else None).as_one_class()


def get_third(name: str, index: int) -> tuple[int, int]:
    """Return the first and last frame of third 0 (training), 1 (validation) or 2 (test)."""
    length = (VIDEO_LENGTHS | TIME_LAPSE_LENGTHS)[name]
    return index * length // 3 + 1, (index + 1) * length // 3


def load_video_split(data: Path, name: str, validation: bool, step: int | None = None) -> Split:
    """Train on every `step`th frame of the first third, and score the second or the last."""
    step = step or (LABEL_STEP if VIDEO_LENGTHS[name] // 3 > MAX_SHORT_THIRD_FRAMES else LABEL_STEP // 2)
    video = load_video(data, name)
    train = video.between(*get_third(name, 0)).every(step)
    scored = video.between(*get_third(name, 1 if validation else 2))
    return Split(f"{name}-every-{step}", [train], [scored], 0.25 if name == "stanford-drone" else 0.5)


def load_time_lapse_split(data: Path, name: str, validation: bool) -> Split:
    """Train on evenly spaced frames of the first third, and score the second or the last."""
    directory = get_data_directory(data, name)
    video = sc.load_dataset(directory / "frames", labels=directory / "gt.txt", fps=TIME_LAPSE_FPS).as_one_class()
    first_third = video.between(*get_third(name, 0))
    indices = np.unique(np.linspace(0, len(first_third) - 1, TIME_LAPSE_LABEL_COUNT).round().astype(int))
    return Split(name, [first_third[indices]], [video.between(*get_third(name, 1 if validation else 2))], 0.25)


def convert_to_images(frames: sc.Dataset) -> sc.Dataset:
    """Return the frames as independent images, without their video."""
    samples = [sc.Sample(f"{sample.frame}.png", sample.labels, read=image.copy) for sample, image in frames.images()]
    return sc.Dataset(samples, frames.class_names)


def hold_out_fifth(images: sc.Dataset) -> tuple[sc.Dataset, sc.Dataset]:
    is_held_out = np.arange(len(images)) % 5 == 0
    return images[np.flatnonzero(~is_held_out)], images[np.flatnonzero(is_held_out)]


def load_nwpu_split(data: Path, validation: bool, all_classes: bool = False) -> Split:
    def load_part(name: str) -> sc.Dataset:
        images = sc.load_dataset(get_data_directory(data, "nwpu-vhr10") / f"instances_{name}2017.json")
        return images if all_classes else images.with_classes(NWPU_CLASSES)

    train, scored = hold_out_fifth(load_part("train")) if validation else (load_part("train"), load_part("val"))
    return Split(f"nwpu-{len(train)}-images-{len(train.class_names)}-classes", [train], [scored])


def load_safety_split(data: Path, validation: bool) -> Split:
    parts = sc.load_splits(get_data_directory(data, "construction-safety"))
    train, scored = (
        parts[name].with_classes(["vest", "helmet"]) for name in ("train", "val" if validation else "test")
    )
    return Split("vests-and-helmets", [train], [scored])


def get_site_clip(scene: str, seed: int, seconds: int = 12) -> Path:
    """Return the directory of a synthetic 1080p clip, compressed as a camera would."""
    return get_cached_directory(
        f"clips/{scene}-{seed}-{seconds}s", lambda staging: sc.SyntheticSite(scene, seconds, seed).write(staging)
    )


def load_site_split(validation: bool) -> Split:
    """Train on 34 frames of one clip of each scene, and score other clips."""
    train = [sc.load_dataset(get_site_clip(scene, 0, seconds=20)).every(15) for scene in SCENES]
    scored = [
        sc.load_dataset(get_site_clip(scene, seed)) for seed in ([1, 4] if validation else [2, 3]) for scene in SCENES
    ]
    return Split("site", train, scored, 0.6)
