"""Public reports of lost accuracy, rebuilt at a small size."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
import torchvision
from torch import nn

import mutfuzz
from mutfuzz.diagnose.explain import explain
from mutfuzz.diagnose.results import Result
from mutfuzz.inputs import crashfile
from mutfuzz.model.config import Config
from mutfuzz.model.verdict import Outcome, Verdict
from mutfuzz.mutate.recipe import SeedSpec
from mutfuzz.mutate.seeds import build_seed
from tests.helpers import Lambda, real_defect

pytestmark = pytest.mark.usefixtures("warm")


@pytest.fixture(autouse=True)
def _seeded_in_scratch(tmp_path, monkeypatch):
    torch.manual_seed(0)
    monkeypatch.chdir(tmp_path)


def to_onnx(model, x, **options):
    torch.onnx.export(
        model.eval(), (x,), "model.onnx", dynamo=False, input_names=["image"], opset_version=18, **options
    )
    return "model.onnx"


def scrambled_layer_norm(shape):
    norm = nn.LayerNorm(shape)
    nn.init.uniform_(norm.weight, 0.5, 1.5)
    return norm


def test_tvm_9818_negative_epsilon(cli):
    model = torchvision.models.mobilenet_v3_small(norm_layer=partial(nn.BatchNorm2d, eps=-1.0), num_classes=4)
    torch.save(model.eval(), "model.pt")
    run = cli("check", "model.pt", "--shape", "1,3,32,32", "--json")
    assert (run.status, run.json["verdict"]) == (2, "invalid")
    assert run.json["diagnosis"]["layer"] == "features.0.1 (BatchNorm2d)"


def test_tvm_9818_as_onnx():
    proto = onnx.load(
        to_onnx(nn.Sequential(nn.Hardswish(), nn.BatchNorm2d(3), nn.Conv2d(3, 2, 1)), torch.randn(1, 3, 4, 4))
    )
    (norm,) = (node for node in proto.graph.node if node.op_type == "BatchNormalization")
    next(a for a in norm.attribute if a.name == "epsilon").f = -2.0
    onnx.save(proto, "model.onnx")
    result = mutfuzz.check("model.onnx")
    assert (result.verdict, result.diagnosis.kind) == ("invalid", "invalid-model")
    assert result.diagnosis.layer == f"{norm.output[0]} (BatchNormalization)"


@real_defect
def test_tvm_12630_wrong_only_at_high_levels():
    model = torchvision.models.DenseNet(4, (1, 1), 8, num_classes=5)
    model.features.transition1.pool = nn.Sequential(scrambled_layer_norm([6, 6, 6]), nn.AvgPool2d(2))
    result = mutfuzz.check(to_onnx(model, torch.randn(1, 3, 24, 24)))
    assert [r.verdict for r in result.results] == ["pass", "pass", "wrong-result"]
    assert (result.diagnosis.first_failing_opt, result.diagnosis.culprit_pass) == (3, "ConvertLayout")
    assert result.diagnosis.next.startswith("mutfuzz minimize model.onnx")


def xception_like(*middle):
    """Channels-last, with separable convolutions; its first two classes are all but the same."""
    head = nn.Linear(8, 6)
    head.weight.data[1] = head.weight.data[0] * (1 + 1e-7 * torch.randn(8))
    head.bias.data[:2] = 1
    layers = [nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, groups=8), nn.Conv2d(8, 8, 1), *middle, nn.ReLU()]
    return nn.Sequential(Lambda(lambda x: x.permute(0, 3, 1, 2)), *layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


def test_tvm_7678_near_ties():
    images = torch.randn(300, 10, 10, 3) * 4
    np.savez("data.npz", x_test=images.numpy(), y_test=np.eye(6)[np.zeros(300, int)], x_train=np.zeros(1))
    model = to_onnx(xception_like(), images[:1], dynamic_axes={"image": {0: "batch"}})
    result = mutfuzz.check(model, data="data.npz", opt=2, batch_size=32)
    accuracy = result.results[0].accuracy
    assert (result.verdict, result.diagnosis.kind, accuracy.samples) == ("pass", "near-ties", 300)
    assert 0 < accuracy.disagreements == accuracy.near_ties
    assert accuracy.top5 == accuracy.reference_top5 == 1


@real_defect
def test_tvm_7678_real_divergence_with_layers_and_the_worst_sample(cli):
    images = torch.randn(10, 10, 10, 3)
    torch.save(images, "data.pt")
    model = to_onnx(xception_like(scrambled_layer_norm([8, 6, 6])), images[:1])
    run = cli(
        "check",
        model,
        "--data",
        "data.pt",
        "--opt",
        0,
        "--pass",
        "ConvertLayout",
        "--layers",
        "--save",
        "crash.pt",
        "--json",
    )
    diagnosis = run.json["diagnosis"]
    assert (run.status, diagnosis["kind"], diagnosis["culprit_pass"]) == (1, "divergence", "ConvertLayout")
    assert diagnosis["layer"].endswith("(LayerNormalization)")
    assert run.json["layers"][1]["status"] == "agrees"
    assert Path("layers.png").read_bytes().startswith(b"\x89PNG")
    (saved,) = crashfile.loads(Path("crash.pt").read_bytes()).model.inputs.values()
    assert torch.equal(saved[0], images[run.json["results"][0]["worst_sample"]])


def small_resnet():
    model = torchvision.models.ResNet(
        torchvision.models.resnet.Bottleneck, [1, 1, 1, 1], num_classes=40, width_per_group=4
    )
    return model.eval()


@real_defect
def test_forum_constant_output():
    """The fx importer normalizes with batch statistics, which leaves nothing of a 1x1 map."""
    torch.save((torch.randn(3, 3, 32, 32), torch.arange(3)), "data.pt")
    result = mutfuzz.check(small_resnet(), data="data.pt", route="fx", opt=2, batch_size=1)
    assert (result.verdict, result.diagnosis.kind) == ("wrong-result", "ignores-input")


def test_forum_zero_accuracy_on_both_sides():
    model, images = small_resnet(), torch.randn(9, 3, 32, 32)
    labels = model(images).argmin(1)
    torch.save([(image, int(label)) for image, label in zip(images, labels, strict=True)], "data.pt")
    result = mutfuzz.check(model, data="data.pt", route="onnx", opt=2)
    assert (result.verdict, result.diagnosis.kind) == ("pass", "preprocessing-or-labels")
    assert result.results[0].accuracy.top1 == result.results[0].accuracy.reference_top1 == 0


def quantized_deit(bits):
    arguments = {"img_size": 64, "depth": 1, "embed_dim": 96, "num_classes": 10}
    spec = SeedSpec(model="timm/deit_tiny_patch16_224", shape=(1, 3, 64, 64), arguments=arguments, quantize=bits)
    Path("deit.pt").write_bytes(crashfile.dumps(crashfile.Crash(build_seed(spec))))
    return "deit.pt"


@real_defect
def test_i_vit_unsupported_operator_and_range_by_name():
    result = mutfuzz.check(quantized_deit(16), route=["export", "onnx"], opt=0)
    assert (result.verdict, result.diagnosis.kind) == ("unsupported", "unsupported")
    assert "fake_quantize" in result.diagnosis.text
    assert "32767" in result.diagnosis.text


def test_i_vit_rounding_flips():
    torch.save(torch.randn(60, 3, 64, 64), "data.pt")
    result = mutfuzz.check(quantized_deit(8), data="data.pt", route="onnx", opt=2)
    assert (result.verdict, result.diagnosis.kind) == ("pass", "rounding-flips")


@real_defect
def test_i_vit_real_divergence_behind_a_quantizer():
    quantize = Lambda(lambda x: torch.fake_quantize_per_tensor_affine(x, 0.05, 0, -128, 127))
    model = nn.Sequential(quantize, nn.Conv2d(3, 4, 1), scrambled_layer_norm([4, 5, 5]), quantize)
    result = mutfuzz.check((model, torch.randn(2, 3, 5, 5)), route="onnx", opt=0, passes="ConvertLayout")
    assert result.diagnosis.kind == "divergence"


@pytest.mark.parametrize("lower", [Verdict.UNSUPPORTED, Verdict.INCONCLUSIVE, Verdict.CRASH])
def test_a_failure_that_only_a_higher_level_has_is_not_said_to_start_at_0(lower):
    def check(config, *_):
        return Result.of(config, Outcome(Verdict.WRONG_RESULT if config.opt >= 3 else lower, message="off"))

    facts = {"faulty_layer": None, "routes": ()}
    session = SimpleNamespace(check=check, facts=facts, model=None)
    diagnosis = explain(session, [check(Config(opt=4))], [], "saved.pt")
    assert (diagnosis.first_failing_opt, "from level 0" in diagnosis.text) == (3, False)
