"""The examples and links in README.md and docs/.

The Python blocks of a page run in order, in one namespace that starts with the names of `namespace` and in a copy of
`example_directory`. For a block that matches `NEEDS_EXTERNAL_RESOURCES` or follows the line `<!-- not run -->`, only
the names are checked.
"""

import ast
import importlib
import re
import shutil
from importlib.util import find_spec

import pytest

import sitecascade as sc
from sitecascade.cli import main
from tests.sources import ROOT

PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in PAGES.items()}
PYTHON_BLOCK = re.compile(r"^(<!-- not run -->\s*)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND_LINE = re.compile(r"^(?:\$ )?sitecascade ([a-z]+)\b([^#|&\n]*)", re.MULTILINE)
NEEDS_EXTERNAL_RESOURCES = re.compile(r"\.onnx|NeuralDetector|supervision|://")  # weights, other packages, a server


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory, site_directory, site_data, site_frames, default_model):
    directory = tmp_path_factory.mktemp("docs")
    for source, name in [("video.mp4", "site.mp4"), ("gt.txt", "gt.txt"), ("gt.txt", "tracks.txt")]:
        shutil.copy(site_directory / source, directory / name)
    shutil.copy(default_model, directory / "workers.npz")
    sc.write_image(directory / "frame.jpg", site_frames[0])
    samples = [sc.Sample(f"{k}.jpg", site_data[k].labels, read=site_frames[k].copy) for k in range(2)]
    sc.save_dataset({"train": sc.Dataset(samples[:1]), "val": sc.Dataset(samples[1:])}, directory / "helmets", "yolo")
    return directory


@pytest.fixture
def namespace(default_detector, site_data, site_frames):
    data = site_data[:10].as_one_class("worker")
    image = site_frames[0].copy()
    return {
        "__name__": "__main__",
        "sc": sc,
        **dict.fromkeys(("detector", "network"), default_detector),
        **dict.fromkeys(("data", "truth", "predictions"), data),
        "image": image,
        "frame": sc.Frame(image, 1, 0.0),
    }


def check_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "sc":
            assert node.attr in dir(sc)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("sitecascade"):
            if "neural" in node.module and not find_spec("timm"):
                continue
            assert {alias.name for alias in node.names} <= set(dir(importlib.import_module(node.module)))


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if PYTHON_BLOCK.search(text)])
def test_the_python_examples_run(page, example_directory, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "files"))
    for block in PYTHON_BLOCK.finditer(TEXTS[page]):
        tree = ast.increment_lineno(ast.parse(block[2]), TEXTS[page].count("\n", 0, block.start(2)))
        check_names(tree)
        if not block[1] and not NEEDS_EXTERNAL_RESOURCES.search(block[2]):
            exec(compile(tree, PAGES[page], "exec"), namespace)


def test_the_commands_and_their_flags_exist(capsys):
    flags_by_command = {}
    for text in TEXTS.values():
        for command, arguments in COMMAND_LINE.findall(extract_code(text)):
            flags_by_command.setdefault(command, set()).update(re.findall(r"(?<= )--?[a-z][\w-]*", arguments))
    assert "train" in flags_by_command
    for command, flags in flags_by_command.items():
        assert main([command, "--help"]) == 0
        assert flags <= set(re.findall(r"--?[a-z][\w-]*", capsys.readouterr().out)), command


def extract_code(text):
    return "".join(text.split("```")[1::2]).replace("\\\n", " ")


def test_links_between_pages_resolve():
    links = [
        page.parent / target
        for name, page in PAGES.items()
        for target in re.findall(r"\]\(([^)#:]+)[)#]", "".join(TEXTS[name].split("```")[::2]))
    ]
    assert links
    assert not [link for link in links if not link.exists()]
