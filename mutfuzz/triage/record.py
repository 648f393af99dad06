"""Writing a confirmed failure up."""

import math
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.backends.versions import environment_of, revision
from mutfuzz.dialects.any import dialect_of
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.evidence import Blame
from mutfuzz.model.finding import Cell, Entry, Finding
from mutfuzz.model.source import Location
from mutfuzz.model.verdict import LATER, RUNTIME, Component, Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Died, OutOfTime
from mutfuzz.support.log import dropping
from mutfuzz.triage.confirm import Confirmed
from mutfuzz.triage.identify import rules
from mutfuzz.triage.identify.gather import Identity
from mutfuzz.triage.localize import neighbours, source
from mutfuzz.triage.localize.blame import blame, where_it_shows
from mutfuzz.triage.localize.title import title
from mutfuzz.triage.localize.workaround import workaround
from mutfuzz.triage.reduce.problem import Problem

_SHOWN_VALUES = 48
_MOST_ORIGINAL_BYTES = 2 << 20
_TOO_LARGE = "the model as it was found is too large to keep, so crash.pt holds the reduced one"


def _samples(problem: Problem) -> list[list[float | None]]:
    outcome = problem.outcome
    if outcome.symptom != Symptom.VALUES or outcome.stage == LATER:
        return [[], []]
    with dropping("no values to show", Died, IndexError):
        is_exporter = outcome.verdict == Verdict.EXPORTER_BUG
        pair = problem.prober.sandbox.call(jobs.outputs, problem.model, problem.config, is_exporter)
        expected, actual = (tensors[outcome.output].double().flatten() for tensors in pair)
        worst = int((expected - actual).abs().nan_to_num(math.inf).argmax())
        start = max(0, min(worst - _SHOWN_VALUES // 2, len(expected) - _SHOWN_VALUES))
        rows = (tensor[start : start + _SHOWN_VALUES].tolist() for tensor in (expected, actual))
        return [[float(f"{value:.6g}") if math.isfinite(value) else None for value in row] for row in rows]
    return [[], []]


def _kernel(problem: Problem) -> str | None:
    if not (target_of(problem.config).has_kernel_source and problem.outcome.stage == RUNTIME):
        return None
    with dropping("no kernel to quote", Died):
        sandbox = problem.prober.sandbox
        source: str | None = sandbox.call(jobs.faulty_kernel, problem.model, problem.config, problem.outcome.message)
        return source
    return None


@dataclass
class Place:
    """Where a failure is, as far as there was time to find out."""

    blame: Blame
    cells: list[Cell] = field(default_factory=list)
    nearest_pass: str | None = None
    first_divergence: str | None = None
    kernel: str | None = None
    location: Location | None = None
    diff: str | None = None
    workaround: str | None = None
    expected: list[float | None] = field(default_factory=list)
    actual: list[float | None] = field(default_factory=list)


def localize(problem: Problem, identity: Identity, *, is_brief: bool = False) -> Place:
    place = Place(where_it_shows(problem.outcome))
    with dropping("no time to localize", OutOfTime):
        place.expected, place.actual = _samples(problem)
        trigger = identity.evidence.trigger
        place.blame = identity.blame or blame(problem, trigger.operator if trigger else None)
        place.location, place.diff = source.locate(problem, identity, place.blame), source.diff(problem, place.blame)
        place.cells = neighbours.matrix(problem, is_brief=is_brief)
        place.nearest_pass = neighbours.nearest_pass(problem, identity)
        place.first_divergence = neighbours.divergence(problem)
        place.kernel = _kernel(problem)
        place.workaround = workaround(problem, place.blame, is_brief=is_brief)
    return place


def pointers(problem: Problem, identity: Identity, place: Place) -> dict[str, Any]:
    """The fields of a finding that tell a maintainer where to look."""
    blamed, location = place.blame, place.location
    is_converter = blamed.component in (Component.EXPORTER, Component.IMPORTER)
    package = "torch" if blamed.component == Component.EXPORTER else backend_of(problem.config).about.modules[0]
    return {
        "title": title(problem, identity, blamed),
        "culprit": location.source.function if location and is_converter else blamed.culprit,
        "source": location.source if location else None,
        "code": location.code if location else "",
        "revision": revision(package) if location else None,
        "diff": place.diff,
        "workaround": place.workaround,
    }


def write_up(
    problem: Problem,
    identity: Identity,
    confirmed: Confirmed,
    original: Crash | None,
    place: Place | None = None,
    *,
    is_private: bool,
) -> Entry:
    """A failure has no `place` if it was not minimized, and no `original` to keep if that is a user's."""
    model, config, outcome = problem.model, confirmed.config, confirmed.outcome
    minimized, place = place is not None, place or Place(where_it_shows(outcome))
    cells = place.cells or [Cell(route=config.route, opt=config.opt, target=config.target, verdict=outcome.verdict)]
    original = original or Crash(model, config)
    if sum(tensor.nbytes for tensor in original.model.tensors()) > _MOST_ORIGINAL_BYTES and original.model is not model:
        original = replace(original, model=model, config=config, history=(*original.history, _TOO_LARGE))
    if original.config and config == choice.as_users_do(config):
        original = replace(original, config=choice.as_users_do(original.config))
    failing = [c.route for c in cells if (c.opt, c.target, c.verdict) == (config.opt, config.target, outcome.verdict)]
    told = pointers(problem, identity, place)
    if confirmed.needs_names:
        told["title"] += f", because of a name such as {max(model.inputs, key=len, default='')[:40]!r}"
    finding = Finding(
        id=identity.id,
        **told,
        verdict=outcome.verdict,
        routes=list(dict.fromkeys([config.route, *failing])),
        opt=config.opt,
        passes=list(config.passes),
        target=config.target,
        nodes=len(model.operators),
        ops=[node.label for node in model.operators],
        config=config.portable,
        device=outcome.device,
        kernel=place.kernel,
        stage=place.blame.stage,
        component=place.blame.component,
        reason=place.blame.reason,
        symptom=outcome.symptom,
        message=outcome.message,
        site=outcome.site,
        metrics=outcome.metrics,
        signature=rules.signature(identity.evidence),
        evidence=identity.evidence,
        merged=rules.former_ids(identity.evidence),
        patterns=[identity.pattern],
        matrix=cells,
        cuda_only=not target_of(config).is_host
        and not any(cell.target == "cpu" and cell.verdict.is_finding for cell in cells),
        first_divergence=place.first_divergence,
        nearest_pass=place.nearest_pass,
        repeats=confirmed.repeats,
        minimized=minimized,
        private=is_private,
        elements=sum(tensor.numel() for tensor in model.tensors()),
        graph=dialect_of(model).listing(model),
        expected=place.expected,
        actual=place.actual,
        history=list(original.history),
        environment=environment_of(config.backend),
        found=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    files = {
        "crash.pt": crashfile.dumps(original),
        "minimal.pt": crashfile.dumps(Crash(model, config)),
        "repro.py": confirmed.script.encode(),
    }
    return Entry(finding, files)
