"""The frame of an error that matters."""

import linecache
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

import tvm

from mutfuzz.model.source import Location, Source, python_location
from mutfuzz.model.verdict import Outcome
from mutfuzz.support import pycode
from mutfuzz.support.raised import Frame

PACKAGE = Path(tvm.__file__).parent
_REPOSITORY = PACKAGE.parents[1]  # if this is a checkout, whose package is `python/tvm`
# They fail on what their callers hand them.
_HELPERS = re.compile(
    r"\b(retrieve_args|_retrieve_args|shape_of|_convert_data_type|_convert_torch_tensor_to_relax|_fetch_attr"
    r"|get_constant|get_const_\w+|get_prim_expr_list|get_value|get_pad_tuple\w*)$"
)
# They call whichever converter an operator has.
DISPATCHERS = ("_translate_fx_graph", "from_fx", "from_exported_program", "_convert_operator", "_construct_nodes")
_WRONG_TYPE = ("TypeError", "AttributeError", "KeyError")
_CONTAINERS = re.compile("3rdparty|/ffi/|tvm[-_]ffi|^/usr/|/nested_msg")
_VERIFIERS = ("CodeGenLLVM::Verify",)  # they find fault with what something else wrote


def is_a_helper(function: str) -> bool:
    return bool(_HELPERS.search(function))


def without_a_victim(outcome: Outcome, files: str) -> Sequence[Frame]:
    """An error's frames, less those of a function that only stumbles over an argument of the wrong type."""
    frames = outcome.frames
    if not (frames and outcome.message.startswith(_WRONG_TYPE) and re.search(files, frames[-1].file)):
        return frames
    victim = frames[-1]
    callers = [frame for frame in frames[:-1] if re.search(files, frame.file) and frame.function != victim.function]
    if not callers or callers[-1].function.endswith(DISPATCHERS):
        return frames
    words = set(re.findall(r"\w+", victim.code))
    is_about_an_argument = bool(words & (pycode.parameters_around(victim.file, victim.line) - {"self", "cls"}))
    return frames[: frames.index(callers[-1]) + 1] if is_about_an_argument else frames


def python(frames: Sequence[Frame], files: str) -> Location | None:
    """The innermost frame in those of TVM's Python files whose paths match a pattern."""
    for frame in reversed(frames):
        is_tvms = frame.file.endswith(".py") and Path(frame.file).is_relative_to(PACKAGE)
        if is_tvms and re.search(files, frame.file) and not is_a_helper(frame.function):
            return python_location(frame.file, frame.line, PACKAGE)
    return None


def native(frames: Sequence[Frame], files: str = "") -> Location | None:
    """The same in C++. A release has no debugging information, so there this is the line that raised, or none."""
    for frame in reversed(frames):
        path = posixpath.normpath(frame.file)
        match = re.fullmatch(r"(?:.*/)?((?:src|include)/.*\.(?:cc|h))", path)
        if match and frame.line and re.search(files, path) and not _CONTAINERS.search(path):
            source = Source(file=match[1], line=frame.line, function=_plain_name(frame.function))
            if source.function in _VERIFIERS:
                return None
            return Location(source=source, code=linecache.getline(str(_REPOSITORY / match[1]), frame.line).strip())
    return None


def by_text(files: str, text: str) -> Location | None:
    """The first line with this text, in the Python files that match a pattern relative to the package."""
    for path in sorted(map(str, PACKAGE.glob(files))):
        for number, line in enumerate(linecache.getlines(path), 1):
            if text in line:
                return python_location(path, number, PACKAGE)
    return None


def by_name(file: str, function: str) -> Location:
    """A C++ function or class. Only a checkout can tell its line."""
    definition = re.compile(rf"^(class {function}\b|( {{2}})?\w[^=(]* \*?{function}\(|{function}\()")
    lines = enumerate(linecache.getlines(str(_REPOSITORY / file)), 1)
    line, code = next(((number, text) for number, text in lines if definition.search(text)), (None, ""))
    return Location(source=Source(file=file, line=line, function=function), code=code.strip())


def _plain_name(signature: str) -> str:
    """`CodeGenLLVM::CreateAdd` for `llvm::Value* tvm::codegen::CodeGenLLVM::CreateAdd(tvm::PrimType, ...)`."""
    text = re.sub(r"(\(anonymous namespace\)|\{anonymous\})::", "", signature)
    while (plainer := re.sub(r"<[^<>]*>", "", text)) != text:
        text = plainer
    words = text.partition("(")[0].split()
    *scopes, name = (words[-1].lstrip("*&") if words else signature).split("::")
    return "::".join([*(scope for scope in scopes if scope[:1].isupper()), name])
