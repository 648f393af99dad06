"""What one kind of test has lately paid, so that it gets more or less time than it would by itself."""

from dataclasses import dataclass

_PRIOR_SECONDS = 30.0  # in which it is taken to have found as much as the rest
_HALF_LIFE_SECONDS = 300.0  # of its own time, after which a finding counts half


@dataclass
class Returns:
    reward: float = 0.0
    seconds: float = 0.0

    def add(self, reward: float, seconds: float) -> None:
        kept = 0.5 ** (seconds / _HALF_LIFE_SECONDS)
        self.reward, self.seconds = self.reward * kept + reward, self.seconds * kept + seconds

    def against(self, usual_rate: float) -> float:
        """Its reward for a second, as a multiple of that of other tests."""
        return (self.reward / usual_rate + _PRIOR_SECONDS) / (self.seconds + _PRIOR_SECONDS)
