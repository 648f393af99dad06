"""Durations and sizes as people write them."""

import re

from mutfuzz.errors import MutfuzzError


def _amount(key: str, text: str | float, units: dict[str, float], example: str) -> float:
    compact = str(text).lower().replace(" ", "")
    parts = re.findall(r"(\d+(?:\.\d+)?)([a-z]*)", compact)
    if "".join(map("".join, parts)) == compact and all(unit in units for _, unit in parts):
        total = sum(float(number) * units[unit] for number, unit in parts)
        if total > 0:
            return total
    raise MutfuzzError(f"{key}: cannot read {text!r}; write a positive amount such as {example}")


def parse_duration(text: str | float, key: str = "--time") -> float:
    units: dict[str, float] = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
    return _amount(key, text, units, "90s, 10m, 1h30m or 7d")


def parse_size(text: str | float, key: str) -> int:
    units = {p + suffix: 1024.0**n for n, p in enumerate("kmgt", 1) for suffix in ("", "b", "ib")}
    return int(_amount(key, text, {"": 1, "b": 1, **units}, "500MB or 4GB"))
