"""Stream URLs, which often contain credentials."""

import re
from pathlib import Path

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# `Path` collapses :// to :/, and an unescaped password may contain an @, a slash or a space.
_URL = re.compile(
    r"(?P<scheme>[a-z]\w://|(?:https?|rtsps?|rtmp[a-z]{0,2}|srt|rist|ftp)://?)"
    r"(?P<user>(?:(?!\w\w://).)*@)?"
    r"(?P<location>(?:\S*[^\s:,'\")])?)",
    re.IGNORECASE,
)


def is_url(source: str) -> bool:
    """Return whether `source` starts with a URL scheme."""
    return bool(_SCHEME.match(source))


def is_live(source: str) -> bool:
    """Return whether `source` is a URL, or a camera index that is not also the name of a file or directory."""
    return is_url(source) or (source.isascii() and source.isdigit() and not Path(source).exists())


def redact_url(text: str) -> str:
    """Return `text` with every URL reduced to its scheme, host and port.

    The path is redacted too, because stream keys and access tokens are path segments.

    Examples
    --------
    >>> redact_url("rtmp://admin:password@camera:1935/live/KEY: connection refused")
    'rtmp://***@camera:1935/***: connection refused'
    """
    return _URL.sub(_redact_match, text)


def _redact_match(url: re.Match[str]) -> str:
    user = url["user"] or ""
    if re.search(r"[/?=]", user):  # the @ may be part of the path or query, so the host cannot be identified
        return f"{url['scheme']}***"
    return url["scheme"] + ("***@" if user else "") + re.sub(r"([/?#;]).+", r"\1***", url["location"])
