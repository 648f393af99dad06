"""The part of a repro script that takes the exported graph through TVM, as `compiler` does."""

import torch

from mutfuzz.backends.draft import ScriptDraft
from mutfuzz.backends.tvm import guards, schedules, settings, space, steps, targets, traces
from mutfuzz.backends.tvm import script_in_tvmscript as in_tvmscript
from mutfuzz.backends.tvm.targets.common.excerpts import excerpt
from mutfuzz.dialects.any import evaluate
from mutfuzz.dialects.tvmscript.tir import stages
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.finding import NO_DEVICE_STATUS
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import returns_containers
from mutfuzz.model.verdict import LATER, RUNTIME, Hint, Symptom

_HOST = "tvm.cpu()"
IMPORTS = {
    "import tvm": r"\btvm\.",
    "import tvm.s_tir.meta_schedule": r"\.meta_schedule\.TuneContext",
    "import tvm_ffi": r"\btvm_ffi\.",
    "from tvm.s_tir import dlight": r"\bdlight\.",
    "from tvm.script import ir as I": r"@I\.ir_module",
    "from tvm.script import relax as R": r"@R\.function",
    "from tvm.script import tirx as T": r"(?<![.\w])T\.",
    "from tvm import relax": r"\brelax\.",
    "from tvm.relax.frontend.onnx import from_onnx": "from_onnx",
    "from tvm.relax.frontend.torch import from_exported_program": "from_exported_program",
    "from tvm.relax.frontend.torch import from_fx": "from_fx",
}
_OWN_PASS = f"""\
def own_pass(file, name):
    for folder in (os.path.dirname(sys.argv[0]), ".", *sys.path):
        if os.path.isfile(path := os.path.join(folder, file)):
            sys.path.insert(0, folder)
            found = runpy.run_path(path)[name]
            return found if isinstance(found, tvm.transform.Pass) else found()
    print(f"This needs {{file}}. Put it beside this script, or in the current folder.")
    raise SystemExit({NO_DEVICE_STATUS})
"""


def compile_and_run(draft: ScriptDraft) -> list[list[str]]:
    config = draft.config
    importers = {"onnx": _from_proto, "fx": _from_trace, "export": _from_program, SCRIPT_ROUTE: _as_written}
    compilation = _compile(draft)
    helpers = [_OWN_PASS] if config.own_passes else []
    helpers += steps.helpers_of("\n".join(compilation))
    if launcher := targets.of(config).launcher(config, draft.outcome):
        helpers += ["# What follows runs the compiled functions, for which TVM's wheel has no runtime."]
        helpers += [*map(excerpt, launcher.modules), "# From here on it is TVM's usual way."]
    run = in_tvmscript.run_kernel(draft) if stages.is_a_kernel(draft.model) else _run(draft)
    return [importers[config.frontend](draft), *map(str.splitlines, helpers), compilation, run]


def _as_written(draft: ScriptDraft) -> list[str]:
    is_compared = draft.outcome.stage in (RUNTIME, LATER) and in_tvmscript.has_no_expected_values(draft)
    return [*(in_tvmscript.expected_by_tvm(draft) if is_compared else ()), f"mod = {draft.graph}.clone()"]


def _from_proto(draft: ScriptDraft) -> list[str]:
    return [f"mod = from_onnx({draft.graph})"]


def _from_program(draft: ScriptDraft) -> list[str]:
    options = "" if draft.config.decompose else ", run_ep_decomposition=False"
    return [f"mod = from_exported_program({draft.graph}{options})"]


def _from_trace(draft: ScriptDraft) -> list[str]:
    symbols = sorted({name for free in draft.axes for name in free.values()})
    info = []
    for x, free in zip(draft.model.inputs.values(), draft.axes, strict=True):
        sizes = ", ".join(free.get(axis, str(size)) for axis, size in enumerate(x.shape))
        info.append(f"([{sizes}], {dtype_name(x)!r})")
    lines = [f"{name} = tvm.tirx.Var({name!r}, 'int64')" for name in symbols]
    return [*lines, f"mod = from_fx({draft.graph}, [{', '.join(info)}])"]


