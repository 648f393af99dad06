"""Mutating ONNX graphs: the catalog, the mutations, the seeds and the repros."""

import random

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from mutfuzz.dialects.any import dialect_of, evaluate, refit, subject_of, window
from mutfuzz.dialects.onnx import catalog, render
from mutfuzz.dialects.onnx.graph import from_onnx, stored, to_onnx, typed
from mutfuzz.dialects.sizes import capped
from mutfuzz.model.config import Config
from mutfuzz.model.edit import fingerprint
from mutfuzz.model.graph import Model, Node, Ref
from mutfuzz.mutate.mutant import Mutator
from mutfuzz.mutate.recipe import (
    MUTATIONS,
    NATIVE_MUTATIONS,
    NATIVE_PATTERNS,
    PATTERNS,
    Recipe,
    RecipeStep,
    SeedSpec,
    seed_spec,
)
from mutfuzz.mutate.seeds import build_seed
from mutfuzz.oracle.reference import Reference
from mutfuzz.support.errors import MutfuzzError

SEED = "mobilenet_v2_keras"


@pytest.fixture(scope="module")
def mutator():
    return Mutator({name: seed_spec(name) for name in (SEED, "text_encoder")})


def mutant(mutator, number, *steps, seed=SEED, whole=False):
    return mutator.make(Recipe(seed, number, whole, steps, native=True))


def calls_of(mutator, operator, count):
    models = (mutant(mutator, 0, RecipeStep("operator", number, operator)).model for number in range(count))
    return [(model, node) for model in models for node in model.nodes if node.label == operator]


def rebuilt(model):
    """What the lines of its repro leave."""
    scope = {"np": np, "onnx": onnx, "helper": helper}
    exec("import base64, zlib\n" + "\n".join(render.source(model)), scope)
    return scope["proto"], scope["feed"]


def one_node(operator, opset, *inputs, **attributes):
    names = {f"x{i}": x for i, x in enumerate(inputs)}
    return Model(
        names,
        (Node("y", f"onnx.{operator}", tuple(map(Ref, names)), attributes),),
        ("y",),
        {},
        {"": opset},
        dialect="onnx",
    )


def test_the_catalog_has_every_operator_that_tvm_converts():
    from tvm.relax.frontend.onnx.onnx_frontend import _get_convert_map

    assert set(_get_convert_map()) - set(catalog.VERSIONS) <= {"AllClassNMS"}  # which is TVM's own


def test_every_operator_is_drawn_validly_and_its_repro_builds_the_same_graph(mutator):
    for operator in catalog.VERSIONS:
        calls = calls_of(mutator, operator, 2)
        assert calls, operator
        for model, _ in calls:
            proto, feed = rebuilt(model)
            onnx.checker.check_model(proto, full_check=True)
            assert proto.graph.node == to_onnx(model).graph.node
            assert proto.graph.initializer == to_onnx(model).graph.initializer
            for name, x in model.inputs.items():
                np.testing.assert_array_equal(feed[name], x.numpy(), strict=True)
            assert "FromString" not in "".join(render.source(model))


def test_each_version_of_a_schema_is_drawn(mutator):
    drawn = {onnx.defs.get_schema("Pad", model.opsets[""]).since_version for model, _ in calls_of(mutator, "Pad", 60)}
    assert drawn == {schema.since_version for schema, _ in catalog.VERSIONS["Pad"]}


def test_calls_vary_in_what_exporters_never_do(mutator):
    assert {"SAME_UPPER", "SAME_LOWER", "VALID"} <= {n.kwargs.get("auto_pad") for _, n in calls_of(mutator, "Conv", 40)}
    assert any(None in node.args[:-1] for _, node in calls_of(mutator, "Clip", 30))
    assert any(node.kwargs.get("axis", 0) < 0 for _, node in calls_of(mutator, "Gather", 10))
    sources = set()
    for model, node in calls_of(mutator, "Reshape", 60):
        name = node.operands[1]
        makers = {other.name: other.label for other in model.nodes}
        sources.add("input" if name in model.inputs else makers.get(name, "initializer"))
    assert {"input", "initializer", "Constant", "Shape", "Concat"} <= sources


