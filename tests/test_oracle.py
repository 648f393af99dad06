import json

import pytest
import torch
from torch import nn

from mutfuzz.backends.tvm import errors, space
from mutfuzz.dialects.any import adopt
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Symptom
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.reference import InvalidModelError, Reference
from mutfuzz.support.raised import Raised
from tests.helpers import FIXTURES, Lambda

X = torch.randn(4, 64, generator=torch.Generator().manual_seed(0))


def reference_of(net, inputs):
    return Reference(adopt((net, inputs), "model"))


def outcome(function, actual, x=X, config=None):
    return judge(
        reference_of(Lambda(function), [x]),
        actual if isinstance(actual, list) else [actual],
        space.precision(config or Config()),
    )


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_the_tolerance_follows_the_scale_of_the_output(scale):
    assert outcome(lambda x: x * scale, X * scale * (1 + 3e-7)).verdict == "pass"
    assert outcome(lambda x: x * scale, X * scale * 1.001).verdict == "wrong-result"


@pytest.mark.parametrize("layer", [nn.Conv1d(4, 4, 3), nn.PReLU(), nn.LSTM(64, 2), nn.Linear(64, 2)])
def test_the_exact_run_is_in_float64_and_leaves_the_model_alone(layer):
    assert reference_of(layer.eval(), [X[None]]).exact.outputs[0].dtype == torch.float64
    assert next(layer.parameters()).dtype == torch.float32


def test_shape_dtype_and_count_of_outputs():
    assert outcome(torch.neg, -X.T).symptom == Symptom.SHAPE
    assert outcome(torch.neg, -X.double()).symptom == Symptom.DTYPE
    assert outcome(lambda x: (x + 1, x > 0), X + 1).symptom == Symptom.SHAPE


def test_the_worst_of_several_outputs_of_any_dtype_decides():
    def model(x):
        return {"a": x.half(), "b": (x > 0, x.argmax(1))}

    assert outcome(model, [X.half(), X > 0, X.argmax(1)]).verdict == "pass"
    wrong = outcome(model, [X.half(), X > 0, X.argmin(1)])
    assert (wrong.verdict, wrong.output) == ("wrong-result", 2)


def test_a_long_sum_may_be_added_up_one_by_one():
    x = torch.full((1, 50176), 0.1) + torch.rand(1, 50176, generator=torch.Generator().manual_seed(0)) * 1e-3
    naive = torch.from_numpy(x.numpy().cumsum(dtype="float32")[-1:])
    assert not torch.equal(naive, x.sum(1))
    assert outcome(lambda x: x.sum(1), naive, x).verdict == "pass"


def test_a_few_rounding_flips_pass_but_an_offset_of_one_step_does_not():
    def quantize(x):
        return (x * 3).round()

    x = X.repeat(40, 1) * 7
    x[0, :3] = (torch.tensor([4.5, 7.5, 9.5]) - 1e-6) / 3
    flipped = quantize(x)
    flipped[0, :3] = torch.tensor([5, 8, 10])
    assert not torch.equal(flipped, quantize(x))
    assert outcome(quantize, flipped, x).verdict == "pass"
    assert outcome(quantize, quantize(x) + 1, x).verdict == "wrong-result"


def test_a_finite_value_where_the_reference_is_infinite_is_wrong():
    def masked(x, value=-torch.inf):
        return x.masked_fill(x > 1, value)

    assert outcome(masked, masked(X)).verdict == "pass"
    assert outcome(masked, masked(X, 0)).verdict == "wrong-result"


def test_nan_where_the_reference_is_finite_is_wrong():
    assert outcome(torch.neg, (-X).index_fill(1, torch.tensor([3]), torch.nan)).verdict == "wrong-result"


@pytest.mark.parametrize(
    ("function", "actual"),
    [
        (lambda x: x * 0 + 1, torch.ones_like(X)),
        (lambda x: x * torch.nan, X),
        (lambda x: x.sqrt().nan_to_num(5.0), X.abs().sqrt()),
    ],
    ids=["constant", "not finite", "NaN on the way"],
)
def test_inconclusive(function, actual):
    assert outcome(function, actual).verdict == "inconclusive"


def test_a_pass_that_lowers_precision_is_judged_at_that_precision():
    coarse = X.half().tanh().float()
    assert outcome(torch.tanh, coarse).verdict == "wrong-result"
    assert outcome(torch.tanh, coarse, config=Config(passes=("ToMixedPrecision",))).verdict == "pass"


def test_a_model_that_does_not_repeat_itself_is_invalid():
    with pytest.raises(InvalidModelError, match="does not repeat"):
        reference_of(nn.Dropout(), [X])


@pytest.mark.parametrize(("verdict", "message"), json.loads((FIXTURES / "messages.json").read_text()))
def test_real_error_messages(verdict, message):
    assert errors.read(Raised.from_message(message)).verdict == verdict


def test_a_reduction_that_asks_for_half_precision_is_judged_in_it():
    x = torch.cat([X, -X], 1)  # the mean is 0, so the floor is no help

    def mean(x):
        return x.mean(dtype=torch.float16)

    assert outcome(mean, torch.tensor(2e-5).half(), x).verdict != "wrong-result"
    assert outcome(mean, torch.tensor(0.05).half(), x).verdict == "wrong-result"


def test_a_cast_to_int64_does_not_cost_the_exact_run():
    assert reference_of(Lambda(lambda x: x.to(torch.int64) * x), [X]).exact.outputs[0].dtype == torch.float64


def test_a_norm_may_round_whole_numbers_that_cancel():
    layer, x = nn.BatchNorm1d(1).eval(), torch.tensor([[2.0], [2.0]])
    layer.running_mean.fill_(2)
    layer.running_var.fill_(0.25**6 - layer.eps)
    layer.bias.data.fill_(0.125)
    reference = reference_of(layer, [x])
    reference.ignores_input = False
    assert judge(reference, [layer(x).detach() + 8e-6]).verdict == "pass"  # half a ULP of 2 * 64
    assert judge(reference, [layer(x).detach() + 0.01]).verdict == "wrong-result"


def test_an_operators_record_is_cut_to_its_name():
    record = (
        'ir.Op(span=None, ty=ir.Type(span=None), name="relax.rsqrt", description="", arguments=(ir.ArgumentInfo('
        'name="x", type_info="Tensor", description="The input tensor."),), num_inputs=1, support_level=10)'
    )
    assert (
        errors.read(Raised("TypeError", f"{record} requires floats")).message
        == "TypeError: relax.rsqrt requires floats"
    )


def test_what_uninitialized_memory_holds_does_not_sway_the_verdict():
    def pad(x):
        return nn.functional.pad(x[None], (1, 1, 1, 1), mode="circular")

    torch.use_deterministic_algorithms(True)  # which fills new tensors with NaN
    try:
        assert outcome(pad, pad(X) + 1).verdict == "wrong-result"
    finally:
        torch.use_deterministic_algorithms(False)
