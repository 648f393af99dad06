"""Flags that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from mutfuzz.backends import registry
from mutfuzz.model.config import ALL_ROUTES, NATIVE_ROUTE
from mutfuzz.model.options import words
from mutfuzz.support import log
from mutfuzz.support.errors import MutfuzzError

_CONFIG, _INPUT = "Configuration", "Input"

Model = Annotated[
    str,
    Argument(
        help="A crash.pt, pickled module, TorchScript archive, .pt2, .onnx, Hugging Face folder, "
        "file.py:function, or TVMScript as a .py or .json file."
    ),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document on stdout.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Log every test, and every error that is dropped.")]
CorpusDir = Annotated[Path, Option("--corpus", help="The folder of findings.")]
Workdir = Annotated[Path, Option(help="The campaign's state.")]
Time = Annotated[str | None, Option(help="Stop after this long, such as 90s, 10m or 7d.")]
Timeout = Annotated[str | None, Option(help="The time limit of one test.")]
Memory = Annotated[str | None, Option(help="The memory limit of one test, such as 4GB.")]

Input = Annotated[Path | None, Option("--input", help="A file with the model's inputs.", rich_help_panel=_INPUT)]
Shapes = Annotated[
    list[str] | None,
    Option("--shape", help="A random input such as 1,3,224,224; once for each input.", rich_help_panel=_INPUT),
]
Data = Annotated[
    Path | None,
    Option(
        help="Saved tensors or a Dataset, .npy, .npz, a folder of images, or file.py:function.", rich_help_panel=_INPUT
    ),
]
BatchSize = Annotated[
    int | None, Option(min=1, help="Samples in a batch, if the model leaves that open.", rich_help_panel=_INPUT)
]
Resize = Annotated[
    int | None, Option(min=1, help="The side of the images, if the model leaves that open.", rich_help_panel=_INPUT)
]
Mean = Annotated[
    str | None, Option(help="Subtracted from images in 0..1; ImageNet's by default.", rich_help_panel=_INPUT)
]
Std = Annotated[str | None, Option(help="What images are divided by; ImageNet's by default.", rich_help_panel=_INPUT)]
TrustPickle = Annotated[
    bool, Option("--trust-pickle", help="Load any pickle, which can run any code.", rich_help_panel=_INPUT)
]


Command = Callable[..., None]


def _flag(name: str, kind: Any, spelling: str, text: str) -> inspect.Parameter:
    annotation = Annotated[kind | None, Option(spelling, help=text, rich_help_panel=_CONFIG, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _configuration_flags() -> Iterator[inspect.Parameter]:
    yield _flag("backend", list[str], "--backend", f"The compiler: {', '.join(registry.available())}.")
    yield _flag("route", list[str], "--route", f"{', '.join(ALL_ROUTES)}; {NATIVE_ROUTE} mutates ONNX graphs.")
    for name, option in registry.all_options().items():
        spelling = option.spelling
        if isinstance(option.default, bool):
            both = f"{spelling}/{words(spelling, False)[0]}"
            yield _flag(name, bool, spelling if option.adds else both, option.help)
        else:
            yield _flag(name, list[int] if isinstance(option.default, int) else list[str], spelling, option.help)


def with_shared_flags(command: Command) -> Command:
    """Adds `--verbose`; and a flag for every declared option, if the command takes `**configuration`."""
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    if len(parameters) < len(signature.parameters):
        parameters += _configuration_flags()
    parameters.append(inspect.Parameter("verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=Verbose))

    @functools.wraps(command)
    def run(*, verbose: bool, **given: Any) -> None:
        if verbose:
            log.turn_on()
        command(**given)

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def numbers(flag: str, text: str | None) -> list[float] | None:
    try:
        return [float(part) for part in text.split(",")] if text else None
    except ValueError:
        raise MutfuzzError(f"{flag}: cannot read {text!r}; write numbers such as 0.5,0.5,0.5") from None
