"""Speed of detection, tracking and training, compared with peers.

Both sides run on one pinned core, warm and with default settings, unless the row states otherwise. The library runs as
in a user's program: in a process that has not trained a model, with the allocator unchanged. A time is the median of
--repeats runs. The site is synthetic. Needs two idle cores and a POSIX system.

The first run installs and trains the peers and renders the clips, all under .peers/. dlib and opencv_traincascade come
from conda-forge and need micromamba.
"""

from benchmarks.speed import commands, images, training, video
from benchmarks.support.rows import Row, create_row_parser, print_rows

ROWS: dict[str, Row] = {
    "pets": video.measure_pets,
    "site": video.measure_site,
    "track": commands.measure_track_command,
    "adl-rundle": video.measure_adl_rundle,
    "stills": images.measure_images,
    "training": training.measure_training,
    "stumps": training.measure_stumps,
    "tracker": video.measure_tracker,
    "training-cores": training.measure_parallel_training,
    "stills-cores": commands.measure_parallel_detection,
    "start": commands.measure_startup,
    "compilation": commands.measure_compilation,
}


def main() -> None:
    parser = create_row_parser(__doc__, list(ROWS))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--frames", type=int, help="maximum number of frames of each video, for a short run")
    print_rows(ROWS, parser.parse_args())
