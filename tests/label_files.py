"""One small set, written literally in every label format."""

import json

import cv2
import numpy as np

SIZE = (200, 100)
BOXES = {"a": [("worker", 10, 20, 50, 80), ("truck", 100, 10, 180, 60)], "b": [("worker", 20, 30, 40, 70)], "c": []}

VOC_OBJECT = (
    "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox></object>\n"
)
CVAT_BOX = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'
CVAT_LABELS = "<labels><label><name>worker</name></label><label><name>truck</name></label></labels>"


def write(directory, files):
    """Write text, bytes or JSON by relative path; `None` stands for an image."""
    for name, content in files.items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            content = encode_image(path.suffix)
        elif not isinstance(content, str | bytes):
            content = json.dumps(content, indent=1)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return directory


def encode_image(suffix=".png", size=SIZE, level=90):
    return cv2.imencode(suffix.lower(), np.full((*size[::-1], 3), level, np.uint8))[1].tobytes()


def get_boxes(data):
    """Class and corners of each sample's boxes, by the stem of its name or its frame."""
    return {
        sample.frame or sample.name.rpartition("/")[2].rpartition(".")[0]: [
            (data.class_names[class_id], *box)
            for class_id, box in zip(sample.labels.class_id, sample.labels.xyxy.round(2).tolist(), strict=True)
        ]
        for sample in data
    }


def format_voc_file(name, body="", size=SIZE):
    sizes = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n<filename>{name}</filename>\n{sizes}\n{body}</annotation>\n"


def create_coco_document(annotations, names=("a.jpg",), categories=((1, "worker"),)):
    return {
        "images": [{"id": i, "file_name": name, "width": 200, "height": 100} for i, name in enumerate(names)],
        "categories": [{"id": i, "name": name} for i, name in categories],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4]} | extra for extra in annotations],
    }


def create_studio_task(name, *values, **annotation):
    results = [{"original_width": 200, "original_height": 100, "value": value} for value in values]
    return {"data": {"image": name}, "annotations": [{"result": results, **annotation}]}


def format_cvat_video(tracks, stop=9, start=0, step=""):
    job = f"<start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame><frame_filter>{step}</frame_filter>"
    size = "<original_size><width>200</width><height>100</height></original_size>"
    meta = f"<meta><job><mode>interpolation</mode>{job}{CVAT_LABELS}</job>{size}</meta>"
    return f"<annotations>\n{meta}\n{tracks}</annotations>\n"


def format_cvat_track(*keys, track_id=0):
    box = '<box frame="{}" outside="{}" xtl="{}" ytl="0" xbr="150" ybr="10"/>\n'
    return f'<track id="{track_id}" label="worker">\n{"".join(box.format(*key) for key in keys)}</track>\n'


def _format_rows(template, convert):
    return {name: "".join(template.format(*convert(*box)) for box in boxes) for name, boxes in BOXES.items()}


_IMAGES = {f"{name}.jpg": None for name in BOXES}
_YOLO = {"a.txt": "0 0.15 0.5 0.2 0.6\n1 0.7 0.35 0.4 0.5\n", "b.txt": "0 0.15 0.5 0.1 0.4\n"}
_CVAT = "".join(
    f'<image name="{name}.jpg" width="200" height="100">\n{rows}</image>\n'
    for name, rows in _format_rows(CVAT_BOX, lambda *box: box).items()
)
_COCO = [
    {"bbox": [10, 20, 40, 60]},
    {"bbox": [100, 10, 80, 50], "category_id": 7},
    {"bbox": [20, 30, 20, 40], "image_id": 1},
]

STILL_SETS = {
    "coco": _IMAGES | {"set.json": create_coco_document(_COCO, _IMAGES, ((1, "worker"), (7, "truck")))},
    "ultralytics": {f"images/train/{name}": None for name in _IMAGES}
    | {f"labels/train/{name}": rows for name, rows in _YOLO.items()}
    | {"data.yaml": "train: images/train\nnames:\n  0: worker\n  1: truck\n"},
    "darknet": {f"obj/{name}": content for name, content in (_IMAGES | _YOLO).items()}
    | {
        "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n",
        "obj.names": "worker\ntruck\n",
        "train.txt": "data/obj/a.jpg\ndata/obj/b.jpg\ndata/obj/c.jpg\n",
    },
    "labelimg": _IMAGES | _YOLO | {"classes.txt": "worker\ntruck\n"},
    "voc": {f"JPEGImages/{name}": None for name in _IMAGES}
    | {
        f"Annotations/{name}.xml": format_voc_file(f"{name}.jpg", rows)
        for name, rows in _format_rows(VOC_OBJECT, lambda label, x, y, *rest: (label, x + 1, y + 1, *rest)).items()
    },
    "cvat": _IMAGES
    | {"annotations.xml": f"<annotations>\n<meta><job>{CVAT_LABELS}</job></meta>\n{_CVAT}</annotations>\n"},
    "labelme": _IMAGES
    | {
        f"{name}.json": {
            "shapes": [{"label": label, "points": [box[:2], box[2:]]} for label, *box in boxes],
            "imagePath": f"{name}.jpg",
        }
        for name, boxes in BOXES.items()
    },
    "label studio": _IMAGES
    | {
        "export.json": [
            create_studio_task(
                f"/data/upload/3/0a1b2c3d-{name}.jpg",
                *(
                    {
                        "x": left / 2,
                        "y": top,
                        "width": (right - left) / 2,
                        "height": bottom - top,
                        "rectanglelabels": [label],
                    }
                    for label, left, top, right, bottom in boxes
                ),
            )
            for name, boxes in BOXES.items()
        ]
    },
    "csv": _IMAGES
    | {
        "labels.csv": "filename,class,xmin,ymin,xmax,ymax\n"
        "a.jpg,worker,10,20,50,80\na.jpg,truck,100,10,180,60\nb.jpg,worker,20,30,40,70\nc.jpg,,,,,\n"
    },
    "opencv": _IMAGES | {"info.dat": "a.jpg 2  10 20 40 60 100 10 80 50\nb.jpg 1 20 30 20 40\n", "bg.txt": "c.jpg\n"},
}

VIDEO_SETS = {
    "mot": {
        "gt/gt.txt": "1,1,11,21,40,60,1,1,1\n1,2,101,11,80,50,0,2,1\n3,1,21,31,20,40,1,1,1\n",
        "gt/labels.txt": "worker\ntruck\n",
        "seqinfo.ini": "[Sequence]\nframeRate=7\nimWidth=200\nimHeight=100\nemptyFrames=2\n",
    },
    "cvat video": {"annotations.xml": format_cvat_video(format_cvat_track((0, 0, 10), (4, 0, 50), (6, 1, 50)))},
}
