"""Rerunning findings' scripts, in this environment or in others."""

import ast
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from mutfuzz.backends import registry
from mutfuzz.backends.registry import Backend
from mutfuzz.corpus.outline import outcome_of
from mutfuzz.model import own_pass
from mutfuzz.model.config import Config
from mutfuzz.model.finding import NO_DEVICE_STATUS, Finding
from mutfuzz.model.verdict import Device, Hint, Outcome, Symptom, Verdict, are_worded_alike
from mutfuzz.runner.channel import how_it_ended, one_thread
from mutfuzz.runner.sandbox import blaming_the_machine
from mutfuzz.support.errors import MutfuzzError, brief, without_paths
from mutfuzz.support.log import dropping
from mutfuzz.support.raised import Raised
from mutfuzz.support.versions import version_of

_SECONDS = 600
_LAST_WORDS = 500
_DRIVER = Path(__file__).with_name("replay_driver.py")


class Replayed(BaseModel):
    tvm: str  # the build of the finding's compiler, whichever that is
    verdict: Verdict
    change: Literal["still fails", "fixed", "partly fixed", "fails differently", "not run"]
    device: Device = Device.CPU
    message: str = ""
    remaining: list[str] = []  # how it still fails if it is partly fixed, such as "for CUDA"
    untried: list[str] = []  # the routes and targets on which a fix could not be verified here
    regression: bool = False  # it fails, and an older version of this replay passes or it `was_fixed`
    was_fixed: bool = False  # the corpus says that it must not fail on this build
    output: str = Field(default="", exclude=True)


def script_damage(finding: Finding) -> str | None:
    """Why its script can show nothing. One that was cut off before its comparison would pass for a fixed defect."""
    try:
        script = ast.parse(Path(finding.path, "repro.py").read_bytes())
    except (OSError, SyntaxError, ValueError) as error:
        return f"repro.py is damaged: {brief(error)}"
    for node in ast.walk(script):
        if isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and "assert" in ast.unparse(node.func)):
            return None
    return f"repro.py is {'cut off: it asserts nothing' if script.body else 'empty'}"


