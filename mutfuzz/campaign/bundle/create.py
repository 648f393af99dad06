"""Packing a bundle."""

import hashlib
import io
import itertools
import json
import platform
import random
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from mutfuzz.backends.base import Payload
from mutfuzz.backends.choice import as_users_do, checked
from mutfuzz.backends.registry import target_of
from mutfuzz.backends.target import HOST
from mutfuzz.backends.versions import environment
from mutfuzz.campaign.bundle import VERSION
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.search import kind_for
from mutfuzz.campaign.seeds import seed_of
from mutfuzz.campaign.settings import Settings
from mutfuzz.corpus.store import Corpus
from mutfuzz.diagnose.jobs import as_crash
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.inputs.source import ModelSource
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Device, Verdict
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.support.errors import MutfuzzError, Rejected
from mutfuzz.support.files import write_file
from mutfuzz.support.log import dropping

_CASE_SECONDS = 60
_ENTRY_OVERHEAD = 200  # bytes of zip headers and manifest for each file
_MANIFEST_BYTES = 2000
_MOST_MISSES = 20  # cases in a row that do not fit


@dataclass(frozen=True)
class _Case:
    crash: Crash
    emulated: Verdict | None = None  # the emulator's verdict, for the GPU to confirm
    finding: str | None = None


def _cost(files: dict[str, bytes]) -> int:
    return sum(len(zlib.compress(data)) + _ENTRY_OVERHEAD for data in files.values())


@dataclass
class _Packer:
    sandbox: Sandbox
    archive: zipfile.ZipFile
    room: int
    say: Callable[[str], None]
    packed: dict[str, _Case] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)

    def add(self, files: dict[str, bytes], folder: str = "") -> bool:
        if (cost := _cost(files)) > self.room:
            return False
        self.room -= cost
        for name, data in files.items():
            self.archive.writestr(folder + name, data)
        return True

    def pack(self, cases: Iterable[_Case], most: int | None = None) -> None:
        misses, goal = 0, len(self.packed) + most if most else None
        for case in cases:
            if (files := self._compiled(case.crash)) is None:
                continue
            name = f"case{len(self.packed):05}"
            if self.add(files, f"{name}/"):
                misses, self.packed[name] = 0, case
                self.say(f"packed {len(self.packed)} cases")
            else:
                misses += 1
                self.skipped["too large"] += 1
            if misses >= _MOST_MISSES or len(self.packed) == goal:
                return

    def _compiled(self, crash: Crash) -> dict[str, bytes] | None:
        assert crash.config
        config, seconds = crash.config.but(device=Device.NONE.value), self.sandbox.limits.time_for(200)
        with tempfile.TemporaryDirectory() as folder:
            outcome = self.sandbox.judge(jobs.pack, crash.model, config, Path(folder), seconds=seconds)
            files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
        if outcome.verdict != Verdict.NOT_RUN:
            self.skipped[outcome.verdict] += 1
            return None
        return files | {"crash.pt": crashfile.dumps(crash)}


def _given(sandbox: Sandbox, models: Sequence[str], configs: Sequence[Config]) -> Iterator[_Case]:
    for model in models:
        crash = crashfile.loads(sandbox.call(as_crash, (ModelSource(model), None), None, None))
        yield from (_Case(replace(crash, config=config)) for config in configs)


def _mutants(settings: Settings, sandbox: Sandbox) -> Iterator[_Case]:
    seeds, choice = settings.seeds(), settings.choice
    mutator, search = Mutator(seeds, build=partial(seed_of, sandbox)), MixedSearch.of(settings)
    search.divide(settings, mutator.native_among(settings.model))
    rng = random.Random(settings.seed)
    for _ in range(50 * (settings.tests or 1)):
        plan = search.plan(rng, kind_for(choice.targets[0]), 1)
        with dropping("no mutant", Rejected):
            mutant = mutator.make(plan.recipe)
            yield _Case(Crash(mutant.model, as_users_do(plan.configs[0]), mutant.history))


