"""The reductions of a graph and its configuration. Each is a function of a problem, and a line in `order`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.dialects.any import dialect_of, refit, window
from mutfuzz.model import edit
from mutfuzz.model.config import FRONTENDS
from mutfuzz.model.graph import PICK, Model, Node, Ref
from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.triage.reduce.problem import SMALL, Problem, has_large_inputs, same_failure, same_on_another_device
from mutfuzz.triage.reduce.variants import variants

_FEW_OPERATORS = 4
_GROSS = 1000.0  # times the tolerance


def _names(problem: Problem) -> list[str]:
    return [node.name for node in problem.model.operators]


def _current(problem: Problem) -> Iterator[Node]:
    """The operators, last first, each as it is by the time that its turn comes."""
    for name in reversed(_names(problem)):
        yield from [node for node in problem.model.nodes if node.name == name]


def _results(model: Model, node: Node) -> list[str]:
    """The node's name or, if it has several results, the names of those that are used."""
    return [pick.name for pick in model.nodes if pick.op == PICK and pick.operands == [node.name]] or [node.name]


def _keep(problem: Problem, names: list[str]) -> bool:
    return problem.consider(partial(window, problem.model, set(names), problem.values))


def single_operators(problem: Problem) -> None:
    """Most defects need one operator. The staples of every network are the least likely, so they go last."""
    if _is_of_a_pass(problem):
        configuration(problem)
        if problem.config.passes:  # a pass matches several
            return
    operators = problem.model.operators[::-1]
    if 1 < len(operators) <= SMALL and problem.outcome.symptom != Symptom.WRITE:
        operators.sort(key=lambda node: node.family in ("conv", "batchnorm", "relu", "linear"))
        for node in operators:
            if _keep(problem, [node.name]):
                return


