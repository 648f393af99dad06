"""Random models whose every value and name carries a mark, each around a defect of TVM 0.27; and finding marks."""

import base64
import contextlib
import io
import re
import subprocess
import zipfile
import zlib
from pathlib import Path
from urllib.parse import unquote_plus

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn

WORD = "secret"
_FLOATS = (0.4242 + np.arange(1, 100) * 1e-6).astype(np.float32)
_INTEGERS = np.arange(31301, 31399)
_AS_TEXT = re.compile(rf"(?i){WORD}|(?<![\d.])(0\.4242|313\d\d(?!\w))")
_AS_BYTES = [x.tobytes() for x in (*_FLOATS, *-_FLOATS, *_FLOATS.astype(np.float64), *_INTEGERS)]
_AS_BYTES += [x.tobytes() for x in _INTEGERS.astype(np.int32)]


def floats(rng, *shape, infinities=False):
    values = rng.choice(_FLOATS, shape) * rng.choice([-1, 1], shape).astype(np.float32)
    if infinities:
        values.flat[rng.integers(values.size)] = -np.inf
    return values


def integers(rng, *shape):
    return rng.choice(_INTEGERS, shape)


class Steps(nn.Module):
    def __init__(self, rng, width):
        super().__init__()
        self.scale = float(rng.choice(_FLOATS))
        self.secret_shift = nn.Parameter(torch.empty(width))
        choices = [lambda: nn.Linear(width, width), lambda: nn.LeakyReLU(self.scale), lambda: nn.LayerNorm(width)]
        layers = [choices[i]() for i in rng.integers(len(choices), size=rng.integers(1, 4))]
        self.secret_body = nn.ModuleDict({f"secret/{i}": layer for i, layer in enumerate(layers)})
        self.secret_table, self.secret_fault = nn.Embedding(32_000, width), nn.SELU()
        for weight in self.parameters():
            weight.data = torch.from_numpy(floats(rng, *weight.shape))

    def forward(self, secret_ids, secret_row):
        x = self.secret_table(secret_ids) * self.scale + self.secret_shift
        for layer in self.secret_body.values():
            x = layer(x)
        return self.secret_fault(x + secret_row)


class Tokens(nn.Module):
    def forward(self, secret_ids):
        return secret_ids * float(_FLOATS[0])


def torch_model(seed):
    """The ExportedProgram importer gets SELU wrong, and a product of integers and a fraction."""
    rng = np.random.default_rng(seed)
    rows, width = int(rng.integers(2, 5)), int(rng.integers(2, 6))
    if seed % 3 == 2:
        return Tokens().eval(), (torch.from_numpy(integers(rng, rows, width)),)
    inputs = integers(rng, rows), floats(rng, rows, width, infinities=seed % 3 == 1)
    return Steps(rng, width).eval(), tuple(map(torch.from_numpy, inputs))


def onnx_model(seed):
    """The ONNX importer pads a MaxPool with SAME_LOWER wrongly. Every other one is inside a branch."""
    rng = np.random.default_rng(seed)
    channels = int(rng.integers(1, 4))

    def name(what):
        return f"/home/{WORD}/{what}.{WORD}"

    def node(operator, operands, result, **attributes):
        notes = {"name": name(f"node {result}"), "doc_string": f"{WORD}.py, line 3"}
        return helper.make_node(operator, list(map(name, operands)), [name(result)], **notes, **attributes)

    def typed(what, kind=TensorProto.FLOAT, shape=(f"{WORD}_batch", channels, None, None)):
        return helper.make_tensor_value_info(name(what), kind, shape, doc_string=WORD)

    def pooled(source, result):
        shift = numpy_helper.from_array(floats(rng, channels, 1, 1), name(f"{result} value"))
        return [
            node("Constant", [], f"{result} shift", value=shift),
            node("Add", [source, f"{result} shift"], f"{result} sum"),
            node("MaxPool", [f"{result} sum"], result, kernel_shape=[2, 2], strides=[2, 2], auto_pad="SAME_LOWER"),
        ]

    nodes = [node("Cast", ["ids"], "cast", to=TensorProto.FLOAT), node("Div", ["cast", "cast"], "ones")]
    nodes += [node("Mul", ["x", "ones"], "a"), node("Mul", ["a", "w"], "b")]
    nodes += [node("LeakyRelu", ["b"], "c", alpha=float(rng.choice(_FLOATS)))]
    weights = [numpy_helper.from_array(floats(rng, channels, 1, 1), name("w"))]
    inputs = [typed("x", shape=(f"{WORD}_batch", channels, 5, 5)), typed("ids", TensorProto.INT64, (5,))]
    feed = {name("x"): floats(rng, 2, channels, 5, 5), name("ids"): integers(rng, 5)}
    if seed % 2:
        branches = {
            f"{side}_branch": helper.make_graph(pooled("c", side), name(side), [], [typed(side)], doc_string=WORD)
            for side in ("then", "else")
        }
        nodes.append(node("If", ["flag"], "y", **branches))
        inputs.append(typed("flag", TensorProto.BOOL, ()))
        feed[name("flag")] = np.array(True)
    else:
        nodes += pooled("c", "y")
    graph = helper.make_graph(nodes, name("graph"), inputs, [typed("y")], weights)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(f"com.{WORD}", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9, producer_name=WORD)
    onnx.checker.check_model(model)
    return model, feed


def marks_in(data):
    """Also in what is zipped, packed into a script, written in hexadecimal or quoted in a link."""
    if zipfile.is_zipfile(io.BytesIO(data)):
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = (name for name in archive.namelist() if "serialization_id" not in name)  # a random number
        return [mark for name in members for mark in marks_in(archive.read(name))]
    text = unquote_plus(data.decode(errors="replace"))
    found = [match[0] for match in _AS_TEXT.finditer(text)] + [mark.hex() for mark in _AS_BYTES if mark in data]
    for packed in re.findall(r"b64decode\('(.*?)'\)", data.decode(errors="replace")):
        found += marks_in(zlib.decompress(base64.b64decode(packed)))
    for digits in re.findall(r"[0-9a-f]{24,}", text):
        with contextlib.suppress(ValueError):
            found += marks_in(bytes.fromhex(digits))
    return found


def files_for_git(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    command = ["git", "ls-files", "-z", "--others", "--exclude-standard"]
    listing = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return [Path(folder, name) for name in listing.split("\0") if name]


def marks_for_git(folder):
    """By file."""
    return {str(path): marks[:3] for path in files_for_git(folder) if (marks := marks_in(path.read_bytes()))}
