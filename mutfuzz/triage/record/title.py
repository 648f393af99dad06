"""A finding in one line: where the mistake is, what goes wrong, and when."""

import re
import textwrap
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from torch import Tensor

from mutfuzz import routes
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import SCRIPT_ROUTE
from mutfuzz.model.evidence import UNDECIDED, Blame
from mutfuzz.model.graph import PICK, Model, Node, Ref, leaves
from mutfuzz.model.kinds import EXTENTS, GEOMETRY, SELECTORS, telling
from mutfuzz.model.verdict import Component, Hint, Kind, Outcome, Symptom, Verdict
from mutfuzz.triage.explain.cause import Explanation
from mutfuzz.triage.explain.trigger.arguments import chosen_keywords
from mutfuzz.triage.explain.trigger.change import About, Change
from mutfuzz.triage.explain.trigger.measure import Trigger
from mutfuzz.triage.reduce.problem import Problem

_MOST_OPERATORS = 4
_MOST_CONDITIONS = 3  # on the model; settings come on top
_MOST_STEPS = 4  # of a schedule, before the one at fault
_LONGEST_VALUE = 32
_INDEXING, _USUAL_ROUTE = "operator.getitem", "export"
_ORIGINS = {"onnx": "export to ONNX", "onnx-dynamo": "export to ONNX", "torchscript": "TorchScript", "fx": "fx tracing"}
_EXPORTERS = {"onnx": "TorchScript-based ONNX", "onnx-dynamo": "ONNX", "torchscript": "TorchScript"}


def title(problem: Problem, explanation: Explanation, trigger: Trigger, failing_routes: Collection[str]) -> str:
    """Such as "fx importer: `linear` gives wrong values when `bias` is passed by keyword"."""
    conditions, model = _conditions(trigger), _with_the_shortest_index(problem.model, trigger)
    settled = [*conditions, *(neighbour.change for neighbour in trigger.neighbours if neighbour.is_alike)]
    spoken_for = {trait for change in settled for trait in change.traits}
    subject = _subject(model, explanation, spoken_for, set() if conditions else _untested(problem, trigger))
    if conditions:
        when = f" when {_listed(_without_repeats([change.condition for change in conditions]))}"
    else:
        variants = [each for each in trigger.neighbours if each.change.about != About.PLACE]
        fails_always = bool(variants) and all(each.is_alike for each in variants)
        is_told_by_its_index = any(node.op == _INDEXING for node in model.operators)
        has_loops = problem.config.route == SCRIPT_ROUTE  # few variants can be made of those
        when = ", in every variant that was tried" if fails_always and not (is_told_by_its_index or has_loops) else ""
    place = _place(problem, explanation.blame) + _origin(problem, explanation.blame, failing_routes)
    return f"{place}: {subject} {_symptom(problem.outcome)}{when}"


def _with_the_shortest_index(model: Model, trigger: Trigger) -> Model:
    """Of the indices that were seen to fail alike."""
    if [node.op for node in model.operators] != [_INDEXING]:
        return model
    alike = (each.model for each in trigger.neighbours if each.is_alike and len(each.model.operators) == 1)
    return min([model, *alike], key=lambda other: len(list(leaves(other.operators[0].args))))


def _origin(problem: Problem, blame: Blame, failing_routes: Collection[str]) -> str:
    """The way in, if the usual one does not lead to the failure and the place does not tell it."""
    route = problem.config.route
    is_named = blame.component == Component.EXPORTER or (
        blame.component == Component.IMPORTER and route != "torchscript"
    )
    if is_named or _USUAL_ROUTE in failing_routes or _USUAL_ROUTE not in problem.routes or route not in _ORIGINS:
        return ""
    return f", after {_ORIGINS[route]}"


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _without_repeats(conditions: list[str]) -> list[str]:
    """That an argument is given goes without saying if another condition is about it."""
    implied = {
        f"{subject} is given" for subject, _, rest in (c.partition(" is ") for c in conditions) if rest != "given"
    }
    return [condition for condition in dict.fromkeys(conditions) if condition not in implied]


def _conditions(trigger: Trigger) -> list[Change]:
    """Where no change succeeds, one that ends in another failure may still show what this one needs."""
    changes = [change for change in trigger.conditions if change.about != About.PLACE]
    if not any(change.about == About.MODEL for change in changes):
        others = (each.change for each in trigger.neighbours if not each.is_alike and not each.succeeds)
        changes += {change.topic: change for change in others if _removes_an_oddity(change)}.values()
    of_the_model = [change for change in changes if change.about == About.MODEL]
    return of_the_model[:_MOST_CONDITIONS] + [change for change in changes if change.about == About.SETTING]


def _removes_an_oddity(change: Change) -> bool:
    """Any other change, such as floats for int64 indices, may well bring a failure of its own."""
    is_to_another_value = " rather than " in change.condition or "int64" in change.traits
    is_telling = bool(change.traits) or change.about == About.SETTING or change.condition.endswith("by keyword")
    return is_telling and not is_to_another_value


def _untested(problem: Problem, trigger: Trigger) -> set[str]:
    """The keywords that the operator would not run without, nor with another value. Any of them may be the trigger."""
    tested = {trait for neighbour in trigger.neighbours for trait in neighbour.change.traits}
    keywords = {key for node in problem.model.operators for key in chosen_keywords(node)}
    return keywords - tested - GEOMETRY - EXTENTS  # sizes that reduction has left are seldom special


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


