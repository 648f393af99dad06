"""A schedule that writes down each primitive as a line of a trace, before it applies it."""

import functools
import inspect
import re
from collections.abc import Callable
from types import CodeType, SimpleNamespace
from typing import Any

import tvm
from tvm import s_tir

from mutfuzz.backends.tvm import traces
from mutfuzz.backends.tvm.primitives import preconditions
from mutfuzz.backends.tvm.traces import Trace
from mutfuzz.dialects.tvmscript.tir.source import literal
from mutfuzz.support.errors import Rejected, rejecting
from mutfuzz.support.log import dropping

_NUMBERS = SimpleNamespace(int32=int, int64=int, float32=float)  # `T` in a trace as TVM prints it
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "xor": "^"}
_DEVICE_SCOPE = re.compile(r'"(shared|shared\.dyn|local|warp)"')


class _Index:
    """Calling an index map on these gives its text."""

    def __init__(self, text: str) -> None:
        self.text = text


def _operator(sign: str, *, is_reflected: bool) -> Callable[[_Index, Any], _Index]:
    def apply(index: _Index, other: Any) -> _Index:
        first, second = index.text, other.text if isinstance(other, _Index) else str(int(other))
        return _Index(f"({second} {sign} {first})" if is_reflected else f"({first} {sign} {second})")

    return apply


for _name, _sign in _SIGNS.items():
    setattr(_Index, f"__{_name}__", _operator(_sign, is_reflected=False))
    setattr(_Index, f"__r{_name}__", _operator(_sign, is_reflected=True))


def _lambda(function: Callable[..., Any]) -> str:
    names = [f"i{position}" for position in range(len(inspect.signature(function).parameters))]
    result = function(*map(_Index, names))
    items = result if isinstance(result, tuple | list) else [result]
    texts = [re.sub(r"^\((.*)\)$", r"\1", item.text) if isinstance(item, _Index) else str(int(item)) for item in items]
    return f"lambda {', '.join(names)}: [{', '.join(texts)}]"


class Recorder(s_tir.Schedule):  # type: ignore[misc,unused-ignore]
    """`announce` gets each primitive's name just before it runs, when its line is in `traces` already."""

    __slots__ = ("__dict__",)  # TVM's objects have none

    def __init__(self, kernels: Any, announce: Callable[["Recorder", str], None] = lambda *_: None) -> None:
        super().__init__(kernels, seed=1, error_render_level="fast")
        self.announce = announce
        self.traces: dict[str, Trace] = {}
        self.is_whole = True  # every primitive could be written down
        self.misuse: str | None = None
        self._line: str | None = None  # the one that is being run, if it can be written down as it is
        self._kernel = str((self.func_working_on or next(iter(self.mod.functions))).name_hint)
        self._is_one_kernel = len(kernels.functions) == 1 and self._kernel == "main"
        if len(kernels.functions) == 1:
            self.work_on(self._kernel)

    def _own_name(self, func_name: str) -> str:
        """A model that is one kernel is called `main` here, whatever its author has called it."""
        return "main" if self._is_one_kernel else func_name

    def work_on(self, func_name: str) -> None:
        super().work_on(self._own_name(func_name))
        self._kernel = self._own_name(func_name)

    def get_sblock(self, name: str, func_name: str | None = None) -> Any:
        func_name = func_name and self._own_name(func_name)
        block = super().get_sblock(name, func_name)
        self._kernel = func_name or self._kernel
        return block

    def _block(self, block: Any) -> str:
        """Its name, or else its place under the root."""
        wanted = self.get(block)
        with dropping("several blocks have this name", Rejected), rejecting():
            self.get_sblock(str(wanted.name_hint), self._kernel)
            return literal(str.__str__(wanted.name_hint))
        siblings = self.get_child_blocks(self.get_sblock("root", self._kernel))
        return f'sch.get_child_blocks(sch.get_sblock("root"))[{[self.get(b) for b in siblings].index(wanted)}]'

    def _text(self, value: Any) -> str:
        if isinstance(value, s_tir.schedule.SBlockRV):
            return name if not (name := self._block(value)).startswith('"') else f"sch.get_sblock({name})"
        if isinstance(value, s_tir.schedule.LoopRV):
            if self.get_sref(value).stmt is None:  # asking for its blocks would kill the process
                raise ValueError("the loop is gone")
            block = self.get_child_blocks(value)[-1]
            position = [self.get(loop) for loop in self.get_loops(block)].index(self.get(value))
            return f"sch.get_loops({self._block(block)})[{position}]"
        if isinstance(value, tuple):
            return f"({''.join(f'{self._text(item)}, ' for item in value).removesuffix(', ' if value[1:] else ' ')})"
        if isinstance(value, list | tvm.ir.Array):
            return f"[{', '.join(map(self._text, value))}]"
        if inspect.isfunction(value):
            return _lambda(value)
        if isinstance(value, tvm.ir.Expr):
            value = value.value if hasattr(value, "value") else self.get(value)
        return literal(value)

    def _call(self, primitive: str, bound: inspect.BoundArguments) -> str:
        texts: list[str] = []
        for name, value in list(bound.arguments.items())[1:]:
            parameter = bound.signature.parameters[name]
            if parameter.kind == parameter.VAR_POSITIONAL:
                texts += map(self._text, value)
            elif parameter.default is parameter.empty:
                texts.append(self._text(value))
            elif (text := self._text(value)) != repr(parameter.default):
                texts.append(f"{name}={text}")
        return traces.checked(f"sch.{primitive}({', '.join(texts)})")

    def note(self, primitive: str, bound: inspect.BoundArguments) -> None:
        self.misuse = self.misuse or preconditions.violation(primitive, bound.arguments)
        try:
            with rejecting():
                self.traces.setdefault(self._kernel, []).append(self._line or self._call(primitive, bound))
        except Rejected:
            self.is_whole = False
        self.announce(self, primitive)

    def run(self, line: str, variables: dict[str, Any]) -> None:
        """`variables` are those that a trace sets and reads, as TVM prints it. Raises whatever TVM does."""
        self._line = None if traces.has_variables(line) else line
        try:
            exec(_code(line), {"sch": self, "T": _NUMBERS}, variables)
        finally:
            self._line = None


