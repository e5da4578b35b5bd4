"""The trained model of one class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sitecascade.cascade.model.box_regressor import BoxRegressor
from sitecascade.cascade.model.size_prior import SizePrior
from sitecascade.cascade.model.tree_ensemble import TreeEnsemble
from sitecascade.features.window import Window

ROTATION_MODES = ("none", "mirror", "quarter", "any")  # values of `turns`; each includes the preceding ones
NON_OVERLAPPING_IOU = 0.3  # the `nms_iou` of a class whose labels rarely overlap


@dataclass(frozen=True, eq=False)
class ClassGeometry:
    """The properties of a class that are derived from its labels before boosting.

    Attributes
    ----------
    window, second_stage_window : Window
    size_prior : SizePrior
    nms_iou : float
        Boxes that overlap by more are the same object.
    rotation_mode : str
        The flip and rotation augmentation used in training, one of `ROTATION_MODES`.
    mean_object : (4 * window.height, 4 * window.width, 3) uint8
        The mean labelled object, for reports.
    """

    window: Window
    second_stage_window: Window
    size_prior: SizePrior
    nms_iou: float
    rotation_mode: str
    mean_object: np.ndarray

    @property
    def has_loose_annotations(self) -> bool:
        """Whether the labels were much larger than their objects; only then is `nms_iou` this low."""
        return self.nms_iou < NON_OVERLAPPING_IOU


@dataclass(frozen=True, eq=False)
class Head:
    """The classifiers for one kind of evidence: appearance, or appearance and motion.

    Attributes
    ----------
    cascade : TreeEnsemble
        Accepts or rejects sliding windows.
    platt_parameters : (2,) float64
        The slope and offset from the score of the last stage to a logit.
    regressor, classifier : BoxRegressor, TreeEnsemble, optional
        The second stage, which moves a proposal onto its object and scores it there.
    class_classifiers : tuple of TreeEnsemble
        For a group of look-alike classes, one for each class; the highest score assigns a box its class.
    """

    cascade: TreeEnsemble
    platt_parameters: np.ndarray
    regressor: BoxRegressor | None = None
    classifier: TreeEnsemble | None = None
    class_classifiers: tuple[TreeEnsemble, ...] = ()


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The geometry and the heads of one class, or of a group of look-alike classes.

    The `motion_head` scores a box whose mean foreground, from 0 to 255, is at least `min_foreground`.
    `class_ids` are indices into the class names of the whole model.
    """

    geometry: ClassGeometry
    appearance_head: Head
    motion_head: Head | None = None
    min_foreground: float = 0.0
    class_ids: tuple[int, ...] = (0,)

    @classmethod
    def from_heads(cls, geometry: ClassGeometry, heads: list[Head], min_foreground: float) -> ClassModel:
        """Create a model from a list in the order of `heads`."""
        return cls(geometry, heads[0], heads[1] if len(heads) > 1 else None, min_foreground)

    def replace_heads(self, heads: Sequence[Head]) -> ClassModel:
        return replace(self, appearance_head=heads[0], motion_head=heads[1] if len(heads) > 1 else None)

    @property
    def heads(self) -> tuple[Head, ...]:
        """The appearance head, then the motion head if there is one."""
        return (self.appearance_head,) if self.motion_head is None else (self.appearance_head, self.motion_head)

    @property
    def has_second_stage(self) -> bool:
        return self.appearance_head.regressor is not None
