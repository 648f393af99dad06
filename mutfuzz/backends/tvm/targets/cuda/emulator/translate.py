"""Rewrites TVM's CUDA source as C++ in which every access to memory is checked.

It relies on how TVM prints: one statement on a line, and a block closed at the indentation where it began.
Lines keep their numbers, so the machine can point into the original.
"""

import re
import string
from collections import Counter
from dataclasses import dataclass

from .errors import NotEmulated

ENTRY_PREFIX = "emu_entry_"

_KERNEL = re.compile(r'extern "C" __global__ void (?:__\w+__\([^)]*\) )*(\w+)\(([^()]*)\) \{')
_ALIGNMENT = r"(?:(?:alignas|__align__)\(\d+\) )?"
_ARRAY = re.compile(rf"{_ALIGNMENT}(extern )?(__shared__ )?{_ALIGNMENT}([\w ]+) (\w+)\[(\d*)\];")
# A subscript, a parenthesis, or the `*(type*)` with which a vector is read or written.
_PUNCTUATION = re.compile(r"(\*\([\w ]+\*\)\(|[][()])")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_"
_LACKING = (
    (r"\bwmma::", "tensor cores"),
    (r"\b(asm|__asm__)\b|\bptx_\w+\(", "inline PTX"),
    (r"\b__nv_fp[468]", "floating-point types of 8 bits or fewer"),
    (r"\bcooperative_groups\b|\bnvshmem|\bCUtensorMap\b", "NVIDIA's device libraries"),
)
_LOAD = "emu_get("
_CONSTANT_INDEX = r"\[(?:\(int64_t\))?(\d+)\]"
_INDEX_VARIABLE = re.compile(r" *int(?:64_t)? (\w+) = [^[]*;")
_LONGEST_PLAIN_ARRAY = 256
_UNSURE_SHIFT = re.compile(r" (<<|>>) (?!(?:\(int64_t\))?(?:[12]?\d|3[01])\b)")  # its count may reach the width
_RESTRICTED = re.compile(r"([\w ]+)\* __restrict__ (\w+)")


@dataclass(frozen=True)
class Kernel:
    name: str
    parameters: tuple[str, ...]  # their C types
    lines: range  # indices of its lines in the source, from the signature to the closing brace
    has_doubles: bool


def kernels_in(source: str) -> dict[str, Kernel]:
    lines, kernels = source.split("\n"), {}
    for start, line in enumerate(lines):
        if match := _KERNEL.match(line):
            declarations = match[2].replace(" __restrict__", "").split(", ") if match[2] else []
            types = tuple(declaration.rpartition(" ")[0] for declaration in declarations)
            end = lines.index("}", start) + 1
            has_doubles = any(re.search(r"\bdouble\d?\b", line) for line in lines[start:end])
            kernels[match[1]] = Kernel(match[1], types, range(start, end), has_doubles)
    return kernels


def translate(source: str) -> str:
    """The C++ for `kernel/prelude.h`, with an entry for each kernel that takes arguments as `cuLaunchKernel` does."""
    lines = ["" if line.lstrip().startswith("#include") else line for line in source.split("\n")]
    entries = []
    for kernel in kernels_in(source).values():
        body = slice(kernel.lines.start + 1, kernel.lines.stop - 1)
        text = "\n".join(lines[kernel.lines.start : kernel.lines.stop])
        for pattern, what in _LACKING:
            if re.search(pattern, text):
                raise NotEmulated(f"the emulator lacks {what}")
        lines[kernel.lines.start : body.stop] = _with_forwarded_stores(lines[kernel.lines.start], lines[body])
        plain = _plain_arrays(lines[body])
        statements = enumerate(_without_unused_indices(lines[body]), body.start + 1)
        lines[body] = _with_loop_ends([_statement(line, number, plain) for number, line in statements])
        arguments = ", ".join(f"*({kind}*)emu_arguments[{i}]" for i, kind in enumerate(kernel.parameters))
        entries.append(
            f'extern "C" void {ENTRY_PREFIX}{kernel.name}(void** emu_arguments) {{ {kernel.name}({arguments}); }}'
        )
    return "\n".join([*lines, *entries, ""])


def _plain_arrays(lines: list[str]) -> set[str]:
    """The local arrays that need no checks: each index is a constant in range, and surely written before it is read.

    These are the registers of a real kernel, and about half of all accesses.
    """
    declarations = [array for line in lines if (array := _ARRAY.fullmatch(line.lstrip())) and not array[2]]
    lengths = {array[4]: int(array[5]) for array in declarations if int(array[5]) <= _LONGEST_PLAIN_ARRAY}
    return _written_before_read(lines, lengths)


