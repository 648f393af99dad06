"""A model as the exporters and the reference take it."""

from dataclasses import dataclass, field
from functools import cached_property

import onnx
from torch import Tensor, nn

from mutfuzz.config import Config
from mutfuzz.dialects.axes import Axes, free_axes
from mutfuzz.dialects.onnx.graph import from_onnx, to_onnx
from mutfuzz.dialects.torch.capture import capture
from mutfuzz.dialects.torch.execute import build
from mutfuzz.model.graph import Model


@dataclass(eq=False)
class Subject:
    """A user's module is tested as it came; its graph is only made when something needs one."""

    net: nn.Module | onnx.ModelProto
    inputs: tuple[Tensor, ...]
    notes: list[str] = field(default_factory=list)
    config: Config | None = None  # the one that a `crash.pt` failed in
    history: tuple[str, ...] = ()

    @classmethod
    def of(cls, model: Model) -> "Subject":
        subject = cls(to_onnx(model) if model.is_onnx else build(model), tuple(model.inputs.values()))
        subject.graph = model
        return subject

    @cached_property
    def axes(self) -> Axes:
        return free_axes(self.net, self.inputs)

    @cached_property
    def graph(self) -> Model:
        if isinstance(self.net, onnx.ModelProto):
            return from_onnx(self.net, self.inputs)
        return capture(self.net, self.inputs)
