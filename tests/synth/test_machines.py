import pickle

import cv2
import numpy as np
import pytest

from sitecascade import InputError
from sitecascade.metrics import score
from sitecascade.synth.machines import CLASS_NAMES, SCALES, machine_stills
from sitecascade.synth.machines_models import build_machine
from sitecascade.synth.machines_view import SlantedView


@pytest.mark.parametrize("scale", SCALES)
def test_all_boxes_are_in_the_size_range_of_the_requested_scale(scale):
    data = machine_stills(4, scale, size=(640, 360))
    assert list(score(data, data).per_size) == [scale]
    xyxy = np.vstack([sample.labels.xyxy for sample in data])
    assert xyxy.min() >= 0 and (xyxy[:, 2:] <= (640, 360)).all()


def test_all_seven_classes_occur():
    assert {class_id for sample in machine_stills(3, "small") for class_id in sample.labels.class_id} == set(range(7))


@pytest.mark.parametrize("class_name", CLASS_NAMES)
def test_label_is_the_bounding_box_of_the_rendered_pixels(class_name):
    view = SlantedView(0.5, (0.4, -0.3))
    image = np.zeros((300, 400, 3), np.uint8)
    position = np.array([200, 200])
    mesh = build_machine(class_name, np.random.default_rng(0)).transform(0, 0, heading=0.6).scale(20)
    view.draw(image, mesh, position)
    left, top, width, height = cv2.boundingRect((image.max(axis=2) > 14).view(np.uint8))
    expected = view.compute_box(mesh) + np.tile(position, 2)
    assert [left, top, left + width, top + height] == pytest.approx(expected, abs=2)


def test_pixels_and_labels_depend_on_the_seed_and_not_on_the_count():
    short, long = (machine_stills(count, "large", size=(320, 180)) for count in (1, 2))
    assert short[0].labels == long[0].labels != machine_stills(1, "large", seed=1, size=(320, 180))[0].labels
    assert short[0].read().shape == (180, 320, 3)
    assert np.array_equal(short[0].read(), pickle.loads(pickle.dumps(long))[0].read())


@pytest.mark.parametrize("parameters", [{"scale": "medium"}, {"seed": -1}, {"size": (10, 10)}, {"size": (99999, 100)}])
def test_invalid_parameters_are_rejected(parameters):
    with pytest.raises(InputError):
        machine_stills(1, **parameters)
