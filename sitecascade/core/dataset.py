"""Labelled images and video frames. Pixels are decoded lazily."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Protocol, overload

import numpy as np

from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError

UNNAMED_CLASS = "object"


class Frame(NamedTuple):
    """One video frame.

    Attributes
    ----------
    image : ndarray of shape (height, width, 3), uint8
        BGR pixels.
    number : int
        Frame number, from 1.
    time : float
        Seconds since the first frame.
    """

    image: np.ndarray
    number: int
    time: float


class Video(Protocol):
    """A sequence of frames. Each iteration starts at frame 1 and raises `InputError` on corrupt data."""

    @property
    def fps(self) -> float: ...

    def __iter__(self) -> Iterator[Frame]: ...


@dataclass(frozen=True, eq=False)
class Sample:
    """One fully labelled image or frame. Everything outside its boxes is background.

    Attributes
    ----------
    name : str
    labels : Detections
        No boxes means that the image is known to be empty.
    frame : int or None
        Frame number, from 1, if the image comes from a video.
    size : (width, height) or None
        In pixels; None if the labels do not declare it.
    path : Path or None
        The image file.
    read : callable or None
        Returns the BGR pixels of an image that is not decoded from `Dataset.video`.
    image_id : int, str or None
        The image's id in a COCO file.
    splits : tuple of str
        The splits (`train`, `val`, `test`) that the label files assign to the image.

    Examples
    --------
    >>> Sample("a.jpg", Detections([[10, 20, 50, 80]]), size=(200, 100)).labels.xyxy.shape
    (1, 4)
    """

    name: str
    labels: Detections
    frame: int | None = None
    size: tuple[int, int] | None = None
    path: Path | None = None
    read: Callable[[], np.ndarray] | None = None
    image_id: int | str | None = None
    splits: tuple[str, ...] = ()


class LabelMetadata(NamedTuple):
    """What the label files declare besides boxes.

    Attributes
    ----------
    format : str or None
        The format and variant that was read, for display.
    frame_count : int or None
        Length of the video in frames.
    fps : float or None
        Frame rate declared by the labels or by the caller.
    """

    format: str | None = None
    frame_count: int | None = None
    fps: float | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled images, or labelled frames with their video.

    Attributes
    ----------
    samples : sequence of Sample
        Frames are sorted by number. A frame without a sample is unlabelled, not empty.
    class_names : tuple of str
        Indexed by `Detections.class_id`.
    video : Video or None
    category_ids : tuple of int or None
        The COCO category id of each class.
    metadata : LabelMetadata

    Examples
    --------
    >>> data = Dataset([Sample(f"frame {n}", Detections(), frame=n) for n in range(1, 31)])
    >>> [sample.frame for sample in data.between(1, 25).every(10)]
    [1, 11, 21]
    """

    samples: Sequence[Sample]
    class_names: tuple[str, ...] = (UNNAMED_CLASS,)
    video: Video | None = None
    category_ids: tuple[int, ...] | None = None
    metadata: LabelMetadata = LabelMetadata()  # noqa: RUF009  # immutable

    @property
    def has_class_names(self) -> bool:
        """False if the labels have only class numbers, or no classes."""
        return not all(name == UNNAMED_CLASS or name.isdecimal() for name in self.class_names)

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    @overload
    def __getitem__(self, index: int) -> Sample: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> Dataset: ...
    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> Sample | Dataset:
        if isinstance(index, int | np.integer):
            return self.samples[index]
        return replace(self, samples=[self.samples[i] for i in np.arange(len(self))[index].tolist()])

    def __repr__(self) -> str:
        box_count = sum(len(sample.labels) for sample in self)
        return f"<Dataset of {len(self)} samples, {box_count} boxes, classes {self.class_names}>"

    def between(self, first: int, last: int) -> Dataset:
        """Select frames `first` to `last`, inclusive. Images without a frame number count from 1 in order."""
        return self[[i for i, sample in enumerate(self) if first <= (sample.frame or i + 1) <= last]]

    def every(self, step: int) -> Dataset:
        """Select samples at least `step` frames apart, starting with the first; of images, every `step`th."""
        if step < 1:
            raise InputError(f"every must be 1 or more, not {step}")
        indices = []
        next_number = 0
        for index, sample in enumerate(self):
            if (number := sample.frame or index + 1) >= next_number:
                indices.append(index)
                next_number = number + step
        return self[indices]

    def split(self, *fractions: float) -> tuple[Dataset, ...]:
        """Cut into consecutive parts with the given fractions of the samples, so that video is split in time."""
        if not fractions or min(fractions) <= 0 or sum(fractions) > 1 + 1e-6:
            raise InputError(f"fractions must be positive and sum to at most 1, not {fractions}")
        edges = np.rint(np.cumsum([0, *fractions]) * len(self)).astype(int)
        return tuple(self[start:stop] for start, stop in pairwise(edges))

    def with_classes(self, names: Sequence[str], *, keep_ignored: bool = False) -> Dataset:
        """Select the boxes of the classes `names`, renumbered in that order. See `remap_classes`."""
        if unknown := [name for name in names if name not in self.class_names]:
            raise InputError(f"no class is named {unknown[0]!r}; the labels have {', '.join(self.class_names)}")
        new_ids = [names.index(name) if name in names else -1 for name in self.class_names]
        data = self.remap_classes(new_ids, names, keep_ignored=keep_ignored)
        if self.category_ids is None:
            return data
        return replace(data, category_ids=tuple(self.category_ids[self.class_names.index(name)] for name in names))

    def as_one_class(self, name: str = UNNAMED_CLASS) -> Dataset:
        """Put every box in the single class `name`."""
        return self.remap_classes([0] * len(self.class_names), [name])

    def remap_classes(self, new_ids: Sequence[int], names: Sequence[str], *, keep_ignored: bool = False) -> Dataset:
        """Renumber the classes.

        Parameters
        ----------
        new_ids : sequence of int
            For each current class, its index in `names`, or -1 to drop its boxes.
        names : sequence of str
        keep_ignored : bool, default False
            Keep the ignore regions of dropped classes, as class 0, so that training does not use them as background.
        """
        lookup = np.array(new_ids, np.int64)
        samples = []
        for sample in self:
            class_ids = lookup[sample.labels.class_id]
            if keep_ignored and names:
                class_ids[(class_ids < 0) & sample.labels.column("ignore")] = 0
            samples.append(replace(sample, labels=sample.labels.replace(class_id=class_ids)[class_ids >= 0]))
        return replace(self, samples=samples, class_names=tuple(names), category_ids=None)

    def images(self) -> Iterator[tuple[Sample, np.ndarray]]:
        """Yield each sample with its pixels, of shape (height, width, 3) in BGR `uint8`."""
        if self.video is not None:
            yield from ((sample, frame.image) for sample, frame in self.frames() if sample is not None)
            return
        for sample in self:
            if sample.read is None:
                raise InputError(f"{sample.name}: the labels come without this image")
            yield sample, sample.read()

    def frames(self) -> Iterator[tuple[Sample | None, Frame]]:
        """Yield every frame of the video up to the last sample, paired with its sample or None."""
        if self.video is None:
            raise InputError("this data set has no video")
        samples_by_frame = {sample.frame or 0: sample for sample in self}
        if not samples_by_frame:
            return
        last_labelled = max(samples_by_frame)
        number = 0
        for frame in self.video:
            number = frame.number
            yield samples_by_frame.get(number), frame
            if number >= last_labelled:
                return
        raise InputError(f"the labels go on to frame {last_labelled}, but the video ends at frame {number}")


