"""ONNX Runtime as the compiler under test."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from torch import nn

import mutfuzz
from mutfuzz.backends.monitor import Monitor, Probe
from mutfuzz.backends.onnxruntime import compiler, space
from mutfuzz.backends.onnxruntime.optimizers import BY_NAME
from mutfuzz.backends.onnxruntime.saturation import SATURATES
from mutfuzz.corpus.store import Corpus
from mutfuzz.dialects.any import adopt, subject_of
from mutfuzz.dialects.onnx import runs
from mutfuzz.dialects.onnx.graph import to_onnx
from mutfuzz.model.config import Config
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.model.reach import FIRED
from mutfuzz.model.verdict import Verdict
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.mutate.recipe import Recipe, RecipeStep, seed_spec
from mutfuzz.runner.sandbox import Sandbox
from mutfuzz.runner.trial import Trial, trial_of
from tests.helpers import Lambda, graph, reduce

DEFAULT = Config("onnx", 2, backend="onnxruntime")
of_this_release = pytest.mark.skipif(not onnxruntime.__version__.startswith("1.32."), reason="uses ONNX Runtime 1.32")


def chain(x, *calls, opset=18, **constants):
    """Each call is an operator, its further operands and its attributes, and reads the one before it."""
    nodes, last = [], "x"
    for operator, operands, attributes in calls:
        nodes.append(Node(f"y{len(nodes)}", f"onnx.{operator}", tuple(map(Ref, (last, *operands))), attributes))
        last = nodes[-1].name
    return Model({"x": x}, tuple(nodes), (last,), constants, {"": opset}, dialect="onnx")


@pytest.fixture(scope="module")
def sandbox():
    with Sandbox(["onnx"], backends=["onnxruntime"]) as shared:
        yield shared


@pytest.fixture
def fired(sandbox):
    def optimizers(model, config=DEFAULT):
        features = sandbox.test(model, config, Probe(coverage=True)).features
        return {feature.removeprefix(FIRED) for feature in features if feature.startswith(FIRED)}

    return optimizers


@of_this_release
def test_the_table_has_every_optimizer_that_the_runtime_logs(capfd):
    proto = to_onnx(chain(torch.ones(2), ("Relu", (), {})))

    def logged(disabled):
        compiler.session(proto, space.level(DEFAULT), disabled, logs=True)
        return set(re.findall(r"GraphTransformer (\w+) modified", capfd.readouterr().err))

    required = {"EnsureUniqueDQForNodeUnit", "CastFloat16Transformer", "RemoveDuplicateCastTransformer"}
    assert len(logged([])) > 40
    assert logged(list(BY_NAME)) == required | {"MemcpyTransformer", "FreeDimensionOverrideTransformer"}


def test_levels_and_single_optimizers_decide_what_runs(fired):
    model = graph(nn.Conv2d(4, 4, 1), nn.ReLU())
    assert "ConvActivationFusion" in fired(model)
    assert "ConvActivationFusion" not in fired(model, DEFAULT.but(opt=1))
    assert "ConvActivationFusion" not in fired(model, DEFAULT.with_value(space.DISABLE, ("ConvActivationFusion",)))
    assert fired(model, DEFAULT.but(opt=0, passes=("ConvActivationFusion",))) == {"ConvActivationFusion"}


def test_the_reference_of_an_onnx_graph_never_asks_the_runtime(monkeypatch):
    model = chain(torch.randn(3, 5), ("Tanh", (), {}), ("Softmax", (), {}))
    reference = trial_of(model, DEFAULT).reference
    monkeypatch.setattr(runs, "by_runtime", lambda *_: pytest.fail("ONNX Runtime was asked"))
    assert reference.name == "ONNX's reference evaluator"
    assert reference.exact.outputs[0].dtype == torch.float64
    assert next(reference.jittered(0.0))[0].shape == reference.subject.run(reference.inputs)[0].shape


@pytest.mark.skipif(not onnx.__version__.startswith("1.24."), reason="uses a defect of ONNX 1.24's evaluator")
def test_where_the_evaluator_and_the_plain_kernel_disagree_nobody_is_blamed(sandbox):
    outcome = sandbox.test(chain(torch.randn(2, 3, 4), ("Softmax", (), {"axis": 1}), opset=11), DEFAULT)
    assert (outcome.verdict, "disagree" in outcome.message) == (Verdict.INCONCLUSIVE, True)


@of_this_release
@pytest.mark.parametrize(
    ("pattern", "optimizers"),
    [
        ("attention", {"AttentionFusion"}),
        ("norm_parts", {"LayerNormFusionL1", "SimplifiedLayerNormFusion", "SkipLayerNormFusion"}),
        ("activation_parts", {"GeluFusionL2", "FastGeluFusion", "QuickGeluFusion", "BiasGeluFusion"}),
        ("convolution_neighbours", {"Level1_RuleBasedTransformer", "ConvActivationFusion"}),
        ("product_neighbours", {"MatMulAddFusion", "MatMulScaleFusion", "MatmulTransposeFusion"}),
        ("quantized", {"QDQSelectorActionTransformer", "QDQPropagationTransformer"}),
        ("transposed", {"TransposeOptimizer"}),
        ("peepholes", {"Level1_RuleBasedTransformer"}),
    ],
)
def test_each_pattern_makes_its_optimizers_fire(fired, pattern, optimizers):
    mutator, missing = Mutator({"head": seed_spec("detection_head")}), set(optimizers)
    passes = tuple(" ".join(space.FEEDS[pattern].passes).split())
    for number in range(150):
        if missing:
            mutant = mutator.make(Recipe("head", number, steps=(RecipeStep(pattern, number),), native=True))
            missing -= fired(mutant.model, DEFAULT.but(opt=0, passes=passes) if passes else DEFAULT)
    assert missing == set()


@of_this_release
def test_a_wrong_fusion_goes_the_whole_way(sandbox, cli, tmp_path):
    model = graph(nn.Conv2d(4, 4, 1), lambda x: x.transpose(2, 3) @ torch.arange(7.0), nn.Tanh())
    entries = []
    (finding,), _ = reduce(sandbox, model, DEFAULT, entries, is_brief=True)
    assert (finding.verdict, finding.culprit, finding.nodes) == (Verdict.WRONG_RESULT, "MatmulTransposeFusion", 2)
    assert (finding.source.file, "FusedMatMul" in finding.diff) == ("core/optimizer/matmul_transpose_fusion.cc", True)
    Corpus(tmp_path / "corpus").add(entries[0])
    assert cli("export", finding.id, "--out", "out").status == 0  # which replays it first
    issue = (tmp_path / "out" / "issue.md").read_text()
    assert ("### To reproduce" in issue, "onnxruntime.InferenceSession" in issue, "import tvm" in issue) == (1, 1, 0)


@pytest.mark.parametrize(
    "layers",
    [
        [lambda x: (x - 25).sigmoid()],
        [lambda x: x[0] * 800, Lambda(lambda x, lstm: lstm(x)[0], lstm=nn.LSTM(7, 8))],
        [lambda x, step=step: torch.fake_quantize_per_tensor_affine(x, step, 100, 0, 255) for step in (0.031, 0.02)],
    ],
    ids=["tiny logistic values", "saturated gates", "merged quantizers"],
)
def test_what_it_approximates_by_design_is_no_finding(sandbox, layers):
    assert sandbox.test(graph(*layers), DEFAULT).verdict in (Verdict.PASS, Verdict.INCONCLUSIVE)


def test_a_graph_that_it_refuses_unoptimized_is_not_held_against_it(sandbox):
    """The exporter leaves the source larger than the index, which ONNX forbids and its evaluator overlooks."""
    outcome = sandbox.test(graph(lambda x: torch.scatter(x, 3, torch.ones(1, 1, 1, 1).long(), -x)), DEFAULT)
    assert (outcome.verdict, "unoptimized too" in outcome.message) == (Verdict.INCONCLUSIVE, True)


@pytest.mark.skipif(not SATURATES, reason="needs an x86 CPU without VNNI")
def test_the_saturation_that_it_documents_is_explained(sandbox):
    def rounded(step):
        return lambda x: torch.fake_quantize_per_tensor_affine(x, step, 100, 0, 255)

    linear = nn.Linear(7, 2)
    nn.init.constant_(linear.weight, 0.3)
    outcome = sandbox.test(graph(rounded(0.013), linear, rounded(0.02)), DEFAULT)
    assert (outcome.verdict, "VNNI" in outcome.message) == (Verdict.UNSUPPORTED, True)


def product(operator, weight_type):
    """Each pair of terms is beyond 16 bits."""
    text = f"""<ir_version: 8, opset_import: ["" : 13]>
        g (uint8[4,32] x) => (int32[4,16] y) {{ y = {operator}(x, w) }}"""
    model = onnx.parser.parse_model(text)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((32, 16), 120, weight_type), "w"))
    return model, {"x": np.random.default_rng(0).integers(200, 256, (4, 32), np.uint8)}


@pytest.mark.skipif(not SATURATES, reason="needs an x86 CPU without VNNI")
def test_saturation_is_diagnosed_for_the_types_that_have_it(warm):
    signed, unsigned = (
        mutfuzz.check(product("MatMulInteger", kind), backend="onnxruntime", opt=2) for kind in (np.int8, np.uint8)
    )
    assert (signed.diagnosis.kind, signed.status, unsigned.status) == ("saturation", 1, 0)


def test_saturation_is_not_the_reference():
    model, feed = product("MatMulInteger", np.int8)
    subject = adopt((model, feed), "model")
    subject.kernel.arbitrates = False
    assert subject.run(subject.inputs)[0][:, 0].tolist() == (feed["x"].sum(1) * 120).tolist()


def test_a_quantized_graph_of_an_old_opset_is_judged(warm):
    text = """<ir_version: 8, opset_import: ["" : 13]>
        g (float[4,3] x) => (float[4,3] y) <float s = {0.1}, uint8 z = {128}> {
            q = QuantizeLinear(x, s, z)
            y = DequantizeLinear(q, s, z)
        }"""
    pair = onnx.parser.parse_model(text), torch.arange(12.0).reshape(4, 3).sin()
    assert mutfuzz.check(pair, backend="onnxruntime", opt=2).verdict == Verdict.PASS


@pytest.mark.skipif(not onnxruntime.__version__.startswith("1.32."), reason="uses a defect of ONNX Runtime 1.32")
def test_a_wrong_kernel_is_found_when_two_references_agree_against_it(warm, tmp_path):
    text = """<ir_version: 9, opset_import: ["" : 17]>
        g (int64[4,3] x) => (int64[4] y) <int64[1] axes = {1}> { y = ReduceSum<keepdims=0>(x, axes) }"""
    pair = onnx.parser.parse_model(text), 2**58 + torch.arange(12).reshape(4, 3)
    (finding,) = mutfuzz.minimize(pair, backend="onnxruntime", opt=2, corpus=tmp_path).findings
    assert (finding.verdict, finding.culprit) == (Verdict.WRONG_RESULT, "ReduceSum")


def test_a_missing_kernel_is_a_crash_only_if_an_optimizer_asked_for_it(monkeypatch):
    create = compiler.session

    def lacking(least_level):
        def session(proto, level, *others, **named):
            if level >= least_level:
                raise RuntimeError("[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : Could not find an implementation for X")
            return create(proto, level, *others, **named)

        monkeypatch.setattr(compiler, "session", session)
        return Trial(subject_of(graph(nn.Tanh()))).test(DEFAULT, Monitor()).verdict

    assert [lacking(1), lacking(0)] == [Verdict.CRASH, Verdict.UNSUPPORTED]
