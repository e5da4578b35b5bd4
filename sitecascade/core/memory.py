"""Tuning of glibc's allocator for frame-sized arrays."""

import numpy as np


def raise_malloc_mmap_threshold() -> None:
    """Allocate and free one large block, which raises glibc's dynamic mmap and trim thresholds for the process.

    glibc returns free memory to the system beyond twice the largest block freed so far, which counts up to 32 MiB.
    With frame-sized arrays that causes hundreds of page faults per frame, which block other threads.
    """
    np.empty(31 * 2**20, np.uint8)
