"""Durations and sizes as people write them."""

import re

from mutfuzz.support.errors import MutfuzzError

_SECONDS = {
    name: float(seconds)
    for seconds, names in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (7 * 86400, "w week weeks"),
    )
    for name in names.split()
}
_BYTES = {"b": 1.0} | {p + end: 1024.0**n for n, p in enumerate("kmgt", 1) for end in ("", "b", "i", "ib")}
_NUMBER = r"\d+(?:\.\d+)?"
_LEAST_MEMORY = 100 << 20  # Python with PyTorch alone takes more


def _amount(key: str, text: str | float, units: dict[str, float], example: str) -> float:
    """A plain number, or numbers that each have a unit: in `1h30`, the 30 could be minutes or seconds."""
    words, total = str(text).lower().strip(), 0.0
    if re.fullmatch(_NUMBER, words):
        total = float(words)
    elif re.fullmatch(rf"({_NUMBER}\s*({'|'.join(units)})\s*)+", words):
        total = sum(float(number) * units[unit] for number, unit in re.findall(rf"({_NUMBER})\s*([a-z]+)", words))
    if total > 0:
        return total
    raise MutfuzzError(f"{key}: cannot read {text!r}; write a positive amount such as {example}")


def parse_duration(text: str | float, key: str = "--time") -> float:
    if clock := re.fullmatch(r"(\d+):(\d\d)(?::(\d\d))?", str(text).strip()):
        first, second, third = clock.groups()
        if third is None:
            raise MutfuzzError(f"{key}: {text} is ambiguous; write {first}h{second}m or {first}m{second}s")
        text = f"{first}h{second}m{third}s"
    return _amount(key, text, _SECONDS, "90s, 10m, 1h30m or 7d")


def parse_size(text: str | float, key: str, least: int = _LEAST_MEMORY) -> int:
    """A plain number is bytes. One below `least` was meant in some other unit, and is refused."""
    size = _amount(key, text, _BYTES, "500MB or 4GB")
    if size < least and re.fullmatch(_NUMBER, str(text).strip()):
        raise MutfuzzError(f"{key}: {text} has no unit, and is too little as bytes; add one, as in 500MB or 4GB")
    return int(size)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"
