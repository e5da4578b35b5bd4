"""The thresholds of camera health monitoring."""

from dataclasses import dataclass


@dataclass(frozen=True)
class HealthConfig:
    """Durations are in seconds of stream time, and levels in grey values from 0 to 255."""

    # Scheduling and debouncing
    check_interval_seconds: float = 0.39  # just under 0.4, so that rounding skips no frame at 25 or 30 fps
    healthy_check_interval_seconds: float = 0.79
    fault_confirmation_seconds: float = 1.2
    recovery_confirmation_seconds: float = 0.7
    min_view_mismatch_count: int = 3  # in time-lapse, single frames mismatch because of the light

    # Gaps
    min_gap_seconds: float = 2.0
    min_gap_frame_intervals: float = 3.5

    # Darkness: the highlights are dark, or all but overlay text has become dark
    highlight_quantile: float = 0.995
    min_highlight_level: int = 50
    scene_quantile: float = 0.95
    min_scene_level: int = 40
    min_scene_level_ratio: float = 0.25  # to the brightest healthy frame

    # Freezing
    max_static_changed_fraction: float = 0.02  # of the samples; allows for an overlay clock and for re-encoding
    min_noisy_block_fraction: float = 0.75  # of the blocks, each with more changed samples than a static frame
    noise_memory_seconds: float = 600.0  # after a frame that repeats, the stream counts as noise-free for so long
    max_static_displacement: float = 0.25  # in box scales
    min_moving_speed: float = 0.5  # in box scales per second
    min_halted_track_count: int = 2
    freeze_timeout_seconds: float = 120.0  # longer than an encoder's key frame interval

    # Appearance, in blocks of high-pass filtered log intensity
    min_block_contrast: float = 0.008
    min_textured_block_count: int = 8
    min_block_correlation: float = 0.4
    min_matching_block_fraction: float = 0.25
    max_covered_contrast_ratio: float = 0.3
    min_covered_block_fraction: float = 0.5
    template_time_constant_seconds: float = 30.0
    max_template_learning_rate: float = 0.3
    new_template_correlations: tuple[float, float] = (0.5, 0.7)
    max_template_count: int = 8

    # Registration
    snapshot_interval_seconds: float = 60.0
    registration_backoff_seconds: tuple[float, float] = (0.5, 8.0)
    min_visible_fraction: float = 0.6  # of the reference view


HEALTH_CONFIG = HealthConfig()
