"""pycocotools and TrackEval on the generated cases. `benchmarks.metrics` runs this in the peers' environment."""

import json
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

from tests.metrics.cases import CLASS, FRAME, ID, IGNORE, LEFT, SCORE, generate_case, split_by_frame


def build_coco_set(rows: np.ndarray, frames: int) -> COCO:
    data = COCO()
    data.dataset = {
        "images": [{"id": number} for number in range(1, frames + 1)],
        "categories": [{"id": int(index)} for index in np.unique(rows[:, CLASS])],
        "annotations": [
            {"id": number, "image_id": int(row[FRAME]), "category_id": int(row[CLASS]), "bbox": row[LEFT:SCORE]}
            | {"area": 1, "score": row[SCORE], "iscrowd": int(row[IGNORE])}
            for number, row in enumerate(rows.tolist(), 1)
        ],
    }
    data.createIndex()
    return data


def compute_coco_scores(truth: np.ndarray, predictions: np.ndarray, frames: int, iou: float) -> dict[str, float]:
    """One range of areas and no cap on boxes, which is also its fastest setting."""
    evaluation = COCOeval(build_coco_set(truth, frames), build_coco_set(predictions, frames), "bbox")
    params = evaluation.params
    params.maxDets, params.areaRng, params.areaRngLbl = [10**6], [[0, 1e10]], ["all"]
    params.iouThrs = np.append(params.iouThrs, iou)
    params.recThrs, levels = np.unique(np.append(params.recThrs, np.arange(11) / 10), return_inverse=True)
    evaluation.evaluate()
    evaluation.accumulate()
    coco, voc = np.split(evaluation.eval["precision"][:, levels], [101], axis=1)
    images = [image for image in evaluation.evalImgs if image]
    is_matched = np.concatenate([image["dtMatches"][-1][~image["dtIgnore"][-1].astype(bool)] > 0 for image in images])
    means = {"ap": coco[10], "ap_voc": voc[10], "ap50": coco[0], "ap75": coco[5], "ap_coco": coco[:10]}
    return {name: values.mean() for name, values in means.items()} | {
        "tp": int(is_matched.sum()),
        "fp": int(np.sum(~is_matched)),
    }


def preprocess_sequence(truth: np.ndarray, predictions: np.ndarray, frames: int) -> dict:
    """One class through TrackEval's own MOTChallenge preprocessing, with ignored boxes as its distractors."""
    reader = MotChallenge2DBox.__new__(MotChallenge2DBox)
    reader.class_name_to_class_id = {"pedestrian": 1} | dict.fromkeys(
        ["person_on_vehicle", "static_person", "distractor", "reflection"], 8
    )
    reader.valid_class_numbers, reader.benchmark, reader.do_preproc = [1, 8], "MOT17", True
    raw = {"num_timesteps": frames, "seq": "case"}
    for role, rows in (("gt", truth), ("tracker", predictions)):
        parts = split_by_frame(rows, frames)
        raw[f"{role}_ids"] = [part[:, ID].astype(int) for part in parts]
        raw[f"{role}_dets"] = [part[:, LEFT:SCORE] for part in parts]
        raw[f"{role}_classes"] = [np.where(part[:, IGNORE], 8, 1) for part in parts]
    raw["gt_extras"] = [{"zero_marked": classes == 1} for classes in raw["gt_classes"]]
    raw["tracker_confidences"] = [part[:, SCORE] for part in split_by_frame(predictions, frames)]
    raw["similarity_scores"] = list(
        map(reader._calculate_similarities, raw["gt_dets"], raw["tracker_dets"], strict=False)
    )
    return reader.get_preprocessed_seq_data(raw, "pedestrian")


def compute_trackeval_scores(truth: np.ndarray, predictions: np.ndarray, frames: int, iou: float) -> dict[str, float]:
    classes = {
        c: preprocess_sequence(truth[truth[:, CLASS] == c], predictions[predictions[:, CLASS] == c], frames)
        for c in {*truth[:, CLASS]}
    }
    results = {}
    for metric in (CLEAR({"THRESHOLD": iou}), Identity({"THRESHOLD": iou}), HOTA()):
        results |= metric.combine_classes_det_averaged({c: metric.eval_sequence(data) for c, data in classes.items()})
    scores = {name.lower(): np.mean(results[name]) for name in ("MOTA", "MOTP", "IDF1", "HOTA", "DetA", "AssA")}
    return scores | {"id_switches": int(results["IDSW"])}


def score_coco_files(truth: Path, predictions: Path) -> dict[str, float]:
    labels = COCO(str(truth))
    evaluation = COCOeval(labels, labels.loadRes(str(predictions)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return dict(zip(("ap_coco", "ap50", "ap75"), evaluation.stats, strict=False))


def score_mot_files(truth: Path, predictions: Path) -> dict[str, float]:
    sequence_name = predictions.stem
    tracker_directory = predictions.parents[1]
    config = {
        "GT_FOLDER": str(truth.parents[2]),
        "TRACKERS_FOLDER": str(tracker_directory.parent),
        "BENCHMARK": sequence_name[:5],
        "SKIP_SPLIT_FOL": True,
        "SEQ_INFO": {sequence_name: None},
    }
    reader = MotChallenge2DBox(config)
    data = reader.get_preprocessed_seq_data(
        reader.get_raw_seq_data(tracker_directory.name, sequence_name), "pedestrian"
    )
    results = CLEAR().eval_sequence(data) | Identity().eval_sequence(data) | HOTA().eval_sequence(data)
    return {name.lower(): np.mean(results[name]) for name in ("MOTA", "MOTP", "IDF1", "HOTA")}


def main() -> None:
    if sys.argv[1] == "--files":
        with redirect_stdout(None):
            file_scores = {
                name: (score_coco_files if paths[0].endswith(".json") else score_mot_files)(*map(Path, paths))
                for name, paths in json.loads(sys.argv[2]).items()
            }
        print(json.dumps(file_scores))
        return
    results = {}
    with redirect_stdout(None):
        for name, settings in json.loads(sys.argv[1]).items():
            case, scores, seconds = generate_case(**settings), {}, []
            for peer in (compute_coco_scores, compute_trackeval_scores):
                start = time.perf_counter()
                scores |= peer(*case)
                seconds.append(time.perf_counter() - start)
            results[name] = {"scores": scores, "seconds": seconds}
    print(json.dumps(results))


if __name__ == "__main__":
    main()
