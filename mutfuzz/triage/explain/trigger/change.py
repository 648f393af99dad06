"""One way to take a condition away from a failing case."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from torch import Tensor

from mutfuzz.dialects.any import dialect_of, evaluate
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model, Node, Ref, Values, leaves
from mutfuzz.model.verdict import Symptom

_ORDINALS = ("first", "second", "third", "fourth", "fifth")


class About(Enum):
    MODEL = auto()  # an argument, or the data
    SETTING = auto()  # an option that a title has to name
    PLACE = auto()  # an operator, its index, the target or a pass, which a title names anyway


@dataclass(frozen=True)
class Change:
    """Of the changes with one `topic`, the first that succeeds settles it. So the narrowest condition comes first."""

    topic: str
    text: str  # such as "in float32"
    condition: str  # such as "dtype is float16"
    edit: Callable[[Model], Model] = lambda model: model
    config: Config | None = None  # if that is what changes
    about: About = About.MODEL
    traits: frozenset[str] = frozenset()  # the condition as `facts` about an operator, by which a campaign masks
    unless: frozenset[str] = frozenset()  # topics whose condition would explain this one's too


@dataclass(frozen=True)
class Case:
    """A failing model, with words for its parts."""

    model: Model
    config: Config
    symptom: Symptom

    @cached_property
    def values(self) -> Values:
        return evaluate(self.model)

    @property
    def operators(self) -> list[Node]:
        """Those that no other could replace, if there are any."""
        return [node for node in self.model.operators if not node.stand_in] or self.model.operators

    @property
    def given(self) -> dict[str, Tensor]:
        """The inputs and constants."""
        return self.model.inputs | self.model.constants

    def argument(self, node: Node, key: int | str) -> str:
        """Words for an argument, by its position or keyword."""
        names = dialect_of(self.model).argument_names(node)
        if isinstance(key, str) or key < len(names):
            name = f"`{key if isinstance(key, str) else names[key]}`"
        else:
            name = f"the {_ORDINALS[key]} argument" if key < len(_ORDINALS) else f"argument {key + 1}"
        return f"{name} of `{node.label}`" if len(self.operators) > 1 else name

    def tensor(self, name: str) -> str:
        """Words for an input or a constant: what it is to the first operator that reads it."""
        for node in self.operators:
            for key, value in (*enumerate(node.args), *node.kwargs.items()):
                if Ref(name) in leaves(value) and len(set(node.operands)) > 1:
                    return self.argument(node, key)  # type: ignore[arg-type]
        return "the input" if len(self.given) == 1 else "an input" if name in self.model.inputs else "a constant"
