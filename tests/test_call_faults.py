"""A fault in each kind of effect, injected through the toy backend."""

import pytest
import torch

from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Symptom, Verdict
from mutfuzz.runner.remote import jobs
from mutfuzz.runner.sandbox import Sandbox
from tests import effects
from tests.effects import WIDE, graph_of, normal, of
from tests.helpers import reduce

TOY = Config("fx", backend="tests.toy", polish=False)
FAULTS = {
    "copies_inputs": (effects.backup(), Symptom.WRITE),
    "forgets_state": (effects.streaming(), Symptom.WRITE),
    "separates_inputs": (effects.overlapping(), Symptom.VALUES),
    "ignores_strides": (of(torch.tanh, normal(3, 4).T), Symptom.VALUES),
    "clears_input": (of(torch.tanh), Symptom.INPUT),
    "returns_input": (of(lambda x: x * 1), Symptom.ALIAS),
    "copies_output": (of(lambda x: x[1:]), Symptom.ALIAS),
    "reuses_output": (of(torch.tanh), Symptom.EARLIER),
    "keeps_first_result": (of(torch.sum), Symptom.VALUES),
    "halves_gradient": (of(torch.tanh), Symptom.GRADIENT),
    "computes_in_doubles": (of(lambda x: x.sum(1), WIDE), Symptom.VALUES),
    "drops_nan": (of(torch.log), Symptom.VALUES),
}


@pytest.fixture(scope="module")
def toy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUTFUZZ_BACKEND", "tests.toy")
        with Sandbox(()) as shared:
            yield shared


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_each_kind_of_effect_is_caught_and_becomes_a_script(toy, fault):
    pair, symptom = FAULTS[fault]
    model, sound = graph_of(pair), TOY.but(backward=symptom == Symptom.GRADIENT)
    assert toy.test(model, sound).verdict == Verdict.PASS
    outcome = toy.test(model, sound.but(fault=fault))
    assert (outcome.verdict, outcome.symptom) == (Verdict.WRONG_RESULT, symptom)
    entries = []
    reduce(toy, model, sound.but(fault=fault), entries, is_brief=True)
    script = entries[0].files["repro.py"].decode()
    assert toy.call(jobs.script, script)[1].kind == "AssertionError"
    assert toy.call(jobs.script, script.replace(f"faults.{fault}", ""))[1] is None
