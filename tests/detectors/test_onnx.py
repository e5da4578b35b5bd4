import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from sitecascade import InputError
from sitecascade.detectors.onnx import OnnxDetector

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

INPUT_SIZE = 64
CELLS = np.array(
    [(x, y, s) for s in (8, 16, 32) for y in range(INPUT_SIZE // s) for x in range(INPUT_SIZE // s)], float
)
NAMES = "{0: 'truck', 1: 'roller'}"
IMAGE = np.full((64, 128, 3), (153, 0, 204), np.uint8)  # BGR; halved, it fills half of the input
OBJECT_CELL = 70  # the cell in column 2 and row 1 at stride 16, whose box is [32, 20, 48, 28]


def save_model(path, constant, gain=None, input_shape=(1, 3, INPUT_SIZE, INPUT_SIZE), dtype=np.float32, **metadata):
    """Its output is `constant` plus `gain` times the first channel's pixel at (40, 24)."""
    make, kind = onnx.helper, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    gain = np.zeros_like(constant) if gain is None else gain
    arrays = {"constant": constant.astype(dtype), "gain": gain.astype(dtype)}
    arrays |= {"from": np.array([0, 24, 40]), "to": np.array([1, 25, 41]), "axes": np.array([1, 2, 3])}
    nodes = [
        make.make_node("Slice", ["images", "from", "to", "axes"], ["corner"]),
        make.make_node("Reshape", ["corner", "shape"], ["pixel"]),
        make.make_node("Mul", ["pixel", "gain"], ["signal"]),
        make.make_node("Add", ["signal", "constant"], ["output"]),
    ]
    arrays["shape"] = np.array([-1] + [1] * constant.ndim)
    inputs, outputs = [make.make_tensor_value_info("images", kind, input_shape)], [onnx.ValueInfoProto(name="output")]
    weights = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = make.make_graph(nodes, "test", inputs, outputs, weights)
    model = make.make_model(graph, ir_version=9, opset_imports=[make.make_opsetid("", 17)])
    make.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


def build_outputs(layout, class_count=2):
    """An output whose one object, of class 1, has the input pixel as its confidence; a weaker duplicate overlaps it."""
    rows = np.zeros((len(CELLS), 5 + class_count))
    gain = np.zeros_like(rows)
    rows[:, :2], rows[:, 2:4] = (CELLS[:, :2] + 0.5) * CELLS[:, 2:], 8
    rows[[OBJECT_CELL, OBJECT_CELL + 1], :5] = 40, 24, 16, 8, 1
    gain[[OBJECT_CELL, OBJECT_CELL + 1], 6] = np.array([1, 0.9]) / (255 if "yolox" in layout else 1)
    if layout == "yolox":
        rows[:, :2], rows[:, 2:4] = rows[:, :2] / CELLS[:, 2:] - CELLS[:, :2], np.log(rows[:, 2:4] / CELLS[:, 2:])
    if layout == "v6":
        rows[:, 4] = 1
    if layout == "v5":
        return np.tile(rows, (3, 1)), np.tile(gain, (3, 1))
    if layout == "v8":
        return np.delete(rows, 4, axis=1).T, np.delete(gain, 4, axis=1).T
    if layout == "end-to-end":
        rows, gain = np.zeros((2, 300, 6))
        rows[0], gain[0, 4] = (32, 20, 48, 28, 0, 1), 1
    return rows, gain


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", ["yolox", "yolox decoded", "v5", "v6", "v8", "end-to-end"])
def test_each_layout_gets_its_own_input_and_gives_the_box_in_the_images_pixels(tmp_path, layout, dtype):
    detector = OnnxDetector(save_model(tmp_path / "m.onnx", *build_outputs(layout), dtype=dtype, names=NAMES), n_jobs=1)
    predictions = detector(IMAGE)
    top, confidence = (40, 0.6) if "yolox" in layout else (8, 0.8)  # BGR at the top, or RGB in the middle
    assert predictions.xyxy == pytest.approx(np.array([[64, top, 96, top + 16]]), abs=0.05)
    assert predictions.confidence == pytest.approx([confidence], abs=2e-3)
    assert [detector.class_names_[i] for i in predictions.class_id] == ["roller"]


def test_eighty_unnamed_classes_are_cocos_and_others_are_numbered(tmp_path):
    names = OnnxDetector(save_model(tmp_path / "a.onnx", *build_outputs("yolox", 80))).class_names_
    assert len(names) == 80
    assert [names[index] for index in (0, 7, 9, 79)] == ["person", "truck", "traffic light", "toothbrush"]
    assert OnnxDetector(save_model(tmp_path / "b.onnx", *build_outputs("v8", 3))).class_names_ == ("0", "1", "2")


def test_mask_coefficients_are_not_read_as_classes(tmp_path):
    rows, gain = (np.vstack([array, np.full((32, len(CELLS)), 5)]) for array in build_outputs("v8"))
    detector = OnnxDetector(save_model(tmp_path / "m.onnx", rows, gain, names=NAMES, task="segment"))
    assert detector(IMAGE).class_id.tolist() == [1]


def test_a_declared_layout_needs_no_yolo_grid_and_may_store_its_operating_point(tmp_path):
    rows, gain = (array[:, 3:] for array in build_outputs("v8"))
    detector = OnnxDetector(save_model(tmp_path / "m.onnx", rows, gain, names=NAMES, layout="v8", min_confidence="0.9"))
    assert (len(detector(IMAGE)), len(detector.with_min_confidence(0.5)(IMAGE))) == (0, 1)
    assert detector.min_confidence_ == 0.9


@pytest.mark.parametrize("shape", [(1, 3, 64, 64), (4, 3, 64, 64), ("batch", 3, "height", "width")])
def test_batches_threads_and_pickles_give_the_single_results(tmp_path, shape):
    detector = OnnxDetector(save_model(tmp_path / "m.onnx", *build_outputs("v8"), shape, imgsz="[64, 64]"), n_jobs=1)
    images = [np.full((40 + 9 * i, 128, 3), 100 + 10 * i, np.uint8) for i in range(10)]
    single = [detector(image) for image in images]
    assert len({predictions.confidence[0] for predictions in single}) == 10
    assert pickle.loads(pickle.dumps(detector)).detect_batch(images) == single
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector, images)) == single


