"""The files of a YOLO data set: its configuration, its class names, its images and the label file of each."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from sitecascade.core.errors import InputError
from sitecascade.io.labels.annotation_builder import MAX_CLASSES, AnnotationBuilder
from sitecascade.io.labels.directories import (
    FileTree,
    list_dataset_parents,
    normalize_name,
    parse_split_name,
    read_list_file,
    replace_path_component,
)
from sitecascade.io.labels.documents import read_yaml
from sitecascade.io.labels.values import parse_integer

CLASS_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")

_SPLIT_KEYS = ("train", "training", "val", "valid", "validation", "test", "testing", "unsplit")

Config = dict[str, Any]


def is_label_file(path: Path) -> bool:
    """Whether a text file starts with a class number and four more numbers."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        cells = file.read(200).split()[:5]
    return len(cells) == 5 and all(cell.replace(".", "", 1).isdigit() for cell in cells) and "." in "".join(cells)


def get_label_directory(image_directory: Path) -> Path:
    """The conventional directory of the labels of `image_directory`."""
    return replace_path_component(image_directory, ("images", "jpegimages"), "labels")


def read_config(path: Path) -> Config:
    """Read a `data.yaml`, a Darknet `.data` file or a list of images."""
    if path.suffix.lower() == ".txt":
        return {parse_split_name(path.name) or "unsplit": path.name}
    if path.suffix.lower() == ".data":
        entries = (line.partition("=") for line in read_list_file(path))
        return {key.strip(): value.strip() for key, _, value in entries}
    config = read_yaml(path)
    if not isinstance(config, dict) or not (config.get("names") or config.get("nc")):
        raise ValueError("the class names (`names`) are missing")
    return config


def find_enclosing_config(tree: FileTree) -> Path | None:
    """The `data.yaml` of the data set of which `tree` is a part, such as `images/train`."""
    directories = [tree.root, *list_dataset_parents(tree.root)]
    paths = (directory / name for directory in directories for name in ("data.yaml", "data.yml", "dataset.yaml"))
    return next(filter(Path.is_file, paths), None)


def read_class_names(config: Config, config_directory: Path, tree: FileTree) -> dict[int, str]:
    """The class names by number, from the configuration or a class name file. Empty if neither has them."""
    names = config.get("names")
    if isinstance(names, dict):
        return dict(sorted((parse_integer(key), name) for key, name in names.items()))
    if isinstance(names, list):
        return dict(enumerate(names))
    if names:
        path = _resolve_config_path(names, config_directory)
        if path is None:
            raise ValueError("`names` must be a list of classes, or a file that holds one")
    else:
        above = (directory / name for directory in list_dataset_parents(tree.root) for name in CLASS_NAME_FILES)
        paths = [
            *tree.filter_by_name(*CLASS_NAME_FILES),
            *tree.filter_by_suffix(".names"),
            *filter(Path.is_file, above),
        ]
        path = next(iter(paths), None)
    if path is not None:
        return dict(enumerate(read_list_file(path)))
    return {number: str(number) for number in range(min(parse_integer(config.get("nc") or 0), MAX_CLASSES + 1))}


def list_configured_images(config: Config, config_file: Path, builder: AnnotationBuilder) -> dict[Path, list[str]]:
    """The images that the configuration lists, with their splits."""
    keys_by_entry = defaultdict(list)
    for key in sorted(
        (key for key in config if key.lower() in _SPLIT_KEYS), key=lambda key: _SPLIT_KEYS.index(key.lower())
    ):
        entries = config[key] or []
        for entry in entries if isinstance(entries, list) else [entries]:
            if entry not in ("null", "~"):
                keys_by_entry[entry].append(key)
    images: dict[Path, list[str]] = defaultdict(list)
    missing_training_entry = None
    for entry, keys in keys_by_entry.items():
        # Ultralytics requires `train` and `val`, so a set that lacks one repeats the entry of another split.
        splits = list(filter(None, map(parse_split_name, keys)))
        own_split = parse_split_name(entry)
        splits = [own_split] if own_split and own_split in splits else splits[:1]
        path = _resolve_config_path(entry, config_file.parent, config.get("path", ""))
        if path is None:
            builder.add_warning(f"the {keys[0]} images are not at {entry}, so they are left out")
            missing_training_entry = entry if splits == ["train"] else missing_training_entry
            continue
        for image in FileTree(path).images if path.is_dir() else _read_image_list(path, builder):
            images[image] += splits
    if images and missing_training_entry and not builder.options.splits:
        raise ValueError(f"the train images are not at {missing_training_entry}; correct the path, or pass --split")
    return images


