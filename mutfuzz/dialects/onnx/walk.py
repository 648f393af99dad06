"""Running an ONNX graph node by node, into its branches and loops, with any implementation of the operators."""

from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from mutfuzz.support.errors import rejecting

Scope = MutableMapping[str, Any]
Kernel = Callable[[onnx.NodeProto, dict[str, Any]], list[Any]]  # gives the results that have a name


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def inner_reads(node: onnx.NodeProto) -> Iterator[str]:
    """Every name that the node's subgraphs use."""
    for attribute in node.attribute:
        for graph in (attribute.g, *attribute.graphs):
            for inner in graph.node:
                yield from inner.input
                yield from inner_reads(inner)
            yield from (value.name for value in graph.output)


@rejecting()
def walk(graph: onnx.GraphProto, given: Scope, kernel: Kernel) -> Scope:
    """Every value of the graph itself. `given` holds its inputs, and what it sees of the graphs around it."""
    scope: Scope = ChainMap({}, given)
    scope.update({tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer})
    for node in graph.node:
        is_control = node.op_type in _CONTROL and not node.domain and (node.op_type != "Scan" or node.input[0])
        if is_control:
            results = _CONTROL[node.op_type](node, scope, kernel)
            scope.update((name, value) for name, value in zip(node.output, results, strict=False) if name)
        else:
            names = [*filter(None, node.input), *(name for name in inner_reads(node) if name in scope)]
            results = kernel(node, {name: scope[name] for name in names})
            scope.update(zip(filter(None, node.output), results, strict=True))
    return scope


def _call(body: onnx.GraphProto, arguments: list[Any], outer: Scope, kernel: Kernel) -> list[Any]:
    given = dict(zip((value.name for value in body.input), arguments, strict=False))
    scope = walk(body, ChainMap(given, outer), kernel)
    return [scope[value.name] for value in body.output]


def _if(node: onnx.NodeProto, scope: Scope, kernel: Kernel) -> list[Any]:
    return _call(attributes_of(node)["then_branch" if scope[node.input[0]] else "else_branch"], [], scope, kernel)


def _stacked(rows: list[Any], declared: onnx.ValueInfoProto, axis: int = 0) -> Any:
    if rows:
        return np.stack(rows, axis)
    kind = declared.type.tensor_type
    return np.empty((0, *(dim.dim_value for dim in kind.shape.dim)), helper.tensor_dtype_to_np_dtype(kind.elem_type))


def _loop(node: onnx.NodeProto, scope: Scope, kernel: Kernel) -> list[Any]:
    body = attributes_of(node)["body"]
    most, goes_on, *states = (scope[name] if name else None for name in node.input)
    has_condition, condition = goes_on is not None, np.array(True) if goes_on is None else goes_on
    rows: list[list[Any]] = []
    while (most is None or len(rows) < most) and (condition or not has_condition):
        condition, *results = _call(body, [np.array(len(rows)), condition, *states], scope, kernel)
        states, row = results[: len(states)], results[len(states) :]
        rows.append(row)
    scans = enumerate(body.output[1 + len(states) :])
    return [*states, *(_stacked([row[i] for row in rows], declared) for i, declared in scans)]


def _scan(node: onnx.NodeProto, scope: Scope, kernel: Kernel) -> list[Any]:
    attributes, operands = attributes_of(node), [scope[name] for name in node.input]
    body, count = attributes["body"], len(operands) - attributes["num_scan_inputs"]

    def setting(name: str, i: int) -> int:
        return int(attributes[name][i]) if name in attributes else 0

    def in_order(items: Any, name: str, i: int) -> Any:
        return items[::-1] if setting(name, i) else items

    states, rows = operands[:count], []
    sequences = [
        in_order(np.moveaxis(x, setting("scan_input_axes", i), 0), "scan_input_directions", i)
        for i, x in enumerate(operands[count:])
    ]
    for slices in zip(*sequences, strict=True):
        results = _call(body, [*states, *map(np.asarray, slices)], scope, kernel)
        states = results[:count]
        rows.append(results[count:])
    return states + [
        _stacked(in_order([row[i] for row in rows], "scan_output_directions", i), value, setting("scan_output_axes", i))
        for i, value in enumerate(body.output[count:])
    ]


_CONTROL = {"If": _if, "Loop": _loop, "Scan": _scan}
