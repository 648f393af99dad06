"""TVM's parts as the installed build lists them, and noting those that a test reaches."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import tvm
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend
from tvm.relax.frontend.torch.exported_program_translator import ExportedProgramImporter
from tvm.relax.frontend.torch.fx_translator import TorchFXImporter
from tvm.s_tir.dlight import gpu

from mutfuzz.backends.monitor import Monitor, Step
from mutfuzz.backends.tvm import prefixes, steps, traces
from mutfuzz.model.reach import CONVERTER, LEGALIZER

_TORCH_IMPORTERS: dict[str, Any] = {"export": ExportedProgramImporter, "fx": TorchFXImporter}


def _converter_name(frontend: str, key: object) -> str:
    """The fx importer has the classes of layers among its keys."""
    return f"{frontend}/nn.{key.__name__}" if isinstance(key, type) else f"{frontend}/{key}"


def parts() -> dict[str, list[str]]:
    tables = {frontend: importer().convert_map for frontend, importer in _TORCH_IMPORTERS.items()}
    tables["onnx"] = onnx_frontend._get_convert_map()
    operators = map(tvm.ir.Op.get, tvm.ir.Op.list_op_names())
    rules = (name for name, rule in vars(gpu).items() if inspect.isclass(rule) and hasattr(rule, "apply"))
    return {
        "converters": [_converter_name(frontend, key) for frontend, table in tables.items() for key in table],
        "legalizers": [str(operator.name) for operator in operators if _has_a_legalizer(operator)],
        "passes": [name for name, value in vars(relax.transform).items() if _makes_a_pass(name, value)],
        "rules": [steps.of_rule(name).name for name in rules],
        "primitives": list(traces.PRIMITIVES),
    }


def _has_a_legalizer(operator: Any) -> bool:
    return operator.get_attr("FLegalize") is not None


def _makes_a_pass(name: str, value: Any) -> bool:
    if inspect.isclass(value):
        is_a_kind_of_pass = name.endswith("Pass")
        return issubclass(value, tvm.transform.Pass) and not is_a_kind_of_pass
    return inspect.isfunction(value) and name[0].isupper()


class _Table(dict[Any, Any]):
    """An importer's converters. It looks one up only to call it."""

    def __init__(self, converters: dict[Any, Any], frontend: str, monitor: Monitor) -> None:
        super().__init__(converters)
        self._frontend, self._monitor = frontend, monitor

    def __getitem__(self, key: Any) -> Any:
        self._monitor.features.add(CONVERTER + _converter_name(self._frontend, key))
        return super().__getitem__(key)


@contextlib.contextmanager
def noting_converters(monitor: Monitor) -> Iterator[None]:
    def noting(make_table: Callable[..., Any], frontend: str) -> Callable[..., Any]:
        return functools.wraps(make_table)(lambda *importer: _Table(make_table(*importer), frontend, monitor))

    makers = [(frontend, importer, "create_convert_map") for frontend, importer in _TORCH_IMPORTERS.items()]
    makers.append(("onnx", onnx_frontend, "_get_convert_map"))
    with contextlib.ExitStack() as stack:
        for frontend, owner, name in makers if monitor.probe.coverage else ():
            stack.enter_context(mock.patch.object(owner, name, noting(getattr(owner, name), frontend)))
        yield


def note_legalizers(step: Step, mod: Any, monitor: Monitor) -> None:
    """Call it before each step, with the module that the step is given."""
    if step == steps.LEGALIZE and monitor.probe.coverage:
        monitor.features.update(LEGALIZER + name for name, _ in prefixes.operators(mod))
