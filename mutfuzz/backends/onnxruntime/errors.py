"""What ONNX Runtime's exceptions mean. Their text holds a status code and, mostly, the C++ line that raised."""

import re

from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.support.errors import without_paths
from mutfuzz.support.raised import Raised

_LONGEST_MESSAGE = 600
# File, line and function. The function's signature ends at the last bracket before the check's own words.
PLACE = re.compile(
    r"\S*?onnxruntime/(core/\S+?|contrib_ops/\S+?):(\d+) (?:[^()]*?(\w+(?:::~?\w+)?)\(.*?\)(?: const)? |(\w+) )"
)
_LIMITS = re.compile(
    r"NOT_IMPLEMENTED|ValidateOpsetForDomain|\*guarantees\*|[Uu]nsupported|not (\w+ ){0,2}support|[Oo]nly supports?"
    r"|is not a registered function|corresponding numpy type|Numpy_type"
)
_PREAMBLES = (
    r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
    r"Exception during initialization: ",
    r"Non-zero status code returned while running \w+ node\. Name:'.*?' Status Message: ",
    r"This is an invalid model\. ",
)
_VARYING = (r"\"[^\"]*\"|'[^']*'", r"\([^()]*\)", r"\{[^{}]*\}", r"\S*[\d/]\S*")


def read(raised: Raised) -> Outcome:
    text = raised.text.strip()
    is_refusal = raised.kind == "NotImplementedError" or bool(_LIMITS.search(text))
    place = PLACE.search(text)
    site = f"{place[1].rpartition('/')[2]}:{place[3] or place[4]}" if place else ""
    message = without_paths(f"{raised.kind}: {PLACE.sub(_short_place, text)}")[:_LONGEST_MESSAGE]
    words = PLACE.sub(" ", text)
    for pattern in (*_PREAMBLES, *_VARYING):
        words = re.sub(pattern, " ", words)
    wording = " ".join(["error", *re.findall(r"[A-Za-z_]+", words.strip().split("\n")[0])[:8]])
    hints = {Hint.CORRUPTION} if "bad_alloc" in text else set()
    if "Could not find an implementation for" in text:  # a limit only if it lacks one without optimizers too
        is_refusal, hints = False, {Hint.NO_KERNEL}
    verdict = Verdict.UNSUPPORTED if is_refusal else Verdict.CRASH
    return Outcome(verdict, None, Symptom.RAISED, message, site, wording, frozenset(hints))


def _short_place(place: re.Match[str]) -> str:
    return f"{place[1]}:{place[2]} {place[3] or place[4]} "
