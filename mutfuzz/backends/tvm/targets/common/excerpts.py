"""Launchers as the paragraphs of a repro script."""

import ast
import re
from pathlib import Path

_HERE = Path(__file__).parent
LAUNCHING, BRIDGE, GUESTS = (_HERE / f"{name}.py" for name in ("launching", "bridge", "guests"))


def excerpt(path: Path) -> str:
    """A module without its docstring and imports. The text of a file that it reads from beside it is written out."""
    text = path.read_text(encoding="utf-8")
    last_import = [node for node in ast.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)][-1]
    body = "\n".join(text.splitlines()[last_import.end_lineno :]).strip()

    def written_out(reading: re.Match[str]) -> str:
        return f'"""\n{path.with_name(reading[1]).read_text(encoding="utf-8")}"""'

    return re.sub(r'Path\(__file__\)\.with_name\("(.+?)"\)\.read_text\(.*\)', written_out, body)
