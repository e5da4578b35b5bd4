"""AP50 and detector calls of each slicing method, with YOLOX-Nano on the large, small and diverse sets."""

import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.baselines.slicing_peers import PersonDetector, get_peer_interpreter
from benchmarks.support.common import create_argument_parser, print_table, run_peer
from benchmarks.support.slicing_sets import build_sets
from sitecascade import Dataset, Detections
from sitecascade.metrics import score
from sitecascade.slicing.sliced import SlicedDetector
from sitecascade.slicing.two_pass import TwoPassDetector


def format_cell(truth: Dataset, predictions: list[Detections], calls: int) -> str:
    samples = [replace(sample, labels=boxes) for sample, boxes in zip(truth, predictions, strict=True)]
    return f"{score(truth, replace(truth, samples=samples)).ap50:.3f} ({calls / len(truth):.1f})"


def measure_own_methods(data: Path, sets: dict[str, Dataset]) -> list[list[str]]:
    people = PersonDetector(data)
    paper = TwoPassDetector.from_preset("paper", people)
    methods = {
        "no slicing": people,
        "fixed 3x2, the slicing paper's merging": SlicedDetector(people, merger=paper.merger),
        "fixed 3x2, our merging": SlicedDetector(people),
        "the slicing paper's two passes": paper,
        "**`TwoPassDetector`**": TwoPassDetector(people),
    }
    rows = []
    for name, method in methods.items():
        rows.append([name])
        for truth in sets.values():
            people.calls = 0
            predictions = [method(image) for _, image in truth.images()]
            rows[-1].append(format_cell(truth, predictions, people.calls))
    return rows


def measure_peers(data: Path, sets: dict[str, Dataset]) -> list[list[str]]:
    if (python := get_peer_interpreter()) is None:
        return []
    paths = [sample.path for truth in sets.values() for sample in truth]
    rows = []
    for name, by_path in run_peer(python, "benchmarks.baselines.slicing_peers", "predictions", data, *paths).items():
        rows.append([name])
        for truth in sets.values():
            xyxy, confidence, calls = zip(*(by_path[str(sample.path)] for sample in truth), strict=True)
            rows[-1].append(format_cell(truth, list(map(Detections, xyxy, confidence, strict=False)), sum(calls)))
    return rows


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--tune", action="store_true", help="use the training images, for choosing settings")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        sets = build_sets(options.data, Path(directory), options.tune)
        rows = measure_own_methods(options.data, sets) + ([] if options.no_peers else measure_peers(options.data, sets))
    print_table(["AP50 (detector calls per image)", *sets], rows)


if __name__ == "__main__":
    main()
