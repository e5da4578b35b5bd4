"""The synthetic cases as files in the formats of TrackEval and pycocotools."""

import json

import numpy as np

from sitecascade import Detections, open_results
from sitecascade.core.boxes import from_xywh
from tests.metrics.cases import CLASS, FRAME, ID, IGNORE, LEFT, SCORE, generate_case, split_by_frame

FILE_CASES = {
    "MOT15, empty frames": {"seed": 6, "objects": 3, "frames": 120, "image_size": 60},
    "MOT17, distractors and vehicles": {"seed": 3, "objects": 24, "image_size": 400},
    "MOT17, crowded": {"seed": 3, "objects": 48, "image_size": 120},
    "MOT20, distractors and vehicles": {"seed": 4, "objects": 24, "image_size": 400},
    "COCO, crowds and ties": {"seed": 5, "objects": 21, "classes": 3, "ignored": 0.2, "rounded": True},
    "COCO, over 100 boxes per image": {"seed": 9, "objects": 260, "frames": 6, "image_size": 500},
}
_MOT_CLASSES = np.array([1, 1, 1, 1, 2, 3, 6, 7, 8, 9, 12, 1])
_CATEGORY_IDS = (7, 0, 3)


def write_file_case(name, directory):
    """Write the case `name` below `directory`, and return the paths of the labels and of the predictions."""
    truth, predictions, frame_count, _ = generate_case(**FILE_CASES[name])
    directory.mkdir(exist_ok=True)
    if name.startswith("COCO"):
        return _write_coco_files(truth, predictions, frame_count, directory)
    return _write_mot_files(truth, predictions, frame_count, directory, f"{name[:5]}-01")


def _write_mot_files(truth, predictions, frame_count, directory, sequence_name):
    truth_path = directory / "truth" / sequence_name / "gt" / "gt.txt"
    predictions_path = directory / "trackers" / "tracker" / "data" / f"{sequence_name}.txt"
    for path in (truth_path, predictions_path):
        path.parent.mkdir(parents=True)
    info = f"[Sequence]\nname={sequence_name}\nframeRate=25\nseqLength={frame_count}\nimWidth=600\nimHeight=600\n"
    (truth_path.parents[1] / "seqinfo.ini").write_text(info)
    if sequence_name.startswith("MOT15"):
        truth = truth[truth[:, FRAME] % 9 > 1]
        last_columns = np.tile([1, -1, -1, -1], (len(truth), 1))
    else:
        track_index = truth[:, ID].astype(int) % len(_MOT_CLASSES)
        flags = track_index < 4  # the last pedestrian has flag 0
        last_columns = np.column_stack([flags, _MOT_CLASSES[track_index], truth[:, FRAME] % 2])
    np.savetxt(truth_path, np.column_stack([truth[:, :SCORE], last_columns]), "%.6g", ",")
    with open_results(predictions_path) as writer:
        for frame, rows in enumerate(split_by_frame(predictions, frame_count), 1):
            writer.write(Detections(from_xywh(rows[:, LEFT:SCORE]), rows[:, SCORE], None, rows[:, ID]), frame=frame)
    return truth_path, predictions_path


def _write_coco_files(truth, predictions, frame_count, directory):
    image_ids = (3 * np.random.RandomState(0).permutation(frame_count)).tolist()
    truth[truth[:, CLASS] == 2, IGNORE] = 1  # a category of only crowds
    document = {
        "info": {},
        "images": [{"id": image_id, "file_name": f"{image_id}.jpg"} for image_id in image_ids],
        "categories": [{"id": category_id, "name": f"class {category_id}"} for category_id in _CATEGORY_IDS],
        "annotations": [
            {"id": number, "image_id": image_ids[int(row[FRAME]) - 1], "category_id": _CATEGORY_IDS[int(row[CLASS])]}
            | {"bbox": row[LEFT:SCORE], "area": 1, "iscrowd": int(row[IGNORE])}
            for number, row in enumerate(truth.tolist(), 1)
        ],
    }
    (directory / "truth.json").write_text(json.dumps(document))
    with open_results(directory / "results.json", category_ids=_CATEGORY_IDS) as writer:
        for frame, rows in enumerate(split_by_frame(predictions, frame_count), 1):
            detections = Detections(from_xywh(rows[:, LEFT:SCORE]), rows[:, SCORE], rows[:, CLASS])
            writer.write(detections, frame=frame, image_id=image_ids[frame - 1])
    return directory / "truth.json", writer.path
