"""The directory layout of a data set: its files, its splits, and lookup of images by name."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from sitecascade.io.images import IMAGE_SUFFIXES, get_natural_sort_key
from sitecascade.io.text import read_text

MAX_DEPTH = 5
SPLITS = ("train", "val", "test")
SPLIT_LIST_FILES = ("train.txt", "val.txt", "valid.txt", "validation.txt", "test.txt")

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_LABEL_DIRECTORY = re.compile(r"(annotations?|labels?)(_[a-z]+)?|gt|det", re.IGNORECASE)
# macOS archive metadata, and VOC's masks, which have the stems of the images.
_SKIPPED_NAMES = ("__MACOSX", "SegmentationClass", "SegmentationObject")
_OTHER_VOC_TASKS = ("segmentation", "layout", "action")


def parse_split_name(name: str | Path) -> str | None:
    """The split in a name or relative path, such as `valid/images` or `instances_train2017.json`."""
    words = _SPLIT_WORD.findall(str(name).lower())
    return words[-1] if words else None


def normalize_name(name: str) -> str:
    """A form of `name` that does not depend on case, Unicode composition or the path separator."""
    return unicodedata.normalize("NFC", name).casefold().replace("\\", "/")


def get_base_name(name: str) -> str:
    """The last component of a POSIX or Windows path."""
    return name.replace("\\", "/").rpartition("/")[2]


def strip_image_suffix(name: str) -> str:
    """`name` without its image suffix, if it has one. Other dots belong to the name."""
    start, dot, suffix = name.rpartition(".")
    return start if dot and f".{suffix.lower()}" in IMAGE_SUFFIXES else name


def has_image_suffix(name: str) -> bool:
    """Whether `name` ends in the suffix of an image file."""
    return strip_image_suffix(name) != name


def read_list_file(path: Path) -> list[str]:
    """Read a file with one entry per line, skipping blank lines and comments."""
    lines = (line.strip() for line in read_text(path).split("\n"))
    return [line for line in lines if line and not line.startswith("#")]


def find_dataset_root(label_file: Path) -> Path:
    """The root directory of the data set that `label_file` belongs to."""
    directory = label_file.absolute().parent
    return directory.parent if _LABEL_DIRECTORY.fullmatch(directory.name) else directory


def replace_path_component(directory: Path, old_names: tuple[str, ...], new_name: str) -> Path:
    """Replace the last component of `directory` that is one of `old_names`, as from `images` to `labels`."""
    parts = directory.parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in old_names:
            return Path(*parts[:index], new_name, *parts[index + 1 :])
    return directory


def list_dataset_parents(directory: Path) -> list[Path]:
    """The parents of a directory such as `train/images` that belong to the same data set, nearest first."""
    name = directory.name
    is_subdirectory = _LABEL_DIRECTORY.fullmatch(name) or _SPLIT_WORD.match(name) or name == "images"
    return [directory.parent, *list_dataset_parents(directory.parent)] if is_subdirectory else []


class FileTree:
    """The non-hidden files under `root`, listed lazily and once."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def files(self) -> list[Path]:
        """Every file, in natural order."""
        files: list[Path] = []
        visited: set[str] = set()
        for directory, subdirectories, names in os.walk(self.root, followlinks=True):
            real_path = os.path.realpath(directory)
            if real_path in visited:
                subdirectories.clear()
                continue
            visited.add(real_path)
            parent = Path(directory)
            depth = len(parent.parts) - len(self.root.parts)
            subdirectories[:] = _sort_visible(subdirectories) if depth < MAX_DEPTH else []
            files += [parent / name for name in _sort_visible(names)]
        return files

    @cached_property
    def images(self) -> list[Path]:
        """Every image file."""
        return self.filter_by_suffix(*IMAGE_SUFFIXES)

    @cached_property
    def split_lists(self) -> dict[str, list[str]]:
        """The splits of each normalised image stem, from files such as `ImageSets/Main/train.txt`."""
        list_files = self.filter_by_name(*SPLIT_LIST_FILES)
        if not any(parse_split_name(path.name) == "train" for path in list_files):
            list_files += self.filter_by_name("trainval.txt")
        splits: dict[str, list[str]] = defaultdict(list)
        for path in list_files:
            if path.parent.name.lower() not in _OTHER_VOC_TASKS:
                for name in read_list_file(path):
                    stem = normalize_name(strip_image_suffix(get_base_name(name)))
                    splits[stem].append(parse_split_name(path.name) or "train")
        return dict(splits)

    def filter_by_suffix(self, *suffixes: str) -> list[Path]:
        """The files with one of the lower-case `suffixes`."""
        return [path for path in self.files if path.name.lower().endswith(suffixes)]

    def filter_by_name(self, *names: str) -> list[Path]:
        """The files with one of the lower-case `names`, shallowest first."""
        return sorted((path for path in self.files if path.name.lower() in names), key=lambda path: len(path.parts))

    def get_split(self, path: Path) -> str | None:
        """The split in the part of `path` below the root."""
        parts = path.absolute().parts
        depth = len(self.root.parts)
        return parse_split_name("/".join(parts[depth:])) if parts[:depth] == self.root.parts else None

    def find_exact_image(self, name: str, base_directory: Path) -> Path | None:
        """The file at the path `name`, relative to `base_directory` or to the root."""
        if not has_image_suffix(name):
            return None
        relative_path = name.replace("\\", "/")
        directories: tuple[Path, ...] = (base_directory, self.root)
        if base_directory.parts[: len(self.root.parts)] != self.root.parts:
            # The caller has chosen the image directory, so a bare name means a file in there.
            directories = (self.root, base_directory) if "/" in relative_path else (self.root,)
        for directory in directories:
            # Strings are several times faster than paths, and a name that is too long raises no error.
            if os.path.isfile(os.path.join(directory, relative_path)):  # noqa: PTH113, PTH118
                return directory / relative_path
        return None

    def find_images(self, name: str, base_directory: Path, split: str | None = None) -> list[Path]:
        """The file at the path `name` or, if there is none, the best matches among the images with its stem.

        Images of another split, of another label file's data set, or outside a directory that `name` gives and that
        exists, never match. `image_paths.resolve_image_paths` also checks the matches against each other.
        """
        if exact_path := self.find_exact_image(name, base_directory):
            return [exact_path]
        for spelling in (name, unquote(name)):
            parts = normalize_name(spelling).split("/")
            if candidates := self._images_by_stem.get(strip_image_suffix(parts[-1])):
                scope = self._get_search_scope(spelling.replace("\\", "/").rpartition("/")[0], base_directory, split)
                candidates = [path for path in candidates if path.parent in scope]
                if len(candidates) < 2:
                    return candidates
                ranks = [self._rank_match(path, parts, base_directory, split) for path in candidates]
                return [path for path, rank in zip(candidates, ranks, strict=True) if rank == max(ranks)]
        return []

    @cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.images:
            index[strip_image_suffix(normalize_name(path.name))].append(path)
        return index

    @cached_property
    def _image_directories(self) -> set[Path]:
        return {path.parent for path in self.images}

    @cached_property
    def _search_scopes(self) -> dict[tuple[str, Path, str | None], set[Path]]:
        return {}

    def _get_search_scope(self, given_directory: str, base_directory: Path, split: str | None) -> set[Path]:
        """The directories in which an image with a stale path may be."""
        key = given_directory, base_directory, split
        if key not in self._search_scopes:
            scope = self._image_directories
            if given_directory:
                as_given = [os.path.normpath(start / given_directory) for start in (base_directory, self.root)]
                if any(map(os.path.isdir, as_given)):
                    scope = {directory for directory in scope if os.path.normpath(directory) in as_given}
            if split and any(self.get_split(directory) == split for directory in scope):
                scope = {directory for directory in scope if self.get_split(directory) in (split, None)}
            own_root = find_dataset_root(base_directory / "label_file")
            scope = {directory for directory in scope if directory.is_relative_to(own_root)} or scope
            self._search_scopes[key] = scope
        return self._search_scopes[key]

    def _rank_match(self, path: Path, parts: list[str], base_directory: Path, split: str | None) -> tuple[int, ...]:
        path_parts = normalize_name(str(path)).split("/")
        return (
            _count_common_prefix(path_parts[-2::-1], parts[-2::-1]),
            bool(split) and self.get_split(path.parent) == split,
            path_parts[-1] == parts[-1],
            _count_common_prefix(list(path.parts), list(base_directory.parts)),
        )


def _count_common_prefix(first: list[str], second: list[str]) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, first, second, strict=False)))


def _sort_visible(names: list[str]) -> list[str]:
    visible = (name for name in names if not name.startswith(".") and name not in _SKIPPED_NAMES)
    return sorted(visible, key=get_natural_sort_key)
