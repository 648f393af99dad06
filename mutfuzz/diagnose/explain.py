"""From a table of results to one plain diagnosis."""

import shlex

from mutfuzz.backends import choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.diagnose.failing import FailingModel
from mutfuzz.diagnose.results import INVALID_MODEL, SATURATION, Diagnosis, Result
from mutfuzz.diagnose.session import Session
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.verdict import EXPORTER, IMPORTER, Component, Hint, Layer, Verdict, first_divergence, overall
from mutfuzz.triage.explain.bisection import bisection
from mutfuzz.triage.explain.workaround import workaround

REFUSAL = "NotImplementedError: "
_MOST_WORKAROUND_TESTS = 4  # each compiles the whole model, and runs all of the data
_FAR_ABOVE_ULPS = 10.0  # an error of this many times the least tolerance came through a step function


def focus(results: list[Result]) -> Result:
    """The result that the diagnosis is about: the worst verdict at its lowest level, or the most changed."""
    order = list(Verdict)

    def rank(result: Result) -> tuple[bool, int, int, int]:
        is_lossy = result.verdict.is_finding or Hint.SATURATES in result.hints
        changed = result.accuracy.disagreements if result.accuracy and result.verdict == Verdict.PASS else 0
        return not is_lossy, order.index(result.verdict), -changed, result.opt

    return min(results, key=rank)


def compiler_of(result: Result) -> str:
    return backend_of(result.config).about.title


def explain(session: Session, results: list[Result], layers: list[Layer], saved: str | None) -> Diagnosis:
    worst = focus(results)
    own = [result for result in results if result.backend == worst.backend]
    diagnosis = _diagnosis(session, own, layers, saved)
    if worst.verdict.is_finding:
        diagnosis.workaround = workaround(
            FailingModel(session, worst, own, None), diagnosis.culprit_pass, _MOST_WORKAROUND_TESTS
        )
    if worst.verdict != Verdict.INVALID:
        diagnosis.text += _about_others([result for result in results if result.backend != worst.backend])
    if any(result.accuracy and result.accuracy.labels_from_one for result in results):
        diagnosis.text += " The labels seem to start at 1, but the model's classes start at 0: subtract 1 from each."
    return diagnosis


def _about_others(results: list[Result]) -> str:
    verdicts: dict[str, list[Verdict]] = {}
    for result in results:
        verdicts.setdefault(compiler_of(result), []).append(result.verdict)
    return "".join(f" On {compiler} the verdict is {overall(found)}." for compiler, found in verdicts.items())


def _diagnosis(session: Session, results: list[Result], layers: list[Layer], saved: str | None) -> Diagnosis:
    result, layer = focus(results), session.facts["faulty_layer"]
    compiler = compiler_of(result)
    if result.verdict == Verdict.INVALID:
        where = f" at {layer}" if layer else ""
        text = f"The model is invalid{where}: {result.message}. {compiler} is not at fault; mend the model."
        return Diagnosis(kind=INVALID_MODEL, text=text, layer=layer)
    if result.verdict.is_finding:
        return _failure(session, result, results, layers, saved)
    if Hint.SATURATES in result.hints:
        return Diagnosis(kind=SATURATION, text=f"At level {result.opt}, {result.message}. {_loss(result)}".strip())
    if result.verdict == Verdict.INCONCLUSIVE:
        if layer and Hint.LOST_NAN not in result.hints:
            text = f"The model is invalid on this input: its output turns NaN at {layer} without any compiler."
            return Diagnosis(kind=INVALID_MODEL, text=text, layer=layer)
        text = f"Nothing can be concluded: {result.message}. {result.advice or 'Try again with a smaller input'}."
        return Diagnosis(kind="inconclusive", text=text)
    if result.verdict == Verdict.NOT_RUN:
        return Diagnosis(
            kind="not-run",
            text=f"The model compiles for {result.target}, but nothing here can run it.",
            next="mutfuzz doctor",
        )
    ways = ((f"{r.route} with symbolic axes" if r.dynamic else r.route, r) for r in results)
    refusals = {way: f"{way}: {r.message.splitlines()[0]}" for way, r in ways if r.verdict == Verdict.UNSUPPORTED}
    if result.verdict == Verdict.UNSUPPORTED and result.config.is_tuned and result.stage not in (EXPORTER, IMPORTER):
        return Diagnosis(kind="unsupported", text=f"Nothing was tested: {result.message.removeprefix(REFUSAL)}")
    if result.verdict == Verdict.UNSUPPORTED:
        return Diagnosis(kind="unsupported", text="No route takes this model. " + "; ".join(refusals.values()))
    diagnosis = _with_idle_passes(_agreement(session, result), results)
    if refusals:
        diagnosis.text += " Not supported on " + "; ".join(refusals.values())
    return diagnosis


