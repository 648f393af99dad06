"""A stand-alone script that takes a model through TVM as `tvm_relax` does. It is run before it is stored."""

import re

import torch

from mutfuzz import telemetry
from mutfuzz.config import PASS_ARGUMENTS, Config
from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.onnx.graph import onnx_source
from mutfuzz.dialects.subject import Subject
from mutfuzz.dialects.torch.execute import construct, evaluate
from mutfuzz.dialects.torch.render import Source
from mutfuzz.finding import NO_DEVICE_STATUS
from mutfuzz.model.graph import Model
from mutfuzz.model.literals import dtype_name, tensor_source
from mutfuzz.verdict import RUNTIME, Outcome, Symptom, Verdict

# Each import, with the text that calls for it. Groups are in the order in which isort wants them.
_IMPORTS = (
    {
        f"import {name}": rf"\b{name}\."
        for name in ("base64", "faulthandler", "io", "os", "re", "resource", "sys", "zlib")
    },
    {
        "import nvidia": r"\bnvidia\.",
        "import onnx": r"(?<![.\w])onnx\.",
        "import onnxruntime": r"\bonnxruntime\.",
        "import torch": r"\btorch\.",
        "import torch.nn.functional as F": r"\bF\.",
        "import tvm": r"\btvm\.",
        "from onnx import helper": r"\bhelper\.",
        "from torch import nn": r"\bnn\.Module",
        "from torch._export.converter import TS2EPConverter": "TS2EPConverter",
        "from tvm import relax": r"\brelax\.",
        "from tvm.relax.frontend.onnx import from_onnx": "from_onnx",
        "from tvm.relax.frontend.torch import from_exported_program": "from_exported_program",
        "from tvm.relax.frontend.torch import from_fx": "from_fx",
        "from tvm.support import nvcc": r"\bnvcc\.",
    },
)


def script(model: Model, config: Config, outcome: Outcome, *, seconds: float = 120, memory: int = 4 << 30) -> str:
    """Prints expected and actual values, and exits non-zero for as long as the defect is there."""
    parts = [_guards(outcome, seconds, memory)[:1], *(_onnx_model(model) if model.is_onnx else _torch_model(model))]
    names = [f"feed[{name!r}]" for name in model.inputs] if model.is_onnx else _input_names(model)
    axes = Subject.of(model).axes if config.dynamic else [{} for _ in model.inputs]
    if not model.is_onnx:
        parts.append(_export(model, config, axes))
    if outcome.verdict == Verdict.EXPORTER_BUG:
        parts.append(_run_exported(model, config))
    else:
        parts[-1] += _import(model, config, axes)
        parts += [_compile(config, outcome), _run(model, config, names, outcome)]
    parts[-1] += ["print('actual:', actual)", *_assertion(model, config, outcome)]
    parts.append(_guards(outcome, seconds, memory)[1:])
    body = "\n\n".join("\n".join(part) for part in parts if part)
    groups = ["\n".join(line for line, use in group.items() if re.search(use, body)) for group in _IMPORTS]
    gap = "\n\n\n" if body.startswith("class") else "\n\n"
    return telemetry.turned_off_in("\n\n".join(filter(None, groups)) + gap + body + "\n")


def _input_names(model: Model) -> list[str]:
    source = Source(model)
    return [source.names[name] for name in model.inputs]


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _guards(outcome: Outcome, seconds: float, memory: int) -> list[str]:
    """The first line and the last of a script that would otherwise take the machine down."""
    if outcome.symptom == Symptom.HUNG:
        start = f"faulthandler.dump_traceback_later({seconds:.0f}, exit=True)  # TVM hangs"
        return [start, "faulthandler.cancel_dump_traceback_later()"]
    limit = "resource.setrlimit(resource.RLIMIT_DATA, ({}, resource.RLIM_INFINITY))"
    if outcome.symptom == Symptom.MEMORY:
        return [limit.format(2 * memory) + "  # TVM exhausts memory", limit.format("resource.RLIM_INFINITY")]
    return []


def _onnx_model(model: Model) -> list[list[str]]:
    run = "onnxruntime.InferenceSession(proto.SerializeToString()).run(None, feed)"
    expected = f"[torch.tensor(y) for y in {run}]" if len(model.outputs) > 1 else f"torch.tensor({run}[0])"
    return [[*onnx_source(model), f"expected = {expected}", "print('expected:', expected, flush=True)"], []]