@pytest.mark.parametrize("shape", [(1000,), (300, 84), (100, 6), (6, 85), (18, 8, 8)])
def test_an_unknown_layout_is_rejected_with_its_shape(tmp_path, shape):
    with pytest.raises(InputError, match=rf"unknown output layout \({shape[0]},"):
        OnnxDetector(save_model(tmp_path / "m.onnx", np.full(shape, 0.5)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"names": "__import__('os')"}, "metadata"),
        ({"names": "['a', 'b', 'c']"}, "unknown output layout"),
        ({"task": "obb"}, "axis-aligned"),
        ({"head": "RTDETRDecoder"}, "RT-DETR"),
        ({"layout": "v9"}, "layout must be"),
        ({"end2end": "True", "names": NAMES}, "does not fit the layout end-to-end"),
        ({"object_size_range": "[9, 1]"}, "object_size_range"),
        ({"input_shape": (1, 64, 64, 3)}, "must take"),
        ({"input_shape": (1, 3, 100_000, 100_000)}, "pixels"),
    ],
)
def test_other_faults_are_named(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        OnnxDetector(save_model(tmp_path / "m.onnx", *build_outputs("v8"), **changes))


def test_a_file_that_is_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"m\.onnx: no such file"):
        OnnxDetector(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_text("version https://git-lfs")
    with pytest.raises(InputError, match=r"m\.onnx: not a usable ONNX model"):
        OnnxDetector(tmp_path / "m.onnx")


def test_the_object_size_range_is_read_from_the_metadata(tmp_path):
    path = save_model(tmp_path / "a.onnx", *build_outputs("v8"), object_size_range="[8, 96.5]")
    assert OnnxDetector(path).object_size_range_ == (8, 96.5)
    assert OnnxDetector(save_model(tmp_path / "b.onnx", *build_outputs("v8"))).object_size_range_ is None


@pytest.mark.parametrize("metadata", [{}, {"end2end": "True"}, {"args": "{'nms': True}"}])
@pytest.mark.parametrize("row_count", [len(CELLS), 3 * len(CELLS)])
def test_a_one_class_end_to_end_output_is_not_taken_for_a_grid(tmp_path, metadata, row_count):
    rows, gain = np.zeros((2, row_count, 6))
    rows[0, :4] = 33, 20, 48, 28
    gain[0, 4] = 1
    detector = OnnxDetector(save_model(tmp_path / "m.onnx", rows, gain, names="{0: 'worker'}", **metadata))
    assert detector(IMAGE).xyxy.tolist() == [[66, 8, 96, 24]]


@pytest.mark.parametrize(
    ("metadata", "expected_batch_sizes"),
    [
        ({"args": "{'nms': True}", "batch": "1"}, [1] * 6),
        ({"args": "{'nms': True}", "batch": "4"}, [4, 4]),
        ({}, [1] * 6),
        ({"end2end": "True", "batch": "1"}, [6]),
    ],
)
def test_an_embedded_nms_gets_the_batch_size_that_it_was_unrolled_for(tmp_path, metadata, expected_batch_sizes):
    shape = "batch", 3, INPUT_SIZE, INPUT_SIZE
    detector = OnnxDetector(
        save_model(tmp_path / "m.onnx", *build_outputs("end-to-end"), shape, names=NAMES, **metadata)
    )
    with mock.patch.object(detector, "_run_session", wraps=detector._run_session) as run_session:
        assert list(map(len, detector.detect_batch([IMAGE] * 6))) == [1] * 6
    assert [len(call.args[0]) for call in run_session.call_args_list] == expected_batch_sizes


def test_layouts_that_only_resemble_yolox_are_rejected(tmp_path):
    transposed_v8 = build_outputs("v8", 5)[0].T
    normalised = build_outputs("yolox decoded")[0] / [*[INPUT_SIZE] * 4, 1, 1, 1]
    for output in (transposed_v8, normalised):
        with pytest.raises(InputError, match="unknown output layout"):
            OnnxDetector(save_model(tmp_path / "m.onnx", output))
    path = save_model(tmp_path / "m.onnx", *build_outputs("yolox decoded"))
    assert OnnxDetector(path, layout="yolox")(IMAGE).confidence == pytest.approx([0.6])
