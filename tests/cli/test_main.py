import subprocess
import sys

import numba
import pytest

from sitecascade.cli import COMMANDS, console, main
from sitecascade.cli.options import parse_frame_range
from sitecascade.core.errors import InputError
from tests.cli.commands import get_error_line


def test_help_lists_every_command_and_imports_no_heavy_dependency():
    process = subprocess.run([sys.executable, "-X", "importtime", "-m", "sitecascade"], capture_output=True, text=True)
    assert process.returncode == 0
    assert [name for name in COMMANDS if f"\n  {name} " not in process.stdout] == []
    loaded = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "cv2", "av", "numba", "rich.console"}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    assert main([command, "--help"]) == 0
    assert f"Usage: sitecascade {command}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("trak", "No such command"),
        ("detect m.npz v.mp4", "--output"),
        ("track m.npz v.mp4 -o t.txt --every 0", "--every"),
        ("track m.npz -o t.txt", "MODEL and a VIDEO"),
        ("track --detections d.txt -o t.txt", "--fps"),
        ("track rtsp://admin:hunter2@127.0.0.1/a v.mp4 -o t.txt", "no such file"),
        ("inspect m.npz rtsp://admin:hunter2@127.0.0.1/a", "extra argument"),
    ],
)
def test_usage_error_prints_one_line_without_credentials(arguments, cause, capsys):
    line = get_error_line(capsys, *arguments.split())
    assert cause in line
    assert "hunter2" not in line


def test_frame_ranges_are_parsed_and_validated():
    assert [parse_frame_range(text) for text in ("1-265", " 3 \u2013 4", "7")] == [(1, 265), (3, 4), (7, 7)]
    for text in ("0-5", "9-3", "1:5", "-4", ""):
        with pytest.raises(InputError, match="--frames"):
            parse_frame_range(text)


def test_compilation_notice_is_printed_once_and_only_on_compilation(capsys):
    def return_one():
        return 1

    return_one.__module__ = "sitecascade"
    console.announce_compilation.__wrapped__()
    assert capsys.readouterr().err == ""
    numba.njit(return_one)()
    assert "Compiling" in capsys.readouterr().err
    numba.njit(return_one)()
    assert capsys.readouterr().err == ""


def test_progress_is_drawn_on_a_terminal_only(capsys, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda value=is_terminal: value)
        with console.show_progress() as progress:
            progress("clip [red].mp4", 3, 10)
        assert ("clip [red].mp4" in capsys.readouterr().err) == is_terminal
