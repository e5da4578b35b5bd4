"""Boosted trees as flat arrays, and their evaluation with early exit."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import uint64

from sitecascade.core.jit import kernel
from sitecascade.features.integral_images import Strides, WindowBlocks, integrate_patches
from sitecascade.features.responses import MAX_CORNERS, compute_corners
from sitecascade.features.simd import LANES, broadcast, compare_greater_equal, count_bits, load, select, store

MAX_STAGES = 10_000
MAX_DEPTH = 6
_BATCH_SIZE = 64  # patches whose integral images fit in the cache
_NO_STAGE_SCORES = np.empty((0, 0), np.float32)
# The columns of a packed node.
_THRESHOLD = 0
_CORNER_COUNT = 1
_OFFSETS = 2
_WEIGHTS = _OFFSETS + MAX_CORNERS


class AcceptedIndices(NamedTuple):
    """The indices and scores of the windows that passed every stage, and the total number of tree evaluations."""

    windows: np.ndarray
    scores: np.ndarray
    tree_evaluation_count: int


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Full binary trees of one depth; each is a stage.

    Attributes
    ----------
    features : (stages, nodes, 6) int16
        The children of node i are 2i + 1 and 2i + 2.
    thresholds : (stages, nodes) int32
        A response at or above it goes to the second child.
    leaves : (stages, nodes + 1) float32
    rejection_thresholds : (stages,) float32
        A window whose cumulative score is below it is rejected.
    """

    features: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray
    rejection_thresholds: np.ndarray

    def __len__(self) -> int:
        return len(self.leaves)

    def __getitem__(self, stages: slice | np.ndarray) -> TreeEnsemble:
        return TreeEnsemble(*(getattr(self, field.name)[stages] for field in fields(self)))

    @classmethod
    def average(cls, ensembles: Sequence[TreeEnsemble]) -> TreeEnsemble:
        """Return the ensemble whose score is the mean of the scores of `ensembles`."""
        arrays = ([getattr(ensemble, field.name) for ensemble in ensembles] for field in fields(cls))
        concatenated = cls(*map(np.concatenate, arrays))
        return replace(concatenated, leaves=concatenated.leaves / np.float32(len(ensembles)))

    def relax_thresholds(self, margin: float) -> TreeEnsemble:
        """Cap the rejection thresholds at zero, and lower them by an amount that grows to `margin`."""
        ramp = np.linspace(0, 1, len(self), dtype=np.float32) ** 0.5
        return replace(self, rejection_thresholds=np.minimum(self.rejection_thresholds, 0) - margin * ramp)

    @property
    def depth(self) -> int:
        return self.leaves.shape[1].bit_length() - 1

    @cached_property
    def temperature(self) -> float:
        """The scale of the score: half its standard deviation if every leaf were equally probable."""
        return max(float(np.sqrt(self.leaves.var(axis=1).sum())), 1e-3) / 2

    def evaluate_blocks(self, blocks: WindowBlocks, stage_scores: np.ndarray = _NO_STAGE_SCORES) -> AcceptedIndices:
        """Evaluate windows with early exit. The index of a window is `block * LANES + lane`."""
        trees = self._get_packed_trees(blocks.steps)
        return AcceptedIndices(*_evaluate_blocks(blocks.sums, blocks.starts, blocks.present, *trees, stage_scores))

    def evaluate_patches(self, patches: np.ndarray) -> AcceptedIndices:
        """Evaluate uint8 (n, rows, columns, 16) patches with early exit."""
        parts = [AcceptedIndices(np.empty(0, np.int64), np.empty(0, np.float32), 0)]
        for start in range(0, len(patches), _BATCH_SIZE):
            accepted = self.evaluate_blocks(integrate_patches(patches[start : start + _BATCH_SIZE]))
            parts.append(accepted._replace(windows=accepted.windows + start))
        indices, scores, evaluation_counts = zip(*parts, strict=True)
        return AcceptedIndices(np.concatenate(indices), np.concatenate(scores), sum(evaluation_counts))

    def compute_scores(self, patches: np.ndarray) -> np.ndarray:
        """Return the float32 score of each patch after all stages, without early exit."""
        return score_patches([self], patches)[0]

    def compute_stage_scores(self, patches: np.ndarray) -> np.ndarray:
        """Return the (stages, patches) float32 output of each tree."""
        parts = [np.empty((len(self), 0), np.float32)]
        for start in range(0, len(patches), _BATCH_SIZE):
            parts.append(np.empty((len(self), _BATCH_SIZE), np.float32))
            self.without_rejection.evaluate_blocks(integrate_patches(patches[start : start + _BATCH_SIZE]), parts[-1])
        return np.hstack(parts)[:, : len(patches)]

    @cached_property
    def without_rejection(self) -> TreeEnsemble:
        return replace(self, rejection_thresholds=np.full(len(self), -np.inf, np.float32))

    @cached_property
    def _packed_trees(self) -> dict[Strides, tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return {}

    def _get_packed_trees(self, strides: Strides) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the nodes, leaves and rejection thresholds in the layout of `_evaluate_blocks`."""
        if strides not in self._packed_trees:
            offsets, weights, corner_counts = compute_corners(self.features.reshape(-1, 6), strides)
            nodes = np.column_stack([self.thresholds.ravel(), corner_counts, offsets, weights])
            if (corner_counts == 4).all():  # without the weights, a second-stage classifier fits in the cache
                nodes = nodes[:, : _OFFSETS + 4]
            nodes = nodes.reshape(*self.thresholds.shape, -1)[:, ::-1].astype(np.int32, order="C")
            self._packed_trees[strides] = nodes, self.leaves.copy(), self.rejection_thresholds.copy()
        return self._packed_trees[strides]


def score_patches(ensembles: Sequence[TreeEnsemble], patches: np.ndarray) -> np.ndarray:
    """Return the (ensembles, patches) float32 scores without early exit, on shared integral images."""
    scores = np.empty((len(ensembles), len(patches)), np.float32)
    for start in range(0, len(patches), _BATCH_SIZE):
        blocks = integrate_patches(patches[start : start + _BATCH_SIZE])
        for ensemble, row in zip(ensembles, scores, strict=True):
            row[start : start + _BATCH_SIZE] = ensemble.without_rejection.evaluate_blocks(blocks).scores
    return scores


@kernel
def _evaluate_blocks(
    sums: np.ndarray,
    starts: np.ndarray,
    lane_masks: np.ndarray,
    nodes: np.ndarray,
    leaves: np.ndarray,
    rejection_thresholds: np.ndarray,
    stage_scores: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Evaluate every node of each tree for 16 windows at once, until all 16 are rejected.

    Adjacent windows are usually rejected at similar stages. The `nodes` of a tree are in reverse order, so that
    children are evaluated before their parent.
    """
    indices = np.empty(len(starts) * LANES, np.int64)
    scores = np.empty(len(starts) * LANES, np.float32)
    node_count = nodes.shape[1]
    accepted_count = 0
    tree_evaluation_count = 0
    subtree_scores = np.empty(node_count * LANES, np.float32)  # each window's output from the subtree at each node
    for block in range(len(starts)):
        offset = starts[block]
        active_mask = lane_masks[block]
        score = broadcast(0.0)
        for stage in range(uint64(len(nodes))):
            stage_score = broadcast(0.0)
            for node_index in range(node_count - 1, -1, -1):
                node = nodes[stage, uint64(node_count - 1 - node_index)]
                child = 2 * node_index + 1
                leaf = uint64(child - node_count)
                if node[_CORNER_COUNT] == 4:  # the sum over one rectangle
                    top = load(sums, offset + node[_OFFSETS]) - load(sums, offset + node[_OFFSETS + 1])
                    response = top + load(sums, offset + node[_OFFSETS + 3]) - load(sums, offset + node[_OFFSETS + 2])
                else:
                    response = broadcast(0)
                    for k in range(MAX_CORNERS):
                        response = response + load(sums, offset + node[_OFFSETS + k]) * broadcast(node[_WEIGHTS + k])
                if child < node_count:
                    left_score = load(subtree_scores, child * LANES)
                    right_score = load(subtree_scores, (child + 1) * LANES)
                else:
                    left_score = broadcast(leaves[stage, leaf])
                    right_score = broadcast(leaves[stage, leaf + uint64(1)])
                stage_score = select(response, broadcast(node[_THRESHOLD]), left_score, right_score)
                store(subtree_scores, node_index * LANES, stage_score)
            if len(stage_scores):
                store(stage_scores, stage * stage_scores.shape[1] + block * LANES, stage_score)
            score = score + stage_score
            tree_evaluation_count += count_bits(active_mask)
            active_mask &= compare_greater_equal(score, broadcast(rejection_thresholds[stage]))
            if not active_mask:
                break
        store(scores, block * LANES, score)
        for lane in range(LANES if active_mask else 0):
            indices[accepted_count] = block * LANES + lane
            scores[accepted_count] = scores[block * LANES + lane]
            accepted_count += active_mask >> lane & 1
    return indices[:accepted_count], scores[:accepted_count], tree_evaluation_count