def _with_forwarded_stores(signature: str, lines: list[str]) -> list[str]:
    """A cell behind a `__restrict__` pointer, which each thread writes before it reads, is never loaded.

    NVIDIA's compiler keeps the thread's own value in a register, so that threads which share the cell do not race.
    """
    kinds = {name: kind.strip() for kind, name in _RESTRICTED.findall(signature)}
    for name in sorted(_written_before_read(lines, dict.fromkeys(kinds, 1))):
        cell, own = rf"\b{name}{_CONSTANT_INDEX}", f"emu_own_{name}"
        signature += f" {kinds[name]} {own};"
        lines = [re.sub(rf"^( *){own} = ", rf"\1{name}[0] = {own} = ", re.sub(cell, own, line)) for line in lines]
    return [signature, *lines]


def _written_before_read(lines: list[str], lengths: dict[str, int]) -> set[str]:
    if not lengths:
        return set()
    use = re.compile(rf"\b({'|'.join(lengths)})\b(?:{_CONSTANT_INDEX})?")
    plain = set(lengths)
    written: list[tuple[int, str, str]] = []  # by the enclosing blocks: the store's indentation, array and index
    for line in lines:
        depth = len(line) - len(line.lstrip())
        while written and written[-1][0] > depth:
            written.pop()
        if _ARRAY.fullmatch(line, depth):
            continue
        for access in reversed(list(use.finditer(line))):  # a store's target comes last in time
            name, index = access.groups()
            is_known = any(store[1:] == (name, index) for store in written)
            is_store = access.start() == depth and line.startswith(" = ", access.end())
            is_address = line.endswith(("&(", "&"), 0, access.start())
            if index is None or int(index) >= lengths[name] or is_address or not (is_known or is_store):
                plain.discard(name)
            elif not is_known:
                written.append((depth, name, index))
    return plain


def _without_unused_indices(lines: list[str]) -> list[str]:
    """TVM names many common subexpressions that it never uses. A GPU's compiler drops them; ours would not."""
    uses = Counter(re.findall(r"\bcse_v\w+", "\n".join(lines)))
    return ["" if (match := _INDEX_VARIABLE.fullmatch(line)) and uses[match[1]] == 1 else line for line in lines]


def _statement(line: str, number: int, plain: set[str]) -> str:
    line = _UNSURE_SHIFT.sub(r" << emu_shift \1 ", line)
    text = line.lstrip()
    indentation = line[: len(line) - len(text)]
    if "[" not in text and "*(" not in text and "volatile" not in text:
        return line
    text = re.sub(r"\bvolatile ", "", text)  # every access is made anyway
    text = re.sub(r"reinterpret_cast<([\w *]+)>(\(&\([\w.]+\)\))", r"((\1)\2)", text)
    if array := _ARRAY.fullmatch(text):
        is_dynamic, is_shared, kind, name, length = array.groups()
        if name in plain:
            return f"{indentation}{kind} {name}[{length}];"
        scope = "EMU_DYNAMIC_SHARED" if is_dynamic else "EMU_SHARED" if is_shared else "EMU_LOCAL"
        return f"{indentation}{kind}* {name} = ({kind}*)emu_array({scope}, sizeof({kind}) * {length or 0}, {number});"
    target, assigns, value = (_with_loads(part, number, plain) for part in text.partition(" = "))
    if assigns and target.startswith(_LOAD) and target.endswith(")"):
        return f"{indentation}emu_put({target.removeprefix(_LOAD)[:-1]}, {value.removesuffix(';')});"
    return indentation + target + assigns + value


def _with_loads(text: str, number: int, plain: set[str]) -> str:
    """Wrap each `array[index]`, `(pointer)[index]` and `*(type*)(pointer)`, unless only its address is taken."""
    done = ""
    opened: list[tuple[int, bool]] = []  # where each unfinished expression starts, and whether it is an access
    last_group = 0
    for piece in _PUNCTUATION.split(text):
        if piece == "[":
            start = len(done.rstrip(_NAME_CHARACTERS))
            opened.append((start, done[start:] not in plain) if start < len(done) else (last_group, True))
        elif piece.endswith("("):
            opened.append((len(done), piece != "("))
        done += piece
        if piece in (")", "]") and opened:
            last_group, is_access = opened.pop()
            if is_access and not done.endswith(("&(", "&"), 0, last_group):
                done = f"{done[:last_group]}{_LOAD}&{done[last_group:]}, {number})"
    return done


def _with_loop_ends(lines: list[str]) -> list[str]:
    """Lanes that skipped part of a loop's body wait for the others at its end, where that can matter."""
    for start, line in enumerate(lines):
        if loop := re.match(r"( *)(for|while) \(.*\{$", line):
            end = lines.index(loop[1] + "}", start)
            exchanges = any("_sync(" in inner or "__activemask" in inner for inner in lines[start:end])
            lines[end] = f"{loop[1]}EMU_LOOP_END({str(exchanges).lower()}) }}"
    return lines
