"""Writers of the image formats: COCO, YOLO and Pascal VOC."""

import json
from collections import defaultdict
from itertools import groupby
from typing import Any

from sitecascade.core.errors import InputError
from sitecascade.io.labels.coco import COMPLETE_LABELS_MARK
from sitecascade.io.labels.export_items import (
    XML_DECLARATION,
    Box,
    ExportItem,
    ExportSet,
    TextFiles,
    escape_xml,
    format_number,
    join_lines,
    list_attributes,
    warn_if_any,
)
from sitecascade.io.labels.voc import LABEL_MAP_FILE


def format_coco(export: ExportSet, with_splits: bool = True) -> str:
    """One COCO document. Frame numbers are written as `frame`, and identities as `track_id`."""
    image_ids = [item.sample.image_id for item in export.items]
    if None in image_ids or len(set(image_ids)) < len(image_ids):
        image_ids = list(range(1, len(image_ids) + 1))
    category_ids = export.category_ids or range(1, len(export.class_names) + 1)
    images: list[str] = []
    annotations: list[str] = []
    for image_id, item in zip(image_ids, export.items, strict=True):
        width, height = item.size
        image: dict[str, Any] = {"id": image_id, "file_name": item.name, "width": int(width), "height": int(height)}
        if item.sample.frame:
            image["frame"] = int(item.sample.frame)
        if item.split and with_splits:
            image["split"] = item.split
        images.append(json.dumps(image))
        image_id_text = json.dumps(image_id)
        has_scores = (item.sample.labels.confidence != 1).any()
        for (left, top, right, bottom), class_id, confidence, track_id, ignore in item.iterate_boxes():
            extra = f', "score": {confidence:.6g}' if has_scores else ""
            extra += f', "track_id": {track_id}' if track_id >= 0 else ""
            annotations.append(
                f'{{"id": {len(annotations) + 1}, "image_id": {image_id_text}, '
                f'"category_id": {category_ids[class_id]}, '
                f'"bbox": [{left:.3f}, {top:.3f}, {right - left:.3f}, {bottom - top:.3f}], "segmentation": [], '
                f'"area": {(right - left) * (bottom - top):.3f}, "iscrowd": {ignore:d}{extra}}}'
            )
    categories = [
        json.dumps({"id": category_id, "name": name})
        for category_id, name in zip(category_ids, export.class_names, strict=True)
    ]
    info = json.dumps({"description": COMPLETE_LABELS_MARK} if export.is_labelled else {})
    sections = {"categories": categories, "images": images, "annotations": annotations}
    return (
        f'{{"info": {info}' + "".join(f',\n"{key}": [\n{",\n".join(rows)}\n]' for key, rows in sections.items()) + "}\n"
    )


def format_coco_directory(export: ExportSet) -> TextFiles:
    """COCO's own layout, which importers require: `annotations/instances_SPLIT.json` beside `images/`."""
    items_by_split = {split: list(items) for split, items in groupby(export.items, lambda item: item.split)}
    return {"images/": ""} | {
        f"annotations/instances_{split or 'default'}.json": format_coco(export._replace(items=items), with_splits=False)
        for split, items in (items_by_split or {"": []}).items()
    }


def format_yolo_directory(export: ExportSet) -> TextFiles:
    """Ultralytics' layout. Boxes are clipped, since its trainer rejects an image with a box that extends beyond it."""
    files = {}
    clipped_count = 0
    outside_count = 0
    for item in export.items:
        width, height = item.size
        rows = []
        for box in item.iterate_boxes():
            if not width:
                raise InputError(f"YOLO needs the size of {item.sample.name}, which the labels lack; add the images")
            if box.ignore:
                continue
            left, top, right, bottom = box.xyxy
            clipped = left, top, right, bottom = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
            if right <= left or bottom <= top:
                outside_count += 1
                continue
            clipped_count += max(abs(new - old) for new, old in zip(clipped, box.xyxy, strict=True)) > 0.5
            x, y = (left + right) / 2 / width, (top + bottom) / 2 / height
            rows.append(f"{box.class_id} {x:.7f} {y:.7f} {(right - left) / width:.7f} {(bottom - top) / height:.7f}\n")
        files[f"labels/{item.split_prefix}{item.stem}.txt"] = "".join(rows)
    labels = [item.sample.labels for item in export.items]
    consequence = "are filled with grey in the images" if export.has_images else "would be trained as background"
    warn_if_any(
        sum(one.column("ignore").sum() for one in labels), f"YOLO has no ignore flag, so ignore regions {consequence}"
    )
    warn_if_any(clipped_count, "boxes that extend beyond their image are clipped")
    warn_if_any(outside_count, "boxes with no area inside their image are left out")
    warn_if_any(sum(one.tracker_id is not None for one in labels), "YOLO has no track ids, so images lose theirs")
    return files | _format_yolo_config(export)


