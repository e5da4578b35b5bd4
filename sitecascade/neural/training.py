"""The training loop of all three networks."""

import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sitecascade.core.errors import InputError
from sitecascade.neural.crops import Batch, CropSource
from sitecascade.neural.devices import use_mixed_precision
from sitecascade.neural.model import Model
from sitecascade.neural.schedule import Budget, compute_learning_rate_factor, create_optimiser

logger = logging.getLogger(__name__)

type Progress = Callable[[str, int, int], None]

_CHECKPOINT_COUNT = 20  # each is also a point of the loss curve
_MAX_CHECKPOINT_INTERVAL_SECONDS = 300
_VALIDATION_BATCH_COUNT = 4
_LARGE_CROP_INTERVAL_STEPS = 8
_PROGRESS_TOTAL = 1000
_MAX_GRADIENT_NORM = 10.0


class Trainer:
    """Trains `model` in place. Batches depend only on the seed and step, so resuming does not change the result."""

    def __init__(self, model: Model, source: CropSource, validation: CropSource | None, device: torch.device) -> None:
        self.source = source
        self.validation = validation
        self.device = device
        self.network = model.network
        self.history = model.history
        self.input_size = model.spec.side
        self.batch_size = model.training_config["batch_size"]
        self.schedule = model.training_config["schedule"]
        self.seed = model.training_config["random_state"]
        self.crop_size = source.choose_crop_size(self.input_size)
        if model.pretrained:
            self.network.backbone.freeze_pretrained_layers()
        self.network.move_to_device(device)
        self.optimiser = create_optimiser(self.network, self.schedule)

    def run(self, budget: Budget, on_checkpoint: Callable[[], None], progress: Progress | None = None) -> None:
        """Train from the end of `history` until `budget` is used up, calling `on_checkpoint` after each new entry."""
        entry: dict[str, Any] = self.history[-1] if self.history else {"step": 0, "images": 0, "seconds": 0.0}
        step = entry["step"]
        image_count = entry["images"]
        start_time = time.monotonic() - entry["seconds"]
        used_fraction = budget.compute_progress(step, entry["seconds"])
        losses = []
        while used_fraction < 1:
            batch = self._sample_batch(step)
            losses.append(self._train_step(batch, compute_learning_rate_factor(self.schedule, used_fraction)))
            step += 1
            image_count += len(batch.labels)
            seconds = time.monotonic() - start_time
            checkpoint_index = int(used_fraction * _CHECKPOINT_COUNT)
            used_fraction = budget.compute_progress(step, seconds)
            is_overdue = seconds - entry["seconds"] > _MAX_CHECKPOINT_INTERVAL_SECONDS
            if is_overdue or int(used_fraction * _CHECKPOINT_COUNT) > checkpoint_index:
                entry = {"step": step, "images": image_count, "seconds": seconds, "loss": float(np.mean(losses))}
                entry["validation_loss"] = self._compute_validation_loss()
                losses = []
                logger.debug("%s", entry)
                self.history.append(entry)
                on_checkpoint()
            if progress:
                progress("training", int(_PROGRESS_TOTAL * used_fraction), _PROGRESS_TOTAL)

    def _sample_batch(self, step: int) -> Batch:
        count = self.batch_size
        crop_size = self.crop_size
        # Larger crops train the largest objects and the layers with the largest receptive fields.
        if (step + 1) % _LARGE_CROP_INTERVAL_STEPS == 0 and crop_size < self.input_size:
            count = max(count // 2, 2)
            crop_size = min(2 * crop_size, self.input_size)
        return self.source.sample_batch(count, crop_size, np.random.default_rng([self.seed, step]))

    def _train_step(self, batch: Batch, learning_rate_factor: float) -> float:
        for group in self.optimiser.param_groups:
            group["lr"] = group["peak_rate"] * learning_rate_factor
        self.network.train()
        loss = self._compute_loss(batch)
        if not loss.isfinite():
            raise InputError("training diverged: the loss is no longer finite; try another backbone or schedule")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return loss.item()

    def _compute_validation_loss(self) -> float | None:
        """Return the loss on a fixed set of held-out crops, sampled as in training."""
        if self.validation is None:
            return None
        random = np.random.default_rng(0)
        batches = (
            self.validation.sample_batch(self.batch_size, self.crop_size, random)
            for _ in range(_VALIDATION_BATCH_COUNT)
        )
        self.network.eval()
        with torch.no_grad():
            return float(np.mean([self._compute_loss(batch).item() for batch in batches]))

    def _compute_loss(self, batch: Batch) -> Tensor:
        images = torch.from_numpy(batch.images).to(self.device).flip(-1).permute(0, 3, 1, 2) / 255
        with use_mixed_precision(self.device):
            raw = self.network(images)
        return self.network.compute_loss(raw, batch.labels, (images.shape[3], images.shape[2]))
