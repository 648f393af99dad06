"""Bundles: compile here, run on a machine that has only TVM's runtime, and judge the results here."""

import hashlib
import io
import json
import random
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mutfuzz.backends.choice import as_users_do, checked
from mutfuzz.backends.registry import backend_of
from mutfuzz.backends.versions import environment
from mutfuzz.campaign.ledger import knowledge_of
from mutfuzz.campaign.search import Search
from mutfuzz.campaign.settings import Settings
from mutfuzz.config import Config
from mutfuzz.corpus.store import Corpus, write_file
from mutfuzz.errors import MutfuzzError, brief, without_paths
from mutfuzz.finding import Entry
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.inputs.source import ModelSource
from mutfuzz.model.literals import to_tensor
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.raised import Raised
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.triage import confirm, record
from mutfuzz.triage.identify.gather import identify
from mutfuzz.triage.minimize import LEAST_EXCESS, Minimizer, is_clear
from mutfuzz.triage.reduce.problem import Prober, Problem, same_failure
from mutfuzz.verdict import RUNTIME, Outcome, Symptom, Verdict

VERSION = 1
_AS_CRASH = "mutfuzz.diagnose.jobs:as_crash"
_CASE_SECONDS = 60
_ENTRY_OVERHEAD = 200  # bytes of zip headers and manifest for each file
_MOST_MISSES = 20  # cases in a row that do not fit


def _mutants(settings: Settings) -> Iterator[Crash]:
    seeds, choice = settings.seeds(), settings.choice
    mutator, search = Mutator(seeds), Search(choice, list(seeds))
    rng = random.Random(settings.seed)
    for _ in range(50 * (settings.tests or 1)):
        plan = search.plan(rng, "cuda" if Config(target=choice["target"][0]).cuda else "window", 1)
        mutant = mutator.make(plan.recipe)
        if all(tensor.dtype != torch.bfloat16 for tensor in mutant.model.tensors()):  # .npz cannot hold it
            yield Crash(mutant.model, as_users_do(plan.configs[0]), mutant.history)


def create(
    path: Path, settings: Settings, cases: Sequence[str], limit: int, say: Callable[[str], None]
) -> dict[str, Any]:
    """Pack the given models as they are, or else `settings.tests` mutants, in at most `limit` bytes."""
    configs = settings.choice.configs(["onnx"], [2])
    if len({config.target for config in configs}) > 1:
        raise MutfuzzError("--target: a bundle is for one target")
    runner = resources.files(backend_of(configs[0]).package).joinpath("bundle_runner.py").read_bytes()
    buffer, packed, skipped, misses = io.BytesIO(), list[str](), Counter[str](), 0
    with Sandbox() as sandbox, zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as bundle:
        sandbox.call("validate", configs)
        given = (
            replace(crashfile.loads(sandbox.call(_AS_CRASH, (ModelSource(case), None), None, None)), config=config)
            for case in cases
            for config in configs
        )
        size = len(runner) + 1000
        for crash in given if cases else _mutants(settings):
            with tempfile.TemporaryDirectory() as folder:
                outcome = sandbox.judge(
                    "pack", crash.model, crash.config, Path(folder), seconds=sandbox.limits.time_for(200)
                )
                files = {file.name: file.read_bytes() for file in Path(folder).iterdir()}
            if outcome.verdict != Verdict.NOT_RUN:
                skipped[outcome.verdict] += 1
                continue
            files["crash.pt"] = crashfile.dumps(crash)
            cost = sum(len(zlib.compress(data)) + _ENTRY_OVERHEAD for data in files.values())
            misses = misses + 1 if size + cost > limit else 0
            if misses:
                skipped["too large"] += 1
            else:
                size += cost
                packed.append(f"case{len(packed):05}")
                for name, data in files.items():
                    bundle.writestr(f"{packed[-1]}/{name}", data)
                say(f"packed {len(packed)} cases, {size / 2**20:.1f} MB")
            if misses >= _MOST_MISSES or (not cases and len(packed) == settings.tests):
                break
        if not packed:
            raise MutfuzzError(
                f"{path}: no case could be packed: {', '.join(f'{n} {why}' for why, n in skipped.items())}"
            )
        manifest = {
            "version": VERSION,
            "id": hashlib.sha256(buffer.getvalue()).hexdigest()[:16],
            "device": "cuda" if configs[0].cuda else "cpu",
            "arch": sandbox.call("architecture", configs[0]),
            "seconds": _CASE_SECONDS,
            "environment": environment(),
            "cases": packed,
        }
        bundle.writestr("bundle.json", json.dumps(manifest))
        bundle.writestr("__main__.py", runner)
    write_file(path, buffer.getvalue())
    return {"path": str(path), "cases": len(packed), "bytes": len(buffer.getvalue()), "skipped": dict(skipped)}


