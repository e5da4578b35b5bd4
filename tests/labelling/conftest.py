import threading
from contextlib import ExitStack, closing

import pytest

from sitecascade.labelling.session import open_session
from tests import media


class InlineWorker:
    """Runs tasks in the calling thread, so that tests start no process."""

    def __init__(self, tasks):
        self.tasks = tasks

    def run_task(self, name, *arguments):
        return getattr(self.tasks, name)(*arguments)

    def close(self):
        pass


@pytest.fixture
def clip(tmp_path):
    return media.encode(tmp_path / "clip.mp4", 40)


@pytest.fixture
def trained_sets(monkeypatch):
    """The data sets passed to a stub trainer, whose model finds the red square and a box in the corner."""
    from sitecascade.labelling.workers import Prediction, Tasks

    datasets = []

    def train_model(tasks, data):
        datasets.append(data)
        tasks.model_path.write_text("stub")

    def predict(tasks, number):
        detections = media.RedDetector()(tasks.reader.copy().read_frame(number).image)
        return Prediction(detections.replace(class_id=None), ("object",), 0.7)

    monkeypatch.setattr("sitecascade.labelling.assistant.Worker", InlineWorker)
    monkeypatch.setattr(Tasks, "train_model", train_model)
    monkeypatch.setattr(Tasks, "predict_with_model", predict)
    return datasets


@pytest.fixture
def served(clip, trained_sets, tmp_path):
    """A running server on `clip` with the stub trainer, and its session."""
    pytest.importorskip("starlette")
    from sitecascade.labelling.server import LabellingServer

    with ExitStack() as stack:
        server = stack.enter_context(closing(LabellingServer()))
        session = stack.enter_context(closing(open_session(clip, tmp_path / "labels")))
        thread = threading.Thread(target=server.serve, args=[session], daemon=True)
        thread.start()
        stack.callback(thread.join, 10)
        stack.callback(server.stop)
        yield server, session
