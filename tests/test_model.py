import base64
import inspect
import zlib
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mutfuzz.dialects.any import evaluate, window
from mutfuzz.dialects.torch import ops
from mutfuzz.dialects.torch.catalog import SPECS
from mutfuzz.dialects.torch.execute import build
from mutfuzz.dialects.torch.render import Source
from mutfuzz.inputs import crashfile
from mutfuzz.model.graph import Model, Node, Ref, Symbol
from mutfuzz.model.literals import sawtooth, tensor_source
from tests.helpers import graph

# Containers and base classes; and layers that are random at inference time.
NOT_LAYERS = {
    *(
        "Module",
        "Container",
        "Sequential",
        "ModuleList",
        "ModuleDict",
        "ParameterList",
        "ParameterDict",
        "DataParallel",
    ),
    *("RNNBase", "RNNCellBase", "Transformer", "TransformerEncoder", "TransformerDecoder"),
    *("FractionalMaxPool2d", "FractionalMaxPool3d"),
}
# Deprecated aliases, and a handle for distributed training.
NOT_ARGUMENTS = {"min_value", "max_value", "process_group"}
LAYERS = [
    name
    for name, layer in vars(nn).items()
    if inspect.isclass(layer) and issubclass(layer, nn.Module)
    if name not in NOT_LAYERS and "Loss" not in name and not name.startswith("Lazy")
]


@pytest.mark.parametrize("name", LAYERS)
def test_the_catalog_has_every_argument_of_every_layer(name):
    listed = {key for spec in SPECS[f"nn.{name}"] for key in (*spec.required, *spec.optional, *spec.fitted)}
    assert listed >= set(ops.defaults(f"nn.{name}")) - NOT_ARGUMENTS


def test_every_operator_of_the_catalog_exists():
    assert all(callable(ops.resolve(op)) for op in SPECS)


@given(
    st.sampled_from([torch.float32, torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.bool]),
    st.sampled_from([(), (3,), (2, 0), (2, 9), (20, 20)]),
    st.sampled_from(["random", "regular", "constant", "not finite"]),
)
def test_a_tensor_reads_back_from_its_source(dtype, shape, kind):
    tensor = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * 5
    if kind == "not finite" and dtype.is_floating_point:
        tensor = tensor.log()
    tensor = {"regular": sawtooth(tensor, 7, 0.5, -1.25), "constant": tensor * 0 + 2}.get(kind, tensor).to(dtype)
    again = eval(tensor_source(tensor), {"torch": torch, "zlib": zlib, "base64": base64})
    torch.testing.assert_close(again, tensor, rtol=0, atol=0, equal_nan=True)


def test_a_graph_survives_the_file_and_the_source():
    model = graph(nn.Conv2d(4, 6, 3), lambda x: (2 - x[..., 1:, None].half().float()).max(1).values.chunk(2, -2))
    again = crashfile.loads(crashfile.dumps(crashfile.Crash(model))).model
    assert Source(again).definition() == Source(model).definition()
    values = evaluate(model)
    torch.testing.assert_close(build(again)(*again.inputs.values()), tuple(values[name] for name in model.outputs))


def test_a_window_gets_the_real_activations():
    model = graph(nn.Conv2d(4, 4, 1), nn.ReLU(inplace=True), nn.AvgPool2d(2), nn.Tanh())
    values = evaluate(model)
    piece = window(model, ["1", "2"], values)
    assert float(piece.inputs["0"].min()) < 0
    assert torch.equal(evaluate(piece)["2"], values["2"])


@pytest.mark.parametrize(
    "change",
    [
        {"op": "torch.load"},
        {"op": "torch.from_file"},
        {"op": "aten.from_file.default"},
        {"op": "Tensor.register_hook"},
        {"op": "operator.attrgetter"},
        {"op": "os.system"},
        {"op": "onnx.Relu", "kwargs": {"a=1)\nprint(b": 1}},
        {"kwargs": {"a=print()#": 1}},
        {"args": (Ref("x"), Symbol("hub"))},
        {"args": (Ref("missing"),)},
    ],
)
def test_a_file_cannot_name_anything_but_operators(change):
    node = replace(Node("y", "torch.neg", (Ref("x"),)), **change)
    with pytest.raises(ValueError, match=r"allow-list|not a|not defined"):
        crashfile.loads(crashfile.dumps(crashfile.Crash(Model({"x": torch.ones(2)}, (node,), ("y",)))))


def test_names_and_text_stay_text_in_the_source():
    name = "'''\nraise SystemExit #"
    model = Model(
        {name: torch.ones(2)}, (Node(f"{name}2", "F.gelu", (Ref(name),), {"approximate": name}),), (f"{name}2",)
    )
    with pytest.raises(RuntimeError, match="approximate argument must be"):
        build(model)(torch.ones(2))
