"""Moments, as they are stored and as people write them."""

from datetime import UTC, datetime, timedelta

from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.units import parse_duration


def utc_now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def in_words(stored: str) -> str:
    return datetime.fromisoformat(stored).astimezone(UTC).strftime("%Y-%m-%d %H:%M UTC")


def parse_moment(text: str, key: str) -> datetime:
    """A date in ISO 8601, in local time unless it names a zone; or a duration with a unit, counted back from now."""
    words = text.strip()
    try:
        if words[-1:].isalpha() and "-" not in words:
            return datetime.now(UTC) - timedelta(seconds=parse_duration(words))
        return datetime.fromisoformat(words).astimezone()
    except (MutfuzzError, ValueError, OverflowError):
        raise MutfuzzError(
            f"{key}: cannot read {text!r}; write a date such as 2026-12-24 or 2026-12-24T18:00, "
            "or a duration such as 12h or 7d"
        ) from None
