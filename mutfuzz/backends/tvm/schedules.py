"""The values of `--schedule`, and how one is cut down.

A value names its origin: a seed or a database. Once it is pinned, the trace of each kernel follows, as
`ORIGIN@{"kernel": trace}`. It then needs neither the search nor the folder.
"""

import json
import os
import random
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from mutfuzz.backends.tvm import traces
from mutfuzz.backends.tvm.traces import Instruction, Trace
from mutfuzz.support.errors import MutfuzzError

DEFAULT = "default"
DATABASE_FILES = ("database_workload.json", "database_tuning_record.json")
# Primitives that nearly every schedule has, and that only prepare loops for the others.
_TILING = frozenset({"Split", "Fuse", "Reorder", "AddUnitLoop", "Annotate", "Unannotate", "Bind"})


def draw(rng: random.Random) -> str:
    return f"random:{rng.randrange(1, 10**6)}"


def origin(value: str) -> str:
    return value.partition("@{")[0]


def seed(value: str) -> int | None:
    """In the range that TVM's generator takes; none for a database."""
    match = re.fullmatch(r"random:([0-9]{1,18})", origin(value))
    return int(match[1]) % (2**31 - 2) + 1 if match else None


def pinned(value: str) -> dict[str, Trace] | None:
    if value == origin(value):
        return None
    kernels = json.loads(value.removeprefix(f"{origin(value)}@"))
    return {name: [Instruction(*step) for step in trace] for name, trace in kernels.items()}


def is_database(value: str) -> bool:
    """Whether its traces are still to be read from a folder."""
    return origin(value) != DEFAULT and not seed(value) and pinned(value) is None


def pin(value: str, kernels: Mapping[str, Trace]) -> str:
    kept = {name: trace for name, trace in kernels.items() if trace}
    return f"{origin(value)}@{json.dumps(kept, separators=(',', ':'), sort_keys=True)}"


def parse(value: str) -> str:
    try:
        if pinned(value) is not None or value == DEFAULT or seed(value):
            return value
    except (ValueError, TypeError) as error:
        raise MutfuzzError(f"--schedule: the traces after {origin(value)!r} are damaged: {error}") from None
    if value.startswith("random:") or value == "random":
        raise MutfuzzError(f"--schedule: cannot read {value!r}; write a whole number as the seed, such as random:1")
    folder = Path(os.path.expanduser(value))
    if not folder.is_dir():
        raise MutfuzzError(f"--schedule: {value} is not a folder; give default, random:SEED or a tuning's work_dir")
    if missing := [name for name in DATABASE_FILES if not (folder / name).is_file()]:
        raise MutfuzzError(f"--schedule: {value} is not a MetaSchedule database: it has no {missing[0]}")
    return str(folder.resolve())


def _transformations(kernels: Mapping[str, Trace]) -> list[tuple[str, int]]:
    return [(name, i) for name, trace in kernels.items() for i, step in enumerate(trace) if step.transforms]


def length(value: str) -> int:
    """The number of transformations in a pinned schedule."""
    return len(_transformations(pinned(value) or {}))


def without(value: str, positions: Collection[int]) -> str:
    """A pinned schedule without some of its transformations."""
    kernels = pinned(value) or {}
    dropped = [place for i, place in enumerate(_transformations(kernels)) if i in positions]
    rest = {name: traces.without(trace, {i for k, i in dropped if k == name}) for name, trace in kernels.items()}
    return pin(value, rest)


def primitives(value: str) -> frozenset[str]:
    """The last of each trace, tiling aside. In a reduced schedule the kernel is right up to that one.

    Those before it only bring the loops into some shape, and differ from seed to seed.
    """
    kinds = (
        [s.kind for s in trace if s.transforms and s.kind not in _TILING] for trace in (pinned(value) or {}).values()
    )
    return frozenset(of_kernel[-1] for of_kernel in kinds if of_kernel)
