"""A finding in one line."""

from mutfuzz import routes
from mutfuzz.evidence import Blame
from mutfuzz.triage.identify.gather import Identity
from mutfuzz.triage.reduce.problem import Problem
from mutfuzz.verdict import Component, Hint, Symptom, Verdict

_MOST_OPERATORS = 4


def _subject(problem: Problem, identity: Identity) -> str:
    labels = [node.label for node in problem.model.operators if not node.stand_in]
    subject = " + ".join(labels[:_MOST_OPERATORS]) or "any operator"
    if len(labels) > _MOST_OPERATORS:
        subject += " and more"
    if identity.traits:
        subject += f" ({', '.join(identity.traits)})"
    if len(problem.model.operators) > len(labels) > 0:
        subject += " next to any operator"
    return subject


def _place(problem: Problem, blame: Blame) -> str:
    config = problem.config
    places = {
        Component.EXPORTER: f"PyTorch's {config.route} exporter",
        Component.IMPORTER: f"the {routes.BY_NAME[config.frontend].title} importer",
        Component.CODEGEN: blame.culprit or "code generation",
        Component.RUNTIME: "the runtime",
    }
    place = places.get(blame.component, blame.stage)
    if config.cuda:
        place += " for CUDA"
    if config.dynamic:
        place += " with symbolic shapes"
    return place


def title(problem: Problem, identity: Identity, blame: Blame, nearest: str | None) -> str:
    outcome = problem.outcome
    what = {
        Symptom.VALUES: "gives wrong values",
        Symptom.SHAPE: "gives the wrong shape",
        Symptom.DTYPE: "gives the wrong dtype",
        Symptom.RAISED: f"raises {outcome.message.split(':')[0]}",
        Symptom.DIED: "kills the process",
        Symptom.MEMORY: "exhausts memory",
        Symptom.HUNG: "hangs",
    }[outcome.symptom]
    if Hint.WATCHED in outcome.hints:
        what = f"gives {'an undefined result' if outcome.verdict == Verdict.WRONG_RESULT else 'a kernel fault'}"
        what += f" ({outcome.message.splitlines()[0].split(': ')[1]})"
    text = f"{_subject(problem, identity)} {what} in {_place(problem, blame)}"
    return f"{text}; {nearest}" if nearest else text
