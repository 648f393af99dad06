"""Choosing the device of a target that is another processor."""

import functools
import json
import os

import tvm

from .probing import NoDevice, choose
from .processors import tools_for


@functools.cache
def tools(machine: str, spec: str) -> tuple[str, tuple[str, ...]] | None:
    """`spec` is TVM's target as JSON. Only code for the conventions of Debian's own libraries can be linked."""
    options = json.loads(spec)
    is_for_linux = not any(system in options["mtriple"] for system in ("apple", "darwin", "windows"))
    has_usual_calls = machine != "riscv64" or options.get("mabi") == "lp64d"
    return tools_for(tvm.target.Target(options), machine) if is_for_linux and has_usual_calls else None


def device_for(wish: str, machine: str, spec: str) -> str:
    """`cpu` if this machine is such a processor."""
    found = tools(machine, spec)
    if found and not found[1] and wish in ("auto", "emulated"):
        return "cpu"
    if wish == "gpu":
        raise NoDevice(f"{machine} is a processor, and has no GPU")
    install = f"run `make targets`, or `apt-get install qemu-user gcc-{machine}-linux-gnu`"
    return choose(wish, "it is a processor", None if found else f"nothing here runs this {machine} code; {install}")


def prepare_script(device: str, target: str) -> None:
    if device == "none":
        os.environ["PATH"] = ""  # the script then finds no compiler