def _loss(result: Result) -> str:
    if accuracy := result.accuracy:
        return f"{accuracy.disagreements} of {accuracy.samples} predictions change."
    if metrics := result.metrics:
        changed = 1 - metrics["top1_agreement"]
        return f"The largest error is {metrics['max_abs']:.3g}, and the top class changes in {changed:.0%} of the rows."
    return ""


def _with_idle_passes(agreement: Diagnosis, results: list[Result]) -> Diagnosis:
    """A result that is right says nothing about a pass that has left the model as it was."""
    right = [result for result in results if result.verdict == Verdict.PASS]
    idle = [name for name in right[0].passes if all(name in result.idle_passes for result in right)]
    if not idle:
        return agreement
    text = f"{' and '.join(idle)} did not fire: nothing in this model was changed, so that is not tested."
    if agreement.kind == "agrees":
        return Diagnosis(kind="did-not-fire", text=f"{text} The rest of the compilation is right.")
    return agreement.model_copy(update={"text": f"{text} {agreement.text}"})


def _agreement(session: Session, result: Result) -> Diagnosis:
    accuracy, metrics, compiler = result.accuracy, result.metrics, compiler_of(result)
    top1 = accuracy.reference_top1 if accuracy and accuracy.classes > 1 else None
    if accuracy and top1 is not None and top1 <= min(0.5, max(0.05, 1.5 / accuracy.classes)):
        text = (
            f"{compiler} agrees with the reference, and both are near chance (top-1 {top1:.1%}). "
            "Look at the preprocessing (scale, mean, channel order, layout) and at the labels' class order."
        )
        return Diagnosis(kind="preprocessing-or-labels", text=text)
    changed = (
        f" {accuracy.disagreements} of {accuracy.samples} predictions change."
        if accuracy and accuracy.disagreements
        else ""
    )
    if metrics and metrics["max_abs"] > _FAR_ABOVE_ULPS * metrics["floor"] and session.facts["quantized"]:
        text = (
            "The differences are one-step rounding flips, not a divergence: values on the edge of a quantization "
            f"step fall either way. {compiler} is off by {metrics['max_abs']:.3g}; the reference moves by "
            f"{metrics['noise']:.3g} when its own rounding changes.{changed}"
        )
        return Diagnosis(kind="rounding-flips", text=text)
    if changed:
        text = f"{compiler} agrees with the reference within rounding.{changed} They are near-ties between two classes."
        return Diagnosis(kind="near-ties", text=text)
    return Diagnosis(kind="agrees", text=f"{compiler} agrees with the reference within rounding.")


def _first_level(failing: FailingModel) -> tuple[Verdict | None, int]:
    """The lowest level from which the model has this verdict, after the verdict of the level below if there is one."""
    config, verdict, level = failing.config, failing.outcome.verdict, failing.config.opt
    if not level or failing.test(config.but(opt=0)).verdict == verdict:
        return None, 0
    while level > 1 and failing.test(config.but(opt=level - 1)).verdict == verdict:
        level -= 1
    return failing.test(config.but(opt=level - 1)).verdict, level


def _is_right_untuned(failing: FailingModel) -> bool:
    untuned = next(config for config in choice.simpler(failing.config) if not config.is_tuned)
    return failing.test(untuned).verdict == Verdict.PASS


def _culprit_pass(failing: FailingModel) -> str | None:
    blame = bisection(failing).blame
    return blame.stage if blame and blame.component == Component.PASS else None


