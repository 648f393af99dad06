"""Each element is judged against its own noise, in both dialects."""

import numpy as np
import onnx
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from mutfuzz.dialects.any import adopt
from mutfuzz.dialects.noise import Noise
from mutfuzz.oracle.judge import judge
from mutfuzz.oracle.reference import InvalidModelError, Reference
from tests.helpers import Lambda

X = torch.randn(4, 16, generator=torch.Generator().manual_seed(0))
LOWEST = torch.finfo().min


def torch_reference(function, x=X):
    return Reference(adopt((Lambda(function), x), "model"))


def onnx_reference(text, opset=18, **feed):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> {text}')
    return Reference(adopt((model, {name: np.asarray(x) for name, x in feed.items()}), "model"))


def verdict(reference, *actual):
    return judge(reference, list(actual)).verdict


@given(
    st.integers(0, 2**16),
    st.sampled_from([1e-20, 1e-6, 1.0, 1e9, 1e25]),
    st.sampled_from([1e-25, 1e-3, 640.0, 1e30]),
    st.sampled_from([-1e4, -1e9, LOWEST, -torch.inf]),
    st.sampled_from(["torch", "onnx"]),
    st.booleans(),
)
@pytest.mark.slow
def test_an_error_of_one_percent_is_caught_among_masks_and_huge_and_tiny_values(
    seed, scale, other, mask, dialect, alone
):
    generator = torch.Generator().manual_seed(seed)
    x, w = torch.randn(3, 8, generator=generator), torch.randn(8, 8, generator=generator)
    masks = torch.full((3, 2), mask)

    def model(x):
        return torch.cat([x @ w * scale, x * other, masks], 1)

    reference = torch_reference(model, x)
    if dialect == "onnx":
        text = """g (float[3,8] x, float[8,8] w, float s, float o, float[3,2] m) => (float[3,18] y) {
            p = MatMul(x, w) a = Mul(p, s) b = Mul(x, o) y = Concat<axis=1>(a, b, m) }"""
        reference = onnx_reference(text, x=x, w=w, s=np.float32(scale), o=np.float32(other), m=masks)
    healthy = torch.cat([(x.flip(1) @ w.flip(0)) * scale, x * other, masks], 1)  # added up in another order
    assert verdict(reference, healthy) == "pass"
    row = seed % 3
    column = int(healthy[row, :8].abs().argsort()[1 + seed % 7]) if seed % 2 else 8 + seed % 8
    wrong = healthy.clone()
    wrong[(row, column) if alone else (slice(None), slice(8))] *= 1.01
    assert verdict(reference, wrong) == "wrong-result"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64])
def test_exact_values_stay_exact(dtype):
    def model(x):
        kept = (x > 0).long().to(dtype)
        return (1 - kept) * -1e4, kept.cumsum(1) - 1, torch.cat([x, x.flip(0)]).relu(), x * kept

    reference = torch_reference(model, X.to(dtype).float().to(dtype))
    for seed in range(3):
        assert all(map(torch.equal, reference.subject.jittered(Noise(seed)), reference.outputs))


@pytest.mark.parametrize("opset", [11, 18, 25])
@pytest.mark.parametrize("kind", ["float", "float16", "double"])
def test_jitter_reaches_into_subgraphs_at_every_opset_and_dtype(opset, kind):
    text = f"""g (int64 n, bool c, {kind}[4,16] x) => ({kind}[4,16] y) {{
        y = Loop(n, c, x) <body = b (int64 i, bool go, {kind}[4,16] v) => (bool on, {kind}[4,16] w) {{
            on = Identity(go)
            w = If(go) <then_branch = t () => ({kind}[4,16] a) {{ a = Sin(v) }},
                        else_branch = e () => ({kind}[4,16] z) {{ z = Neg(v) }}> }}> }}"""
    x = X.numpy().astype({"float": "float32", "double": "float64"}.get(kind, kind))
    reference = onnx_reference(text, opset, n=2, c=True, x=x)
    (plain,), (moved,) = reference.outputs, reference.subject.jittered(Noise(0))
    assert not torch.equal(moved, plain)
    assert reference.exact.outputs[0].dtype == torch.float64
    assert (verdict(reference, moved), verdict(reference, plain * 1.1)) == ("pass", "wrong-result")


def test_a_scan():
    text = """g (float[16] s, float[4,16] x) => (float[16] y, float[16,4] z) {
        y, z = Scan<num_scan_inputs=1, scan_input_directions=[1], scan_output_axes=[1],
            body = b (float[16] a, float[16] v) => (float[16] n, float[16] o) {
                n = Add(a, v) o = Identity(n) }>(s, x) }"""
    reference = onnx_reference(text, s=torch.zeros(16), x=X)
    assert verdict(reference, X.sum(0), X.flip(0).cumsum(0).T) == "pass"


def test_a_graph_that_breaks_the_specification_is_invalid_even_if_the_evaluator_would_run_it():
    with pytest.raises(InvalidModelError):
        onnx_reference("g (int64[2] x) => (int64[2] y) { y = Sin(x) }", x=np.arange(2))


def test_where_the_two_onnx_runtimes_disagree_neither_is_held_against_the_compiler(monkeypatch):
    from mutfuzz.dialects.onnx import runs

    by_runtime = runs.by_runtime
    monkeypatch.setattr(runs, "by_runtime", lambda *arguments: [y + 1 for y in by_runtime(*arguments)])
    reference = onnx_reference("g (float[4,16] x) => (float[4,16] y) { y = Tanh(x) }", x=X)
    assert [verdict(reference, X.tanh() + offset) for offset in range(3)] == ["pass", "inconclusive", "wrong-result"]


