"""What triage measured about a failure. It is stored with the finding, whose id is a pure function of it."""

from typing import Annotated

from pydantic import PlainSerializer

from mutfuzz.model.record import Record, Words
from mutfuzz.model.verdict import Component, Hint, Symptom, Verdict

Hints = Annotated[frozenset[Hint], PlainSerializer(sorted, when_used="json")]


class Blame(Record):
    stage: str  # the name of a step
    component: Component
    culprit: str | None = None  # the pass, rule, converter or operator
    reason: str = ""  # what showed that


class Trigger(Record):
    """The compiler's own operator at which a step first fails."""

    operator: str
    is_elementwise: bool = False
    is_product: bool = False
    breaks_readers: bool = False  # it passes itself, and then ordinary operators fail on its result
    # The error that the step raises if the graph ends there, where that is not the last operator:
    site: str = ""
    wording: str = ""
    hints: Hints = frozenset()


class Rewrite(Record):
    """The compiler's own operator whose result is the first that a graph pass gets wrong."""

    step: str
    operator: str
    operands: int  # how many tensors it takes
    is_elementwise: bool = False
    is_product: bool = False
    overwrites: str = ""  # whose memory, if the pass makes kernels write in place; then the operator is a victim
    reads: Words = frozenset()  # the operators before it, but for elementwise ones
    others: Words = frozenset()  # the passes that were asked for besides, and that it takes


class Kernel(Record):
    """The compiler's own operator whose kernel is the first to go wrong in a graph that is right."""

    operator: str
    step: str = ""  # of code generation, if the kernel is right as it is written
    switches: Words = frozenset()  # its attributes that choose what it computes, such as `method=cubic`


class Call(Record):
    """One operator of a reduced graph."""

    family: str
    is_stand_in: bool = False  # any operator would do
    is_elementwise: bool = False
    is_layer: bool = False
    in_place: bool = False
    has_operands: bool = True
    mixes_dtypes: bool = False
    has_fraction: bool = False  # among its scalar arguments
    keywords: Words = frozenset()  # all that it is given
    essential: Words = frozenset()  # arguments without which it does not fail
    parameters: Words = frozenset()  # of an operator whose required arguments cannot be left out: their names
    switched_on: Words = frozenset()  # those of them that are True
    selectors: Words = frozenset()  # such as `mode=cubic`
    conditions: Words = frozenset()  # of its input: a dtype other than float32, and `large`
    nested: tuple[str, ...] = ()  # the families in its subgraphs


class Form(Record):
    """A failure and the reduced graph that shows it, in one dialect's terms."""

    verdict: Verdict
    symptom: Symptom
    surfaced: str  # the stage in which it shows
    site: str = ""
    wording: str = ""
    hints: Hints = frozenset()
    lacks: str = ""
    rule: str = ""
    needs: Words = frozenset()  # of the configuration
    calls: tuple[Call, ...]
    has_float_inputs: bool = True

    @property
    def is_worded(self) -> bool:
        """Whether it is an error whose own words tell it from others."""
        return self.symptom == Symptom.RAISED and not self.hints & {Hint.CORRUPTION, Hint.VAGUE}

    @property
    def shows_damage(self) -> bool:
        return bool(self.hints & {Hint.CORRUPTION, Hint.WATCHED})


class Evidence(Record):
    backend: str
    frontend: str
    has_passes: bool = False
    passes: Words = frozenset()  # those that were asked for by name
    is_plain_cpu: bool = True
    is_opaque: bool = False  # where it surfaces says nothing, since the compiler runs its steps in one call
    written: Form  # as the user would write it
    lowered: Form | None = None  # as the importer meets it, reduced again; only where a rule asks for it
    trigger: Trigger | None = None
    kernels_blame: Blame | None = None  # only if CUDA kernels fail as they run
    rewrite: Rewrite | None = None  # only for a wrong result of a graph pass
    kernel: Kernel | None = None  # only for a wrong result of an operator's kernel
    deep_blame: Blame | None = None  # only for damaged memory, tuning, `--lowering` and an opaque compiler
    primitives: Words = frozenset()  # of the reduced schedule
    unreduced: str = ""  # the graph's fingerprint, if reduction did not finish
