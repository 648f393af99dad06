"""Sparing PyTorch's exporters the set-up that they repeat on every call: over half of a small export's cost.

These are private functions, so each is left alone where a PyTorch version lacks it.
"""

import contextlib
import functools
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from onnx.reference.ops import load_op

_Override = Callable[[dict[Any, Any]], contextlib.AbstractContextManager[None]]


def _remembering(original: _Override, fakes: Any) -> _Override:
    """`original` gives some 700 operators other kernels for the length of one export. This builds each set once."""
    built: dict[tuple[Any, str], tuple[dict[Any, Any], Any]] = {}

    @contextlib.contextmanager
    def override(decompositions: dict[Any, Any]) -> Iterator[None]:
        usual = {op: op.py_kernels for op in decompositions}
        try:
            for op, decomposition in decompositions.items():
                key = op, getattr(decomposition, "func", decomposition).__qualname__  # closures are new each time
                if key not in built:
                    with original({op: decomposition}):
                        built[key] = dict(op.py_kernels), fakes.op_implementations_dict.get(op)
                op.py_kernels, rule = built[key]
                op._dispatch_cache.clear()
                if op not in fakes.op_implementations_dict:
                    fakes.register_op_impl(op)(rule)
            yield
        finally:
            for op, kernels in usual.items():
                op.py_kernels = kernels
                op._dispatch_cache.clear()
                fakes._deregister_op_impl(op)

    return override


def remember_registries() -> None:
    load_op("", "Add")  # ONNX's reference, which runs exported graphs, lists all of its operators for the first
    utils, program, fakes, registration = (
        importlib.import_module(f"torch.{name}")
        for name in (
            "_export.utils",
            "export.exported_program",
            "_subclasses.fake_impls",
            "onnx._internal.exporter._registration",
        )
    )
    for owner, name in (
        (utils, "_materialize_cpp_cia_ops"),
        (utils, "_collect_all_valid_cia_ops_for_namespace"),
        (program, "_is_preservable_cia_op"),
        (registration.ONNXRegistry, "from_torchlib"),
    ):
        if hasattr(owner, name):
            setattr(owner, name, staticmethod(functools.cache(getattr(owner, name))))
    name = "_override_composite_implicit_decomp"
    if hasattr(program, name) and vars(fakes).keys() >= {"op_implementations_dict", "_deregister_op_impl"}:
        setattr(program, name, _remembering(getattr(program, name), fakes))
