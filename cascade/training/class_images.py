"""The training images of one class."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sitecascade.cascade.model.size_prior import compute_log_aspects, compute_scales
from sitecascade.cascade.training.augmentation import augment_image
from sitecascade.cascade.training.config import AUGMENTATION, COPY_PASTE, GEOMETRY, IMAGES
from sitecascade.cascade.training.copy_paste import Cutout, extract_cutouts
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core import boxes


@dataclass(frozen=True, eq=False)
class ClassImageSet:
    """Labelled images, and a source of augmented crops of them for the class `class_id`."""

    images: list[LabelledImage]
    class_id: int
    uses_copy_paste: bool

    @cached_property
    def objects(self) -> list[tuple[LabelledImage, np.ndarray]]:
        """Each box of the class, with its image."""
        return [(labelled, box) for labelled in self.images for box in labelled.get_objects(self.class_id)]

    @cached_property
    def has_backgrounds(self) -> bool:
        """Whether any image is from a fixed camera with a background model."""
        return any(labelled.background is not None for labelled in self.images)

    @cached_property
    def has_tiny_objects(self) -> bool:
        scales = compute_scales(np.array([box for _, box in self.objects]))
        return bool(np.median(scales) < GEOMETRY.max_tiny_scale_pixels)

    @cached_property
    def distractors(self) -> list[tuple[LabelledImage, np.ndarray]]:
        """The motion regions that are large enough for an object but contain none."""
        min_area = np.median(boxes.compute_areas(np.array([box for _, box in self.objects])))
        distractors = []
        for labelled in self.images:
            if (regions := labelled.regions) is not None:
                is_empty = boxes.compute_intersections(regions, labelled.get_objects(self.class_id)).sum(axis=1) == 0
                distractors += [
                    (labelled, box) for box in regions[is_empty & (boxes.compute_areas(regions) >= min_area)]
                ]
        return distractors

    @cached_property
    def cutouts(self) -> list[Cutout]:
        """The cut-outs of the class, and up to about half as many of other classes."""
        cutouts = extract_cutouts(self.images) if self.uses_copy_paste else []
        same_class = [cutout for cutout in cutouts if cutout.class_id == self.class_id]
        others = [cutout for cutout in cutouts if cutout.class_id != self.class_id]
        return same_class + others[:: len(others) // (len(same_class) // 2 + 1) + 1] if same_class else []

    @cached_property
    def max_rotation_angle(self) -> float:
        """The maximum deviation from a multiple of 90°, in radians."""
        elongation = np.abs(compute_log_aspects(np.array([box for _, box in self.objects]))).mean()
        if elongation < AUGMENTATION.max_square_log_aspect:
            return AUGMENTATION.max_square_rotation_radians
        return AUGMENTATION.max_elongated_rotation_radians

    @property
    def objects_per_crop(self) -> float:
        """The estimated number of objects in an augmented image."""
        return 1 + len(self.objects) / len(self.images) / 2 + COPY_PASTE.expected_instances * bool(self.cutouts)

    def sample_augmented_image(
        self, rotation_mode: str, crop_anywhere: bool, rng: np.random.Generator
    ) -> LabelledImage:
        """Augment a crop around a random object or, with `crop_anywhere`, around a distractor or a random position."""
        box: np.ndarray | None = None
        if not crop_anywhere:
            labelled, box = self.objects[rng.integers(len(self.objects))]
        elif self.distractors and rng.random() < AUGMENTATION.distractor_probability:
            labelled, box = self.distractors[rng.integers(len(self.distractors))]
        else:
            labelled = self.images[rng.integers(len(self.images))]
        return augment_image(labelled, box, rotation_mode, self.max_rotation_angle, self.cutouts, rng)

    def split_held_out(self) -> tuple[ClassImageSet, ClassImageSet]:
        """Return training and held-out images, both with objects; `self` twice if only one image has objects."""
        has_objects = np.array([len(labelled.get_objects(self.class_id)) > 0 for labelled in self.images])
        is_held_out = np.zeros(len(self.images), bool)
        for indices in (np.flatnonzero(has_objects), np.flatnonzero(~has_objects)):
            blocks = np.array_split(indices, np.clip(len(indices), 1, IMAGES.split_block_count))
            if len(indices) > 1:
                is_held_out[blocks[len(blocks) // 2]] = True
        if not (is_held_out & has_objects).any():
            return self, self
        training, held_out = ([self.images[i] for i in np.flatnonzero(mask)] for mask in (~is_held_out, is_held_out))
        return replace(self, images=training), replace(self, images=held_out)