def _passing_on_the_emulator(sandbox: Sandbox, cases: Iterable[_Case]) -> Iterator[_Case]:
    for case in cases:
        assert case.crash.config
        if sandbox.test(case.crash.model, case.crash.config.but(device=Device.EMULATED.value)).verdict == Verdict.PASS:
            yield replace(case, emulated=Verdict.PASS)


def _emulators_findings(corpus: Corpus, config: Config) -> Iterator[_Case]:
    """Those that need a device, each for the bundle's target. Private ones stay on this machine."""
    for finding in corpus.findings():
        is_emulated = finding.device == Device.EMULATED and finding.needs_a_device
        if is_emulated and not finding.private and target_of(finding.config) is target_of(config):
            minimal = crashfile.loads(Path(finding.path, "minimal.pt").read_bytes())
            there = checked(finding.config).but(target=config.target)
            yield _Case(replace(minimal, config=there), finding.verdict, finding.id)


def create(
    path: Path, settings: Settings, models: Sequence[str], corpus: Corpus | None, limit: int, say: Callable[[str], None]
) -> dict[str, Any]:
    """Pack `models` as they are, or else `settings.tests` mutants, in at most `limit` bytes.

    With a `corpus`, the emulator's findings in it come first, and the mutants are such as pass on the emulator.
    """
    configs = settings.choice.configs(["onnx"], [2])
    config = configs[0]
    if len({other.target for other in configs}) > 1:
        raise MutfuzzError("--target: a bundle is for one target")
    if corpus and not corpus.root.is_dir():
        raise MutfuzzError(f"{corpus.root}: no such corpus")
    to_confirm = None if target_of(config).is_host else corpus
    buffer = io.BytesIO()
    with Sandbox() as sandbox, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        device = Device.EMULATED if to_confirm and not models else Device.NONE
        payload: Payload = sandbox.call(jobs.payload, config)
        sandbox.call(jobs.validate, [other.but(device=device.value) for other in configs])
        packer = _Packer(sandbox, archive, limit - _MANIFEST_BYTES, say)
        if not packer.add(payload.files):
            raise MutfuzzError(f"--max-size: the runtime alone takes {_cost(payload.files) / 2**20:.1f} MB")
        findings = _emulators_findings(to_confirm, config) if to_confirm else ()
        packer.pack(itertools.chain(findings, _given(sandbox, models, configs)))
        if not models:
            mutants = _mutants(settings, sandbox)
            packer.pack(_passing_on_the_emulator(sandbox, mutants) if to_confirm else mutants, settings.tests)
        if not packer.packed:
            reasons = ", ".join(f"{count} {why}" for why, count in packer.skipped.items())
            raise MutfuzzError(f"{path}: no case could be packed: {reasons}")
        manifest = {
            "version": VERSION,
            "id": hashlib.sha256(buffer.getvalue()).hexdigest()[:16],
            "device": target_of(config).name if target_of(config).uses_gpu else HOST.name,
            "arch": sandbox.call(jobs.architecture, config),
            "platform": f"{platform.system()} {platform.machine()}",
            "libraries": payload.libraries,
            "seconds": _CASE_SECONDS,
            "environment": environment(),
            "cases": list(packer.packed),
            "public": settings.is_public and not models,  # else what fails in it is anonymized before it is stored
            "emulated": {
                name: {"verdict": case.emulated, "finding": case.finding}
                for name, case in packer.packed.items()
                if case.emulated
            },
        }
        archive.writestr("bundle.json", json.dumps(manifest))
    write_file(path, buffer.getvalue())
    return {
        "path": str(path),
        "cases": len(packer.packed),
        "findings": [case.finding for case in packer.packed.values() if case.finding],
        "bytes": len(buffer.getvalue()),
        "skipped": dict(packer.skipped),
    }
