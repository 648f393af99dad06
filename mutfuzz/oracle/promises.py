"""What a compiler promises besides right outputs. It is held to that, and to no more."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from mutfuzz.model.config import Config


class Nan(Enum):
    """What becomes of a NaN in a computation."""

    KEPT = auto()  # as in the reference, so a number in its place is a wrong result
    UNSPECIFIED = auto()  # nobody has said, so a number in its place is inconclusive
    IGNORED = auto()  # the compiler assumes that there is none, so such elements are left out


@dataclass(frozen=True)
class Promises:
    writes: bool = False  # a call leaves its inputs and the model's buffers as the model does
    aliases: bool = False  # outputs, inputs and buffers share memory as the model's do
    gradients: bool = False
    nan: Nan = Nan.UNSPECIFIED
    other_sizes: Callable[[Config], bool] = lambda config: config.dynamic  # whether a later call may have them
