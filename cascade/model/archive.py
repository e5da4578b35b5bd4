"""The container of model files: one `.npz` of plain arrays and a JSON header.

Kernels check no bounds, so every reader validates all that it decodes.
"""

import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sitecascade.cascade.model.tree_ensemble import MAX_DEPTH, MAX_STAGES, TreeEnsemble
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, atomic_path
from sitecascade.features import feature_pool
from sitecascade.features.window import MAX_SIDE_CELLS, Window

MAX_BYTES = 2**29
MAX_VALUE = 1e6  # far above any size, score or weight of a trained model

type Header = dict[str, Any]
type Arrays = Mapping[str, np.ndarray]


def write_archive(path: PathLike, header: Header, arrays: Arrays) -> None:
    """Write a compressed `.npz` with `header` as JSON, atomically."""
    encoded_header = np.frombuffer(json.dumps(header, default=np.generic.item).encode(), np.uint8)
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays, header=encoded_header)  # type: ignore[arg-type]


def read_archive[Result](
    path: PathLike, format_name: str, max_version: int, description: str, decode: Callable[[Header, Arrays], Result]
) -> Result:
    """Return `decode(header, arrays)`; any failure becomes an `InputError` that names the file."""
    with open(path, "rb") as file:  # noqa: PTH123
        try:
            with zipfile.ZipFile(file) as archive:
                require_valid(
                    sum(entry.file_size for entry in archive.infolist()) <= MAX_BYTES, "it unpacks to over 512 MB"
                )
            file.seek(0)
            with np.load(file, allow_pickle=False) as arrays:
                header = json.loads(read_array(arrays, "header", np.uint8, -1).tobytes())
                require_valid(header["format"] == format_name, "it is another kind of file")
                if header["version"] > max_version:
                    raise InputError(f"{path} has the format version {header['version']}; it needs a newer sitecascade")
                return decode(header, arrays)
        except InputError:
            raise
        except Exception as error:  # zipfile, zlib, NumPy and json each have errors of their own
            cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
            raise InputError(f"{path} is corrupt or not {description}: {cause}") from error


def encode_ensemble(name: str, ensemble: TreeEnsemble) -> dict[str, np.ndarray]:
    return {
        f"{name}.features": ensemble.features,
        f"{name}.thresholds": ensemble.thresholds,
        f"{name}.leaves": ensemble.leaves,
        f"{name}.rejections": ensemble.rejection_thresholds,
    }


def decode_ensemble(arrays: Arrays, name: str, window: Window, channel_count: int) -> TreeEnsemble:
    features = read_array(arrays, f"{name}.features", np.int16, -1, -1, 6)
    stage_count, node_count = features.shape[:2]
    is_full_tree = node_count + 1 in [2 << depth for depth in range(MAX_DEPTH)]
    require_valid(0 < stage_count <= MAX_STAGES and is_full_tree, f"{name} has an invalid stage or node count")
    is_inside = feature_pool.validate_features(features.reshape(-1, 6), window, channel_count)
    require_valid(is_inside, f"a feature of {name} lies outside its window")
    return TreeEnsemble(
        features,
        read_array(arrays, f"{name}.thresholds", np.int32, stage_count, node_count, low=-np.inf, high=np.inf),
        read_array(arrays, f"{name}.leaves", np.float32, stage_count, node_count + 1),
        read_array(arrays, f"{name}.rejections", np.float32, stage_count, low=-np.inf),
    )


def encode_window(window: Window) -> list[int]:
    return [window.columns, window.rows, window.margin, window.stride]


def decode_window(values: list[int]) -> Window:
    limits = (1, MAX_SIDE_CELLS), (1, MAX_SIDE_CELLS), (0, 8), (1, 4)
    is_valid = len(values) == 4 and all(
        type(value) is int and low <= value <= high for value, (low, high) in zip(values, limits, strict=True)
    )
    require_valid(is_valid, f"the window {values} is out of range; the limits are {limits}")
    return Window(*values)


def read_array(
    arrays: Arrays, name: str, dtype: type, *shape: int, low: float = -MAX_VALUE, high: float = MAX_VALUE
) -> np.ndarray:
    """Return an array of this type and shape, where -1 stands for any length."""
    array = arrays[name]
    has_shape = array.ndim == len(shape) and all(
        expected in (-1, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    require_valid(
        has_shape and array.dtype == dtype, f"{name} has the wrong type or shape: {array.dtype} {array.shape}"
    )
    require_valid(bool(((array >= low) & (array <= high)).all()), f"{name} holds a value out of range")
    return np.ascontiguousarray(array)


def read_number(entry: Header, key: str, low: float, high: float) -> float:
    is_valid = type(entry[key]) in (int, float) and low <= entry[key] <= high
    require_valid(is_valid, f"{key} is out of range: expected {low:g} to {high:g}")
    return float(entry[key])


def require_valid(condition: bool, message: str) -> None:
    """Raise an error that `read_archive` reports as corruption, unless `condition` holds."""
    if not condition:
        raise ValueError(message)
