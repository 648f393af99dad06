"""Whether a fix is whole. A finding's script shows one case, and a fix may miss the cases next to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.backends.script import script
from mutfuzz.corpus.outline import outcome_of
from mutfuzz.corpus.replay import Environment, Replayed
from mutfuzz.corpus.screening import minimal_of
from mutfuzz.dialects.any import dialect_of, evaluate
from mutfuzz.model.config import Config
from mutfuzz.model.finding import Finding
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.support.errors import MutfuzzError, Rejected, rejecting
from mutfuzz.support.log import dropping
from mutfuzz.triage.explain.trigger.change import About, Case, Change
from mutfuzz.triage.explain.trigger.measure import changes

_MOST_MUTANTS = 12


@dataclass(frozen=True)
class _Variant:
    text: str  # such as "for CUDA"
    model: Model
    config: Config


@dataclass
class Verification:
    """Each variant runs as a script, since the Python with the fix need not have mutfuzz."""

    finding: Finding
    environment: Environment
    sandbox: Sandbox

    def of(self, replayed: Replayed) -> Replayed:
        """What a replay in which the finding's own script succeeded comes to."""
        model, config = minimal_of(self.finding).model, choice.checked(self.finding.config)
        elsewhere = {variant: self._replayed(variant) for variant in self._elsewhere(model, config)}
        results = elsewhere | {variant: self._replayed(variant) for variant in self._mutants(model, config)}
        untried = [variant.text for variant, result in elsewhere.items() if not result or result.change == "not run"]
        failures = {v.text: result for v, result in results.items() if result and self._is_this_defect(v, result)}
        replayed = replayed.model_copy(update={"untried": untried, "remaining": list(failures)})
        if first := next(iter(failures.values()), None):
            return replayed.model_copy(
                update={"verdict": first.verdict, "message": first.message, "change": "partly fixed"}
            )
        return replayed

    def _elsewhere(self, model: Model, config: Config) -> Iterator[_Variant]:
        """On its other routes, and on every device's target unless the mistake comes before any target."""
        for route in self.finding.routes:
            if route != config.route:
                yield _Variant(f"on the {route} route", model, config.but(route=route))
        for target in backend_of(config).device_targets if self.finding.is_deep and not config.is_tuned else ():
            if target is not target_of(config) and target.emulator:  # else nothing ever runs it
                yield _Variant(f"for {target.title}", model, target.as_shipped(config.but(target=target.name)))

    def _mutants(self, model: Model, config: Config) -> list[_Variant]:
        """With one thing changed, but not in a way that was seen to lead to another failure."""
        astray = {each.change for each in self.finding.experiments or () if not each.is_alike and not each.condition}
        near = (change for change in changes(Case(model, config, self.finding.symptom)) if change.about != About.PLACE)
        kept = (change for change in near if change.text not in astray and not self._removes_the_trigger(change))
        return list(filter(None, map(partial(_changed, model, config), kept)))[:_MOST_MUTANTS]

    def _removes_the_trigger(self, change: Change) -> bool:
        if self.finding.experiments is None:  # an earlier release stored it
            return any(change.traits & pattern.traits for pattern in self.finding.patterns[:1])
        return any(each.condition and each.change == change.text for each in self.finding.experiments)

    def _is_this_defect(self, variant: _Variant, result: Replayed) -> bool:
        """A variant that fails without the trigger too has met another defect."""
        if not result.verdict.is_finding:
            return False
        removals = filter(self._removes_the_trigger, changes(Case(variant.model, variant.config, self.finding.symptom)))
        controls = (_changed(variant.model, variant.config, each) for each in removals if each.about != About.PLACE)
        if control := next(filter(None, controls), None):
            without = self._replayed(control)
            return without is not None and without.verdict == Verdict.PASS
        return result.change == "still fails"

    def _replayed(self, variant: _Variant) -> Replayed | None:
        model, config, limits = variant.model, variant.config, self.sandbox.limits
        with dropping("the variant cannot be exported, or run there", Died, Rejected, MutfuzzError), rejecting():
            used = self.sandbox.call(jobs.used_inputs, model, config)
            seconds = 2 * limits.time_for(len(model.nodes))
            text = script(model, config, outcome_of(self.finding), used, seconds, limits.memory)
            return self.environment.replay_instead(self.finding.model_copy(update={"config": config}), text)
        return None


def _changed(model: Model, config: Config, change: Change) -> _Variant | None:
    """None if the reference rejects the changed model, or its right result is open."""
    with dropping("not a valid variant", Rejected), rejecting():
        changed = change.edit(model)
        evaluate(changed)
        if changed.operators and not dialect_of(changed).is_disputed(changed):
            return _Variant(change.text, changed, change.config or config)
    return None
