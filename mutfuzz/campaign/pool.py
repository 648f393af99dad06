"""Where tasks run. The local pool needs no server; `cluster` offers the same on Dask."""

from multiprocessing.connection import wait
from typing import Protocol

from mutfuzz.campaign.tasks import Lost, Setup, Task, TaskResult
from mutfuzz.campaign.worker import Slot
from mutfuzz.runner.machine import visible_gpus


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    def is_free(self, uses_gpu: bool = False) -> bool:
        """Whether a task could start now."""

    def submit(self, task: Task) -> None: ...

    def collect(self, seconds: float) -> list[tuple[Task, TaskResult | Lost]]:
        """The tasks that ended within `seconds`, also by missing their deadline."""

    def close(self) -> None: ...


class LocalPool:
    def __init__(self, setup: Setup, jobs: int) -> None:
        gpus = visible_gpus()
        self.size = jobs
        self._slots = [
            Slot(setup, {"CUDA_VISIBLE_DEVICES": gpus[i % len(gpus)]} if gpus else None) for i in range(jobs)
        ]
        self._busy: dict[Slot, Task] = {}

    def is_free(self, uses_gpu: bool = False) -> bool:
        return len(self._busy) < self.size

    def submit(self, task: Task) -> None:
        slot = next(slot for slot in self._slots if slot not in self._busy)
        self._busy[slot] = task
        slot.submit(task)

    def collect(self, seconds: float) -> list[tuple[Task, TaskResult | Lost]]:
        wait([slot.connection for slot in self._busy], seconds)
        return [(self._busy.pop(slot), result) for slot in list(self._busy) if (result := slot.poll())]

    def close(self) -> None:
        for slot in self._slots:
            slot.close()
