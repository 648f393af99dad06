"""The only door to the compiler: a child process with limits on time and memory, which may die."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import signal
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from typing import TYPE_CHECKING, Any, Self, TypeVar, TypeVarTuple, cast

import psutil

from mutfuzz.backends.choice import unless_discarded
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import CODEGEN, DRIVER, EXPORTER, REFERENCE, RUNTIME, Device, Outcome, Symptom, Verdict
from mutfuzz.runner import channel, interrupts
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.stalls import Stalls
from mutfuzz.support.errors import MutfuzzError, without_paths
from mutfuzz.support.log import dropping
from mutfuzz.support.raised import Raised

if TYPE_CHECKING:
    from mutfuzz.model.graph import Model

Arguments = TypeVarTuple("Arguments")
Answer = TypeVar("Answer")

_log = logging.getLogger(__name__)
_POLL_SECONDS = 0.05
STARTING = "starting the compiler"  # what `on_wait` gets before there is a stage
START_SECONDS = 600.0
_LAST_WORDS_BYTES = 2000
_JOBS_PER_CHILD = 300  # compilers and exporters leak
_PATIENCE = 4  # a timeout counts only if it repeats with a limit this many times as long


@dataclass(frozen=True)
class Limits:
    seconds: float = 20.0  # for a test of one operator; each further one adds a twentieth
    memory: int = 4 << 30

    def time_for(self, operators: int) -> float:
        return self.seconds * (1 + operators / 20)


class OutOfTime(Exception):
    """The caller's own time is up, which says nothing about the test."""


