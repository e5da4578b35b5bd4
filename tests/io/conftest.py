from contextlib import contextmanager

import pytest


@pytest.fixture
def limit_file_size():
    """A context manager in which writes beyond `max_bytes` fail, as on a full disk."""
    resource = pytest.importorskip("resource")

    @contextmanager
    def apply_limit(max_bytes):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return apply_limit
