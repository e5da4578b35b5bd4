import pytest

from sitecascade.io.datasets import load_dataset
from tests.label_files import write


@pytest.fixture
def read(tmp_path):
    """Write the files and load the only one, or else their directory."""

    def load_files(files, load=load_dataset, **options):
        return load(write(tmp_path, files) / (next(iter(files)) if len(files) == 1 else ""), **options)

    return load_files
