"""Error by depth, from the very executable that failed.

Marking layers as outputs would change what gets fused, and with it the defect. Instead, every tensor that
a kernel writes is matched by value against the reference's activations.
"""

import math

import torch
from torch import Tensor

from mutfuzz.dialects.any import evaluate
from mutfuzz.model.edit import cast, consumers
from mutfuzz.model.graph import PICK, Model
from mutfuzz.model.verdict import Layer
from mutfuzz.support.errors import Rejected
from mutfuzz.support.log import dropping

_MARGIN = 64.0  # a layer agrees within this many times its own rounding error


def _distance(expected: Tensor, actual: Tensor) -> float:
    finite = expected.isfinite()
    error = float((actual.double().flatten() - expected.flatten())[finite.flatten()].norm())
    return error / max(float(expected[finite].norm()), 1e-300) if math.isfinite(error) else math.inf


class Tracker:
    def __init__(self, model: Model) -> None:
        self.model = model
        values = evaluate(model)
        exact = values
        with dropping("no layer has a float64 value", Rejected):
            exact = evaluate(cast(model, torch.float64))
        self._values = {n.name: values[n.name].double() for n in model.nodes if isinstance(values[n.name], Tensor)}
        self._limits = {}
        for name, value in self._values.items():
            unit = torch.finfo(values[name].dtype).eps if values[name].is_floating_point() else 0.0
            noise = max(_distance(exact[name].double(), value), unit * (8 if exact is values else 1))
            self._limits[name] = min(noise * _MARGIN, max(4 * noise, 0.01))
        self._errors = dict.fromkeys(self._values, math.inf)

    def observe(self, written: Tensor) -> None:
        for name, value in self._values.items():
            if value.numel() == written.numel():
                layouts = [value, *([value.permute(0, 2, 3, 1)] if value.dim() == 4 else [])]
                self._errors[name] = min(self._errors[name], *(_distance(layout, written) for layout in layouts))

    def layers(self) -> list[Layer]:
        readers = consumers(self.model)
        status: dict[str, str] = {}
        for node in reversed(self.model.nodes):
            if node.name in self._errors and self._errors[node.name] <= self._limits[node.name]:
                status[node.name] = "agrees"
            else:
                status[node.name] = (
                    "fused" if any(status[r.name] != "differs" for r in readers[node.name]) else "differs"
                )
        result = []
        for node in self.model.nodes:
            error = self._errors.get(node.name, math.inf)
            shown = status[node.name] != "fused" and error < math.inf
            if node.op != PICK:
                result.append(Layer(node.name, node.label, status[node.name], error if shown else None))
        return result
