"""TVM's ways into Relax."""

import functools
from typing import Any

import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx
from tvm.relax.frontend.torch import from_exported_program, from_fx

from mutfuzz.dialects.onnx.graph import graph_inputs
from mutfuzz.dialects.tvmscript.tir.signature import Signature
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.literals import dtype_name
from mutfuzz.routes.exported import Exported, Script


def _from_proto(exported: Exported, config: Config) -> Any:
    inputs = zip(graph_inputs(exported.graph), exported.select(exported.inputs), strict=True)
    shapes = {value.name: list(x.shape) for value, x in inputs}
    return from_onnx(exported.graph, shape_dict=None if config.dynamic else shapes)


def _from_trace(exported: Exported, config: Config) -> Any:
    symbol = functools.cache(lambda name: tvm.tirx.Var(name, "int64"))
    info = []
    for x, free in zip(exported.inputs, exported.axes or [{}] * len(exported.inputs), strict=True):
        info.append(([symbol(free[a]) if a in free else n for a, n in enumerate(x.shape)], dtype_name(x)))
    return from_fx(exported.graph, info)


def _from_program(exported: Exported, config: Config) -> Any:
    return from_exported_program(exported.graph, run_ep_decomposition=False)  # the exporter has done that


def _as_written(exported: Exported, config: Config) -> Any:
    return exported.graph.mod


def signature_of(exported: Exported) -> Signature | None:
    """That of a model which is a single kernel."""
    return exported.graph.signature if isinstance(exported, Script) else None


def _weights(mod: Any) -> list[Any]:
    nodes: list[Any] = []
    if isinstance(mod["main"], relax.Function):
        relax.analysis.post_order_visit(mod["main"], nodes.append)
    payloads = (getattr(node, name, None) for node in nodes for name in ("value", "data"))  # the latter in TVM 0.26
    return [payload for payload in payloads if isinstance(payload, tvm.runtime.Tensor)]


def imported(exported: Exported, config: Config) -> Any:
    """One import serves every pipeline. Its weights are put back each time, since wrong code may write to them."""
    if __name__ not in exported.memo:
        importers = {"onnx": _from_proto, "fx": _from_trace, "export": _from_program, SCRIPT_ROUTE: _as_written}
        mod = importers[config.frontend](exported, config)
        exported.memo[__name__] = mod, [(weight, weight.copyto(tvm.cpu())) for weight in _weights(mod)]
    mod, weights = exported.memo[__name__]
    for weight, original in weights:
        original.copyto(weight)
    return mod.clone()
