"""What a compiler's exception means. The rules are tested on real messages in `tests/fixtures`."""

import re
import traceback
from pathlib import PurePath

from mutfuzz.errors import without_paths
from mutfuzz.verdict import Verdict

# The first rule that matches an exception's type and message decides; with none, it is a crash.
_RULES = (
    # The device is full, which says nothing about the compiler.
    (r"cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|CUDA:? (error: )?out of memory", Verdict.INCONCLUSIVE),
    # Device code for another GPU.
    (r"NO_BINARY_FOR_GPU|no kernel image", Verdict.NOT_RUN),
    # TVM accepted the model and lost its way later, whatever the wording suggests.
    (r"CodeGenVM cannot|NVRTC|Compilation error|launch size beyond", Verdict.CRASH),
    # Python's own complaints, which only sound like refusals.
    (r"^TypeError: unsupported operand|object does not support|not supported between instances", Verdict.CRASH),
    (r"^(NotImplementedError|OpNotImplemented|OpAttributeUnImplemented|OpAttributeInvalid)", Verdict.UNSUPPORTED),
    (r"(?i)un-?supported|not (\w+ ){0,2}(support|implemented)|n't (\w+ )?support", Verdict.UNSUPPORTED),
    (
        r"(?i)only (\w+ )?supports?|supports? only|only\b[^.]{0,80}\b(supported|allowed|accepted|can be)",
        Verdict.UNSUPPORTED,
    ),
    # Stated limits of one converter.
    (r"cannot handle ShapeExpr|must be (a )?constant|(?i:currently|for now)\b", Verdict.UNSUPPORTED),
    (r"expects \dD (or \dD )?inputs|runtime value of symbolic dimension is unknown", Verdict.UNSUPPORTED),
)
_LONGEST_MESSAGE = 600
# Some checks print an operator's whole registry entry where they mean its name.
_OPERATOR_RECORD = r'(?s)ir\.Op\(span=.*?name="([\w.]+)".*?support_level=\d+\)'


def classify(message: str) -> Verdict:
    return next((verdict for rule, verdict in _RULES if re.search(rule, message)), Verdict.CRASH)


def message_of(kind: str, text: str) -> str:
    """An exception's type and text as they are stored."""
    text = text.strip().rpartition("\nError message: ")[2]  # a schedule's error prints the whole kernel first
    text = re.sub(_OPERATOR_RECORD, r"\1", text)
    return without_paths(f"{kind}: {text}")[:_LONGEST_MESSAGE]


def site_of(error: BaseException) -> str:
    """The converter or legalizer that was at work, else the innermost place in the compiler."""
    frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    converters = [
        code
        for code in frames
        if re.search("/relax/frontend/(torch|onnx)/|/legalize_ops/", code.co_filename) and code.co_name[0] != "<"
    ]
    native = [code for code in frames if code.co_filename.endswith((".cc", ".h"))]
    if converters:
        code = converters[-1]  # a frame that was rebuilt after crossing C++ has no qualified name
        name = code.co_name if code.co_qualname == "<module>" else code.co_qualname.split(".<")[0]
        return f"{PurePath(code.co_filename).name}:{name}"
    return PurePath((native or frames)[-1].co_filename).name if frames else ""
