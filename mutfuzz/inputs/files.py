"""Opening files that strangers made: telling them apart by content, within limits, running no code."""

import importlib
import io
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mutfuzz.inputs.usercode import unattended
from mutfuzz.support.errors import MutfuzzError, brief

MAX_FILE_BYTES = 16 << 30

_LAYER_PACKAGES = ("torch.nn.", "torch.ao.", "torchvision.models.", "torchvision.ops.", "timm.models.", "timm.layers.")
_PLAIN_DATA = {
    "builtins.set",
    "builtins.frozenset",
    "builtins.slice",
    "collections.OrderedDict",
    "functools.partial",
    "timm.layers.format.Format",
    "torch.utils.data.dataset.TensorDataset",
}
_ACTIVATIONS = {"torch.nn.functional.relu", "torch.nn.functional.gelu", "torch._C._nn.gelu"}


def sniff(path: Path) -> str:
    """One of `torchscript`, `pt2`, `torch`, `npy`, `npz` and `other`. Refuses what can be no model or data."""
    try:
        size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(512)
    except OSError as error:
        raise MutfuzzError(f"{path}: {error.strerror}") from None
    text = head.lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if not size:
        raise MutfuzzError(f"{path}: the file is empty")
    if text.startswith(b"version https://git-lfs"):
        raise MutfuzzError(f"{path}: this is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if text.startswith((b"<!doctype", b"<html", b"<head", b"<?xml", b"<!--")):
        raise MutfuzzError(f"{path}: this is an HTML page, probably saved in place of a download")
    if head.startswith(b"PK"):
        try:
            with zipfile.ZipFile(path) as archive:
                entries = archive.infolist()
        except zipfile.BadZipFile:
            raise MutfuzzError(f"{path}: the archive is truncated or damaged") from None
        check_size(path, max(size, sum(entry.file_size for entry in entries)))
        names = {entry.filename.split("/", 1)[-1] for entry in entries}
        if names & {"archive_format", "serialized_exported_program.json"}:
            return "pt2"
        if "data.pkl" in names:
            return "torchscript" if "constants.pkl" in names else "torch"
        return "npz" if names and all(name.endswith(".npy") for name in names) else "other"
    check_size(path, size)
    return "npy" if head.startswith(b"\x93NUMPY") else "torch" if head.startswith(b"\x80") else "other"


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise MutfuzzError(f"{path}: {size >> 30} GB of content is past the limit of {MAX_FILE_BYTES >> 30} GB")


def _allowed(name: str) -> Any:
    """The object behind a pickled name if it is a layer class of a trusted package or plain data, else None."""
    if not (name in _PLAIN_DATA or name in _ACTIVATIONS or name.startswith(_LAYER_PACKAGES)):
        return None
    module, _, attribute = name.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError):
        return None
    is_layer = isinstance(found, type) and issubclass(found, nn.Module)
    return found if is_layer or not name.startswith(_LAYER_PACKAGES) or name in _PLAIN_DATA | _ACTIVATIONS else None


def load_pickle(path: Path, trust: bool) -> Any:
    """`torch.load` onto the CPU. Without `trust`, only tensors and allow-listed classes are let in."""
    allowed: list[Any] = []
    while True:
        try:
            with torch.serialization.safe_globals(allowed), unattended(path):
                return torch.load(path, map_location="cpu", weights_only=not trust, mmap=zipfile.is_zipfile(path))
        except MutfuzzError:
            raise
        except (AttributeError, ImportError) as error:
            raise MutfuzzError(
                f"{path}: the pickle needs a class that is missing here ({error}). Put its module on "
                "PYTHONPATH, or pass a file.py whose function builds the model or the data"
            ) from None
        except Exception as error:
            if trust or not isinstance(error, pickle.UnpicklingError):
                raise MutfuzzError(f"{path}: truncated, damaged or not a PyTorch file ({brief(error)})") from error
            match = re.search(r"GLOBAL (\S+)", str(error))
            name = match[1] if match else ""
            found = _allowed(name if "." in name else f"builtins.{name}")
            if found is None or any(found is entry[0] for entry in allowed):
                what = f"names {name}, which is not a torch, torchvision or timm layer" if name else "is not plain data"
                raise MutfuzzError(
                    f"{path}: the pickle {what}. Loading it can run any code; if you trust the file and that "
                    "class is importable here, pass --trust-pickle"
                ) from error
            allowed.append((found, name if "." in name else f"builtins.{name}"))


def from_the_caller(saved: bytes) -> Any:
    """A live object that the Python API was given. It never was a file, so it is trusted."""
    return torch.load(io.BytesIO(saved), map_location="cpu", weights_only=False)
