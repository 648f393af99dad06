"""A finding's identity: what remains essential once nothing more can be taken away.

The repro stays in the user's terms. The identity is taken one level down, from the ATen or ONNX graph
that the importer meets, reduced again. There, all spellings of an operator are one, and a composite
layer is only the part of it that fails.
"""

import hashlib
import re
from dataclasses import dataclass, replace

from mutfuzz.config import DEFAULT_OPSET, Config
from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.catalog import ELEMENTWISE, EXTENTS, GEOMETRY, PRODUCTS, SORTS
from mutfuzz.finding import ANY_OPERATOR, Pattern
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Node
from mutfuzz.runner.sandbox import Died
from mutfuzz.triage.known import needs_of, operator_key, selectors, value_traits
from mutfuzz.triage.reduce import passes
from mutfuzz.triage.reduce.problem import Problem, same_failure
from mutfuzz.triage.reduce.variants import variants
from mutfuzz.verdict import CODEGEN, IMPORTER, RUNTIME, Outcome, Symptom, Verdict, template

# Errors that many unrelated mistakes end in.
_GENERIC = "CodeGenVM|Compilation error|NVRTC"
_SYMBOL = "'Var' object"  # a converter took a symbolic size for a number, wherever the symbol came from
_MIXED_DTYPES = "same datatype|same dtype|mismatched types|to have float dtype"


@dataclass(frozen=True)
class Signature:
    parts: tuple[str, ...]
    pattern: Pattern
    culprit: Node
    traits: tuple[str, ...]

    @property
    def id(self) -> str:
        return self.pattern.finding


def _essential(problem: Problem, node: Node) -> set[str]:
    """The arguments that reduction could have taken away as far as the reference cares, and did not."""
    traits = set()
    for variant in variants(node, problem.values):
        if variant.trait and (valid := problem.valid(lambda v=variant: v.of(problem.model))):  # type: ignore[misc]
            (changed,) = (n for n in valid[0].nodes if n.name == node.name)
            if (changed.op, changed.args, changed.kwargs) != (node.op, node.args, node.kwargs):
                traits.add(variant.trait)
    return traits


def _telling(traits: set[str]) -> set[str]:
    return traits - EXTENTS - GEOMETRY or traits - EXTENTS


def _lowered(problem: Problem) -> Problem:
    """The same failure in the importer's own terms, reduced; or the problem itself if that is where it is."""
    config = problem.config
    if config.frontend == "fx" or problem.model.is_onnx or problem.outcome.verdict == Verdict.EXPORTER_BUG:
        return problem
    try:
        model = problem.prober.sandbox.call("lowered", problem.model, config)
    except Died:
        return problem
    # What only steered the exporter is in the graph now.
    config = replace(config, route=config.frontend, opset=DEFAULT_OPSET, fold=True)
    if not model or not problem.valid(lambda: model):
        return problem
    outcome = problem.prober.test(model, config)
    if not same_failure(problem.identity, outcome):
        return problem
    lowered = Problem(problem.prober, model, config, outcome, problem.attempts)
    passes.run(lowered, passes.STRUCTURE)
    return lowered


def _fatal_operator(problem: Problem) -> str | None:
    """Damaged memory leaves no message. In a pass, the compiler's own operator at which it begins says the most."""
    if not problem.outcome.is_corruption or problem.outcome.stage not in problem.config.all_passes():
        return None
    sandbox, reached = problem.prober.sandbox, [None]
    seconds = sandbox.limits.time_for(len(problem.model.nodes))
    outcome = sandbox.judge("stepwise", problem.model, problem.config, seconds=seconds, progress=reached.append)
    sandbox.refresh()
    return reached[-1] if outcome.is_corruption else None


def _is_about_dtypes(outcome: Outcome) -> bool:
    """A result of the wrong type, or the error that the converter's next step makes of one."""
    return outcome.symptom == Symptom.DTYPE or (
        outcome.stage == IMPORTER and bool(re.search(_MIXED_DTYPES, outcome.message))
    )


def _is_one_operator(problem: Problem) -> bool:
    """One that takes no tensor, such as `eye`, needs some reader to be part of a model with an input."""
    first, *others = problem.model.operators
    return not others or (not first.operands and all(node.stand_in for node in others))


