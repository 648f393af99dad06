"""This machine if it is one, and else qemu-user."""

import json

from ..common import cross_devices
from ..common.cross_devices import prepare_script as prepare_script
from ..common.probing import NoDevice as NoDevice
from . import SPEC


def device_for(wish: str, target: str) -> str:
    return cross_devices.device_for(wish, "aarch64", target if target.startswith("{") else json.dumps(SPEC))
