import sys
from types import SimpleNamespace

import pytest

from sitecascade import Detections, InputError
from sitecascade.core.supervision import from_supervision, to_supervision


@pytest.fixture(params=["stub", "installed"])
def supervision(request, monkeypatch):
    if request.param == "installed":
        return pytest.importorskip("supervision")
    monkeypatch.setitem(sys.modules, "supervision", SimpleNamespace(Detections=SimpleNamespace))


def test_round_trip_copies_every_column(supervision):
    detections = Detections([[1, 2, 3, 4]], [0.5], [1], tracker_id=[7], velocity=[[2, 3]])
    converted = to_supervision(detections, ["truck", "roller"])
    assert converted.data["class_name"].tolist() == ["roller"]
    restored = from_supervision(converted)
    converted.xyxy += 1
    assert restored == detections
    assert detections.xyxy.tolist() == [[1, 2, 3, 4]]
    assert len(from_supervision(to_supervision(Detections(), ["truck"]))) == 0


def test_absent_columns_get_their_defaults():
    minimal = SimpleNamespace(xyxy=[[1, 2, 3, 4]], confidence=None, class_id=None, tracker_id=None, data={})
    assert from_supervision(minimal) == Detections([[1, 2, 3, 4]], [1], [0])


def test_missing_package_error_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(InputError, match="pip install supervision"):
        to_supervision(Detections())
