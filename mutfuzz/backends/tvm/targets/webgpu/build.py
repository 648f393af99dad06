"""Which adapter runs a library, and what the WGSL specification leaves to its driver."""

import functools
import os
import re
from typing import Any

from mutfuzz.backends.monitor import Monitor
from mutfuzz.backends.tvm.targets.base import Functions
from mutfuzz.backends.tvm.targets.common import bridge
from mutfuzz.backends.tvm.targets.common.gpu_build import BridgedBuilder
from mutfuzz.backends.tvm.targets.webgpu import devices, launcher
from mutfuzz.backends.tvm.targets.webgpu.target import SOFTWARE, TARGET
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device

_ULP = 2.0**-23
# The oracle allows an operator 8 times these, and takes the error of such functions as absolute. The specification's
# "Floating Point Accuracy" allows 2**-11 for sin and cos, 4096 ULPs for the inverse functions, and 3 + 2|x| for exp.
_EPSILONS = {"sin|cos|tan|asin|acos|atan|atan2": 2.0**-14, "exp|exp2|pow|sinh|cosh|asinh|acosh|atanh": 16 * _ULP}
_LEAST_EPSILON = 2 * _ULP  # any operation may round either way, and log and erf have absolute errors
# Functions that WGSL leaves to the driver for some finite arguments: which ones, and a version that does as C does.
_OPEN = {
    "pow": (
        "a base that is zero or negative",
        """if (b == 0.0) { return 1.0; }
        if (a == 0.0) { return 0.0; }
        return select(1.0, -1.0, a < 0.0 && b % 2.0 != 0.0) * pow(abs(a), b);""",
    ),
    "atan2": (
        "an argument that is zero",
        """let is_left = bitcast<i32>(b) < 0;
        let side = select(1.0, -1.0, bitcast<i32>(a) < 0);
        if (a == 0.0) { return side * select(0.0, 3.14159265, is_left); }
        if (b == 0.0) { return side * 1.57079633; }
        return atan2(a, b);""",
    ),
}


def _fully_defined(code: str) -> str:
    kind = "f16" if "enable f16" in code and "array<f32>" not in code else "f32"
    for name, (_, body) in _OPEN.items():
        code = re.sub(rf"\b{name}\(", f"defined_{name}(", code)
        code += f"\nfn wide_{name}(a: f32, b: f32) -> f32 {{ {body} }}"
        code += f"\nfn defined_{name}(a: {kind}, b: {kind}) -> {kind} {{ return {kind}(wide_{name}(f32(a), f32(b))); }}"
    return code


def _start_afresh() -> None:
    """A forked process has none of the driver's threads. It needs new devices, and freeing the old ones would hang."""
    if launcher.webgpu_adapters.cache_info().currsize:
        _inherited.append((launcher.webgpu_adapters, launcher.webgpu_device))
        launcher.webgpu_adapters = functools.cache(launcher.webgpu_adapters.__wrapped__)
        launcher.webgpu_device = functools.cache(launcher.webgpu_device.__wrapped__)


_inherited: list[object] = []
os.register_at_fork(after_in_child=_start_afresh)


class WebGpuBuilder(BridgedBuilder):
    def gpus(self) -> list[str]:
        return [name] if (name := devices.gpu()) else []

    def implementations(self, config: Config) -> dict[str, str]:
        on_a_gpu = dict.fromkeys(self.gpus(), "gpu") if TARGET.device(config) == Device.GPU else {}
        return {name: kind for name, kind in {**on_a_gpu, **SOFTWARE}.items() if kind in launcher.webgpu_adapters()}

    def require_types(self, kernels: Any) -> None:
        """TVM refuses them too, but in the words of whichever check meets them first."""
        on_the_device = (kernel for kernel in kernels.functions.values() if not kernel.attrs.get("tirx.is_host_func"))
        for tensor in (each for kernel in on_the_device for each in kernel.params if hasattr(each, "shape")):
            if (dtype := str(tensor.dtype).removeprefix("T.")).endswith("64"):
                raise NotImplementedError(f"WGSL has no {dtype}")

    def launched(self, kernels: Any, library: Any, config: Config, monitor: Monitor) -> Functions:
        monitor.runs_on, kind = next(iter(self.candidates(config, monitor).items()))
        monitor.assumes_finite = "WGSL lets a driver assume that there is no infinity or NaN"
        if _OPEN.keys() & monitor.probe.skipped:
            return launcher.load(library, kind, _fully_defined)
        for name, (arguments, _) in _OPEN.items():
            if re.search(rf"\b{name}\(", bridge.device_code(library)[1]):
                monitor.left_open[name] = f"WGSL leaves `{name}` of {arguments} to the driver"
        return launcher.load(library, kind)

    def precision(self, sources: list[str]) -> float:
        text = "".join(sources)
        return max(
            (epsilon for names, epsilon in _EPSILONS.items() if re.search(rf"\b({names})\(", text)),
            default=_LEAST_EPSILON,
        )


BUILDER = WebGpuBuilder(TARGET)
