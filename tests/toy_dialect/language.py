"""What the words mean, and how they are written in ONNX. Repro scripts import this module."""

import onnx
import torch

MEANINGS = {"negate": torch.neg, "rectify": torch.relu, "halve": lambda x: x / 2}
_IN_ONNX = {"negate": "Neg({})", "rectify": "Relu({})", "halve": "Mul({}, half)"}


def play(words, x):
    for word in words:
        x = MEANINGS[word](x)
    return x


def to_onnx(words, shape):
    kind = f"float[{','.join(map(str, shape))}]"
    body = "\n".join(f"v{i + 1} = {_IN_ONNX[word].format(f'v{i}')}" for i, word in enumerate(words))
    signature = f"tape ({kind} v0) => ({kind} v{len(words)}) <float half = {{0.25}}>"
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {signature} {{ {body} }}')
