"""Finding a dialect by its name. Each is a folder whose `dialect.py` sets `DIALECT`."""

from mutfuzz.dialects.base import Dialect
from mutfuzz.support.errors import MutfuzzError, unknown
from mutfuzz.support.plugins import Plugins

_PLUGINS = Plugins[Dialect]("mutfuzz.dialects", "MUTFUZZ_DIALECTS", "dialect", Dialect)


def available() -> dict[str, Dialect]:
    """Every dialect by its name, with those from outside the package last."""
    return _PLUGINS.by_name()


def named(name: str) -> Dialect:
    dialects = available()
    if name not in dialects:
        own = f"for one of your own, set {_PLUGINS.variable} to its package"
        raise MutfuzzError(f"{unknown('dialect', name, dialects)}; {own}")
    return dialects[name]
