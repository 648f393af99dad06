"""Confirming a reduced failure, and writing it up."""

import contextlib
import math
from datetime import UTC, datetime

from torch import Tensor

from mutfuzz.backends.tvm.script import script
from mutfuzz.backends.versions import environment
from mutfuzz.dialects.torch.render import Source, describe
from mutfuzz.finding import Cell, Entry, Finding
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.model.graph import Node
from mutfuzz.runner.sandbox import Died, OutOfTime
from mutfuzz.triage.identify.gather import Signature
from mutfuzz.triage.localize import neighbours as localize
from mutfuzz.triage.reduce.problem import Problem, same_failure
from mutfuzz.verdict import Symptom, Verdict, template

_SHOWN_VALUES = 48
_FLAKY_RUNS = 5


def confirm(problem: Problem, in_haste: bool) -> tuple[int, int]:
    """How many of how many fresh processes fail alike, compiling as a user would; in haste, one quick run."""
    sandbox = problem.prober.sandbox
    failed = runs = 0
    while runs < (1 if in_haste else 2 if failed == runs else _FLAKY_RUNS):
        sandbox.refresh()
        outcome = sandbox.test(problem.model, problem.config, quick=in_haste)
        runs += 1
        if same_failure(problem.identity, outcome):
            failed += 1
            problem.outcome = outcome
    return failed, runs


def repro(problem: Problem) -> str:
    limits = problem.prober.sandbox.limits
    seconds = limits.time_for(len(problem.model.nodes)) * 2
    return script(problem.model, problem.config, problem.outcome, seconds=seconds, memory=limits.memory)


def script_fails(problem: Problem, attempts: int) -> bool:
    """Whether the script, which shares no code with the test, fails in the same way."""
    sandbox, outcome = problem.prober.sandbox, problem.outcome
    for _ in range(attempts):
        sandbox.refresh()
        try:
            failed, printed = sandbox.call(
                "script", repro(problem), seconds=sandbox.limits.time_for(40 + 3 * len(problem.model.nodes))
            )
        except Died:
            if outcome.symptom in (Symptom.DIED, Symptom.HUNG, Symptom.MEMORY) or outcome.is_corruption:
                return True
            continue
        finally:
            sandbox.refresh()
        if outcome.verdict in (Verdict.WRONG_RESULT, Verdict.EXPORTER_BUG):
            is_alike = "actual:" in printed or outcome.symptom == Symptom.SHAPE
        else:
            last_words = template(outcome.message).split()[1:4]
            is_alike = outcome.is_corruption or all(word in printed for word in last_words)
        if failed and is_alike:
            return True
    return False


def _samples(problem: Problem) -> list[list[float | None]]:
    outcome = problem.outcome
    if outcome.symptom != Symptom.VALUES:
        return [[], []]
    with contextlib.suppress(Died, IndexError):
        is_exporter = outcome.verdict == Verdict.EXPORTER_BUG
        pair: list[list[Tensor]] = problem.prober.sandbox.call("outputs", problem.model, problem.config, is_exporter)
        expected, actual = (tensors[outcome.output].double().flatten() for tensors in pair)
        worst = int((expected - actual).abs().nan_to_num(math.inf).argmax())
        start = max(0, min(worst - _SHOWN_VALUES // 2, len(expected) - _SHOWN_VALUES))
        rows = (tensor[start : start + _SHOWN_VALUES].tolist() for tensor in (expected, actual))
        return [[float(f"{value:.6g}") if math.isfinite(value) else None for value in row] for row in rows]
    return [[], []]


def write_up(
    problem: Problem, signature: Signature, original: Crash, repeats: tuple[int, int], minimized: bool
) -> Entry:
    """Localize the failure as far as time allows, and make its files."""
    model, config, outcome = problem.model, problem.config, problem.outcome
    cells = [Cell(route=config.route, opt=config.opt, target=config.target, verdict=outcome.verdict)]
    stage, nearest, first = str(outcome.stage), None, None
    expected: list[float | None] = []
    actual: list[float | None] = []
    with contextlib.suppress(OutOfTime):
        if minimized:
            cells = localize.matrix(problem)
            stage = localize.stage(problem, cells)
            nearest = localize.nearest_pass(problem, signature)
            first = localize.divergence(problem)
            expected, actual = _samples(problem)
    failing = [c.route for c in cells if (c.opt, c.target, c.verdict) == (config.opt, config.target, outcome.verdict)]
    graph = [describe(node) for node in model.operators] if model.is_onnx else _graph(Source(model))
    finding = Finding(
        id=signature.id,
        title=localize.title(problem, signature, stage, nearest),
        verdict=outcome.verdict,
        routes=list(dict.fromkeys([config.route, *failing])),
        opt=config.opt,
        passes=list(config.passes),
        target=config.target,
        nodes=len(model.operators),
        ops=[node.label for node in model.operators],
        config=config,
        stage=stage,
        symptom=outcome.symptom,
        message=outcome.message,
        site=outcome.site,
        metrics=outcome.metrics,
        signature=list(signature.parts),
        patterns=[signature.pattern],
        matrix=cells,
        cuda_only=config.cuda,  # reduction moves a failure to the CPU whenever it can
        first_divergence=first,
        nearest_pass=nearest,
        repeats=repeats,
        minimized=minimized,
        elements=sum(tensor.numel() for tensor in model.tensors()),
        graph=graph,
        expected=expected,
        actual=actual,
        history=list(original.history),
        environment=environment(),
        found=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    files = {
        "crash.pt": crashfile.dumps(original),
        "minimal.pt": crashfile.dumps(Crash(model, config)),
        "repro.py": repro(problem).encode(),
    }
    return Entry(finding, files)


def _graph(source: Source) -> list[str]:
    def call(node: Node) -> str:
        text = source.call(node)
        return text.replace(f"self.{source.names[node.name]}", describe(node), 1) if node.is_layer else text

    return [f"{source.variables[node.name]} = {call(node)}" for node in source.model.nodes]
