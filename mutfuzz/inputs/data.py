"""Users' data sets, read a batch at a time."""

import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import TensorDataset

from mutfuzz.errors import MutfuzzError, brief
from mutfuzz.inputs import files
from mutfuzz.inputs.source import DataSource
from mutfuzz.model.limits import check_shape
from mutfuzz.model.literals import to_tensor

_LABEL_KEY = re.compile(r"(^|_)(y|labels?|targets?|classes)($|_)", re.IGNORECASE)
_IMAGES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_SPLITS = ("test", "val", "valid", "validation")
_CROP_SHARE = 0.875


@dataclass(frozen=True)
class Dataset:
    size: int
    read: Callable[[int, int], tuple[Tensor, ...]]  # the inputs of the samples from `start` to `stop`
    labels: Tensor | None = None
    names: Sequence[str] = ()  # of the samples, where they are files


def _content(path: Path, trust: bool) -> Any:
    kind = files.sniff(path)
    if kind == "torch":
        content = files.load_pickle(path, trust)
        return content.tensors if isinstance(content, TensorDataset) else content
    if kind not in ("npy", "npz"):
        raise MutfuzzError(f"{path}: not data: expected a saved tensor, .npy, .npz or a folder of images")
    try:
        return np.load(path, mmap_mode="r") if kind == "npy" else dict(np.load(path))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise MutfuzzError(f"{path}: truncated, damaged or not numbers ({brief(error)})") from None


def _tensor(value: Any, path: Path) -> Tensor:
    if isinstance(value, Tensor):
        check_shape(path, value.shape)
        return value.detach()
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise MutfuzzError(f"{path}: expected tensors of numbers, found {type(value).__name__}")
    return to_tensor(array)


def read_inputs(path: Path, names: Sequence[str], trust: bool) -> tuple[Tensor, ...]:
    """One set of inputs, as they are."""
    content = _content(path, trust)
    if isinstance(content, dict):
        content = [content[name] for name in (names if names and set(names) <= set(content) else content)]
    return tuple(_tensor(item, path) for item in (content if isinstance(content, tuple | list) else [content]))


def _columns(content: Any, path: Path, names: Sequence[str], count: int) -> tuple[list[Any], Any]:
    """Split a file's content into `count` inputs and the labels, if any."""
    if isinstance(content, dict):
        splits = ([key for key in content if split in str(key).lower().split("_")] for split in _SPLITS)
        tests = next(filter(None, splits), [])
        keys = tests if tests and not set(names) & set(content) else list(content)
        labels = [key for key in keys if key not in names and _LABEL_KEY.search(str(key))]
        inputs = list(names) if names and set(names) <= set(keys) else [k for k in keys if k not in labels]
        if len(labels) > 1 or len(inputs) not in (count, count + (not labels)):
            raise MutfuzzError(
                f"{path}: cannot tell inputs from labels among {', '.join(map(str, content))}; the model takes "
                f"{count}. Name them like x_test and y_test"
            )
        content = tuple(content[key] for key in inputs + labels)
    elif not isinstance(content, tuple | list):
        content = (content,)
    elif content and all(isinstance(row, tuple | list) for row in content):
        content = tuple(torch.stack([_tensor(v, path) for v in column]) for column in zip(*content, strict=True))
    elif isinstance(content, list) and len(content) > count and len({np.shape(row) for row in content}) == 1:
        content = (torch.stack([_tensor(row, path) for row in content]),)
    if len(content) not in (count, count + 1):
        raise MutfuzzError(f"{path}: holds {len(content)} arrays, but the model takes {count}, plus labels")
    return list(content[:count]), content[count] if len(content) > count else None


def _labels(column: Any, path: Path) -> Tensor:
    labels = _tensor(column, path)
    labels = labels.reshape(len(labels), -1)
    if labels.shape[1] > 1:
        return labels.double().argmax(1)
    if labels.is_floating_point() and not torch.equal(labels, labels.round()):
        raise MutfuzzError(f"{path}: the labels are neither class indices nor one-hot rows")
    return labels[:, 0].long()


def open_data(
    source: DataSource, names: Sequence[str], shapes: Sequence[Sequence[int | None]], count: int, trust: bool
) -> Dataset:
    """`names` and `shapes` are those of the model's `count` inputs, as far as they are known."""
    path = Path(source.path)
    if path.is_dir():
        return _image_folder(source, shapes[0] if shapes else ())
    try:
        columns, labels = _columns(_content(path, trust), path, names, count)
        sizes = {len(column) for column in (*columns, *([] if labels is None else [labels]))}
    except (RuntimeError, TypeError, ValueError) as error:
        raise MutfuzzError(f"{path}: the samples are not tensors of one shape ({brief(error)})") from None
    if len(sizes) > 1 or sizes == {0}:
        raise MutfuzzError(f"{path}: expected the same number of samples in every array, found {sorted(sizes)}")

    def read(start: int, stop: int) -> tuple[Tensor, ...]:
        return tuple(_tensor(column[start:stop], path) for column in columns)

    return Dataset(sizes.pop(), read, None if labels is None else _labels(labels, path))


def _image_folder(source: DataSource, shape: Sequence[int | None]) -> Dataset:
    """Images in one folder per class, or without labels directly in the folder."""
    from torchvision.transforms import functional

    root = Path(source.path)
    found = (p.relative_to(root) for p in root.rglob("*") if p.suffix.lower() in _IMAGES)
    names = sorted(p.as_posix() for p in found if not any(part.startswith(".") for part in p.parts))
    if not names:
        raise MutfuzzError(f"{root}: no images in this folder")
    folders = [name.split("/")[0] for name in names if "/" in name]
    classes = {folder: i for i, folder in enumerate(sorted(set(folders)))}
    if all(folder.isdecimal() for folder in classes):
        classes = {folder: int(folder) for folder in classes}
    labels = torch.tensor([classes[folder] for folder in folders]) if len(folders) == len(names) else None

    last = len(shape) == 4 and shape[3] in (1, 3) and shape[1] not in (1, 3)
    channels, *sides = (shape[3], *shape[1:3]) if last else shape[1:] if len(shape) == 4 else (3, None, None)
    size = [side or source.resize or 224 for side in sides]
    if {len(source.mean), len(source.std)} - {1, 3} or 0 in source.std:
        raise MutfuzzError("--mean and --std take one or three numbers, and --std no zero")

    def image(name: str) -> Tensor:
        try:
            with Image.open(root / name) as opened:
                picture = opened.convert("L" if channels == 1 else "RGB")
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise MutfuzzError(f"{root / name}: not a readable image ({brief(error)})") from None
        shorter = source.resize if source.resize and source.resize > max(size) else round(max(size) / _CROP_SHARE)
        x = functional.to_tensor(functional.center_crop(functional.resize(picture, shorter), size))
        x = functional.normalize(x, source.mean[: len(x)], source.std[: len(x)])
        return x.permute(1, 2, 0) if last else x  # type: ignore[no-any-return]

    return Dataset(len(names), lambda start, stop: (torch.stack([*map(image, names[start:stop])]),), labels, names)
