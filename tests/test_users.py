"""Models as users have them, and situations from public bug reports."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import torchvision
from onnx import TensorProto, helper
from torch import nn

import mutfuzz
from tests.helpers import Lambda, real_defect

pytestmark = pytest.mark.usefixtures("warm")
USERS = Path(__file__).parent / "users"
X = torch.randn(2, 4, 6, 6, generator=torch.Generator().manual_seed(0))
EXPORT, ONNX = {"route": "export", "opt": 0}, {"route": "onnx", "opt": 0}


def report(name):
    return USERS / "reports" / f"{name}.py"


def broken_pool(x):
    return nn.functional.avg_pool2d(x, 2, divisor_override=3)


@real_defect
@pytest.mark.parametrize(
    ("name", "route", "verdict"),
    [
        ("masked_half", "export", "wrong-result"),
        ("masked_lowest", "export", "wrong-result"),
        ("boxes_and_scores", "export", "wrong-result"),
        ("keyword_inputs", "export", "wrong-result"),
        ("attention_mask", "onnx", "wrong-result"),
        ("new_opset", "onnx", "wrong-result"),
        ("no_runtime_kernel", "onnx", "pass"),
    ],
)
def test_models(name, route, verdict, tmp_path):
    model = f"{USERS}/models.py:{name}"
    assert mutfuzz.check(model, route=route, opt=0).verdict == verdict
    findings = mutfuzz.minimize(model, route=route, opt=0, corpus=tmp_path).findings
    assert [finding.nodes for finding in findings] == ([] if verdict == "pass" else [1])


@real_defect
@pytest.mark.parametrize(
    ("name", "route", "verdict", "ops"),
    [
        ("symbolic_width_same_pool", "onnx", "crash", [["MaxPool"]]),
        ("if_branch_quantizer_ties", "onnx", "pass", []),
        ("if_branch_holds_bad_pool", "onnx", "crash", [["MaxPool"]]),
        ("if_squeeze_branch_ranks", "onnx", "crash", [["Shape", "Gather", "Equal"], ["If", "Neg"]]),
        ("if_optional_output", "onnx", "crash", [["If"]]),
        ("cond_branch_holds_bad_add", "export", "wrong-result", [["add"]]),
        ("empty_reshape_minus_one", "export", "pass", []),
    ],
)
def test_reports(name, route, verdict, ops, tmp_path):
    assert mutfuzz.check(report(name), route=route, opt=0).verdict == verdict
    findings = mutfuzz.minimize(report(name), route=route, opt=0, corpus=tmp_path).findings
    assert [finding.ops for finding in findings] == ops
    assert not any("FromString" in Path(finding.path, "repro.py").read_text() for finding in findings)


@real_defect
def test_declared_symbolic_axes_are_tried_as_they_are_and_fixed():
    result = mutfuzz.check(report("symbolic_width_same_pool"), opt=0)
    assert [(r.dynamic, r.verdict) for r in result.results] == [(False, "pass"), (True, "crash")]
    assert "that the file declares; with fixed sizes the verdict is pass" in result.diagnosis.text


@real_defect
def test_an_infinite_output_is_called_that():
    diagnosis = mutfuzz.check(report("half_reduce_mean_overflow"), opt=0).diagnosis
    assert (diagnosis.kind, "values are infinite" in diagnosis.text) == ("divergence", True)


@real_defect
def test_the_compiler_cannot_write_to_the_references_weights():
    options = {"route": ["export", "fx", "torchscript"], "opt": 0, "passes": "DataflowUseInplaceCalls"}
    results = mutfuzz.check(report("inplace_overwrites_weight"), llvm_opt=[0, 3], **options).results
    assert [r.verdict for r in results] == ["wrong-result"] * 6
    assert len({f"{r.metrics['max_abs']:.3}" for r in results}) == 1


def test_strict_and_what_an_inconclusive_says(cli):
    Path("dead.py").write_text("import torch\ndef build(): return torch.nn.Threshold(1e9, 1.0), torch.ones(3)")
    Path("fine.py").write_text("import torch\ndef build(): return torch.nn.Tanh(), torch.ones(3)")
    flags = ["--route", "export", "--opt", 0]
    lenient, strict = cli("check", "dead.py", *flags), cli("check", "dead.py", *flags, "--strict")
    assert (lenient.status, strict.status, cli("check", "fine.py", *flags, "--strict").status) == (3, 3, 0)
    assert "same output for every input. Check that the weights are loaded" in strict.out


def test_no_passing_batch_outweighs_one_that_cannot_be_judged(tmp_path):
    torch.save(torch.cat([X.abs(), -X.abs(), X.abs()]), tmp_path / "data.pt")
    result = mutfuzz.check(Lambda(torch.sqrt), data=tmp_path / "data.pt", batch_size=2, **EXPORT)
    assert (result.verdict, "samples 2 to 3" in result.diagnosis.text) == ("inconclusive", True)


@real_defect
def test_a_batch_of_small_values_is_not_judged_by_the_noise_of_a_large_one(tmp_path):
    torch.save(torch.cat([X * 0 + 1e6, X * 1e-3]), tmp_path / "data.pt")
    model = Lambda(lambda x: (x + broken_pool(x * (x < 1)).mean()).flatten(1))
    (result,) = mutfuzz.check(model, data=tmp_path / "data.pt", batch_size=2, **EXPORT).results
    assert (result.verdict, result.worst_sample in (2, 3)) == ("wrong-result", True)


class Keywords(nn.Module):
    def forward(self, x, *, gain, flip=False):
        return {"y": (x * gain).flip(0) if flip else x * gain, "nothing": None, "more": {"z": x.tanh()}}


@pytest.mark.parametrize("route", ["export", "onnx", "fx", "torchscript", "onnx-dynamo"])
def test_keyword_inputs_and_dict_results_take_every_route(route):
    inputs = (X,), {"gain": X.cos(), "flip": False}
    assert mutfuzz.check((Keywords(), inputs), route=route, opt=0).verdict == "pass"


def test_a_pt2_file_with_keywords_and_a_dynamic_batch(tmp_path):
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(Keywords(), (X,), {"gain": X.cos()}, dynamic_shapes={"x": batch, "gain": batch})
    torch.export.save(program, tmp_path / "model.pt2")
    torch.save((X.repeat(3, 1, 1, 1), X.repeat(3, 1, 1, 1)), tmp_path / "data.pt")
    options = {"data": tmp_path / "data.pt", "batch_size": 5, "route": ["export", "onnx"], "opt": 0}
    results = mutfuzz.check(tmp_path / "model.pt2", **options).results
    assert [(r.verdict, r.accuracy.samples) for r in results] == [("pass", 6)] * 2


@real_defect
def test_a_python_operator_whose_name_ends_in_underscores_is_not_in_place(tmp_path):
    model = Lambda(lambda x: broken_pool(x * ((x > 0) & (x < 1))) if x.shape[0] else x)
    (finding,) = mutfuzz.minimize((model, X), corpus=tmp_path, **EXPORT).findings
    assert finding.ops == ["avg_pool2d"]


@real_defect
def test_a_module_that_cannot_be_captured_is_reduced_through_its_exported_graph(tmp_path):
    def head(x):
        first, second = x.chunk(2, 1)
        return first * second * (2 if x.sum().item() > -1e9 else 3)  # only a tracer gets past this

    (finding,) = mutfuzz.minimize((Lambda(head), X), corpus=tmp_path, **ONNX).findings
    assert "Slice" in finding.ops


@real_defect
def test_a_findings_folder_stays_small(tmp_path):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(40_000, 64), nn.Linear(64, 8), nn.SELU())
    (finding,) = mutfuzz.minimize((model, torch.tensor([[3, 39_000, 17]])), corpus=tmp_path, **EXPORT).findings
    assert sum(path.stat().st_size for path in Path(finding.path).iterdir()) < 100_000


def parsed(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> {text}')


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.FLOAT8E4M3FN])
def test_packed_weights(kind, tmp_path):
    model = parsed("g (float[4] x) => (float[4] y) <float s = {0.5}> { d = DequantizeLinear(w, s) y = Mul(x, d) }")
    model.graph.initializer.append(helper.make_tensor("w", kind, [4], [1, -2, 3, 4]))
    pair = model, {"x": np.arange(4, dtype=np.float32)}
    verdict = mutfuzz.check(pair, opt=0).verdict
    assert verdict in ("pass", "unsupported", "crash")
    assert bool(mutfuzz.minimize(pair, opt=0, corpus=tmp_path).findings) == (verdict == "crash")


def test_a_sequence_input():
    model = parsed("g (seq(float[2]) s) => (float[?] y) { y = ConcatFromSequence<axis=0>(s) }")
    result = mutfuzz.check((model, {"s": [np.ones(2, np.float32), np.zeros(2, np.float32)]}), opt=0)
    assert (result.verdict, "built inside the graph from 2 tensors" in result.notes[0]) == ("pass", True)


def tiny(name):
    import transformers

    torch.manual_seed(0)
    if name == "bert":
        sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
        return transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes)).eval()
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=50, n_embd=8, n_layer=1, n_head=2)).eval()


@pytest.mark.parametrize("name", ["bert", "gpt2"])
def test_a_hugging_face_folder(name, tmp_path):
    pytest.importorskip("transformers")
    tiny(name).save_pretrained(tmp_path)
    assert mutfuzz.check(tmp_path, route=["export", "onnx-dynamo"], opt=0).verdict == "pass"


def test_a_cache_goes_in_and_comes_out():
    pytest.importorskip("transformers")
    model = tiny("gpt2")
    with torch.no_grad():
        cache = model(torch.tensor([[1, 2, 3]]), use_cache=True).past_key_values
    inputs = {"input_ids": torch.tensor([[4]]), "past_key_values": cache, "use_cache": True}
    assert mutfuzz.check((model, inputs), route=["export", "onnx"], opt=0).verdict == "pass"


def test_a_detectors_equal_scores_are_nobodys_fault():
    """An untrained SSD with a one-layer backbone: most scores tie, and top-k and NMS order them as they like."""
    detection = torchvision.models.detection
    torch.manual_seed(0)
    backbone = nn.Conv2d(3, 4, 8, stride=8)
    backbone.out_channels = [4]
    head = detection.ssdlite.SSDLiteHead([4], [4], 2, nn.BatchNorm2d)
    anchors = detection.anchor_utils.DefaultBoxGenerator([[2]])
    model = detection.ssd.SSD(backbone, anchors, (32, 32), 2, head=head, topk_candidates=20, detections_per_img=10)
    result = mutfuzz.check((model.eval(), torch.rand(1, 3, 32, 32)), **ONNX)
    assert result.verdict in ("pass", "inconclusive", "unsupported", "crash")
    assert result.results[0].stage != "exporter"


@real_defect
def test_the_search_goes_on_behind_a_detectors_nms(tmp_path):
    class Detector(nn.Module):
        def forward(self, x, boxes):
            x = nn.functional.interpolate(x, scale_factor=1.1, mode="bicubic")
            for _ in range(30):
                x = x.flip(2) + 1
            return x, torchvision.ops.batched_nms(boxes, boxes[:, 0], boxes[:, 0].long() % 2, 0.5)

    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 1, 3, 3], [5, 5, 7, 7]])
    findings = mutfuzz.minimize((Detector(), (X, boxes)), corpus=tmp_path, **ONNX).findings
    assert {"nms", "upsample_bicubic2d"} <= {op for finding in findings for op in finding.ops}
