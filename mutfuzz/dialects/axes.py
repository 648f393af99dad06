"""The input axes that `--dynamic` makes symbolic."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

Axes = list[dict[int, str]]  # for each input, its symbols by axis
Runner = Callable[[Sequence[Tensor]], list[Tensor]]


def free_axes(runner_for: Callable[[Axes], Runner], inputs: Sequence[Tensor]) -> Axes:
    """The batch and spatial axes along which the model takes other sizes too, and keeps its outputs' ranks.

    A symbol for a size that the model pins would be a false claim, and no compiler's fault.
    """
    axes = [{a: f"axis{a}_{size}" for a, size in enumerate(x.shape) if a != 1} for x in inputs]
    sizes = {name: x.shape[a] for x, free in zip(inputs, axes, strict=True) for a, name in free.items()}
    run = runner_for(axes)

    def ranks(symbol: str | None = None, times: int = 1) -> list[int] | None:
        grown = [
            next((torch.cat([x] * times, a) for a, name in free.items() if name == symbol), x)
            for x, free in zip(inputs, axes, strict=True)
        ]
        with dropping(f"{symbol} is pinned", Rejected):
            return [y.ndim for y in run(grown)]
        return None

    def is_free(symbol: str) -> bool:
        factors = (2, 3) if sizes[symbol] == 1 else (2,)  # an axis of 1 broadcasts against a pinned 2
        return all(ranks(symbol, times) == usual for times in factors)

    usual = ranks()
    kept = set(filter(is_free, sizes))
    return [{a: name for a, name in free.items() if name in kept} for free in axes]


def grown(x: Tensor, free: dict[int, str]) -> Tensor:
    """With one slice more along each symbolic axis. An exporter takes a size of 1 to be fixed."""
    for axis in free:
        if x.shape[axis] > 1:
            x = torch.cat([x, x.narrow(axis, 0, 1)], axis)
    return x
