"""The questions that the rules for ids ask of the evidence."""

import re
from dataclasses import dataclass

from mutfuzz import routes
from mutfuzz.model.evidence import Call, Evidence, Form
from mutfuzz.model.verdict import CODEGEN, IMPORTER, RUNTIME, Hint, Symptom

Parts = list[str]


@dataclass(frozen=True)
class Case:
    """The evidence, seen in one of its forms."""

    evidence: Evidence
    form: Form

    @property
    def special(self) -> list[Call]:
        return [call for call in self.form.calls if not call.is_stand_in]

    @property
    def setting(self) -> Parts:
        return [self.evidence.frontend, *sorted(self.form.needs)]

    @property
    def keeps_spelling(self) -> bool:
        return routes.BY_NAME[self.evidence.frontend].keeps_spelling

    @property
    def is_converters_own(self) -> bool:
        """Had the converter of this one spelling got it right, reduction would have moved to another importer."""
        return self.keeps_spelling and not self.form.needs

    @property
    def is_one_operator(self) -> bool:
        """One that takes no tensor, such as `eye`, needs some reader to be part of a model with an input."""
        first, *others = self.form.calls
        return not others or (not first.has_operands and all(call.is_stand_in for call in others))

    @property
    def is_about_dtypes(self) -> bool:
        """A result of the wrong type, or the error that the converter's next step makes of one."""
        form = self.form
        return form.symptom == Symptom.DTYPE or (form.surfaced == IMPORTER and Hint.MIXED_DTYPES in form.hints)

    @property
    def mixes_in_a_fraction(self) -> bool:
        call, *others = self.form.calls
        return not others and call.is_elementwise and call.has_fraction and not self.form.has_float_inputs

    @property
    def lacks_a_symbolic_kernel(self) -> bool:
        return "dynamic" in self.form.needs and not self.evidence.has_passes and Hint.NO_KERNEL in self.form.hints

    @property
    def names_its_cause(self) -> bool:
        """Whether the place of an error says what is wrong, rather than where some earlier mistake surfaced."""
        form = self.form
        if not form.is_worded or form.surfaced == RUNTIME or self.is_about_dtypes:
            return False
        if form.surfaced == IMPORTER:
            return self.is_one_operator or Hint.SYMBOL_AS_NUMBER in form.hints
        return not self.is_converters_own or form.surfaced == CODEGEN

    @property
    def producers(self) -> list[Call]:
        """The operators whose result a later one cannot be compiled with, if that is what the failure is.

        Each compiles alone, so the importer has lost something about that result, such as its shape.
        """
        form = self.form
        if form.symptom != Symptom.RAISED or self.evidence.has_passes or not self.evidence.is_plain_cpu:
            return []
        if (form.surfaced == IMPORTER and self.is_one_operator) or self.is_about_dtypes:
            return []
        if form.hints & {Hint.MACHINE_CODE, Hint.SYMBOL_AS_NUMBER}:  # no shape is lost
            return []
        return [call for call in form.calls[:-1] if not call.is_stand_in]

    @property
    def place(self) -> str:
        is_placed = self.form.site.endswith((".cc", ".h")) or ":" in self.form.site
        return any_rank(self.form.site if is_placed else self.form.surfaced)

    @property
    def last_operator(self) -> Call:
        """The one at which the importer stops."""
        return (self.evidence.lowered or self.form).calls[-1]


def any_rank(text: str) -> str:
    return re.sub(r"[123][dD]", "Nd", text)
