"""Pascal VOC: one XML file per image, with pixels from 1 and inclusive corners. CVAT writes pixels from 0."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from sitecascade.core.boxes import compute_iou
from sitecascade.io.images import read_image
from sitecascade.io.labels.annotation_builder import AnnotationBuilder, ImageStatus
from sitecascade.io.labels.directories import read_list_file
from sitecascade.io.labels.documents import read_xml
from sitecascade.io.labels.shapes import Bounds, compute_bounds, compute_rotated_bounds
from sitecascade.io.labels.values import has_ignore_attribute, parse_flag, parse_integer, parse_number

LABEL_MAP_FILE = "labelmap.txt"

_BACKGROUND_CLASS = "background"
_SAME_OBJECT_IOU = 0.5

_Colour = tuple[int, ...]  # RGB


def read_labels(files: list[Path], builder: AnnotationBuilder) -> None:
    """Read the VOC files among `files`. A `classes.txt` or `labelmap.txt` gives the order of the classes."""
    for path in builder.label_tree.root.glob("classes.txt"):
        with builder.open_source(path):
            for name in read_list_file(path):
                builder.get_class_id(name)
    classes_by_colour: dict[_Colour, str] = {}
    for path in builder.label_tree.root.glob(LABEL_MAP_FILE):
        with builder.open_source(path):
            classes_by_colour = _read_label_map(path)
            for name in classes_by_colour.values():
                builder.get_class_id(name)
    for path in files:
        with builder.open_source(path):
            root = read_xml(path)
            if root.tag == "annotation":
                _read_image(root, classes_by_colour, builder)
    builder.warn_about_images_without_sidecar()


def _read_label_map(path: Path) -> dict[_Colour, str]:
    """The class of each mask colour. Other tools use the same file name for other formats, which are skipped."""
    classes_by_colour = {}
    for index, fields in enumerate(line.split(":") for line in read_list_file(path)):
        if len(fields) == 4 and fields[0] != _BACKGROUND_CLASS:
            colour = tuple(map(parse_integer, fields[1].split(","))) if fields[1] else _get_default_colour(index)
            classes_by_colour[colour] = fields[0]
    return classes_by_colour


def _get_default_colour(index: int) -> _Colour:
    """VOC's palette, which distributes the bits of `index` over the high bits of red, green and blue."""
    return tuple(sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(8)) for channel in range(3))


def _read_image(root: Element, classes_by_colour: dict[_Colour, str], builder: AnnotationBuilder) -> None:
    # CVAT writes through Datumaro, which fills <source> with these placeholders.
    is_cvat = root.findtext("source/annotation") == root.findtext("source/image") == "Unknown"
    if is_cvat:
        builder.properties.is_cvat_export = True
        builder.properties.variant = "CVAT export, pixels from 0"
    size = root.findtext("size/width", "").strip(), root.findtext("size/height", "").strip()
    status = ImageStatus.LISTED if is_cvat else ImageStatus.COMPLETE
    image_index = builder.add_sidecar_image(root.findtext("filename", "").strip(), size, status)
    boxes = []
    for position, element in enumerate(root.iterfind("object"), 1):
        builder.location = f"object {position}"
        attributes = {item.findtext("name"): item.findtext("value") for item in element.iterfind("attributes/*")}
        degrees = parse_number(attributes.get("rotation") or 0)
        boxes.append(compute_rotated_bounds(_read_box(element, 0 if is_cvat else 1), degrees))
        builder.add_box(
            image_index,
            boxes[-1],
            builder.get_class_id(element.findtext("name")),
            confidence=attributes.get("score"),
            track_id=attributes.get("track_id"),
            kind=parse_flag(element.findtext("difficult")) or has_ignore_attribute(attributes),
        )
    builder.location = ""
    if is_cvat and parse_flag(root.findtext("segmented")):
        _read_masks(image_index, np.reshape(boxes, (-1, 4)), classes_by_colour, builder)


def _read_box(element: Element, origin: int) -> Bounds:
    """The object's own box, not that of a nested <part>. `origin` is the coordinate of the first pixel."""
    box = element.find("bndbox")
    if box is None:
        raise KeyError("bndbox")
    values = {child.tag: child.text for child in box}
    left, top, right, bottom = (parse_number(values[name]) for name in ("xmin", "ymin", "xmax", "ymax"))
    # With inclusive corners, a box narrower than a pixel has its corners reversed by less than 1.
    if right - left < -origin or bottom - top < -origin:
        left, top, right, bottom = compute_bounds((left, right), (top, bottom))
    return left - origin, top - origin, right, bottom


def _read_masks(
    image_index: int, boxes: np.ndarray, classes_by_colour: dict[_Colour, str], builder: AnnotationBuilder
) -> None:
    """Add the objects that CVAT has written only into the segmentation images."""
    root = builder.label_tree.root
    paths = [root / directory / f"{builder.file.stem}.png" for directory in ("SegmentationObject", "SegmentationClass")]
    images = [read_image(path) for path in paths if path.is_file()]
    is_readable = len(images) == 2 and images[0].shape == images[1].shape
    instance_ids = images[0].astype(np.int32) @ (1, 1 << 8, 1 << 16) if is_readable else np.zeros(0)
    for instance_id in np.unique(instance_ids[instance_ids > 0]):
        ys, xs = np.nonzero(instance_ids == instance_id)
        xyxy = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], np.float64)
        name = classes_by_colour.get(tuple(images[1][ys[0], xs[0], ::-1].tolist()))
        if name is None:
            is_readable = False
        elif compute_iou(xyxy[None], boxes).max(initial=0) < _SAME_OBJECT_IOU:
            builder.add_box(image_index, xyxy.tolist(), builder.get_class_id(name))
    if not is_readable:
        builder.add_warning(f"the image's masks need {LABEL_MAP_FILE} and both segmentation images, so it is left out")
        builder.records[image_index].status = ImageStatus.UNLABELLED
