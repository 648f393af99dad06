"""Defects that something else in the model hides: an unsupported operator, or another defect inside a branch."""

import onnx
import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.dialects.any import adopt
from mutfuzz.model.config import Config
from mutfuzz.triage.reduce import refusals
from mutfuzz.triage.reduce.pieces import pieces
from mutfuzz.triage.reduce.problem import Prober
from tests.helpers import Lambda, graph, real_defect, reduce

pytestmark = real_defect
X = torch.randn(1, 1, 7, 7, generator=torch.Generator().manual_seed(0))
BAD_POOL = 'MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_LOWER">'


def onnx_model(body):
    text = f"""<ir_version: 9, opset_import: ["" : 19]> g (float[1,1,7,7] x) => (float[?,?,?,?] y)
        <float zero = {{0}}, int64[4] sizes = {{1,1,3,3}}> {{ {body} }}"""
    return adopt((onnx.parser.parse_model(text), {"x": X.numpy()}), "model").graph


def test_a_defect_that_no_small_piece_holds_is_found_among_unsupported_operators(sandbox):
    """The piece for pooling is that of the first, which is healthy."""

    def pool(divisor):
        return nn.AvgPool2d(2, 1, divisor_override=divisor)

    filler = [nn.Tanh() for _ in range(4)]
    layers = [pool(4), *filler, torch.lgamma, *filler, pool(3), *filler, torch.digamma, nn.Tanh()]
    model = graph(*layers)
    assert sandbox.test(model, Config("fx")).verdict == "unsupported"
    findings, _ = reduce(sandbox, model, Config("fx"))
    assert [finding.ops for finding in findings] == [["AvgPool2d"]]


def test_each_mode_of_an_operator_has_a_piece():
    resizes = [nn.Upsample(scale_factor=1.2, mode=mode) for mode in ("bilinear", "bicubic")]
    model = graph(resizes[0], *(nn.Tanh() for _ in range(6)), resizes[1], nn.Tanh())
    modes = {node.kwargs.get("mode") for piece in pieces(model) for node in piece.operators}
    assert modes == {"bilinear", "bicubic", None}


def test_a_model_that_is_only_unsupported_has_no_finding(sandbox):
    findings, minimizer = reduce(sandbox, graph(nn.Tanh(), torch.lgamma, nn.Tanh()), Config("fx"))
    assert (findings, minimizer.unconfirmed) == ([], [])


def test_only_the_refused_operators_are_taken_out(sandbox, monkeypatch):
    model = graph(torch.lgamma, nn.Tanh(), nn.Tanh(), torch.digamma, nn.Tanh(), nn.Tanh(), nn.Tanh(), nn.Tanh())

    def labels():
        names = refusals.refused(Prober(sandbox), model, Config("fx", 2))
        return [node.label for node in model.operators if node.name in names]

    assert labels() == ["lgamma", "digamma"]
    monkeypatch.setattr(refusals, "_MOST_TESTS", 1)
    assert labels() == ["lgamma", "Tanh", "Tanh", "digamma"]


@pytest.mark.parametrize("later", [0, 1, 4])
def test_of_operators_that_are_refused_only_together_the_last_is_taken_out(sandbox, later):
    rest = " ".join(f"v{i + 1} = Tanh(v{i})" for i in range(later))
    model = onnx_model(
        f"""s = Shape(x) both = Concat<axis=0>(s, s) t = Tanh(x) widths = Sign(both) v0 = Pad(t, widths)
        {rest} y = Identity(v{later})"""
    )
    assert sandbox.test(model, Config("onnx")).verdict == "unsupported"
    assert refusals.refused(Prober(sandbox), model, Config("onnx")) == {"v0"}


def test_the_same_holds_for_a_module_that_cannot_be_captured(warm, tmp_path):
    def head(x):
        x = nn.functional.interpolate(x, scale_factor=1.2, mode="bicubic")
        return torch.linalg.det(x) * (2 if x.sum().item() > -1e9 else 3)  # only a tracer gets past this

    pair, options = (Lambda(head), X), {"route": "onnx", "opt": 0}
    assert mutfuzz.check(pair, **options).verdict == "unsupported"
    assert [finding.ops for finding in mutfuzz.minimize(pair, corpus=tmp_path, **options).findings] == [["Resize"]]


def test_the_search_goes_on_behind_a_culprit_inside_a_branch(sandbox):
    model = onnx_model(
        f"""m = Abs(x) s = ReduceSum<keepdims=0>(m) c = Greater(s, zero)
        z = If(c) <then_branch = t () => (float[1,1,?,?] a) {{ n = Neg(x) a = {BAD_POOL}(n) }},
                   else_branch = e () => (float[1,1,?,?] b) {{ b = Relu(x) }}>
        y = Resize<mode="linear", antialias=1>(z, , , sizes)"""
    )
    findings, _ = reduce(sandbox, model, Config("onnx"))
    assert sorted(finding.ops for finding in findings) == [["MaxPool"], ["Resize"]]
