"""Opening a `.pt2` file."""

import pickle
import zipfile
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass

from mutfuzz.errors import MutfuzzError
from mutfuzz.model.limits import check_nodes


def load_program(path: Path, trust: bool) -> ExportedProgram:
    """`torch.export.load` unpickles some entries without restriction, so they are vetted first."""
    with zipfile.ZipFile(path) as archive:
        for name in () if trust else archive.namelist():
            is_config = name.endswith("_config.json") and b'"use_pickle":true' in b"".join(archive.read(name).split())
            is_unsafe = is_config or "/aotinductor/" in name
            if name.endswith((".pt", ".pkl")) and archive.getinfo(name).file_size:
                try:
                    with archive.open(name) as entry:
                        torch.load(entry, map_location="cpu", weights_only=True)
                except pickle.UnpicklingError:
                    is_unsafe = True
            if is_unsafe:
                raise MutfuzzError(f"{path}: {name} holds pickled code; if you trust the file, pass --trust-pickle")
    with path.open("rb") as file:
        program = move_to_device_pass(torch.export.load(file), "cpu")
    check_nodes(path, len(program.graph.nodes))
    return program
