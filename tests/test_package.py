"""The package as it is built, installed and imported."""

import doctest
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

import sitecascade as sc
from tests.sources import LINKED_DIRECTORIES, ROOT, get_installed_path, modules

EXAMPLE = re.compile(rb">>> (?!.*\+SKIP)")
HEAVY_DEPENDENCIES = {
    "numpy",
    "numba",
    "cv2",
    "av",
    "scipy",
    "skimage",
    "sklearn",
    "matplotlib",
    "joblib",
    "torch",
    "onnxruntime",
}


def run_python(*arguments, **options):
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process


@pytest.fixture(scope="module")
def tracked_paths():
    """The files of the checkout that git tracks or would track, without the symlinks."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    listing = subprocess.check_output(["git", "ls-files", "-z", "-c", "-o", "--exclude-standard"], cwd=ROOT, text=True)
    links = {Path("sitecascade", name) for name in LINKED_DIRECTORIES}
    return {path for path in map(Path, listing.split("\0")) if (ROOT / path).is_file()} - links


@pytest.fixture(scope="module")
def wheel(tracked_paths, tmp_path_factory):
    """Built from a clone without symlinks, where git writes each as a file that holds its target."""
    clone = tmp_path_factory.mktemp("clone")
    for path in tracked_paths:
        (clone / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, clone / path)
    for name in LINKED_DIRECTORIES:
        (clone / "sitecascade" / name).write_text(f"../{name}")
    run_python("-m", "build", "--wheel", "--no-isolation", "--skip-dependency-check", cwd=clone)
    (built,) = (clone / "dist").iterdir()
    return built


def test_the_wheel_holds_exactly_the_tracked_sources_under_one_name(wheel, tracked_paths):
    with zipfile.ZipFile(wheel) as archive:
        packed = {Path(name) for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {
        get_installed_path(path) for path in tracked_paths if path.parts[0] in ("sitecascade", *LINKED_DIRECTORIES)
    }


USER_SCRIPT = """
import json, sys
import cascade, features, tracking
import sitecascade as sc
import sitecascade.cascade.training.trainer, sitecascade.features.resampling, sitecascade.tracking.tracker

assert cascade.IS_USER_MODULE and features.IS_USER_MODULE and tracking.IS_USER_MODULE
detections = sc.load_detector(sys.argv[1])(next(iter(sc.read_video(sys.argv[2]))).image)
files = [module.__file__ for name, module in sys.modules.items() if name.startswith("sitecascade")]
print(json.dumps([detections.xyxy.tolist(), files]))
"""


def test_read_only_install_without_a_home_directory_ignores_user_modules_of_the_same_name(
    wheel, tmp_path, default_model, default_detector, site_directory, site_frames
):
    installed = tmp_path / "site-packages"
    project = tmp_path / "project"
    home = tmp_path / "home"
    shutil.unpack_archive(wheel, installed, "zip")
    # Permissions do not stop root, but nobody can write into a directory that is a file.
    for blocked in [home, *(package.with_name("__pycache__") for package in installed.rglob("__init__.py"))]:
        blocked.touch()
    project.mkdir()
    for name in LINKED_DIRECTORIES:
        (project / f"{name}.py").write_text("IS_USER_MODULE = True")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_"))}
    environment |= {"HOME": str(home), "PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}
    before = set(tmp_path.rglob("*"))

    process = run_python("-c", USER_SCRIPT, default_model, site_directory / "video.mp4", cwd=project, env=environment)
    xyxy, files = json.loads(process.stdout)
    assert xyxy == default_detector(site_frames[0]).xyxy.tolist() != []
    assert all(Path(file).is_relative_to(installed) for file in files)
    assert (process.stderr, set(tmp_path.rglob("*"))) == ("", before)


@pytest.mark.parametrize("name", LINKED_DIRECTORIES)
def test_a_top_level_directory_cannot_be_imported_under_its_own_name(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    with pytest.raises(ImportError, match=f"sitecascade.{name}"):
        importlib.import_module(name)


def test_package_import_loads_no_heavy_dependency():
    assert not HEAVY_DEPENDENCIES & set(run_python("-c", "import sys, sitecascade; print(*sys.modules)").stdout.split())


SETTINGS_SCRIPT = """
import logging, os, sys
import cv2, numba, numpy as np

def get_settings():
    return (
        np.geterr(), np.get_printoptions(), np.random.get_state()[1].tolist(), cv2.getNumThreads(), cv2.useOptimized(),
        {name: value for name, value in vars(numba.config).items() if name.isupper()},
        logging.root.level, logging.root.handlers[:], logging.getLogger("sitecascade").handlers[:], dict(os.environ),
    )

before = get_settings()
import sitecascade as sc
pipeline = sc.Pipeline(sc.load_detector(sys.argv[1]))
for frame, _ in zip(sc.read_video(sys.argv[2]), range(5)):
    result = pipeline.update(frame.image, frame.time)
assert len(result.tracks)
assert get_settings() == before
assert not {"matplotlib", "skimage", "sklearn", "torch", "typer"} & set(sys.modules)
"""


def test_tracking_prints_nothing_and_changes_no_global_setting(default_model, site_directory):
    process = run_python("-c", SETTINGS_SCRIPT, default_model, site_directory / "video.mp4")
    assert process.stdout + process.stderr == ""


def test_public_names_are_documented_and_include_the_core_api():
    for name in set(sc.__all__) - (set() if find_spec("timm") else {"NeuralDetector"}):
        assert getattr(sc, name).__doc__, name
    required = {"load_dataset", "load_detector", "read_video", "evaluate", "Detections", "Pipeline", "KalmanTracker"}
    required |= {"CascadeDetector", "SoftCascadeClassifier", "GridSearch", "SlicedDetector", "TwoPassDetector"}
    assert required <= set(sc.__all__)


def test_the_version_is_that_of_the_distribution():
    assert sc.__version__ == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


@pytest.mark.parametrize("name", [name for name, path in modules().items() if EXAMPLE.search(path.read_bytes())])
def test_docstring_examples_pass(name, tmp_path, monkeypatch):
    if name.startswith("sitecascade.neural"):
        pytest.importorskip("timm")
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted > failed == 0
