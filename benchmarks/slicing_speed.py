"""Time and memory of slicing and merging, excluding the detector. Needs no data."""

import tracemalloc

import numpy as np

from benchmarks.baselines.slicing_peers import get_peer_interpreter
from benchmarks.support.common import median_seconds, print_table, run_peer
from sitecascade import Detections
from sitecascade.core import boxes
from sitecascade.slicing.grid import compute_tile_grid
from sitecascade.slicing.merging import Merger

SIZE = (3840, 2160)


def measure_merging(count: int) -> list[object]:
    random = np.random.default_rng(0)
    tiles = compute_tile_grid(SIZE, (8, 4))
    extent = boxes.get_sizes(tiles[0])
    shape = (len(tiles), count // len(tiles), 2)
    xyxy = boxes.clip_boxes(
        boxes.from_centres(random.uniform(0, extent, shape), random.uniform(10, 40, shape)), *extent
    )
    parts = [Detections(part, random.random(len(part)), random.integers(3, size=len(part))) for part in xyxy]
    seconds = median_seconds(lambda: Merger()(parts, tiles, SIZE))
    tracemalloc.start()
    Merger()(parts, tiles, SIZE)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return [f"{sum(map(len, parts)):,}", f"{1000 * seconds:.0f}", f"{peak / 1e6:.1f}"]


def main() -> None:
    if python := get_peer_interpreter():
        results = run_peer(python, "benchmarks.baselines.slicing_peers", "overhead")
        own = results["sitecascade"][-1]
        rows = [[name, tiles, kept, f"{1000 * s:.2f}", f"{s / own:.1f}x"] for name, (tiles, kept, s) in results.items()]
        print_table(["3840x2160, 50 boxes per tile", "tiles", "boxes kept", "ms", "over ours"], rows)
    print_table(["boxes merged", "ms", "peak MB"], [measure_merging(count) for count in (10_016, 100_000)])


if __name__ == "__main__":
    main()
