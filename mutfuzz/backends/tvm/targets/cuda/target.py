"""NVIDIA's GPUs: what their errors mean, and their lines of a repro script."""

from types import MappingProxyType

from mutfuzz.backends.target import GPUS
from mutfuzz.backends.tvm.targets.base import ErrorRules, TvmTarget
from mutfuzz.model.config import Config
from mutfuzz.model.finding import NO_DEVICE_STATUS
from mutfuzz.model.verdict import CODEGEN, RUNTIME, Device, Hint, Outcome, Verdict

# What the machine is at fault for, by the names that CUDA's runtime and its driver give it.
_MACHINE_FAULTS = (
    "MemoryAllocation|OUT_OF_MEMORY",
    "DevicesUnavailable|DEVICE_UNAVAILABLE|DeviceAlreadyInUse|CONTEXT_ALREADY_IN_USE",
    "ECCUncorrectable|ECC_UNCORRECTABLE|NvlinkUncorrectable|NVLINK_UNCORRECTABLE|Contained|CONTAINED",
    "InitializationError|NOT_INITIALIZED|NoDevice|NO_DEVICE|SystemNotReady|SYSTEM_NOT_READY",
    "InsufficientDriver|SystemDriverMismatch|SYSTEM_DRIVER_MISMATCH",
)
_BAD_LAUNCH = "launch size beyond"
_VERDICTS = (
    # The emulator's.
    (r"^NotEmulated", Verdict.NOT_RUN),
    (r"^UndefinedResult", Verdict.WRONG_RESULT),
    (r"^KernelFault", Verdict.CRASH),
    # The device is full, busy or broken, which says nothing about the compiler.
    (rf"(cudaError|CUDA_ERROR_)({'|'.join(_MACHINE_FAULTS)})|CUDA:? (error: )?out of memory", Verdict.INCONCLUSIVE),
    # A vendor's library that this TVM or device does not have.
    (r"(?i)(cannot find|not found|no function).*\bcontrib\.(cublas|cudnn|curand|cutlass|thrust)", Verdict.NOT_RUN),
    # Device code for another GPU.
    (r"NO_BINARY_FOR_GPU|no kernel image", Verdict.NOT_RUN),
    # TVM accepted the model and wrote a kernel that cannot be compiled or launched.
    (rf"NVRTC|Compilation error|{_BAD_LAUNCH}", Verdict.CRASH),
)
_HINTS = {Hint.VAGUE: "Compilation error|NVRTC", Hint.WATCHED: "^(KernelFault|UndefinedResult)"}
_NVRTC_WARNINGS = r"(?s)(?<=NVRTC compilation failed:\n).*?(?=[^\n]*\(\d+\): (catastrophic )?error)"


class Cuda(TvmTarget):
    name = device_name = "cuda"
    title = "CUDA"
    family = GPUS
    is_host = False
    uses_gpu = is_bundled = True
    has_kernel_source = True
    fuses_by_default = True
    emulator = "an emulator that runs the generated CUDA source on a CPU"
    unwatched = (
        "A GPU does not watch for this, so the script may succeed there. `compute-sanitizer` may miss it too: it "
        "checks whole allocations, and the virtual machine rounds those up to 4,096 bytes unless it has "
        '`memory_cfg="naive"`.'
    )
    emulator_needs = "needs a C++ compiler, and has one"
    shares = MappingProxyType({Device.GPU: 1 / 3, Device.EMULATED: 0.2, Device.NONE: 0.03})
    specs = MappingProxyType({"cuda": {"kind": "cuda"}})
    # It has no tensor intrinsics, and the limits of every GPU.
    tuning_spec = MappingProxyType(
        {"kind": "cuda", "arch": "sm_70", "max_threads_per_block": 1024, "max_shared_memory_per_block": 49152}
    )
    default_schedule = "relax.backend.cuda.pipeline.legalize_passes(target)[-1]"
    errors = ErrorRules(_VERDICTS, _HINTS, noise=(_NVRTC_WARNINGS,))

    def definition(self, config: Config) -> list[str]:
        spec, host = self.spec(config), self.host_spec(config)
        detected = "'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'"
        options = ", ".join(f"{key!r}: {value!r}" for key, value in spec.items() if key != "arch")
        return [
            f"arch = {repr(spec['arch']) if 'arch' in spec else detected}",
            f"target = tvm.target.Target({{{options}, 'arch': arch}}, host={host if len(host) > 1 else 'llvm'!r})",
        ]

    def before_compiling(self, outcome: Outcome, pipeline: str) -> list[str]:
        if _BAD_LAUNCH not in outcome.message:
            return []
        return [
            "with target:",
            f"    kernels = {pipeline}(mod).script()",
            "limits = {'threadIdx.x': 1024, 'threadIdx.y': 1024, 'threadIdx.z': 64}",
            "limits |= {'blockIdx.y': 65535, 'blockIdx.z': 65535}",
            "for size, axis in re.findall(r'thread_binding\\((?:T.int64\\()?(\\d+)\\)?, thread=\"(.+?)\"', kernels):",
            "    assert int(size) <= limits.get(axis, 2**31 - 1), f'launch size beyond the limit: {axis} is {size}'",
        ]

    def after_compiling(self, config: Config, outcome: Outcome) -> list[str]:
        if outcome.stage == RUNTIME:
            return ["if not tvm.cuda().exist:", "    print('this needs a GPU')", f"    sys.exit({NO_DEVICE_STATUS})"]
        lines = ["if not tvm.cuda().exist:"]
        if outcome.stage == CODEGEN:
            lines += [
                "    for kernels in executable.mod.imports[0].imports:",
                "        with target:",
                "            tvm.get_global_func('tvm_callback_cuda_compile')(kernels.inspect_source())",
            ]
        return [*lines, "    print('compiled; there is no GPU to run it on')", "    sys.exit(0)"]


TARGET = Cuda()
