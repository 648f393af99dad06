"""`crash.pt`: a graph, its tensors and the configuration that it failed in, as data only."""

import io
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.config import Config
from mutfuzz.model.edit import map_tensors
from mutfuzz.model.graph import Branch, Model, Node, Ref, Symbol

FORMAT, VERSION = "mutfuzz-model", 3


@dataclass(frozen=True)
class Crash:
    model: Model
    config: Config | None = None
    history: tuple[str, ...] = ()


def _encode(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_encode, value))
    if isinstance(value, slice):
        return {"slice": _encode((value.start, value.stop, value.step))}
    if isinstance(value, Ref | Symbol):
        return {type(value).__name__.lower(): value.name}
    if isinstance(value, Branch):
        return {"branch": (value.parameters, list(map(_encode_node, value.nodes)), value.outputs)}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    return {"ellipsis": None} if value is ... else value


def _decode(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_decode, value))
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    readers: dict[str, Any] = {
        "ref": Ref,
        "symbol": Symbol,
        "bytes": bytes.fromhex,
        "branch": lambda v: Branch(v[0], tuple(map(_decode_node, v[1])), v[2]),
        "slice": lambda v: slice(*_decode(v)),
    }
    return ... if tag == "ellipsis" else readers[tag](content)


def _encode_node(node: Node) -> dict[str, Any]:
    kwargs = {key: _encode(value) for key, value in node.kwargs.items()}
    return {"name": node.name, "op": node.op, "args": _encode(node.args), "kwargs": kwargs, "state": node.state}


def _decode_node(stored: dict[str, Any]) -> Node:
    kwargs = {key: _decode(value) for key, value in stored["kwargs"].items()}
    return Node(stored["name"], stored["op"], _decode(stored["args"]), kwargs, stored["state"])


def dumps(crash: Crash) -> bytes:
    model = map_tensors(crash.model, lambda tensor: tensor.detach().clone())  # a view would save all of its base
    document = {
        "format": FORMAT,
        "version": VERSION,
        "dialect": model.dialect,
        "inputs": model.inputs,
        "constants": model.constants,
        "nodes": list(map(_encode_node, model.nodes)),
        "outputs": model.outputs,
        "opsets": model.opsets,
        "symbols": model.symbols,
        "config": crash.config.record() if crash.config else None,
        "history": crash.history,
    }
    buffer = io.BytesIO()
    torch.save(document, buffer)
    return buffer.getvalue()


def loads(data: bytes) -> Crash:
    return from_document(torch.load(io.BytesIO(data), map_location="cpu", weights_only=True))


def from_document(document: dict[str, Any]) -> Crash:
    """Raises ValueError for a document that is too new, damaged, or names an operator that is not allowed."""
    if document.get("version") not in range(1, VERSION + 1):
        raise ValueError(
            f"format version {document.get('version')!r}; this mutfuzz reads up to {VERSION}, so upgrade it"
        )
    try:
        nodes = tuple(map(_decode_node, document["nodes"]))
        symbols = {
            name: {int(axis): str(symbol) for axis, symbol in axes.items()}
            for name, axes in document.get("symbols", {}).items()
        }
        opsets = document["opsets"]
        dialect = document.get("dialect", "onnx" if opsets else "torch")  # older files do not name it
        model = Model(document["inputs"], nodes, document["outputs"], document["constants"], opsets, symbols, dialect)
        defined = {*model.inputs, *model.constants}
        for node in nodes:
            dialect_of(model).validate(node)
            if node.name in defined or not defined.issuperset(node.operands):
                raise ValueError(f"node {node.name!r} is defined twice or reads a value that is not defined")
            defined.add(node.name)
        if not defined.issuperset(model.outputs) or not all(isinstance(t, Tensor) for t in model.tensors()):
            raise ValueError("an output or a tensor is missing")
        config = Config.read(document["config"]) if document["config"] else None
        return Crash(model, config, tuple(map(str, document["history"])))
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"damaged: {type(error).__name__}: {error}") from None
