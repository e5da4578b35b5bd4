"""The contribution of each part of the default detector. One is switched off at a time, on validation data only.

A training parameter needs new models. A step of the scoring chain is switched off in the default models.
"""

import statistics
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

from benchmarks.accuracy import suite
from benchmarks.support import datasets
from benchmarks.support.common import print_table
from benchmarks.support.models import add_training_arguments, run_over_seeds
from benchmarks.support.rows import Figure, Options, create_row_parser
from sitecascade.cascade.inference.config import InferenceConfig
from sitecascade.cascade.inference.scoring import ScoringConfig
from sitecascade.pipeline.video_detector import CascadeVideoDetector

PARAMETER_CHANGES: dict[str, dict[str, Any]] = {
    "default": {},
    "channels": {"channels": "hsv"},
    "boosting": {"boosting": "discrete", "depth": 1},
    "depth": {"depth": 1},
    "mining_rounds": {"mining_rounds": 0},
    "turns": {"turns": "none"},
    "paste": {"paste": False},
    "motion": {"motion": False},
    "perspective": {"perspective": False},
    "refine": {"refine": False},
}
SCORING_CHANGES: dict[str, dict[str, Any]] = {
    "appearance-blend": {"appearance_weight": 0.0},
    "size-penalty": {"max_size_penalty_logit": 0.0},
    "containment-penalty": {"containment_penalties": ()},
    "clutter-penalty": {"clutter_penalty_logit": 0.0},
    "confidence-smoothing": {"confidence_rise_seconds": 0.0, "confidence_fall_seconds": 0.0},
}
SETS = [*datasets.TIME_LAPSE_LENGTHS, *datasets.VIDEO_LENGTHS]


def measure_change(change: str, set_name: str, options: Options) -> list[Figure]:
    settings = [*options.set, *PARAMETER_CHANGES.get(change, {}).items()]
    config = InferenceConfig(scoring=replace(ScoringConfig(), **SCORING_CHANGES.get(change, {})))
    with mock.patch("sitecascade.pipeline.pipeline.CascadeVideoDetector", partial(CascadeVideoDetector, config=config)):
        return suite.ROWS[set_name](Options(**vars(options) | {"set": settings, "validation": True}))


def main() -> None:
    parser = create_row_parser(__doc__, [*PARAMETER_CHANGES, *SCORING_CHANGES])
    add_training_arguments(parser, validation=False)
    set_names = [name for name in suite.ROWS if name not in suite.detectors.ROWS]
    parser.add_argument("--sets", nargs="+", choices=set_names, default=SETS, metavar="SET")
    options = parser.parse_args()
    runs = {
        f"{change} on {name}": partial(measure_change, change, name) for change in options.only for name in options.sets
    }
    results = run_over_seeds(runs, options)
    rows = []
    for change in options.only:
        values = [results[f"{change} on {name}"][0].value for name in options.sets]
        rows.append([change, *values, statistics.mean(values)])
    print("The first figure of each set, which on video and time-lapse is the AP.\n")
    print_table(["switched off", *options.sets, "mean"], rows)


if __name__ == "__main__":
    main()
