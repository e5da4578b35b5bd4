"""Detection in two stages: the cascade proposes windows, then each is regressed onto its object and rescored."""

import numpy as np

from sitecascade.cascade.inference import scoring
from sitecascade.cascade.inference.class_detector import ClassDetector, ScanRegions
from sitecascade.cascade.inference.postprocessing import concatenate_scored_boxes, select_top_k
from sitecascade.cascade.inference.sliding_window import AcceptedWindows, count_cells
from sitecascade.cascade.model.class_model import ClassGeometry, Head
from sitecascade.cascade.model.tree_ensemble import score_patches
from sitecascade.core.nms import apply_nms
from sitecascade.features.contrast import normalise_contrast
from sitecascade.features.pyramid import Pyramid


def extract_second_stage_patches(geometry: ClassGeometry, pyramid: Pyramid, xyxy: np.ndarray) -> np.ndarray:
    """Return the (n, height, width, 16) uint8 input of the regressor and the classifier for (n, 4) boxes."""
    patches = geometry.second_stage_window.patches(pyramid, xyxy)
    return normalise_contrast(patches) if pyramid.channel_set.normalises_contrast else patches


def regress_boxes(head: Head, xyxy: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Apply one regression step of `head` to boxes with the given second-stage patches."""
    assert head.regressor is not None
    return head.regressor.predict_boxes(xyxy, patches)


class TwoStageDetector(ClassDetector):
    """Inference for a class with a second stage. Prior boxes are refined whether or not the cascade accepts them."""

    supports_smoothing = True

    def select_proposals(
        self, pyramid: Pyramid, windows: list[AcceptedWindows], prior_boxes: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the (n, 4) best windows of each head after NMS. Each prior box raises the limit by one."""
        config = self.config
        object_capacity = pyramid.width * pyramid.height / self.geometry.size_prior.min_scale**2
        limit = int(
            config.max_proposals
            * min(max(object_capacity / config.reference_object_count, 1), config.max_proposal_factor)
        )
        if prior_boxes is not None:
            limit = int(config.video_proposal_fraction * limit) + len(prior_boxes)
        proposals = [np.empty((0, 4))]
        for accepted in windows:
            if len(accepted.scores):
                top = select_top_k(accepted.scores, config.windows_per_proposal * limit)
                xyxy = accepted.xyxy[top]
                proposals.append(xyxy[apply_nms(xyxy, accepted.scores[top], config.proposal_nms_iou)[:limit]])
        return np.concatenate(proposals)

    def refine_proposals(self, pyramid: Pyramid, xyxy: np.ndarray, step_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Regress and rescore (n, 4) boxes up to `step_count` times; return the final boxes and their logits."""
        patches = extract_second_stage_patches(self.geometry, pyramid, xyxy)
        finished = []
        for step in range(1, step_count + 1):
            is_moving = self.find_moving_patches(pyramid, patches)
            xyxy = xyxy.copy()
            for head, selected in zip(self.model.heads, (~is_moving, is_moving), strict=False):
                if selected.any():
                    xyxy[selected] = regress_boxes(head, xyxy[selected], patches[selected])
            patches = extract_second_stage_patches(self.geometry, pyramid, xyxy)
            logits = self._classify_patches(pyramid, patches, is_moving)
            active = (logits > self.config.min_refinement_logit) & (step < step_count)
            finished.append((xyxy[~active], logits[~active]))
            if not active.any():
                break
            distinct = np.flatnonzero(active)[apply_nms(xyxy[active], logits[active], self.config.duplicate_iou)]
            xyxy, patches = xyxy[distinct], patches[distinct]
        return concatenate_scored_boxes(finished)

    def assign_classes(self, pyramid: Pyramid, xyxy: np.ndarray) -> np.ndarray:
        if len(self.model.class_ids) == 1:
            return super().assign_classes(pyramid, xyxy)
        patches = extract_second_stage_patches(self.geometry, pyramid, xyxy)
        scores = score_patches(self.model.appearance_head.class_classifiers, patches)
        if (is_moving := self.find_moving_patches(pyramid, patches)).any():
            scores[:, is_moving] += score_patches(self.model.heads[-1].class_classifiers, patches[is_moving])
        return np.array(self.model.class_ids)[scores.argmax(axis=0)]

    def find_moving_patches(self, pyramid: Pyramid, patches: np.ndarray) -> np.ndarray:
        """Return a mask of the second-stage patches that are assigned to the motion head."""
        if not self._uses_motion_head(pyramid):
            return np.zeros(len(patches), bool)
        return self.geometry.second_stage_window.compute_mean_foreground(patches) >= self.model.min_foreground

    def _classify_patches(self, pyramid: Pyramid, patches: np.ndarray, is_moving: np.ndarray) -> np.ndarray:
        uses_motion_head = self._uses_motion_head(pyramid)
        heads = self.model.heads if uses_motion_head else (self.model.appearance_head,)
        scores = score_patches([head.classifier for head in heads if head.classifier is not None], patches)
        logits = [
            scoring.apply_platt_scaling(row, head.platt_parameters) for head, row in zip(heads, scores, strict=True)
        ]
        if not uses_motion_head:
            return logits[0]
        is_loose = self.geometry.has_loose_annotations
        return scoring.combine_head_logits(logits[0], logits[1], is_moving, is_loose, self.config.scoring)

    @property
    def _log_scale_error(self) -> float:
        return self.config.regressed_log_scale_error

    @property
    def _penalises_contact(self) -> bool:
        return False  # the classifier distinguishes an object part from a neighbouring object

    def _schedule_grids(self, grids: np.ndarray, regions: ScanRegions) -> np.ndarray:
        # Prior boxes carry known objects through the frames in which their grid is skipped.
        period = min(int(count_cells(grids) / self.config.max_cells_per_frame) + 1, regions.max_scan_period)
        return np.ascontiguousarray(grids[regions.frame_index % period :: period])

    def _penalise_static_windows(self, windows: AcceptedWindows) -> AcceptedWindows:
        return windows  # cascade scores only rank the proposals

    def _compute_logits(
        self, pyramid: Pyramid, windows: list[AcceptedWindows], prior_boxes: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        proposals = self.select_proposals(pyramid, windows, prior_boxes)
        if prior_boxes is not None:
            proposals = np.vstack([proposals, prior_boxes])
        return self.refine_proposals(pyramid, proposals, self.config.refinement_steps)
