"""From an image of any depth and orientation to a model's input."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from mutfuzz.inputs.samples import Wanted
from mutfuzz.inputs.source import DataSource
from mutfuzz.support.errors import MutfuzzError, brief

_CROP_SHARE = 0.875
_WHITE_16 = 65535
_SCALED = f"16-bit images were divided by {_WHITE_16}."  # a 12-bit camera's then look dark
_OVERSHOOT = 0.01  # resampling leaves a float image slightly outside 0..1


class Preprocessing:
    """Resizes, crops and normalizes as the flags say. What a user may not expect is added to `notes`."""

    def __init__(self, source: DataSource, wanted: Wanted, notes: list[str]) -> None:
        if {len(source.mean), len(source.std)} - {1, 3} or 0 in source.std:
            raise MutfuzzError("--mean and --std take one or three numbers, and --std no zero")
        shape = wanted.first_shape if len(wanted.first_shape) == 4 else (None, 3, None, None)
        self._is_channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
        channels, *sides = (shape[3], *shape[1:3]) if self._is_channels_last else shape[1:]
        self._channels = 1 if channels == 1 else 3
        self._size = [side or source.resize or 224 for side in sides]
        is_larger = source.resize and source.resize > max(self._size)
        self._shorter_side = source.resize if is_larger else round(max(self._size) / _CROP_SHARE)
        self._mean, self._std = source.mean[: self._channels], source.std[: self._channels]
        self._notes = notes

    def read(self, file: str | Path) -> Tensor:
        try:
            with Image.open(file) as picture:
                return self.apply(picture, file)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise MutfuzzError(f"{file}: not a readable image ({brief(error)})") from None

    def apply(self, picture: Image.Image, label: object) -> Tensor:
        from torchvision.transforms import functional

        picture = ImageOps.exif_transpose(picture)
        if picture.mode.startswith(("I", "F")):  # `convert` would clip these to 0..255
            picture = self._from_zero_to_one(picture, label)
        else:
            picture = picture.convert("L" if self._channels == 1 else "RGB")
        picture = functional.center_crop(functional.resize(picture, self._shorter_side), self._size)
        x: Tensor = functional.to_tensor(picture).expand(self._channels, -1, -1)
        x = functional.normalize(x, self._mean, self._std)
        return x.permute(1, 2, 0) if self._is_channels_last else x

    def _from_zero_to_one(self, picture: Image.Image, label: object) -> Image.Image:
        pixels = np.asarray(picture, np.float32)
        white, low, high = 1 if picture.mode == "F" else _WHITE_16, pixels.min(), pixels.max()
        if not -_OVERSHOOT <= low <= high <= white + _OVERSHOOT:
            raise MutfuzzError(
                f"{label}: its values run from {low:g} to {high:g}, not within 0..{white}, so their scale is unknown. "
                "Scale them in your own Dataset, and pass --data file.py:function"
            )
        if white == _WHITE_16 and _SCALED not in self._notes:
            self._notes.append(_SCALED)
        return Image.fromarray(pixels / white)