class Died(Exception):
    def __init__(self, stage: str, symptom: Symptom, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.stage, self.symptom, self.status = stage, symptom, status  # a negative status is a signal

    @property
    def outcome(self) -> Outcome:
        """Only the compiler's own deaths are findings."""
        verdict = Verdict.TIMEOUT if self.symptom == Symptom.HUNG else Verdict.CRASH
        if self.stage == EXPORTER:
            verdict = Verdict.UNSUPPORTED
        elif self.stage == DRIVER:
            message = f"the device's driver gave no result: {self}"
            verdict = Verdict.INCONCLUSIVE if self.symptom == Symptom.DIED else Verdict.NOT_RUN
            return Outcome(verdict, RUNTIME, message=message, advice="Try a smaller input, or another --device")
        elif self.stage == REFERENCE:
            verdict = Verdict.INVALID if self.symptom == Symptom.DIED else Verdict.INCONCLUSIVE
        advice = "Raise --timeout or --memory, or try a smaller input" if verdict == Verdict.INCONCLUSIVE else ""
        return Outcome(verdict, self.stage, self.symptom, str(self), advice=advice)


class CutShort(Died):
    """The job was ended early, and its symptom is presumed from an earlier one's."""


def blaming_the_machine(death: Outcome, config: Config) -> Outcome:
    """A runtime that meets a broken device while it cleans up aborts, with the device's error as its last words."""
    last_words = backend_of(config).errors.read(Raised("Died", death.message))
    return replace(death, verdict=Verdict.INCONCLUSIVE) if last_words.verdict == Verdict.INCONCLUSIVE else death


def _outcome_of(died: Died, config: Config | None) -> Outcome:
    return unless_discarded(died.outcome, config) if config else died.outcome


class Sandbox:
    """`routes` are tried on a trivial model first, which warms them and exposes a broken installation.

    One that ends in `?` is only warmed. That is done for `backends`, else for the default one; others start cold.
    """

    def __init__(
        self,
        routes: Sequence[str] = ("onnx",),
        limits: Limits | None = None,
        env: Mapping[str, str] | None = None,
        backends: Sequence[str] = (),
    ) -> None:
        self.limits = limits or Limits()
        self.restarts = 0
        self.on_wait: Callable[[str], None] = lambda stage: None  # called many times a second while a job runs
        # Has the last word on each test, so that all of triage sees a failure in the same light.
        self.screen: Callable[[Model, Config, Probe, Outcome], Outcome] = lambda model, config, probe, outcome: outcome
        self._routes, self._env, self._backends = routes, env, backends
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._stage = channel.Slate()
        self._child: tuple[psutil.Process, Connection] | None = None
        self._jobs = 0
        self._spent = 0.0
        self._deadline = math.inf
        self._stalls, self._may_cut_short = Stalls(), False
        self._devices: dict[tuple[str, ...], Device] = {}
        self._compilable: dict[tuple[str, ...], bool] = {}
        self._start()

    @contextlib.contextmanager
    def watched(self, on_wait: Callable[[str], None]) -> Iterator[None]:
        before, self.on_wait = self.on_wait, on_wait
        try:
            yield
        finally:
            self.on_wait = before

    @contextlib.contextmanager
    def cutting_short(self, is_allowed: bool) -> Iterator[None]:
        """Whether to end a job early if it looks stuck where an earlier one was. That makes no finding by itself."""
        before, self._may_cut_short = self._may_cut_short, is_allowed
        try:
            yield
        finally:
            self._may_cut_short = before

    def _start(self) -> None:
        self._zygote, self._control = channel.spawn(
            "mutfuzz.runner.zygote",
            str(self._stage.descriptor),
            ",".join(self._backends),
            *self._routes,
            env=self._env,
            log=self._log,
            slate=self._stage,
        )
        self._ready = False
        self.problem: str | None = None  # why the compiler does not start

    def _warmed_up(self) -> str | None:
        """Waits for the first process. Gives what went wrong in it."""
        deadline = time.monotonic() + START_SECONDS
        while not self._control.poll(_POLL_SECONDS):
            self.on_wait(STARTING)
            if time.monotonic() > deadline:
                return f"importing them takes more than {START_SECONDS:.0f} s"
        return channel.receive(self._control)  # type: ignore[no-any-return]

    def _fork(self) -> tuple[psutil.Process, Connection]:
        if self._zygote.poll() is not None and self._ready:
            self._start()
        if not self._ready and not self.problem:
            try:
                problem = self._warmed_up()
            except (EOFError, OSError):
                if self._zygote.wait() == -signal.SIGKILL:
                    self._start()  # for the next job
                    raise ChildProcessError("the compiler's process was killed while it started") from None
                problem = f"importing them ended the process. {self._last_words()}"
            self._ready, self.problem = not problem, problem
        if self.problem:
            raise MutfuzzError(
                f"PyTorch or the compiler is not installed properly: {self.problem}. Run `mutfuzz doctor`"
            )
        ours, theirs = socket.socketpair()
        with theirs, interrupts.deferred():  # an answer left unread would be taken for the next one
            send_handle(self._control, theirs.fileno(), self._zygote.pid)
            self._child = psutil.Process(channel.receive(self._control)), Connection(ours.detach())
        self._jobs = 0
        return self._child

    @interrupts.deferred()
    def refresh(self) -> int | None:
        """End the child, so that the next job runs in a fresh process. Returns how it ended."""
        if self._child is None:
            return None
        (process, connection), self._child = self._child, None
        with contextlib.suppress(psutil.Error):
            process.kill()
        connection.close()
        try:
            return int(channel.receive(self._control))
        except (EOFError, OSError):
            channel.kill(self._zygote)
            return None

    def call(
        self,
        job: Callable[[Monitor, *Arguments], Answer],
        *arguments: *Arguments,
        seconds: float | None = None,
        progress: Callable[[Any], None] | None = None,
        config: Config | None = None,
    ) -> Answer:
        """Run a module's function in the child. `seconds` limits the time between progress reports."""
        if self._child and (self._jobs >= _JOBS_PER_CHILD or self._child[1].poll()):
            self.refresh()
        process, connection = self._child or self._fork()
        self._jobs += 1
        self._log.truncate(0)
        self._stage.write(REFERENCE)
        stage, seconds = self._stage.read, seconds or self.limits.time_for(100)
        deadline = time.monotonic() + seconds
        self._stalls.begin(target_of(config).name if config else "", max(seconds, self.limits.seconds))
        try:
            self.on_wait(stage())
            channel.send(connection, (job.__module__, job.__name__, arguments, os.getcwd()))
            while True:
                if not connection.poll(_POLL_SECONDS):
                    self._watch(process)
                    if time.monotonic() > deadline:
                        raise Died(stage(), Symptom.HUNG, f"no result after {seconds:.0f} s")
                    continue
                kind, value = channel.receive(connection)
                self._stalls.observe("")
                if kind != "progress":
                    break
                deadline = time.monotonic() + seconds
                if progress:
                    progress(value)
        except (EOFError, OSError, psutil.Error):
            with contextlib.suppress(psutil.Error):
                process.wait(1)
            status = self.refresh()
            self.restarts += 1
            how = channel.how_it_ended(status)
            raise Died(
                stage(), Symptom.DIED, f"the process died of {how}. {self._last_words()}".strip(), status
            ) from None
        except BaseException:
            self.refresh()
            self.restarts += 1
            raise
        if kind == "error":
            raise value
        return cast(Answer, value)

    def _watch(self, process: psutil.Process) -> None:
        """One look at a job that has not answered yet."""
        stage = self._stage.read()
        self.on_wait(stage)
        self._stalls.observe(stage)
        memory = process.memory_info()  # a mapped data file is shared, and not the test's doing
        if memory.rss - getattr(memory, "shared", 0) > self.limits.memory:
            raise Died(stage, Symptom.MEMORY, f"used more than {self.limits.memory >> 20} MB of memory")
        if time.monotonic() > self._deadline:
            raise OutOfTime
        if self._may_cut_short and (symptom := self._stalls.foreseen()):
            message = f"no progress in {self._stalls.stay:.0f} s, in a stage where an earlier test was stuck"
            raise CutShort(stage, symptom, message)

    def device(self, config: Config) -> Device:
        """Where the configuration's kernels run on this machine."""
        key = config.backend, config.target, config.device
        if key not in self._devices and not target_of(config).is_host:
            self._devices[key] = self.call(jobs.device, config)
        return self._devices.get(key, Device.CPU)

    def relatives(self, config: Config) -> list[Config]:
        """The same for each other target of its family that this machine can compile for, the lowest rank first."""
        own = target_of(config)
        others = (each for each in backend_of(config).device_targets if each.family == own.family and each is not own)
        configs = (config.but(target=each.name, device="auto") for each in sorted(others, key=lambda each: each.rank))
        return [other for other in configs if own.family and config.device != "none" and self._can_compile(other)]

    def _can_compile(self, config: Config) -> bool:
        key = config.backend, config.target
        if key not in self._compilable:
            self._compilable[key] = False
            with dropping("this machine lacks the target's tools", MutfuzzError, Died):
                self.call(jobs.validate, [Config(backend=config.backend, target=config.target)])
                self._compilable[key] = True
        return self._compilable[key]

    def judge(
        self,
        job: Callable[[Monitor, *Arguments], Answer],
        *arguments: *Arguments,
        seconds: float,
        progress: Callable[[Any], None] | None = None,
        config: Config | None = None,
        is_patient: bool = True,
    ) -> Answer | Outcome:
        """`call`, with a death as the outcome. A kill from outside has to happen twice, and if `is_patient` a hang too.

        With the `config` that the job runs, what is due to its device is no finding.
        """
        device = self.device(config) if config else Device.CPU
        try:
            return self.call(job, *arguments, seconds=seconds, progress=progress, config=config)
        except Died as died:
            if died.stage == DRIVER:
                return died.outcome
            if device == Device.EMULATED and died.stage == RUNTIME and died.symptom != Symptom.DIED:
                lacking = "time" if died.symptom == Symptom.HUNG else "memory"
                return Outcome(Verdict.NOT_RUN, RUNTIME, message=f"the emulator needs more {lacking} than a test has")
            if config and device == Device.GPU and died.symptom == Symptom.DIED:
                return blaming_the_machine(died.outcome, config)
            from_outside = died.symptom == Symptom.DIED and died.status in (None, -signal.SIGKILL)
            may_be_slow = died.symptom == Symptom.HUNG and not isinstance(died, CutShort)
            if may_be_slow and not is_patient:
                return _outcome_of(died, config)
            if not (from_outside or may_be_slow):
                return self._settled(died, config)
        try:
            return self.call(job, *arguments, seconds=seconds * _PATIENCE, progress=progress, config=config)
        except Died as died:
            return self._settled(died, config)

    def _settled(self, died: Died, config: Config | None) -> Outcome:
        outcome = _outcome_of(died, config)
        if outcome.verdict.is_finding:
            self._stalls.learn(died.symptom)
        return outcome

    def test(
        self,
        model: Model,
        config: Config,
        probe: Probe | None = None,
        deadline: float = math.inf,
        progress: Callable[[Any], None] | None = None,
        glance: float | None = None,
    ) -> Outcome:
        """A `glance` gets that share of the time limit, and one run. So its `timeout` is no verdict to report."""
        seconds = self.limits.time_for(len(model.nodes)) * (glance or 1.0)
        self._deadline = deadline
        try:
            outcome = self.judge(
                jobs.test,
                model,
                config,
                probe or Probe(),
                seconds=seconds,
                progress=progress,
                config=config,
                is_patient=not glance,
            )
        finally:
            self._deadline = math.inf
        _log.debug("%d nodes, %s: %s %s", len(model.nodes), config.flags(), outcome.verdict, outcome.message[:100])
        self.distrust(outcome, config)
        return self.screen(model, config, probe or Probe(), replace(outcome, device=self.device(config)))

    def distrust(self, outcome: Outcome, config: Config) -> None:
        """Start afresh after a sign of damaged memory, or an error on a GPU, which poisons its context."""
        if outcome.is_corruption or (self.device(config) == Device.GPU and outcome.stage in (CODEGEN, RUNTIME)):
            self.refresh()

    def cpu_seconds(self) -> float:
        """Spent so far by every process of this sandbox."""
        with contextlib.suppress(psutil.Error):
            processes = [psutil.Process(self._zygote.pid), *([self._child[0]] if self._child else [])]
            self._spent = max(self._spent, sum(sum(process.cpu_times()[:4]) for process in processes))
        return self._spent

    def _last_words(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        start = max(0, size - _LAST_WORDS_BYTES)
        lines = os.pread(self._log.fileno(), _LAST_WORDS_BYTES, start).decode(errors="replace").splitlines()
        if start:
            lines = lines[1:]  # the first may be cut
        words = [line for line in lines if not line.startswith("!!!") and '", line ' not in line]  # not a backtrace
        return without_paths(words[-1])[:200] if words else ""

    def close(self) -> None:
        channel.kill(self._zygote)
        self._control.close()
        if self._child:
            self._child[1].close()
        self._log.close()
        self._stage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
