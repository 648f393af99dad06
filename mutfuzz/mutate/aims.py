"""`--op`: from the name of an operator to its spellings in the catalogs, and to recipes that bring it in."""

import difflib
import random
from dataclasses import dataclass, replace

from mutfuzz.dialects.onnx.catalog import VERSIONS
from mutfuzz.dialects.onnx.catalog.kin import KIN
from mutfuzz.dialects.torch.catalog import FAMILIES, SPECS
from mutfuzz.model.graph import family
from mutfuzz.mutate.recipe import NATIVE_PATTERNS, PATTERNS, Recipe, RecipeStep
from mutfuzz.support.errors import MutfuzzError

_PATTERN_SHARE = 0.35
_PREFIXES = {
    "torch.nn.functional.": "F.",
    "nn.functional.": "F.",
    "torch.nn.": "nn.",
    "torch.Tensor.": "Tensor.",
    "torch.ops.": "",
}


@dataclass(frozen=True)
class Aim:
    """Spellings, as in `Node.op`. Where a dialect lacks the name, `kin` has the operators that do the same."""

    name: str
    torch: tuple[str, ...]
    onnx: tuple[str, ...]

    @property
    def kin(self) -> "Aim":
        families = {family(op.split(".")[1]) for op in self.torch}
        families |= {name for name, operators in KIN.items() if {f"onnx.{o}" for o in operators} & set(self.onnx)}
        torch = [spec.op for name in sorted(families) for spec in FAMILIES.get(name, ())]
        onnx = [f"onnx.{operator}" for name in sorted(families) for operator in KIN.get(name, ())]
        return Aim(self.name, self.torch or _once(torch), self.onnx or _once(onnx))


def _once(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _folded(label: str) -> str:
    return label.lower().replace("_", "")


def aim_at(name: str) -> Aim:
    """A name with its namespace is that one spelling. Any other is all of them, as far as its case allows."""
    text = name.strip().replace("::", ".")
    text = next((new + text.removeprefix(old) for old, new in _PREFIXES.items() if text.startswith(old)), text)
    if text in SPECS:
        return Aim(name, (text,), ())
    space, label = text.split(".")[:2] if "." in text else ("", text)
    onnx = [f"onnx.{op}" for op in VERSIONS if _folded(op) == _folded(label)] if space in ("", "onnx") else []
    torch = [op for op in SPECS if _folded(op.split(".")[1]) == _folded(label)] if space != "onnx" else []
    if onnx and label in VERSIONS:  # `Add` is ONNX's alone, and `Softmax` is also a layer
        torch = [op for op in torch if op == f"nn.{label}"]
    elif not torch and space != "onnx" and not any(map(str.isdigit, label)):
        torch = [spec.op for spec in FAMILIES.get(family(label), ())]
    if not (torch or onnx):
        raise MutfuzzError(f"--op: unknown operator {name!r}{_suggestions(label)}")
    return Aim(name, _once(torch), _once(onnx))


def aimed(recipe: Recipe, op: str, rng: random.Random) -> Recipe:
    """The operator comes in first, or now and then after the recipe's pattern. Later steps never take it out."""
    head, *rest = recipe.steps
    is_call = head.mutation in NATIVE_PATTERNS
    before = [head] if head.mutation in PATTERNS and rng.random() < _PATTERN_SHARE else []
    after = rest if is_call or head.mutation in PATTERNS else rest[:1] + [head] * rng.randint(0, 1)
    how = "operator" if is_call else rng.choice(["insert", "insert", "replace", "replace", "branch"])
    return replace(recipe, steps=(*before, RecipeStep(how, rng.getrandbits(31), op), *after), aim=op)


def _suggestions(label: str) -> str:
    names = {name.lower(): name for name in (*(op.split(".")[1] for op in SPECS), *VERSIONS)}
    nearest = difflib.get_close_matches(label.lower(), names, 3) or difflib.get_close_matches(
        label.lower(), names, 1, 0
    )
    return f"; did you mean {' or '.join(repr(names[name]) for name in nearest)}?"
