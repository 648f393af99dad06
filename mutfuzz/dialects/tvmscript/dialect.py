"""TVMScript as a dialect."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from mutfuzz.dialects.axes import Axes
from mutfuzz.dialects.base import Dialect, Prologue, Subject
from mutfuzz.dialects.tvmscript import edits, source
from mutfuzz.dialects.tvmscript.relax import calls, graph
from mutfuzz.dialects.tvmscript.relax.semantics import ELEMENTWISE
from mutfuzz.dialects.tvmscript.subject import ScriptSubject
from mutfuzz.dialects.tvmscript.tir import stages, tree
from mutfuzz.dialects.tvmscript.tir.signature import Signature
from mutfuzz.model.edit import Change, Rename
from mutfuzz.model.graph import PICK, Model, Node, Ref, Values, family
from mutfuzz.model.literals import array_source
from mutfuzz.model.plain import check_plain
from mutfuzz.support.errors import Rejected, brief, rejecting

_DECORATOR = re.compile(rb"^\s*@[\w.]*(ir_module|prim_func|\bR\.function)\b", re.MULTILINE)
_OLDER_SYNTAX = re.compile(r"import tir\b|T\.block\(|@T\.prim_func$|@T\.prim_func\(private=True\)", re.MULTILINE)
_TODAYS_SYNTAX = (
    "It looks like TVMScript of an older TVM. This one has `from tvm.script import tirx as T`, "
    "`@T.prim_func(s_tir=True)`, `T.sblock` and `T.sblock_alloc_buffer`"
)


class TvmScript(Dialect):
    name = stages.DIALECT
    elementwise = frozenset(family(name.rpartition(".")[2]) for name in (*ELEMENTWISE, calls.ALIAS))
    shows_names = True

    def validate(self, node: Node) -> None:
        check_plain(node, [node.label])
        if node.op != PICK:
            if not (node.op.startswith((stages.PREFIX, calls.PREFIX)) and all(isinstance(a, Ref) for a in node.args)):
                raise ValueError(f"{node.op!r} is not an operator of this kind of model")
            edits.contents(node)

    @rejecting()
    def evaluate(self, model: Model) -> Values:
        return stages.evaluate(model) if stages.is_a_kernel(model) else graph.Run(is_lenient=True).values(model)

    @rejecting()
    def subject(self, model: Model) -> Subject:
        return ScriptSubject.of(model)

    def takes(self, net: object) -> bool:
        is_tvms = type(net).__module__.startswith("tvm.")
        return is_tvms and type(net).__name__ in ("IRModule", "PrimFunc", "Function")

    def adopt(self, net: object, inputs: object, label: str) -> Subject | None:
        if not self.takes(net):
            return None
        from mutfuzz.dialects.tvmscript import adoption

        return adoption.adopt(net, inputs, label)

    def read(self, path: Path) -> Subject | None:
        if path.suffix != ".json":
            return None
        from mutfuzz.dialects.tvmscript import adoption, parsing

        return adoption.adopt(parsing.load(path), (), str(path))

    def prelude(self, text: bytes) -> Mapping[str, Any]:
        if not _DECORATOR.search(text):
            return {}
        from mutfuzz.dialects.tvmscript import parsing

        return parsing.PRELUDE

    def advice(self, text: bytes) -> str:
        is_older = _DECORATOR.search(text) and _OLDER_SYNTAX.search("\n".join(text.decode("latin-1").splitlines()))
        return _TODAYS_SYNTAX if is_older else ""

    def prologue(self, model: Model, *, second_source: bool = False, any_values: bool = False) -> Prologue:
        """Leaves the inputs in `inputs`. It has no `expected` if only TVM itself can compute that."""
        lines = ["inputs = [", *(f"    {array_source(x)}," for x in model.inputs.values()), "]"]
        if (expected := _interpreted(model)) is not None:
            lines += ["expected = [", *(f"    {array_source(y)}," for y in expected), "]"]
            lines.append("print('expected:', expected, flush=True)")
        arrays = [f"inputs[{position}]" for position in range(len(model.inputs))]
        return Prologue([list(map(_with_bfloat16, lines))], [f"torch.tensor({array})" for array in arrays], arrays)

    def original_lines(self, model: Model, axes: Axes) -> list[str]:
        script = source.script_of(model, is_symbolic=any(axes))
        constants = [_with_bfloat16(f"{name} = {array_source(tensor)}") for name, tensor in script.constants.items()]
        return [*constants, *(["", ""] if constants else []), *script.lines]

    def listing(self, model: Model) -> list[str]:
        return source.script_of(model, is_symbolic=True).lines

    def stand_ins(self, name: str, sources: list[Ref], in_place: bool) -> Iterator[Node]:
        return iter(())

    def refit(self, model: Model, changed: Collection[str] = ()) -> Model:
        try:
            return edits.refit(model)
        except ValueError as error:
            raise Rejected(brief(error)) from error

    def renamed(self, model: Model, value: Rename, symbol: Rename) -> Model:
        return edits.renamed(model, value, symbol)

    def schedule_names(self, model: Model) -> list[str]:
        if not stages.is_a_kernel(model):
            return edits.inner_names(tuple(map(edits.contents, model.operators)))
        return edits.inner_names(stages.assembled(model).kernel)

    def with_values(self, model: Model, change: Change) -> Model:
        return edits.with_values(model, change)

    def nested(self, node: Node) -> list[str]:
        kernel = calls.call_of(node).kernel if node.op.startswith(calls.PREFIX) else None
        return [family(stages.label((statement,))) for statement in kernel.body] if kernel else []

    def unwrapped(self, model: Model, values: Values) -> Iterator[Model]:
        """Each kernel that the graph calls, alone."""
        for node in (node for node in model.operators if self.nested(node)):
            kernel, operands = calls.call_of(node).kernel, [values[name] for name in node.operands]
            assert kernel
            written = tree.written_by(kernel)
            outputs = tuple(i for i, parameter in enumerate(kernel.parameters) if parameter.name in written)
            signature = Signature(kernel.parameters, tuple(range(len(operands))), outputs)
            yield stages.as_graph(kernel, signature, operands)


def _with_bfloat16(line: str) -> str:
    return line.replace("np.bfloat16", "ml_dtypes.bfloat16")


def _interpreted(model: Model) -> list[Tensor] | None:
    subject = ScriptSubject.of(model)
    try:
        return subject.interpreted(subject.inputs)
    except NotImplementedError:
        return None


DIALECT = TvmScript()
