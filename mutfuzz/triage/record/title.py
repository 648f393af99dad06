"""A finding in one line."""

from typing import Any

from torch import Tensor

from mutfuzz import routes
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame, Call
from mutfuzz.model.graph import Node, Ref, leaves
from mutfuzz.model.kinds import EXTENTS, PRODUCTS, SELECTORS
from mutfuzz.model.literals import dtype_name
from mutfuzz.model.values import tensors_in
from mutfuzz.model.verdict import Component, Hint, Kind, Outcome, Symptom, Verdict
from mutfuzz.triage.explain.cause import Explanation
from mutfuzz.triage.reduce.problem import Problem

_MOST_OPERATORS = 4
_MOST_ARGUMENTS = 4
_MOST_SHAPES = 3
_USUAL_RANK, _LEAST_SIZE = 4, 3
_LONGEST_VALUE = 32
_SIZES = EXTENTS | {"output_size"}
_SIZE_BOUND = (Component.SCHEDULE, Component.LOWERING, Component.CODEGEN)


def _value(value: Any) -> str:
    if isinstance(value, Ref | Tensor):
        return "tensor"
    if isinstance(value, slice):
        parts = [value.start, value.stop, *([] if value.step is None else [value.step])]
        return ":".join("" if part is None else _value(part) for part in parts)
    if isinstance(value, tuple | list):
        text = f"({', '.join(map(_value, value))}{',' if len(value) == 1 else ''})"
    else:
        text = "..." if value is Ellipsis else f"{value:g}" if isinstance(value, float) else repr(value)
    return text if len(text) <= _LONGEST_VALUE else "..."


def _call(node: Node, call: Call) -> str:
    """With the arguments that it does not fail without, and where there are none, those that it must be given."""
    if node.op == "operator.getitem":
        index = node.args[1] if isinstance(node.args[1], tuple) else node.args[1:]
        return f"getitem[{', '.join(map(_value, index))}]"
    keys = [key for key, v in node.kwargs.items() if key in call.essential | SELECTORS or isinstance(v, str)]
    keys += [key for key in node.kwargs if key in _SIZES and key not in keys and not call.essential - _SIZES]
    given = [arg for arg in node.args if arg is not None or not node.op.startswith("onnx.")]  # there None is a gap
    plain = [_value(arg) for arg in given if not any(isinstance(leaf, Ref) for leaf in leaves(arg))]
    arguments = [*plain, *(f"{key}={_value(node.kwargs[key])}" for key in keys)]
    if node.in_place and "inplace" not in keys:
        arguments.append("in place")
    if len(arguments) > _MOST_ARGUMENTS:
        arguments = ["...", *arguments[-_MOST_ARGUMENTS:]]
    return f"{node.label}({', '.join(arguments)})" if arguments else node.label


def _input(problem: Problem, explanation: Explanation, blame: Blame) -> str:
    """Its type if that is not the usual one, and its shape where no argument explains the failure."""
    names = (node.name for node in problem.model.operators)
    call = dict(zip(names, explanation.evidence.written.calls, strict=True)).get(explanation.culprit.name)
    tensors = tensors_in([problem.values.get(name) for name in explanation.culprit.operands])
    if not (call and tensors):
        return ""
    typed = tensors if call.is_elementwise or call.family in PRODUCTS else tensors[:1]  # others may take indices
    dtypes = list(dict.fromkeys(map(dtype_name, typed)))
    words = [" and ".join(dtypes)] if dtypes != ["float32"] else []
    is_explained = words or call.conditions or (call.essential - _SIZES and blame.component not in _SIZE_BOUND)
    is_least = tensors[0].dim() == _USUAL_RANK and max(tensors[0].shape) <= _LEAST_SIZE  # as reduction leaves any
    is_converted = blame.component in (Component.EXPORTER, Component.IMPORTER) and not _SIZES & call.keywords
    if not (is_explained or (is_least and is_converted)) or not tensors[0].numel():
        operands = [*problem.model.inputs.values(), *problem.model.constants.values()]
        words.insert(0, ", ".join(list(dict.fromkeys(map(_shape, operands)))[:_MOST_SHAPES]))
    if "large" in call.conditions and tensors[0].isfinite().all():
        words.append(f"values near {float(tensors[0].abs().max()):.3g}")
    if any(x.is_floating_point() and not x.isfinite().all() for x in tensors):
        words += ["with"] if words else []
        words.append("NaN" if any(x.isnan().any() for x in tensors) else "infinite values")
    return f" on {' '.join(words)}" if words else ""


