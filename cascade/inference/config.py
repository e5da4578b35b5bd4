"""Tuned values of inference. Those that change a score are in `scoring.ScoringConfig`."""

from dataclasses import dataclass, field

from sitecascade.cascade.inference.scoring import ScoringConfig


@dataclass(frozen=True)
class InferenceConfig:
    """Limits and thresholds of the single-stage and the two-stage detector."""

    scoring: ScoringConfig = field(default_factory=ScoringConfig)
    voting_temperature_logit: float = 0.7

    # Single stage
    max_accepted_windows: int = 20_000
    window_log_scale_error: float = 0.08

    # Two stages
    max_cells_per_frame: int = 6000  # a larger scan of motion regions is spread over several frames
    proposal_nms_iou: float = 0.55
    max_proposals: int = 120  # for each `reference_object_count` smallest objects that would tile the image
    reference_object_count: int = 500
    max_proposal_factor: float = 6
    video_proposal_fraction: float = 2 / 3  # of `max_proposals`; the next frame gives another opportunity
    windows_per_proposal: int = 12  # the number of best windows that enter NMS
    refinement_steps: int = 2
    min_refinement_logit: float = -2.0  # required for another regression step
    duplicate_iou: float = 0.8  # of boxes that have converged, only the best is refined further
    regressed_log_scale_error: float = 0.04


DEFAULT_INFERENCE_CONFIG = InferenceConfig()
