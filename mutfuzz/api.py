"""`check`, `minimize` and `fuzz`. The options are the command line's flags; repeatable ones take a list."""

import contextlib
import io
import math
import os
import time as clock
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from pydantic import BaseModel

from mutfuzz.backends.choice import Choice
from mutfuzz.backends.registry import backend_of
from mutfuzz.campaign.run import FuzzResult, run_campaign
from mutfuzz.campaign.settings import DEFAULT_CORPUS, load_settings
from mutfuzz.corpus.store import Corpus
from mutfuzz.diagnose.explain import REFUSAL, explain, focus
from mutfuzz.diagnose.meter import Progress
from mutfuzz.diagnose.results import CheckResult, Result, exit_status
from mutfuzz.diagnose.session import Session
from mutfuzz.inputs.source import DataSource, ModelSource, file_and_function, parse_shape
from mutfuzz.model.config import Config
from mutfuzz.model.finding import PRIVATE_NOTICE, Entry, Finding
from mutfuzz.model.verdict import Verdict
from mutfuzz.report import change
from mutfuzz.routes import USUAL_ROUTES
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Limits, Sandbox
from mutfuzz.support.errors import MutfuzzError
from mutfuzz.support.files import write_file
from mutfuzz.support.units import parse_duration, parse_size

__all__ = [
    "CheckResult",
    "Finding",
    "FuzzResult",
    "MinimizeResult",
    "MutfuzzError",
    "Verdict",
    "check",
    "fuzz",
    "minimize",
]

T = TypeVar("T")
Many: TypeAlias = T | Sequence[T]
PathLike = str | os.PathLike[str]
Shape = str | Sequence[int]

_USUAL_LEVELS = (0, 2, 4)


class MinimizeResult(BaseModel):
    findings: list[Finding]
    complete: bool = True  # false if time ran out or Ctrl-C was pressed
    notes: list[str] = []


def _many(value: Any) -> Sequence[Any]:
    return value if isinstance(value, Sequence) and not isinstance(value, str) else [value]


def _model_source(model: Any, input: PathLike | None, shape: Many[Shape], trust_pickle: bool) -> ModelSource:
    texts = [shape] if shape and isinstance(shape[0], int) else _many(shape)
    shapes = tuple(parse_shape(text if isinstance(text, str) else str(list(text))) for text in texts)
    given = os.fspath(input) if input else None
    if isinstance(model, str | os.PathLike):
        return ModelSource(os.fspath(model), given, shapes, trust_pickle)
    return ModelSource("model", given, shapes, trust_pickle, _pickled(model, "model"))


def _pickled(value: Any, what: str) -> bytes:
    """As PyTorch saves it, so that tensors which share memory still do."""
    import cloudpickle
    import torch

    try:
        torch.save(value, buffer := io.BytesIO(), pickle_module=cloudpickle)
        return buffer.getvalue()
    except Exception as error:
        raise MutfuzzError(
            f"the {what} cannot be sent to a worker process; save it and pass the path ({error})"
        ) from error


def _data_source(data: Any, input: PathLike | None, **options: Any) -> DataSource | None:
    is_path = isinstance(data, str | os.PathLike)
    if data is None or (is_path and not data):
        return None
    if input:
        raise MutfuzzError("--data and --input exclude each other")
    given: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in options.items() if v is not None}
    return DataSource(os.fspath(data), **given) if is_path else DataSource("data", live=_pickled(data, "data"), **given)


def _configs(session: Session, choice: Choice) -> list[Config]:
    """What the user chose; else what a `crash.pt` failed in; else the usual routes and levels."""
    stored: Config | None = session.facts["config"]
    if not stored:
        choice = Choice({**session.facts["usual_options"], **choice.values})
    if session.facts["wants_gradients"] and not choice["backward"]:
        choice = Choice({**choice.values, "backward": (True,)})
    routes = [route for route in USUAL_ROUTES if route in session.facts["routes"]]
    configs = choice.instead_of(stored) if stored else choice.configs(routes, _USUAL_LEVELS)
    session.sandbox.call(jobs.validate, configs)
    return configs


def _left_open(results: list[Result], wants_gradients: bool) -> list[str]:
    notes = [note for result in results for note in result.notes]
    for about in (backend_of(result.config).about for result in results if wants_gradients):
        if not about.promises.gradients:
            notes.append(f"Gradients were not compared: {about.title} has none.")
    return list(dict.fromkeys(notes))


def _no_progress(label: str, done: int, total: int | None) -> None:
    pass