def _shape(x: Tensor) -> str:
    return "x".join(map(str, x.shape)) if x.dim() > 1 else f"length {len(x)}" if x.dim() else "a scalar"


def _subject(problem: Problem, explanation: Explanation, blame: Blame) -> str:
    operators = problem.model.operators
    if explanation.evidence.unreduced:  # nothing is known to be essential
        labels, operand = [node.label for node in operators], ""
    else:
        calls = zip(operators, explanation.evidence.written.calls, strict=True)
        labels = [_call(node, call) for node, call in calls if not node.stand_in]
        operand = _input(problem, explanation, blame) if labels else ""
    others = "any in-place operator" if any(node.stand_in and node.in_place for node in operators) else "any operator"
    subject = " + ".join(labels[:_MOST_OPERATORS]) or others
    if len(labels) > _MOST_OPERATORS:
        subject += " and more"
    return subject + operand + (f" next to {others}" if len(operators) > len(labels) > 0 else "")


def _place(problem: Problem, blame: Blame) -> str:
    config = problem.config
    places = {
        Component.EXPORTER: f"PyTorch's {config.route} exporter",
        Component.IMPORTER: f"the {routes.BY_NAME[config.frontend].title} importer",
        Component.CODEGEN: blame.culprit or "code generation",
        Component.RUNTIME: "the runtime",
    }
    words = [places.get(blame.component, blame.stage)]
    if blame.component != Component.EXPORTER:
        words += backend_of(config).about.describe(config)
    opset = problem.model.opsets.get("", config.opset)
    circumstances = {
        f"for {target_of(config).title}": not target_of(config).is_host,
        f"at opset {opset}": opset != Config.opset.default,
        "without decomposition": not config.decompose,
        "with symbolic shapes": config.dynamic,
    }
    return " ".join([*words, *(text for text, holds in circumstances.items() if holds)])


def _wrong_values(outcome: Outcome) -> str:
    """A finite value that came out as NaN or infinite counts as a mismatch too, and one that should have, not."""
    for kind, key in (("NaN", "nan_disagreements"), ("infinity", "inf_disagreements")):
        if count := outcome.metrics.get(key):
            return f"gives {kind}" if outcome.metrics["mismatches"] >= count else f"loses {kind}"
    return "gives wrong values"


def title(problem: Problem, explanation: Explanation) -> str:
    outcome, blame = problem.outcome, explanation.blame
    kinds = {part.kind for part in outcome.parts}
    what = {
        Symptom.VALUES: _wrong_values(outcome),
        Symptom.SHAPE: "gives the wrong shape",
        Symptom.DTYPE: "gives the wrong dtype",
        Symptom.RAISED: f"raises {outcome.message.split(':')[0]}",
        Symptom.DIED: "kills the process",
        Symptom.MEMORY: "exhausts memory",
        Symptom.HUNG: "hangs",
        Symptom.OVERRUN: "writes outside its tensors",
        Symptom.INPUT: "overwrites its input",
        Symptom.EARLIER: "overwrites an earlier call's output",
        Symptom.STATE: "is wrong from the second call on",
        Symptom.WRITE: f"leaves {'an input' if Kind.INPUT in kinds else 'a buffer'} wrong",
        Symptom.ALIAS: "loses an alias" if "share no memory" in outcome.message else "shares memory that it should not",
        Symptom.GRADIENT: "gives a wrong gradient",
    }[outcome.symptom]
    if outcome.needs_other_inputs:
        what += " in a later call"
    if Hint.ILL_FORMED in outcome.hints:
        what = "is left ill-formed"
    if Hint.WATCHED in outcome.hints:
        what = f"gives {'an undefined result' if outcome.verdict == Verdict.WRONG_RESULT else 'a kernel fault'}"
        what += f" ({outcome.message.splitlines()[0].split(': ')[1]})"
    return f"{_subject(problem, explanation, blame)} {what} in {_place(problem, blame)}"
