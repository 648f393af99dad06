"""Workarounds as a user of TVM would write them."""

from mutfuzz import routes
from mutfuzz.backends.tvm import settings, space, steps
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import Component

_IMPORTERS = {"export": "from_exported_program", "onnx": "from_onnx", "fx": "from_fx"}
# How to leave out each optional step that is not a pass.
_WITHOUT = {
    steps.FAST_MATH.name: "Compile the kernels without `--use_fast_math`",
    steps.LLVM_OPTIMIZER.name: 'Give the target `"opt-level": 0`',
}


def for_change(failing: Config, other: Config) -> str | None:
    if other.route != failing.route:
        return f"Export with {routes.EXPORTERS[other.route]}, and import with `{_IMPORTERS[other.frontend]}`"
    if other.opt != failing.opt:
        return _for_another_level(failing, other)
    if dropped := [name for name in failing.passes if name not in other.passes]:
        return f"Leave out `{'' if dropped[0] in failing.own_passes else 'relax.transform.'}{dropped[0]}`"
    lowerings = ", ".join(f"`{key}`" for key in settings.pass_options(failing[settings.LOWERING], asserts=True))
    is_metaschedules = steps.tuning(failing).name == space.TUNING
    for_defaults = {
        Config.target.name: "Compile for the target `llvm`, with no `mcpu`",
        Config.decompose.name: "Import with `run_ep_decomposition=True`",
        settings.SCHEDULE.name: "Use the default schedules"
        + (" instead of MetaSchedule's" if is_metaschedules else ""),
        settings.LAYOUT.name: "Let `ConvertLayout` convert `relax.nn.conv2d` alone, and to NHWC",
        settings.LOWERING.name: f"Leave {lowerings} out of the `PassContext`",
        settings.RELOAD.name: "Run the executable as it is, without `export_library`",
    }
    return next((for_defaults.get(name) for name, _ in set(failing.options) - set(other.options)), None)


def _for_another_level(failing: Config, other: Config) -> str:
    before, after = ([f"`{each.step.name}`" for each in steps.ahead_of_pipeline(config)] for config in (failing, other))
    if steps.pipeline(failing) == steps.pipeline(other) and set(after) < set(before):
        return f"Leave out {', '.join(name for name in before if name not in after)}"
    added = [name for name in after if name not in before]
    start = f"Run {', '.join(added)} yourself, and then compile" if added else "Compile"
    return f"{start} with `relax_pipeline={steps.pipeline(other)}`"


def for_leaving_out(blame: Blame) -> str | None:
    if blame.component in (Component.PASS, Component.LOWERING):
        return f"Compile under `tvm.transform.PassContext(disabled_pass=[{blame.stage!r}])`"
    if blame.stage.startswith("dlight.") and blame.stage != steps.FALLBACK.name:
        return f"Leave the rule `{blame.stage}` out of `dlight.ApplyDefaultSchedule`"
    return _WITHOUT.get(blame.culprit or "")