@pytest.mark.parametrize(
    ("function", "wrong"),
    [
        (lambda x: x[:0], X[:, :0]),
        (lambda x: torch.tensor(x.shape), torch.tensor([4, 15])),
        (lambda x: torch.ones_like(x), torch.zeros_like(X)),
        (lambda x: x / 0, X * 0),
        (lambda x: x / 0, -X / 0),
    ],
    ids=["empty", "shape", "constant", "finite", "other infinity"],
)
def test_empty_constant_and_infinite_outputs_can_be_right_or_wrong(function, wrong):
    reference = torch_reference(function)
    assert (verdict(reference, function(X)), verdict(reference, wrong)) == ("pass", "wrong-result")


def test_noise_beside_a_mask_is_still_all_noise():
    def model(x):
        return torch.cat([(x + 1e8) - 1e8, torch.full((4, 100), -1e4)], 1)

    assert verdict(torch_reference(model), model(X)) == "inconclusive"


def test_an_output_that_cannot_be_judged_outweighs_one_that_passes():
    assert verdict(torch_reference(lambda x: (x.tanh(), x * torch.nan)), X.tanh(), X) == "inconclusive"


def test_equal_scores_may_come_out_in_any_order():
    reference = torch_reference(lambda x: x.relu().sort(1))
    values, indices = X.relu().flip(1).sort(dim=1, stable=True)
    assert verdict(reference, values, 15 - indices) == "pass"
    assert verdict(reference, values, (15 - indices).flip(1)) == "wrong-result"
    stable = torch_reference(lambda x: x.relu().sort(dim=1, stable=True))
    assert verdict(stable, values, 15 - indices) == "wrong-result"


def test_boxes_of_equal_score_may_be_kept_in_any_order():
    def detect(x):
        return x[torchvision.ops.nms(x, x[:, 0] * 0 + 0.5, 0.5)]

    boxes = torch.arange(8.0)[:, None] * 10 + torch.tensor([0, 0, 5, 5])
    assert verdict(torch_reference(detect, boxes), boxes.flip(0)) == "pass"


@pytest.mark.parametrize(
    ("scale", "epsilon", "expected"),
    [(100, 2**-10, "inconclusive"), (1, 2**-10, "wrong-result"), (100, 0, "wrong-result")],
)
def test_lowered_precision_may_overflow_inside_an_operator(scale, epsilon, expected):
    reference = torch_reference(lambda x: torch.nn.functional.scaled_dot_product_attention(x, x, x), X[None] * scale)
    (right,) = reference.outputs
    assert judge(reference, [right.index_fill(1, torch.tensor(0), torch.nan)], epsilon).verdict == expected


def test_an_output_that_collapses_to_zero_within_its_noise_does_not_pass():
    x = (10 * torch.eye(3) - 10).half()
    reference = onnx_reference("g (float16[3,3] x) => (float16[3,3] y) { y = LogSoftmax(x) }", x=x)
    (right,) = reference.outputs
    assert [judge(reference, [y]).verdict for y in (right, right.where(right < -1, 0))] == ["pass", "inconclusive"]


@pytest.mark.parametrize("body", ["y = Mul(e, large)", "c = Greater(e, zero) f = Cast<to=1>(c) y = Add(f, x)"])
def test_denormals_inside_an_onnx_graph_may_be_flushed(body):
    text = f"g (float[50] x) => (float[50] y) <float large = {{1e30}}, float zero = {{0}}> {{ e = Exp(x) {body} }}"
    x = torch.linspace(-100, 0, 50)
    reference = onnx_reference(text, x=x)
    (right,) = reference.outputs

    def flushed_below(least):
        e = x.exp().where(x.exp() >= least, 0)
        return e * 1e30 if "Mul" in body else (e > 0) + x

    assert not torch.allclose(flushed_below(torch.finfo().tiny), right, atol=0)
    assert [verdict(reference, flushed_below(least)) for least in (torch.finfo().tiny, 1e-36)] == [
        "pass",
        "wrong-result",
    ]


def test_onnx_runtimes_spelling_of_uint64():
    reference = onnx_reference("g (uint64[2] x) => (uint64[2] y) { y = Add(x, x) }", x=np.array([1, 2], np.uint64))
    assert reference.outputs[0].tolist() == [2, 4]


@pytest.mark.parametrize(("length", "value"), [(1632, 57.13137), (20_000, 0.7)])
@pytest.mark.parametrize(
    ("function", "of_centred"),
    [
        (torch.var, lambda d: d.square().mean()),
        (lambda x: (x - x.mean()).square().mean(), lambda d: d.square().mean()),
        (lambda x: torch.layer_norm(x, x.shape), lambda d: d / (d.square().mean() + 1e-5).sqrt()),
    ],
)
def test_the_mean_of_equal_values_may_drift(function, of_centred, length, value):
    x = torch.full((length,), value)
    actual = of_centred(x - float(x.numpy().cumsum()[-1]) / length)
    assert actual.abs().max() > 0
    assert verdict(torch_reference(function, x), actual) != "wrong-result"
    varied = x + torch.randn(length, generator=torch.Generator().manual_seed(0)) * value
    assert verdict(torch_reference(function, varied), function(varied) * 1.01) == "wrong-result"