def _torch_model(model: Model) -> list[list[str]]:
    source = Source(model)
    lines = ["torch.set_grad_enabled(False)", "model = Model().eval()"]
    for node in model.nodes:
        initial = construct(node).state_dict() if node.state else {}
        for key, tensor in node.state.items():
            fresh = initial[key]
            is_unchanged = fresh.dtype == tensor.dtype and torch.equal(fresh, tensor) and len(fresh.unique()) == 1
            is_random = fresh.numel() == 1 and node.family not in ("batchnorm", "prelu")
            if (is_random or not is_unchanged) and key != "num_batches_tracked":
                lines.append(f"model.{source.names[node.name]}.{key}.data = {tensor_source(tensor)}")
    names = _input_names(model)
    lines += [f"{name} = {tensor_source(x)}" for name, x in zip(names, model.inputs.values(), strict=True)]
    clone = ".clone()" if any(node.in_place for node in model.nodes) else ""
    lines += [
        f"expected = model({', '.join(name + clone for name in names)})",
        "print('expected:', expected, flush=True)",
    ]
    return [[*source.definition(), ""], lines]


def _export(model: Model, config: Config, axes: Axes) -> list[str]:
    clone = ".clone()" if any(node.in_place for node in model.nodes) else ""
    inputs = _tuple([name + clone for name in _input_names(model)])
    if config.route == "fx":
        return []
    if config.route == "onnx":
        options = f"dynamo=False, opset_version={config.opset}" + ", do_constant_folding=False" * (not config.fold)
        if config.dynamic:
            named = {f"x{i}": free for i, free in enumerate(axes)}
            options += f", input_names={list(named)}, dynamic_axes={named}"
        return [
            "file = io.BytesIO()",
            f"torch.onnx.export(model, {inputs}, file, {options})",
            "proto = onnx.load_from_string(file.getvalue())",
        ]
    lines = []
    if config.route == "torchscript":
        lines = [
            "file = io.BytesIO()",
            f"torch.jit.save(torch.jit.trace(model, {inputs}), file)",
            f"model = TS2EPConverter(torch.jit.load(io.BytesIO(file.getvalue())), {inputs}).convert().module()",
        ]
    shapes = _tuple([f"dict.fromkeys({list(free)}, torch.export.Dim.AUTO)" for free in axes])
    lines.append(f"program = torch.export.export(model, {inputs}{f', dynamic_shapes={shapes}' * config.dynamic})")
    if config.route == "onnx-dynamo":
        lines.append(f"proto = torch.onnx.export(program, opset_version={config.opset}, verbose=False).model_proto")
    return lines


def _import(model: Model, config: Config, axes: Axes) -> list[str]:
    if config.frontend == "onnx":
        lines = [
            f"proto.graph.input[{i}].type.tensor_type.shape.dim[{axis}].dim_param = {name!r}"
            for i, free in enumerate(axes if model.is_onnx else ())
            for axis, name in free.items()
        ]
        return [*lines, "mod = from_onnx(proto)"]
    if config.route != "fx":
        return [f"mod = from_exported_program(program{', run_ep_decomposition=False' * (not config.decompose)})"]
    tensors = list(model.inputs.values())
    lines = [f"{name} = tvm.tirx.Var({name!r}, 'int64')" for name in sorted({n for f in axes for n in f.values()})]
    shapes = [", ".join(f.get(a, str(n)) for a, n in enumerate(x.shape)) for x, f in zip(tensors, axes, strict=True)]
    info = ", ".join(f"([{shape}], {dtype_name(x)!r})" for shape, x in zip(shapes, tensors, strict=True))
    return [*lines, f"mod = from_fx(torch.fx.symbolic_trace(model), [{info}])"]


def _compile(config: Config, outcome: Outcome) -> list[str]:
    spec = config.target_spec()
    if config.cuda:
        default = "'sm_' + tvm.cuda().compute_version.replace('.', '') if tvm.cuda().exist else 'sm_90'"
        lines = [f"arch = {repr(spec['arch']) if 'arch' in spec else default}"]
        options = repr({key: value for key, value in spec.items() if key != "arch"})[1:-1]
        lines.append(f"target = tvm.target.Target({{{options}, 'arch': arch}}, host='llvm')")
        lines += [
            "if 'CUDA_PATH' not in os.environ and not os.path.isdir('/usr/local/cuda'):  # use the headers from PyPI",
            "    os.environ['CUDA_PATH'] = os.path.join(nvidia.__path__[0], 'cu13')",
            "headers = [f\"-I{os.environ.get('CUDA_PATH', '/usr/local/cuda')}/include/cccl\"]",
            "def compile_cuda(source, *_):",
            "    return nvcc.compile_cuda(source, 'cubin', arch=arch, options=headers, compiler='nvrtc')",
            "tvm.register_global_func('tvm_callback_cuda_compile', compile_cuda, override=True)",
        ] * (outcome.stage in (RUNTIME, "codegen"))
    else:
        lines = [f"target = tvm.target.Target({'llvm' if config.target == 'cpu' else spec!r})"]
    steps = [
        f"relax.transform.{name}({', '.join(map(repr, PASS_ARGUMENTS.get(name, ())))})"
        for name in config.all_passes()
        if name.isidentifier()
    ]
    if config.cuda and not config.fused:
        lines.append("legalize, *_, schedule = relax.backend.cuda.pipeline.legalize_passes(target)")
        steps += ["relax.backend.DispatchSampling()", "relax.backend.DispatchSortScan()", "legalize", "schedule"]
    if steps:
        lines += ["with target:", *(f"    mod = {step}(mod)" for step in steps)]
    pipeline = "relax.get_default_pipeline(target)" if config.fused else "relax.get_pipeline('default')"
    if "launch size beyond" in outcome.message:
        lines += [
            "with target:",
            f"    kernels = {pipeline}(mod).script()",
            "limits = {'threadIdx.x': 1024, 'threadIdx.y': 1024, 'threadIdx.z': 64}",
            "limits |= {'blockIdx.y': 65535, 'blockIdx.z': 65535}",
            "for size, axis in re.findall(r'thread_binding\\((?:T.int64\\()?(\\d+)\\)?, thread=\"(.+?)\"', kernels):",
            "    assert int(size) <= limits.get(axis, 2**31 - 1), f'launch size beyond the limit: {axis} is {size}'",
        ]
    return [*lines, f"executable = tvm.compile(mod, target, relax_pipeline={pipeline})"]


