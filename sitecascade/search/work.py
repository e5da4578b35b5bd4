"""The cost of detection from counted operations, which other processes cannot disturb."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sitecascade.cascade.model.cascade_model import CascadeModel
from sitecascade.cascade.model.class_model import Head
from sitecascade.cascade.model.tree_ensemble import AcceptedIndices, TreeEnsemble
from sitecascade.features.integral_images import WindowBlocks
from sitecascade.search.config import SEARCH


@dataclass
class EvaluationCount:
    """The windows that ensembles were given, and the trees and tree levels that were evaluated for them."""

    windows: int = 0
    trees: int = 0
    levels: int = 0


@dataclass(frozen=True, eq=False)
class _CountingEnsemble(TreeEnsemble):
    count: EvaluationCount

    def evaluate_blocks(self, blocks: WindowBlocks, *arguments: Any) -> AcceptedIndices:
        accepted = super().evaluate_blocks(blocks, *arguments)
        self.count.windows += int(np.bitwise_count(blocks.present).sum())
        self.count.trees += accepted.tree_evaluation_count
        self.count.levels += accepted.tree_evaluation_count * self.depth
        return accepted


class WorkCounter:
    """Counts the operations of `model`, a copy of the given one with the same detections. For one thread."""

    def __init__(self, model: CascadeModel) -> None:
        self.cascade = EvaluationCount()
        self.second_stage = EvaluationCount()
        classes = [item.replace_heads(list(map(self._instrument_head, item.heads))) for item in model.classes]
        self.model = replace(model, classes=tuple(classes))

    @property
    def work(self) -> float:
        """The weighted sum of the counts, in evaluations of one tree level for one window."""
        scan = self.cascade.levels + SEARCH.window_cost * self.cascade.windows
        return scan + SEARCH.second_stage_patch_cost * self.second_stage.windows

    def _instrument_head(self, head: Head) -> Head:
        classifier = None if head.classifier is None else _instrument_ensemble(head.classifier, self.second_stage)
        return replace(head, cascade=_instrument_ensemble(head.cascade, self.cascade), classifier=classifier)


def _instrument_ensemble(ensemble: TreeEnsemble, count: EvaluationCount) -> TreeEnsemble:
    return _CountingEnsemble(**{field.name: getattr(ensemble, field.name) for field in fields(ensemble)}, count=count)
