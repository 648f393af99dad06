"""The values of `--schedule`, and how one is cut down.

A value names its origin, such as a seed or a database. Once it is pinned, the trace of each kernel follows, as
`ORIGIN@{"kernel": trace}`. It then needs no search, folder or file.
"""

import json
import os
import random
import re
from collections.abc import Collection, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any

from mutfuzz.backends.tvm import traces
from mutfuzz.backends.tvm.traces import Trace
from mutfuzz.model import own_pass
from mutfuzz.support.errors import MutfuzzError, unknown

DEFAULT, PRIMITIVES, VECTORIZE = "default", "primitives", "vectorize"
LANES = ("2", "4", "8", "16", "scalable")  # that may follow `vectorize:`
DATABASE_FILES = ("database_workload.json", "database_tuning_record.json")
RULES = tuple(f"dlight.{name}" for name in "Matmul GEMV LowBatchGEMV Reduction GeneralReduction Fallback".split())
STAGE = "sch."  # the start of the stage in which a primitive runs
_FUNCTION = "function"  # what an anonymous finding calls a user's
# Primitives that nearly every schedule has, and that only prepare loops for the others.
_TILING = frozenset({"split", "fuse", "reorder", "add_unit_loop", "annotate", "unannotate", "bind"})


class Origin(Enum):
    NONE = auto()
    TUNING = auto()  # one that MetaSchedule could have picked
    DATABASE = auto()
    PRIMITIVES = auto()  # random ones
    FUNCTION = auto()  # a user's
    RULE = auto()  # one of dlight's, alone
    VECTORS = auto()  # every innermost loop that may be is vectorized

    @property
    def is_a_pass(self) -> bool:
        """It is applied as one, and has no trace."""
        return self in (Origin.RULE, Origin.VECTORS)

    @classmethod
    def of(cls, value: str) -> "Origin":
        name = _unpinned(value)
        if name == DEFAULT:
            return cls.NONE
        if seeded := re.fullmatch(r"(random|primitives):[0-9]{1,18}|primitives", name):
            return cls.TUNING if seeded[1] == "random" else cls.PRIMITIVES
        if name in (VECTORIZE, *(f"{VECTORIZE}:{lanes}" for lanes in LANES)):
            return cls.VECTORS
        if own_pass.is_own(name) or name == _FUNCTION:
            return cls.FUNCTION
        return cls.RULE if name in RULES else cls.DATABASE


def draw(rng: random.Random) -> str:
    return f"random:{rng.randrange(1, 10**6)}"


def draw_vectors(rng: random.Random) -> str:
    return f"{VECTORIZE}:{rng.choice([*LANES, 'scalable', 'scalable'])}"


def _unpinned(value: str) -> str:
    return value.partition("@{")[0]


def seed(value: str) -> int:
    """In the range that TVM's generator takes."""
    return int(_unpinned(value).partition(":")[2] or 0) % (2**31 - 2) + 1


def pinned(value: str) -> dict[str, list[Any]] | None:
    """The trace of each kernel. Those of format 2 are lists of TVM's instructions, and not of lines."""
    if value == _unpinned(value):
        return None
    kernels = dict(json.loads(value.removeprefix(f"{_unpinned(value)}@")))
    return {
        name: trace if is_of_format_2(trace) else list(map(traces.checked, trace)) for name, trace in kernels.items()
    }


def is_of_format_2(trace: list[Any]) -> bool:
    return bool(trace) and all(isinstance(step, list) and len(step) == 5 for step in trace)


def _lines(value: str) -> dict[str, Trace]:
    return {name: trace for name, trace in (pinned(value) or {}).items() if not is_of_format_2(trace)}


def pin(value: str, kernels: Mapping[str, Trace]) -> str:
    kept = {name: trace for name, trace in kernels.items() if trace}
    return f"{_unpinned(value)}@{json.dumps(kept, separators=(',', ':'), sort_keys=True)}"


def parse(value: str) -> str:
    try:
        if pinned(value) is not None or Origin.of(value) != Origin.DATABASE:
            return value
    except (ValueError, TypeError) as error:
        raise MutfuzzError(f"--schedule: the traces after {_unpinned(value)!r} are damaged: {error}") from None
    if (word := value.partition(":")[0]) in ("random", PRIMITIVES):
        raise MutfuzzError(f"--schedule: cannot read {value!r}; write a whole number as the seed, such as {word}:1")
    if word == VECTORIZE:
        raise MutfuzzError(f"--schedule: {unknown('number of lanes', value.partition(':')[2], LANES)}")
    if value.endswith(".py"):
        raise MutfuzzError(f"--schedule: {value}: say which function of the file, as in {value}:schedule")
    folder = Path(os.path.expanduser(value))
    if value.startswith("dlight.") and not folder.is_dir():
        raise MutfuzzError(f"--schedule: {unknown('rule', value, RULES)}")
    if not folder.is_dir():
        others = "default, primitives, vectorize, random:SEED, FILE.py:NAME or a tuning's work_dir"
        raise MutfuzzError(f"--schedule: {value} is not a folder; give {others}")
    if missing := [name for name in DATABASE_FILES if not (folder / name).is_file()]:
        raise MutfuzzError(f"--schedule: {value} is not a MetaSchedule database: it has no {missing[0]}")
    return str(folder.resolve())


def length(value: str) -> int:
    """The number of primitives in a pinned schedule."""
    return sum(map(len, _lines(value).values()))


def without(value: str, positions: Collection[int]) -> str:
    """A pinned schedule without some of its primitives."""
    kernels = _lines(value)
    places = [(name, i) for name, trace in kernels.items() for i in range(len(trace))]
    dropped = [place for position, place in enumerate(places) if position in positions]
    return pin(value, {name: traces.without(t, {i for k, i in dropped if k == name}) for name, t in kernels.items()})


def anonymous(value: str, names: Mapping[str, str]) -> str:
    """For the model with other names. A schedule that is pinned no longer names the user's folder or file."""
    if not (kernels := _lines(value)):
        return value
    origin = {Origin.DATABASE: "database", Origin.FUNCTION: _FUNCTION}.get(Origin.of(value), value)
    return pin(origin, {names.get(k, k): [traces.renamed(line, names) for line in t] for k, t in kernels.items()})


def primitives(value: str) -> frozenset[str]:
    """The last of each trace, tiling aside. In a reduced schedule the kernel is right up to that one.

    Those before it only bring the loops into some shape, and differ from seed to seed.
    """
    names = ([name for name in map(traces.primitive, trace) if name not in _TILING] for trace in _lines(value).values())
    return frozenset(of_kernel[-1] for of_kernel in names if of_kernel)


def steps_before(value: str, culprit: str) -> list[str]:
    """The primitives that come before the last call of `culprit` in its trace, in their order and each once."""
    for trace in _lines(value).values():
        names = [traces.primitive(line) for line in trace]
        if calls := [position for position, name in enumerate(names) if name == culprit]:
            return list(dict.fromkeys(names[: calls[-1]]))
    return []
