"""`sitecascade label`."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sitecascade.cli import options
from sitecascade.cli.console import format_count, print_message


def label(
    source: Annotated[Path, Argument(metavar="VIDEO|DIRECTORY", help="A video, or a directory of frames or images.")],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="DIRECTORY", help="For labels, model and zones. An earlier one is resumed."),
    ],
    teacher: Annotated[Path | None, Option(metavar="MODEL", help="Pre-label the first frames with this model.")] = None,
    classes: Annotated[
        str | None, Option(metavar="a,b", help="The classes to label; with --teacher, by the teacher's names.")
    ] = None,
    fps: options.Fps = None,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; 0 selects a free one.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's address.")] = False,
    jobs: options.Jobs = None,
) -> None:
    """Label frames and draw zones in the browser, while a detector trains on each finished frame."""
    import threading
    import webbrowser

    from sitecascade.labelling.server import LabellingServer
    from sitecascade.labelling.session import open_session

    class_names = options.parse_names(classes)
    with (
        closing(LabellingServer(port)) as server,
        closing(open_session(source, output, teacher=teacher, classes=class_names, fps=fps, n_jobs=jobs)) as session,
        suppress(KeyboardInterrupt),
    ):
        print(server.url, flush=True)
        print_message("Open this address to label. Every edit is saved; press Ctrl-C to stop.")
        if not no_browser:  # a text-mode browser blocks its caller
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve(session)
    print_message(f"{output} holds {format_count(len(session.project.get_done_numbers()), 'finished frame')}")
    if command := session.format_track_command():
        print_message(f"Next: {command}")
