"""The labelled images, decoded once and kept at the resolution that training needs."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sitecascade.cascade.model.camera_views import DESCRIPTOR_PIXELS, CameraViews, compute_view_descriptor
from sitecascade.cascade.model.class_model import ClassGeometry
from sitecascade.cascade.model.size_prior import compute_scales, select_finest_octave
from sitecascade.cascade.training.audit import find_unusable_boxes
from sitecascade.cascade.training.bounded_sampler import MemoryBoundedSampler
from sitecascade.cascade.training.config import IMAGES
from sitecascade.cascade.training.decoding import create_labelled_image, decode_samples
from sitecascade.cascade.training.fixed_camera import find_fixed_cameras
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.cascade.training.unlabelled_frames import UnlabelledSample, add_unlabelled_frames
from sitecascade.core.dataset import Dataset, Sample, unify_class_names
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.features.pyramid import Pyramid
from sitecascade.tracking.motion.frame_history import is_time_lapse

log = logging.getLogger(__name__)

MAX_BYTES = 450_000_000

type _View = tuple[np.ndarray, tuple[int, int]]  # the descriptor and the frame size


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """All images, downsampled `octave` times, and the classes that have a usable box.

    With `uses_history`, most images are time-lapse frames, and motion evidence is the change from earlier frames.
    After `merge_classes`, each class id stands for one of `groups`, whose ids refer to the `ungrouped` set.
    """

    images: list[LabelledImage]
    class_names: tuple[str, ...]
    octave: int
    views: CameraViews
    uses_history: bool = False
    groups: Sequence[tuple[int, ...]] = ()
    ungrouped: TrainingSet | None = None

    def merge_classes(self, groups: Sequence[tuple[int, ...]]) -> TrainingSet:
        """Return a set with one class for each group of class ids."""
        group_ids = np.empty(len(self.class_names), np.int64)
        for group_id, group in enumerate(groups):
            group_ids[list(group)] = group_id
        images = [_replace_class_ids(labelled, group_ids[labelled.labels.class_id]) for labelled in self.images]
        names = tuple(" + ".join(self.class_names[class_id] for class_id in group) for group in groups)
        return replace(self, images=images, class_names=names, groups=groups, ungrouped=self)

    def get_class_ids(self, group_id: int) -> tuple[int, ...]:
        """Return the ids that a class of this set had before `merge_classes`."""
        return self.groups[group_id] if self.groups else (group_id,)

    def restore_class_ids(self, images: Sequence[LabelledImage]) -> list[LabelledImage]:
        """Undo `merge_classes` on this set's images, or on copies of them with resized boxes."""
        pairs = zip(images, (self.ungrouped or self).images, strict=True)
        return [_replace_class_ids(labelled, original.labels.class_id) for labelled, original in pairs]

    @property
    def frame_sizes(self) -> np.ndarray:
        """The (width, height) of the images of each view."""
        return self.views.frame_sizes >> self.octave

    def to_original_pixels(self, geometry: ClassGeometry) -> ClassGeometry:
        """Convert a geometry that was fitted on these images to the resolution of the data set."""
        return replace(geometry, size_prior=geometry.size_prior.rescale(2**self.octave))

    @classmethod
    def read(
        cls, datasets: Sequence[Dataset], progress: Callable[[str, int, int], None] = lambda *_: None
    ) -> TrainingSet:
        """Decode the samples of `datasets`, whose classes are matched by name; too many are subsampled evenly."""
        for dataset in datasets:
            _validate_class_ids(dataset)
        datasets, min_scale = _unify_classes(unify_class_names(datasets))
        octave = select_finest_octave(min_scale)
        frame_counts = [len(dataset) * (1 if is_time_lapse(dataset) else -1) for dataset in datasets if dataset.video]
        uses_history = sum(frame_counts) > 0
        if uses_history:
            datasets = [add_unlabelled_frames(dataset) if is_time_lapse(dataset) else dataset for dataset in datasets]
        images, views = _read_images(datasets, octave, min_scale, uses_history, progress)
        for camera_images in () if uses_history else find_fixed_cameras(images):
            for index, labelled in camera_images.items():
                images[index] = replace(labelled, view=len(views))
            descriptors = [compute_view_descriptor(Pyramid(images[index].image, "hsv")) for index in camera_images]
            views.append((np.median(descriptors, axis=0), (labelled.size[0] << octave, labelled.size[1] << octave)))
        camera_views = CameraViews(
            np.array([descriptor for descriptor, _ in views], np.float32).reshape(-1, *(DESCRIPTOR_PIXELS,) * 2),
            np.array([size for _, size in views], np.int64).reshape(-1, 2),
        )
        return cls(images, datasets[0].class_names, octave, camera_views, uses_history)