def _format_yolo_config(export: ExportSet) -> TextFiles:
    directories = {item.split: f"images/{item.split}" for item in export.items if item.split} or {"train": "images"}
    lines = [f"{split}: {directory}" for split, directory in directories.items()]
    files = {"classes.txt": join_lines(export.class_names)}
    if "train" not in directories:
        lines.append("train: images/train  # empty, but Ultralytics requires the entry")
        files["images/train/"] = ""
    if "val" not in directories:
        directory = directories.get("train") or next(iter(directories.values()))
        lines.append(f"val: {directory}  # there is no val split, but Ultralytics requires the entry")
    classes = [f"  {number}: {json.dumps(name, ensure_ascii=False)}" for number, name in enumerate(export.class_names)]
    return files | {"data.yaml": join_lines([*lines, f"nc: {len(classes)}", "names:", *classes])}


def format_voc_directory(export: ExportSet) -> TextFiles:
    """A VOC file per image and a list per split. Track ids and confidences are attributes, as in CVAT's exports."""
    names = export.class_names
    files = {"classes.txt": join_lines(names)}
    # Without one of these, Datumaro accepts only the 20 classes of the VOC challenge.
    if any(":" in name or name.startswith("#") for name in names):
        files["dataset_meta.json"] = json.dumps({"labels": list(names)})
    else:
        files[LABEL_MAP_FILE] = join_lines(f"{name}:::" for name in dict.fromkeys(["background", *names]))
    escaped_names = list(map(escape_xml, names))
    stems_by_split = defaultdict(list)
    for item in export.items:
        files[f"Annotations/{item.stem}.xml"] = _format_voc_image(item, escaped_names)
        stems_by_split[item.split or "default"].append(item.stem)
    return files | {f"ImageSets/Main/{split}.txt": join_lines(stems) for split, stems in stems_by_split.items()}


def _format_voc_image(item: ExportItem, escaped_names: list[str]) -> str:
    width, height = item.size
    objects = "".join(_format_voc_object(box, escaped_names[box.class_id]) for box in item.iterate_boxes())
    return (
        f"{XML_DECLARATION}<annotation>\n  <folder>JPEGImages</folder>\n"
        f"  <filename>{escape_xml(item.name)}</filename>\n"
        f"  <size><width>{width}</width><height>{height}</height><depth>3</depth></size>\n{objects}</annotation>\n"
    )


def _format_voc_object(box: Box, escaped_name: str) -> str:
    left, top, right, bottom = box.xyxy
    attributes = "".join(
        f"<attribute><name>{name}</name><value>{value}</value></attribute>"
        for name, value in list_attributes(box, "track_id", "score")
    )
    return (
        f"  <object>\n    <name>{escaped_name}</name>\n    <pose>Unspecified</pose>\n"
        f"    <truncated>0</truncated>\n    <difficult>{box.ignore:d}</difficult>\n"
        f"    <bndbox><xmin>{format_number(left + 1)}</xmin><ymin>{format_number(top + 1)}</ymin>"
        f"<xmax>{format_number(right)}</xmax><ymax>{format_number(bottom)}</ymax></bndbox>\n"
        + (f"    <attributes>{attributes}</attributes>\n" if attributes else "")
        + "  </object>\n"
    )
