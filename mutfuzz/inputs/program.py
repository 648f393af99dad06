"""Opening a `.pt2` file without running code of its author's.

`torch.export.load` unpickles entries without restriction, loads compiled libraries, and makes Python out of the
graph's text. So it is handed a copy that holds only what was vetted: a second reading of the user's own archive
might find other entries or other objects than the first. The copy is also where tensors move to the CPU.
"""

import importlib
import io
import json
import pickle
import re
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import IO

import torch
from torch.export import ExportedProgram
from torch.export.passes import move_to_device_pass

from mutfuzz.inputs.program_text import Unsafe, check_input_keys, vetted
from mutfuzz.model.limits import check_nodes
from mutfuzz.support.errors import MutfuzzError

_LEGACY_GRAPH = "serialized_exported_program.json"  # up to PyTorch 2.7, whose entries have no folder around them
_DOCUMENTS = re.compile(
    r"models/model\.json|data/(weights|constants)/model_\1_config\.json|" + re.escape(_LEGACY_GRAPH)
)
_PICKLES = re.compile(
    r"data/(weights|constants|sample_inputs)/model\.pt|serialized_(state_dict|constants|example_inputs)\.(pt|json)"
)
_BYTES = re.compile(
    r"archive_format|archive_version|byteorder|version|\.data/\w+|data/weights/weight_\d+|data/constants/tensor_\d+"
)
_ATTACHMENTS = ("extra/", "extra_files/")


def load_program(path: Path, trust: bool) -> ExportedProgram:
    with tempfile.TemporaryFile() as copy:
        try:
            _copy_vetted(path, copy)
        except Unsafe as unsafe:
            if not trust:
                raise MutfuzzError(
                    f"{path}: {unsafe}. Loading it could run any code; if you trust the file, pass --trust-pickle"
                ) from None
            with path.open("rb") as original:
                program = _load(original)
        else:
            program = _load(copy)
    check_nodes(path, len(program.graph.nodes))
    return program


def _load(file: IO[bytes]) -> ExportedProgram:
    importlib.import_module("torchvision")  # it registers its operators
    file.seek(0)
    return move_to_device_pass(torch.export.load(file), "cpu")


def _copy_vetted(path: Path, file: IO[bytes]) -> None:
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(file, "w") as copy:
        is_legacy = _LEGACY_GRAPH in archive.namelist()
        entries = {
            entry.filename if is_legacy else entry.filename.partition("/")[2]: entry
            for entry in archive.infolist()
            if not entry.is_dir()
        }
        for name, entry in entries.items():
            if name.startswith(_ATTACHMENTS):
                continue
            new_name = name if is_legacy else f"archive/{name}"
            with archive.open(entry) as source, copy.open(new_name, "w", force_zip64=True) as target:
                if _BYTES.fullmatch(name):
                    shutil.copyfileobj(source, target)
                elif _DOCUMENTS.fullmatch(name):
                    target.write(json.dumps(vetted(json.load(source))).encode())
                elif _PICKLES.fullmatch(name):
                    target.write(_pickled_anew(name, source.read()))
                else:
                    raise Unsafe(f"its entry {name!r} is not a graph or a tensor")


def _pickled_anew(name: str, content: bytes) -> bytes:
    if not content:
        return content
    try:
        tensors = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise Unsafe(f"{name} holds pickled code") from None
    if "inputs" in name:
        check_input_keys(tensors)
    buffer = io.BytesIO()
    torch.save(tensors, buffer)
    return buffer.getvalue()
