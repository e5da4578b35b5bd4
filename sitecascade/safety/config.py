"""The thresholds of the safety monitor."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MonitorConfig:
    """A box's width is its shorter side, and its scale the square root of its area."""

    # Alarms
    raise_delay_seconds: float = 0.2  # for which a prediction must hold
    clear_delay_seconds: float = 1.0
    clear_factor: float = 1.5  # a danger is over at this many horizons or safe distances
    min_velocity_age_seconds: float = 0.2  # the velocity of a younger track is unreliable
    min_approach_widths_per_second: float = 0.25  # anything slower is the jitter of a stationary object

    # Hysteresis at the border of a zone or a line
    far_widths: float = 0.5
    far_seconds: float = 0.3
    near_widths: float = 0.15
    near_seconds: float = 5.0
    border_tolerance_pixels: float = 1.0
    frame_inset_fraction: float = 0.005  # a shape drawn this close to the frame's edge reaches it

    # Timeouts of a missing track
    exit_timeout_seconds: float = 3.5
    occlusion_timeout_seconds: float = 10.5  # away from the frame's edge; longer than the tracker keeps its id
    stationary_timeout_seconds: float = 30.0
    stationary_radius_scales: float = 0.5
    min_stationary_seconds: float = 1.5

    # A new track continues a missing one within this radius of its extrapolated position
    relink_radius_scales: float = 1.0
    relink_unobserved_scales_per_second: float = 1.0
    max_extrapolation_seconds: float = 2.0

    # Counting
    time_lapse_interval_seconds: float = 2.0  # between frames further apart, a track's path is unknown
    count_interval_seconds: float = 60.0
    time_lapse_count_interval_seconds: float = 3600.0
    count_delay_seconds: float = 3.0  # a fault that is confirmed later cannot have begun before this


MONITOR_CONFIG = MonitorConfig()
