"""Tuned values of camera motion estimation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CameraMotionConfig:
    """Tuned values of `SwayEstimator` and `KeyFrame`."""

    # Scheduling
    min_stationary_frames: int = 25  # after more than this without motion, the camera is at rest
    sparse_check_period_frames: int = 3
    search_cost_frames: int = 25  # minimum mean interval of full searches at rest, which bounds their CPU time
    max_search_budget_frames: int = 100

    # Keyframe renewal
    min_keyframe_age_frames: int = 150
    keyframe_timeout_frames: int = 500  # without a match, after which the camera counts as repointed
    renewal_inlier_ratio_at_rest: float = 0.5
    renewal_inlier_ratio_in_motion: float = 0.65

    # Keypoints
    coarse_image_pixels: int = 100_000  # approximate area of the image for keypoint detection and coarse search
    keypoint_grid: tuple[int, int] = (6, 8)  # rows and columns; one keypoint per cell, so no object has many
    border_pixels: int = 10  # of the coarse image
    min_corner_eigenvalue: float = 3e-4  # on the scale of cv2.cornerMinEigenVal; sensor noise stays below
    min_keypoints: int = 8
    min_hull_area_fraction: float = 0.2  # of the frame
    keypoint_subset_count: int = 5  # a sparse check takes every fifth keypoint, which spreads it over the grid

    # Matching
    patch_stride_ratio: float = 0.6  # to the downsampling factor of the coarse image
    flow_iterations: int = 6
    min_tolerance_pixels: float = 0.75
    tolerance_ratio: float = 0.25  # to the downsampling factor
    min_motion_ratio: float = 1.5  # to the tolerance
    min_static_fraction: float = 0.25  # of the keypoints, for a camera at rest to stay at rest
    coarse_search_inlier_ratio: float = 0.25  # the coarse search runs below this


CAMERA_MOTION = CameraMotionConfig()