class _Driver:
    """A Python with one compiler, kept warm for any number of scripts."""

    def __init__(self, python: str | None, backend: Backend) -> None:
        self.python = python or sys.executable
        env = {key: value for key, value in os.environ.items() if not (python and key in ("PYTHONPATH", "PYTHONHOME"))}
        about = backend.about
        arguments = json.dumps([_SECONDS, about.package, about.modules, about.libraries])
        try:
            self._process = subprocess.Popen(
                [self.python, "-P", str(_DRIVER), arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env=env | one_thread(),
            )
        except OSError as error:
            raise MutfuzzError(f"--python {self.python}: {error.strerror}") from None

    def _reply(self) -> dict[str, Any]:
        assert self._process.stdout
        try:
            reply = dict(json.loads(self._process.stdout.readline()))
        except (ValueError, TypeError):
            reply = {"error": "it ended without an answer; is it Python 3.11 or later?"}
        if "error" in reply:
            raise MutfuzzError(f"{self.python}: cannot run repro scripts: {reply['error']}")
        return reply

    @cached_property
    def version(self) -> str:
        return str(self._reply()["version"])

    def run(self, script: Path, devices: dict[str, str] | None) -> dict[str, Any]:
        _ = self.version  # it is the first reply
        print(json.dumps({"path": str(script.resolve()), "devices": devices}), file=self._process.stdin, flush=True)
        return self._reply()

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _not_run(driver: _Driver, device: Device, reason: str) -> Replayed:
    return Replayed(tvm=driver.version, verdict=Verdict.NOT_RUN, change="not run", device=device, message=reason)


class Environment:
    """One Python, this one by default, in which to run the scripts of any backend."""

    def __init__(self, python: str | None = None, device: str = Config.device.default) -> None:
        self._python, self._device = python, Config.device.checked(device)
        self._drivers: dict[str, _Driver] = {}

    def _driver(self, backend: str) -> _Driver:
        if backend not in self._drivers:
            self._drivers[backend] = _Driver(self._python, registry.named(backend))
        return self._drivers[backend]

    def version(self, backend: str) -> str:
        return self._driver(backend).version

    def replay(self, finding: Finding) -> Replayed:
        """A failure that comes and goes gets several tries to show itself."""
        if damage := script_damage(finding):
            raise MutfuzzError(f"{finding.path}: {damage}")
        driver, before = self._driver(finding.backend), outcome_of(finding)
        is_watched = Hint.WATCHED in before.hints
        for _ in range(2 if finding.repeats[0] == finding.repeats[1] else 8):
            reply = driver.run(Path(finding.path, "repro.py"), self._devices(finding, is_watched))
            if "no_device" in reply:
                if self._device != Config.device.default and registry.target_of(finding.config).uses_gpu:
                    raise MutfuzzError(f"--device {self._device}: {reply['no_device']}")
                return _not_run(driver, Device.NONE, reply["no_device"])
            if reply["status"]:
                break
        output = without_paths(reply["output"])
        raised = Raised.from_json(reply["raised"]) if reply["raised"] else None
        now, device = self._outcome(finding, reply["status"], output, raised), Device(reply["device"])
        if now.verdict == Verdict.INCONCLUSIVE:
            return _not_run(driver, device, now.message)
        if is_watched and device == Device.GPU and now.verdict == Verdict.PASS:
            return _not_run(driver, device, "the GPU shows nothing, which it may; try --device emulated")
        if finding.device == Device.GPU and device == Device.EMULATED and now.verdict == Verdict.PASS:
            return _not_run(driver, device, "the emulator shows nothing, and it was a GPU that did")
        is_same = now.verdict == before.verdict
        if is_watched and device == Device.GPU:  # it has no such words
            is_same = now.verdict.is_finding
        elif is_same and raised and before.symptom == Symptom.RAISED and not before.is_corruption:
            is_same = are_worded_alike(before, now)
        change: Any = {Verdict.PASS: "fixed", Verdict.NOT_RUN: "not run"}.get(now.verdict, "fails differently")
        return Replayed(
            tvm=driver.version,
            verdict=now.verdict,
            change="still fails" if is_same else change,
            device=device,
            message=now.message,
            was_fixed=finding.regresses_on(driver.version),
            output=output,
        )

    def replay_instead(self, finding: Finding, script: str) -> Replayed:
        """Another script that is meant to show the same."""
        with tempfile.TemporaryDirectory() as folder:
            for file in (own_pass.split(name)[0] for name in finding.config.own_passes):
                with dropping("the script looks for it elsewhere", FileNotFoundError):
                    shutil.copy(Path(finding.path, Path(file).name), folder)
            Path(folder, "repro.py").write_text(script, encoding="utf-8")
            return self.replay(finding.model_copy(update={"path": folder}))

    def _devices(self, finding: Finding, is_watched: bool) -> dict[str, str] | None:
        """What the driver needs to choose a device. By default, what only an emulator is sure to see goes to one."""
        folder = registry.target_of(finding.config).devices_folder
        if not folder:
            return None
        device = Device.EMULATED if is_watched and self._device == Config.device.default else self._device
        return {"folder": str(folder), "device": device, "target": finding.config.target}

    def _outcome(self, finding: Finding, status: int, output: str, raised: Raised | None) -> Outcome:
        if status == NO_DEVICE_STATUS and (finding.config.own_passes or "This needs " in output):
            return Outcome(Verdict.NOT_RUN, message=output.strip().rpartition("\n")[2])
        if status in (0, NO_DEVICE_STATUS):
            return Outcome(Verdict.NOT_RUN if status or "no GPU to run it on" in output else Verdict.PASS)
        if status == -signal.SIGALRM or "Timeout (" in output:
            return Outcome(Verdict.TIMEOUT, message="no result in time")
        if raised is None:
            last_words = blaming_the_machine(Outcome(Verdict.CRASH, message=output[-_LAST_WORDS:]), finding.config)
            if last_words.verdict == Verdict.INCONCLUSIVE:
                return last_words
            return Outcome(Verdict.CRASH, message=f"the process died of {how_it_ended(status)}")
        backend = registry.named(finding.backend)
        error = backend.errors.read(raised)
        if raised.kind == "ModuleNotFoundError" and f"'{backend.about.modules[0]}" not in raised.text:
            python = self._driver(finding.backend).python
            raise MutfuzzError(f"{python}: the script of {finding.id} needs a package: {error.message}")
        if "\nactual:" in output:
            verdict = Verdict.EXPORTER_BUG if finding.verdict == Verdict.EXPORTER_BUG else Verdict.WRONG_RESULT
            return Outcome(verdict, message=error.message)
        if error.verdict == Verdict.UNSUPPORTED and not finding.is_upstream:  # it refuses what compiled before
            return replace(error, verdict=Verdict.CRASH)
        return error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for driver in self._drivers.values():
            driver.close()


def may_be_a_new_fix(finding: Finding, replayed: Replayed) -> bool:
    """An older version may never have had the defect, and a fix that is on record has been verified."""
    is_older = version_of(replayed.tvm) < version_of(finding.build)
    return replayed.change == "fixed" and not (is_older or (replayed.was_fixed and finding.status == "fixed"))


def mark_regressions(results: list[Replayed]) -> None:
    for result in results:
        older = (other for other in results if version_of(other.tvm) < version_of(result.tvm))
        has_passed = any(other.verdict == Verdict.PASS for other in older)
        result.regression = result.verdict.is_finding and (result.was_fixed or has_passed)
