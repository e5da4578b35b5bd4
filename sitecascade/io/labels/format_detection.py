"""Detects the label format of a file or directory from its content."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sitecascade.core.errors import InputError
from sitecascade.io.labels import coco, cvat, label_studio, labelme, mot, opencv, table, voc, yolo
from sitecascade.io.labels.annotation_builder import AnnotationBuilder
from sitecascade.io.labels.delimited_text import DelimitedText
from sitecascade.io.labels.directories import FileTree, has_image_suffix
from sitecascade.io.labels.documents import read_json, read_xml
from sitecascade.io.labels.manifest import MANIFEST_FILE
from sitecascade.io.labels.yolo_layout import CLASS_NAME_FILES, get_label_directory, is_label_file
from sitecascade.io.text import read_bytes, read_text

READERS: dict[str, Callable[[list[Path], AnnotationBuilder], None]] = {
    "MOTChallenge": mot.read_labels,
    "COCO": coco.read_labels,
    "YOLO": yolo.read_labels,
    "Pascal VOC": voc.read_labels,
    "CVAT": cvat.read_labels,
    "LabelMe": labelme.read_labels,
    "Label Studio": label_studio.read_labels,
    "OpenCV": opencv.read_labels,
    "CSV": table.read_labels,
}
_OPENCV_SUFFIXES = (".dat", ".lst", ".info", ".idx")
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv", *_OPENCV_SUFFIXES)
_YOLO_CONFIG_SUFFIXES = (".yaml", ".yml", ".data")
LABEL_SUFFIXES = (*_TEXT_SUFFIXES, *_YOLO_CONFIG_SUFFIXES, ".json", ".xml", ".ini", ".zip")
_XML_FORMATS = {"annotation": "Pascal VOC", "annotations": "CVAT"}
_HEAD_BYTES = 8192


class LabelSource(NamedTuple):
    """A key of `READERS`, and the files to give to that reader."""

    format: str
    files: list[Path]


def detect_file_format(path: Path, builder: AnnotationBuilder) -> LabelSource:
    """Detect the format of one label file."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        raise InputError(f"{path}: unpack the archive and give its directory")
    if suffix == ".ini" or path.name == MANIFEST_FILE:
        return detect_directory_format(FileTree(path.absolute().parent))
    if suffix in _YOLO_CONFIG_SUFFIXES:
        return LabelSource("YOLO", [path])
    with builder.open_source(path):
        if suffix == ".json":
            name = _detect_json_format(read_bytes(path)) or _detect_parsed_json_format(path)
        elif suffix == ".xml":
            name = _detect_xml_format(_read_head(path)) or _XML_FORMATS.get(read_xml(path).tag)
        else:
            is_binary = suffix not in _TEXT_SUFFIXES and b"\0" in _read_head(path)
            name = None if is_binary else _detect_text_format(read_text(path), suffix)
    if name is None:
        raise InputError(f"{path}: this is in none of the label formats ({', '.join(READERS)})")
    return LabelSource(name, [path])


def detect_directory_format(tree: FileTree, splits: Sequence[str] = ()) -> LabelSource:
    """Detect the format of a data set directory. Of several, the first in `_iterate_sources` is chosen.

    `splits` selects among MOTChallenge sequences, of which only one can be read at a time.
    """
    source = next(_iterate_sources(tree, splits), None)
    if source is None:
        raise InputError(f"{tree.root}: no labels were found in any of the formats ({', '.join(READERS)})")
    return source


def _iterate_sources(tree: FileTree, splits: Sequence[str]) -> Iterator[LabelSource]:
    root = tree.root
    for directory in (root, root / "gt"):
        if mot_files := [path for path in directory.glob("*") if path.name.lower() == "gt.txt"]:
            yield LabelSource("MOTChallenge", mot_files[:1])
    configs = _find_yolo_configs(tree)
    text_files = tree.filter_by_suffix(*_TEXT_SUFFIXES)
    if configs and any(map(is_label_file, text_files)):
        yield LabelSource("YOLO", _require_at_most_one(configs))
    yield from _group_documents(tree.filter_by_suffix(".xml"), lambda path: _detect_xml_format(_read_head(path)))
    json_files = [path for path in tree.filter_by_suffix(".json") if path.name != MANIFEST_FILE]
    yield from _group_documents(json_files, lambda path: _detect_json_format(read_bytes(path), skip_results=True))
    if mot_files := tree.filter_by_name("gt.txt"):
        requested_files = [path for path in mot_files if tree.get_split(path) in splits]
        yield LabelSource("MOTChallenge", _require_at_most_one(requested_files or mot_files))
    list_files = [path for path in text_files if path.parent == root or path.suffix.lower() != ".txt"]
    if positives := [path for path in list_files if opencv.is_opencv_row(_get_first_line(_read_head_text(path)))]:
        yield LabelSource("OpenCV", _require_at_most_one(positives))
    if tables := list(filter(_is_label_table, tree.filter_by_suffix(".csv", ".tsv"))):
        yield LabelSource("CSV", tables)
    if configs or tree.filter_by_name(*CLASS_NAME_FILES) or any(map(is_label_file, text_files)):
        yield LabelSource("YOLO", _require_at_most_one(configs))
    if "images" in root.parts[-2:] and get_label_directory(root).is_dir():
        yield LabelSource("YOLO", [])


