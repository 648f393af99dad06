"""Text that stays text in GitHub's Markdown."""

import re

from mutfuzz.support.errors import without_paths

_CODE_SPAN = r"""(`[\w(-](?:[\w =(),.\[\]'"*+/:!%-]|[<>](?=[ =]))*`)"""


def fenced(text: str, language: str = "text") -> str:
    """A code block that nothing in `text` can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def inline(text: object, keep: str = "`") -> str:
    """Text on one line that links nowhere and mentions nobody. Code spans around plain code survive."""
    pieces = re.split(_CODE_SPAN, " ".join(without_paths(str(text)).split()))
    special = re.escape("".join(c for c in "\\*[]<>|~&`" if c not in keep or c == "`"))
    escaped = (piece if i % 2 else re.sub(f"([{special}])", r"\\\1", piece) for i, piece in enumerate(pieces))
    return unmention("".join(escaped).replace("](", "]\\("))


def unmention(text: str) -> str:
    return re.sub(r"([@#])(?=\w)", "\\1\u200b", text)