@functools.lru_cache(maxsize=1024)
def _code(line: str) -> CodeType:
    return compile(traces.checked(line), "<trace>", "exec")


def _recorded(primitive: str) -> Callable[..., Any]:
    apply = getattr(s_tir.Schedule, primitive)
    signature = inspect.signature(apply)

    @functools.wraps(apply)
    def record_and_apply(schedule: Recorder, *arguments: Any, **keywords: Any) -> Any:
        before = {name: list(trace) for name, trace in schedule.traces.items()}, schedule.misuse
        schedule.note(primitive, signature.bind(schedule, *arguments, **keywords))
        try:
            return apply(schedule, *arguments, **keywords)
        except Exception:
            schedule.traces, schedule.misuse = before  # the caller may go on without it
            raise

    return record_and_apply


for _primitive in (name for name in traces.PRIMITIVES if hasattr(s_tir.Schedule, name)):
    setattr(Recorder, _primitive, _recorded(_primitive))


def replayed(
    trace: Trace, name: str, kernel: Any, announce: Callable[[Recorder, str], None] = lambda *_: None
) -> Recorder:
    """A line that TVM refuses for this kernel is skipped, since a trace has to outlive the reduction of its model."""
    schedule = Recorder(tvm.IRModule({name: kernel}), announce)
    variables: dict[str, Any] = {}
    for position, line in enumerate(trace):
        before = schedule.mod[name]
        try:
            schedule.run(line, variables)
        except Exception:  # noqa: BLE001 (it is the refusal)
            if not schedule.mod[name].same_as(before):  # the primitive has stopped halfway
                return replayed(trace[:position] + trace[position + 1 :], name, kernel, announce)
    return schedule


def forms(trace: Trace, name: str, kernel: Any) -> list[Any]:
    """The kernel before each line of a trace that has been replayed on it, and last of all after the trace."""
    found: list[Any] = []
    schedule = replayed(trace, name, kernel, lambda so_far, _: found.append(so_far.mod[name]))
    return [*found, schedule.mod[name]]


def lines_of(schedule: Any, name: str) -> Trace:
    """The trace of any schedule of one kernel, as TVM prints it, for a kernel of this name.

    Two of the places that tuning samples for a block are no loops: -1 leaves it where it is, and -2 inlines it.
    """
    text = re.sub(r'func_name="[^"]*"', f"func_name={literal(name)}", "\n".join(map(str, schedule.trace.as_python())))
    for place, decision in re.findall(r"(l\d+) = sch\.sample_compute_location\(.*decision=(-[12])\)", text):
        instead = r"sch.compute_inline(\1)" if decision == "-2" else ""
        text = re.sub(rf"sch\.compute_at\((block=b\d+), loop={place},.*", instead, text)
    return list(filter(None, text.split("\n")))


def without_threads(trace: Trace) -> Trace:
    """The same loops, for a CPU."""
    kept = (line for line in trace if not (traces.primitive(line) == "bind" and "Idx." in line))
    return [_DEVICE_SCOPE.sub('"global"', line) for line in kept] if any("Idx." in line for line in trace) else trace
