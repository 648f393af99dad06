"""What the benchmarks share. Each keeps its results in `OUT`, and goes on from there; delete them to start afresh."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mutfuzz.campaign.state import State, Status
from mutfuzz.corpus.ranking import ranked
from mutfuzz.corpus.store import Corpus
from mutfuzz.model.finding import Finding
from mutfuzz.support.errors import MutfuzzError

ROOT = Path(__file__).parents[1]
OUT = ROOT / "benchmarks" / "out"
MUTFUZZ = [sys.executable, "-m", "mutfuzz"]
NETWORKS = ("resnet18", "mobilenet_v3_small", "densenet121")
_LEAST_SECONDS = 30  # that are worth starting the workers for


def timed(*arguments: object) -> tuple[Any, float]:
    """A command's JSON, and how long a user would have waited for it."""
    start = time.monotonic()
    done = subprocess.run([*MUTFUZZ, *map(str, arguments), "--json"], capture_output=True, text=True, check=False)
    if not done.stdout:
        raise SystemExit(f"mutfuzz {' '.join(map(str, arguments))} failed:\n{done.stderr}")
    if "a bug in mutfuzz" in done.stderr:
        print(done.stderr, file=sys.stderr)
    return json.loads(done.stdout), time.monotonic() - start


def kept(path: Path, measure: Callable[..., Any], *arguments: object) -> Any:
    """A result that is measured only if no earlier run has left it in `path`."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())


def append(path: Path, row: object) -> None:
    """For results that come one by one. `rows_of` reads them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps(row), file=file)


def rows_of(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def status_of(folder: Path) -> Status:
    """Empty before the campaign has begun."""
    with contextlib.suppress(MutfuzzError), opened(folder) as state:
        return state.status()
    return Status()


def campaign(folder: Path, minutes: float, *flags: object) -> Status:
    """Start with an empty corpus, which is left in `folder` beside the state, or go on to the end of that time."""
    if (left := 60 * minutes - status_of(folder).seconds) > _LEAST_SECONDS:
        timed("fuzz", "--time", round(left), "--workdir", folder, "--corpus", folder / "corpus", *flags)
    return status_of(folder)


def findings_of(folder: Path) -> list[Finding]:
    return ranked(Corpus(folder / "corpus").findings())


def opened(folder: Path) -> contextlib.closing[State]:
    return contextlib.closing(State(folder, write=False))


def table(columns: list[str], rows: list[list[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (columns, ["---"] * len(columns), *rows))
