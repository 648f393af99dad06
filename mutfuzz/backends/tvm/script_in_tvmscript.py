"""The lines of a repro script that run a model which is written in TVMScript. They need NumPy, and no PyTorch."""

from mutfuzz.backends.draft import ScriptDraft
from mutfuzz.backends.tvm import guards, space, targets
from mutfuzz.dialects.tvmscript.tir import stages
from mutfuzz.dialects.tvmscript.tir.loops import UNWRITTEN
from mutfuzz.model.literals import to_array
from mutfuzz.model.verdict import Symptom

_TO_ARRAYS = "[y.numpy() for y in {}]"


def has_no_expected_values(draft: ScriptDraft) -> bool:
    return not any(line.startswith("expected = ") for lines in draft.prologue.paragraphs for line in lines)


def results_of_a_graph(draft: ScriptDraft, result: str = "result") -> str:
    return _TO_ARRAYS.format(result) if len(draft.model.outputs) > 1 else f"[{result}.numpy()]"


def expected_by_tvm(draft: ScriptDraft) -> list[str]:
    """For a model that mutfuzz cannot interpret."""
    lines = ["plain = tvm.compile(Module.clone(), 'llvm')  # with no pass or schedule"]
    if stages.is_a_kernel(draft.model):
        lines += _call(draft, "plain", "expected", "tvm.runtime.tensor(x)")
    else:
        lines.append("result = relax.VirtualMachine(plain, tvm.cpu())['main'](*map(tvm.runtime.tensor, inputs))")
        lines.append(f"expected = {results_of_a_graph(draft)}")
    return [*lines, "print('expected:', expected, flush=True)"]


def _call(draft: ScriptDraft, executable: str, variable: str, tensor: str) -> list[str]:
    """`tensor` is an expression for TVM's copy of the array `x`."""
    signature = stages.assembled(draft.model).signature
    arrays = signature.arguments(list(map(to_array, draft.model.inputs.values())))
    blanks = [f"np.full({y.shape}, {UNWRITTEN}, {y.dtype.name!r})" for y in arrays[len(draft.model.inputs) :]]
    every = "[*inputs, " + ", ".join(blanks) + "]" if blanks else "inputs"
    lines = [f"arguments = [{tensor} for x in {every}]"]
    lines += [f"arguments[{i}] = inputs[{i}].item()" for i, each in enumerate(signature.parameters) if each.is_scalar]
    results = ", ".join(f"arguments[{position}].numpy()" for position in signature.outputs)
    return [*lines, f"{executable}['main'](*arguments)", f"{variable} = [{results}]"]


def run_kernel(draft: ScriptDraft) -> list[str]:
    config, lines = draft.config, []
    target = targets.of(config)
    tensor = (
        "tvm.runtime.tensor(x)" if target.device_name == "cpu" else f"tvm.runtime.tensor(x, {target.device_source})"
    )
    if space.is_guarded(config):
        lines += guards.GUARDED.splitlines()
        tensor = "guarded(x.shape, x.dtype.name).copyfrom(x)"
    if draft.second_case:
        lines += draft.second_case
    lines += _call(draft, "functions" if target.launcher(config, draft.outcome) else "executable", "actual", tensor)
    if draft.outcome.symptom == Symptom.OVERRUN:
        lines.append(
            "print('actual: bytes changed in the margins:', [int((margin != 255).sum()) for margin in margins])"
        )
        lines.append(f"assert {guards.INTACT}, 'the kernel writes outside its tensors'")
    if draft.outcome.symptom == Symptom.INPUT:
        signature = stages.assembled(draft.model).signature
        read = (i for i in signature.inputs if i not in signature.outputs and not signature.parameters[i].is_scalar)
        lines.append("print('actual: the inputs are now', arguments)")
        lines += [
            f"np.testing.assert_array_equal(arguments[{i}].numpy(), inputs[{i}], 'an input has changed')" for i in read
        ]
    return lines
