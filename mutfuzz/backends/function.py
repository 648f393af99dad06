"""For a compiler whose result is one Python callable: the executable, and the lines of a script that call it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from mutfuzz.backends.draft import ScriptDraft
from mutfuzz.backends.monitor import Monitor, Step
from mutfuzz.model.calls import Callee
from mutfuzz.model.verdict import LATER, RUNTIME, Component, Symptom

_RUN = Step(RUNTIME, Component.RUNTIME)


@dataclass
class Function:
    start: Callable[[], Callee]  # gives the compiled model as it is before any call
    monitor: Monitor
    runnable = True

    def fresh(self) -> Callee:
        callee = self.start()

        def announced(inputs: Sequence[Tensor]) -> list[Tensor]:
            self.monitor.begin(_RUN)
            return callee.run(inputs)

        return replace(callee, run=announced)

    def run(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self.fresh().run(inputs)


def calls(draft: ScriptDraft, call: Callable[[list[str] | None], str]) -> list[str]:
    """Lines that leave the result to compare in `actual`.

    `call` writes one call: of the model's own inputs, or else of the tensors that it is given expressions for.
    """
    tensors, symptom = draft.prologue.tensors, draft.outcome.symptom
    if symptom == Symptom.INPUT:
        return [
            f"arguments = [{', '.join(tensors)}]",
            "before = [a.clone() for a in arguments]",
            f"actual = {call([f'arguments[{i}]' for i in range(len(tensors))])}",
            "print('actual: the inputs are now', arguments)",
            "torch.testing.assert_close(arguments, before, rtol=0, atol=0, equal_nan=True)",
        ]
    usual = f"actual = {call(None)}"
    if draft.outcome.stage != LATER:
        return [usual]
    if draft.second_case:
        return [usual, *draft.second_case, usual]
    later = call(draft.later)
    return [usual, later] if symptom == Symptom.EARLIER else [usual, later, usual]
