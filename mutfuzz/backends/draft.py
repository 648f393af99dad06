"""What a backend needs to know to write its part of a repro script."""

from dataclasses import dataclass

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.base import Prologue
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model
from mutfuzz.model.verdict import Outcome
from mutfuzz.routes import script as route_script


@dataclass(frozen=True)
class Needless:
    """What a script leaves out, since its failure does not depend on it."""

    values: bool = False
    steps: frozenset[str] = frozenset()  # that leave this module as it is


@dataclass(frozen=True)
class ScriptDraft:
    model: Model
    config: Config
    outcome: Outcome
    prologue: Prologue
    axes: Axes
    used: tuple[int, ...]  # positions of the inputs that the exporter kept
    later: list[str]  # for a failure in a later call: an expression for each input of the second
    second_case: list[str]  # if the result of that call is wrong: lines that set the inputs and `expected` anew
    needless: Needless

    @property
    def graph(self) -> str:
        """An expression for the exported graph."""
        return route_script.GRAPHS[self.config.frontend]
