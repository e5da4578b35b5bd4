"""A small synthetic clip and two models, made once for a whole run, however many workers it has."""

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import sitecascade as sc

SIZE = (640, 360)

# The first example of a test may have to compile a kernel.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def create_once(request, tmp_path_factory):
    """`create_once(name, make)` is a path that `make(path)` has written, in this worker or another."""
    directory = tmp_path_factory.getbasetemp()
    directory = directory.parent if hasattr(request.config, "workerinput") else directory

    def create_once(name, make):
        with FileLock(directory / f"{name}.lock"):
            if not (done := directory / f"{name}.done").exists():
                make(directory / name)
                done.touch()
        return directory / name

    return create_once


@pytest.fixture(scope="session")
def site_directory(create_once):
    """`video.mp4` and `gt.txt`: 150 frames of four workers. Do not write here."""
    return create_once("site", sc.SyntheticSite(seconds=6, seed=0, size=SIZE, in_view=True).write)


@pytest.fixture(scope="session")
def site_data(site_directory):
    return sc.load_dataset(site_directory / "video.mp4", labels=site_directory / "gt.txt")


@pytest.fixture(scope="session")
def site_frames(site_data):
    """The first 20 images of that clip, in which either model finds workers. Do not write to them."""
    return [image for _, image in site_data[:20].images()]


@pytest.fixture(scope="session")
def unseen_site():
    """50 frames of the same site that no model has seen, with `.frame(n)`, `.labels(n)` and `.dataset()`."""
    return sc.SyntheticSite(seconds=2, seed=1, size=SIZE, in_view=True)


@pytest.fixture(scope="session")
def default_model(create_once, site_data):
    """The path of a model of the default preset."""
    return create_once("default.npz", lambda path: sc.CascadeDetector(n_jobs=1).fit(site_data.every(6)).save(path))


@pytest.fixture(scope="session")
def paper_model(create_once, site_data):
    """The path of a model of the worker paper's preset."""
    paper = sc.CascadeDetector.from_preset("paper", n_jobs=1)
    return create_once("paper.npz", lambda path: paper.fit(site_data.every(6)).save(path))


@pytest.fixture(scope="session")
def default_detector(default_model):
    return sc.load_detector(default_model)


@pytest.fixture(scope="session")
def paper_detector(paper_model):
    return sc.load_detector(paper_model)


@pytest.fixture(scope="session", params=["default", "paper"])
def each_detector(request):
    return request.getfixturevalue(f"{request.param}_detector")
