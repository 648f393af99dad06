"""The tests that show when a defect strikes. They are stored with its finding."""

from collections.abc import Sequence

from mutfuzz.model.record import Record
from mutfuzz.model.verdict import Verdict


class Experiment(Record):
    """A test of a finding's model with one thing changed."""

    change: str  # such as "in float32"
    verdict: Verdict
    is_alike: bool = False  # it fails in the same way as the finding
    condition: str = ""  # what the change takes away, if the test then succeeds: "dtype is float16"

    @property
    def result(self) -> str:
        return result_in_words(self.verdict, self.is_alike)


def table_of(experiments: Sequence[Experiment]) -> list[tuple[str, str]]:
    """Rows of a change and its result. Each success has a row of its own, and the other changes share theirs."""
    rows = [(each.change, each.result) for each in experiments if each.verdict == Verdict.PASS]
    changes: dict[str, list[str]] = {}
    for each in sorted(experiments, key=lambda each: not each.is_alike):
        if each.verdict != Verdict.PASS:
            changes.setdefault(each.result, []).append(each.change)
    return rows + [("; ".join(dict.fromkeys(texts)), result) for result, texts in changes.items()]


def result_in_words(verdict: Verdict, is_alike: bool) -> str:
    if is_alike:
        return "fails in the same way"
    return {
        Verdict.PASS: "succeeds",
        Verdict.WRONG_RESULT: "gives another wrong result",
        Verdict.CRASH: "fails with another error",
        Verdict.TIMEOUT: "hangs",
        Verdict.EXPORTER_BUG: "is exported wrongly",
        Verdict.UNSUPPORTED: "is refused as unsupported",
        Verdict.NOT_RUN: "compiles, and could not be run",
    }.get(verdict, "cannot be judged")
