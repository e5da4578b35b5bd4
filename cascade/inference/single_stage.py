"""Detection with the cascade alone: a box is the weighted mean of overlapping accepted windows."""

import numpy as np

from sitecascade.cascade.inference import scoring
from sitecascade.cascade.inference.class_detector import ClassDetector, ScanRegions
from sitecascade.cascade.inference.postprocessing import apply_box_voting, concatenate_scored_boxes, select_top_k
from sitecascade.cascade.inference.sliding_window import AcceptedWindows
from sitecascade.cascade.model.class_model import NON_OVERLAPPING_IOU
from sitecascade.features.pyramid import Pyramid


class SingleStageDetector(ClassDetector):
    """Inference for a class without a second stage. It ignores prior boxes."""

    supports_smoothing = False

    @property
    def _log_scale_error(self) -> float:
        return self.config.window_log_scale_error

    @property
    def _penalises_contact(self) -> bool:
        return self.geometry.nms_iou <= NON_OVERLAPPING_IOU

    def _schedule_grids(self, grids: np.ndarray, regions: ScanRegions) -> np.ndarray:
        return grids  # an object whose grid is skipped would be lost

    def _penalise_static_windows(self, windows: AcceptedWindows) -> AcceptedWindows:
        platt_parameters = self.model.appearance_head.platt_parameters
        scores = scoring.penalise_static_scores(windows.scores, platt_parameters, self.config.scoring)
        return windows._replace(scores=scores)

    def _compute_logits(
        self, pyramid: Pyramid, windows: list[AcceptedWindows], prior_boxes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        parts = []
        for head, accepted in zip(self.model.heads, windows, strict=False):
            top = select_top_k(accepted.scores, self.config.max_accepted_windows)
            temperature = head.cascade.temperature
            xyxy, scores, support = apply_box_voting(
                accepted.xyxy[top], accepted.scores[top], self.geometry.nms_iou, temperature
            )
            scores = scoring.add_window_support(scores, support, temperature, self.config.scoring)
            parts.append((xyxy, scoring.apply_platt_scaling(scores, head.platt_parameters)))
        return concatenate_scored_boxes(parts)
