"""mutfuzz has no device for Metal."""

from ..common.probing import NoDevice as NoDevice
from ..common.probing import choose

_ONLY_COMPILED = "mutfuzz only compiles for Metal"


def device_for(wish: str, target: str) -> str:
    return choose(wish, _ONLY_COMPILED, _ONLY_COMPILED)


def prepare_script(device: str, target: str) -> None:
    """A script asks TVM itself."""
