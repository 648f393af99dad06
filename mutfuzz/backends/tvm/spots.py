"""The Relax operator at which the step at fault first goes wrong, found by cutting the graph off after each."""

import logging
import os
import signal
from collections.abc import Callable
from typing import Any

from torch import Tensor
from tvm import relax

from mutfuzz.backends.monitor import Monitor, Probe, Step
from mutfuzz.backends.tvm import compiler, kernels, prefixes, rewrites, steps, targets
from mutfuzz.backends.tvm.importers import imported
from mutfuzz.backends.tvm.interpreter import Interpreter, bindings_of, operator_of
from mutfuzz.backends.tvm.sources import names
from mutfuzz.dialects.tvmscript.relax.semantics import ELEMENTWISE, OutOfBounds
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame, Spot
from mutfuzz.model.verdict import IMPORTER, LATER, RUNTIME, Component, Hint, Outcome, Symptom, Verdict
from mutfuzz.routes.exported import Exported
from mutfuzz.support.errors import Rejected, brief, rejecting
from mutfuzz.support.log import dropping

_log = logging.getLogger(__name__)
_PRODUCT = "relax.matmul"  # the passes that rewrite one match what it reads too
_SECONDS_A_TRY = 20
# Operators so common that a pass which fails on several of them was given a bad operand.
_ORDINARY_READERS = (relax.op.negative, relax.op.sum, relax.op.permute_dims, lambda x: relax.op.add(x, x))


def spot(exported: Exported, config: Config, blame: Blame, outcome: Outcome) -> Spot | None:
    found = _search(exported, config, blame, outcome)
    if found and blame.stage == names.LAYOUT_PASS and found.operator.removeprefix("relax.") in names.LAYOUT_RULES:
        return found.model_copy(update={"has_own_rule": True})
    return found


def _search(exported: Exported, config: Config, blame: Blame, outcome: Outcome) -> Spot | None:
    if outcome.stage == IMPORTER or blame.component == Component.SCHEDULE or Hint.ILL_FORMED in outcome.hints:
        return None
    mod = imported(exported, config)
    if Hint.NO_KERNEL in outcome.hints and blame.component != Component.PASS:
        return next((_spot(name) for name, _ in kernels.without_kernels(mod, config)), None)
    may_be_the_targets = targets.of(config).generator and blame.component != Component.IMPORTER
    if (
        may_be_the_targets
        and outcome.symptom == Symptom.VALUES
        and (dtype := kernels.broken_type(mod, exported, config))
    ):
        return _spot("relax.astype", broken_type=dtype)
    if blame.component == Component.IMPORTER:
        return _out_of_bounds(mod, exported)
    if blame.component == Component.PASS and outcome.verdict == Verdict.WRONG_RESULT:
        return _rewritten(exported, config, blame.stage, outcome)
    if outcome.stage not in (RUNTIME, LATER):
        binding, breaks_readers = _first_that_raises(mod, exported, config, str(outcome.stage))
    elif blame.component in (Component.OPERATOR, Component.CODEGEN):
        binding, breaks_readers = _first_wrong(mod, exported, config), False
    else:
        return None
    if binding is None:
        return None
    found = _spot(str(operator_of(binding)), breaks_readers=breaks_readers)
    if blame.component == Component.OPERATOR and not outcome.is_corruption:
        return found.model_copy(update={"switches": frozenset(kernels.needed_switches(mod, binding, exported, config))})
    return found


def _spot(operator: str, **more: Any) -> Spot:
    return Spot(operator=operator, is_elementwise=_is_elementwise(operator), **more)


def _is_elementwise(operator: str) -> bool:
    return operator.removeprefix("relax.") in ELEMENTWISE


def _out_of_bounds(mod: Any, exported: Exported) -> Spot | None:
    interpreter = Interpreter(mod["main"], exported.select(exported.inputs))
    try:
        interpreter.run()
    except OutOfBounds:
        stopped_at = next(b for b in bindings_of(interpreter.function) if b.var not in interpreter.values)
        return _spot(operator_of(stopped_at) or "", is_out_of_bounds=True)
    return None