def check(
    model: Any,
    *,
    input: PathLike | None = None,
    shape: Many[Shape] = (),
    data: Any = None,
    batch_size: int | None = None,
    resize: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    save: PathLike | None = None,
    layers: bool = False,
    strict: bool = False,
    trust_pickle: bool = False,
    timeout: str | float = 600,
    memory: str | int = "8GB",
    progress: Progress = _no_progress,
    **configuration: Any,
) -> CheckResult:
    """Judge one model: a MODEL path, a module, or a pair of a module or ONNX model and its inputs.

    `configuration` is `backend`, `route`, `opt`, `passes`, `target` and the other options of a compilation.
    Raises MutfuzzError for unusable input.
    """
    choice = Choice.of(**configuration)
    source = _model_source(model, input, shape, trust_pickle)
    dataset = _data_source(data, input, batch_size=batch_size, resize=resize, mean=mean, std=std)
    seconds = parse_duration(timeout, "--timeout")
    if save and Path(save).resolve() in {
        file_and_function(str(p), "")[0].resolve() for p in (source.path, input, dataset and dataset.path) if p
    }:
        raise MutfuzzError(f"{save}: --save would overwrite an input file")
    if save and not Path(save).resolve().parent.is_dir():
        raise MutfuzzError(f"{save}: its folder does not exist")
    with Sandbox(limits=Limits(memory=parse_size(memory, "--memory")), backends=choice.backends) as sandbox:
        session = Session(sandbox, source, dataset, seconds, progress)
        results, by_layer = [], []
        configs = _configs(session, choice)
        session.meter.planned = len(configs)
        for config in configs:
            results.append(session.check(config))
            if focus(results) is results[-1] and (layers or results[-1].verdict == Verdict.WRONG_RESULT):
                by_layer = session.layers(results[-1])  # while its executable is at hand
        worst, notes, saved = focus(results), list(session.facts["notes"]), None
        notes += _left_open(results, session.facts["wants_gradients"] or True in choice["backward"])
        if save and worst.verdict == Verdict.INVALID:
            notes.append("Nothing was saved, since the model is invalid.")
        elif save:
            try:
                write_file(Path(save), session.as_crash(worst.config, worst.worst_sample))
                saved = os.fspath(save)
            except MutfuzzError as error:
                notes.append(f"Nothing was saved: {error}")
        diagnosis = explain(session, results, by_layer, saved)
        return CheckResult(
            verdict=worst.verdict,
            results=results,
            diagnosis=diagnosis,
            reference=session.facts["reference"],
            notes=notes,
            layers=by_layer if layers else [],
            saved=saved,
            status=exit_status(results, diagnosis, strict),
        )


def minimize(
    model: Any,
    *,
    corpus: PathLike = DEFAULT_CORPUS,
    time: str | float | None = None,
    input: PathLike | None = None,
    shape: Many[Shape] = (),
    data: Any = None,
    batch_size: int | None = None,
    resize: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    trust_pickle: bool = False,
    timeout: str | float = Limits.seconds,
    memory: str | int = "8GB",
    progress: Progress = _no_progress,
    **configuration: Any,
) -> MinimizeResult:
    """Reduce every defect that a model shows, and add each to the corpus. Takes what `check` takes.

    `findings` is empty if nothing fails. At the end of `time` or on Ctrl-C, the best so far is kept.
    """
    deadline = clock.monotonic() + (parse_duration(time) if time else math.inf)
    choice = Choice.of(**configuration)
    source = _model_source(model, input, shape, trust_pickle)
    dataset = _data_source(data, input, batch_size=batch_size, resize=resize, mean=mean, std=std)
    store, found, notes = Corpus(Path(corpus)), dict[str, Finding](), list[str]()

    def keep(entry: Entry) -> None:
        if choice.own_passes and not entry.finding.config.own_passes:
            notes.append(f"Not stored, since it fails without your pass too: {entry.finding.title}")
            return
        own = store.find(entry.finding.id)
        is_input = own and Path(source.path).resolve().parent == Path(own.path).resolve()
        finding = own if own and is_input else store.add(entry)[0]  # a smaller repro may not replace the input
        found[finding.id] = finding
        progress(f"found {finding.id}: {finding.title}", 0, None)
        notes.append(f"{finding.id}: {entry.whereabouts}")
        if finding.private:
            notes.append(f"{finding.id}: {PRIVATE_NOTICE}")

    limits = Limits(parse_duration(timeout, "--timeout"), parse_size(memory, "--memory"))
    with Sandbox(("onnx", "export"), limits, backends=choice.backends) as sandbox:
        from mutfuzz.diagnose.reduction import reduce_model  # PyTorch is imported while the sandbox warms up
        from mutfuzz.triage.minimize import Minimizer
        from mutfuzz.triage.reduce.problem import Prober

        session = Session(sandbox, source, dataset, max(600, limits.seconds), progress)
        configs = _configs(session, choice)
        if reason := session.facts["invalid"]:
            raise MutfuzzError(f"{source.path}: the model is invalid, so there is no defect to reduce: {reason}")
        store.prepare()
        prober = Prober(sandbox, deadline, report=lambda text: progress(text, 0, None))
        minimizers, complete = {config.backend: Minimizer(prober, keep) for config in configs}, False
        is_open = not (choice["route"] or session.facts["config"])
        others = choice.configs([r for r in session.facts["routes"] if r not in USUAL_ROUTES], [0]) if is_open else []

        def reduce(backend: str) -> bool:
            """What fails on one compiler is taken out for that one alone."""
            own = [config for config in configs if config.backend == backend]
            rest = [config for config in others if config.backend == backend and config not in own]
            return reduce_model(session, minimizers[backend], own, rest)

        with contextlib.suppress(KeyboardInterrupt):
            complete = all(map(reduce, minimizers))
            scheduled = (session.check(config) for config in configs if config.is_tuned and complete and not found)
            refusals = (result.message for result in scheduled if result.verdict == Verdict.UNSUPPORTED)
            notes += [f"Not tested: {text.removeprefix(REFUSAL)}" for text in dict.fromkeys(refusals)]
    notes += [
        f"A {o.verdict} did not repeat in a fresh process and was not stored: {o.message}"
        for minimizer in minimizers.values()
        for o in minimizer.unconfirmed
    ]
    return MinimizeResult(findings=list(found.values()), complete=complete, notes=[*session.facts["notes"], *notes])


def fuzz(config: PathLike | None = None, *, log: Callable[[str], None] = lambda _: None, **options: Any) -> FuzzResult:
    """Run or resume a campaign. `config` is a YAML file, and `options` are its keys, which they override."""
    settings = load_settings(Path(config) if config else None, options)
    result = run_campaign(settings, log)
    if settings.summary:
        write_file(settings.summary, change.markdown(result).encode())
    return result