def _run(model: Model, config: Config, names: list[str], outcome: Outcome) -> list[str]:
    lines = []
    if config.cuda and outcome.stage == RUNTIME:
        lines = ["if not tvm.cuda().exist:", "    print('this needs a GPU')", f"    sys.exit({NO_DEVICE_STATUS})"]
    elif config.cuda:
        lines = ["if not tvm.cuda().exist:"]
        if outcome.stage == "codegen":
            lines += [
                "    for kernels in executable.mod.imports[0].imports:",
                "        compile_cuda(kernels.inspect_source())",
            ]
        lines += ["    print('compiled; there is no GPU to run it on')", "    sys.exit(0)"]
    device = "tvm.cuda()" if config.cuda else "tvm.cpu()"
    arrays = []
    for name, x in zip(names, model.inputs.values(), strict=True):
        if x.dtype == torch.bfloat16:
            arrays.append(f"tvm.runtime.from_dlpack({name}).copyto({device})")
        else:
            arrays.append(f"tvm.runtime.tensor({name}{'.numpy()' * (not model.is_onnx)}{f', {device}' * config.cuda})")
    lines.append(f"result = relax.VirtualMachine(executable, {device})['main']({', '.join(arrays)})")
    values = evaluate(model)
    is_bfloat = any(getattr(values[name], "dtype", None) == torch.bfloat16 for name in model.outputs)
    read = "torch.from_dlpack({}).cpu()" if is_bfloat else "torch.tensor({}.numpy())"
    if len(model.outputs) > 1:
        return [*lines, f"actual = [{read.format('y')} for y in result]"]
    return [*lines, f"actual = {read.format('result[0]' if config.frontend == 'export' else 'result')}"]


def _run_exported(model: Model, config: Config) -> list[str]:
    names = _input_names(model)
    if config.frontend != "onnx":
        module = "torch.fx.symbolic_trace(model)" if config.route == "fx" else "program.run_decompositions().module()"
        return [f"actual = {module}({', '.join(names)})"]
    return [
        "session = onnxruntime.InferenceSession(proto.SerializeToString())",
        f"feed = {{i.name: x.numpy() for i, x in zip(session.get_inputs(), {_tuple(names)}, strict=False)}}",
        "actual = [torch.tensor(y) for y in session.run(None, feed)]" + "[0]" * (len(model.outputs) == 1),
    ]


def _assertion(model: Model, config: Config, outcome: Outcome) -> list[str]:
    mixed = "ToMixedPrecision" in config.all_passes()
    options = ", equal_nan=True" * bool(outcome.metrics.get("nan_disagreements") or not outcome.metrics)
    options += ", check_dtype=False" * mixed
    if outcome.symptom != Symptom.VALUES:  # no error was measured, so allow for any rounding once this runs
        coarse = mixed or any(tensor.dtype in (torch.float16, torch.bfloat16) for tensor in model.tensors())
        limit = 0.05 if coarse else 0.001
        return [f"torch.testing.assert_close(actual, expected, rtol={limit}, atol={limit}{options})"]
    pick = f"[{outcome.output}]" * (len(model.outputs) > 1)
    metrics = outcome.metrics
    if not (metrics["mismatches"] or metrics["inf_disagreements"] or metrics["nan_disagreements"]):
        error = f"(actual{pick}.double() - expected{pick}).square().mean().sqrt()"
        return [f"assert {error} <= {metrics['rms_tolerance']:.2g}, 'Tensor-likes are not close!'"]
    return [
        f"torch.testing.assert_close(actual{pick}, expected{pick}, rtol=0, atol={metrics['tolerance']:.2g}{options})"
    ]
