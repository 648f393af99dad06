"""A finding, and the files of its folder."""

from dataclasses import dataclass, replace

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of, target_of
from mutfuzz.backends.target import GPUS
from mutfuzz.backends.versions import environment_of, revision
from mutfuzz.dialects.any import dialect_of
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model import own_pass
from mutfuzz.model.config import Config
from mutfuzz.model.finding import SECOND_SCRIPT, Cell, DefectPattern, Entry, Finding
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Component
from mutfuzz.support.dates import utc_now
from mutfuzz.triage.confirm import Confirmed
from mutfuzz.triage.explain.cause import Explanation
from mutfuzz.triage.explain.details import Details
from mutfuzz.triage.identify import aliases, rules
from mutfuzz.triage.record.title import title
from mutfuzz.triage.reduce.problem import Problem

_MOST_ORIGINAL_BYTES = 2 << 20
_TOO_LARGE = "the model as it was found is too large to keep, so crash.pt holds the reduced one"


@dataclass(frozen=True)
class Triaged:
    """What the stages have made of one failure."""

    problem: Problem
    explanation: Explanation
    pattern: DefectPattern  # it names the finding's id
    confirmed: Confirmed
    details: Details | None  # none if time ran out before it was minimized
    second_script: str | None = None  # in the compiler's own language
    confirmed_by: str = ""  # another implementation of its device


def _as_found(original: Crash | None, model: Model, config: Config) -> Crash:
    """What goes into `crash.pt`."""
    original = original or Crash(model, config)
    if sum(tensor.nbytes for tensor in original.model.tensors()) > _MOST_ORIGINAL_BYTES and original.model is not model:
        original = replace(original, model=model, config=config, history=(*original.history, _TOO_LARGE))
    if original.config and config == choice.as_users_do(config):
        original = replace(original, config=choice.as_users_do(original.config))
    return original


def write_up(triaged: Triaged, original: Crash | None, *, is_private: bool) -> Entry:
    """`original` is the model as it was found. There is none to keep if that is a user's."""
    explanation, confirmed, details = triaged.explanation, triaged.confirmed, triaged.details or Details()
    model, config, outcome = triaged.problem.model, confirmed.config, confirmed.outcome
    blame, location = explanation.blame, explanation.location
    original = _as_found(original, model, config)
    cells = details.cells or [Cell(route=config.route, opt=config.opt, target=config.target, verdict=outcome.verdict)]
    failing = [c.route for c in cells if (c.opt, c.target, c.verdict) == (config.opt, config.target, outcome.verdict)]
    fails_on_the_cpu = any(cell.target == "cpu" and cell.verdict.is_finding for cell in cells)
    witnesses = {triaged.confirmed_by, *(cell.runs_on for cell in cells if cell.shows_it)}
    witnesses |= set(triaged.problem.seen_on.values())
    trigger, source, code = details.trigger, location.source if location else None, location.code if location else ""
    if details.lines:
        source, code = details.lines[0].source, details.lines[0].code
    headline = title(triaged.problem, explanation, trigger, [config.route, *failing])
    if confirmed.needs_names:
        headline += f", because of a name such as {max(model.inputs, key=len, default='')[:40]!r}"
    is_converter = blame.component in (Component.EXPORTER, Component.IMPORTER)
    package = "torch" if blame.component == Component.EXPORTER else backend_of(config).about.modules[0]
    finding = Finding(
        id=triaged.pattern.finding,
        title=headline,
        culprit=location.source.function if location and is_converter else blame.culprit,
        trigger=list(dict.fromkeys(change.condition for change in trigger.conditions)),
        experiments=[neighbour.record() for neighbour in trigger.neighbours] if triaged.details else None,
        lines=details.lines,
        source=source,
        code=code,
        revision=revision(package) if source and blame.stage not in config.own_passes else None,
        diff=details.diff,
        workaround=details.workaround,
        verdict=outcome.verdict,
        routes=list(dict.fromkeys([config.route, *failing])),
        nodes=len(model.operators),
        ops=[node.label for node in model.operators],
        config=config.portable,
        device=outcome.device,
        runs_on=outcome.runs_on or None,
        confirmed_by=sorted(witnesses - {"", outcome.runs_on}),
        moved_from=list(triaged.problem.seen_on),
        is_for_a_processor=not target_of(config).is_host and target_of(config).family != GPUS,
        kernel=details.kernel,
        stage=blame.stage,
        component=blame.component,
        reason=blame.reason,
        symptom=outcome.symptom,
        message=outcome.message,
        site=outcome.site,
        metrics=outcome.metrics,
        signature=rules.signature(explanation.evidence),
        evidence=explanation.evidence,
        aliases=aliases.former_ids(triaged.pattern.finding),
        patterns=[triaged.pattern],
        matrix=cells,
        cuda_only=not (target_of(config).is_host or fails_on_the_cpu),
        first_divergence=details.first_divergence,
        nearest_pass=next((f"passes {change.text}" for change in trigger.conditions), None),
        repeats=confirmed.repeats,
        minimized=triaged.details is not None,
        private=is_private,
        elements=sum(tensor.numel() for tensor in model.tensors()),
        graph=dialect_of(model).listing(model),
        expected=details.expected,
        actual=details.actual,
        history=list(original.history),
        environment=environment_of(config.backend),
        found=utc_now(),
    )
    files = {
        "crash.pt": crashfile.dumps(original),
        "minimal.pt": crashfile.dumps(Crash(model, config)),
        "repro.py": confirmed.script.encode(),
    }
    if triaged.second_script:
        files[SECOND_SCRIPT] = triaged.second_script.encode()
    if paths := [path for name in config.own_passes if (path := own_pass.file_of(name, config.pass_files))]:
        files |= {path.name: own_pass.pointer_to(path) for path in paths}
    return Entry(finding, files)
