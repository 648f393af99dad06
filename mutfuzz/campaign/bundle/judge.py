"""Judging what a bundle's cases gave on the other machine."""

import io
import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from mutfuzz.backends.choice import checked
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.campaign.bundle import VERSION
from mutfuzz.campaign.ledger import knowledge_of
from mutfuzz.corpus.store import Corpus
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.finding import PRIVATE_NOTICE, Entry
from mutfuzz.model.literals import to_tensor
from mutfuzz.model.verdict import RUNTIME, Device, Outcome, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Sandbox, blaming_the_machine
from mutfuzz.support.errors import MutfuzzError, brief, without_paths
from mutfuzz.support.raised import Raised
from mutfuzz.triage import confirm
from mutfuzz.triage.explain.cause import unexplained
from mutfuzz.triage.known.patterns import pattern_of
from mutfuzz.triage.minimize import LEAST_EXCESS, Minimizer, is_clear
from mutfuzz.triage.record.entry import Triaged, write_up
from mutfuzz.triage.reduce.problem import Prober, Problem, same_failure


def _open(path: Path, index: str) -> tuple[zipfile.ZipFile, dict[str, Any]]:
    try:
        archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
        document = json.loads(archive.read(index))
        if archive.testzip() or document["version"] > VERSION:
            raise ValueError("damaged, or made by a newer mutfuzz")
    except (OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise MutfuzzError(f"{path}: not a readable {index.removesuffix('.json')} file ({brief(error)})") from None
    return archive, document


def _outcome(sandbox: Sandbox, crash: Crash, run: dict[str, Any], results: zipfile.ZipFile, outputs: str) -> Outcome:
    assert crash.config
    message = without_paths(run["message"])
    if run["status"] == 0:
        arrays = np.load(io.BytesIO(results.read(outputs))).values()
        actual = [to_tensor(x.view(ml_dtypes.bfloat16) if x.dtype.kind == "V" else x) for x in arrays]
        seconds = sandbox.limits.time_for(200)
        outcome: Outcome = sandbox.judge(jobs.compare, crash.model, crash.config, actual, seconds=seconds)
        return outcome
    if run["status"] is None:
        failure = Outcome(Verdict.TIMEOUT, RUNTIME, Symptom.HUNG, message)
    elif run["status"] < 0:
        died = Outcome(Verdict.CRASH, RUNTIME, Symptom.DIED, message or "the process died")
        failure = blaming_the_machine(died, crash.config)
    else:
        failure = replace(backend_of(crash.config).errors.read(Raised.from_message(message)), stage=RUNTIME)
    if failure.verdict.is_finding and not run["loaded"]:  # another architecture or runtime version: nothing was run
        return Outcome(Verdict.NOT_RUN, message=message)
    return failure


def _agrees(emulated: Verdict, verdict: Verdict) -> bool | None:
    """None if the GPU said nothing. What the emulator refuses may be any kind of failure there."""
    if verdict != Verdict.PASS and not verdict.is_finding:
        return None
    return emulated.is_finding == verdict.is_finding


def _triage(minimizer: Minimizer, crash: Crash, outcome: Outcome, runs: int, device: str) -> None:
    """A failure that this machine can repeat is minimized. One that needs the other machine is stored as it is."""
    assert crash.config
    for config in (crash.config, crash.config.but(target="cpu")):
        if same_failure(outcome, minimizer.prober.test(crash.model, config)):
            minimizer.run(crash, config)
            return
    there = replace(outcome, device=Device.GPU if target_of(crash.config).uses_gpu else Device.CPU)
    problem = Problem(minimizer.prober, crash.model, crash.config, there)
    explanation = unexplained(problem)
    triaged = Triaged(problem, explanation, pattern_of(problem, explanation), confirm.elsewhere(problem, runs), None)
    entry = write_up(triaged, crash, is_private=not minimizer.is_public)
    entry.finding.environment = {**entry.finding.environment, "device": device}
    minimizer.emit(entry)


def judge(bundle_path: Path, results_path: Path, corpus: Corpus, say: Callable[[str], None]) -> dict[str, Any]:
    (bundle, manifest), (results, report) = _open(bundle_path, "bundle.json"), _open(results_path, "results.json")
    if report["bundle"] != manifest["id"]:
        raise MutfuzzError(f"{results_path}: these are the results of another bundle than {bundle_path}")
    device, verdicts, found, compared = str(report["device"]), Counter[str](), set[str](), []

    def keep(entry: Entry) -> None:
        finding, _ = corpus.add(entry)
        found.add(finding.id)
        say(f"finding {finding.id}: {finding.title}")
        if entry.layers:
            say(f"  {entry.whereabouts}")
        if finding.private:
            say(f"  {PRIVATE_NOTICE}")

    with Sandbox() as sandbox:
        minimizer = Minimizer(Prober(sandbox), keep, knowledge_of(corpus.outlines()), LEAST_EXCESS)
        minimizer.is_public = manifest.get("public", False)
        for case, runs in report["cases"].items():
            crash = crashfile.loads(bundle.read(f"{case}/crash.pt"))
            assert crash.config
            checked(crash.config)
            outcomes = [_outcome(sandbox, crash, run, results, f"{case}/{i}.npz") for i, run in enumerate(runs)]
            is_steady = len({outcome.verdict for outcome in outcomes}) == 1
            emulated = manifest.get("emulated", {}).get(case, {})
            # A new failure has to show in every run. One that the emulator predicted may be a race, and need not.
            outcome = (max if emulated.get("finding") else min)(outcomes, key=lambda o: o.verdict.is_finding)
            verdicts[outcome.verdict] += 1
            if emulated:
                agrees = _agrees(Verdict(emulated["verdict"]), outcome.verdict)
                row = {"case": case, "finding": emulated["finding"], "emulated": emulated["verdict"]}
                compared.append({**row, "gpu": outcome.verdict, "agrees": agrees})
            if emulated.get("finding"):
                if agrees is not None and (finding := corpus.find(emulated["finding"])):
                    corpus.update(finding.id, gpus=finding.gpus | {device: str(outcome.verdict)})
            elif is_steady and is_clear(outcome):
                _triage(minimizer, crash, outcome, len(runs), device)
    findings = {
        finding.id: finding.summary() for name in sorted(found | minimizer.hits) if (finding := corpus.find(name))
    }
    return {
        "tests": verdicts.total(),
        "verdicts": dict(verdicts),
        "device": report["device"],
        "findings": list(findings.values()),
        "compared": compared,
    }
