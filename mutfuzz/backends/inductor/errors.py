"""What the exceptions of `torch.compile` mean. Most wrap another, whose type starts their text."""

import re

from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.support.errors import without_paths
from mutfuzz.support.raised import Frame, Raised

_LONGEST_MESSAGE = 600
# Where the default, without `fullgraph`, would break the graph and run that part eagerly.
_LIMITS = re.compile(
    r"^(Unsupported|UserError|NotImplementedError|Uncaptured\w+|FailOnRecompileLimitHit)\b"
    r"|GuardOnDataDependent|DataDependentOutput|DynamicOutputShape|UnsupportedOperator|PendingUnbackedSymbol"
)
_WRAPPERS = r"backend='\w+' raised:\s*|LoweringException: |(?s:\w+ when making fake tensor call.*?got (?=\w+\())"
_TAILS = r"\n\s*(Set TORCH|from user code|While executing|Found from|target:|Hint:|Developer debug|For more)"
_VARYING = (r"\"[^\"]*\"|`[^`]*`|‘[^’]*’", r"\b(?:torch|aten|prims)\.[\w.]+", r"\b\w*\d\w*\b")  # noqa: RUF001
# They raise on behalf of their callers.
_HELPERS = re.compile(r"/torch/(__init__|_ops|_tensor|utils/|_dynamo/exc|_prims_common/|fx/experimental/)")


def place(frames: tuple[Frame, ...]) -> Frame | None:
    """The innermost frame of PyTorch's own that matters."""
    own = (frame for frame in reversed(frames) if "/torch/" in frame.file and not _HELPERS.search(frame.file))
    return next(own, None)


def read(raised: Raised) -> Outcome:
    text = re.split(_TAILS, re.sub(_WRAPPERS, "", raised.text.strip()))[0].strip()
    if refusal := re.search(r"(?s)C\+\+ compile error.*?\berror: ([^\n]*)", text):
        text = f"C++ compile error: {refusal[1]}"
    message = without_paths(f"{raised.kind}: {text}")[:_LONGEST_MESSAGE]
    frame = None if refusal else place(raised.frames)
    site = f"{frame.file.rpartition('/')[2]}:{frame.function.split('.<')[0]}" if frame else ""
    words = text.split("\n")[0]
    for pattern in _VARYING:
        words = re.sub(pattern, " ", words)
    wording = " ".join([raised.kind, *re.findall(r"[A-Za-z_]+", words)[:8]])
    hints = {Hint.CORRUPTION} if re.search("bad_alloc|double free", text) else set()
    verdict = Verdict.UNSUPPORTED if _LIMITS.search(f"{raised.kind}: {raised.text}") else Verdict.CRASH
    return Outcome(verdict, None, Symptom.RAISED, message, site, wording, frozenset(hints))