def unify_class_names(datasets: Sequence[Dataset]) -> list[Dataset]:
    """Make the class names of several training sets comparable.

    A class that has only ignore regions is removed, and its regions are kept. A set with a single unnamed class takes
    the class name of the other sets.

    Raises
    ------
    InputError
        If some sets have class names, others do not, and either side has several classes.

    Examples
    --------
    >>> samples = [Sample("a.jpg", Detections([[0, 0, 10, 20]]))]
    >>> [data.class_names for data in unify_class_names([Dataset(samples, ("1",)), Dataset(samples, ("worker",))])]
    [('worker',), ('worker',)]
    """
    datasets = [_drop_ignore_only_classes(data) for data in datasets]
    used_names = [_list_used_class_names(data) for data in datasets]
    named = {
        name: None for data, used in zip(datasets, used_names, strict=True) if data.has_class_names for name in used
    }
    unnamed = [used for data, used in zip(datasets, used_names, strict=True) if used and not data.has_class_names]
    if not named:
        # Class numbers are comparable between sets, so only the sets without any class need a name.
        named = {name: None for used in unnamed for name in used if name != UNNAMED_CLASS}
        unnamed = [used for used in unnamed if used == [UNNAMED_CLASS]]
    unnamed = [used for used in unnamed if not named.keys() >= set(used)]
    if not named or not unnamed:
        return datasets
    if len(named) > 1 or any(len(used) > 1 for used in unnamed):
        raise InputError(
            f"one set has no class names (only {', '.join(dict.fromkeys(chain(*unnamed)))}) and another has "
            f"{', '.join(named)}; name the classes in every set, select one with --classes, or pass --one-class"
        )
    (name,) = named
    return [
        data.as_one_class(name) if used in unnamed else data for data, used in zip(datasets, used_names, strict=True)
    ]


def _list_used_class_names(data: Dataset, ignored: bool = False) -> list[str]:
    """The classes that have at least one object or, with `ignored`, one ignore region."""
    labels = Detections.merge(sample.labels for sample in data)
    class_ids = set(labels.class_id[labels.column("ignore") == ignored].tolist())
    return [name for class_id, name in enumerate(data.class_names) if class_id in class_ids]


def _drop_ignore_only_classes(data: Dataset) -> Dataset:
    used_names = _list_used_class_names(data)
    ignore_only = set(_list_used_class_names(data, ignored=True)) - set(used_names)
    if not ignore_only or not used_names:
        return data
    return data.with_classes(used_names, keep_ignored=True)