def _names_its_cause(problem: Problem) -> bool:
    """Whether the place of an error says what is wrong, rather than where some earlier mistake surfaced."""
    outcome = problem.outcome
    if outcome.symptom != Symptom.RAISED or outcome.is_corruption or outcome.stage == RUNTIME:
        return False
    if re.search(_GENERIC, outcome.message) or _is_about_dtypes(outcome):
        return False
    if outcome.stage == IMPORTER:
        return _is_one_operator(problem) or _SYMBOL in outcome.message
    # Had the fx importer got it right, reduction would have moved the failure to another importer.
    return problem.config != Config("fx") or outcome.stage == CODEGEN


def _producers(problem: Problem) -> list[Node]:
    """The operators whose result a later one cannot be compiled with, if that is what the failure is.

    Each compiles alone, so the importer has lost something about that result, such as its shape. Which
    reader trips over that, and with which error, is chance.
    """
    config, model = problem.config, problem.model
    if problem.outcome.symptom != Symptom.RAISED or config.all_passes() or config.target != "cpu":
        return []
    if problem.outcome.stage == IMPORTER and _is_one_operator(problem):
        return []
    if problem.outcome.site.startswith("codegen_llvm") or _SYMBOL in problem.outcome.message:  # no shape is lost
        return []
    return [] if _is_about_dtypes(problem.outcome) else [node for node in model.operators[:-1] if not node.stand_in]


def _lacks_a_symbolic_form(problem: Problem) -> bool:
    """Whether the last operator gets no kernel because its sizes are symbols. What made those symbols is chance."""
    return problem.config.dynamic and not problem.config.all_passes() and "CodeGenVM" in problem.outcome.message


def _conditions(problem: Problem, node: Node) -> set[str]:
    conditions = value_traits(node, problem.values)
    # In half precision, how large is large enough depends on the length of the sum.
    is_incidental = conditions & {"float16", "bfloat16"} or problem.outcome.symptom != Symptom.VALUES
    return conditions - {"large"} if is_incidental else conditions


def _kind(node: Node) -> str:
    """Operators that a compiler types and emits alike."""
    return "elementwise" if node.family in ELEMENTWISE else "products" if node.family in PRODUCTS else node.family


def _dtype_parts(problem: Problem, nodes: list[Node], types: set[str]) -> list[str]:
    """The two PyTorch importers share their rules for types, and whatever is not float32 is one case to them."""
    config = problem.config
    if any(len({getattr(problem.values[name], "dtype", 0) for name in node.operands}) > 1 for node in nodes):
        types = set()  # which of two types comes first is no matter
    elif all(node.family in PRODUCTS for node in nodes):
        types = set()  # no product promotes its operands, so integers are no case of their own
    return [
        "exported dtype" if problem.outcome.verdict == Verdict.EXPORTER_BUG else "dtype",
        "onnx" if config.frontend == "onnx" else "torch",
        *sorted(needs_of(config) - {"undecomposed"}),
        *sorted({"other float" if "float" in name else "integer" for name in types}),
        *sorted(set(map(_kind, nodes))),
    ]


def _mixes_in_a_fraction(problem: Problem) -> bool:
    """Integers and a fractional scalar: rounding the scalar is a mistake about types, whatever comes of it."""
    node, *others = problem.model.operators
    is_fraction = any(isinstance(arg, float) and not arg.is_integer() for arg in node.args)
    is_integer = not any(x.is_floating_point() for x in problem.model.inputs.values())
    return not others and node.family in ELEMENTWISE and is_fraction and is_integer


def _call(problem: Problem, node: Node, named: set[str]) -> str:
    """An operator with its essential arguments."""
    name, traits = ANY_OPERATOR if node.stand_in else node.family, _essential(problem, node) | selectors(node)
    keywords = node.kwargs.keys() - {"inplace"}
    if name in ELEMENTWISE and traits & keywords:
        name = _kind(node)  # those that share an argument share its converter
    elif problem.config.frontend == "fx" and not node.is_layer and (traits & keywords or keywords - EXTENTS):
        traits = {"keyword"}  # a converter that reads its arguments by position misses every keyword alike
    elif problem.config.frontend == "fx" and traits & keywords:
        traits = {"argument"}  # and one that does not look at its layer misses every argument
    elif name in SORTS and not traits - EXTENTS and _conditions(problem, node):
        name = "sort"  # all of them rest on one routine for each dtype
    if node.op.startswith("aten."):  # its required arguments cannot be reset, so their names come from above
        parameters = ops.defaults(node.op)
        traits |= named & set(parameters) - {"weight", "bias"}
        traits |= {key for key, value in zip(parameters, node.args, strict=False) if value is True}
    if sum(not other.stand_in for other in problem.model.operators) > 1:
        traits -= GEOMETRY  # it only makes the sizes fit the next operator
    return f"{name}({', '.join(sorted(_telling(traits)))})"


