"""The slicing paper's table on NWPU VHR-10: FSSD512 and SSD512 with no slicing, 3x2 tiles and two passes.

Both networks are on ResNet-18, with the same budget, and were trained on whole images and on 3x2 tiles.
"""

from collections.abc import Iterator

from benchmarks.neural_runs import (
    NWPU_CLASSES,
    CachingDetector,
    create_parser,
    format_training_cost,
    get_trained_network,
    load_nwpu,
)
from benchmarks.support.common import print_table
from sitecascade.core.detector import Detector
from sitecascade.evaluation.evaluate import evaluate
from sitecascade.neural.devices import choose_device, use_mixed_precision
from sitecascade.slicing.sliced import SlicedDetector
from sitecascade.slicing.two_pass import TwoPassDetector

RUNS = {"FSSD512": "nwpu-fssd512-resnet18", "SSD512": "nwpu-ssd512-resnet18"}


def build_methods(networks: dict[str, CachingDetector]) -> Iterator[tuple[str, str, Detector]]:
    for name, network in networks.items():
        paper = TwoPassDetector.from_preset("paper", network)
        yield name, "no slicing", network
        yield name, "3x2, as in the slicing paper", SlicedDetector(network, (3, 2), merger=paper.merger)
        yield name, "two passes, as in the slicing paper", paper
        if name == "FSSD512":
            by_ssd = TwoPassDetector.from_preset("paper", network, first_detector=networks["SSD512"])
            yield name, "the same, SSD512 first", by_ssd
            yield name, "`TwoPassDetector(rec_coeff=5)`", TwoPassDetector(network, rec_coeff=5)
        yield name, "`--tiles 3x2`", SlicedDetector(network, (3, 2))
        yield name, "`--tiles auto`", TwoPassDetector(network)


def main() -> None:
    options = create_parser(__doc__).parse_args()
    networks = {
        name: CachingDetector.from_detector(get_trained_network(run, options.data, options.models))
        for name, run in RUNS.items()
    }
    print_table(
        ["network", "crops", "CPU minutes"],
        [[name, *format_training_cost(run, options.models)] for name, run in RUNS.items()],
    )
    test = load_nwpu(options.data, "val")
    rows = []
    for name, method, detector in build_methods(networks):
        with use_mixed_precision(choose_device(None)):
            scores = evaluate(detector, test)
        calls = sum(len(network.calls) for network in networks.values()) / len(test)
        for network in networks.values():
            network.calls.clear()
        by_class = [scores.per_class[label].ap50 for label in NWPU_CLASSES]
        by_size = [part.ap_voc for part in scores.per_size.values()]
        rows.append([name, method, scores.ap50, *by_class, scores.ap_voc, *by_size, scores.accuracy, f"{calls:.1f}"])
    groups = [f"{group} ({part.images})" for group, part in scores.per_size.items()]
    print_table(["network", "method", "mAP50", *NWPU_CLASSES, "11-point mAP", *groups, "accuracy", "calls"], rows)


if __name__ == "__main__":
    main()
