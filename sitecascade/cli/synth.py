"""`sitecascade synth`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sitecascade.cli.console import print_message, show_progress
from sitecascade.cli.options import Jobs, Seed
from sitecascade.core.errors import InputError

_IMAGE_SCENES = {f"machines-{scale}": scale for scale in ("large", "small", "diverse")}
_SCENES = ("paved", "gravel", "car", "pit", *_IMAGE_SCENES)


def synth(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The directory to write; made if missing.")],
    scene: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(_SCENES)}.")] = "paved",
    seconds: Annotated[float | None, Option(metavar="S", help="The length of a clip.  [default: 12; pit: 20]")] = None,
    images: Annotated[int, Option(metavar="N", min=1, help="The number of images, for the machines scenes.")] = 20,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> None:
    """Make a labelled synthetic site: a top-view clip of workers (video.mp4, gt.txt), or images of machines (COCO)."""
    if scene not in _SCENES:
        raise InputError(f"no scene is named {scene!r}; there are {', '.join(_SCENES)}")
    if scene in _IMAGE_SCENES:
        from sitecascade.io.datasets import save_dataset
        from sitecascade.synth.machines import machine_stills

        print_message(f"Wrote {save_dataset(machine_stills(images, _IMAGE_SCENES[scene], seed), output, 'coco')}")
        return
    if existing := [path for path in (output / "video.mp4", output / "gt.txt") if path.exists()]:
        raise InputError(f"{existing[0]} exists, and may be real footage or labels; choose another directory with -o")
    from sitecascade.synth.pit import PitSite
    from sitecascade.synth.site import SyntheticSite

    settings: dict[str, Any] = {"seed": seed} | ({} if seconds is None else {"seconds": seconds})
    site = PitSite(**settings) if scene == "pit" else SyntheticSite(scene, **settings)
    with show_progress() as progress:
        video, labels = site.write(output, jobs, progress)
    print_message(f"Wrote {video} and {labels}")