@pytest.mark.parametrize("mutation", [*MUTATIONS, *PATTERNS, *NATIVE_MUTATIONS, *NATIVE_PATTERNS])
def test_each_mutation_changes_an_onnx_graph_and_leaves_it_valid(mutator, mutation):
    changed = 0
    for number in range(8):
        before, after = mutant(mutator, number).model, mutant(mutator, number, RecipeStep(mutation, number)).model
        assert all(node.op.startswith("onnx.") for node in after.operators)
        onnx.checker.check_model(rebuilt(after)[0], full_check=True)
        assert Reference(subject_of(after)).subject.dissent() is None
        changed += fingerprint(before, with_values=True) != fingerprint(after, with_values=True)
    assert changed >= 2


def test_stacked_mutants_of_an_exported_seed_are_reproducible(mutator):
    rng, other = random.Random(0), Mutator({"text_encoder": seed_spec("text_encoder")})
    names = [name for name in MUTATIONS | NATIVE_MUTATIONS if name != "splice"]
    for number in range(10):
        steps = [RecipeStep(rng.choice(names), rng.getrandbits(20)) for _ in range(4)]
        first, second = (mutant(m, number, *steps, seed="text_encoder").model for m in (mutator, other))
        assert first.opsets and fingerprint(first, with_values=True) == fingerprint(second, with_values=True)


def test_a_whole_onnx_mutant_is_repaired(mutator):
    whole = mutant(mutator, 0, *(RecipeStep(name, 3) for name in ("insert", "skip", "remove")), whole=True)
    assert len(whole.history) == 4
    assert evaluate(whole.model)[whole.model.outputs[0]].shape == (1, 10)


def test_a_batch_norm_is_measured_again_after_a_mutation():
    weights = {name: torch.ones(3) for name in ("scale", "bias", "mean", "variance")}
    norm = Node("y", "onnx.BatchNormalization", tuple(map(Ref, ("x", *weights))))
    seed = Model({"x": torch.randn(2, 3, 4, 4)}, (norm,), ("y",), weights, {"": 15}, dialect="onnx")
    for number in range(4):
        model = mutant(Mutator({}, {"own": seed}), 0, RecipeStep("inputs", number), seed="own", whole=True).model
        mean = model.constants[model.nodes[0].operands[3]]
        torch.testing.assert_close(mean, model.inputs["x"].mean((0, 2, 3)))


def test_a_depthwise_convolution_is_fitted_to_fewer_channels():
    conv = Node("y", "onnx.Conv", (Ref("x"), Ref("w")), {"group": 16, "kernel_shape": [3, 3]})
    model = Model(
        {"x": torch.randn(1, 16, 8, 8)}, (conv,), ("y",), {"w": torch.randn(16, 1, 3, 3)}, {"": 13}, dialect="onnx"
    )
    assert evaluate(refit(capped(model, 4)))["y"].shape == (1, 4, 2, 2)


def test_a_window_keeps_what_makes_its_sequence():
    nodes = (
        Node("negated", "onnx.Neg", (Ref("x"),)),
        Node("parts", "onnx.SplitToSequence", (Ref("negated"),)),
        Node("y", "onnx.ConcatFromSequence", (Ref("parts"),), {"axis": 0}),
    )
    model = Model({"x": torch.randn(2, 3)}, nodes, ("y",), {}, {"": 13}, dialect="onnx")
    assert [node.name for node in window(model, ["y"], evaluate(model)).nodes] == ["parts", "y"]


@pytest.mark.parametrize(
    ("model", "is_disputed"),
    [
        (one_node("Softmax", 11, torch.randn(2, 3, 4), axis=1), True),  # the evaluator does not flatten
        (one_node("Softmax", 13, torch.randn(2, 3, 4), axis=1), False),
        (one_node("ScatterElements", 13, torch.zeros(3), torch.tensor([1, -2]), torch.ones(2)), True),
        (one_node("ScatterElements", 16, torch.zeros(3), torch.tensor([1, -2]), torch.ones(2), reduction="add"), False),
        (one_node("Shrink", 21, torch.tensor([4, -5]), bias=0.1), True),  # its body rounds the bias first
        (one_node("Shrink", 21, torch.tensor([4, -5]), bias=1.0), False),
        (one_node("ReduceL1", 18, torch.tensor([4, -5]), noop_with_empty_axes=1), False),
        (one_node("Range", 11, torch.tensor(5), torch.tensor(-7), torch.tensor(-2)), False),
        (one_node("DynamicQuantizeLinear", 11, torch.empty(2, 0), _outputs=3), True),
        (one_node("Div", 14, torch.tensor([1]), torch.tensor([0])), True),
        (one_node("Cast", 13, torch.tensor([-3.0]), to=TensorProto.UINT8), True),
    ],
)
def test_what_is_undefined_or_contested_is_disputed(model, is_disputed):
    assert dialect_of(model).is_disputed(model) == is_disputed


