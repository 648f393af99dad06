"""What TVM's exceptions mean. The rules are tested on real ones in `tests/fixtures`."""

import re
from pathlib import PurePath

from mutfuzz.backends.tvm import targets
from mutfuzz.model.verdict import Hint, Outcome, Symptom, Verdict
from mutfuzz.support.errors import without_paths
from mutfuzz.support.raised import Frame, Raised

# The first rule that matches an exception's type and message decides; with none, it is a crash.
# The targets' own rules come before these.
_VERDICTS = (
    # An internal assertion is never a refusal, whatever it says.
    (r"^InternalError|Check failed", Verdict.CRASH),
    # TVM accepted the model and lost its way later.
    (r"CodeGenVM cannot", Verdict.CRASH),
    # Python's own complaints, which only sound like refusals.
    (r"^TypeError: unsupported operand|object does not support|not supported between instances", Verdict.CRASH),
    (r"^(KeyError|IndexError|AttributeError|NameError|ZeroDivisionError)", Verdict.CRASH),
    (r"^(NotImplementedError|OpNotImplemented|OpAttributeUnImplemented|OpAttributeInvalid)", Verdict.UNSUPPORTED),
    (r"(?i)un-?supported|not (\w+ ){0,2}(support|implemented)|n't (\w+ )?support", Verdict.UNSUPPORTED),
    # "Only" and "currently" make a refusal only in a sentence about support.
    (r"(?i)\bonly (\w+ )?supports?\b|\bsupport(s|ed) only\b|\bonly\b[^.]{0,80}\bsupported\b", Verdict.UNSUPPORTED),
    # Stated limits of one converter.
    (r"cannot handle ShapeExpr|must be (a )?constant|requires a compile-time", Verdict.UNSUPPORTED),
    (r"expects \dD (or \dD )?inputs|runtime value of symbolic dimension is unknown", Verdict.UNSUPPORTED),
    (r"only statically known unit-size axes|requires a statically known", Verdict.UNSUPPORTED),
)
_HINTS = {
    Hint.CORRUPTION: "bad_alloc|length_error|basic_string|UnicodeDecode",
    Hint.NO_KERNEL: "CodeGenVM",
    Hint.VAGUE: "CodeGenVM",
    Hint.OF_A_WHOLE_PASS: "Pass should not (rewrite|delete)",
}
# What varies between the messages of one error.
_VARYING = (
    r"0x[0-9a-f]+",
    r"\b(?:relax|R|T|tirx|aten)\.[\w.]+",
    r"\b[a-z_]+(?=\.[A-Z])",  # the variable in a failed check
    r"\b(?:b?float|u?int)\d*\b|\bbool\b",
    r"\"[^\"]*\"|'[^']*'|`[^`]*`",
    r"\b\w*\d\w*\b",
    r"\b[A-Z]+\b",  # layouts
)
_CONVERTERS = "/relax/frontend/(torch|onnx)/|/legalize_ops/"
_DISPATCHERS = "_convert_operator|_construct_nodes|_convert_subgraph"  # every ONNX operator passes through these
_OWN_FILES = "/relax/transform/|/dlight/|/codegen_[^/]*$"
_PYTHONS_OWN = "TypeError ValueError KeyError IndexError AttributeError".split()
_LONGEST_MESSAGE = 600
# Some checks print an operator's whole registry entry where they mean its name.
_OPERATOR_RECORD = r'(?s)ir\.Op\(span=.*?name="([\w.]+)".*?support_level=\d+\)'


def read(raised: Raised) -> Outcome:
    text = raised.text.strip().rpartition("\nError message: ")[2]  # a schedule's error prints the whole kernel first
    text = text.partition("\n// func_name")[0]  # and a failed launch, afterwards
    of_targets = [target.errors for target in targets.available().values()]
    for noise in (pattern for rules in of_targets for pattern in rules.noise):
        text = re.sub(noise, "", text)
    message = without_paths(f"{raised.kind}: {re.sub(_OPERATOR_RECORD, lambda match: match[1], text)}")
    message = message[:_LONGEST_MESSAGE]
    verdict_rules = [*(rule for rules in of_targets for rule in rules.verdicts), *_VERDICTS]
    verdict = next((verdict for rule, verdict in verdict_rules if re.search(rule, message)), Verdict.CRASH)
    is_of_a_launcher = bool(raised.frames) and "/backends/tvm/targets/" in raised.frames[-1].file
    if is_of_a_launcher and raised.kind in _PYTHONS_OWN:
        verdict = Verdict.INCONCLUSIVE  # that is mutfuzz's code, and not TVM's
    elif raised.kind == "AssertionError" and raised.frames and "/frontend/" not in raised.frames[-1].file:
        verdict = Verdict.CRASH  # only the importers state their limits with `assert`
    hint_rules = [*(rule for rules in of_targets for rule in rules.hints.items()), *_HINTS.items()]
    hints = {hint for hint, pattern in hint_rules if re.search(pattern, message)}
    is_the_devices = bool(hints & {Hint.WATCHED, Hint.INVALID_SOURCE})
    site, is_own = ("", False) if is_the_devices else _site(raised.frames)
    wording = _refusal(message) if Hint.INVALID_SOURCE in hints else _wording(message)
    if is_own:
        hints.add(Hint.OWN_SITE)
    if is_own and re.search(_CONVERTERS, raised.frames[-1].file):
        hints.add(Hint.OWN_LINE)
    if not text:
        hints.add(Hint.SILENT)
        code = raised.frames[-1].code if raised.frames else ""
        message, wording = f"{message}{code}", " ".join([wording, *re.findall(r"\w+", code)])
    lacking = re.search(r"(?:Unresolved|[Uu]nknown) (?:call|intrinsic)\W+([\w.]+)", message)
    lacks = lacking[1] if lacking else ""
    return Outcome(verdict, None, Symptom.RAISED, message, site, wording, frozenset(hints), lacks)


def _wording(message: str) -> str:
    line = re.sub(r" with the following errors:\s*", " ", message.strip()).split("\n")[0]
    text = re.sub(r"attribute '(\w+)'", r"attribute \1", line)
    for pattern in _VARYING:
        text = re.sub(pattern, " ", text)
    return " ".join(re.findall(r"[A-Za-z_]+", text)[:9])


def _refusal(message: str) -> str:
    """What a device's compiler says. A type or a function that it names is the mistake, and a variable is not."""
    line = re.sub(r"\b[iu](8|16)\b", "narrow integer", message.split("\n")[0])
    return " ".join(re.findall(r"[A-Za-z]+", re.sub(r"\b\w+_\w*|\b\d[\w.+-]*", " ", line))[:24])


def _site(frames: tuple[Frame, ...]) -> tuple[str, bool]:
    """The converter or legalizer that was at work, else the innermost place; and whether the error is its own."""
    converters = [f for f in frames if re.search(_CONVERTERS, f.file) and not f.function.split(".")[-1].startswith("<")]
    if converters:
        file, function = PurePath(converters[-1].file).name, converters[-1].function.split(".<")[0]
        return f"{file}:{function}", not re.search(_DISPATCHERS, function)
    if not frames:
        return "", False
    innermost = ([frame for frame in frames if frame.file.endswith((".cc", ".h"))] or list(frames))[-1]
    return PurePath(innermost.file).name, bool(re.search(_OWN_FILES, innermost.file))