def _telling_form(problem: Problem) -> Problem:
    """The problem in the terms, the user's or the importer's, that say best what is wrong."""
    if _mixes_in_a_fraction(problem):
        return problem
    if not _names_its_cause(problem):
        return _lowered(problem)
    if problem.outcome.stage == IMPORTER and (lowered := _lowered(problem)).outcome.symptom != Symptom.RAISED:
        return lowered  # one part of a composite operator stumbled over the wrong shape of another
    return problem


def _parts(problem: Problem, named: set[str]) -> list[str]:
    """`named` are the arguments that were essential in the user's terms."""
    if _mixes_in_a_fraction(problem):
        return _dtype_parts(problem, problem.model.operators, {"integer"})
    outcome, operators = problem.outcome, problem.model.operators
    if families := {node.family for node in _producers(problem)}:
        setting = [str(outcome.verdict), problem.config.frontend, *sorted(needs_of(problem.config))]
        # Any arithmetic on sizes is one case.
        return [*setting, "breaks its readers", *(["shape"] if "shape" in families else sorted(families))]
    if _names_its_cause(problem):
        is_placed = outcome.site.endswith((".cc", ".h")) or ":" in outcome.site
        texts = (outcome.site if is_placed else str(outcome.stage), template(outcome.message))
        return [str(outcome.verdict), *(re.sub(r"[123][dD]", "Nd", text) for text in texts)]
    nodes = [node for node in operators if not node.stand_in] or operators
    types = {re.sub(r"^u?int\d+$", "integer", c) for node in nodes for c in _conditions(problem, node)}
    if _is_about_dtypes(outcome):
        return _dtype_parts(problem, nodes, types)
    # A converter that misreads a call gives a wrong result or a later error, as the sizes have it.
    verdict = Verdict.WRONG_RESULT if problem.config == Config("fx") else outcome.verdict
    setting = [str(verdict), problem.config.frontend, *sorted(needs_of(problem.config)), *sorted(types)]
    if any(node.stand_in and node.in_place for node in operators):  # a lost write, through whichever view
        return [*setting, f"{ANY_OPERATOR}()", f"{ANY_OPERATOR}(inplace)"]
    return [*setting, *sorted(_call(problem, node, named) for node in nodes)]


def signature(problem: Problem, *, settled: bool = True) -> Signature:
    """Unless the reduction has `settled`, no further test is run, and the id is only that of this very model."""
    model, config = problem.model, problem.config
    traits = {node.name: _telling(_essential(problem, node)) for node in model.operators}
    special = [node for node in model.operators if not node.stand_in]
    culprit = max(reversed(special or model.operators), key=lambda node: len(traits[node.name] - {"bias"}))
    named = set().union(*traits.values())
    if settled and _lacks_a_symbolic_form(problem):
        special, culprit = model.operators[-1:], model.operators[-1]
        parts = [str(problem.outcome.verdict), "no kernel for symbolic sizes"]
        parts.append(_kind(_lowered(problem).model.operators[-1]))
    elif settled and (operator := _fatal_operator(problem)):
        parts = [str(problem.outcome.verdict), *sorted(config.all_passes()), f"damages memory at {operator}"]
    elif settled:
        if producers := _producers(problem):
            special, culprit = producers, producers[-1]
        parts = _parts(_lowered(problem) if producers else _telling_form(problem), named)
    else:
        parts = [str(problem.outcome.verdict), config.frontend, *sorted(needs_of(config)), "unreduced"]
        parts.append(fingerprint(model, with_values=False))
    own = traits[culprit.name] | _conditions(problem, culprit)
    pattern = Pattern(
        finding=hashlib.sha256("\n".join(parts).encode()).hexdigest()[:10],
        verdict=problem.outcome.verdict,
        frontend=config.frontend,
        needs=needs_of(config),
        operator=operator_key(culprit, config.frontend) if special else ANY_OPERATOR,
        traits=frozenset(own | (selectors(culprit) or {"mode=default"} if special else set())),
        beside=frozenset(operator_key(node, config.frontend) for node in special if node is not culprit),
    )
    return Signature(tuple(parts), pattern, culprit, tuple(sorted(own | selectors(culprit))) if settled else ())
