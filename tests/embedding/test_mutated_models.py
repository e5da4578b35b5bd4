"""Seeded mutations of model files. `make test-bounds` runs them with the kernels' indices checked."""

import io
import json
import zipfile
from collections import Counter

import numpy as np
import pytest

import sitecascade as sc
from sitecascade.core.downsampling import downsample_2x

NUMBERS = [0, 1, -1, 2, 3, 4, 8, 16, 17, 31, 32, 255, 0.5, 1e-9, 1000, 32767, -32768, 1e6, -1e6, 2**31 - 1, 1e300]
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, None, True, False, "", "hsv", "gradient", "none", [], {}, [1], {"self": 1}]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def choose_item(rng, choices):
    return choices[rng.integers(len(choices))]


def mutate_bytes(content, rng):
    """Replace, delete, repeat or truncate bytes, often in the zip directory or an array header."""
    offsets = [rng.integers(len(content)), rng.integers(128), max(len(content) - rng.integers(1, 1500), 0)]
    offset = choose_item(rng, offsets)
    length = rng.integers(1, 5)
    replacements = [rng.bytes(length), b"\xff" * length, b"9" * length, b"", content[offset : offset + length] * 2]
    middle = choose_item(rng, replacements)
    return content[:offset] + middle + (content[offset + length :] if rng.random() < 0.95 else b"")


def mutate_array(array, rng):
    array = array.copy()
    axis = rng.integers(array.ndim)
    with np.errstate(all="ignore"):
        value = np.array(choose_item(rng, NUMBERS + SPECIAL_VALUES[:3])).astype(array.dtype)
        match rng.integers(8):
            case 0 | 1 if array.size:
                array.flat[rng.integers(array.size, size=rng.integers(1, 4))] = value
            case 2:
                array[...] = value
            case 3:
                array = (array * choose_item(rng, [-1, 0.01, 0.5, 2, 100, 1e4])).astype(array.dtype)
            case 4:
                array = np.asfortranarray(rng.permutation(array.ravel()).reshape(array.shape))
            case 5:
                array = choose_item(rng, [array.repeat(2, axis), array.take([], axis), array[:1], array[None], array.T])
            case 6:
                array = array.astype(
                    choose_item(rng, ["u1", "i8", "f2", "f8", "?", "c8", "S3", array.dtype.newbyteorder()])
                )
            case _:
                array += (rng.integers(-1, 2, array.shape) * (rng.random(array.shape) < 0.02)).astype(array.dtype)
    return array


def mutate_header(header, rng):
    def iterate_entries(node):
        for key in range(len(node)) if isinstance(node, list) else node:
            yield node, key
            if isinstance(node[key], list | dict) and (key != "parameters" or rng.random() < 0.2):
                yield from iterate_entries(node[key])

    header = json.loads(header.tobytes())
    node, key = choose_item(rng, list(iterate_entries(header)))
    if rng.random() < 0.05:
        del node[key]
    else:
        node[key] = choose_item(rng, NUMBERS * 2 + SPECIAL_VALUES)
    return np.frombuffer(json.dumps(header).encode(), np.uint8)


def encode_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def write_zip(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.npy", content)
    return file.getvalue()


def generate_mutants(path, kind, count):
    original = path.read_bytes()
    arrays = dict(np.load(io.BytesIO(path.read_bytes())))
    members = {name: encode_npy(array) for name, array in arrays.items()}
    names = sorted({*arrays} - {"header"})
    for seed in range(count):
        rng = np.random.default_rng(seed)
        name = choose_item(rng, names)
        match kind:
            case "bytes":
                yield mutate_bytes(original, rng)
            case "members":  # with the right checksums, so that the corruption gets past the zip reader
                yield write_zip(members | {name: mutate_bytes(members[name], rng)})
            case "arrays":
                yield write_zip(members | {name: encode_npy(mutate_array(arrays[name], rng))})
            case "header":
                yield write_zip(members | {"header": encode_npy(mutate_header(arrays["header"], rng))})


def run_model(path, frames):
    try:
        detector = sc.load_detector(path).with_min_confidence(0)
    except sc.InputError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)
        return "rejected"
    json.dumps(detector.describe())
    pipeline = sc.Pipeline(detector)
    for frame in frames:
        detections = pipeline.update(frame).detections
        assert ((detections.xyxy >= 0) & (detections.xyxy <= frame.shape[1::-1] * 2)).all()
        assert (detections.xyxy[:, :2] < detections.xyxy[:, 2:]).all()
        assert ((detections.confidence >= 0) & (detections.confidence <= 1)).all()
        assert (detections.class_id < len(detector.class_names_)).all()
    return "loaded"


@pytest.fixture(scope="module")
def clips(site_frames, site_data):
    """Two frames of the training view at quarter resolution, and two crops that contain a worker."""
    frames = site_frames[:3:2]
    left, top = np.maximum(site_data[0].labels.xyxy[0, :2].astype(int) - 25, 0)
    downsampled = [downsample_2x(downsample_2x(frame)) for frame in frames]
    cropped = [frame[top : top + 90, left : left + 100] for frame in frames]
    return downsampled, cropped


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize(("kind", "count"), [("bytes", 400), ("members", 200), ("arrays", 250), ("header", 250)])
def test_a_mutated_model_is_rejected_in_one_line_or_gives_valid_boxes(preset, kind, count, clips, request, tmp_path):
    outcomes = Counter()
    path = tmp_path / "mutant.npz"
    for seed, content in enumerate(generate_mutants(request.getfixturevalue(f"{preset}_model"), kind, count)):
        path.write_bytes(content)
        try:
            outcomes[run_model(path, clips[seed % 2])] += 1
        except Exception as error:
            error.add_note(f"mutant {seed}, left in {path}")
            raise
    assert min(outcomes["rejected"], outcomes["loaded"]) > count / 100, outcomes
