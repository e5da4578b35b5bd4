"""Seeded videos of labels and of a flawed tracker's output. NumPy only, so that the peers' environment can run it.

`python -m benchmarks.metrics --write` stores their pycocotools and TrackEval scores in reference.json.
"""

import numpy as np

COLUMNS = FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, SCORE, CLASS, IGNORE = range(9)
CASES = {
    "plain": {"seed": 0},
    "crowded": {"seed": 1, "objects": 40, "image_size": 150},
    "three classes": {"seed": 2, "objects": 25, "classes": 3, "image_size": 200},
    "ignored boxes": {"seed": 3, "objects": 20, "ignored": 0.3, "image_size": 200},
    "ignored boxes and classes": {"seed": 4, "objects": 30, "classes": 2, "ignored": 0.2, "image_size": 200},
    "tied scores, whole pixels": {"seed": 5, "objects": 20, "image_size": 200, "rounded": True},
    "empty frames": {"seed": 6, "objects": 3, "frames": 120, "image_size": 60, "miss_rate": 0.4},
    "loose boxes at IoU 0.25": {"seed": 7, "objects": 20, "image_size": 200, "noise": 0.25, "iou": 0.25},
    "IoU 0.6": {"seed": 8, "iou": 0.6},
    "over 100 boxes a frame": {"seed": 9, "objects": 260, "frames": 6, "image_size": 500},
}


def generate_case(
    seed,
    objects=10,
    frames=60,
    classes=1,
    image_size=400,
    ignored=0.0,
    miss_rate=0.15,
    noise=0.08,
    rounded=False,
    iou=0.5,
):
    """Rows of `COLUMNS` for the truth and the predictions, the number of frames, and the IoU to score at."""
    random = np.random.RandomState(seed)  # its stream is frozen across NumPy versions
    truth, predictions = [], []
    for index in range(objects):
        first, n = random.randint(frames // 2), random.randint(frames // 3, frames)
        frame = np.arange(first, min(first + n, frames)) + 1
        n, size = len(frame), random.uniform(15, 60, 2)
        rows = np.ones((n, len(COLUMNS)))
        rows[:, FRAME], rows[:, ID], rows[:, CLASS] = frame, index + 1, index % classes
        rows[:, LEFT:WIDTH] = random.uniform(0, image_size, 2) + np.cumsum(random.normal(0, 2, (n, 2)), axis=0)
        rows[:, WIDTH:SCORE], rows[:, IGNORE] = size, random.rand(n) < ignored
        truth.append(rows)
        # A track with id switches, occasional duplicates, and false positives nearby.
        for copy, (fraction, shift) in enumerate([(1 - miss_rate, 0), (0.1, 0), (0.1, 1)]):
            observed = rows.copy()
            observed[:, ID] = (3 * index + copy) * frames + np.cumsum(random.rand(n) < 0.04) + 1
            observed[:, LEFT:SCORE] += random.normal(0, noise, (n, 4)) * np.tile(size, 2)
            observed[:, LEFT:WIDTH] += shift * size * random.uniform(-2, 2, 2)
            observed[:, WIDTH:SCORE] = np.maximum(observed[:, WIDTH:SCORE], 2)
            observed[:, SCORE], observed[:, IGNORE] = random.beta(2 if copy else 4, 2, n), 0
            observed[:, CLASS] = np.where(random.rand(n) < 0.1, random.randint(classes, size=n), index % classes)
            predictions.append(observed[random.rand(n) < fraction])
    truth, predictions = (
        rows[np.argsort(rows[:, FRAME], kind="stable")] for rows in map(np.vstack, (truth, predictions))
    )
    if rounded:
        predictions[:, SCORE] = predictions[:, SCORE].round(1)
        for rows in (truth, predictions):
            rows[:, LEFT:SCORE] = rows[:, LEFT:SCORE].round()
    return truth, predictions, frames, iou


def split_by_frame(rows, frames):
    return np.split(rows, np.searchsorted(rows[:, FRAME], np.arange(2, frames + 1)))


def build_dataset(rows, frames):
    from sitecascade import Dataset, Detections, Sample
    from sitecascade.core.boxes import from_xywh

    samples = []
    for number, frame_rows in enumerate(split_by_frame(rows, frames), 1):
        labels = Detections(
            from_xywh(frame_rows[:, LEFT:SCORE]),
            frame_rows[:, SCORE],
            frame_rows[:, CLASS],
            frame_rows[:, ID],
            None,
            frame_rows[:, IGNORE],
        )
        samples.append(Sample(f"frame {number}", labels, frame=number))
    return Dataset(samples, tuple("abc"[: int(rows[:, CLASS].max()) + 1]))