def _next_command(session: Session, config: Config, saved: str | None) -> str:
    model, words = session.model, ["mutfuzz", "minimize", saved or session.model.path]
    if saved:
        return f"{shlex.join(words)} {choice.flags(config)}"
    words += session.data.flags() if session.data else ["--input", model.input] if model.input else []
    words += [word for shape in model.shapes for word in ("--shape", ",".join(map(str, shape)))]
    words += ["--trust-pickle"] if model.trust_pickle else []
    return f"{shlex.join(words)} {choice.flags(config, session.facts['config'])}"


def _about_axes(session: Session, failed: Result, results: list[Result]) -> str:
    """Whether it fails with symbolic sizes, with fixed ones, or with both, if both were tried."""
    twin = next((r for r in results if r.config == failed.config.but(dynamic=not failed.dynamic)), None)
    if twin is None:
        return ""
    is_declared = "dynamic" in session.facts["usual_options"]
    symbolic = "the symbolic axes that the file declares" if is_declared else "symbolic axes"
    if twin.verdict.is_finding:
        return f" It fails with fixed sizes and with {symbolic} alike."
    fails, other = (symbolic, "fixed sizes") if failed.dynamic else ("fixed sizes", symbolic)
    return f" It fails with {fails}; with {other} the verdict is {twin.verdict}."


def _place_among_levels(diagnosis: Diagnosis, failing: FailingModel) -> None:
    """Bisection compiles the whole model several times, so it runs only if the failure needs some optimization."""
    below, level = _first_level(failing)
    diagnosis.first_failing_opt = level
    if below is None:
        if failing.config.passes and failing.test(failing.config.but(passes=())).verdict == Verdict.PASS:
            diagnosis.culprit_pass = _culprit_pass(failing)
        diagnosis.text += " It fails from level 0"
    elif below == Verdict.PASS:
        diagnosis.culprit_pass = _culprit_pass(failing)
        diagnosis.text += f" It is right up to level {level - 1} and first fails at level {level}"
    else:
        diagnosis.text += f" At level {level - 1} the verdict is {below}; it first fails in this way at level {level}"


def _place_in_the_schedule(diagnosis: Diagnosis, blame: Blame | None) -> None:
    diagnosis.text += " It is right with the default schedule"
    if blame is None or blame.is_primitive:
        diagnosis.text += ", so the schedule is at fault"
        diagnosis.culprit_primitive = blame.culprit if blame else None
        diagnosis.text += f": its primitive {blame.culprit}" if blame else ""
    elif blame.component == Component.LOWERING:
        diagnosis.text += ", and the scheduled loops are right too as they are written. They go wrong later"
        diagnosis.culprit_pass = blame.culprit
    else:
        diagnosis.text += ", and the scheduled loops are right too as they are written. Their machine code is not"


def _failure(
    session: Session, result: Result, results: list[Result], layers: list[Layer], saved: str | None
) -> Diagnosis:
    config, compiler = result.config, compiler_of(result)
    command = _next_command(session, config, saved)
    cause = result.message.splitlines()[0]
    if result.verdict == Verdict.EXPORTER_BUG:
        text = f"PyTorch's {config.route} exporter is at fault, not {compiler}: its graph already differs ({cause})."
        return Diagnosis(kind="exporter-bug", text=text, next=command)
    layer = first_divergence(layers)
    if result.verdict != Verdict.WRONG_RESULT:
        diagnosis = Diagnosis(
            kind=result.verdict, text=f"{compiler} fails on this valid model in stage {result.stage}: {cause}"
        )
    elif result.ignores_input:
        diagnosis = Diagnosis(
            kind="ignores-input", text=f"{compiler}'s output ignores its input; the reference's does not."
        )
    else:
        diagnosis = Diagnosis(
            kind="divergence", text=f"{compiler} really diverges on the {config.route} route: {cause}."
        )
    failing = FailingModel(session, result, results, result.worst_sample)
    if config.is_tuned and _is_right_untuned(failing):
        _place_in_the_schedule(diagnosis, session.examine_schedule(result))
    else:
        _place_among_levels(diagnosis, failing)
    diagnosis.text += f", because of the pass {diagnosis.culprit_pass}." if diagnosis.culprit_pass else "."
    diagnosis.text += f" The error starts at {layer}." if layer else ""
    diagnosis.text += _about_axes(session, result, results)
    return diagnosis.model_copy(update={"next": command, "layer": layer})
