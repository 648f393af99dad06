"""A compiled model in TVM's virtual machine."""

import functools
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from torch import Tensor
from tvm import relax
from tvm.support import cc

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import guards, space, steps, targets
from mutfuzz.backends.tvm.targets.base import Functions
from mutfuzz.backends.tvm.targets.common import launching
from mutfuzz.model.config import Config
from mutfuzz.model.literals import to_array, to_tensor
from mutfuzz.model.verdict import Device
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import MutfuzzError

# After an error on a GPU, freeing its memory fails too, and TVM then aborts. An error's traceback holds the tensors,
# until the sandbox ends this process.
_never_freed: list[Exception] = []


def flatten(value: Any) -> Iterator[Tensor]:
    if isinstance(value, tvm.runtime.Tensor):
        yield to_tensor(value.numpy())
    elif isinstance(value, tvm_ffi.Shape | bool | int | float):
        yield to_tensor(np.array(value))
    elif value is not None:
        for item in value:
            yield from flatten(item)


@dataclass(frozen=True)
class _Call:
    arguments: list[Any]
    contents: list[bytes]  # of those, before the call
    result: Any


def _reloaded(linked: Any) -> Any:
    if not cc.get_cc():
        raise NotImplementedError("--reload needs a C++ compiler")
    with tempfile.TemporaryDirectory() as folder:
        linked.export_library(f"{folder}/model.so")
        return tvm.runtime.load_module(f"{folder}/model.so")


@dataclass
class Executable:
    linked: Any
    exported: Exported
    config: Config
    monitor: Monitor
    runnable: bool
    sources: list[str]  # that were generated for its device
    functions: Functions | None = None  # a launcher's, in the place of the library's
    _first: "_Call | None" = field(default=None, init=False)

    @functools.cached_property
    def _device(self) -> Any:
        return tvm.device(targets.of(self.config).device_name)

    def _virtual_machine(self, library: Any) -> Any:
        if self.functions is None:
            return relax.VirtualMachine(library, self._device)
        return launching.virtual_machine(library, {name: self._launched(name) for name in self.functions}, self._device)

    def _launched(self, name: str) -> Callable[..., Any]:
        assert self.functions
        return self.monitor.in_a_driver()(self.functions[name])

    @functools.cached_property
    def _machine(self) -> Any:
        reloads = space.is_reloaded(self.config) and self.monitor.begin(steps.RELOAD)
        self.monitor.begin(steps.GENERATE)  # LLVM's JIT runs here
        library = _reloaded(self.linked) if reloads else self.linked
        if not self._guards:
            return self._virtual_machine(library)
        usual = tvm_ffi.get_global_func(guards.ALLOCATOR)
        tvm_ffi.register_global_func(guards.ALLOCATOR, self._guards["allocate"], override=True)
        try:
            return self._virtual_machine(library)  # it looks its functions up once
        finally:
            tvm_ffi.register_global_func(guards.ALLOCATOR, usual, override=True)

    @functools.cached_property
    def _guards(self) -> dict[str, Any]:
        """What `guards.SOURCE` defines, if it is in use."""
        names: dict[str, Any] = {}
        if space.is_guarded(self.config):
            names |= {"math": math, "np": np, "tvm": tvm}
            exec(guards.SOURCE, names)
        return names

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self.run_watched(inputs, None)

    def run_watched(self, inputs: Sequence[Tensor], observe: Callable[[Tensor], None] | None) -> list[Tensor]:
        target = targets.of(self.config)
        try:
            return self._run(inputs, observe)
        except target.builder.setup_errors as error:
            raise MutfuzzError(f"{error}. Run `mutfuzz doctor`") from None
        except Exception as error:
            if target.device(self.config) == Device.GPU:
                _never_freed.append(error)
            raise

    def _run(self, inputs: Sequence[Tensor], observe: Callable[[Tensor], None] | None) -> list[Tensor]:
        machine = self._machine
        if observe:
            machine = self._virtual_machine(self.linked)

            def watch(_: Any, name: str, before: bool, result: Any, *args: Any) -> None:
                if not before and not name.startswith("vm.builtin") and isinstance(args[-1], tvm.runtime.Tensor):
                    observe(to_tensor(args[-1].numpy()))  # a kernel's last argument is its destination

            machine.set_instrument(watch)
        self.monitor.begin(steps.RUN)
        return self._call(machine, inputs)

    def _call(self, machine: Any, inputs: Sequence[Tensor]) -> list[Tensor]:
        arrays = list(map(to_array, self.exported.select(inputs)))
        arguments = [tvm.runtime.tensor(x, self._device) for x in arrays]
        if self._guards:
            self._guards["margins"].clear()
            arguments = [self._guards["guarded"](x.shape, x.dtype).copyfrom(x) for x in arguments]
        result = machine["main"](*arguments)
        self._first = self._first or _Call(arguments, [x.tobytes() for x in arrays], result)
        return list(flatten(result))

    def first_outputs(self) -> list[Tensor]:
        return list(flatten(self._first and self._first.result))

    def has_changed_inputs(self) -> bool:
        return bool(self._first and [x.numpy().tobytes() for x in self._first.arguments] != self._first.contents)

    def has_overrun(self) -> bool:
        return bool(self._guards) and not eval(guards.INTACT, self._guards)

    def __del__(self) -> None:
        """The guards' functions and their names refer to each other, and would keep the tensors until a collection."""
        vars(self).get("_guards", {}).get("margins", []).clear()

    def save(self, folder: Path) -> None:
        self.linked.export_library(str(folder / "model.so"))
        for name, code in targets.of(self.config).builder.device_files(self.sources, self.config).items():
            (folder / name).write_bytes(code)


class KernelExecutable(Executable):
    """A single kernel, which is called directly. `linked` is its library."""

    def _run(self, inputs: Sequence[Tensor], observe: Callable[[Tensor], None] | None) -> list[Tensor]:
        if observe:
            raise NotImplementedError("the blocks of one kernel cannot be watched")
        self.monitor.begin(steps.GENERATE)  # LLVM's JIT runs here
        kernel = self._launched("main") if self.functions else self.linked["main"]
        signature = self.exported.graph.signature
        arrays, arguments = signature.arguments(list(map(to_array, inputs))), []
        self._guards.get("margins", []).clear()
        for parameter, x in zip(signature.parameters, arrays, strict=True):
            argument = x.item() if parameter.is_scalar else tvm.runtime.tensor(x, self._device)
            is_guarded = self._guards and not parameter.is_scalar
            arguments.append(self._guards["guarded"](x.shape, argument.dtype).copyfrom(x) if is_guarded else argument)
        self.monitor.begin(steps.RUN)
        kernel(*arguments)
        results = [arguments[position] for position in signature.outputs]
        read = [i for i, p in enumerate(signature.parameters) if i not in signature.outputs and not p.is_scalar]
        self._first = self._first or _Call([arguments[i] for i in read], [arrays[i].tobytes() for i in read], results)
        return list(flatten(results))

    def save(self, folder: Path) -> None:
        raise MutfuzzError("a bundle runs whole models, and this one is a single kernel")
