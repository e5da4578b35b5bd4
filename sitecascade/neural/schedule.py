"""Optimisers, and learning rate schedules that scale with the training budget."""

import math
from dataclasses import dataclass

import torch

from sitecascade.neural.network import Network

SCHEDULES = ("cosine", "paper")
_WARM_UP_FRACTION = 0.05  # of the budget
_INITIAL_RATE_FRACTION = 0.02
_PEAK_LEARNING_RATE = 1e-3
_PRETRAINED_PEAK_LEARNING_RATE = 2e-4
_PAPER_DECAY_FRACTION = 3800 / 10400  # the worker paper divides its rate by ten every 3,800 of 10,400 iterations


@dataclass(frozen=True)
class Budget:
    """Training ends after `steps` or `seconds`, whichever comes first."""

    steps: float = math.inf
    seconds: float = math.inf

    def compute_progress(self, steps: int, seconds: float) -> float:
        """Return the used fraction of the budget, from 0 to 1."""
        return min(max(steps / self.steps, seconds / self.seconds), 1)


def create_optimiser(network: Network, schedule: str) -> torch.optim.Optimizer:
    """Return AdamW with a lower rate for a pretrained backbone or, for "paper", the worker paper's SGD."""
    groups = []
    for in_backbone in (True, False):
        weights = [
            weight
            for name, weight in network.named_parameters()
            if weight.requires_grad and name.startswith("backbone.") == in_backbone
        ]
        is_fine_tuned = in_backbone and network.backbone.pretrained and schedule == "cosine"
        groups.append(
            {"params": weights, "peak_rate": _PRETRAINED_PEAK_LEARNING_RATE if is_fine_tuned else _PEAK_LEARNING_RATE}
        )
    if schedule == "paper":
        return torch.optim.SGD(groups, momentum=0.9, weight_decay=0.0005, fused=True)
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.01, fused=True)


def compute_learning_rate_factor(schedule: str, progress: float) -> float:
    """Return the learning rate as a fraction of its peak, after the fraction `progress` of the budget."""
    warm_up_factor = min(_INITIAL_RATE_FRACTION + progress / _WARM_UP_FRACTION, 1)
    if schedule == "paper":
        return warm_up_factor * 0.1 ** (progress // _PAPER_DECAY_FRACTION)
    return warm_up_factor * (1 + math.cos(math.pi * progress)) / 2
