import pickle
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import timm
import torch

from sitecascade.core.dataset import Dataset
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.detectors.loading import load_detector
from sitecascade.metrics import score
from sitecascade.neural.detector import NeuralDetector
from tests.neural.shapes import ARCHITECTURES, create_shapes, create_tiny_detector


def have_same_weights(first, second):
    expected, actual = (detector.model_.network.state_dict() for detector in (first, second))
    return all(torch.equal(expected[name], actual[name]) for name in expected)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_each_network_overfits_a_few_images(get_trained_detector, arch):
    detector = get_trained_detector(arch).with_min_confidence(0.05)
    data = create_shapes()
    predictions = Dataset(
        [replace(sample, labels=detector(image)) for sample, image in data.images()], detector.class_names_
    )
    assert score(data, predictions).ap50 > 0.95
    assert detector.history_[-1]["loss"] < detector.history_[0]["loss"] / 2


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_export_gives_the_same_detections(get_trained_detector, arch, tmp_path):
    pytest.importorskip("onnxruntime")
    detector = get_trained_detector(arch).with_min_confidence(0.2)
    detector.export_onnx(tmp_path / "m.onnx")
    exported = load_detector(tmp_path / "m.onnx")
    assert (exported.class_names_, exported.min_confidence_) == (("red", "blue"), 0.2)
    assert exported.object_size_range_ == detector.object_size_range_ is not None
    assert b"network.py" not in (tmp_path / "m.onnx").read_bytes()  # no stack traces
    images = [create_shapes()[0].read(), create_shapes()[1].read()[:, 10:110]]
    for expected, actual in zip(detector.detect_batch(images), exported.detect_batch(images), strict=True):
        assert len(expected)
        assert expected.class_id.tolist() == actual.class_id.tolist()
        np.testing.assert_allclose(actual.xyxy, expected.xyxy, atol=0.01)
        np.testing.assert_allclose(actual.confidence, expected.confidence, atol=1e-4)


@pytest.mark.parametrize("arch", ["fssd512", "yolov3"])
def test_saving_and_pickling_keep_the_boxes(get_trained_detector, arch, tmp_path):
    detector = get_trained_detector(arch).with_min_confidence(0.1)
    image = create_shapes()[0].read()
    detector.save(tmp_path / "m.pt")
    for copy in (NeuralDetector.load(tmp_path / "m.pt", "cpu"), pickle.loads(pickle.dumps(detector))):
        assert copy(image) == detector(image)
        assert copy.describe() == detector.describe()


def test_copies_do_not_modify_the_detector(get_trained_detector):
    detector = get_trained_detector("yolov3")
    assert detector.with_input_size(128).input_size_ == (128, 96)
    assert detector.with_min_confidence(0.9).min_confidence_ == 0.9
    assert (detector.input_size_, detector.min_confidence_) == ((96, 96), 0.5)
    with pytest.raises(InputError, match="not trained"):
        create_tiny_detector()(create_shapes()[0].read())


@pytest.mark.parametrize("schedule", ["cosine", "paper"])
def test_resumed_run_equals_an_uninterrupted_one(tmp_path, schedule):
    def interrupt(label, done, total):
        if done >= total / 2:
            raise KeyboardInterrupt

    torch.save(timm.create_model("test_resnet").state_dict(), tmp_path / "backbone.pth")
    settings = {"steps": 4, "schedule": schedule, "weights": tmp_path / "backbone.pth"}
    path = tmp_path / "run.pt"
    with pytest.raises(KeyboardInterrupt):
        create_tiny_detector(**settings).fit(create_shapes(), progress=interrupt, checkpoint=path)
    assert load_detector(path).history_[-1]["step"] == 2
    with pytest.raises(InputError, match="contains an earlier run"):
        create_tiny_detector(**settings).fit(create_shapes(), checkpoint=path)
    with pytest.raises(InputError, match="have changed: batch_size, labels"):
        create_tiny_detector(**settings, batch_size=2).fit(create_shapes(seed=1), checkpoint=path, resume=True)
    resumed = create_tiny_detector(**settings).fit(create_shapes(), checkpoint=path, resume=True)
    assert have_same_weights(resumed, create_tiny_detector(**settings).fit(create_shapes()))
    assert [entry["images"] for entry in resumed.history_] == [4, 8, 12, 16]


