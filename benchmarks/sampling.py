"""Do the frames that `sample` selects train a better detector than evenly spaced ones?

Both come from the first third of each video; the second third is scored, as the median of three seeds.
"""

import statistics

from benchmarks.support.common import create_argument_parser, print_skipped, print_table
from sitecascade.cascade.detector import CascadeDetector
from sitecascade.core.dataset import Dataset
from sitecascade.evaluation.evaluate import evaluate
from sitecascade.io.datasets import load_dataset
from sitecascade.labelling.frame_sampling import sample_frames

VIDEOS = {"pets": (7, 0.5), "caviar-corridor": (None, 0.5), "stanford-drone": (None, 0.25)}


def compute_median_ap(labelled: Dataset, validation: Dataset, iou: float, seed_count: int) -> float:
    detectors = (CascadeDetector(random_state=seed).fit(labelled) for seed in range(seed_count))
    return statistics.median(evaluate(detector, validation, iou).ap for detector in detectors)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--count", type=int, default=8, help="frames to label")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=VIDEOS, default=list(VIDEOS))
    arguments = parser.parse_args()
    rows = []
    for name in arguments.only:
        if not (arguments.data / name).is_dir():
            print_skipped(name, "not in the data directory")
            continue
        fps, iou = VIDEOS[name]
        data = load_dataset(arguments.data / name, fps=fps).as_one_class()
        third, count = (data[-1].frame or 0) // 3, arguments.count
        assert data.video
        sampled = {sample.frame for sample in sample_frames(data.video, count, frames=(1, third))}
        even = {round((index + 0.5) * third / count) for index in range(count)}
        row: list[object] = [name, iou]
        for frames in (even, sampled):
            labelled = data[[index for index, sample in enumerate(data) if sample.frame in frames]]
            boxes = sum(len(sample.labels) for sample in labelled)
            row += [boxes, compute_median_ap(labelled, data.between(third + 1, 2 * third), iou, arguments.seeds)]
        rows.append(row)
    print_table(["video", "IoU", "even: boxes", "AP", "sample: boxes", "AP"], rows)


if __name__ == "__main__":
    main()
