"""Carrying out tasks: making mutants, testing them in the sandbox, and minimizing failures."""

import functools
import logging
import math
import pickle
import time
import traceback
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.campaign.backlog import Urgency
from mutfuzz.campaign.kernels import KernelTester
from mutfuzz.campaign.packs import Packer
from mutfuzz.campaign.seeds import seed_of
from mutfuzz.campaign.tasks import Fuzz, Minimize, Plan, Prepare, Setup, Task, TaskResult, Tested
from mutfuzz.campaign.tester import Tester
from mutfuzz.campaign.watchdog import Pulse, seconds_to_minimize
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import EXPORTER, IMPORTER, REFERENCE, Device
from mutfuzz.mutate.mutant import Mutant, Mutator
from mutfuzz.mutate.recipe import SeedSpec
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, Sandbox
from mutfuzz.support.errors import MutfuzzError, Rejected
from mutfuzz.triage.known.knowledge import Knowledge
from mutfuzz.triage.minimize import LEAST_EXCESS, Minimizer
from mutfuzz.triage.reduce.problem import Prober

_log = logging.getLogger(__name__)
_MOST_TURNS = 2  # for one large model; each compiles all of it, and a campaign will meet any other defect again
_LOST_SECONDS = 0.05  # booked for a recipe that gave no mutant


@functools.lru_cache(maxsize=1)
def _knowledge(data: bytes) -> Knowledge:
    return pickle.loads(data)  # type: ignore[no-any-return]


