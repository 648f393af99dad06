"""What one kind of test has lately paid, so that it gets more or less time than it would by itself."""

from dataclasses import dataclass

_PRIOR_REWARD = 10.0  # that it is taken to have had at the usual rate, so that a few findings say little
_HALF_LIFE_SECONDS = 180.0  # of its own time, after which a finding counts half


@dataclass
class Returns:
    reward: float = 0.0
    seconds: float = 0.0

    def add(self, reward: float, seconds: float) -> None:
        kept = 0.5 ** (seconds / _HALF_LIFE_SECONDS)
        self.reward, self.seconds = self.reward * kept + reward, self.seconds * kept + seconds

    def against(self, usual_rate: float) -> float:
        """Its reward for a second, as a multiple of that of other tests."""
        return (self.reward + _PRIOR_REWARD) / (usual_rate * self.seconds + _PRIOR_REWARD)
