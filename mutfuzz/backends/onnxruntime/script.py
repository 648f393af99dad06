"""The part of a repro script that runs the graph in ONNX Runtime, as `compiler` does."""

from mutfuzz.backends.draft import ScriptDraft
from mutfuzz.backends.function import calls
from mutfuzz.backends.onnxruntime import space
from mutfuzz.dialects.any import evaluate
from mutfuzz.model.literals import conversion_source
from mutfuzz.model.values import returns_containers

IMPORTS: dict[str, str] = {}


def compile_and_run(draft: ScriptDraft) -> list[list[str]]:
    config = draft.config
    lines, arguments = [], [f"{draft.graph}.SerializeToString()"]
    if space.LEVEL_NAMES[space.level(config)] != "ORT_ENABLE_ALL":
        level = f"onnxruntime.GraphOptimizationLevel.{space.LEVEL_NAMES[space.level(config)]}"
        lines = ["options = onnxruntime.SessionOptions()", f"options.graph_optimization_level = {level}"]
        arguments.append("options")
    if disabled := space.left_out(config, space.optimizations(config)):
        arguments.append(f"disabled_optimizers={disabled}")
    lines.append(f"session = onnxruntime.InferenceSession({', '.join(arguments)})")
    return [[*lines, *calls(draft, lambda tensors: _call(draft, tensors))]]


def _call(draft: ScriptDraft, tensors: list[str] | None) -> str:
    model = draft.model
    arrays = draft.prologue.arrays if tensors is None else [f"{tensor}.numpy()" for tensor in tensors]
    given = ", ".join(arrays[i] for i in draft.used)
    feed = f"{{i.name: x for i, x in zip(session.get_inputs(), [{given}], strict=True)}}"
    results = f"session.run(None, {'feed' if tensors is None and model.dialect == 'onnx' else feed})"
    values = evaluate(model)
    tensor = conversion_source("y", [values[name] for name in model.outputs])
    if returns_containers(model, values):
        return f"[{tensor} for z in {results} for y in (z if isinstance(z, list) else [] if z is None else [z])]"
    return f"[{tensor} for y in {results}]{'[0]' if len(model.outputs) == 1 else ''}"
