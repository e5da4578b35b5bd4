"""`sitecascade demo`."""

from collections import deque
from pathlib import Path
from typing import Annotated

from typer import Option

from sitecascade.cli import options
from sitecascade.cli.console import announce_compilation, print_message, show_progress
from sitecascade.cli.outputs import check_outputs
from sitecascade.core.errors import InputError

_FPS = 25
_LABELLED_FRAMES = 30
_IOU = 0.6
_MARKER_FILE_NAME = "demo.txt"
_MARKER_TEXT = """Written by `sitecascade demo`, which may overwrite this directory. The clips are synthetic.

train/, unseen/   two clips of the same site, each with its labels
workers.npz       the model, learnt from a few frames of train/
tracks.txt        its tracks in unseen/, as MOTChallenge rows
tracks.mp4        the same, drawn into the video
tracks.jpg        the last frame of that
"""


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The directory to write.")] = Path("demo"),
    seconds: Annotated[float, Option(metavar="S", min=1, help="The length of each clip.")] = 12,
    preset: options.Preset = "default",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
) -> None:
    """Make a synthetic site, train on one clip, track an unseen one and print the scores."""
    model, tracks, video, preview = files = [
        output / name for name in ("workers.npz", "tracks.txt", "tracks.mp4", "tracks.jpg")
    ]
    clips = [output / "train", output / "unseen"]
    if not (output / _MARKER_FILE_NAME).exists() and (existing := [path for path in (*files, *clips) if path.exists()]):
        raise InputError(f"{existing[0]} exists and is not from an earlier demo; choose another directory with -o")
    output.mkdir(parents=True, exist_ok=True)
    check_outputs(files, ())
    (output / _MARKER_FILE_NAME).write_text(_MARKER_TEXT)
    from sitecascade.cli.track import track
    from sitecascade.cli.train import train_cascade
    from sitecascade.io.datasets import load_dataset, load_labels
    from sitecascade.io.images import write_image
    from sitecascade.io.video import read_video
    from sitecascade.metrics import score
    from sitecascade.synth.site import SyntheticSite

    announce_compilation()
    print_message("1/3 Making two clips of a synthetic site")
    with show_progress() as progress:
        (training_video, training_labels), (unseen, truth) = (
            SyntheticSite(seconds=seconds, seed=2 * seed + index).write(directory, jobs, progress)
            for index, directory in enumerate(clips)
        )
    every = max(round(seconds * _FPS / _LABELLED_FRAMES), 1)
    print_message(
        f"2/3 sitecascade train {training_video} --labels {training_labels}"
        f" --every {every} --preset {preset} -o {model}"
    )
    train_cascade(
        [load_dataset(training_video, training_labels).every(every)], model, preset, random_state=seed, n_jobs=jobs
    )
    print_message(f"3/3 sitecascade track {model} {unseen} --render {video} -o {tracks}")
    track(tracks, [str(model), str(unseen)], render=video)
    print(score(load_labels(truth, results=False), load_labels(tracks, results=True), _IOU))
    write_image(preview, deque(read_video(video), maxlen=1)[0].image)
    print_message(f"Open {video} to watch the tracks. The site is synthetic; real footage is harder.")