def test_the_quantized_seeds_have_their_form():
    qdq, operators = (build_seed(seed_spec(f"mobilenet_v3_{form}")) for form in ("qdq", "qoperator"))
    makers = {node.name: node.label for node in qdq.nodes}
    assert {makers[name] for node in qdq.nodes if node.label == "Conv" for name in node.operands} == {
        "DequantizeLinear"
    }
    assert {node.label for node in operators.nodes if "Conv" in node.label} == {"QLinearConv"}


def test_the_keras_seed_is_channels_last_with_same_padding(mutator):
    seed = mutator.seed(SEED)
    assert [tuple(x.shape) for x in seed.model.inputs.values()] == [(1, 64, 64, 3)]
    assert {node.kwargs.get("auto_pad") for node in seed.model.nodes if node.label == "Conv"} == {"SAME_UPPER"}
    assert all(
        seed.values[node.name].shape[1] == seed.values[node.name].shape[2]
        for node in seed.model.nodes
        if node.label == "Clip"
    )


def test_a_file_with_open_sizes_is_a_seed_and_keeps_its_symbols(tmp_path):
    table = numpy_helper.from_array(np.random.default_rng(0).random((500, 8), np.float32), "table")
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "ids"], ["y"])],
        "lookup",
        [helper.make_tensor_value_info("ids", TensorProto.INT64, ["batch", "length"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", "length", 8])],
        [table],
    )
    path = tmp_path / "lookup.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    assert subject_of(build_seed(SeedSpec(model=str(path)))).axes == [{0: "batch", 1: "length"}]
    with pytest.raises(MutfuzzError, match=r"lookup\.onnx: .*take a PyTorch model"):
        build_seed(SeedSpec(model=str(path), convert="qdq"))


def test_names_and_odd_attributes_stay_text_in_a_repro():
    name = "y'); raise SystemExit('\n"
    node = helper.make_node("ReduceSum", [name * 2], [name])
    node.attribute.append(helper.make_attribute("axes", [], attr_type=onnx.AttributeProto.INTS))
    inputs = [helper.make_tensor_value_info(name * 2, TensorProto.FLOAT, [2])]
    graph = helper.make_graph([node], "sum", inputs, [helper.make_empty_tensor_value_info(name)])
    model = from_onnx(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)]), [torch.ones(2)])
    (again,) = rebuilt(model)[0].graph.node
    assert (again.input, again.output, again.attribute) == (node.input, node.output, node.attribute)


def test_a_subgraph_whose_declared_shape_went_stale_is_disputed():
    def branch(name):
        node = helper.make_node("Relu", ["x"], [name])
        return stored(f"{name}_branch", helper.make_graph([node], name, [], [typed(name, torch.ones(4))]))

    kwargs = {"then_branch": branch("then"), "else_branch": branch("else"), "_reads": (Ref("x"),)}
    nodes = (Node("y", "onnx.If", (Ref("c"),), kwargs),)
    models = [
        Model({"x": torch.ones(size), "c": torch.tensor(True)}, nodes, ("y",), {}, {"": 18}, dialect="onnx")
        for size in (4, 1)
    ]
    assert [dialect_of(model).is_disputed(model) for model in models] == [False, True]


def test_a_cancellation_that_onnx_itself_defines_is_no_finding(sandbox):
    x = (torch.arange(12) % 7 / 256 + 3).reshape(3, 4)
    node = Node("y", "onnx.MeanVarianceNormalization", (Ref("x"),), {"axes": (0,)})
    assert not sandbox.test(
        Model({"x": x}, (node,), ("y",), {}, {"": 18}, dialect="onnx"), Config("onnx")
    ).verdict.is_finding
