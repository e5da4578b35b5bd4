"""Run commands in this process or in a subprocess. The model name `red.npz` loads a stub red-square detector."""

import csv
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

from sitecascade.cli import main
from sitecascade.detectors.loading import load_detector
from tests import media

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}


def run(*arguments):
    def load_model(path, **settings):
        return media.RedDetector() if path.name == "red.npz" else load_detector(path, **settings)

    with mock.patch("sitecascade.cli.models.load_detector", load_model):
        return main([str(argument) for argument in arguments])


def start_process(*arguments):
    script = "import sys; from tests.cli.commands import run; sys.exit(run(*sys.argv[1:]))"
    return subprocess.Popen(
        [sys.executable, "-c", script, *arguments], env=ENVIRONMENT, stderr=subprocess.PIPE, text=True
    )


def read_table(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def parse_box(row):
    return [float(row[column]) for column in ("xmin", "ymin", "xmax", "ymax")]


def get_error_line(capsys, *arguments):
    """Assert that a command fails with a one-line error message, and return that line."""
    capsys.readouterr()
    assert run(*arguments) != 0
    out, err = capsys.readouterr()
    (line,) = (line for line in err.splitlines() if not line.startswith("Compiling"))
    assert (out, line[:7]) == ("", "error: ")
    return line
