"""`.pt2` files: ordinary ones load without trust, and no other runs its author's code."""

import contextlib
import functools
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import pytest
import torch
import torchvision
from torch import nn
from torch._export.serde.schema import SCHEMA_VERSION
from torch._export.serde.serialize import serialize
from torch.export import Dim

from mutfuzz.inputs.program import load_program
from mutfuzz.support.errors import MutfuzzError
from tests.helpers import Lambda

X = torch.linspace(-1, 1, 24).reshape(6, 4)
GRAPH, INPUTS = "models/model.json", "data/sample_inputs/model.pt"
TOUCH = "__import__('pathlib').Path('ran').touch()"
UNQUOTED = "open(chr(114)+chr(97)+chr(110),chr(119))"


class Keywords(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleDict({"layer-1": nn.Linear(4, 4)})
        self.offset = torch.ones(4)

    def forward(self, x, *, mask, mode="sum"):
        y = self.layers["layer-1"](x).masked_fill(mask, -torch.inf) + self.offset
        return {"it's": y, "more": [torch.cat([x, x]).reshape(x.shape[0] * 4, 2)[1:]]}


def without_gradients(x):
    with torch.no_grad():
        return x.sin()


def positive_part(x):
    count = (x > 0).sum().item()
    torch._check(count >= 0)
    return x.new_ones(count), x[x > 0]


ORDINARY = {
    "keywords, a dict and a dynamic batch": (
        Keywords(),
        {"mask": X > 0, "mode": "sum"},
        {"x": {0: Dim.AUTO}, "mask": {0: Dim.AUTO}, "mode": None},
    ),
    "cond": (Lambda(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))), {}, None),
    "derived sizes": (Lambda(lambda x: x[: x.shape[0] // 2] * x.shape[0] ** 0.5), {}, {"x": {0: Dim.AUTO}}),
    "sizes from values": (Lambda(positive_part), {}, None),
    "no_grad": (Lambda(without_gradients), {}, None),
    "autocast": (Lambda(torch.autocast("cpu")(lambda x: x @ x.T)), {}, None),
    "while_loop": (Lambda(lambda x: torch.while_loop(lambda y: y.sum() < 50, lambda y: (y + 1,), (x,))), {}, None),
    "bit operators": (Lambda(lambda x: (x > 0) & (x < 1) | (x < -0.5)), {}, None),
    "attention": (nn.Sequential(nn.TransformerEncoderLayer(4, 2, 8)), {}, None),
    "nms": (Lambda(lambda x: torchvision.ops.nms(x, x[:, 0], 0.5)), {}, None),
}


@functools.cache
def exported(name):
    module, kwargs, dynamic = ORDINARY[name]
    return torch.export.export(module.eval(), (X,), kwargs, dynamic_shapes=dynamic)


def entries(name="keywords, a dict and a dynamic batch"):
    buffer = io.BytesIO()
    torch.export.save(exported(name), buffer)
    with zipfile.ZipFile(buffer) as archive:
        return {entry.split("/", 1)[1]: archive.read(entry) for entry in archive.namelist()}


def legacy_entries():
    parts = serialize(exported("no_grad"))
    return {
        "version": ".".join(map(str, SCHEMA_VERSION)),
        "serialized_exported_program.json": parts.exported_program,
        **{f"serialized_{name}.pt": getattr(parts, name) for name in ("state_dict", "constants", "example_inputs")},
    }


def written(content, folder="model/"):
    with zipfile.ZipFile("model.pt2", "w") as archive:
        for name, data in content.items():
            archive.writestr(folder + name, data)
    return Path("model.pt2")


def saved(content):
    buffer = io.BytesIO()
    torch.save(content, buffer)
    return buffer.getvalue()


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_program_loads_without_trust(name):
    module, kwargs, _ = ORDINARY[name]
    program = load_program(written(entries(name)), trust=False)
    torch.testing.assert_close(program.module()(X, **kwargs), module(X, **kwargs))
    torch.testing.assert_close(program.example_inputs[0], (X,))


def test_the_legacy_layout_is_vetted_too():
    content = legacy_entries()
    assert torch.equal(load_program(written(content, ""), False).module()(X), X.sin())
    with pytest.raises(MutfuzzError, match="--trust-pickle"):
        load_program(written(content | {"serialized_state_dict.json": saved(Touch())}, ""), False)
    assert not Path("ran").exists()


def test_a_program_saved_on_a_gpu_loads(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
        content = {
            name: data.replace(b'"type": "cpu"', b'"type": "cuda"') for name, data in entries("attention").items()
        }
    assert all(b"cuda" in content[name] for name in (GRAPH, INPUTS))
    torch.testing.assert_close(load_program(written(content), False).module()(X), exported("attention").module()(X))


def test_an_output_class_that_is_unknown_here_gives_its_tensors():
    content = entries()
    document = json.loads(content[GRAPH])
    signature = document["graph_module"]["module_call_graph"][0]["signature"]
    signature["out_spec"] = signature["out_spec"].replace("builtins.dict", "their_package.Output")
    first, _ = load_program(written(content | {GRAPH: json.dumps(document)}), False).module()(X, mask=X > 0, mode="sum")
    assert first.shape == X.shape


def replaced(old, new):
    def change(content):
        changes = {name: data.replace(old.encode(), new.encode()) for name, data in content.items() if ".json" in name}
        assert content | changes != content
        return changes

    return change


def in_graph(edit):
    def change(content):
        document = json.loads(content[GRAPH])
        edit(document, document["graph_module"]["module_call_graph"][0]["signature"])
        return {GRAPH: json.dumps(document)}

    return change


def output_tree(kind, context):
    Path("planted.py").write_text(TOUCH)
    return json.dumps([1, {"type": kind, "context": context, "children_spec": []}])


def pickled_weight(content):
    change = replaced('"use_pickle": false', '"use_pickle": 1')
    return change(content) | {"data/weights/weight_0": saved(Touch())}


def opaque_constant(content):
    config = {
        "config": {"offset": {"path_name": "opaque_obj_0", "is_param": False, "use_pickle": True, "tensor_meta": None}}
    }
    return {
        "data/constants/model_constants_config.json": json.dumps(config),
        "data/constants/opaque_obj_0": pickle.dumps(Touch()),
    }


FACTORY = {"default_factory_module": "planted", "default_factory_name": "x", "dict_context": []}
ENUM = json.dumps([{"__enum__": True, "fqn": "planted:x", "name": "y"}])
PLANTED = {
    "example inputs": lambda _: {INPUTS: saved(Touch())},
    "pickled weight": pickled_weight,
    "opaque constant": opaque_constant,
    "second model": lambda c: (
        {"models/other.json": c[GRAPH], "data/sample_inputs/other.pt": saved(Touch())}
        | {name.replace("model_", "other_"): data for name, data in c.items() if "_config" in name}
    ),
    "size": replaced('"expr_str": "', f'"expr_str": "{TOUCH} or '),
    "text in a size": replaced('"expr_str": "', f'"expr_str": "Max(1, \'{UNQUOTED}\') + '),
    "guard": in_graph(lambda document, _: document.update(guards_code=[f"{TOUCH} is None"])),
    "argument name": in_graph(lambda _, s: s.update(forward_arg_names=["x", "mask", "mode", f"more={UNQUOTED}"])),
    "weight name": replaced("layers.layer-1.bias", f'a\\" if {UNQUOTED} else \\"b'),
    "constant input": replaced('"sum"', f"\"sum' and {UNQUOTED} and '\""),
    "default factory": in_graph(lambda _, s: s.update(out_spec=output_tree("collections.defaultdict", FACTORY))),
    "enum key": in_graph(lambda _, s: s.update(out_spec=output_tree("builtins.dict", ENUM))),
}


@pytest.mark.parametrize("place", PLANTED)
def test_planted_code_runs_only_with_trust(place, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "planted", raising=False)
    content = entries()
    path = written(content | PLANTED[place](content))
    with pytest.raises(MutfuzzError, match=r"model\.pt2: .*--trust-pickle"):
        load_program(path, trust=False)
    assert not Path("ran").exists()
    with contextlib.suppress(Exception):  # most of these files are no longer models
        load_program(path, trust=True).module()(X, mask=X > 0, mode="sum")
    assert Path("ran").exists()


@pytest.mark.parametrize(
    "change",
    [
        replaced("torch.ops.aten.linear.default", "torch.serialization.save"),
        replaced("torch.ops.aten.linear.default", "torch.ops.aten.from_file.default"),
        replaced("torch.ops.aten.linear.default", "torch.ops.image.write_file.default"),
        replaced("layers.layer-1.bias", "layers.__class__.bias"),
        replaced('"linear"', '"torch.linear"'),
        replaced('"linear"', '"self"'),
        replaced("torch.ops.aten.linear.default", "torch.ops.higher_order.cond"),
        lambda _: {INPUTS: saved((({f'"+{UNQUOTED}+"': X},), {}))},
        lambda _: {"data/aotinductor/model/model.so": b""},
    ],
)
def test_what_is_not_on_the_allow_list_is_refused(change):
    content = entries()
    with pytest.raises(MutfuzzError, match="--trust-pickle"):
        load_program(written(content | change(content)), trust=False)
