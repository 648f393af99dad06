"""The abilities of a backend that has schedules, or a language of its own. `base` has all others."""

import random
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from mutfuzz.backends.monitor import Monitor
from mutfuzz.model.config import Config
from mutfuzz.model.evidence import Blame
from mutfuzz.model.graph import Model
from mutfuzz.model.steering import Steering
from mutfuzz.model.verdict import Outcome

if TYPE_CHECKING:
    from mutfuzz.routes.exported import Exported


@runtime_checkable
class Schedules(Protocol):
    """`space`, if `OPTIONS` has a `schedule`."""

    def is_discarded(self, config: Config, outcome: Outcome) -> bool:
        """Whether a search for schedules would drop a candidate that fails so."""

    def trace_length(self, config: Config) -> int:
        """The primitives in a schedule that `Tuning.pinned` has written out."""

    def cut_trace(self, config: Config, positions: range) -> Config:
        """The configuration without the primitives at these positions."""

    def primitives(self, config: Config) -> frozenset[str]:
        """The names of the primitives in the schedule that may tell one defect from another."""

    def steps_before(self, config: Config, culprit: str) -> list[str]:
        """The names of the primitives that prepare the loops for `culprit`, in their order and each once."""

    def anonymous(self, config: Config, names: Mapping[str, str]) -> Config:
        """The configuration for a model with these new names, and with no path of the user's if it can do without."""

    def has_random_primitives(self, config: Config) -> bool: ...

    def with_random_primitives(self, config: Config, rng: random.Random) -> Config:
        """The configuration with a new seed for them, unless the user has named one."""


@runtime_checkable
class Tuning(Protocol):
    """`compiler`, if `space` has `Schedules`."""

    def pinned(self, exported: "Exported", config: Config, monitor: Monitor, steering: Steering | None) -> Config:
        """A tuned configuration, with the traces that this model's kernels get written out in it."""


@runtime_checkable
class ScheduleExaminer(Protocol):
    """`blame`, if `space` has `Schedules`."""

    def examine_schedule(self, exported: "Exported", config: Config, outcome: Outcome) -> Blame | None:
        """The primitive, or else the later step, at which a scheduled kernel goes wrong, if that can be seen."""


class Restating(Protocol):
    """`restating`, if the backend has a language of its own, which `About.own_routes` take."""

    def kernels(self, exported: "Exported", config: Config, seed: int) -> list[tuple[Model, Config]]:
        """The model's small kernels, each alone and with small integers for its data."""

    def restatements(self, exported: "Exported", config: Config, blame: Blame) -> list[tuple[Model, Config]]:
        """Tests in that language which may show the same failure, the plainest first."""