def cut(problem: Problem) -> None:
    """Remove runs of operators, from half of the model down to one; what they computed becomes an input."""
    size = len(_names(problem)) // 2
    while size:
        end = len(_names(problem))
        while end > 0:
            names = _names(problem)
            start = max(0, end - size)
            _keep(problem, names[:start] + names[end:])
            end = min(start, len(_names(problem)))
        size = min(size // 2, len(_names(problem)) // 2)


def outputs(problem: Problem) -> None:
    model = problem.model
    if len(model.outputs) > 1:
        choices: list[tuple[str, ...]] = [(name,) for name in model.outputs]
        choices += [tuple(n for n in model.outputs if n != name) for name in model.outputs[:SMALL]]
        problem.consider_each(partial(edit.prune, replace(model, outputs=kept)) for kept in choices)


def bypass(problem: Problem) -> None:
    for node in _current(problem) if len(_names(problem)) > 1 else ():
        model = problem.model
        sources = [name for name in dict.fromkeys(node.operands) if name not in model.constants]
        names = _results(model, node)
        problem.consider_each(partial(_bypassed, model, names[0], source) for source in sources)


def _bypassed(model: Model, name: str, source: str) -> Model:
    return refit(edit.bypass(model, name, source))


def plain_operators(problem: Problem) -> None:
    """Where any operator would do, put the plainest, so that the choice does not split the finding."""
    config, is_alone = problem.config, len(_names(problem)) == 1
    is_float32 = all(x.dtype == torch.float32 for x in problem.model.inputs.values())
    if (
        is_alone
        and is_float32
        and not (backend_of(config).space.optimizations(config) or config.dynamic or config.target != "cpu")
    ):
        return

    def accept(outcome: Outcome) -> bool:
        """An operator that only stumbles over what another gave it takes its error message with it."""
        both_crash = outcome.verdict == problem.identity.verdict == Verdict.CRASH
        return same_failure(problem.identity, outcome) or (
            both_crash and not is_alone and not problem.identity.is_corruption
        )

    for node in _current(problem):
        model = problem.model
        names = _results(model, node)
        if not node.stand_in and len(names) == 1 and isinstance(problem.values[names[0]], Tensor):
            stand_ins = _stand_ins(replace(node, name=names[0]), model, is_alone)
            edited = (edit.prune(edit.substitute(model, stand_in)) for stand_in in stand_ins)
            problem.consider_each((partial(refit, candidate) for candidate in edited), accept)


def _stand_ins(node: Node, model: Model, is_alone: bool) -> list[Node]:
    sources = [Ref(name) for name in dict.fromkeys(node.operands) if name not in model.constants]
    plain = list(dialect_of(model).stand_ins(node.name, sources, node.in_place)) if sources else []
    return plain[:-1] if is_alone else plain


def subgraphs(problem: Problem) -> None:
    """Go into a branch or a loop's body, if the failure does not need the operator around it."""
    candidates = []
    with dropping("a subgraph cannot stand alone", Rejected), rejecting():
        candidates = list(dialect_of(problem.model).unwrapped(problem.model, problem.values))
    problem.consider_each((partial(edit.prune, model) for model in candidates), _is_finding)


def _is_finding(outcome: Outcome) -> bool:
    """Outside its wrapper, a wrong shape may no longer be an error but a wrong result."""
    return outcome.verdict.is_finding


def arguments(problem: Problem) -> None:
    def accept(outcome: Outcome) -> bool:
        """An argument that only lets a grossly wrong result show in its shape is not essential."""
        is_gross = outcome.symptom == Symptom.VALUES and outcome.excess > _GROSS
        return same_failure(problem.identity, outcome) or (is_gross and outcome.verdict == problem.identity.verdict)

    rule = accept if problem.identity.symptom == Symptom.SHAPE else None
    for node in _current(problem):
        while simpler := _adopted_variant(problem, node, rule):
            node = simpler


def _adopted_variant(problem: Problem, node: Node, accept: Callable[[Outcome], bool] | None) -> Node | None:
    """The operator as it is once the first of its variants that still fails has been adopted."""
    for variant in variants(problem.model, node, problem.values):
        if problem.try_edit(variant.of, accept):
            return next((other for other in problem.model.nodes if other.name == node.name), variant.node)
    return None


def weights(problem: Problem) -> None:
    """Passes treat weights apart, so those that could as well be inputs become inputs."""

    def as_inputs(model: Model, names: list[str]) -> Model:
        constants = {name: tensor for name, tensor in model.constants.items() if name not in names}
        return replace(
            model, inputs=model.inputs | {name: model.constants[name] for name in names}, constants=constants
        )

    names = [name for name, tensor in problem.model.constants.items() if tensor.is_floating_point()]
    is_open = _is_of_a_pass(problem) and len(names) <= SMALL
    if is_open and names and not problem.try_edit(partial(as_inputs, names=names)):
        for name in names:
            if name in problem.model.constants:  # an unused one goes with the first step
                problem.try_edit(partial(as_inputs, names=[name]))


def dtypes(problem: Problem) -> None:
    def convert(model: Model, dtype: torch.dtype, integers: bool) -> Model:
        kinds = {x.dtype for x in model.inputs.values() if integers or x.is_floating_point()}
        return edit.map_tensors(model, lambda t: t.to(dtype) if t.dtype in kinds else t)

    for dtype, integers in ((torch.float32, False), (torch.float32, True), (torch.int64, True), (torch.float16, False)):
        is_float = all(x.is_floating_point() for x in problem.model.inputs.values())
        if not (dtype == torch.int64 and is_float):
            problem.try_edit(partial(convert, dtype=dtype, integers=integers))


def floats_beside_indices(problem: Problem) -> None:
    """Where data and indices have one integer type, `dtypes` cannot convert the one without the other."""

    def convert(model: Model, indices: Tensor) -> Model:
        return edit.map_tensors(model, lambda t: t.float() if t.dtype == indices.dtype and t is not indices else t)

    integers = [tensor for tensor in problem.model.tensors() if tensor.dtype in (torch.int32, torch.int64)]
    if len(_names(problem)) == 1 and len(integers) > 1:
        problem.consider_each(partial(convert, problem.model, indices) for indices in integers)


def magnitude(problem: Problem) -> None:
    def standard(x: Tensor, centre: bool) -> Tensor:
        if not x.is_floating_point():
            return x
        wide = x.double() - x.double().mean() * centre
        return (wide / wide.abs().max().clamp_min(1e-30) * 3).to(x.dtype)

    for centre in (True, False) if has_large_inputs(problem.model) else ():
        inputs = {name: standard(x, centre) for name, x in problem.model.inputs.items()}
        problem.consider(partial(edit.with_inputs, problem.model, inputs))


def speed(problem: Problem) -> None:
    """Every later test is several times cheaper if the failure does not need the compiler's slowest settings."""
    problem.consider(config=choice.quick(problem.config))


def unoptimized(problem: Problem) -> None:
    """Most failures need no option at all, which one test shows."""
    if len(_names(problem)) <= SMALL:
        problem.consider(config=choice.unoptimized(problem.config))


def target(problem: Problem) -> None:
    """The CPU goes first: every test that passes on a GPU pays for a device compiler.

    What an emulator sees in a kernel can be any failure on the CPU, where nothing watches.
    """
    if len(_names(problem)) <= SMALL:
        is_watched = Hint.WATCHED in problem.outcome.hints
        accept = (lambda outcome: outcome.verdict.is_finding) if is_watched else None
        problem.consider(config=problem.config.but(target="cpu"), accept=accept)


def first_of_the_family(problem: Problem) -> None:
    """A mistake in what several targets share is one finding, for the first of them that shows it."""
    seen_on = {problem.config.target: problem.outcome.runs_on}
    for relative in problem.prober.sandbox.relatives(problem.config):
        if problem.consider(config=relative, accept=partial(same_on_another_device, problem.identity)):
            problem.seen_on = seen_on
            return


def configuration(problem: Problem) -> None:
    """The lowest level, the fewest passes, and of two sibling routes the plainer."""
    if len(_names(problem)) > SMALL:  # each try would compile a whole network
        return
    problem.consider(config=problem.config.but(route=problem.config.frontend))
    problem.simplify_config()


def _is_of_a_pass(problem: Problem) -> bool:
    return problem.outcome.verdict == Verdict.WRONG_RESULT and bool(problem.config.passes)


def frontend(problem: Problem) -> None:
    if problem.outcome.verdict != Verdict.EXPORTER_BUG and not _is_of_a_pass(problem):
        _preferred_importer(problem)


def frontend_of_a_pass(problem: Problem) -> None:
    """Its id names no importer, so this is only for a shorter script."""
    if _is_of_a_pass(problem):
        _preferred_importer(problem)


def _preferred_importer(problem: Problem) -> None:
    """Only for the very same wrong values or error: then it is one defect."""
    before = problem.outcome

    def accept(outcome: Outcome) -> bool:
        if not same_failure(problem.identity, outcome):  # an operator's own complaint surfaces in either converter
            is_worded = before.symptom == Symptom.RAISED and Hint.SILENT not in before.hints
            return is_worded and (outcome.verdict, outcome.message) == (before.verdict, before.message)
        if before.symptom != Symptom.VALUES:
            return before.symptom not in (Symptom.SHAPE, Symptom.DTYPE) or outcome.message == before.message
        return all(math.isclose(before.metrics[k], outcome.metrics[k], rel_tol=1e-2) for k in ("max_abs", "rmse"))

    for route in (route for route in problem.routes if route in FRONTENDS.values()):
        if problem.consider(config=problem.config.but(route=route, decompose=True), accept=accept):
            return


def root_cause(problem: Problem) -> None:
    """An operator may only stumble over the wrong shape or dtype that an earlier one gave it: blame that one."""
    operators = problem.model.operators
    if 1 < len(operators) <= SMALL:

        def accept(outcome: Outcome) -> bool:
            return outcome.symptom in (Symptom.SHAPE, Symptom.DTYPE)

        alone = (partial(window, problem.model, {node.name}, problem.values) for node in operators[:-1])
        problem.consider_each(alone, accept)


def root_stage(problem: Problem) -> None:
    """A pass or a target may only stumble over what the importer made of an operator: blame the importer."""

    def accept(outcome: Outcome) -> bool:
        return outcome.symptom == Symptom.SHAPE or outcome.is_corruption

    if len(_names(problem)) == 1 and problem.outcome.verdict == Verdict.CRASH:
        problem.consider(config=problem.config.but(opt=0, passes=(), target="cpu"), accept=accept)


def broken_anyway(problem: Problem) -> None:
    """A pass is not at fault for raising on a reduced graph that does not compile without it either."""
    if len(_names(problem)) <= _FEW_OPERATORS and problem.outcome.verdict == Verdict.CRASH:
        plain = problem.config.but(opt=0, passes=())
        problem.consider(config=plain, accept=lambda outcome: outcome.verdict == Verdict.CRASH)
