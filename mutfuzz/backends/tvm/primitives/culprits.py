"""Which primitive or TIR pass makes a kernel's loops wrong, found by interpreting them after each."""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import Any

import tvm
from torch import Tensor

from mutfuzz.backends.tvm.primitives import recording
from mutfuzz.backends.tvm.traces import Trace
from mutfuzz.dialects.tvmscript import adoption
from mutfuzz.dialects.tvmscript.subject import Meaning, ScriptSubject
from mutfuzz.dialects.tvmscript.tir import reader
from mutfuzz.dialects.tvmscript.tir.loops import Machine
from mutfuzz.dialects.tvmscript.tir.memory import AcrossThreads, OutsideABuffer, Threads
from mutfuzz.dialects.tvmscript.tir.signature import POISON, Signature
from mutfuzz.model.literals import to_array, to_tensor
from mutfuzz.model.verdict import Verdict
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.reference import Reference
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_LAST_READABLE_PASS = "tirx.VerifyMemory"  # the next ones turn a kernel into calls of the runtime


class Bench:
    """One kernel with inputs, against which any later form of it is judged. Raises Rejected if that cannot be done."""

    @rejecting()
    def __init__(self, kernel: Any, signature: Signature | None = None, inputs: Sequence[Tensor] = ()) -> None:
        """Without a signature, it gets random inputs."""
        if signature:
            subject = ScriptSubject(None, tuple(inputs), meaning=Meaning((), signature, reader.read(kernel)))
        else:
            subject = adoption.adopt(kernel, (), "the kernel")
        subject.interpreted(subject.inputs)
        assert subject.meaning.signature
        self.signature, self.reference = subject.meaning.signature, Reference(subject)
        self._inputs = list(map(to_array, subject.inputs))

    def is_right(self, kernel: Any, *, is_thorough: bool = True) -> bool:
        """Raises NotImplementedError if its loops cannot be interpreted."""
        loops = reader.read(kernel)
        machines = [Machine(poison=math.nan), *([Machine(poison=POISON, backwards=True)] if is_thorough else [])]
        for machine in machines:
            try:
                outputs = list(map(to_tensor, self.signature.run(loops, self._inputs, machine)))
            except (OutsideABuffer, NameError, ZeroDivisionError):  # a NameError is a variable that nothing defines
                return False
            is_same = all(a.equal(b) for a, b in zip(outputs, self.reference.outputs, strict=True))
            if not is_same and judge(self.reference, outputs).verdict == Verdict.WRONG_RESULT:
                return False
        return True

    def need_of_cooperation(self, kernel: Any) -> str | None:
        """How the threads of a GPU would need each other, though the schedule has not given them the means."""
        try:
            self.signature.run(reader.read(kernel), self._inputs, Machine(threads=Threads()))
        except AcrossThreads as error:
            return str(error)
        return None

    def reads_only_what_is_written(self, kernel: Any) -> bool:
        machine = Machine()
        self.signature.run(reader.read(kernel), self._inputs, machine)
        return not any(cells.has_given_poison for cells in machine.buffers.values())

    def wrong_pass(self, kernel: Any, build: Callable[[Any, Any], object]) -> str | None:
        """The first TIR pass after which they are wrong. `build` takes a module and a pass instrument."""
        watcher = _Watcher()
        with dropping("a later pass fails", Rejected), rejecting():
            build(tvm.IRModule({"main": kernel.with_attr("global_symbol", "main")}), watcher)
        names, forms = watcher.names, watcher.forms
        while forms:
            try:
                position = _first_not(len(forms), lambda position: self.is_right(forms[position]))
                return None if position is None else names[position]
            except NotImplementedError:  # as when threads are launched
                forms.pop()
        return None


def _first_not(count: int, holds: Callable[[int], bool]) -> int | None:
    """The position from which something no longer holds. None if it holds in the end."""
    if not count or holds(count - 1):
        return None
    return bisect.bisect_left(range(count - 1), True, key=lambda position: not holds(position))


def first_line_against(holds: Callable[[Any], bool], name: str, kernel: Any, trace: Trace) -> int | None:
    """The position of the primitive after which something no longer holds of the kernel."""
    forms = recording.forms(trace, name, kernel)[1:]
    return _first_not(len(trace), lambda position: holds(forms[position])) if len(forms) == len(trace) else None


@tvm.instrument.pass_instrument  # type: ignore[untyped-decorator,unused-ignore]
class _Watcher:
    def __init__(self) -> None:
        self.names: list[str] = []  # of the passes that have changed the kernel
        self.forms: list[Any] = []  # that they have left
        self.is_done = False

    def run_after_pass(self, mod: Any, info: Any) -> None:
        self.is_done = self.is_done or info.name == _LAST_READABLE_PASS
        if not self.is_done and "." in info.name and not (self.forms and self.forms[-1].same_as(mod["main"])):
            self.names.append(str(info.name))
            self.forms.append(mod["main"])