class LabelFileIndex:
    """Finds the label file of an image."""

    def __init__(self, label_tree: FileTree, image_tree: FileTree, follows_convention: bool) -> None:
        self._label_tree = label_tree
        self._follows_convention = follows_convention
        self._files_by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in label_tree.filter_by_suffix(".txt"):
            self._files_by_stem[normalize_name(path.stem)].append(path)
        image_directories = {image.parent for image in image_tree.images}
        self._label_directories = {directory: get_label_directory(directory) for directory in image_directories}
        self._claimed_directories = image_directories | set(self._label_directories.values())

    def find(self, image: Path, split: str | None) -> Path | None:
        """The file in the matching `labels` directory or beside the image.

        Without such a directory, and unless a `data.yaml` prescribes the layout, the only file of the same stem and
        split in a directory that belongs to no other images.
        """
        root = self._label_tree.root
        if image.parent not in self._label_directories:
            self._label_directories[image.parent] = get_label_directory(image.parent)
        label_directory = self._label_directories[image.parent]
        candidates = self._files_by_stem.get(normalize_name(image.stem), [])
        for path in candidates:
            if path.parent in (label_directory, image.parent):
                return path
        for directory in (label_directory, image.parent):
            is_outside_tree = not directory.is_relative_to(root) or ".." in directory.parts
            if is_outside_tree and self._follows_convention and (path := directory / f"{image.stem}.txt").is_file():
                return path
        has_label_directory = label_directory != image.parent and label_directory.is_relative_to(root)
        if self._follows_convention or (has_label_directory and label_directory.is_dir()):
            return None
        candidates = [
            path
            for path in candidates
            if path.parent not in self._claimed_directories
            and (not split or self._label_tree.get_split(path.parent) in (None, split))
        ]
        if len(candidates) > 1:
            raise InputError(f"{image}: both {candidates[0]} and {candidates[1]} could hold its labels")
        return candidates[0] if candidates else None

    def list_unused(self, used_files: set[Path]) -> list[Path]:
        """The label files that lie beside `used_files` and have no image."""
        directories = {path.parent for path in used_files}
        unused = (path for paths in self._files_by_stem.values() for path in paths if path not in used_files)
        return [path for path in unused if path.parent in directories and is_label_file(path)]


def _resolve_config_path(entry: str, config_directory: Path, base: str = "") -> Path | None:
    """Exports name directories of the machine that made them, so leading components are dropped until the rest
    exists, provided that it still names the same split."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    split = parse_split_name("/".join(parts[-2:]))
    suffixes = ("/".join(parts[start:]) for start in range(len(parts)))
    inside = [config_directory / suffix for suffix in suffixes if split in (None, parse_split_name(suffix))]
    as_written = config_directory / base / entry
    # Roboflow writes `../train/images` for a directory beside the file. Any other path that exists is used as given.
    is_roboflow_style = not base and entry.startswith("../") and len(parts) == 2
    candidates = [*inside, as_written] if is_roboflow_style else [as_written, *inside]
    names = list(map(normalize_name, parts[-1:]))
    candidates += [path for path in config_directory.iterdir() if path.is_file() and normalize_name(path.name) in names]
    return next(filter(os.path.exists, candidates), None)


def _read_image_list(path: Path, builder: AnnotationBuilder) -> list[Path]:
    images = []
    for name in read_list_file(path):
        matches = builder.image_tree.find_images(name, path.absolute().parent, parse_split_name(path.name))
        if not matches and (builder.options.video_path or not builder.image_tree.images):
            return []  # an export without images
        if len(matches) != 1:
            raise InputError(f"{path}: {'several images match' if matches else 'cannot find the image'} {name!r}")
        images += matches
    return images