def _open(path: Path, index: str) -> tuple[zipfile.ZipFile, dict[str, Any]]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        document = json.loads(archive.read(index))
        if archive.testzip() or document["version"] > VERSION:
            raise ValueError("damaged, or made by a newer mutfuzz")
    except (OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise MutfuzzError(f"{path}: not a readable {index.removesuffix('.json')} file ({brief(error)})") from None
    return archive, document


def _outcome(sandbox: Sandbox, crash: Crash, run: dict[str, Any], outputs: Callable[[], bytes]) -> Outcome:
    message = without_paths(run["message"])
    if run["status"] == 0:
        actual = [to_tensor(array) for array in np.load(io.BytesIO(outputs())).values()]
        outcome: Outcome = sandbox.judge(
            "compare", crash.model, crash.config, actual, seconds=sandbox.limits.time_for(200)
        )
        return outcome
    if not run["loaded"]:  # another architecture or runtime version: nothing was run
        return Outcome(Verdict.NOT_RUN, message=message)
    if run["status"] is None:
        return Outcome(Verdict.TIMEOUT, RUNTIME, Symptom.HUNG, message)
    if run["status"] < 0:
        return Outcome(Verdict.CRASH, RUNTIME, Symptom.DIED, message or "the process died")
    assert crash.config
    return replace(backend_of(crash.config).errors.read(Raised.from_message(message)), stage=RUNTIME)


def judge(bundle_path: Path, results_path: Path, corpus: Corpus, say: Callable[[str], None]) -> dict[str, Any]:
    """A failure that this machine can repeat is minimized. One that needs the other machine is stored as it is."""
    (bundle, manifest), (results, report) = (_open(bundle_path, "bundle.json"), _open(results_path, "results.json"))
    if report["bundle"] != manifest["id"]:
        raise MutfuzzError(f"{results_path}: these are the results of another bundle than {bundle_path}")
    verdicts, found = Counter[str](), set[str]()

    def keep(entry: Entry) -> None:
        finding, _ = corpus.add(entry)
        found.add(finding.id)
        say(f"finding {finding.id}: {finding.title}")

    with Sandbox() as sandbox:
        knowledge = knowledge_of(corpus.outlines())
        minimizer = Minimizer(Prober(sandbox), keep, knowledge.sizes, list(knowledge.knowns), LEAST_EXCESS)
        for case, runs in report["cases"].items():
            crash = crashfile.loads(bundle.read(f"{case}/crash.pt"))
            assert crash.config
            checked(crash.config)
            first, *others = (
                _outcome(sandbox, crash, run, lambda name=f"{case}/{i}.npz": results.read(name))  # type: ignore[misc]
                for i, run in enumerate(runs)
            )
            if first.verdict.is_finding and not all(other.verdict == first.verdict for other in others):
                first = others[0]
            verdicts[first.verdict] += 1
            if not is_clear(first) or not all(other.verdict == first.verdict for other in others):
                continue
            local = (
                c
                for c in (crash.config, crash.config.but(target="cpu"))
                if same_failure(first, minimizer.prober.test(crash.model, c))
            )
            if config := next(local, None):
                minimizer.run(crash, config)
            else:
                problem = Problem(minimizer.prober, crash.model, crash.config, first)
                identity, confirmed = identify(problem, settled=False), confirm.elsewhere(problem, len(runs))
                entry = record.write_up(problem, identity, confirmed, crash, minimized=False)
                entry.finding.environment = {**entry.finding.environment, "device": str(report["device"])}
                keep(entry)
    findings = {
        finding.id: finding.summary() for name in sorted(found | minimizer.hits) if (finding := corpus.find(name))
    }
    return {
        "tests": verdicts.total(),
        "verdicts": dict(verdicts),
        "device": report["device"],
        "findings": list(findings.values()),
    }
