"""Where a user's model and its inputs come from."""

from dataclasses import dataclass

from mutfuzz.errors import MutfuzzError


@dataclass(frozen=True)
class ModelSource:
    path: str  # a file or `file.py:function`; only a label when `live` is given
    input: str | None = None
    shapes: tuple[tuple[int, ...], ...] = ()
    trust_pickle: bool = False
    live: bytes | None = None  # a pickled (model, inputs) from the caller's own process


@dataclass(frozen=True)
class DataSource:
    path: str
    batch_size: int | None = None
    resize: int | None = None
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


def parse_shape(text: str) -> tuple[int, ...]:
    try:
        shape = tuple(int(part) for part in text.strip("()[] ").lower().replace("x", ",").split(","))
    except ValueError:
        shape = ()
    if not shape or min(shape) < 1:
        raise MutfuzzError(f"--shape: cannot read {text!r}; write positive sizes such as 1,3,224,224")
    return shape
