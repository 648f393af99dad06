"""Which optional step of a compilation is at fault, found by leaving steps out."""

import bisect
from dataclasses import dataclass

from mutfuzz.backends import choice
from mutfuzz.backends.monitor import IllFormed, Probe, Step
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import EXPORTER, IMPORTER, Component, Symptom, Verdict
from mutfuzz.triage.explain.failing import Failing

_ORDER = list(Component)


@dataclass(frozen=True)
class Bisection:
    steps: list[Step]  # all that the compilation went through, in order
    suspects: list[Step]  # those that may be at fault, from the graph down to machine code
    is_graph_right: bool  # the failure needs its target, and the CPU does not show it
    blame: Blame | None  # none if the failure needs no optional step


def blame_on(step: Step, reason: str) -> Blame:
    is_named = step.name != step.component
    stage = step.component if step.component == Component.CODEGEN else step.name
    culprit = step.name if is_named else None
    return Blame(stage=str(stage), component=step.component, culprit=culprit, reason=reason, is_optional=step.optional)


def bisection(failing: Failing) -> Bisection:
    """Blame the first step after which the module is ill-formed, or cannot be made right by leaving later ones out."""
    config, outcome = failing.config, failing.outcome
    is_early = outcome.stage in (EXPORTER, IMPORTER)
    events = [] if is_early or outcome.verdict == Verdict.TIMEOUT else failing.trace()
    steps = [event for event in events if isinstance(event, Step)]
    if not steps:
        return Bisection([], [], False, None)
    on_the_cpu = config.but(target="cpu")
    is_graph_right = on_the_cpu != config and failing.test(on_the_cpu).verdict == Verdict.PASS
    suspects = _suspects(steps, is_graph_right)
    found = _first_that_fails(failing, [step for step in suspects if step.optional])
    ill_formed = next((event.step for event in events if isinstance(event, IllFormed)), None)
    blame = None
    if ill_formed and (not found or (ill_formed.optional and steps.index(ill_formed) < steps.index(found))):
        blame = blame_on(ill_formed, "the module is ill-formed after it")
    elif found and (named := _named_pass_behind(failing, found, steps)):
        blame = blame_on(named, f"the pipeline is right without it, and fails with it once {found.name} has run")
    elif found:
        blame = blame_on(found, "the model is right with every optimization before it, and fails with it")
    return Bisection(steps, suspects, is_graph_right, blame)


def _suspects(steps: list[Step], is_graph_right: bool) -> list[Step]:
    suspects = sorted(dict.fromkeys(steps), key=lambda step: _ORDER.index(step.component))
    below_the_graph = [step for step in suspects if _ORDER.index(step.component) > _ORDER.index(Component.OPERATOR)]
    return below_the_graph if is_graph_right else suspects


def _first_that_fails(failing: Failing, optional: list[Step]) -> Step | None:
    """None if the failure needs none of them."""

    def fails(kept: int) -> bool:
        probe = Probe(skipped=frozenset(step.name for step in optional[kept:]))
        tries = (failing.test(failing.config, probe, again=attempt > 0) for attempt in range(failing.attempts))
        return any(outcome.verdict.is_finding for outcome in tries)

    if not optional or fails(0) or _is_right_by_luck(failing, optional):
        return None
    return optional[bisect.bisect_left(range(1, len(optional)), True, key=fails)]


def _is_right_by_luck(failing: Failing, left_out: list[Step]) -> bool:
    """Whether the success without these steps is owed to stale bytes, in a result that no kernel writes."""
    config, poisoned = failing.config, choice.poisoned(failing.config)
    if poisoned == config or failing.outcome.symptom != Symptom.VALUES or not target_of(config).is_host:
        return False
    probe = Probe(skipped=frozenset(step.name for step in left_out))
    return failing.test(poisoned, probe).symptom == Symptom.VALUES


def _named_pass_behind(failing: Failing, found: Step, steps: list[Step]) -> Step | None:
    """A pass that every model goes through may only bring out a wrong result that a chosen one has prepared."""
    config = failing.config
    is_chosen = found.name in backend_of(config).space.optimizations(config)
    if is_chosen or found.component != Component.PASS or failing.outcome.verdict != Verdict.WRONG_RESULT:
        return None
    for step in reversed(steps):
        without_it = Probe(skipped=frozenset({step.name}))
        if step.name in config.passes and failing.test(config, without_it).verdict == Verdict.PASS:
            return step
    return None
