"""The device, precision and thread count of a network."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from sitecascade.core.errors import InputError
from sitecascade.core.parallel import resolve_job_count


def choose_device(name: str | None) -> torch.device:
    """Return the device `name`; by default an accelerator if one is available."""
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    try:
        device = torch.device(name or accelerator or "cpu")
        torch.zeros(1, device=device)
    except (AssertionError, ImportError, RuntimeError) as error:
        raise InputError(f"cannot use the device {name!r}; the default is {accelerator or 'cpu'}") from error
    return device


def use_mixed_precision(device: torch.device) -> AbstractContextManager:
    """Autocast to bfloat16 if the hardware supports it natively; emulation is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16) if is_native else nullcontext()


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Run the block on `n_jobs` threads; `None` keeps PyTorch's thread count."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(previous_count if n_jobs is None else resolve_job_count(n_jobs))
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
