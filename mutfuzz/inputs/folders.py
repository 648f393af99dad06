"""Folders of images: which folder holds the classes, and which files count."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

import torch
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import IMG_EXTENSIONS

from mutfuzz.inputs.pictures import Preprocessing
from mutfuzz.inputs.samples import HELD_OUT, TRAINING, Dataset, Samples, Wanted, held_out, words_of
from mutfuzz.inputs.source import DataSource
from mutfuzz.support.errors import MutfuzzError

# Those that Pillow cannot read here are listed too, since an error is better than a smaller data set.
_SUFFIXES = (*IMG_EXTENSIONS, *".jfif .jpe .pjpeg .jp2 .gif .pbm .pnm .tga .avif .heic .heif".split())
_LITTER = ("__MACOSX", "__pycache__", "@eaDir", "Thumbs.db", "desktop.ini")  # of archivers and file managers


def image_folder(source: DataSource, wanted: Wanted) -> Dataset:
    """Images in one folder for each class, or without labels directly in the folder."""
    top, notes = Path(source.path), list[str]()
    preprocessing = Preprocessing(source, wanted, notes)
    root = _innermost(top)
    if root != top:
        notes.append(f"The images in {root} were used. For others, pass their folder to --data.")
    files = list(_files(root))
    images = [file for file in files if _is_image(file)]
    if not images:
        raise MutfuzzError(f"{root}: no images in this folder")
    loose = [file for file in images if file.parent == root]
    if 2 * len(loose) > len(images):
        used, labels = loose, None
        _note(notes, "Most images are in no class folder, so there are no labels. Left out", set(images) - set(loose))
    else:
        classes = _classes(root, files, notes)
        valid = set(map(str, images))
        found = _Classes(root, classes, valid)
        used, labels = [Path(file) for file, _ in found.samples], torch.tensor(found.targets)
        _note(notes, "Left out, since they are in no class folder", set(loose))
    _note(notes, "Left out, since they are not images", set(files) - set(images))

    def read(start: int, stop: int) -> Samples:
        pictures = [preprocessing.read(file) for file in used[start:stop]]
        return Samples((torch.stack(pictures),) if pictures else (), None if labels is None else labels[start:stop])

    return Dataset(len(used), functools.lru_cache(1)(read), [file.relative_to(top).as_posix() for file in used], notes)


class _Classes(ImageFolder):  # type: ignore[misc]
    def __init__(self, root: Path, classes: dict[str, int], images: set[str]) -> None:
        self._indices = classes
        super().__init__(root, is_valid_file=lambda file: str(Path(file)) in images, allow_empty=True)

    def find_classes(self, directory: str | Path) -> tuple[list[str], dict[str, int]]:
        return list(self._indices), self._indices


def _note(notes: list[str], text: str, paths: set[Path]) -> None:
    if paths:
        notes.append(f"{text}: {min(paths)}" + (f" and {len(paths) - 1} more." if len(paths) > 1 else "."))


def _is_image(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """Its folders and its files, in `ImageFolder`'s order, without the hidden ones."""
    try:
        found = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise MutfuzzError(f"{folder}: {error.strerror}") from None
    folders, files = list[Path](), list[Path]()
    for entry in found:
        if entry.name.startswith(".") or entry.name in _LITTER:
            continue
        path = folder / entry.name
        if entry.is_symlink() and not path.exists() and (_is_image(path) or not path.suffix):
            raise MutfuzzError(f"{path}: the link is broken: there is no {path.readlink()}")
        (folders if path.is_dir() else files).append(path)
    return folders, files


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Through links too. `ImageFolder` would go round a circle of them, and count each image many times."""
    real = folder.resolve()
    if any(outer.is_relative_to(real) for outer in above):
        raise MutfuzzError(f"{folder}: this link leads back to a folder that holds it")
    folders, files = _entries(folder)
    yield from files
    for inner in folders:
        yield from _files(inner, (*above, real))


def _with_images(root: Path) -> list[Path]:
    return [folder for folder in _entries(root)[0] if any(map(_is_image, _files(folder, (root.resolve(),))))]


def _innermost(root: Path) -> Path:
    """Past splits such as `train` and `val`, and past the lone folder that unpacking an archive adds."""
    folders = {folder.name: folder for folder in _with_images(root)}
    if not folders or sum(map(_is_image, _entries(root)[1])) > sum(1 for f in folders.values() for _ in _files(f)):
        return root
    exact = {name.lower() for name in folders}
    are_all_splits = all(set(words_of(name)) & {*HELD_OUT, *TRAINING} for name in folders)
    if not are_all_splits and exact & set(TRAINING) and exact & set(HELD_OUT):
        folders = {name: folder for name, folder in folders.items() if name.lower() in HELD_OUT}
    elif not are_all_splits:
        (name, lone), *others = folders.items()
        return _innermost(lone) if not others and not name.isdecimal() and _with_images(lone) else root
    labelled = [name for name, folder in folders.items() if _with_images(folder)]
    return _innermost(folders[(held_out(labelled) or held_out(folders) or list(folders))[0]])


def _classes(root: Path, files: list[Path], notes: list[str]) -> dict[str, int]:
    """An empty folder is a class without samples. One that holds only other files is no class."""
    filled = {file.relative_to(root).parts[0] for file in files}
    with_images = {file.relative_to(root).parts[0] for file in files if _is_image(file)}
    folders = [folder.name for folder in _entries(root)[0]]
    if all(name.isdecimal() for name in folders if name in with_images):
        return {name: int(name) for name in folders if name in with_images}
    _note(notes, "Empty, but counted in the order of the classes", {root / name for name in set(folders) - filled})
    return {name: i for i, name in enumerate(name for name in folders if name in with_images or name not in filled)}
