"""The worker paper's study of 210 candidates, and its cost against fitting them one by one.

With a data directory, it trains on the first third of a real video and validates on the second. Without one, it uses
a synthetic site, which is too easy to separate good candidates.
"""

import argparse
import random
import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import sitecascade as sc
from benchmarks.support.common import print_table
from benchmarks.support.datasets import VIDEO_LENGTHS, Split, load_video_split
from sitecascade.report.search import search_page
from sitecascade.search.candidates import PAPER_GRID
from sitecascade.search.summary import build_candidate_table

SITE_SECONDS = 20
PATCH_METRICS = "test_tpr", "train_accuracy", "test_accuracy", "trees_per_window"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument("--video", choices=VIDEO_LENGTHS, default="pets", help="the video of DATA_DIRECTORY")
    parser.add_argument("--site", type=Path, help=f"the output of `synth --scene gravel --seconds {SITE_SECONDS}`")
    parser.add_argument("--keep", type=Path, help="a new directory for the results and the report")
    parser.add_argument("--sample", type=int, default=8, help="the number of random candidates to fit separately")
    parser.add_argument("--pipeline", action="store_true", help="also score those on every validation frame")
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists, and a resumed search would appear too fast")
    with TemporaryDirectory() as temporary:
        if arguments.data:
            split = load_video_split(arguments.data, arguments.video, validation=True)
        else:
            split = load_site_split(arguments.site, Path(temporary, "site"))
        paper = sc.CascadeDetector.from_preset("paper")
        search = sc.GridSearch(paper, PAPER_GRID, iou=split.iou, folder=arguments.keep, n_jobs=arguments.jobs)
        start_time = time.process_time()
        search.fit(split.train, split.scored)
        cpu_seconds = time.process_time() - start_time
        print_study(search)
        if arguments.keep:
            search_page(search, split.scored[0]).save(arguments.keep / "report.html")
        if arguments.sample:
            compare_with_separate_fits(search, split, cpu_seconds, arguments.sample, arguments.pipeline)


def load_site_split(site: Path | None, new_directory: Path) -> Split:
    if site is None:
        sc.SyntheticSite("gravel", SITE_SECONDS).write(new_directory)
    data = sc.load_dataset(site or new_directory)
    return Split("gravel", [data.between(1, 250).every(10)], [data.between(251, 500)])


def print_study(search: sc.GridSearch) -> None:
    """Print the means over all candidates with each parameter value, then the leading candidates."""
    results = search.cv_results_
    keys = [*(f"mean_{name}" for name in PATCH_METRICS), "gain"]
    for name, values in PAPER_GRID.items():
        column = np.array([candidate[name] for candidate in results["params"]])
        rows = [[value, *(float(results[key][column == value].mean()) for key in keys)] for value in values]
        print_table([name, *PATCH_METRICS, f"gain in {search.score_name_}"], rows)
    table, _ = build_candidate_table(search, 5, is_detailed=True)
    print_table(*table)
    print(search.conclusion_, end="\n\n", flush=True)


def compare_with_separate_fits(
    search: sc.GridSearch, split: Split, search_seconds: float, count: int, scores_fits: bool
) -> None:
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    candidates = search.cv_results_["params"]
    indices = random.Random(0).sample(range(len(candidates)), count)
    start_time = time.process_time()
    fits = [sc.CascadeDetector.from_preset("paper", **candidates[i], n_jobs=1).fit(split.train) for i in indices]
    separate_seconds = (time.process_time() - start_time) / count * len(candidates)
    print_table(
        ["search, CPU s", "peak memory, GB", "separate fits, CPU s (extrapolated)", "ratio"],
        [[round(search_seconds), peak_bytes / 1e9, round(separate_seconds), separate_seconds / search_seconds]],
    )
    if scores_fits:
        rows = [
            [
                *candidates[i].values(),
                search.cv_results_["mean_test_ap"][i],
                sc.evaluate(fit, split.scored[0], split.iou).ap,
            ]
            for i, fit in zip(indices, fits, strict=True)
        ]
        print_table([*PAPER_GRID, "AP in the search", "AP on every frame"], rows)


if __name__ == "__main__":
    main()