def _tuning(config: Config) -> list[str]:
    value = config[settings.SCHEDULE]
    if (pinned := schedules.pinned(value)) is None:  # no schedule can be drawn, which is the failure
        context = f"target={dict(targets.of(config).tuning_spec)}, space_generator='post-order-apply'"
        return [
            "sys.modules.setdefault('tvm.s_tir.tensor_intrin', sys)  # unused, and slow to import",
            "for kernel in mod.functions.values():",
            "    if isinstance(kernel, tvm.tirx.PrimFunc):",
            f"        options = dict({context}, rand_state={schedules.seed(value)})",
            "        tvm.s_tir.meta_schedule.TuneContext(kernel, **options).generate_design_space()",
        ]
    lines = []
    for name, trace in pinned.items():
        is_old = schedules.is_of_format_2(trace)
        calls = [f"tvm.s_tir.Trace.apply_json_to_schedule({traces.as_tvms_json(trace)!r}, sch)"] if is_old else trace
        lines += [f"sch = tvm.s_tir.Schedule(mod[{name!r}])", *calls]
        lines.append(f"mod[{name!r}] = sch.mod['main'].with_attr('tirx.is_scheduled', True)")
    return lines


def _ahead_of_pipeline(draft: ScriptDraft, ill_formed_after: str | None) -> list[str]:
    """A kernel that has its schedule needs no other, and a schedule needs no target."""
    config, is_a_kernel, lines = draft.config, stages.is_a_kernel(draft.model), []
    transforms = steps.ahead_of_pipeline(config, is_a_kernel=is_a_kernel)
    transforms = [transform for transform in transforms if transform.step.name not in draft.needless.steps]
    for transform in transforms:
        lines += [f"mod = {transform.source}(mod)"] if transform.source else _tuning(config)
        lines += ["relax.analysis.well_formed(mod)"] if transform.step.name == ill_formed_after else []
    needs_a_target = any(transform.source and not steps.helpers_of(transform.source) for transform in transforms)
    return ["with target:", *(f"    {line}" for line in lines)] if needs_a_target else lines


def _audited(pipeline: str, name: str) -> list[str]:
    return [
        "@tvm.instrument.pass_instrument",
        "class Audit:",
        "    def run_after_pass(self, mod, info):",
        f"        if info.name == {name!r}:",
        "            relax.analysis.well_formed(mod)",
        "with target, tvm.transform.PassContext(instruments=[Audit()]):",
        f"    {pipeline}(mod)",
    ]


def _compile(draft: ScriptDraft) -> list[str]:
    config, outcome = draft.config, draft.outcome
    target, pipeline = targets.of(config), steps.pipeline(config)
    launcher = target.launcher(config, outcome)
    lines = [*(launcher.setup if launcher else ()), *target.definition(config)]
    ill_formed_after = outcome.stage if Hint.ILL_FORMED in outcome.hints else None
    lines += _ahead_of_pipeline(draft, ill_formed_after)
    if ill_formed_after and ill_formed_after not in space.passes(config):
        lines += _audited(pipeline, ill_formed_after)
    lines += target.before_compiling(outcome, pipeline)
    is_unasked = target.fuses_by_default and space.is_fused(config) and not config.is_tuned
    is_unasked = is_unasked or stages.is_a_kernel(draft.model)
    build = f"executable = tvm.compile(mod, target{'' if is_unasked else f', relax_pipeline={pipeline}'})"
    options = settings.pass_options(config[settings.LOWERING], config[settings.ASSERTS])
    lines += [f"with tvm.transform.PassContext(config={options}):", f"    {build}"] if options else [build]
    lines += target.after_compiling(config, outcome)
    if launcher:
        library = "executable.mod" if stages.is_a_kernel(draft.model) else "executable.mod.imports[0]"
        lines += [*launcher.requirement, f"functions = load({library}, {launcher.arguments})"]
    if space.is_reloaded(config) and not stages.is_a_kernel(draft.model):
        lines += [
            "with tempfile.TemporaryDirectory() as folder:",
            "    executable.export_library(f'{folder}/model.so')",
            "    executable = tvm.runtime.load_module(f'{folder}/model.so')",
        ]
    return lines


