"""How much a failure matters, and which of two failures of one mistake stands for it."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from mutfuzz.model.config import MODULE_ROUTE, Config
from mutfuzz.model.usage import is_ordinary
from mutfuzz.model.verdict import Hint, Symptom, Verdict

_WRONG_OUTPUTS = (Symptom.VALUES, Symptom.SHAPE, Symptom.DTYPE)
_MAIN_ROUTES = frozenset({"export", "onnx", "onnx-dynamo", MODULE_ROUTE})
_LEGACY_EXPORTERS = frozenset({"onnx", "torchscript"})  # PyTorch has deprecated them, though not the ONNX format


class Severity(StrEnum):
    """The worst comes first."""

    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


@dataclass(frozen=True)
class Exposure:
    """Who meets a failure, and how it shows."""

    verdict: Verdict
    symptom: Symptom
    hints: Collection[str]
    config: Config
    is_for_a_gpu: bool
    routes: Collection[str]
    families: Collection[str]  # of the operators that it needs
    traits: frozenset[str]  # the arguments, dtypes and shapes that it needs

    @property
    def severity(self) -> Severity:
        is_common = self._has_default_settings and is_ordinary(self.families, self.traits)
        if self._is_silent:
            return Severity.HIGH if is_common and self._is_on_a_main_route else Severity.MEDIUM
        is_fatal = self.symptom == Symptom.DIED or Hint.CORRUPTION in self.hints
        return Severity.MEDIUM if is_common or is_fatal else Severity.LOW

    @property
    def _is_silent(self) -> bool:
        """What an emulator sees in a kernel, a real device lets pass."""
        is_wrong = self.symptom in _WRONG_OUTPUTS or self.symptom.is_damage or self.symptom.is_effect
        return is_wrong or Hint.WATCHED in self.hints

    @property
    def _has_default_settings(self) -> bool:
        is_unfused_for_a_gpu = self.is_for_a_gpu and self.config.opt == 0  # users get it fused unasked
        return self.config.is_stock and not is_unfused_for_a_gpu

    @property
    def _is_on_a_main_route(self) -> bool:
        legacy = _LEGACY_EXPORTERS if self.verdict == Verdict.EXPORTER_BUG else frozenset()
        return not (_MAIN_ROUTES - legacy).isdisjoint(self.routes)


class Standing(NamedTuple):
    """Of two failures of one mistake, the one with the lesser standing is kept: the worse, and then the smaller."""

    is_noticed: bool  # it raises or hangs, where a wrong result goes unseen
    severity: int
    operators: float

    @classmethod
    def of(cls, verdict: Verdict, severity: Severity, operators: float) -> "Standing":
        return cls(verdict in (Verdict.CRASH, Verdict.TIMEOUT), severity.rank, operators)

    def is_worse_than(self, other: "Standing") -> bool:
        return (self.is_noticed, self.severity) < (other.is_noticed, other.severity)
