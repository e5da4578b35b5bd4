"""Held-out AP50 of each architecture on its published backbone, and of FSSD512 on construction vehicles."""

from pathlib import Path

from benchmarks.neural_runs import (
    create_parser,
    format_training_cost,
    get_trained_network,
    load_nwpu,
    load_pets,
    load_vehicles,
    to_image_dataset,
)
from benchmarks.support.common import print_table
from sitecascade.evaluation.evaluate import evaluate
from sitecascade.neural.devices import choose_device, use_mixed_precision

TEST_SETS = {
    "nwpu-ssd512-vgg16": lambda data: load_nwpu(data, "val"),
    "nwpu-fssd512-vgg16": lambda data: load_nwpu(data, "val"),
    "pets-yolov3-darknet53": lambda data: to_image_dataset(load_pets(data, 531, 795, every=5)),
    "vehicles-fssd512-resnet18": lambda data: load_vehicles(data, "test"),
}


def evaluate_run(name: str, data: Path, models: Path) -> list[object]:
    detector = get_trained_network(name, data, models)
    with use_mixed_precision(choose_device(None)):
        scores = evaluate(detector, TEST_SETS[name](data))
    classes = [f"{label} {part.ap50:.3f} ({part.objects})" for label, part in scores.per_class.items() if part.objects]
    return [name, *format_training_cost(name, models), scores.ap50, ", ".join(classes)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--runs", nargs="+", choices=TEST_SETS, default=list(TEST_SETS), metavar="NAME")
    options = parser.parse_args()
    rows = [evaluate_run(name, options.data, options.models) for name in options.runs]
    print_table(["run", "crops", "CPU minutes", "mAP50", "AP50 by class (objects)"], rows)


if __name__ == "__main__":
    main()
