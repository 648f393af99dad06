"""The part of a repro script that takes the exported graph through TVM, as `compiler` does."""

import torch

from mutfuzz.backends.script import Draft
from mutfuzz.backends.tvm import space, steps
from mutfuzz.config import Config
from mutfuzz.dialects.any import evaluate
from mutfuzz.finding import NO_DEVICE_STATUS
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import returns_containers
from mutfuzz.verdict import CODEGEN, RUNTIME, Outcome

IMPORTS = {
    "import tvm": r"\btvm\.",
    "from tvm import relax": r"\brelax\.",
    "from tvm.relax.frontend.onnx import from_onnx": "from_onnx",
    "from tvm.relax.frontend.torch import from_exported_program": "from_exported_program",
    "from tvm.relax.frontend.torch import from_fx": "from_fx",
}


def compile_and_run(draft: Draft) -> list[list[str]]:
    importer = {"onnx": _from_proto, "fx": _from_trace, "export": _from_program}[draft.config.frontend]
    return [importer(draft), _compile(draft.config, draft.outcome), _run(draft)]


def _from_proto(draft: Draft) -> list[str]:
    return [f"mod = from_onnx({draft.graph})"]


def _from_program(draft: Draft) -> list[str]:
    options = "" if draft.config.decompose else ", run_ep_decomposition=False"
    return [f"mod = from_exported_program({draft.graph}{options})"]


def _from_trace(draft: Draft) -> list[str]:
    symbols = sorted({name for free in draft.axes for name in free.values()})
    info = []
    for x, free in zip(draft.model.inputs.values(), draft.axes, strict=True):
        sizes = ", ".join(free.get(axis, str(size)) for axis, size in enumerate(x.shape))
        info.append(f"([{sizes}], {dtype_name(x)!r})")
    lines = [f"{name} = tvm.tirx.Var({name!r}, 'int64')" for name in symbols]
    return [*lines, f"mod = from_fx({draft.graph}, [{', '.join(info)}])"]


def _target(config: Config) -> list[str]:
    llvm = space.llvm_spec(config)
    host = repr(llvm if len(llvm) > 1 else "llvm")
    if not config.cuda:
        return [f"target = tvm.target.Target({host})"]
    spec = space.target_spec(config)
    detected = "'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'"
    options = repr({key: value for key, value in spec.items() if key != "arch"})[1:-1]
    return [
        f"arch = {repr(spec['arch']) if 'arch' in spec else detected}",
        f"target = tvm.target.Target({{{options}, 'arch': arch}}, host={host})",
    ]


def _compile(config: Config, outcome: Outcome) -> list[str]:
    lines, pipeline = _target(config), steps.pipeline(config)
    if transforms := steps.ahead_of_pipeline(config):
        lines += ["with target:", *(f"    mod = {transform.source}(mod)" for transform in transforms)]
    if "launch size beyond" in outcome.message:
        lines += [
            "with target:",
            f"    kernels = {pipeline}(mod).script()",
            "limits = {'threadIdx.x': 1024, 'threadIdx.y': 1024, 'threadIdx.z': 64}",
            "limits |= {'blockIdx.y': 65535, 'blockIdx.z': 65535}",
            "for size, axis in re.findall(r'thread_binding\\((?:T.int64\\()?(\\d+)\\)?, thread=\"(.+?)\"', kernels):",
            "    assert int(size) <= limits.get(axis, 2**31 - 1), f'launch size beyond the limit: {axis} is {size}'",
        ]
    build = f"executable = tvm.compile(mod, target, relax_pipeline={pipeline})"
    if config[space.ASSERTS]:
        return [*lines, build]
    return [*lines, "with tvm.transform.PassContext(config={'tirx.disable_assert': True}):", f"    {build}"]


def _without_a_gpu(outcome: Outcome) -> list[str]:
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


def _run(draft: Draft) -> list[str]:
    model, config = draft.model, draft.config
    lines = _without_a_gpu(draft.outcome) if config.cuda else []
    device = "tvm.cuda()" if config.cuda else "tvm.cpu()"
    inputs, arguments = list(model.inputs.values()), []
    for i in draft.used:
        if inputs[i].dtype == torch.bfloat16:  # NumPy has no such type
            arguments.append(f"tvm.runtime.from_dlpack({draft.prologue.tensors[i]}).copyto({device})")
        else:
            arguments.append(f"tvm.runtime.tensor({draft.prologue.arrays[i]}{f', {device}' if config.cuda else ''})")
    lines.append(f"result = relax.VirtualMachine(executable, {device})['main']({', '.join(arguments)})")
    values = evaluate(model)
    is_bfloat = any(getattr(values[name], "dtype", None) == torch.bfloat16 for name in model.outputs)
    read = "torch.tensor({}.numpy())"
    if is_bfloat:
        read = "torch.from_dlpack({}.copyto(tvm.cpu()))" if config.cuda else "torch.from_dlpack({})"
    if returns_containers(model, values):
        flat = f"[{read.format('y')}] if hasattr(y, 'numpy') else [t for item in y or () for t in flat(item)]"
        return [*lines, "def flat(y):", f"    return {flat}", "actual = flat(result)"]
    if len(model.outputs) > 1:
        return [*lines, f"actual = [{read.format('y')} for y in result]"]
    return [*lines, f"actual = {read.format('result[0]' if config.frontend == 'export' else 'result')}"]
