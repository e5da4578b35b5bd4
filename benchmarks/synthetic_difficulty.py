"""Is the synthetic site hard enough? Moving blobs of the vests' colour must stay under 0.8 precision on it.

The baseline gets the true box size, and the colour and area limits with the best F1 on another clip of the same scene.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from benchmarks.support.common import print_table
from sitecascade import Dataset, Detections, Sample
from sitecascade.core import boxes
from sitecascade.io.datasets import load_dataset
from sitecascade.metrics import score
from sitecascade.synth.scenes import SCENES
from sitecascade.synth.site import SyntheticSite

DOWNSAMPLING_FACTOR = 2
WARM_UP_FRAMES = 25
FRAME_STEP = 5
COLOURS = list(product((90, 130, 170), (3, 7)))  # minimum saturation; closing kernel size
AREAS = list(product((100, 200, 300, 450), (800, 1200, 1800, np.inf)))  # minimum and maximum, in pixels


def extract_blobs(data: Dataset) -> tuple[Dataset, dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray]]]]:
    """The scored frames and, for each of `COLOURS`, the centres and areas of their blobs."""
    truth = data[WARM_UP_FRAMES::FRAME_STEP]
    motion = cv2.createBackgroundSubtractorMOG2()
    components: dict = {setting: [] for setting in COLOURS}
    for sample, frame in truth.frames():
        image = cv2.resize(
            frame.image, None, fx=1 / DOWNSAMPLING_FACTOR, fy=1 / DOWNSAMPLING_FACTOR, interpolation=cv2.INTER_AREA
        )
        moving = motion.apply(image) == 255
        if sample is None:
            continue
        hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV))
        red = moving & ((hue <= 18) | (hue >= 170)) & (value >= 90)
        for min_saturation, gap in COLOURS:
            mask = cv2.morphologyEx(
                (red & (saturation >= min_saturation)).view(np.uint8), cv2.MORPH_CLOSE, np.ones((gap, gap))
            )
            _, _, stats, centres = cv2.connectedComponentsWithStats(mask)
            components[min_saturation, gap].append(
                ((centres[1:] + 0.5) * DOWNSAMPLING_FACTOR, stats[1:, cv2.CC_STAT_AREA] * DOWNSAMPLING_FACTOR**2)
            )
    return truth, components


def make_predictions(truth: Dataset, components: dict, colour: tuple[int, int], area: tuple[float, float]) -> Dataset:
    size = boxes.get_sizes(truth[0].labels.xyxy).mean(axis=0)
    samples = []
    for sample, (centres, areas) in zip(truth, components[colour], strict=True):
        kept = centres[(areas >= area[0]) & (areas <= area[1])]
        samples.append(Sample(sample.name, Detections(boxes.from_centres(kept, size)), sample.frame))
    return Dataset(samples)


def measure_scene(scene: str, directory: Path) -> list[list[object]]:
    clips = [SyntheticSite(scene, 12, seed).write(directory / f"{scene}-{seed}") for seed in (1, 2)]
    tuning, test = (extract_blobs(load_dataset(*clip)) for clip in clips)
    rows = []
    for iou in (0.6, 0.5, 0.3):
        best = max(product(COLOURS, AREAS), key=lambda s: score(tuning[0], make_predictions(*tuning, *s), iou).f1)
        scores = score(test[0], make_predictions(*test, *best), iou)
        rows.append([scene, str(iou), scores.precision, scores.recall])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", metavar="DATA_DIRECTORY", help="not needed")
    parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        rows = [row for scene in SCENES for row in measure_scene(scene, Path(directory))]
    print_table(["scene", "IoU", "precision", "recall"], rows)


if __name__ == "__main__":
    main()
