"""Agreement of the metrics with pycocotools and TrackEval, and their speed, on synthetic boxes."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.support.common import ROOT, median_seconds, peer_python, pin_to_cores, print_table, run_peer
from sitecascade.io.datasets import load_labels
from sitecascade.metrics import score
from tests.metrics.cases import CASES, build_dataset, generate_case
from tests.metrics.files import FILE_CASES, write_file_case

REFERENCE = ROOT / "tests" / "metrics" / "reference.json"
TIMED_CASE = {"seed": 0, "objects": 60, "frames": 1000, "image_size": 1000}
LARGE_CASES = [
    {"seed": 0, "objects": 18, "frames": 100_000, "image_size": 1000},
    {"seed": 0, "objects": 900, "frames": 2000, "image_size": 3000},
]


def compute_max_difference(settings: dict, expected: dict[str, float]) -> float:
    truth, predictions, frames, iou = generate_case(**settings)
    scores = score(build_dataset(truth, frames), build_dataset(predictions, frames), iou).to_dict()
    return max(abs(scores[name] - value) for name, value in expected.items())


def compare_on_files(python: Path) -> dict[str, dict[str, float]]:
    """Score MOTChallenge and COCO files with each tool's own reader and defaults. Returns the peers' scores."""
    with tempfile.TemporaryDirectory() as directory:
        paths = {name: write_file_case(name, Path(directory) / str(index)) for index, name in enumerate(FILE_CASES)}
        peer_scores = run_peer(python, "benchmarks.baselines.metrics_peers", "--files", json.dumps(paths, default=str))
        rows = []
        for name, (truth, predictions) in paths.items():
            scores = score(load_labels(truth, results=False), load_labels(predictions, results=True)).to_dict()
            rows.append([name, f"{max(abs(scores[key] - value) for key, value in peer_scores[name].items()):.0e}"])
    print_table(["files", "largest difference from the peers"], rows)
    return peer_scores


def time_scoring(settings: dict, repeats: int) -> list[str]:
    truth, predictions, frames, _ = generate_case(**settings)
    data = build_dataset(truth, frames), build_dataset(predictions, frames)
    return [
        f"{len(truth):,}",
        f"{len(predictions):,}",
        f"{frames:,}",
        f"{median_seconds(lambda: score(*data), repeats):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", metavar="DATA_DIRECTORY", help="not needed")
    parser.add_argument("--write", action="store_true", help="store the peers' values for the tests, and time nothing")
    write = parser.parse_args().write
    peer_seconds = [None, None]
    if python := peer_python("metrics", "pycocotools==2.0.11", "trackeval==1.3.0"):
        cases = CASES if write else CASES | {"timed": TIMED_CASE}
        with pin_to_cores():
            peer_results = run_peer(python, "benchmarks.baselines.metrics_peers", json.dumps(cases))
        rows = [
            [name, f"{compute_max_difference(cases[name], result['scores']):.0e}"]
            for name, result in peer_results.items()
        ]
        print_table(["case", "largest difference from the peers"], rows)
        file_scores = compare_on_files(python)
        if write:
            reference = {name: peer_results[name]["scores"] for name in CASES} | file_scores
            REFERENCE.write_text(json.dumps(reference, indent=1) + "\n")
            return
        peer_seconds = [f"{seconds:.2f}" for seconds in peer_results["timed"]["seconds"]]
    rows = [
        [*time_scoring(TIMED_CASE, 5), *peer_seconds],
        *([*time_scoring(case, 1), None, None] for case in LARGE_CASES),
    ]
    print_table(["labels", "predictions", "frames", "all scores (s)", "pycocotools (s)", "TrackEval (s)"], rows)


if __name__ == "__main__":
    main()
