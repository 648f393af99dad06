"""Naming the functions that the sandbox runs, from a process that does not import them.

Their modules import PyTorch, which takes seconds that a command or a coordinator need not spend. The type checker
is shown the real module, so `sandbox.call(jobs.validate, configs)` is checked like any other call.
"""

from types import SimpleNamespace
from typing import TYPE_CHECKING


class Unimported:
    """Stands for a module. Each attribute has the `__module__` and `__name__` of the function that it stands for."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> SimpleNamespace:
        return SimpleNamespace(__module__=self._module, __name__=name)


if TYPE_CHECKING:
    from mutfuzz.runner import jobs as jobs
else:
    jobs = Unimported("mutfuzz.runner.jobs")