def _call(node: Node, arguments: Collection[str]) -> str:
    if node.op == _INDEXING:
        index = node.args[1] if isinstance(node.args[1], tuple) else node.args[1:]
        return f"`x[{', '.join(map(_value, index))}]`"
    shown = ", ".join(f"{key}={_value(value)}" for key, value in node.kwargs.items() if key in arguments)
    return f"`{node.label}({shown})`" if shown else f"`{node.label}`"


def _subject(model: Model, explanation: Explanation, settled: set[str], untested: set[str]) -> str:
    """The operators, each with the arguments that it needs and that no test of the trigger has spoken for."""
    operators = model.operators
    if explanation.evidence.unreduced or len(operators) > _MOST_OPERATORS:
        labels = list(dict.fromkeys(f"`{node.label}`" for node in operators))
        more = ["more"] if len(labels) > _MOST_OPERATORS else []
        return f"a graph of {_listed(labels[:_MOST_OPERATORS] + more)}"
    if len(operators) == 1 and operators[0].stand_in and len(operators[0].operands) == 1:
        return "every in-place operator" if operators[0].in_place else "every model"
    names = []
    for node, call in zip(operators, explanation.evidence.written.calls, strict=True):
        if node.stand_in and len(node.operands) == 1:
            names.append("an in-place operator" if node.in_place else "an elementwise operator")
        else:
            shown = (telling(call.essential) | SELECTORS | untested) - settled
            names.append(_later_output(model, node) + _call(node, shown))
    subject = " followed by ".join(names) if _is_a_chain(model) else f"a graph of {_listed(names)}"
    return f"{subject}, whose overwritten input is used afterwards," if _uses_what_is_overwritten(model) else subject


def _uses_what_is_overwritten(model: Model) -> bool:
    for position, node in enumerate(model.nodes):
        read_later = {*model.outputs, *(name for later in model.nodes[position + 1 :] for name in later.operands)}
        if node.in_place and node.operands and node.operands[0] in read_later:
            return True
    return False


def _later_output(model: Model, node: Node) -> str:
    """Such as "output 2 of ", if the model does not read the operator's first output."""
    picked = [pick.args[1] for pick in model.nodes if pick.op == PICK and pick.operands[0] == node.name]
    return f"output {min(picked) + 1} of " if picked and all(type(i) is int and i > 0 for i in picked) else ""


def _is_a_chain(model: Model) -> bool:
    picked = {pick.name: pick.operands[0] for pick in model.nodes if pick.op == PICK}
    pairs = pairwise(model.operators)
    return all(first.name in (picked.get(name, name) for name in second.operands) for first, second in pairs)


def _place(problem: Problem, blame: Blame) -> str:
    config = problem.config
    importer = f"{routes.BY_NAME[config.frontend].title} importer"
    if blame.component == Component.EXPORTER:
        return f"PyTorch's {_EXPORTERS.get(config.route, config.route)} exporter"
    places = {
        Component.IMPORTER: importer,
        Component.CODEGEN: blame.culprit or "Code generation",
        Component.RUNTIME: "Runtime",
    }
    words = [places.get(blame.component, blame.stage)]
    if blame.reason.startswith(UNDECIDED):
        words.insert(0, f"{importer} or")
    if blame.is_primitive and blame.culprit:
        earlier = backend_of(config).schedules.steps_before(config, blame.culprit)
        if 0 < len(earlier) <= _MOST_STEPS:
            words.append(f"after {_listed(earlier)}")
    words += backend_of(config).about.describe(config)
    if not target_of(config).is_host:
        words.append(f"for {target_of(config).title}")
    if others := [name for name in dict.fromkeys(config.passes) if name != blame.stage]:
        words.append(f"with {_listed(others)}")
    if config.is_tuned and blame.component != Component.SCHEDULE:
        is_tuned = config.schedule_origin.startswith(("random", "database", "/"))
        loops = "vectorized" if config.schedule_origin.startswith("vectorize") else "scheduled"
        words.append("with a tuned schedule" if is_tuned else f"on {loops} loops")
    return " ".join(words)


def _wrong_values(outcome: Outcome) -> str:
    """A finite value that came out as NaN or infinite counts as a mismatch too, and one that should have, not."""
    for kind, key in (("NaN", "nan_disagreements"), ("infinity", "inf_disagreements")):
        if count := outcome.metrics.get(key):
            return f"gives {kind}" if outcome.metrics["mismatches"] >= count else f"loses {kind}"
    return "gives wrong values"


def _symptom(outcome: Outcome) -> str:
    if Hint.WATCHED in outcome.hints:
        fault = outcome.message.splitlines()[0].split(": ")[1]
        return (
            f"gives {'an undefined result' if outcome.verdict == Verdict.WRONG_RESULT else 'a kernel fault'} ({fault})"
        )
    if Hint.INVALID_SOURCE in outcome.hints:
        language, refusal = outcome.message.splitlines()[0].split(": ", 2)[1:]
        return f"gives {language} ({textwrap.shorten(refusal, 70)})"
    if Hint.ILL_FORMED in outcome.hints:
        return "is left ill-formed"
    kinds, dtypes = {part.kind for part in outcome.parts}, re.search(r"dtype (\w+), expected (\w+)", outcome.message)
    what = {
        Symptom.VALUES: _wrong_values(outcome),
        Symptom.SHAPE: "gives the wrong shape",
        Symptom.DTYPE: f"returns {dtypes[1]} instead of {dtypes[2]}" if dtypes else "gives the wrong dtype",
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
    return f"{what} in a later call" if outcome.needs_other_inputs else what
