"""Where a user's model and its inputs come from."""

from dataclasses import dataclass
from pathlib import Path

from mutfuzz.support.errors import MutfuzzError


@dataclass(frozen=True)
class ModelSource:
    path: str  # a file or `file.py:function`; only a label when `live` is given
    input: str | None = None
    shapes: tuple[tuple[int, ...], ...] = ()
    trust_pickle: bool = False
    live: bytes | None = None  # a pickled (model, inputs) from the caller's own process


@dataclass(frozen=True)
class DataSource:
    path: str  # a file, a folder or `file.py:function`; only a label when `live` is given
    batch_size: int | None = None
    resize: int | None = None
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    live: bytes | None = None  # a pickled data set from the caller's own process

    def flags(self) -> list[str]:
        """The words of a command line that reads the same data in the same way."""
        words, plain = ["--data", self.path], DataSource(self.path)
        for name in ("batch_size", "resize", "mean", "std"):
            if (value := getattr(self, name)) != getattr(plain, name):
                text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
                words += [f"--{name.replace('_', '-')}", text]
        return words


def file_and_function(text: str, default: str) -> tuple[Path, str]:
    """The two parts of `file.py:function`. A file may have a colon in its own name."""
    if ":" in text and not Path(text).exists():
        text, default = text.rsplit(":", 1)
    return Path(text), default


def parse_shape(text: str) -> tuple[int, ...]:
    try:
        shape = tuple(int(part) for part in text.strip("()[] ").lower().replace("x", ",").split(","))
    except ValueError:
        shape = ()
    if not shape or min(shape) < 1:
        raise MutfuzzError(f"--shape: cannot read {text!r}; write positive sizes such as 1,3,224,224")
    return shape
