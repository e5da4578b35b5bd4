"""The neural tests need the extra but no download: every backbone starts from random or locally saved weights."""

from importlib.util import find_spec

import pytest

if not (find_spec("torch") and find_spec("timm")):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def get_trained_detector():
    """For each architecture, a detector that is overfitted to `create_shapes()`."""
    from functools import cache

    from tests.neural.shapes import create_shapes, create_tiny_detector

    return cache(lambda arch: create_tiny_detector(arch, steps=70).fit(create_shapes()))
