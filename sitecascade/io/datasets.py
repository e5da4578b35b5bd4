"""Loading and saving data sets in the formats of labelling tools."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.io.images import image_size, is_image, list_images, read_image
from sitecascade.io.labels.annotation_builder import ReadOptions, format_frame_name
from sitecascade.io.labels.directories import SPLIT_LIST_FILES, SPLITS, FileTree, parse_split_name
from sitecascade.io.labels.format_detection import LABEL_SUFFIXES, detect_directory_format
from sitecascade.io.labels.loading import load_with_pixels, load_without_pixels
from sitecascade.io.labels.manifest import MANIFEST_FILE
from sitecascade.io.labels.opencv import BACKGROUND_LIST_FILES
from sitecascade.io.labels.yolo_layout import CLASS_NAME_FILES, is_label_file


def load_dataset(
    path: PathLike,
    labels: PathLike | None = None,
    *,
    split: str | None = None,
    fps: float | None = None,
    all_frames: bool = False,
    frame_step: int | None = None,
) -> Dataset:
    """Load labelled images or video frames, in any format that docs/formats.md lists.

    Parameters
    ----------
    path : path
        The directory or label file of a data set; with `labels`, a video or an image directory.
    labels : path, optional
        A label file, or a directory of them.
    split : str, optional
        One of the set's own splits (`train`, `val`, `test`), or several separated by commas. By default, all.
    fps : float, optional
        The true frame rate of the video.
    all_frames : bool, default False
        Every frame or listed image without a box is empty. By default, those of sparse or unfinished labels are left
        out as unlabelled.
    frame_step : int, optional
        The frame step of the CVAT job that a MOTChallenge file was exported from.

    Returns
    -------
    Dataset
        Boxes are `xyxy` in pixels from 0, and frames count from 1.

    Examples
    --------
    >>> load_dataset("site.mp4", labels="annotations.xml")  # doctest: +SKIP
    <Dataset of 27 samples, 154 boxes, classes ('worker',)>
    """
    path = _require_path(path)
    if labels is None and path.is_file() and path.suffix.lower() not in LABEL_SUFFIXES:
        raise InputError(f"{path} holds no labels; give them with --labels")
    if labels is not None and is_image(path):
        raise InputError(f"{path} is one image; with --labels, give its directory")
    options = ReadOptions(
        _parse_splits(split),
        all_frames=all_frames,
        frame_step=_validate_frame_step(frame_step),
        video_path=path if labels is not None and not path.is_dir() else None,
    )
    return load_with_pixels(path, None if labels is None else _require_path(labels), options, fps)


def load_splits(
    path: PathLike,
    labels: PathLike | None = None,
    *,
    split: str | None = None,
    fps: float | None = None,
    all_frames: bool = False,
    frame_step: int | None = None,
) -> dict[str, Dataset]:
    """Load a data set as `load_dataset` does, and partition it by its own splits.

    Returns
    -------
    dict of str to Dataset
        The keys are `train`, `val`, `test` and, for images in no split, `""`.

    Examples
    --------
    >>> list(load_splits("helmets/"))  # doctest: +SKIP
    ['train', 'val']
    """
    data = load_dataset(path, labels, split=split, fps=fps, all_frames=all_frames, frame_step=frame_step)
    return group_by_split(data, split)


def group_by_split(data: Dataset, split: str | None = None) -> dict[str, Dataset]:
    """Partition `data` by `Sample.splits`, as `load_splits` does. `split` restricts the keys."""
    indices: dict[str, list[int]] = {name: [] for name in _parse_splits(split) or (*SPLITS, "")}
    for index, sample in enumerate(data):
        for name in indices.keys() & (sample.splits or [""]):
            indices[name].append(index)
    return {name: data[indices[name]] for name in (*SPLITS, "") if indices.get(name)} or {"": data}


def load_labels(
    path: PathLike, *, split: str | None = None, results: bool | None = None, frame_step: int | None = None
) -> Dataset:
    """Load the boxes of a label file, a result file or a data set directory, without pixels, for scoring.

    MOTChallenge and COCO ground truth is read as TrackEval and pycocotools score it.

    Parameters
    ----------
    path : path
    split : str, optional
        As in `load_dataset`.
    results : bool, optional
        Whether the file is a detector's output. It decides whether column 7 of a MOTChallenge file is a confidence
        or the flag of ground truth; by default, a column of only 0, 1 and -1 is a flag.
    frame_step : int, optional
        As in `load_dataset`.

    Examples
    --------
    >>> load_labels("tracks.txt", results=True)[0].labels.confidence  # doctest: +SKIP
    array([0.97, 0.91])
    """
    options = ReadOptions(_parse_splits(split), results, for_scoring=True, frame_step=_validate_frame_step(frame_step))
    return load_without_pixels(_require_path(path), options)


def load_patches(positives: PathLike, negatives: PathLike | None = None) -> Dataset:
    """Load cropped objects, each with one box that covers the image, followed by images without objects.

    Parameters
    ----------
    positives, negatives : path
        An image, or a directory that is searched recursively.

    Examples
    --------
    >>> load_patches("pos/", "neg/")  # doctest: +SKIP
    <Dataset of 1050 samples, 550 boxes, classes ('object',)>
    """
    samples = _load_image_samples(positives, is_positive=True)
    return Dataset(samples + (_load_image_samples(negatives, is_positive=False) if negatives else []))


def load_negatives(path: PathLike, *, fps: float | None = None) -> Dataset:
    """Load a video, an image or an image directory that contains no object.

    Parameters
    ----------
    path : path
    fps : float, optional
        The true frame rate of a video.

    Examples
    --------
    >>> load_negatives("empty.mp4")  # doctest: +SKIP
    <Dataset of 250 samples, 0 boxes, classes ('object',)>
    """
    if _require_path(path).is_dir() or is_image(path):
        return Dataset(_load_image_samples(path, is_positive=False))
    from sitecascade.io.video import read_video  # PyAV is slow to import

    video = read_video(path, fps)
    samples = [Sample(format_frame_name(frame.number), Detections(), frame.number, video.size) for frame in video]
    return Dataset(samples, video=video)


def save_dataset(data: Dataset | Mapping[str, Dataset], path: PathLike, format: str, *, images: bool = True) -> Path:
    """Write a data set. Nothing appears at `path` unless the whole set was written.

    Parameters
    ----------
    data : Dataset, or mapping of split name to Dataset
    path : path
        A new or empty directory. COCO, MOTChallenge and CVAT may instead be one `.json`, `.txt` or `.xml` file.
    format : {"coco", "yolo", "voc", "mot", "cvat"}
    images : bool, default True
        Also write the images or the video into the directory.

    Returns
    -------
    Path
        `path`, from which `load_dataset` reads the set back.

    Examples
    --------
    >>> save_dataset(load_splits("helmets/"), "helmets-coco", "coco").name  # doctest: +SKIP
    'helmets-coco'
    """
    from sitecascade.io.labels.export import export_dataset

    return export_dataset({"": data} if isinstance(data, Dataset) else data, Path(path), format, with_images=images)


def list_label_files(path: PathLike) -> list[Path]:
    """List the files that hold the labels of a data set, so that an output can be checked against them."""
    if not Path(path).is_dir():
        return [Path(path)]
    tree = FileTree(Path(path).absolute())
    try:
        source = detect_directory_format(tree)
    except InputError:
        return []
    yolo_files = filter(is_label_file, tree.filter_by_suffix(".txt")) if source.format == "YOLO" else ()
    auxiliary_files = tree.filter_by_name(*CLASS_NAME_FILES, *BACKGROUND_LIST_FILES, *SPLIT_LIST_FILES, MANIFEST_FILE)
    return [*source.files, *yolo_files, *auxiliary_files]


def _parse_splits(text: str | None) -> list[str]:
    return [parse_split_name(name) or name.strip() for name in text.split(",")] if text else []


def _validate_frame_step(frame_step: int | None) -> int | None:
    if frame_step is not None and frame_step < 1:
        raise InputError(f"frame_step must be 1 or more, not {frame_step}")
    return frame_step


def _require_path(path: PathLike) -> Path:
    if not Path(path).exists():
        raise InputError(f"{path}: no such file or directory")
    return Path(path)


def _load_image_samples(root: PathLike, is_positive: bool) -> list[Sample]:
    root = _require_path(root)
    paths = [root] if root.is_file() else list_images(root, recursive=True)
    if not paths:
        raise InputError(f"{root}: the directory holds no images")
    samples = []
    for path in paths:
        size = image_size(path)
        name = (root.name / path.relative_to(root)).as_posix()
        labels = Detections([[0, 0, *size]] if is_positive else ())
        samples.append(Sample(name, labels, None, size, path, partial(read_image, path)))
    return samples
