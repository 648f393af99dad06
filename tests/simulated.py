"""Workers that cost nothing, to test the coordinator alone."""

import pickle
import random

from mutfuzz.campaign.tasks import Fuzz, Lost, Plan, Task, TaskResult, Tested
from mutfuzz.model.config import SCRIPT_ROUTE, Config
from mutfuzz.model.verdict import Verdict


class SimulatedPool:
    """Tasks and results are pickled, as they would be on their way."""

    def __init__(self, size: int = 2) -> None:
        self.size = size
        self._tasks: list[Task] = []
        self._rng = random.Random()

    def tested(self, plan: Plan, config: Config) -> Tested:
        line = f"line:file.py:{self._rng.randrange(4000)}"
        config = config.but(route=SCRIPT_ROUTE) if plan.on_kernels else config
        return Tested(plan.recipe, config, Verdict.PASS, self._rng.getrandbits(63), 0.1, 3, frozenset([line]))

    def result(self, task: Task) -> TaskResult | Lost:
        plans = task.plans if isinstance(task, Fuzz) else ()
        return TaskResult(tested=[self.tested(plan, config) for plan in plans for config in plan.configs])

    def is_free(self, uses_gpu: bool = False) -> bool:
        return len(self._tasks) < self.size

    def submit(self, task: Task) -> None:
        pickle.dumps(task)
        self._tasks.append(task)

    def collect(self, seconds: float) -> list[tuple[Task, TaskResult | Lost]]:
        tasks, self._tasks = self._tasks, []
        return [(task, pickle.loads(pickle.dumps(self.result(task)))) for task in tasks]

    def close(self) -> None:
        pass
