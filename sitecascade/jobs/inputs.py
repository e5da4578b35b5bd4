"""Classification of the inputs of `detect` and `track` into videos, live sources and images."""

import logging
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sitecascade.core.dataset import Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.parallel import resolve_job_count
from sitecascade.io.images import get_natural_sort_key, is_image, list_images, read_image
from sitecascade.io.urls import is_live
from sitecascade.io.video import is_video

log = logging.getLogger(__name__)


class Inputs(NamedTuple):
    """Video files, frame directories and live sources, each with its frame rate if a data set has one; or images."""

    videos: dict[str, float | None]
    images: list[Sample]

    def get_threads_per_call(self, n_jobs: int | None) -> int | None:
        """Return the thread count for one detector call, when the inputs share `n_jobs` threads."""
        count = len(self.videos) + len(self.images)
        return n_jobs if count < 2 else max(resolve_job_count(n_jobs) // count, 1)


def find_inputs(sources: Sequence[str], *, directories_are_videos: bool, split: str | None = None) -> Inputs:
    """Classify files, directories, data sets and live sources. A directory of videos expands to its videos."""
    inputs = Inputs({}, [])
    for source in dict.fromkeys(sources):
        path = Path(source)
        if is_live(source):
            inputs.videos[source] = None
        elif is_image(path) and not path.is_dir():
            inputs.images.append(_create_image_sample(path, path.name))
        elif path.is_dir():
            if split or (path / "seqinfo.ini").exists() or not _add_files(inputs, path, directories_are_videos):
                _add_dataset(inputs, path, split)
        elif _is_label_file(path):
            _add_dataset(inputs, path, split)
        else:
            inputs.videos[source] = None
    if inputs.videos and inputs.images:
        raise InputError("give videos or still images, not both in one call")
    if len({sample.name for sample in inputs.images}) < len(inputs.images) and len(sources) > 1:
        inputs.images[:] = [
            _create_image_sample(sample.path, sample.path.as_posix()) for sample in inputs.images if sample.path
        ]
    return inputs


def derive_output_names(sources: Sequence[str]) -> list[str]:
    """Return a distinct output name for each video: its stem, with its directories and suffix where necessary."""
    paths = {source: Path(source).absolute() for source in sources if not is_live(source)}
    root = os.path.commonpath([path.parent for path in paths.values()]) if paths else ""
    candidates = [
        _list_candidate_names(paths[source].relative_to(root))
        if source in paths
        else [f"camera{source}" if source.isdigit() else f"stream{index}"] * 3
        for index, source in enumerate(sources, 1)
    ]
    counts = [Counter(name.casefold() for name in column) for column in zip(*candidates, strict=True)]
    return [
        next((name for name, count in zip(names, counts, strict=True) if count[name.casefold()] == 1), names[-1])
        for names in candidates
    ]


def _list_candidate_names(path: Path) -> list[str]:
    return [path.stem, "_".join(path.with_suffix("").parts), "_".join(path.parts)]


def _create_image_sample(path: Path, name: str) -> Sample:
    return Sample(name, Detections(), path=path, read=partial(read_image, path))


def _add_files(inputs: Inputs, directory: Path, as_video: bool) -> bool:
    """Add the directory's images or its videos, whichever are more numerous. Return `False` if it has neither."""
    images = list_images(directory)
    videos = [str(path) for path in directory.iterdir() if is_video(path) and not path.name.startswith(".")]
    if images and videos:
        log.info(
            "%s holds images and videos; its %s are skipped",
            directory,
            "videos" if len(images) > len(videos) else "images",
        )
    if len(images) <= len(videos):
        inputs.videos.update(dict.fromkeys(sorted(videos, key=get_natural_sort_key)))
    elif as_video:
        inputs.videos[str(directory)] = None
    else:
        inputs.images.extend(_create_image_sample(path, path.name) for path in images)
    return bool(images or videos)


def _is_label_file(path: Path) -> bool:
    if is_video(path):  # saves importing the label readers
        return False
    from sitecascade.io.labels.format_detection import LABEL_SUFFIXES

    return path.suffix.lower() in LABEL_SUFFIXES


def _add_dataset(inputs: Inputs, path: Path, split: str | None) -> None:
    from sitecascade.io.datasets import load_dataset

    try:
        data = load_dataset(path, split=split)
    except InputError as error:
        images = list_images(path, recursive=True) if path.is_dir() and split is None else []
        if not images:
            raise
        log.info("Reading every image below %s, which is not a data set (%s)", path, error)
        inputs.images.extend(_create_image_sample(image, image.relative_to(path).as_posix()) for image in images)
        return
    video_path = getattr(data.video, "path", None)
    is_sampled = video_path and video_path.is_file() and all(sample.read for sample in data)  # the output of `sample`
    if data.video is None:
        data = load_dataset(path, split=split, all_frames=True)  # unlabelled images are inputs too
    if video_path and not is_sampled:
        needs_fps = video_path.is_dir() and not getattr(data.video, "has_timestamps", False)
        inputs.videos[str(video_path)] = getattr(data.video, "fps", None) if needs_fps else None
    elif not any(sample.read for sample in data):
        raise InputError(f"{path} holds labels, but no images or video")
    else:
        inputs.images.extend(data)