class Worker:
    def __init__(self, setup: Setup, sandbox: Sandbox, pulse: Pulse) -> None:
        self.sandbox, self._pulse = sandbox, pulse
        sandbox.on_wait = lambda _: pulse.beat()
        built = {name: crashfile.loads(data).model for name, data in setup.built.items()}
        self.mutator = Mutator(setup.seeds, built, self._open_seed)
        self.tester, self.kernel_tester = Tester(sandbox), KernelTester(sandbox, self._clock)
        self._accounted = 0.0
        self._most_turns = math.inf if setup.focus else _MOST_TURNS

    def _open_seed(self, spec: SeedSpec) -> Model:
        with self._pulse.during(f"opening the seed {spec.model}"):
            return seed_of(self.sandbox, spec)

    def _clock(self) -> float:
        return time.process_time() + self.sandbox.cpu_seconds()

    def run(self, task: Task) -> TaskResult:
        result, restarts = TaskResult(), self.sandbox.restarts
        try:
            if isinstance(task, Prepare):
                self._prepare(task, result)
            elif isinstance(task, Fuzz):
                with self.sandbox.cutting_short(True):
                    self._fuzz(task, result)
            else:
                self._minimize(task, result)
        except (MutfuzzError, ChildProcessError):
            raise
        except Exception:  # noqa: BLE001 (the coordinator reports it)
            result.error = traceback.format_exc()
        now = self._clock()
        result.cpu_seconds, self._accounted = now - self._accounted, now
        result.restarts = self.sandbox.restarts - restarts
        return result

    def _prepare(self, task: Prepare, result: TaskResult) -> None:
        self._pulse.beat("checking the settings")
        result.onnx_seeds = self.mutator.native_among(task.seeds)
        self.sandbox.call(jobs.validate, task.configs)
        result.devices = self._devices(task.configs)
        for backend in dict.fromkeys(config.backend for config in task.configs):
            for kind, names in self.sandbox.call(jobs.parts, backend).items():
                result.parts[kind] = sorted({*result.parts.get(kind, ()), *names})

    def _devices(self, configs: Sequence[Config]) -> dict[str, Device]:
        """The device of each target that this machine can compile for. Who asks for one is told if no target has it."""
        chosen = {target_of(config).name: config for config in reversed(configs)}
        targets = {target.name: config.backend for config in configs for target in backend_of(config).device_targets}
        wish, devices, refusals = configs[0].device, {}, []
        for name, backend in targets.items():
            config = chosen.get(name) or Config(backend=backend, target=name, device=wish)
            try:
                self.sandbox.call(jobs.validate, [config])
                devices[name] = self.sandbox.device(config)
            except (MutfuzzError, Died) as error:
                _log.debug("no tests for %s: %s", name, error)
                refusals.append(MutfuzzError(str(error)))
        if refusals and not devices and wish not in ("auto", "none"):
            raise refusals[0]
        return devices

    def _fuzz(self, task: Fuzz, result: TaskResult) -> None:
        knowledge, to_pack = _knowledge(task.knowledge), defaultdict(list)
        for plan in task.plans:
            self._pulse.beat(f"testing a mutant of {plan.recipe.seed}")
            try:
                mutant = self.mutator.make(plan.recipe)
            except Rejected as error:
                _log.debug("no mutant: %s", error)
                result.tested.append(Tested(plan.recipe, plan.configs[0], None, seconds=_LOST_SECONDS))
                continue
            if plan.packs:
                to_pack[plan.configs[0]].append((mutant, plan))
            else:
                self._follow(plan, mutant, knowledge, result)
        for config, mutants in to_pack.items():
            start = self._clock()
            results = list(Packer(self.tester, config, knowledge.knowns).test(mutants))
            seconds = (self._clock() - start) / len(results)
            result.tested += [replace(tested, seconds=seconds) for tested in results]

    def _follow(self, plan: Plan, mutant: Mutant, knowledge: Knowledge, result: TaskResult) -> None:
        if plan.on_kernels:
            result.tested += self.kernel_tester.test(mutant, plan, knowledge.knowns)
            return
        for backend in dict.fromkeys(config.backend for config in plan.configs):
            self._test(
                mutant, plan, [config for config in plan.configs if config.backend == backend], knowledge, result
            )

    def _test(
        self, mutant: Mutant, plan: Plan, configs: list[Config], knowledge: Knowledge, result: TaskResult
    ) -> None:
        closed: set[tuple[str, bool]] = set()  # the ways in that are not worth another test
        ways = {(config.route, config.decompose) for config in configs}
        for config in configs:
            if (way := (config.route, config.decompose)) in closed:
                continue
            start = time.process_time()
            tested, outcome = self.tester.test(mutant, plan, config, knowledge.knowns)
            for stage, seconds in outcome.seconds.items() if outcome else ():
                if stage != REFERENCE:
                    group = EXPORTER if stage == EXPORTER else "compiler"
                    result.stages[group] = result.stages.get(group, 0.0) + seconds
            seconds = time.process_time() - start + (sum(outcome.seconds.values()) if outcome else 0.0)
            result.tested.append(replace(tested, seconds=seconds))
            if plan.one_way:
                is_wrong_anyway = tested.failure and tested.failure.urgency == Urgency.WRONG_RESULT
                is_refused = outcome is None or outcome.stage in (EXPORTER, IMPORTER) or is_wrong_anyway
                closed |= {way} if is_refused else ways - {way}

    def _minimize(self, task: Minimize, result: TaskResult) -> None:
        self._pulse.beat("minimizing a failure")
        crash, knowledge = crashfile.loads(task.crash), _knowledge(task.knowledge)
        assert crash.config
        seconds = min(task.seconds, seconds_to_minimize(len(crash.model.operators), self.sandbox.limits))
        prober = Prober(self.sandbox, time.monotonic() + seconds)
        minimizer = Minimizer(
            prober, result.entries.append, knowledge.copy(), LEAST_EXCESS, is_brief=True, is_public=task.is_public
        )
        minimizer.is_hurried, minimizer.most_turns = task.is_hurried, self._most_turns
        minimizer.run(crash, crash.config.but(**task.local))
        result.patterns, result.ran_out_of_time = minimizer.met, time.monotonic() > prober.deadline
        result.known, result.unconfirmed = minimizer.hits, len(minimizer.unconfirmed)