def _replace_class_ids(labelled: LabelledImage, class_ids: np.ndarray) -> LabelledImage:
    return replace(labelled, labels=labelled.labels.replace(class_id=class_ids))


def _read_images(
    datasets: Sequence[Dataset],
    octave: int,
    min_scale: float,
    uses_history: bool,
    progress: Callable[[str, int, int], None],
) -> tuple[list[LabelledImage], list[_View]]:
    """Return the images that fit into `MAX_BYTES`, and the view of each video."""
    sampler = MemoryBoundedSampler[LabelledImage](MAX_BYTES)
    priorities = _prioritise_samples([sample for dataset in datasets for sample in dataset])
    views: list[_View] = []
    for dataset in datasets:
        descriptors: list[np.ndarray] = []
        for decoded in decode_samples(dataset, octave, min_scale, uses_history):
            if is_kept := sampler.should_keep_next(priorities[sampler.seen_count]):
                labelled = create_labelled_image(decoded, octave, len(views) if dataset.video else None)
                sampler.add(labelled, labelled.byte_count)
            if dataset.video and (is_kept or not descriptors):
                descriptors.append(compute_view_descriptor(decoded.pyramid))
            progress("reading", sampler.seen_count, len(priorities))
        if descriptors:
            views.append((np.median(descriptors, axis=0), (decoded.pyramid.width, decoded.pyramid.height)))
    images = sampler.get_items()
    kept_count = sum(labelled.is_labelled for labelled in images)
    if kept_count < (labelled_count := sum(priority >= 0 for priority in priorities)):
        log.info("using %d of the %d labelled images, evenly spread, to limit memory", kept_count, labelled_count)
    return images, views


def _prioritise_samples(samples: list[Sample]) -> list[int]:
    """Give a few evenly spaced samples of each class a priority above 0, so that subsampling keeps rare classes."""
    indices_by_class: dict[int, list[int]] = {}
    for index, sample in enumerate(samples):
        for class_id in set(_select_usable_labels(sample).class_id.tolist()):
            indices_by_class.setdefault(class_id, []).append(index)
    priorities = [-isinstance(sample, UnlabelledSample) for sample in samples]
    for indices in indices_by_class.values():
        for rank, index in enumerate(indices[:: -(-len(indices) // IMAGES.min_images_per_class)]):
            priorities[index] = max(priorities[index], IMAGES.min_images_per_class - rank)
    return priorities


def _unify_classes(datasets: Sequence[Dataset]) -> tuple[list[Dataset], float]:
    """Return the data sets with one list of the classes that have boxes, and the scale of the smallest objects."""
    scales_by_class: dict[str, list[np.ndarray]] = {}
    for dataset in datasets:
        labels = Detections.merge(map(_select_usable_labels, dataset))
        for class_id in np.unique(labels.class_id):
            scales = compute_scales(labels.xyxy[labels.class_id == class_id])
            scales_by_class.setdefault(dataset.class_names[class_id], []).append(scales)
    if not scales_by_class:
        raise InputError(f"no usable box to train on: {_describe_unusable_boxes(datasets)}")
    listed = {name for dataset in datasets if any(len(s.labels) for s in dataset) for name in dataset.class_names}
    if unused := sorted(listed - set(scales_by_class)):
        log.info("no usable box, so not learnt: %s", ", ".join(unused))
    names = list(scales_by_class)
    min_scale = min(float(np.quantile(np.concatenate(parts), 0.02)) for parts in scales_by_class.values())
    return [
        dataset.remap_classes(
            [names.index(name) if name in names else -1 for name in dataset.class_names], names, keep_ignored=True
        )
        for dataset in datasets
    ], min_scale


def _validate_class_ids(dataset: Dataset) -> None:
    class_count = len(dataset.class_names)
    for sample in dataset:
        if ((sample.labels.class_id < 0) | (sample.labels.class_id >= class_count)).any():
            raise InputError(f"{sample.name}: a class_id is not an index into the {class_count} class names")


def _select_usable_labels(sample: Sample) -> Detections:
    is_usable = ~sample.labels.column("ignore")
    is_usable[[index for index, _ in find_unusable_boxes(sample.labels, sample.size)]] = False
    return sample.labels[is_usable]


def _describe_unusable_boxes(datasets: Sequence[Dataset]) -> str:
    reasons: Counter[str] = Counter()
    for sample in (sample for dataset in datasets for sample in dataset):
        reasons.update(reason for _, reason in find_unusable_boxes(sample.labels, sample.size))
        reasons.update(["marked as ignored"] * int(sample.labels.column("ignore").sum()))
    counts = [f"{count} {'is' if count == 1 else 'are'} {reason}" for reason, count in reasons.most_common()]
    return ", ".join(counts) or "the labels hold none"
