"""`crash.pt`: a graph, its tensors and the configuration that it failed in, as data only."""

import io
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mutfuzz.config import Config
from mutfuzz.dialects.any import dialect_of
from mutfuzz.model.edit import map_tensors
from mutfuzz.model.graph import Model, Node, Ref, Symbol

FORMAT, VERSION = "mutfuzz-model", 2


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
        "slice": lambda v: slice(*_decode(v)),
    }
    return ... if tag == "ellipsis" else readers[tag](content)


def dumps(crash: Crash) -> bytes:
    model = map_tensors(crash.model, lambda tensor: tensor.detach().clone())  # a view would save its base
    nodes = [
        {
            "name": node.name,
            "op": node.op,
            "args": _encode(node.args),
            "kwargs": {key: _encode(value) for key, value in node.kwargs.items()},
            "state": node.state,
        }
        for node in model.nodes
    ]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "inputs": model.inputs,
        "constants": model.constants,
        "nodes": nodes,
        "outputs": model.outputs,
        "opsets": model.opsets,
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
        nodes = tuple(
            Node(n["name"], n["op"], _decode(n["args"]), {k: _decode(v) for k, v in n["kwargs"].items()}, n["state"])
            for n in document["nodes"]
        )
        model = Model(document["inputs"], nodes, document["outputs"], document["constants"], document["opsets"])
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
