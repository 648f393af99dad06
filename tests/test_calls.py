"""All that a caller can see: writes, state, shared memory, strides, gradients, wide integers and later calls."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import mutfuzz
from mutfuzz.backends import choice, inductor
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.backends.tvm.executable import Executable
from mutfuzz.diagnose import jobs
from mutfuzz.dialects.any import adopt, dialect_of, subject_of
from mutfuzz.inputs import crashfile
from mutfuzz.inputs.crashfile import Crash
from mutfuzz.inputs.source import DataSource, ModelSource
from mutfuzz.model.config import Config
from mutfuzz.model.edit import prune
from mutfuzz.model.memory import copies, layouts, overlap
from mutfuzz.model.verdict import LATER, Verdict
from mutfuzz.model.writes import effects as writes_of
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.mutate.recipe import Recipe, RecipeStep, seed_spec
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.promises import Nan
from mutfuzz.oracle.reference import Reference
from mutfuzz.runner.trial import Trial
from tests import effects
from tests.effects import WIDE, graph_of, normal, of
from tests.helpers import CASES, FIXTURES, real_defect


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 2), st.booleans()), min_size=1, max_size=3))
def test_copies_keep_values_strides_and_overlaps(cuts):
    whole = normal(6, 5)
    tensors = [(whole.T if is_turned else whole)[start::step] for start, step, is_turned in cuts]
    made = copies(tensors)
    assert layouts(made) == layouts(tensors)
    for old, new in zip(tensors, made, strict=True):
        assert (torch.equal(old, new), overlap(old, new)) == (True, False)
        assert overlap(new, made[0]) == overlap(old, tensors[0])


def test_a_stored_view_holds_nothing_else_of_its_base():
    secret = torch.tensor([1234.5, 1.0, 1234.5, 2.0])
    stored = crashfile.dumps(Crash(graph_of(of(torch.tanh, secret[1::2]))))
    assert secret[:1].numpy().tobytes() not in stored


@pytest.mark.parametrize(
    "carry", [lambda m: crashfile.loads(crashfile.dumps(Crash(m))).model, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_overlaps_survive_files_and_processes(carry):
    assert overlap(*carry(graph_of(effects.overlapping())).inputs.values())


def test_a_model_of_format_3_keeps_its_overlap_and_its_backward_pass():
    crash = crashfile.loads((FIXTURES / "v3" / "overlap.pt").read_bytes())
    assert (overlap(*crash.model.inputs.values()), crash.config.backward) == (True, True)


@pytest.mark.parametrize("make", [effects.backup, effects.cached, effects.streaming, effects.stale_scale])
def test_a_graph_keeps_writes_that_no_output_shows(make):
    assert writes_of(prune(graph_of(make())))


@pytest.mark.parametrize("make", [effects.streaming, effects.counting])
def test_the_reference_leaves_a_users_state_alone(make):
    model, inputs = make()
    subject = adopt((model, inputs), "model")
    reference = Reference(subject)
    assert subject.keeps_state
    assert judge(reference, [make()[0](*inputs) * (1 + 1e-7)]).verdict == Verdict.PASS
    assert torch.equal(model(*inputs), reference.outputs[0])


@pytest.mark.parametrize("route", ["export", "onnx", "torchscript"])
def test_a_compiler_that_keeps_no_state_neither_passes_nor_fails(warm, route):
    assert mutfuzz.check(effects.streaming(), route=route, opt=0).verdict == Verdict.UNSUPPORTED


def test_what_was_not_compared_is_said(warm):
    checked = mutfuzz.check(of(nn.ReLU(inplace=True)), route="export", opt=0, backward=True)
    assert checked.verdict == Verdict.PASS
    assert [("writes to its inputs" in note, "Gradients were not" in note) for note in checked.notes[-2:]] == [
        (True, False),
        (False, True),
    ]


def test_a_loose_tolerance_is_said(warm):
    def notes(dtype):
        return mutfuzz.check(of(nn.Softmax(-1), normal(4, 9).to(dtype)), route="export", opt=0).notes

    assert ("tolerance of" in notes(torch.float16)[-1], "tolerance of" in str(notes(torch.float32))) == (True, False)


@pytest.mark.parametrize("with_data", [False, True])
def test_a_compiled_model_that_repeats_its_first_result_fails(tmp_path, monkeypatch, with_data):
    run, first = Executable.run, []
    monkeypatch.setattr(Executable, "run", lambda *args: (first.append(run(*args)), first[0])[1])
    (tmp_path / "model.py").write_text("import torch\ndef build(): return torch.nn.Tanh(), torch.randn(4, 3)")
    np.save(tmp_path / "data.npy", normal(4, 3).numpy())
    case = ModelSource(str(tmp_path / "model.py")), DataSource(str(tmp_path / "data.npy")) if with_data else None
    result = jobs.check(Monitor(), case, choice.quick(Config("onnx")), None, Probe())
    assert (result.verdict, result.stage) == (Verdict.WRONG_RESULT, LATER)


def verdict(pair, change, **options):
    reference = Reference(adopt(pair, "model"))
    return judge(reference, [change(y.clone()) for y in reference.outputs], **options).verdict


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint64])
def test_the_lowest_bit_of_a_wide_integer_counts(dtype):
    pair = of(torch.clone, WIDE.to(dtype))
    assert verdict(pair, lambda y: y) == Verdict.PASS
    assert verdict(pair, lambda y: (y.view(torch.int64) ^ 1).view(dtype)) == Verdict.WRONG_RESULT


def with_row(row, change):
    return lambda y: torch.cat([y[:row], change(y[row : row + 1]), y[row + 1 :]])


def test_half_precision_loosens_only_what_went_through_it():
    pair = of(lambda x: torch.cat([x[:1].bfloat16().exp().float(), x[1:].exp()]))
    assert verdict(pair, with_row(0, lambda y: y * 1.01)) == Verdict.PASS
    assert verdict(pair, with_row(1, lambda y: y * 1.01)) == Verdict.WRONG_RESULT


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x.sqrt().nan_to_num(3.0), torch.tensor([[-1.0], [4.0]])),
        (lambda x: x.to(torch.int8), torch.tensor([[300.5], [4.5]])),
        (lambda x: x * 2 // 2, torch.tensor([[2**31 - 1], [4]], dtype=torch.int32)),
    ],
    ids=["NaN", "cast", "overflow"],
)
def test_an_undefined_value_excuses_only_what_depends_on_it(function, x):
    assert verdict(of(function, x), with_row(0, lambda y: y + 1)) == Verdict.INCONCLUSIVE
    assert verdict(of(function, x), with_row(1, lambda y: y + 1)) == Verdict.WRONG_RESULT


def test_what_becomes_of_nan_is_the_backends_to_say():
    verdicts = [verdict(of(torch.log), torch.nan_to_num, nan=nan) for nan in (Nan.IGNORED, Nan.UNSPECIFIED, Nan.KEPT)]
    assert verdicts == [Verdict.PASS, Verdict.INCONCLUSIVE, Verdict.WRONG_RESULT]


def test_a_write_that_races_with_its_own_reads_has_no_right_result():
    def shifted(x):
        y = x.clone()
        y[1:, ::2].add_(y[:-1, ::2])
        return y

    racing, orderly = graph_of(of(shifted)), graph_of(effects.backup())
    assert [dialect_of(model).is_disputed(model) for model in (racing, orderly)] == [True, False]


@pytest.mark.parametrize("mutation", inductor.ABOUT.mutations)
def test_the_mutations_for_effects_give_models_that_eager_mode_passes(mutation):
    mutator = Mutator({"resnet18": seed_spec("resnet18")})
    mutants = [mutator.make(Recipe("resnet18", i, steps=(RecipeStep(mutation, i),))) for i in range(4)]
    config = Config("module", 0, backend="inductor", recompile=False)
    verdicts = {Trial(subject_of(mutant.model)).test(config, Monitor()).verdict for mutant in mutants}
    assert any(len(mutant.history) == 2 for mutant in mutants)
    assert Verdict.PASS in verdicts <= {Verdict.PASS, Verdict.INCONCLUSIVE}


@real_defect
def test_folding_after_writes_in_place_is_misuse(sandbox):
    crash = crashfile.loads((CASES.parents[1] / "corpus" / "53541a8e62" / "minimal.pt").read_bytes())
    outcome = sandbox.test(crash.model, crash.config)
    assert (outcome.verdict, "FoldConstant cannot run" in outcome.message) == (Verdict.UNSUPPORTED, True)
