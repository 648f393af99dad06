"""A call of a Relax operator as plain data. A stored one is checked as it is read, as a kernel is."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, TypeAdapter

from mutfuzz.dialects.tvmscript.relax.semantics import MEANINGS
from mutfuzz.dialects.tvmscript.tir.stages import AS_JSON
from mutfuzz.dialects.tvmscript.tir.tree import Dtype, Expr, Kernel, Name
from mutfuzz.model.graph import Node

PREFIX, KEY = "relax.", "_call"  # a node's one keyword holds its call, as JSON
ALIAS = "alias"  # binds another name to a value
KERNEL_CALLS = ("call_tir", "call_tir_inplace")
# They have no effects and call no function by its name, so a stored graph may hold them.
_NOT_INTERPRETED = (
    "collapse_sum_like collapse_sum_to dequantize ewise_fma grad.avg_pool2d_backward grad.max_pool2d_backward "
    "grad.nll_loss_backward grad.take_backward hamming_window image.affine_grid layout_transform "
    "multinomial_from_uniform nn.batch_flatten nn.cross_entropy_with_logits nn.dropout nn.nll_loss quantize "
    "reverse_sequence size vision.get_valid_counts vision.multibox_transform_loc vision.non_max_suppression "
    "vision.roi_align vision.roi_pool"
).split()
OPERATORS = frozenset({*MEANINGS, *_NOT_INTERPRETED, *KERNEL_CALLS, ALIAS})


def _operator(name: str) -> str:
    if name not in OPERATORS:
        raise ValueError(f"{name!r} is not a Relax operator that mutfuzz knows")
    return name


@dataclass(frozen=True)
class Operand:
    position: int  # among the node's arguments
    tag: Literal["operand"] = "operand"


@dataclass(frozen=True)
class Group:
    items: tuple[Argument, ...]
    tag: Literal["group"] = "group"


@dataclass(frozen=True)
class Shape:
    sizes: tuple[Expr, ...]
    tag: Literal["shape"] = "shape"


@dataclass(frozen=True)
class Number:
    value: Expr
    tag: Literal["number"] = "number"


Argument = Annotated[Operand | Group | Shape | Number, Field(discriminator="tag")]
Plain = bool | int | float | str | None


@dataclass(frozen=True)
class TensorType:
    dtype: Dtype
    shape: tuple[Expr, ...]


@dataclass(frozen=True)
class Call:
    operator: Annotated[str, AfterValidator(_operator)]  # such as `nn.conv2d`
    arguments: tuple[Argument, ...]
    attributes: tuple[tuple[Name, Plain | tuple[Plain, ...]], ...]
    operands: tuple[TensorType, ...]  # of the node's arguments, as TVM had them
    results: tuple[TensorType, ...]  # that TVM inferred from those
    gives_a_tuple: bool = False
    kernel: Kernel | None = None  # that `call_tir` calls
    kernel_name: Name = "kernel"

    @property
    def op(self) -> str:
        """That of its node."""
        return PREFIX + self.operator.rpartition(".")[2]


_STORED = TypeAdapter(tuple[Call], config=AS_JSON)


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> Call:
    return _STORED.validate_json(text)[0]


def call_of(node: Node) -> Call:
    return _parsed(node.kwargs[KEY])


def with_call(node: Node, call: Call) -> Node:
    return replace(node, op=call.op, kwargs={KEY: _STORED.dump_json((call,)).decode()})
