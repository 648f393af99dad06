"""Any module as one that takes tensors by position and returns tensors, which is what every exporter can handle.

Keywords, dicts, dataclasses and objects such as a transformer's cache are taken apart, and built anew for each call.
"""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, fx, nn

from mutfuzz.model.literals import to_tensor


@dataclass(frozen=True)
class _Slot:
    position: int


def _rebuilt(value: Any, change: Callable[[Any, str], Any], name: str = "", depth: int = 0) -> Any:
    """A copy with `change` applied to every tensor or slot. It also gets the key that holds it."""
    if isinstance(value, Tensor | np.ndarray | fx.Proxy | _Slot):
        return change(value, name)
    if isinstance(value, Mapping):
        return {key: _rebuilt(item, change, str(key), depth) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [_rebuilt(item, change, f"{name}.{i}" if name else "", depth) for i, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else items if isinstance(value, list) else tuple(items)
    if hasattr(value, "__dict__") and not callable(value) and depth < 4:  # deeper ones may lead back to themselves
        parts = {key: _rebuilt(item, change, f"{name}.{key}", depth + 1) for key, item in vars(value).items()}
        value = copy.copy(value)
        vars(value).update(parts)
    return value


class Positional(nn.Module):
    def __init__(self, model: nn.Module, call: tuple[Any, Any]) -> None:
        super().__init__()
        self.model, self.call, self.training = model, call, model.training

    def run(self, *tensors: Tensor) -> Any:
        args, kwargs = _rebuilt(self.call, lambda slot, _: tensors[slot.position])
        results: list[Tensor] = []
        _rebuilt(self.model(*args, **kwargs), lambda tensor, _: results.append(tensor))
        return results[0] if len(results) == 1 else tuple(results)


def _positional(model: nn.Module, call: tuple[Any, Any], count: int) -> Positional:
    parameters = "".join(f", x{i}" for i in range(count))  # tracers need each input to be a parameter of its own
    scope: dict[str, Any] = {}
    exec(f"def forward(self{parameters}): return self.run({parameters[2:]})", scope)
    wrapper: Positional = type("Model", (Positional,), {"forward": scope["forward"]})(model, call)
    return wrapper


def with_plain_inputs(
    model: nn.Module, args: Any, kwargs: Any
) -> tuple[nn.Module, tuple[Tensor, ...], tuple[str, ...]]:
    """The module, its input tensors, and their names if each has one."""
    tensors: list[Tensor] = []
    names: list[str] = []

    def take(value: Any, name: str) -> _Slot:
        tensors.append(value.detach().cpu() if isinstance(value, Tensor) else to_tensor(value))
        names.append(name)
        return _Slot(len(tensors) - 1)

    call = _rebuilt((tuple(args), kwargs), take)
    return _positional(model, call, len(tensors)), tuple(tensors), tuple(names) if all(names) else ()


def with_plain_outputs(model: nn.Module, result: Any, count: int) -> nn.Module:
    """The module itself if its `result` is a tensor or a tuple of them. It takes `count` inputs."""
    if all(isinstance(item, Tensor) for item in (result if type(result) in (tuple, list) else [result])):
        return model
    return _positional(model, (tuple(map(_Slot, range(count))), {}), count)
