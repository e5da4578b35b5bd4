"""The monitoring flags of `track`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sitecascade.cli.options import parse_names
from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.jobs.monitoring import MonitoringOptions

Zones = Annotated[
    Path | None,
    Option(metavar="FILE", help="Zones, lines and exclusions: a zones file, or shapes drawn in CVAT or LabelMe."),
]
Events = Annotated[
    Path | None, Option(metavar="FILE", help="Append events as they happen: JSON lines, or CSV for a .csv file.")
]
Counts = Annotated[
    Path | None, Option(metavar="FILE.csv", help="Append crossings, occupancy, dwell time and speed for each interval.")
]
Interval = Annotated[
    float | None, Option(metavar="SECONDS", help="The interval of --counts.  [default: 60; on time-lapse 3600]")
]
Visits = Annotated[Path | None, Option(metavar="FILE.csv", help="Append a row for each visit to a zone.")]
Calibration = Annotated[
    Path | None, Option(metavar="FILE", help="JSON with four or more points in pixels and on the ground in metres.")
]
Machines = Annotated[str | None, Option(metavar="a,b", help="The classes that are machines, for near misses.")]
Anchor = Annotated[
    str, Option(metavar="centre|foot", help="The point of a box that is tested; foot suits an oblique view.")
]
SafeDistance = Annotated[
    float | None,
    Option(metavar="D", help="From a machine, in pixels or calibrated metres.  [default: a worker's size, or 1 m]"),
]


def load_monitoring_options(
    zones: Path | None,
    calibration: Path | None,
    machines: str | None,
    anchor: str,
    safe_distance: float | None,
    interval: float | None,
    outputs: dict[str, Path | None],
) -> MonitoringOptions | None:
    """Validate the flags and read their files. Return `None` if nothing is to be monitored."""
    if safe_distance is not None and not machines:
        raise InputError("--safe-distance needs --machines")
    if interval is not None and not outputs["counts"]:
        raise InputError("--interval needs --counts")
    if outputs["visits"] and not zones:
        raise InputError("--visits needs --zones")
    if not (zones or calibration or machines or anchor != "centre" or any(outputs.values())):
        return None
    from sitecascade.jobs.monitoring import MonitoringOptions
    from sitecascade.safety.ground import load_calibration
    from sitecascade.safety.layout import SiteLayout, load_layout

    layout = load_layout(zones) if zones else SiteLayout()
    return MonitoringOptions(
        layout,
        layout.read_reference_image(),
        load_calibration(calibration) if calibration else None,
        parse_names(machines) or (),
        "centre" if anchor == "center" else anchor,
        safe_distance,
        interval,
    )
