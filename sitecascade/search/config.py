"""Tuned values of the grid search."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SearchConfig:
    """Limits of the validation sample, the halving schedule, and the thresholds of the choice."""

    # Validation sample
    max_image_pixels: int = 60_000_000  # 28 images of 1080p
    max_video_pixels: int = 300_000_000  # of all decoded frames
    min_image_count: int = 10
    max_image_count: int = 400
    max_labelled_frame_count: int = 120  # with this many, scoring a grid of 21 costs about two fits
    clip_frame_count: int = 40  # the length of a clip, where not all frames are scored
    max_gap_frame_count: int = 15  # between the labelled frames of one clip
    dense_warm_up_frame_count: int = 4  # immediately before a clip, to confirm tracks and fill a time-lapse history
    sparse_warm_up_frame_count: int = 4  # spread over `warm_up_seconds`, to learn the background
    warm_up_seconds: float = 3.0
    max_cache_bytes: int = 1_000_000_000

    # Successive halving
    reduction_factor: int = 3
    finalist_count: int = 3  # including the default candidate

    # Intervals and the choice
    block_count: int = 8
    replicate_count: int = 2000
    confidence_level: float = 0.9  # so that each bound is a one-sided test at 5%
    min_significant_difference: float = 0.005  # of the score
    max_loss: float = 0.01  # against the default, at the lower bound of the interval
    min_saving_fraction: float = 0.05  # of the default's work, for a change that gains no score

    # Work, in evaluations of one tree level for one window; ratios of CPU times on an x86 core
    window_cost: float = 180.0  # its channels and integral images
    second_stage_patch_cost: float = 38_000.0  # extraction, regression and classification


SEARCH = SearchConfig()
