"""The rules for ids, on evidence that was gathered from TVM 0.27. Its causes are model-labelled."""

import json
from pathlib import Path

import pytest

from mutfuzz.model.evidence import Evidence
from mutfuzz.triage.identify import rules

CAUSES = {
    cause: [Evidence.model_validate(record) for record in records]
    for cause, records in json.loads((Path(__file__).parent / "fixtures" / "causes.json").read_text()).items()
}


@pytest.mark.parametrize("cause", CAUSES)
def test_one_cause_has_one_id_whichever_operator_or_importer_shows_it(cause):
    assert len({rules.id_of(evidence) for evidence in CAUSES[cause]}) == 1


def test_different_causes_have_different_ids():
    assert len({rules.id_of(records[0]) for records in CAUSES.values()}) == len(CAUSES)


def test_the_ids_that_were_merged_are_former_ids():
    records = CAUSES["a convolution has no kernel in NCHW4c"]
    assert {name for evidence in records for name in rules.former_ids(evidence)} >= {"0d2f221912", "f8cb99df9f"}