def _first_wrong(mod: Any, exported: Exported, config: Config) -> Any:
    calls = [binding for _, binding in prefixes.operators(mod)]
    if len(calls) == 1:
        return calls[0]
    interpreter = Interpreter(mod["main"], exported.select(exported.inputs))
    interpreter.run()
    return kernels.first_wrong_kernel(mod, interpreter, exported, config)


def _producers(binding: Any, calls: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Those of the calls whose results the binding reads."""
    operands = relax.analysis.all_vars(binding.value)
    return [(name, producer) for name, producer in calls if any(producer.var.same_as(x) for x in operands)]


def _rewritten(exported: Exported, config: Config, step: str, outcome: Outcome) -> Spot | None:
    """Where the results with an optional pass first differ from those without it."""
    calls = list(prefixes.operators(imported(exported, config)))

    def result(binding: Any, *skipped: str) -> list[Tensor] | None:
        monitor = Monitor(probe=Probe(skipped=frozenset(skipped)))
        with dropping("a part of the graph does not run", Rejected), rejecting():
            part = compiler.optimize(prefixes.ending_in(imported(exported, config), binding), config, monitor)
            return compiler.link(part, exported, config, Monitor()).run(exported.inputs)
        return None

    def differs(binding: Any) -> bool:
        right, rewritten = result(binding, step), result(binding)
        return right is not None and rewritten is not None and not kernels.are_near(right, rewritten)

    if calls and (memory := _overwritten_by(step, exported, config)):
        return _spot(calls[-1][0], overwrites=memory)
    if not calls or outcome.symptom.is_damage or outcome.stage == LATER:  # the first result is right
        return None
    name, binding = next((call for call in calls[:-1] if differs(call[1])), calls[-1])
    reads = {source for source, _ in _producers(binding, calls) if not _is_elementwise(source)} - {name}
    return _spot(name, reads=frozenset(reads if name == _PRODUCT else ()))


def _overwritten_by(step: str, exported: Exported, config: Config) -> str:
    """The riskiest kind of memory that this step makes a kernel write over in place; empty if it makes none."""
    after: dict[str, str] = {}

    def watch(done: Step, mod: Any) -> None:
        if step not in after:
            after[done.name] = rewrites.overwritten(mod)

    with dropping("a later step fails", Rejected), rejecting():
        compiler.optimize(imported(exported, config), config, Monitor(watch=watch))
    first = next((name for name, memory in after.items() if memory), None)
    return after[step] if first == step else ""


def _first_that_raises(mod: Any, exported: Exported, config: Config, stage: str) -> tuple[Any, bool]:
    """The binding at which `stage` raises or dies, and whether it takes some ordinary reader of its result for that."""

    def raises(binding: Any, reader: Any = None) -> bool:
        monitor = Monitor()
        try:
            part = compiler.optimize(prefixes.ending_in(mod, binding, reader), config, monitor)
            if stage == steps.GENERATE.name:
                compiler.link(part, exported, config, monitor)
        except Exception as error:  # noqa: BLE001 (it is the answer)
            _log.debug("a part of the graph fails in %s: %s", monitor.stage, brief(error))
            return monitor.stage == stage
        return False

    calls = list(prefixes.operators(mod))
    if not calls:
        return None, False
    *earlier, (_, last) = calls
    for _, binding in earlier:
        if _apart(raises, binding):
            return binding, False
    for _, producer in _producers(last, earlier):
        if sum(_apart(raises, producer, reader) for reader in _ORDINARY_READERS) > 1:
            return producer, True
    return last, False


def _apart(raises: Callable[..., bool], *arguments: Any) -> bool:
    """Ask in a process of its own, since a pass that has failed once may have damaged memory. A death counts as yes."""
    if not (child := os.fork()):
        status = 1
        try:
            signal.alarm(_SECONDS_A_TRY)
            status = int(raises(*arguments))
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] != 0
