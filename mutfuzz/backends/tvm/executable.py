"""A compiled model in TVM's virtual machine."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from torch import Tensor
from tvm import relax

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm import steps
from mutfuzz.backends.tvm.cuda import emulator, kernels, toolchain
from mutfuzz.config import Config
from mutfuzz.errors import MutfuzzError
from mutfuzz.model.literals import to_array, to_tensor
from mutfuzz.routes.exported import Exported
from mutfuzz.verdict import Device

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


@dataclass
class Executable:
    linked: Any
    exported: Exported
    config: Config
    monitor: Monitor
    runnable: bool
    sources: list[str]  # of its CUDA modules

    @functools.cached_property
    def _device(self) -> Any:
        return tvm.cuda() if self.config.cuda else tvm.cpu()

    @functools.cached_property
    def _machine(self) -> Any:
        self.monitor.begin(steps.GENERATE)  # LLVM's JIT runs here
        return relax.VirtualMachine(self.linked, self._device)

    def run(self, inputs: Sequence[Tensor], observe: Callable[[Tensor], None] | None = None) -> list[Tensor]:
        try:
            return self._run(inputs, observe)
        except emulator.EmulatorUnavailable as error:
            raise MutfuzzError(f"{error}. Run `mutfuzz doctor`") from None
        except Exception as error:
            if self.config.cuda and kernels.device_of(self.config) == Device.GPU:
                _never_freed.append(error)
            raise

    def _run(self, inputs: Sequence[Tensor], observe: Callable[[Tensor], None] | None) -> list[Tensor]:
        machine = self._machine
        if observe:
            machine = relax.VirtualMachine(self.linked, self._device)

            def watch(_: Any, name: str, before: bool, result: Any, *args: Any) -> None:
                if not before and not name.startswith("vm.builtin") and isinstance(args[-1], tvm.runtime.Tensor):
                    observe(to_tensor(args[-1].numpy()))  # a kernel's last argument is its destination

            machine.set_instrument(watch)
        self.monitor.begin(steps.RUN)
        arrays = [tvm.runtime.tensor(to_array(x), self._device) for x in self.exported.select(inputs)]
        return list(flatten(machine["main"](*arrays)))

    def save(self, folder: Path) -> None:
        self.linked.export_library(str(folder / "model.so"))
        for source in self.sources:
            binary = toolchain.cubin(source, kernels.architecture(self.config))
            (folder / f"{hashlib.sha256(source.encode()).hexdigest()}.cubin").write_bytes(binary)
