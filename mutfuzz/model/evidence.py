"""What triage measured about a failure. It is stored with the finding, whose id is a pure function of it."""

from enum import StrEnum

from mutfuzz.model.record import Record, Words
from mutfuzz.model.verdict import Component, Hint, Symptom, Verdict

UNDECIDED = "undecided"  # starts the reason of a blame that may as well be the importer's


class Blame(Record):
    """The step of a compilation that is at fault."""

    stage: str  # the name of that step
    component: Component
    culprit: str | None = None  # the pass, rule, converter or operator
    reason: str = ""  # what showed that
    is_optional: bool = False  # the model compiles without that step
    is_primitive: bool = False  # that step is one primitive of a schedule
    generator: str = ""  # the target's own code generator, if the step is a part of it

    @property
    def is_measured(self) -> bool:
        """Whether a test has ruled the other steps out. An error may come of what an earlier step has made."""
        return not self.reason.startswith(("inferred", UNDECIDED, "it fails there"))


class Spot(Record):
    """The compiler's own operator at which the step at fault first goes wrong."""

    operator: str
    is_elementwise: bool = False
    is_out_of_bounds: bool = False  # the importer hands it an index for which its result is undefined
    has_own_rule: bool = False  # the pass has a function for this operator alone
    breaks_readers: bool = False  # the step takes it, and then fails on ordinary operators that read its result
    switches: Words = frozenset()  # its attributes without which its kernel is right, such as `method=cubic`
    reads: Words = frozenset()  # the operators before it, where a pass matches those too
    broken_type: str = ""  # a dtype of the model that the target cannot even convert to and from
    overwrites: str = ""  # whose memory, if the pass makes kernels write in place; then the operator is a victim


class Aspect(StrEnum):
    """What a condition is about."""

    ARGUMENT = "argument"
    SPELLING = "spelling"
    DTYPE = "dtype"
    VALUES = "values"
    SHAPE = "shape"
    SYMBOLIC = "symbolic"


class Condition(Record):
    """Something without which the failure goes away, as a test has shown."""

    aspect: Aspect
    name: str  # such as `ceil_mode`, `mode=cubic`, `float16` or `negative`


class Cause(Record):
    """Where a failure comes from, and what it takes."""

    blame: Blame
    routine: str = ""  # the function at fault, as `file:function`
    spot: Spot | None = None
    conditions: tuple[Condition, ...] = ()  # in the importer's terms
    primitives: Words = frozenset()  # of the reduced schedule


class Call(Record):
    """One operator of a reduced graph."""

    family: str
    is_stand_in: bool = False  # any operator would do
    is_elementwise: bool = False
    in_place: bool = False
    keywords: Words = frozenset()  # all that it is given
    essential: Words = frozenset()  # the arguments that reduction could not take away
    selectors: Words = frozenset()  # such as `mode=cubic`
    conditions: Words = frozenset()  # of its input: a dtype other than float32, and `large`


class Form(Record):
    """A failure and the reduced graph that shows it, in one dialect's terms."""

    verdict: Verdict
    symptom: Symptom
    surfaced: str  # the stage in which it shows
    site: str = ""
    wording: str = ""
    hints: Words = frozenset()  # each a `Hint`, of this release or of another
    lacks: str = ""
    needs: Words = frozenset()  # of the configuration
    calls: tuple[Call, ...]

    @property
    def is_worded(self) -> bool:
        """Whether it is an error whose own words tell it from others."""
        return self.symptom == Symptom.RAISED and not self.hints & {Hint.CORRUPTION, Hint.VAGUE}

    @property
    def shows_damage(self) -> bool:
        return bool(self.hints & {Hint.CORRUPTION, Hint.WATCHED})

    @property
    def families(self) -> frozenset[str]:
        """Those of the operators that no other could replace."""
        return frozenset(call.family for call in self.calls if not call.is_stand_in)


class Evidence(Record):
    backend: str
    frontend: str
    is_opaque: bool = False  # the compiler runs its steps in one call, and cannot be looked into
    written: Form  # as the user would write it
    lowered: Form | None = None  # as the importer meets it, if that is in other operators
    cause: Cause | None = None  # none if reduction did not finish, or if an earlier release stored the finding
    unreduced: str = ""  # the graph's fingerprint, if reduction did not finish
    is_beside_an_old_one: bool = False  # a change brought it to a place for which the corpus had a finding already