def _find_yolo_configs(tree: FileTree) -> list[Path]:
    paths = tree.filter_by_suffix(*_YOLO_CONFIG_SUFFIXES)
    paths = [path for path in paths if re.search(rb"(names|\bnc)\s*[:=]", _read_head(path))]
    paths = [path for path in paths if len(path.parts) == min(len(other.parts) for other in paths)]
    return [path for path in paths if path.stem.lower() in ("data", "dataset")] or paths


def _require_at_most_one(files: list[Path]) -> list[Path]:
    if len(files) > 1:
        raise InputError(f"both {files[0]} and {files[1]} hold labels; give the one to read")
    return files


def _group_documents(files: list[Path], detect_format: Callable[[Path], str | None]) -> Iterator[LabelSource]:
    files_by_format: dict[str, list[Path]] = {}
    for path in files:
        name = detect_format(path)
        if name in ("Pascal VOC", "LabelMe"):
            yield LabelSource(name, files)  # all of them, so that a corrupt one is reported and not skipped
        elif name:
            files_by_format.setdefault(name, []).append(path)
    for name, paths in files_by_format.items():
        yield LabelSource(name, [path for path in paths if path.name.startswith("instances_")] or paths)


def _read_head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _read_head_text(path: Path) -> str:
    return _read_head(path).decode("utf-8-sig", "replace").replace("\r", "\n")


def _detect_xml_format(head: bytes) -> str | None:
    root = re.search(rb"<(annotations?)[\s>/]", head)
    return root and _XML_FORMATS[root[1].decode()]


def _detect_json_format(content: bytes, skip_results: bool = False) -> str | None:
    if content[:_HEAD_BYTES].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"["):
        is_label_studio = re.search(rb'"(annotations|completions|annotation_id|original_width)"', content)
        return "Label Studio" if is_label_studio else None
    if skip_results and coco.RESULTS_MARK.encode() in content[:200]:
        return None
    if b'"images"' in content and (b'"file_name"' in content or b'"categories"' in content):
        return "COCO"
    return "LabelMe" if b'"shapes"' in content else None


def _detect_parsed_json_format(path: Path) -> str | None:
    document = read_json(path)
    if isinstance(document, list):
        return "COCO" if not document or (isinstance(document[0], dict) and "image_id" in document[0]) else None
    return "COCO" if isinstance(document, dict) and "images" in document else None


def _get_first_line(text: str) -> str:
    lines = (line[0].strip() for line in islice(re.finditer(r"\S.*", text), 100))
    return next((line for line in lines if not line.startswith("#")), "")


def _detect_text_format(text: str, suffix: str) -> str:
    first_line = _get_first_line(text)
    if opencv.is_opencv_row(first_line):
        return "OpenCV"
    if has_image_suffix(first_line) and not re.search(r"[,;\t]", first_line):
        return "OpenCV" if suffix in _OPENCV_SUFFIXES else "YOLO"
    if mot.is_mot_table(DelimitedText(text)):
        return "MOTChallenge"
    is_malformed_opencv = suffix in _OPENCV_SUFFIXES and re.search(r"\.[A-Za-z]{3}.* \d", first_line[:1000])
    return "OpenCV" if is_malformed_opencv else "CSV"


def _is_label_table(path: Path) -> bool:
    head = _read_head_text(path)
    try:
        table.parse_header(next(iter(DelimitedText(head)), (0, []))[1])
    except ValueError:
        return False
    return not head.startswith(table.RESULTS_HEADER)
