"""Carrying out tasks: making mutants, testing them in the sandbox, and minimizing failures."""

import functools
import hashlib
import pickle
import time
import traceback
from dataclasses import replace

from mutfuzz.campaign.tasks import Fuzz, Knowledge, Minimize, Plan, Prepare, Result, Setup, Task, Tested
from mutfuzz.config import Config
from mutfuzz.errors import MutfuzzError
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Model, leaves
from mutfuzz.mutate.mutant import Mutant, Mutator
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.triage.known import mask
from mutfuzz.triage.minimize import LEAST_EXCESS, Minimizer, is_clear
from mutfuzz.triage.reduce.problem import Prober
from mutfuzz.verdict import EXPORTER, REFERENCE, Outcome

_MINIMIZE_LIMITS = 15  # time for one failure, in a test's time limits; seeing a hang once takes five


@functools.lru_cache(maxsize=1)
def _knowledge(data: bytes) -> Knowledge:
    return pickle.loads(data)  # type: ignore[no-any-return]


def _argument_classes(model: Model, frontend: str) -> set[str]:
    def kind(value: object) -> str:
        if isinstance(value, str | bool):
            return str(value)
        is_negative = any(isinstance(leaf, int | float) and leaf < 0 for leaf in leaves(value))
        return type(value).__name__ + "-" * is_negative

    pairs = (
        (node, key, value) for node in model.operators for key, value in (*enumerate(node.args), *node.kwargs.items())
    )
    return {f"argument:{frontend}:{node.op}:{key}:{kind(value)}" for node, key, value in pairs}


class Worker:
    def __init__(self, setup: Setup, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.mutator = Mutator(setup.seeds, {name: crashfile.loads(data).model for name, data in setup.built.items()})
        self._reported: set[str] = set()
        self._accounted = 0.0

    def _clock(self) -> float:
        return time.process_time() + self.sandbox.cpu_seconds()

    def run(self, task: Task) -> Result:
        result, restarts = Result(), self.sandbox.restarts
        try:
            if isinstance(task, Prepare):
                self._prepare(task, result)
            elif isinstance(task, Fuzz):
                for plan in task.plans:
                    self._fuzz(plan, _knowledge(task.knowledge), result)
            else:
                self._minimize(task, result)
        except (MutfuzzError, ChildProcessError):
            raise
        except Exception:
            result.error = traceback.format_exc()
        now = self._clock()
        result.cpu_seconds, self._accounted = now - self._accounted, now
        result.restarts = self.sandbox.restarts - restarts
        return result

    def _prepare(self, task: Prepare, result: Result) -> None:
        for name in task.seeds:
            self.mutator.seed(name)
        self.sandbox.call("validate", task.configs)
        try:
            self.sandbox.call("validate", [Config(target="cuda")])
            result.compiles_cuda = True
        except MutfuzzError:
            result.compiles_cuda = False

    def _fuzz(self, plan: Plan, knowledge: Knowledge, result: Result) -> None:
        mutant = self.mutator.make(plan.recipe)
        for config in plan.configs:
            start = time.process_time()
            tested, outcome = self._test(mutant, plan, config, knowledge)
            for stage, seconds in outcome.seconds.items() if outcome else ():
                if stage != REFERENCE:
                    group = EXPORTER if stage == EXPORTER else "compiler"
                    result.stages[group] = result.stages.get(group, 0.0) + seconds
            seconds = time.process_time() - start + (sum(outcome.seconds.values()) if outcome else 0.0)
            result.tested.append(replace(tested, seconds=seconds))

    def _test(self, mutant: Mutant, plan: Plan, config: Config, knowledge: Knowledge) -> tuple[Tested, Outcome | None]:
        model = mask(mutant.model, config, knowledge.patterns)[0] if plan.avoid else mutant.model
        if model is None:
            return Tested(plan.recipe, config, None), None
        outcome = self.sandbox.test(model, config, quick=True, coverage=True)
        features = (outcome.features | _argument_classes(model, config.frontend)) - self._reported
        self._reported |= features
        digest = hashlib.sha256(f"{fingerprint(model, with_values=False)}{config}".encode()).digest()
        key = int.from_bytes(digest[:8], signed=True)
        tested = Tested(
            plan.recipe, config, outcome.verdict, key, 0, len(model.operators), features, message=outcome.message
        )
        if not is_clear(outcome):
            return tested, outcome
        rest, known = mask(model, config, knowledge.patterns, outcome.verdict)
        if known and not (rest and is_clear(self.sandbox.test(rest, config, quick=True))):
            return replace(tested, known=frozenset(known)), outcome
        return replace(tested, crash=crashfile.dumps(Crash(rest or model, config, mutant.history))), outcome

    def _minimize(self, task: Minimize, result: Result) -> None:
        crash, knowledge = crashfile.loads(task.crash), _knowledge(task.knowledge)
        assert crash.config
        prober = Prober(
            self.sandbox, time.monotonic() + _MINIMIZE_LIMITS * self.sandbox.limits.time_for(len(crash.model.nodes))
        )
        minimizer = Minimizer(prober, result.entries.append, knowledge.sizes, list(knowledge.patterns), LEAST_EXCESS)
        minimizer.run(crash, crash.config)
        result.patterns = minimizer.patterns[len(knowledge.patterns) :]
        result.known, result.unconfirmed = minimizer.hits, len(minimizer.unconfirmed)
