"""Looking for a GPU, and choosing a device, in a process that must stay able to fork."""

import glob
import json
import os
import sys
from collections.abc import Callable
from typing import Any

_DEVICE_FILES = ("/dev/dri/render*", "/dev/nvidia0", "/dev/dxg", "/dev/kfd", "/dev/mali*", "/dev/kgsl*")


class NoDevice(RuntimeError):
    """The device that was asked for is not there."""


def asked_apart(question: Callable[[], object]) -> Any:
    """The answer of a child process, as JSON carries it; None if that fails. A driver's threads survive no fork."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, json.dumps(question()).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return json.loads(answer or "null")


def first_gpu(ask_the_driver: Callable[[], str | None]) -> str | None:
    """Loading drivers takes most of a second, which a machine without any graphics device is spared."""
    if sys.platform == "linux" and not any(map(glob.glob, _DEVICE_FILES)):
        return None
    name = asked_apart(ask_the_driver)
    return str(name) if name else None


def choose(wish: str, no_gpu: str | None, no_software: str | None) -> str:
    """`gpu`, `emulated` or `none`, given `--device` and why each kind is missing, if it is."""
    problems = {"gpu": no_gpu, "emulated": no_software, "none": None}
    if wish == "auto":
        return next(device for device, problem in problems.items() if not problem)
    if problem := problems[wish]:
        raise NoDevice(problem)
    return wish
