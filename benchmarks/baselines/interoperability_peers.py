"""Loads our output with another tool. `benchmarks.interoperability` runs this in that tool's environment."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path


def count_datumaro_boxes(path: str, format: str) -> int:
    import datumaro

    dataset = datumaro.Dataset.import_from(path, format)
    boxes = (box for item in dataset for box in item.annotations if box.type == datumaro.AnnotationType.bbox)
    return sum(not box.attributes.get("outside") for box in boxes)


def count_ultralytics_boxes(path: str) -> int:
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.data.utils import check_det_dataset

    config = check_det_dataset(str(Path(path, "data.yaml")), autodownload=False)
    directories = {config[split] for split in ("train", "val", "test") if config.get(split)}
    datasets = (YOLODataset(one, data=config, augment=False) for one in directories if any(Path(one).iterdir()))
    return sum(len(labels["bboxes"]) for dataset in datasets for labels in dataset.labels)


def count_pycocotools_boxes(path: str) -> int:
    from pycocotools.coco import COCO

    return sum(len(COCO(file).getAnnIds()) for file in Path(path).glob("annotations/*.json"))


def compute_pycocotools_ap50(truth: str, results: str) -> float:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    labels = COCO(truth)
    evaluation = COCOeval(labels, labels.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return float(evaluation.stats[1])


def compute_trackeval_mota(sequence: str, tracks: str) -> float:
    """`tracks` is `TRACKERS/NAME/data/SEQUENCE.txt`."""
    from trackeval.datasets import MotChallenge2DBox
    from trackeval.metrics import CLEAR

    name = Path(sequence).name
    tracker = Path(tracks).parents[1]
    config = {"GT_FOLDER": str(Path(sequence).parent), "TRACKERS_FOLDER": str(tracker.parent)}
    dataset = MotChallenge2DBox(config | {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {name: None}})
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(tracker.name, name), "pedestrian")
    return float(CLEAR().eval_sequence(data)["MOTA"])


def main() -> None:
    results = []
    with redirect_stdout(sys.stderr):
        for function_name, *arguments in json.loads(sys.argv[1]):
            try:
                results.append(globals()[function_name](*arguments))
            except Exception as error:
                results.append(f"{type(error).__name__}: {error.__cause__ or error}"[:200])
    print(json.dumps(results))


if __name__ == "__main__":
    main()
