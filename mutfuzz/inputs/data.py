"""Every DATA form, as a data set that is read a batch at a time."""

import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import data as torch_data

from mutfuzz.inputs import files, streams, usercode
from mutfuzz.inputs.samples import NO_CLASSES, Dataset, Samples, Wanted, choose_keys, class_indices, held_out, tensor_of
from mutfuzz.inputs.source import DataSource, file_and_function
from mutfuzz.support.errors import MutfuzzError, brief


def _content(path: Path, trust: bool) -> Any:
    kind = files.sniff(path)
    if kind == "torch":
        return files.load_pickle(path, trust)
    if kind not in ("npy", "npz"):
        raise MutfuzzError(
            f"{path}: not data: expected saved tensors or a Dataset, .npy, .npz, a folder of images or file.py:function"
        )
    try:
        return np.load(path, mmap_mode="r") if kind == "npy" else dict(np.load(path))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise MutfuzzError(f"{path}: truncated, damaged or not numbers ({brief(error)})") from None


def _unwrapped(content: Any) -> Any:
    return content.tensors if type(content) is torch_data.TensorDataset else content


def read_inputs(path: Path, names: Sequence[str], trust: bool) -> tuple[Tensor, ...]:
    """One set of inputs, as they are."""
    content = _unwrapped(_content(path, trust))
    if _is_data_set(content):
        raise MutfuzzError(f"{path}: this is a {type(content).__name__}, not one input; pass it to --data")
    if isinstance(content, Mapping):
        content = [content[name] for name in (names if names and set(names) <= set(content) else content)]
    return tuple(tensor_of(item, path) for item in (content if isinstance(content, tuple | list) else [content]))


def open_data(source: DataSource, wanted: Wanted, trust: bool) -> Dataset:
    path, function = file_and_function(source.path, "data")
    if source.live is None and path.is_dir():
        from mutfuzz.inputs.folders import image_folder  # torchvision is slow to import

        return image_folder(source, wanted)
    notes: list[str] = []
    make = partial(files.from_the_caller, source.live) if source.live else _maker(path, function, trust)
    content = _chosen_split(make(), path, notes)
    is_rows = isinstance(content, list | tuple) and all(isinstance(row, tuple | list | Mapping) for row in content)
    if is_rows or not isinstance(content, Tensor | np.ndarray | Mapping | tuple | list):
        return streams.Reader(path, source, wanted, notes).open(content, lambda: _chosen_split(make(), path, []))
    return _arrays(content, path, wanted, notes)


def _maker(path: Path, function: str, trust: bool) -> Callable[[], Any]:
    if path.suffix != ".py" or files.sniff(path) != "other":
        return lambda: _content(path, trust)
    with streams.seeded(path):
        return streams.seeded(path)(usercode.function_of(path, function))


def _is_data_set(content: Any) -> bool:
    is_hugging_face = type(content).__module__.startswith("datasets.")
    return isinstance(content, torch_data.Dataset | torch_data.DataLoader) or is_hugging_face


def _chosen_split(content: Any, path: Path, notes: list[str]) -> Any:
    if isinstance(content, Mapping) and any(map(_is_data_set, content.values())):
        names = [name for name, value in content.items() if _is_data_set(value)]
        if len(chosen := held_out(names) or names) > 1:
            raise MutfuzzError(f"{path}: holds the data sets {', '.join(map(str, chosen))}; give only one")
        notes.append(f"The split {chosen[0]!r} of {path} was used.")
        content = content[chosen[0]]
    elif isinstance(content, tuple | list) and any(map(_is_data_set, content)):
        raise MutfuzzError(f"{path}: holds a {type(content).__name__} with data sets in it; give only the one to use")
    return _unwrapped(content)


def _columns(content: Any, path: Path, wanted: Wanted) -> list[Any]:
    """An array for each input, and then the labels if there are any."""
    if isinstance(content, Mapping):
        keys = list(content) if set(wanted.names) & set(content) else held_out(content) or list(content)
        return [content[key] for key in choose_keys(keys, wanted, path)]
    if not isinstance(content, tuple | list):
        content = [content]
    elif isinstance(content, list) and len(content) > wanted.count and len({np.shape(row) for row in content}) == 1:
        content = [torch.stack([tensor_of(row, path) for row in content])]
    if len(content) not in (wanted.count, wanted.count + 1):
        raise MutfuzzError(f"{path}: holds {len(content)} arrays, but the model takes {wanted.count}, plus labels")
    return list(content)


def _arrays(content: Any, path: Path, wanted: Wanted, notes: list[str]) -> Dataset:
    try:
        columns = _columns(content, path, wanted)
        sizes = {len(column) for column in columns}
    except (RuntimeError, TypeError, ValueError) as error:
        raise MutfuzzError(f"{path}: the samples are not tensors of one shape ({brief(error)})") from None
    if len(sizes) > 1 or sizes == {0}:
        raise MutfuzzError(f"{path}: expected the same number of samples in every array, found {sorted(sizes)}")
    labels = None
    if len(columns) > wanted.count and (labels := class_indices(tensor_of(columns.pop(), path))) is None:
        notes.append(NO_CLASSES)

    def read(start: int, stop: int) -> Samples:
        inputs = tuple(tensor_of(column[start:stop], path) for column in columns)
        return Samples(inputs, None if labels is None else labels[start:stop])

    return Dataset(sizes.pop(), read, notes=notes)