def _device(config: Config) -> str:
    return targets.of(config).device_source


def _arguments(draft: ScriptDraft, is_later: bool = False) -> str:
    config, arguments = draft.config, []
    device = _device(config)
    for i in draft.used:
        x, tensor, array = list(draft.model.inputs.values())[i], draft.prologue.tensors[i], draft.prologue.arrays[i]
        if is_later:
            tensor = draft.later[i]
            array = tensor if config.route == SCRIPT_ROUTE else f"{tensor}.numpy()"
        if x.dtype == torch.bfloat16 and config.route != SCRIPT_ROUTE:  # NumPy has no such type
            arguments.append(f"tvm.runtime.from_dlpack({tensor}).copyto({device})")
        else:
            arguments.append(f"tvm.runtime.tensor({array}{'' if device == _HOST else f', {device}'})")
    if space.is_guarded(config):
        return f"*[guarded(a.shape, a.dtype).copyfrom(a) for a in [{', '.join(arguments)}]]"
    return ", ".join(arguments)


def _calls(draft: ScriptDraft) -> list[str]:
    """Lines that leave in `result` what is to be compared."""
    symptom, arguments = draft.outcome.symptom, _arguments(draft)
    main = f"relax.VirtualMachine(executable, {_device(draft.config)})['main']"
    if targets.of(draft.config).launcher(draft.config, draft.outcome):
        main = f"virtual_machine(executable, functions, {_device(draft.config)})['main']"
    if symptom == Symptom.INPUT:
        return [
            f"arguments = [{arguments}]",
            "before = [a.numpy() for a in arguments]",
            f"result = {main}(*arguments)",
            "print('actual: the inputs are now', arguments)",
            "assert all(a.numpy().tobytes() == b.tobytes() for a, b in zip(arguments, before, strict=True)), "
            "'an input has changed'",
        ]
    if symptom == Symptom.OVERRUN:
        return [
            f"result = {main}({arguments})",
            "print('actual: bytes changed in the margins:', [int((margin != 255).sum()) for margin in margins])",
            f"assert {guards.INTACT}, 'a kernel writes outside its tensors'",
        ]
    if draft.outcome.stage != LATER:
        return [f"result = {main}({arguments})"]
    lines = [f"main = {main}", f"result = main({arguments})"]
    if draft.second_case:
        return [*lines, *draft.second_case, f"result = main({arguments})"]
    lines.append(f"main({_arguments(draft, is_later=True)})")
    return lines if symptom == Symptom.EARLIER else [*lines, f"result = main({arguments})"]


def _run(draft: ScriptDraft) -> list[str]:
    model, config = draft.model, draft.config
    lines = []
    if space.is_guarded(config):
        lines += [
            *guards.SOURCE.splitlines(),
            f"tvm.register_global_func({guards.ALLOCATOR!r}, allocate, override=True)",
        ]
    lines += _calls(draft)
    if config.route == SCRIPT_ROUTE:
        return [*lines, f"actual = {in_tvmscript.results_of_a_graph(draft)}"]
    values = evaluate(model)
    is_bfloat = any(getattr(values[name], "dtype", None) == torch.bfloat16 for name in model.outputs)
    read = "torch.tensor({}.numpy())"
    if is_bfloat:
        read = "torch.from_dlpack({})" if _device(config) == _HOST else "torch.from_dlpack({}.copyto(tvm.cpu()))"
    if returns_containers(model, values):
        flat = f"[{read.format('y')}] if hasattr(y, 'numpy') else [t for item in y or () for t in flat(item)]"
        return [*lines, "def flat(y):", f"    return {flat}", "actual = flat(result)"]
    if len(model.outputs) > 1:
        return [*lines, f"actual = [{read.format('y')} for y in result]"]
    return [*lines, f"actual = {read.format('result[0]' if config.frontend == 'export' else 'result')}"]
