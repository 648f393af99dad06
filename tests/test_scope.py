"""What a campaign mutates: `--op`, `--route onnx-native`, ONNX seeds, and each dialect's share."""

import contextlib
import random
from pathlib import Path

import onnx
import pytest
from onnx import TensorProto, helper

import mutfuzz
from mutfuzz.campaign.mix import MixedSearch
from mutfuzz.campaign.settings import load_settings
from mutfuzz.campaign.tasks import Tested as Done
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.aims import aim_at
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.support.errors import MutfuzzError, Rejected


def plans(count, **options):
    """Of a search in which each test takes as long as any other."""
    search, rng = MixedSearch.of(load_settings(None, options)), random.Random(0)
    for _ in range(count):
        plan = search.plan(rng, "window", 1)
        config = plan.configs[0].but(route="tvmscript") if plan.on_kernels else plan.configs[0]
        search.learn(Done(plan.recipe, config, Verdict.PASS, seconds=0.1), [])
        yield plan


@pytest.mark.parametrize(
    ("name", "torch_ops", "onnx_ops"),
    [
        ("Resize", set(), {"onnx.Resize"}),
        ("onnx::gathernd", set(), {"onnx.GatherND"}),
        ("torch.nn.Conv2d", {"nn.Conv2d"}, set()),
        ("Conv2d", {"nn.Conv2d", "F.conv2d"}, set()),
        ("torch.nn.functional.interpolate", {"F.interpolate"}, set()),
        ("Softmax", {"nn.Softmax"}, {"onnx.Softmax"}),
        ("aten.avg_pool2d.default", {"nn.AvgPool2d", "F.avg_pool2d"}, set()),
    ],
)
def test_an_operator_goes_by_any_of_its_names(name, torch_ops, onnx_ops):
    aim = aim_at(name)
    assert (set(aim.torch), set(aim.onnx)) == (torch_ops, onnx_ops)


def test_an_unknown_operator_gets_suggestions_and_its_file_is_named(tmp_path):
    (tmp_path / "c.yaml").write_text("op: [Conv, Resise]\n")
    with pytest.raises(MutfuzzError, match=r"c\.yaml: op: unknown operator 'Resise'; did you mean 'Resize'"):
        load_settings(tmp_path / "c.yaml", {})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"op": ["TopK", "nn.AvgPool2d"]}, {"onnx.TopK", "nn.AvgPool2d"}),
        ({"op": "Conv2d", "route": "onnx-native"}, {"onnx.Conv"}),
        ({"op": "If", "route": "onnx"}, {"onnx.If"}),
    ],
)
def test_every_mutant_contains_an_operator_that_is_aimed_at(options, expected):
    settings = load_settings(None, {"model": "detection_head", **options})
    mutator, seen = Mutator(settings.seeds()), set()
    made = 0
    for plan in plans(20, model="detection_head", **options):
        with contextlib.suppress(Rejected):  # the window's opset may have no such operator
            found = expected & {node.op for node in mutator.make(plan.recipe).model.nodes}
            assert found
            seen, made = seen | found, made + 1
    assert (seen, made >= 15) == (expected, True)


def test_onnx_graphs_get_a_small_share_unless_they_are_asked_for():
    def share(**options):
        return sum(plan.recipe.native for plan in plans(300, **options)) / 300

    assert 0.04 <= share() <= 0.2
    assert share(route="export") == share(route="onnx") == 0
    assert share(route="onnx-native") == share(model="mobilenet_v3_qdq") == 1
    assert 0.4 < share(route=["onnx-native", "fx"]) < 0.6


def test_their_share_follows_their_yield():
    search = MixedSearch.of(load_settings(None, {}))
    search.yields = {"torch": [100.0, 1000.0], "onnx": [0.0, 300.0]}
    barren = search.native_share
    search.yields["onnx"][0] = 100.0
    assert search.native_share > 2 * barren


def test_an_onnx_seed_takes_no_route_of_pytorch():
    with pytest.raises(MutfuzzError, match=r"my\.onnx is an ONNX graph.*onnx-native"):
        MixedSearch.of(load_settings(None, {"model": "my.onnx", "route": "export"}))


def test_a_campaign_mutates_a_users_onnx_file_and_writes_readable_repros(tmp_path):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 2, "height", 6]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "own", [x], [y])
    path = tmp_path / "own.model"  # only opening it shows that it is ONNX
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path, "protobuf")
    places = {"workdir": tmp_path / "work", "corpus": tmp_path / "corpus"}
    result = mutfuzz.fuzz(model=path, op="Resize", opt=0, target="cpu", tests=16, jobs=1, seed=1, **places)
    assert result.routes == {"onnx-native": 16}
    assert not result.internal_errors and "invalid" not in result.verdicts
    if result.environment["tvm"].startswith("0.27"):
        scripts = [Path(finding.path, "repro.py").read_text() for finding in result.new]
        assert any("'Resize'" in script for script in scripts)
        assert not any("FromString" in script or "base64" in script for script in scripts)