def test_seed_determines_the_weights_and_global_state_is_unchanged():
    before = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (create_tiny_detector(steps=1, random_state=seed).fit(create_shapes()) for seed in (1, 1, 2))
    assert have_same_weights(first, again)
    assert not have_same_weights(first, other)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


def test_a_time_budget_ends_training():
    assert create_tiny_detector(steps=10**6, minutes=1e-6).fit(create_shapes()).history_[-1]["step"] == 1


def test_validation_is_given_or_held_out_from_20_samples():
    def get_validation_loss(*data):
        return create_tiny_detector(steps=1).fit(*data).history_[-1]["validation_loss"]

    assert get_validation_loss(create_shapes(4)) is None
    assert get_validation_loss(create_shapes(4), create_shapes(1, seed=1)) > 0
    assert get_validation_loss(create_shapes(20)) > 0


def test_sets_are_joined_by_class_name_and_tiles_upscale_objects():
    negatives = Dataset([replace(create_shapes()[0], labels=Detections())])
    whole = create_tiny_detector(steps=1).fit([create_shapes().with_classes(["blue"]), create_shapes(), negatives])
    assert whole.class_names_ == ("blue", "red")
    sliced = create_tiny_detector(steps=1, tiles="2x2").fit(create_shapes())
    assert np.prod(sliced.model_.spec.anchors[-1]) > 2 * np.prod(whole.model_.spec.anchors[-1])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"arch": "ssd300"}, "no architecture is named 'ssd300'"),
        ({"backbone": "resnet19"}, "no backbone named 'resnet19'"),
        ({"backbone": "local-dir:resnet18"}, "no backbone named"),
        ({"weights": "absent.pth"}, "no such file"),
        ({"input_size": 500}, "multiple of 32"),
        ({"input_size": 3200}, "to 2048"),
        ({"steps": 0}, "steps must be"),
        ({"minutes": float("nan")}, "minutes must be"),
        ({"batch_size": 1}, "batch size"),
        ({"schedule": "linear"}, "no schedule"),
        ({"tiles": "auto"}, "columns and rows"),
        ({"device": "abacus"}, "cannot use the device"),
    ],
)
def test_invalid_settings_are_rejected_before_any_image_is_read(settings, message):
    unreadable = Dataset([replace(sample, read=None) for sample in create_shapes()], ("red", "blue"))
    with pytest.raises(InputError, match=message):
        create_tiny_detector(**settings).fit(unreadable)


def test_dataset_without_boxes_is_rejected():
    for data in (Dataset([replace(sample, labels=Detections()) for sample in create_shapes()]), Dataset([])):
        with pytest.raises(InputError, match="no usable boxes"):
            create_tiny_detector().fit(data)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content.update(version=99), "version 99"),
        (lambda content: content.pop("format"), "not a network"),
        (lambda content: content.update(extra=Fraction(1, 2)), "not a network"),  # no objects, only plain data
        (lambda content: content["weights"].popitem(), "corrupt"),
        (lambda content: content["blueprint"].update(anchors=[[1, 2]]), "corrupt"),
        (lambda content: content["blueprint"].update(side=32000), "input size"),
        (lambda content: content["blueprint"].update(aspect=0.0), "aspect"),
        (lambda content: content.update(object_size_range=(9, 3)), "object_size_range"),
        (lambda content: content.pop("object_size_range"), "corrupt"),
        (lambda content: content["weights"]["backbone.std"].fill_(np.nan), "not finite"),
    ],
)
def test_invalid_file_is_rejected_with_its_path(get_trained_detector, tmp_path, change, message):
    get_trained_detector("yolov3").save(path := tmp_path / "m.pt")
    content = torch.load(path, weights_only=True)
    change(content)
    torch.save(content, path)
    with pytest.raises(InputError, match=rf"m\.pt: .*{message}"):
        load_detector(path)


def test_truncated_or_overwritten_file_is_rejected(get_trained_detector, tmp_path):
    get_trained_detector("yolov3").save(path := tmp_path / "m.pt")
    whole = path.read_bytes()
    middle = len(whole) // 2
    for corrupt in (b"", whole[:middle], whole[:middle] + bytes(4096) + whole[middle + 4096 :]):
        path.write_bytes(corrupt)
        with pytest.raises(InputError, match="corrupt"):
            load_detector(path)


def test_cropped_patches_are_rejected():
    with pytest.raises(InputError, match="cropped patches"):
        create_tiny_detector().fit(
            Dataset([replace(sample, labels=Detections([[0, 0, 128, 96]])) for sample in create_shapes()])
        )
