"""Rerunning findings' scripts, in this environment or in others."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from mutfuzz.backends.tvm.errors import classify, message_of
from mutfuzz.errors import MutfuzzError, without_paths
from mutfuzz.finding import NO_DEVICE_STATUS, Finding
from mutfuzz.verdict import Symptom, Verdict, template

_SECONDS = 600
_DRIVER = Path(__file__).with_name("replay_driver.py")


class Replayed(BaseModel):
    tvm: str
    verdict: Verdict
    change: Literal["still fails", "fixed", "fails differently", "not run"]
    message: str = ""
    regression: bool = False  # an older TVM of this replay passes
    output: str = Field("", exclude=True)


class Environment:
    """A Python with TVM, kept warm for any number of scripts."""

    def __init__(self, python: str | None = None) -> None:
        self.python = python or sys.executable
        env = {key: value for key, value in os.environ.items() if not (python and key in ("PYTHONPATH", "PYTHONHOME"))}
        try:
            self._process = subprocess.Popen(
                [self.python, "-P", str(_DRIVER), str(_SECONDS)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                env=env,
            )
        except OSError as error:
            raise MutfuzzError(f"--python {self.python}: {error.strerror}") from None
        self._tvm = ""

    def _reply(self) -> dict[str, Any]:
        assert self._process.stdout
        try:
            reply = dict(json.loads(self._process.stdout.readline()))
        except (ValueError, TypeError):
            reply = {"error": "it ended without an answer; is it Python 3.11 or later?"}
        if "error" in reply:
            raise MutfuzzError(f"{self.python}: cannot run repro scripts: {reply['error']}")
        return reply

    @property
    def tvm(self) -> str:
        self._tvm = self._tvm or self._reply()["tvm"]
        return self._tvm

    def replay(self, finding: Finding) -> Replayed:
        """A failure that comes and goes gets several tries to show itself."""
        assert self._process.stdin
        tvm, path = self.tvm, str(Path(finding.path, "repro.py").resolve())
        for _ in range(2 if finding.repeats[0] == finding.repeats[1] else 8):
            print(json.dumps(path), file=self._process.stdin, flush=True)
            reply = self._reply()
            if reply["status"]:
                break
        output = without_paths(reply["output"])
        verdict, message = self._verdict(finding, reply["status"], output)
        is_same = verdict == finding.verdict
        if is_same and finding.symptom == Symptom.RAISED and "bad_alloc" not in finding.message and reply["status"] > 0:
            is_same = template(message).split()[1:4] == template(finding.message).split()[1:4]
        change: Any = {Verdict.PASS: "fixed", Verdict.NOT_RUN: "not run"}.get(verdict, "fails differently")
        return Replayed(
            tvm=tvm, verdict=verdict, change="still fails" if is_same else change, message=message, output=output
        )

    def _verdict(self, finding: Finding, status: int, output: str) -> tuple[Verdict, str]:
        if status in (0, NO_DEVICE_STATUS):
            return Verdict.NOT_RUN if status or "no GPU to run it on" in output else Verdict.PASS, ""
        if status == -signal.SIGALRM or "Timeout (" in output:
            return Verdict.TIMEOUT, "no result in time"
        if status < 0:
            return Verdict.CRASH, f"the process died of {signal.Signals(-status).name}"
        kind, _, text = output.rpartition("\n--- raised\n")[2].strip().partition(":")
        message = message_of(kind.rpartition(".")[2], text)
        if re.match("ModuleNotFoundError: No module named '(?!tvm)", message):
            raise MutfuzzError(f"{self.python}: the script of {finding.id} needs a package: {message}")
        if "\nactual:" in output:
            return (Verdict.EXPORTER_BUG if finding.verdict == Verdict.EXPORTER_BUG else Verdict.WRONG_RESULT, message)
        return classify(message), message

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()


def version_order(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def mark_regressions(results: list[Replayed]) -> None:
    for result in results:
        older = (other for other in results if version_order(other.tvm) < version_order(result.tvm))
        result.regression = result.verdict.is_finding and any(other.verdict == Verdict.PASS for other in older)
