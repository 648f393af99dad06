"""From a place in TVM to the operators, passes and targets that may reach it, as TVM's own source tells."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mutfuzz.backends.monitor import IMPORTED
from mutfuzz.backends.tvm import targets
from mutfuzz.backends.tvm.changes import references
from mutfuzz.backends.tvm.changes.references import OPERATOR, Name, Piece
from mutfuzz.backends.tvm.layout import part_at
from mutfuzz.dialects.onnx.catalog import VERSIONS
from mutfuzz.dialects.torch.catalog import FAMILIES, SPECS
from mutfuzz.model.change import Bearing, Changed, Lead
from mutfuzz.model.graph import family
from mutfuzz.model.reach import FIRED
from mutfuzz.model.verdict import Component
from mutfuzz.support import pycode

_MOST_STEPS = 7  # from a function to an entry of a table
_PER_STEP = 0.6  # of a lead's chance, what is left with each
_RESEMBLES = 0.25  # the chance of a spelling that only resembles an entry's key
_LEAST_STEM = 4  # letters, for a name to resemble one that holds it
_PASS_IN_CPP = re.compile(r'"relax\.transform\.([A-Z]\w+)"')
_OPERATOR_IN_CPP = re.compile(r'"(relax\.(?!op\.|transform\.|attrs\.)[a-z][\w.]*)"|RELAX_REGISTER_\w+\(\s*(\w+)')


class Atlas:
    def __init__(self, package: Path) -> None:
        self._pieces: dict[str, list[Piece]] = {}
        self._readers: dict[Name, list[Piece]] = defaultdict(list)
        self._spellings: dict[str, list[Lead]] = {}
        for path in sorted(package.glob("relax/**/*.py")) + sorted(package.glob("topi/**/*.py")):
            file = path.relative_to(package).as_posix()
            if area := references.area_of(file):
                self._pieces[file] = list(references.pieces(file, pycode.parsed(path.read_bytes(), str(path))))
                for piece in self._pieces[file] if area != OPERATOR else ():
                    for name in piece.mentions:
                        self._readers[name].append(piece)

    def bearing(self, changed: Changed) -> Bearing:
        if not changed.file.endswith(".py"):
            return self._of_native_code(changed)
        pieces = self._pieces.get(changed.file, [])
        own = [piece for piece in pieces if any(line in piece.lines for line in changed.lines)]
        area, part = references.area_of(changed.file) or "", part_at(changed.file)
        leads = self._leads(own, [] if own else [(area, name) for name in changed.function.split(".")])
        if part == Component.PASS or changed.file == "relax/transform/transform.py":
            names = {name for piece in (pieces if part else own) for _, name in piece.defines}
            leads = [Lead(1.0, passes=(name,)) for name in sorted(names) if name[0].isupper()]
        signs = frozenset(f"{IMPORTED}{name}" for piece in own for name in piece.operators)
        return Bearing(_on_its_targets(leads, changed.file), signs, shapes_the_module=part is not None)

    def _of_native_code(self, changed: Changed) -> Bearing:
        """A file that registers a pass is about that pass. Else it is about its operators, or one of them."""
        passes = list(dict.fromkeys(_PASS_IN_CPP.findall(changed.text)))
        operators = {whole or f"relax.{short}" for whole, short in _OPERATOR_IN_CPP.findall(changed.text)}
        named = {name for name in operators if family(name.rpartition(".")[2]) in family(changed.function)}
        names = [*map(references.operator_named, named or operators)]
        names += [("topi", changed.function)] if "/topi/" in changed.file else []
        leads = [Lead(1.0, passes=(name,)) for name in passes] or self._leads([], names)
        signs = [f"{FIRED}{name}" for name in passes] or [f"{IMPORTED}{name}" for name in named or operators]
        return Bearing(_on_its_targets(leads, changed.file), frozenset(signs))

    def spellings(self, operator: str) -> list[Lead]:
        """A converter that builds little else is the likeliest to give just this operator."""
        if operator not in self._spellings:
            leads = self._spellings[operator] = []
            for reader in self._readers[references.operator_named(operator)]:
                built = sum(area == OPERATOR for area, _ in reader.mentions)
                leads += [replace(lead, chance=lead.chance / built**2) for lead in self._leads([reader], [], 3)]
        return self._spellings[operator]

    def _leads(self, pieces: list[Piece], names: Iterable[Name], most_steps: int = _MOST_STEPS) -> list[Lead]:
        """Outward from some pieces and names, to the entries that mention them or mention something that does."""
        front = [*pieces, *(reader for name in names for reader in self._readers[name])]
        seen, chance, best = set(front), 1.0, dict[Lead, float]()
        for _ in range(most_steps):
            for lead in (lead for piece in front if piece.key for lead in _of_an_entry(piece.file, piece.key)):
                which = replace(lead, chance=0)
                best[which] = max(best.get(which, 0), lead.chance * chance)
            readers = (reader for piece in front for name in sorted(piece.defines) for reader in self._readers[name])
            front = [reader for reader in dict.fromkeys(readers) if reader not in seen]
            seen.update(front)
            chance *= _PER_STEP
        return [replace(lead, chance=its_chance) for lead, its_chance in best.items()]


def _on_its_targets(leads: list[Lead], file: str) -> tuple[Lead, ...]:
    """Code in a folder for GPUs, or with a target in its name, is reached on those targets."""
    words = set(re.split(r"[\W_]+", file))
    is_for_threads = bool(words & {"gpu", "dlight"})
    names = [
        name
        for name, target in targets.available().items()
        if not target.is_host and (name in words or (is_for_threads and target.default_schedule))
    ]
    return tuple(replace(lead, target=name) for name in names for lead in leads or [Lead(1.0)]) or tuple(leads)


@functools.cache
def _of_an_entry(file: str, key: str) -> list[Lead]:
    if "/onnx/" in file:
        return [Lead(1.0, f"onnx.{key}", ("onnx", True))] if key in VERSIONS else []
    if "exported_program" in file:
        ways = [("export", False), ("export", True)]
        return [Lead(chance, op, way) for op, chance in _resembling(key.partition(".")[0]) for way in ways]
    if key.startswith("nn."):
        layer = f"nn.{key.rpartition('.')[2]}"
        return [Lead(1.0, layer, ("fx", True))] if layer in SPECS else []
    return [Lead(chance, op, ("fx", True)) for op, chance in _resembling(key) if not op.startswith("nn.")]


def _resembling(name: str) -> Iterator[tuple[str, float]]:
    """The catalog's spellings for an operator of ATen's, or a function's or method's name."""
    stem = family(name)
    words = {family(word) for word in name.split("_")}
    within = [other for other in FAMILIES if other in words or (len(other) >= _LEAST_STEM and other in stem)]
    for spec in (spec for other in ([stem] if stem in FAMILIES else within) for spec in FAMILIES[other]):
        is_exact = spec.op.split(".")[1].lower().replace("_", "") == name.replace("_", "")
        is_exact = is_exact and spec.op.endswith("_") == name.endswith("_")
        yield spec.op, 1.0 if is_exact else _RESEMBLES
