"""The channel sets that a model can use, and the properties that depend on the choice."""

from dataclasses import dataclass

from sitecascade.core.errors import InputError

MOTION, FOREGROUND = 14, 15  # channel indices in a set with motion channels


@dataclass(frozen=True)
class ChannelSet:
    """A named list of channels.

    Attributes
    ----------
    name : str
        The value of the `channels` parameter.
    channel_names : tuple of str
        In the order of the last axis of a patch.
    has_hsv_histograms : bool
        Whether cells hold hue and saturation histograms instead of gradients and colours.
    has_motion_channels : bool
        Whether the channels `MOTION` and `FOREGROUND` exist.
    normalises_contrast : bool
        Whether second-stage patches are contrast-normalised.
    uses_paper_features : bool
        Whether the window and the exhaustive feature pool are those of the worker paper.

    Examples
    --------
    >>> len(CHANNEL_SETS["hsv"].channel_names)
    11
    """

    name: str
    channel_names: tuple[str, ...]
    has_hsv_histograms: bool = False
    has_motion_channels: bool = False
    normalises_contrast: bool = False
    uses_paper_features: bool = False


HSV_CHANNELS = ChannelSet(
    "hsv",
    ("grey", *(f"hue {k}" for k in range(1, 6)), *(f"saturation {k}" for k in range(1, 6))),
    has_hsv_histograms=True,
    uses_paper_features=True,
)
GRADIENT_CHANNELS = ChannelSet(
    "gradient",
    (
        *("grey", "red-green", "blue-yellow", "gradient"),
        *(f"gradient at {degrees} degrees" for degrees in range(0, 180, 30)),
        *("chroma", "red", "yellow", "blue", "motion", "foreground"),
    ),
    has_motion_channels=True,
    normalises_contrast=True,
)
CHANNEL_SETS = {channel_set.name: channel_set for channel_set in (HSV_CHANNELS, GRADIENT_CHANNELS)}


def get_channel_set(name: str) -> ChannelSet:
    """Return the set for a `channels` parameter, or raise `InputError`."""
    if name not in tuple(CHANNEL_SETS):
        raise InputError(f"channels must be one of {', '.join(CHANNEL_SETS)}, not {name!r}")
    return CHANNEL_SETS[name]
