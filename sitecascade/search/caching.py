"""Augmented images and their channels, computed once for all candidates that scan the same grids."""

from collections.abc import Callable, Hashable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from threading import Lock

import numpy as np

from sitecascade.cascade.model.class_model import ClassGeometry
from sitecascade.cascade.training.class_images import ClassImageSet
from sitecascade.cascade.training.image_sampler import ImageSampler, SampledImage
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.resampling import OCTAVE


class SampleCache:
    """The images of sampling `passes` and the `arrays` of their pyramids, up to `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.byte_count = 0
        self.lock = Lock()
        self.passes: dict[Hashable, list[SampledImage]] = {}
        self.arrays: dict[Hashable, np.ndarray] = {}

    @property
    def is_full(self) -> bool:
        return self.byte_count >= self.max_bytes

    def __reduce__(self) -> tuple:
        return SampleCache, (self.max_bytes,)  # faster to recompute than to send, and other threads may be adding


class CachingPyramid(Pyramid):
    """The pyramid of the image that `cache` stores under `key`."""

    def __init__(self, image: np.ndarray, channels: str, key: Hashable, cache: SampleCache) -> None:
        super().__init__(image, channels)
        self._key = key
        self._cache = cache

    def get_image(self, octave: int) -> np.ndarray:
        return self._get_cached(octave, partial(super().get_image, octave)) if octave else super().get_image(0)

    def sample(self, grids: np.ndarray) -> np.ndarray:
        return self._get_cached(grids[:, :OCTAVE].tobytes(), partial(super().sample, grids))

    def _get_cached(self, part: Hashable, compute_array: Callable[[], np.ndarray]) -> np.ndarray:
        key = self._key, part
        cache = self._cache
        if (array := cache.arrays.get(key)) is None:
            array = compute_array()
            if not cache.is_full and cache.arrays.setdefault(key, array) is array:
                cache.byte_count += array.nbytes
        return array


@dataclass(frozen=True)
class CachingImageSampler(ImageSampler):
    """A sampler that augments each image once: the images of a pass depend on its stream, not on the model."""

    cache: SampleCache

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
        key = self.class_id, stream, use_augmented
        cache = self.cache
        arguments = geometry, images, stream, object_count, use_originals, use_augmented
        with cache.lock:
            if key not in cache.passes and not cache.is_full:
                cache.passes[key] = super().run_pass(lambda sampled: sampled, *arguments)
                cache.byte_count += sum(
                    sampled.labelled.image.nbytes for sampled in cache.passes[key] if not sampled.is_original
                )
        if key not in cache.passes:
            return super().run_pass(function, *arguments)

        def process_image(index: int, sampled: SampledImage) -> Result:
            pyramid = CachingPyramid(sampled.labelled.image, self.parameters.channels, (*key, index), cache)
            if sampled.labelled.motion is not None:
                pyramid.set_motion(sampled.labelled.motion)
            return function(sampled._replace(pyramid=pyramid, rng=deepcopy(sampled.rng)))

        return self.map_parallel(process_image, range(len(cache.passes[key])), cache.passes[key])
