"""SSD512, FSSD512 and YOLOv3 on PyTorch. They require the `neural` extra."""

from importlib.util import find_spec

from sitecascade.core.errors import InputError


class MissingExtraError(InputError, ImportError):
    """PyTorch or timm is not installed."""


if not (find_spec("torch") and find_spec("timm")):
    raise MissingExtraError(
        "neural detectors need PyTorch and timm: in a clone of sitecascade, pip install '.[neural]'"
    )
