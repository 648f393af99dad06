"""The rules for ids, on stored evidence about slips that were planted in TVM 0.27. No compiler takes part.

`benchmarks/slips` gathered the records. Each line of the fixture is one failure, with the slip that it comes from.
"""

import itertools
import json
from pathlib import Path

import pytest

from benchmarks.slips.edits import applied, slips_in
from benchmarks.slips.score import score
from mutfuzz.model.evidence import Aspect, Condition, Evidence
from mutfuzz.model.verdict import Component, Symptom, Verdict
from mutfuzz.triage.identify.rules import id_of

RECORDS = list(map(json.loads, (Path(__file__).parent / "fixtures" / "slips.jsonl").read_text().splitlines()))
EVIDENCE = [Evidence.model_validate(record["evidence"]) for record in RECORDS]
OF_CONVERTERS = [e for e in EVIDENCE if e.cause.blame.component == Component.IMPORTER and e.cause.routine]


def test_a_slip_seldom_gets_a_second_id():
    result = score(RECORDS)
    assert len(result.signatures) > 100
    assert result.ids_per_slip <= 1.1


def test_slips_that_were_planted_together_seldom_share_an_id():
    rounds = (list(records) for _, records in itertools.groupby(RECORDS, key=lambda record: record["round"]))
    assert sum(len(score(records).shared) for records in rounds) <= 3


def test_the_route_and_the_symptom_are_no_part_of_a_converters_id():
    assert len(OF_CONVERTERS) > 100
    for evidence in OF_CONVERTERS:
        changes = {"verdict": Verdict.WRONG_RESULT, "symptom": Symptom.SHAPE, "site": "", "wording": ""}
        other = evidence.model_copy(
            update={"frontend": "other", "written": evidence.written.model_copy(update=changes)}
        )
        assert id_of(other) == id_of(evidence)


@pytest.mark.parametrize(
    ("aspect", "name", "is_another"),
    [
        (Aspect.ARGUMENT, "ceil_mode", True),
        (Aspect.DTYPE, "float16", True),
        (Aspect.ARGUMENT, "stride", False),
        (Aspect.VALUES, "negative", False),
    ],
)
def test_a_trigger_tells_two_mistakes_of_one_function_apart_and_a_size_does_not(aspect, name, is_another):
    plain = next(evidence for evidence in OF_CONVERTERS if not (evidence.cause.conditions or evidence.cause.spot))
    cause = plain.cause.model_copy(update={"conditions": (Condition(aspect=aspect, name=name),)})
    assert (id_of(plain.model_copy(update={"cause": cause})) != id_of(plain)) == is_another


def test_each_kind_of_slip_changes_one_line():
    source = "def f(a, b):\n    if a < b:\n        return g(a, b, axis=1)\n"
    changed = {
        slip.kind: applied(source, slip).splitlines()[slip.line - 1].strip() for slip in slips_in(source, "f.py")
    }
    assert changed == {
        "flipped comparison": "if a > b:",
        "swapped arguments": "return g(b, a, axis=1)",
        "dropped argument": "return g(a, b, )",
        "shifted constant": "return g(a, b, axis=2)",
    }
