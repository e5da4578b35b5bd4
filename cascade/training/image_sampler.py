"""Sampling passes over the original and augmented images of a class; the result is independent of the thread count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sitecascade.cascade.boosting.booster import Booster, create_booster
from sitecascade.cascade.inference.sliding_window import AcceptedWindows, count_cells, plan_grids, scan_grids
from sitecascade.cascade.model.class_model import ClassGeometry
from sitecascade.cascade.model.size_prior import Scales
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.cascade.parameters import SamplingParameters
from sitecascade.cascade.training.class_images import ClassImageSet
from sitecascade.cascade.training.config import AUGMENTATION, SAMPLING, ArchitectureConfig
from sitecascade.cascade.training.labelled_image import LabelledImage
from sitecascade.core.parallel import thread_map_eager
from sitecascade.features.pyramid import Pyramid


class SampledImage(NamedTuple):
    """One image of a sampling pass, with its own random generator. Negatives come only from those `is_scanned`."""

    labelled: LabelledImage
    pyramid: Pyramid
    scales: Scales
    rng: np.random.Generator
    is_scanned: bool
    is_original: bool

    @property
    def area_ratio(self) -> int:
        """The scanned area, in augmentation crops."""
        if self.labelled.view is not None and self.labelled.regions is None:
            return 2 + self.pyramid.width * self.pyramid.height // AUGMENTATION.crop_pixels**2
        return 1

    def scan_windows(self, geometry: ClassGeometry, cascades: Sequence[TreeEnsemble]) -> list[AcceptedWindows]:
        """Scan the image, or its motion regions, with each head's cascade; without motion, with the first only."""
        grids = plan_grids(geometry.window, self.scales, self.labelled.regions)
        return scan_grids(self.pyramid, geometry.window, grids, cascades if self.pyramid.has_motion else cascades[:1])


@dataclass(frozen=True)
class ImageSampler:
    """The sampling passes of one class. `capacity_factor` multiplies the length of each."""

    parameters: SamplingParameters
    architecture: ArchitectureConfig
    class_id: int
    n_jobs: int | None
    capacity_factor: float

    @property
    def booster(self) -> Booster:
        return create_booster(self.parameters.boosting, self.parameters.depth)

    def create_rng(self, stream: int, *indices: int) -> np.random.Generator:
        """Create the generator of a `RandomStream`, which is independent of all earlier draws."""
        return np.random.default_rng([self.parameters.random_state, self.class_id, int(stream), *indices])

    def map_parallel[Result](self, function: Callable[..., Result], *sequences: Sequence) -> list[Result]:
        """Apply `function` like `map`, on `n_jobs` threads."""
        return thread_map_eager(lambda arguments: function(*arguments), zip(*sequences, strict=True), self.n_jobs)

    def prepare_original(self, labelled: LabelledImage, geometry: ClassGeometry) -> SampledImage:
        """Prepare one image for a scan outside a pass."""
        pyramid = labelled.create_pyramid(self.parameters.channels)
        scales = geometry.size_prior.plan_scales(*labelled.size, labelled.view)
        return SampledImage(labelled, pyramid, scales, self.create_rng(0), True, True)

    def run_pass[Result](
        self,
        function: Callable[[SampledImage], Result],
        geometry: ClassGeometry,
        images: ClassImageSet,
        stream: int,
        object_count: int,
        use_originals: bool = True,
        use_augmented: bool = True,
    ) -> list[Result]:
        """Apply `function` to augmented images with about `object_count` objects, then to original images."""
        object_count = int(object_count * self.capacity_factor)
        scan_count = max(object_count // SAMPLING.objects_per_scan, SAMPLING.min_scan_count)
        augmented_count = int(np.clip(object_count / images.objects_per_crop, scan_count, object_count // 2))
        budget_cells = object_count * SAMPLING.cells_per_object
        originals = (
            _select_originals(geometry, images.images, budget_cells, self.create_rng(stream)) if use_originals else []
        )

        def process_image(index: int) -> Result:
            rng = self.create_rng(stream, index)
            is_original = index >= augmented_count
            is_scanned = index < scan_count or is_original
            if is_original:
                labelled = originals[index - augmented_count]
            else:
                crop_anywhere = index % 2 == 1 and (is_scanned or bool(images.cutouts))
                labelled = images.sample_augmented_image(geometry.rotation_mode, crop_anywhere, rng)
            pyramid = labelled.create_pyramid(self.parameters.channels)
            scales = geometry.size_prior.plan_scales(*labelled.size)
            return function(SampledImage(labelled, pyramid, scales, rng, is_scanned, is_original))

        return self.map_parallel(
            process_image, range(0 if use_augmented else augmented_count, augmented_count + len(originals))
        )


def _select_originals(
    geometry: ClassGeometry, images: list[LabelledImage], budget_cells: float, rng: np.random.Generator
) -> list[LabelledImage]:
    """Select random images until scanning them would exceed `budget_cells`."""
    selected: list[LabelledImage] = []
    for labelled in (images[i] for i in rng.permutation(len(images))):
        if labelled.has_static_background and all(other.view != labelled.view for other in selected):
            selected.append(replace(labelled, regions=None))  # the static background is scanned once for each view
            continue
        selected.append(labelled)
        scales = geometry.size_prior.plan_scales(*labelled.size)
        cell_count = count_cells(plan_grids(geometry.window, scales, labelled.regions))
        discount = 1 if labelled.has_static_background else SAMPLING.independent_image_budget_factor
        budget_cells -= max(cell_count / discount, SAMPLING.min_image_cost_cells)
        has_enough_frames = labelled.has_static_background and len(selected) >= SAMPLING.max_frame_count
        if has_enough_frames or (budget_cells < 0 and len(selected) >= SAMPLING.min_scan_count):
            break
    return selected
