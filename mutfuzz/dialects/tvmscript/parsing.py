"""All that this dialect asks of TVM. Only the sandbox imports this module."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tvm
from tvm import relax, s_tir, tirx
from tvm.script import ir as I
from tvm.script import relax as R
from tvm.script import tirx as T

from mutfuzz.dialects.tvmscript.source import Script
from mutfuzz.dialects.tvmscript.tir.signature import Signature
from mutfuzz.model.literals import Array, to_array
from mutfuzz.support.errors import MutfuzzError, brief


class _Omitted:
    def __getitem__(self, _: object) -> None:
        raise LookupError("its constants are missing; print the module with `script(show_meta=True)`")


# TVM prints a module with these imports commented out, and issues quote it so.
PRELUDE = {"I": I, "R": R, "T": T, "tvm": tvm, "TypeVar": TypeVar, "metadata": _Omitted()}


def parse(script: Script) -> Any:
    arrays = {name: to_array(tensor) for name, tensor in script.constants.items()}
    return tvm.script.from_source("\n".join(script.lines), PRELUDE | arrays)


def load(path: Path) -> Any:
    try:
        return tvm.ir.load_json(path.read_text(encoding="utf-8-sig"))
    except Exception as error:
        raise MutfuzzError(
            f"{path}: TVM {tvm.__version__} cannot read this as a saved module: {brief(error)}"
        ) from error


def is_a_kernel(mod: Any) -> bool:
    return isinstance(mod["main"], tirx.PrimFunc)


def with_main(net: Any, label: str) -> Any:
    """A well-formed module whose entry is `main`. That is its one Relax function to call, or else its one kernel."""
    if not isinstance(net, tvm.IRModule | tirx.PrimFunc | relax.Function):
        raise MutfuzzError(f"{label}: it holds a {type(net).__name__}, and no IRModule or PrimFunc")
    mod = net.clone() if isinstance(net, tvm.IRModule) else tvm.IRModule({"main": net})
    functions = {name.name_hint: function for name, function in mod.functions_items()}
    entries = [name for name, function in functions.items() if isinstance(function, relax.Function)] or [*functions]
    public = [name for name in entries if "global_symbol" in functions[name].attrs]
    entries = ["main"] if "main" in entries else public or entries
    if len(entries) != 1:
        names = f"it has {', '.join(entries)}" if entries else "it has none"
        raise MutfuzzError(f"{label}: which function is the model? Call it `main`; {names}")
    if entries != ["main"]:
        del mod[entries[0]]
    mod["main"] = functions[entries[0]].with_attr("global_symbol", "main")
    if is_a_kernel(mod) and "Idx." in mod.script():  # its author has bound it to threads
        mod["main"] = mod["main"].with_attr("tirx.is_scheduled", True)
    try:
        relax.analysis.well_formed(mod)
        s_tir.analysis.verify_well_formed(mod)
    except Exception as error:
        raise MutfuzzError(f"{label}: the module is ill-formed: {brief(error)}") from error
    return mod


def compiled_plainly(mod: Any, signature: Signature | None) -> Callable[[Sequence[Array]], list[Array]]:
    """The module as TVM compiles it for the CPU, with no pass or schedule."""
    executable = tvm.compile(mod.clone(), "llvm")

    def arrays_in(value: Any) -> list[Array]:
        if isinstance(value, tvm.runtime.Tensor):
            return [value.numpy()]
        return [np.array(value)] if np.isscalar(value) else [array for item in value or () for array in arrays_in(item)]

    def run(inputs: Sequence[Array]) -> list[Array]:
        if signature is None:
            return arrays_in(relax.VirtualMachine(executable, tvm.cpu())["main"](*map(tvm.runtime.tensor, inputs)))
        pairs = zip(signature.parameters, signature.arguments(inputs), strict=True)
        arguments = [x.item() if parameter.is_scalar else tvm.runtime.tensor(x) for parameter, x in pairs]
        executable["main"](*arguments)
        return arrays_in([arguments[position] for position in signature.outputs])

    return run
