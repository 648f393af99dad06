"""torch.fx, told which layers to keep whole, and taught to follow what Python does to sizes."""

import math
from typing import Any

import torch
from torch import fx, nn

from mutfuzz.dialects.torch.catalog import SPECS

# The functions that a trace records for arithmetic on sizes, by the names that a graph gives them.
SIZE_FUNCTIONS: dict[Any, str] = {
    torch.ops.aten.sym_size.int: "Tensor.size",
    torch.ops.aten.sym_numel.default: "Tensor.numel",
    torch.sym_max: "builtins.max",
    torch.sym_min: "builtins.min",
    torch.sym_int: "builtins.int",
    torch.sym_float: "builtins.float",
    torch.sym_sqrt: "math.sqrt",
    round: "builtins.round",
    **{function: f"math.{function.__name__}" for function in (math.ceil, math.floor, math.log2, math.sqrt, math.trunc)},
}


class _Roundable(fx.Proxy):
    def __round__(self, *digits: int) -> fx.Proxy:
        return self.tracer.create_proxy("call_function", round, (self, *digits), {})


class Tracer(fx.Tracer):
    def __init__(self, keeps_state: bool = False, follows_sizes: bool = False) -> None:
        super().__init__()
        self.proxy_buffer_attributes = keeps_state  # else what is done to a buffer is done now, and not recorded
        self._follows_sizes = follows_sizes

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return f"nn.{type(m).__name__}" in SPECS and type(m) is getattr(nn, type(m).__name__)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Roundable(node, self) if self._follows_sizes else super().proxy(node)
