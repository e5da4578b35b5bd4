"""The user's parameters for a network and its training."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike
from sitecascade.neural.architectures import ARCHITECTURES, check_architecture, check_input_size
from sitecascade.neural.schedule import SCHEDULES, Budget
from sitecascade.slicing.grid import Grid, parse_grid

DEFAULT_STEPS = 1000
MAX_BATCH_SIZE = 256


@dataclass(eq=False)
class Settings:
    """The parameters of `NeuralDetector`, which describes them."""

    arch: str = "fssd512"
    backbone: str | None = None
    _: KW_ONLY
    weights: PathLike | None = "imagenet"
    input_size: int | None = None
    steps: int | None = None
    minutes: float | None = None
    batch_size: int = 8
    schedule: str = "cosine"
    tiles: str | Grid | None = None
    overhead: bool = False
    device: str | None = None
    n_jobs: int | None = None
    random_state: int = 0

    def get_training_config(self) -> dict[str, Any]:
        """Return the validated settings that a resumed run must match, with defaults. They are stored as keys."""
        check_architecture(self.arch)
        published = ARCHITECTURES[self.arch]
        input_size = published.input_size if self.input_size is None else self.input_size
        check_input_size(input_size)
        if self.schedule not in SCHEDULES:
            raise InputError(f"no schedule is named {self.schedule!r}; choose from {', '.join(SCHEDULES)}")
        if not 2 <= self.batch_size <= MAX_BATCH_SIZE:
            raise InputError(f"the batch size must be from 2 to {MAX_BATCH_SIZE}, not {self.batch_size}")
        if self.random_state < 0:
            raise InputError(f"the seed must be 0 or more, not {self.random_state}")
        return {
            "arch": str(self.arch),
            "backbone": str(self.backbone or published.backbone),
            "input_size": int(input_size),
            "batch_size": int(self.batch_size),
            "schedule": str(self.schedule),
            "tiles": None if self.tiles is None else parse_grid(self.tiles),
            "overhead": bool(self.overhead),
            "random_state": int(self.random_state),
        }

    def get_budget(self) -> Budget:
        """Return the validated step and time limits."""
        for name, value in (("steps", self.steps), ("minutes", self.minutes)):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be a number above 0, not {value}")
        if self.minutes is None:
            return Budget(steps=self.steps or DEFAULT_STEPS)
        return Budget(self.steps or math.inf, 60 * self.minutes)
