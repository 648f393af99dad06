"""How much of a campaign goes to random schedule primitives on single kernels."""

from dataclasses import dataclass, field
from typing import Self

from mutfuzz.backends import registry
from mutfuzz.campaign.returns import Returns
from mutfuzz.campaign.settings import Settings
from mutfuzz.model.config import Config

SCHEDULES = 20  # for the kernels of one mutant
LEVELS = (0, 2, 2, 2)  # fused kernels have more blocks to go wrong between
SYMBOLIC_SHARE = 0.12
QUICK_ROUTES = ("onnx", "fx", "export")
_USUAL, _LEAST, _MOST = 0.15, 0.03, 0.4


@dataclass
class KernelShare:
    backend: str = ""  # empty if there are no such tests
    fixed: float | None = None  # where the user's `--schedule` decides it
    returns: Returns = field(default_factory=Returns)
    _own: float = 0.0  # seconds of this run
    _total: float = 0.0

    @classmethod
    def of(cls, settings: Settings, *, is_narrowed: bool) -> Self:
        """Who names seeds, operators, routes, a pipeline or only other targets gets such tests only by asking."""
        choice = settings.choice
        backend = next((each for each in map(registry.named, choice.backends) if each.has_own_language), None)
        if backend is None or settings.is_focused:
            return cls()
        asked = [backend.schedules.has_random_primitives(Config(schedule=value)) for value in choice["schedule"]]
        if any(asked):
            return cls(backend.name, sum(asked) / len(asked))
        is_narrowed |= bool(choice.targets) and not any(target.is_host for target in choice.targets)
        return cls() if is_narrowed else cls(backend.name, None if settings.guided else _USUAL)

    @property
    def is_all(self) -> bool:
        return self.fixed == 1

    def share(self, usual_rate: float) -> float:
        """`usual_rate` is the reward of a second of other tests."""
        return self.fixed or min(_MOST, max(_LEAST, _USUAL * self.returns.against(usual_rate)))

    def is_due(self, usual_rate: float) -> bool:
        return bool(self.backend) and (self.is_all or self._own < self.share(usual_rate) * self._total)

    def spend(self, seconds: float, *, is_its_own: bool) -> None:
        self._total += seconds
        if is_its_own:
            self._own += seconds
