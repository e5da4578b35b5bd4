"""A search of 21 candidates on each fixed camera: its cost in single fits, and its choice on the test frames.

Each video is cut into thirds for training, validation and testing. Seed noise is the range of the default's test
scores over `--seeds` training runs. CPU times are of one thread.
"""

import time
from pathlib import Path

import numpy as np

import sitecascade as sc
from benchmarks.support import datasets
from benchmarks.support.common import create_argument_parser, print_table
from sitecascade.report.search import search_page
from sitecascade.search.conclusion import format_parameters

GRID = {"min_feature_size": [0.0, 0.1, 0.2], "n_stages": [16, 32, 64, 96, 128, 192, 256]}
NAMES = [*datasets.VIDEO_LENGTHS, *datasets.TIME_LAPSE_LENGTHS]
HEADER = "set", "fit, CPU s", "search, in fits", "choice", "work", "gain", "test, choice", "test, default", "seed noise"


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="SET")
    parser.add_argument("--scoring", choices=("ap", "mota", "idf1", "hota"), default="ap")
    parser.add_argument("--seeds", type=int, default=3, help="fits of the default, for its seed noise")
    parser.add_argument("--reports", type=Path, help="a directory for the report of each search")
    arguments = parser.parse_args()
    rows = [
        measure_search(arguments.data, name, arguments.scoring, arguments.seeds, arguments.reports)
        for name in arguments.only
    ]
    print_table(HEADER, rows)


def measure_search(data: Path, name: str, scoring: str, seed_count: int, reports: Path | None) -> list[object]:
    load_split = datasets.load_video_split if name in datasets.VIDEO_LENGTHS else datasets.load_time_lapse_split
    _, training, validation, iou = load_split(data, name, True)
    (test,) = load_split(data, name, False).scored

    def score_on_test(detector: sc.CascadeDetector) -> float:
        scores = sc.evaluate(detector, test, iou)
        return scores.ap if scoring == "ap" else getattr(scores.tracking, scoring)

    fit_seconds = []  # these fits come first, and their minimum counts, since the first may compile kernels
    default_scores = []
    for seed in range(seed_count):
        start_time = time.process_time()
        default = sc.CascadeDetector(random_state=seed, n_jobs=1).fit(training)
        fit_seconds.append(time.process_time() - start_time)
        default_scores.append(score_on_test(default))
    start_time = time.process_time()
    search = sc.GridSearch(sc.CascadeDetector(), GRID, scoring=scoring, iou=iou, n_jobs=1).fit(training, validation)
    search_seconds = time.process_time() - start_time
    if reports:
        search_page(search, subtitle=name).save(reports / f"{name}.html")
    results = {key: values[search.best_index_] for key, values in search.cv_results_.items()}
    row = [
        name,
        f"{min(fit_seconds):.1f}",
        f"{search_seconds / min(fit_seconds):.1f}",
        "default" if results["is_default"] else format_parameters(search.best_params_),
        f"{results['relative_work']:.0%}",
        float(results["gain"]),
        default_scores[0] if results["is_default"] else score_on_test(search.best_estimator_),
        default_scores[0],
        float(np.ptp(default_scores)) if seed_count > 1 else "-",
    ]
    print(*row, sep=", ", flush=True)
    return row


if __name__ == "__main__":
    main()
